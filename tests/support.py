"""What several test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import cunest as cn
from cunest.backends.select import get_device

ROOT = Path(__file__).parent.parent
TEST_FOLDERS = sorted({str(path.parent) for path in (ROOT / "tests").rglob("test_*.py")})
ON_GPU = cn.backend() == "cuda"

needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
needs_cpu = pytest.mark.skipif(ON_GPU, reason="is about the CPU back end")


def run_python(*arguments, env=None, timeout=240):
    """Run Python in a new process, which must succeed, and give its standard output."""
    path = os.pathsep.join(filter(None, [*TEST_FOLDERS, os.environ.get("PYTHONPATH")]))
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
    return run_python("-c", textwrap.dedent(code), env=env, timeout=timeout)


def new_stream():
    """The handle of a stream that waits for no other."""
    if not ON_GPU:
        return 0
    from cunest.backends.cuda.driver import cu

    return int(get_device().call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
