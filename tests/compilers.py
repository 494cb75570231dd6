"""Builds for a GPU on any machine, for tests that need only to know what a compiler made."""

import os
from importlib.util import find_spec

import pytest

from cunest.compile.cpu import headers
from cunest.compile.cuda import nvcc
from cunest.kernels.description import Description
from cunest.kernels.recipes import make_recipe
from cunest.schema.annotations import types_of
from cunest.schema.render import named_types, render

# NVIDIA's compilers do not run under AddressSanitizer.
HAS_NVRTC = "ASAN_OPTIONS" not in os.environ and bool(
    find_spec("cuda") and find_spec("cuda.bindings")
)
needs_nvrtc = pytest.mark.skipif(not HAS_NVRTC, reason="needs the cu12 or cu13 extra")
needs_nvcc = pytest.mark.skipif(not (HAS_NVRTC and nvcc.find()), reason="needs nvcc")
NVRTC, NVCC = pytest.param("nvrtc", marks=needs_nvrtc), pytest.param("nvcc", marks=needs_nvcc)
needs_curand = pytest.mark.skipif(not headers.find_curand(), reason=headers.INSTALL_HINT)


def skip_without_headers(*files):
    """Skips the test if `files` include a library that only the `check` extra brings."""
    for include, find in [(b"<thrust/", headers.find_cccl), (b"<curand", headers.find_curand)]:
        if not find() and any(include in file.read_bytes() for file in files):
            pytest.skip(headers.INSTALL_HINT)


def kernels_for_gpu(compiler, *sources, types=(), options=(), include_dirs=()):
    """The names of the kernels that `compiler` makes for sm_90."""
    from cunest.compile.cuda.compiler import CudaCompiler

    layouts = types_of(types)
    recipe = make_recipe(sources, render(layouts), options, include_dirs, compiler, False)
    description = Description(CudaCompiler("sm_90"), recipe, named_types(layouts))
    return {entry.declaration.partition("(")[0] for entry in description.kernels}
