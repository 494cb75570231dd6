"""The environment variables that g++ and nvcc obey."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH")
_HOST_SETTINGS = ("GCC_EXEC_PREFIX", "COMPILER_PATH", "LIBRARY_PATH", "SOURCE_DATE_EPOCH")
_NVCC_SETTINGS = (
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"),
    # nvcc.profile adds to these, and keeps what they hold.
    *("INCLUDES", "SYSTEM_INCLUDES", "CUDAFE_FLAGS", "NVVM_FLAGS", "OPENCC_FLAGS", "PTXAS_FLAGS"),
)
_FOLDER_OPTION = re.compile(
    r"""(?:-I|-isystem|-iquote|--include-path|--system-include)[= ]*("[^"]*"|[^\s"']+)"""
)


def host_folders() -> list[Path]:
    """Where g++ looks for headers without being told. An empty entry is the current folder."""
    lists = filter(None, map(os.environ.get, _SEARCH_PATHS))
    return [Path(entry).absolute() for each in lists for entry in each.split(os.pathsep)]


def nvcc_folders() -> list[Path]:
    flags = " ".join(os.environ.get(name, "") for name in _NVCC_SETTINGS)
    named = (
        each for value in _FOLDER_OPTION.findall(flags) for each in value.strip('"').split(",")
    )
    return [*(Path(each).absolute() for each in named), *host_folders()]


def host_settings() -> str:
    return repr([host_folders(), *map(os.environ.get, (*_SEARCH_PATHS, *_HOST_SETTINGS))])


def nvcc_settings() -> str:
    """With those of the host's compiler, which is nvcc's preprocessor."""
    host = shutil.which(os.environ.get("NVCC_CCBIN") or "gcc")
    return repr([*map(os.environ.get, _NVCC_SETTINGS), host and stamp(host), host_settings()])


def stamp(path: str | Path) -> str:
    """Text that changes when an installed program, library or folder is replaced."""
    status = os.stat(path)
    return f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}"


def for_children() -> dict[str, str]:
    """The environment, without a sanitizer that was preloaded for Python."""
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
