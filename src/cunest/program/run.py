"""`cunest build` and `cunest run`."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cunest import _native
from cunest.compile.cuda import nvcc
from cunest.compile.scratch import scratch_folder
from cunest.devices.select import NO_GPU, chosen_backend
from cunest.errors import ArgumentError, Error
from cunest.program import cpu, cuda
from cunest.program.files import program_of

TIMED_OUT = 124
_OLDEST = 75  # the compute capability that every supported nvcc builds for


def build(files: Sequence[Path], options: Sequence[str], output: Path) -> None:
    if output.is_dir() or any(output.exists() and f.exists() and output.samefile(f) for f in files):
        raise ArgumentError(f"-o {output}: that is {'a folder' if output.is_dir() else 'a source'}")
    with scratch_folder() as scratch:
        executable = _build(files, options, scratch, runs=False)
        try:
            # A program that is running cannot be written to, but it can be replaced.
            if output.is_file():
                output.unlink()
            shutil.copy(executable, output)
        except OSError as error:
            raise ArgumentError(f"could not write {output}: {error.strerror}") from None


def run(
    files: Sequence[Path], options: Sequence[str], args: Sequence[str], timeout: float | None
) -> int:
    """The program's status. With no `timeout`, the program takes this process's place."""
    argv = [files[0].stem, *args]
    with scratch_folder() as scratch:
        executable = _build(files, options, scratch, runs=True)
        if timeout is not None:
            return _run_for(timeout, executable, argv)
        opened = os.open(executable, os.O_RDONLY)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(opened, argv, os.environ)


def _run_for(timeout: float, executable: Path, argv: list[str]) -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        done = subprocess.run(argv, executable=executable, timeout=timeout)
    except subprocess.TimeoutExpired:
        problem = f"the program was still running after {timeout:g} s, and was ended"
        print(f"cunest run: {problem}", file=sys.stderr)
        return TIMED_OUT
    return done.returncode if done.returncode >= 0 else 128 - done.returncode


def _build(files: Sequence[Path], options: Sequence[str], scratch: Path, runs: bool) -> Path:
    choice = chosen_backend()
    gpus = [] if choice == "cpu" or _native.driver_version() is None else _native.gpus()
    if choice == "cuda" and runs and not gpus:
        raise Error(NO_GPU)
    if choice == "cuda" or (gpus and nvcc.find()):
        return cuda.build(files, options, scratch, min((c for *_, c in gpus), default=_OLDEST))
    if gpus:
        problem = f"this machine has an NVIDIA GPU but no nvcc: {nvcc.INSTALL_HINT}"
        print(f"cunest builds for the CPU, since {problem}", file=sys.stderr)
    return cpu.Builder(scratch, checked=False).build(program_of(files, options))
