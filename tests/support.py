"""What several test files share."""

import itertools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import probes
import pytest

from cunest.interop import pickling

ROOT = Path(__file__).parent.parent
TEST_FOLDERS = sorted({str(path.parent) for path in (ROOT / "tests").rglob("test_*.py")})
sys.path.append(str(ROOT / "benchmarks"))  # for its driver.py, in the scripts beside this file
ON_GPU = probes.ON_GPU

needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
needs_cpu = pytest.mark.skipif(ON_GPU, reason="is about the CPU back end")
UNDER_ASAN = "libasan" in os.environ.get("LD_PRELOAD", "")
once = pytest.mark.parametrize("each_device", ["own"], indirect=True)
"""For a test that has nothing to gain from the deferring device."""


def run_python(*arguments, env=None, timeout=240):
    """Run Python in a new process, which must succeed, and give its standard output."""
    path = os.pathsep.join(
        filter(None, [*TEST_FOLDERS, str(ROOT / "benchmarks"), os.environ.get("PYTHONPATH")])
    )
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, f"exit {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def run_isolated(code, env=None, timeout=240):
    """For code whose kernel faults, which on a GPU ends CUDA for the whole process."""
    start = "import probes; probes.watch()\n" * probes.is_watching
    return run_python("-c", start + textwrap.dedent(code), env=env, timeout=timeout)


def dump(nest):
    """The image that pickle would store, and the classes that it refers to."""
    return pickling.dump(nest._core)


_CPU_STREAMS = itertools.count(1 << 30, 64)


def new_stream():
    """The handle of a stream that waits for no other."""
    if not ON_GPU:
        return next(_CPU_STREAMS)
    from driver import call, cu

    return int(call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
