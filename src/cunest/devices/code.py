"""Each device's compiler, and the kernels of cunest's own that it builds."""

import functools
from pathlib import Path

from cunest._native import Device, Function, Module
from cunest.compile import cache
from cunest.compile.cpu.compiler import CpuCompiler
from cunest.compile.recipe import LIBRARY_DIR, Binary, Compiler, Recipe, Unit


@functools.cache
def compiler_of(device: Device) -> Compiler:
    if not device.is_gpu:
        return CpuCompiler()
    from cunest.compile.cuda.compiler import CudaCompiler

    return CudaCompiler(f"sm_{device.capability}")


def recipe_of(source: Path, preamble: str = "") -> Recipe:
    return Recipe((Unit(source.name, source.read_text(), source.parent),), preamble)


def build_file(device: Device, source: Path, preamble: str = "") -> Binary:
    return cache.build(compiler_of(device), recipe_of(source, preamble))


@functools.cache
def kernels_of(device: Device, source: Path, preamble: str = "") -> dict[str, Function]:
    """Those of one file, loaded once, by their symbols."""
    binary = build_file(device, source, preamble)
    module = Module(device, binary.image)
    return {symbol: module.function(symbol) for symbol in binary.kernels}


@functools.cache
def provide_service(device: Device) -> None:
    """The core needs these kernels before a launch, and to count, reserve or free blocks.

    A program that only copies needs no compiler, so they are built at the first such call.
    """
    device.set_service_image(build_file(device, LIBRARY_DIR / "service.cu").image)
