"""The packages that cunest needs beside an NVIDIA driver."""

from __future__ import annotations

from importlib.util import find_spec

from cunest import _native

BACK_TO_CUDA_12 = "pip uninstall nvidia-cuda-nvrtc nvidia-nvjitlink && pip install 'cunest[cu12]'"
"""The bindings load the latest compiler that is installed, whatever their own version."""

_VOLTA = range(70, 75)


def install_command(version: int) -> str:
    from importlib.metadata import distributions

    # CUDA 13's first drivers still run Volta, but its compilers make no code for it.
    if version >= 13000 and not any(each in _VOLTA for *_, each in _native.gpus()):
        return "pip install 'cunest[cu13]'"
    has_13 = any(True for _ in distributions(name="nvidia-cuda-nvrtc"))
    return BACK_TO_CUDA_12 if has_13 else "pip install 'cunest[cu12]'"


def has_cuda_extra(version: int) -> bool:
    """A driver loads code from any NVRTC of its own major version or an earlier one."""
    if not find_spec("cuda") or not find_spec("cuda.bindings"):
        return False
    from cuda.bindings import nvrtc

    try:
        major: int = nvrtc.nvrtcVersion()[1]
    except (RuntimeError, OSError):
        return False
    return major <= version // 1000
