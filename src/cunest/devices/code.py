"""Each device's compiler, and the kernels of cunest's own that it builds."""

from __future__ import annotations

import functools
from pathlib import Path

from cunest._native import Device
from cunest.compile import cache
from cunest.compile.cpu.compiler import CpuCompiler
from cunest.compile.recipe import LIBRARY_DIR, Binary, Compiler, Recipe, Unit


@functools.cache
def compiler_of(device: Device) -> Compiler:
    if not device.is_gpu:
        return CpuCompiler()
    from cunest.compile.cuda.compiler import CudaCompiler

    return CudaCompiler(f"sm_{device.capability}")


def build_file(device: Device, source: Path) -> Binary:
    unit = Unit(source.name, source.read_text(), source.parent)
    return cache.build(compiler_of(device), Recipe((unit,)))


@functools.cache
def provide_service(device: Device) -> None:
    """The core needs these kernels before a launch, and to count, reserve or free blocks.

    A program that only copies needs no compiler, so they are built at the first such call.
    """
    device.set_service_image(build_file(device, LIBRARY_DIR / "service.cu").image)
