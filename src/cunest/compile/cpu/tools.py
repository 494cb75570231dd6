"""Finding and running the host's C++ compiler and binutils."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cunest.compile import environment
from cunest.compile.messages import with_cause
from cunest.errors import CompileError

INSTALL_HINT = "install GCC 11 or later (on Debian or Ubuntu: apt install g++)"

# GCC records PWD as the working folder if it names that folder.
_SETTINGS = {"LC_ALL": "C", "PWD": "/proc/self/cwd"}


def find_compiler() -> str | None:
    return shutil.which(os.environ.get("CUNEST_CXX") or "g++")


def compiler() -> str:
    path = find_compiler()
    if path is None:
        name = os.environ.get("CUNEST_CXX") or "g++"
        raise CompileError(
            f"kernels are compiled for the CPU with {name}, which was not found; "
            f"{INSTALL_HINT}, or set CUNEST_CXX"
        )
    return path


def compiler_identity() -> str:
    path = find_compiler()
    return f"{environment.stamp(path)} {environment.host_settings()}" if path else "no compiler"


def run(command: Sequence[str | Path], text: str = "") -> str:
    """The command's output. If it fails, its messages become a `CompileError`."""
    env = environment.for_children()
    try:
        done = subprocess.run(command, input=encode(text), capture_output=True, env=env | _SETTINGS)
    except OSError as error:
        raise CompileError(f"could not run {command[0]}: {error}; {INSTALL_HINT}") from None
    if done.returncode:
        messages = with_cause(done.stderr.decode(errors="replace").strip())
        raise CompileError(messages or f"{command[0]} ended with status {done.returncode}")
    return done.stdout.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    """Bytes that were not UTF-8 when they were read go out as they came in."""
    return text.encode(errors="surrogateescape")
