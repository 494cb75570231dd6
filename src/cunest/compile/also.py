"""`CUNEST_ALSO_BUILD`: the CPU back end refuses what a build for a GPU would."""

from __future__ import annotations

import os
import re

from cunest.compile import cache
from cunest.compile.recipe import Compiler, Recipe
from cunest.errors import ArgumentError, CompileError


def also_build(compiler: Compiler, recipe: Recipe) -> None:
    """If `compiler` is the CPU's, build `recipe` for each GPU that the variable names."""
    if not (setting := os.environ.get("CUNEST_ALSO_BUILD", "").strip()):
        return
    from cunest.compile.cpu.compiler import CpuCompiler

    if not isinstance(compiler, CpuCompiler):
        return
    architectures = re.split(r"\s*,\s*", setting)
    if not all(re.fullmatch(r"sm_[0-9]+[af]?", each) for each in architectures):
        raise ArgumentError(f"CUNEST_ALSO_BUILD must name GPUs, as in sm_80,sm_90, not {setting!r}")
    try:
        from cunest.compile.cuda.compiler import CudaCompiler
    except ImportError as error:
        raise CompileError(
            "CUNEST_ALSO_BUILD needs NVIDIA's compilers: pip install 'cunest[cu13,nvcc]'"
        ) from error
    for architecture in architectures:
        try:
            cache.build(CudaCompiler(architecture), recipe)
        except CompileError as error:
            raise CompileError(
                f"{error}\n\nThe module builds for the CPU, but not for {architecture}, "
                "which CUNEST_ALSO_BUILD asks for."
            ) from None
