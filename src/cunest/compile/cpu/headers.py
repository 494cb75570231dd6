"""NVIDIA's own headers that work on the CPU, from its wheels or from a toolkit."""

import os
import sys
from pathlib import Path

from cunest.compile.cpu.source import quote

INSTALL_HINT = "pip install 'cunest[check]'"

_CURAND = ("curand", "curand_kernel", "curand_mtgp32_host", "curand_mtgp32dc_p_11213")


def find_cccl() -> Path | None:
    """The folder with Thrust and libcu++."""
    return _find("thrust", "include/cccl", "nvidia/cuda_cccl/include")


def find_curand() -> Path | None:
    return _find("curand_kernel.h", "include", "nvidia/curand/include")


def flags() -> list[str]:
    """cuRAND's folder is not searched, since the rest of a toolkit's headers may be there too."""
    cccl, curand = find_cccl(), find_curand()
    found = ["-isystem", str(cccl)] if cccl else []
    for name in _CURAND if curand else ():
        found.append(f"-DCUNEST_{name.upper()}_H={quote(f'{curand}/{name}.h')}")
    return found


def _find(entry: str, in_toolkit: str, in_cuda_12_wheel: str) -> Path | None:
    sites = [site for site in sys.path if site and isinstance(site, str | os.PathLike)]
    in_wheels = (f"nvidia/cu13/{in_toolkit}", in_cuda_12_wheel)
    folders = [Path(site, inside) for inside in in_wheels for site in sites]
    folders.append(Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", in_toolkit))
    # Unlike `Path.exists`, this passes over a folder that may not be entered, as `import` does.
    return next((folder for folder in folders if os.path.exists(folder / entry)), None)
