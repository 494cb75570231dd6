"""Compiles with NVRTC, which needs no toolkit, GPU or driver."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from cunest.compile.cuda.installation import BACK_TO_CUDA_12
from cunest.compile.cuda.source import Cubin, Job, compile_error
from cunest.compile.environment import stamp
from cunest.errors import CompileError

INSTALL_HINT = "install it with `pip install 'cunest[cu13]'`, or cu12 for a CUDA 12 driver"
_UPGRADE = "pip install -U 'cuda-bindings<14' 'cuda-toolkit[nvrtc,nvjitlink,cudart,cccl]<14'"

# NVRTC has none of these files. What kernels use of them is built in, or is in `cunest/libc.cuh`.
_C_HEADERS = "assert float inttypes limits math stdbool stddef stdint stdio stdlib string time"
_EMPTY_HEADERS = [
    *(spelling for name in _C_HEADERS.split() for spelling in (f"{name}.h", f"c{name}")),
    *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h", "new"),
]
_GENERIC_LAMBDA = re.compile(r"\]\s*(<\s*(class|typename)\b|\([^{]*\bauto\b)")


def version() -> str:
    try:
        return "{}.{}".format(*_call(nvrtc.nvrtcVersion))
    except RuntimeError as error:
        raise CompileError(f"NVRTC cannot be loaded ({error}); {INSTALL_HINT}") from error


def identity() -> str:
    """The version names no patch release, and CUDA's headers come in packages of their own."""
    number, library = version(), pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    return repr([number, *map(stamp, filter(None, [library, *_cuda_headers()]))])


def needs_host_compiler(error: CompileError) -> bool:
    """Whether NVRTC refused something that is ordinary in a `.cu` file."""
    return bool(re.search(r"JIT mode|open source file|host function|<<<", str(error)))


def compile(job: Job) -> Cubin:
    try:
        return _compile(job)
    except CompileError as error:
        # NVRTC 13.0 and earlier take a lambda with an `auto` parameter for a host function. The
        # option that mends this would also move true host code to the device, so it is no default.
        lines = re.findall(r"JIT mode.*\n(.*)", str(error))
        if not (lines and all(map(_GENERIC_LAMBDA.search, lines))):
            raise
    return _compile(job, "-default-device")


def _compile(job: Job, *more_options: str) -> Cubin:
    # NVRTC looks for quoted includes in the folder of the program's name.
    name = os.fsencode((job.unit.folder or job.own_headers) / "source.cu")
    text = job.text("cunest/libc.cuh").encode(errors="surrogateescape")
    names = [header.encode() for header in _EMPTY_HEADERS]
    (program,) = _call(
        nvrtc.nvrtcCreateProgram, text, name, len(names), [b"\n"] * len(names), names
    )
    try:
        for instance in job.instances:
            _call(nvrtc.nvrtcAddNameExpression, program, instance.encode())
        options = [option for option in job.options() if not re.fullmatch(r"-O\d", option)]
        options += more_options
        options += [
            f"-I{path}" for path in (job.own_headers, *job.recipe.include_dirs, *_cuda_headers())
        ]
        (status,) = nvrtc.nvrtcCompileProgram(
            program, len(options), list(map(os.fsencode, options))
        )
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program)
            if b"--gpu-architecture" in log:
                _require_known(job.arch)
            raise compile_error(log.rstrip(b"\0").decode(errors="replace") or status.name)
        image = _fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program)
        if not image:
            raise CompileError(f"the options {list(job.recipe.options)} leave NVRTC with no cubin")
        symbols = {
            instance: _call(nvrtc.nvrtcGetLoweredName, program, instance.encode())[0].decode()
            for instance in job.instances
        }
        return Cubin(image, symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _require_known(arch: str) -> None:
    (known,) = _call(nvrtc.nvrtcGetSupportedArchs)
    number = int(re.sub(r"\D", "", arch))
    if number not in known:
        remedy = BACK_TO_CUDA_12 if number < min(known) else _UPGRADE
        raise CompileError(f"NVRTC {version()} makes no code for this GPU ({arch}); run: {remedy}")


@functools.cache
def _cuda_headers() -> list[str]:
    """The folders with `cuda_fp16.h`, `cooperative_groups.h` and `cuda/std`, where installed."""
    found = (pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    return [folder for folder in found if folder]


def _call(function: Callable[..., tuple[Any, ...]], *args: object) -> list[Any]:
    status, *results = function(*args)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"{function.__name__} failed with {status.name}")
    return results


def _fetch(size_of: Callable[..., Any], copy: Callable[..., Any], program: object) -> bytes:
    buffer = bytearray(*_call(size_of, program))
    if buffer:
        _call(copy, program, buffer)
    return bytes(buffer)
