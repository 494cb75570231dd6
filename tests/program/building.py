"""What the tests of C++ programs share."""

import os
import subprocess
import textwrap

import pytest
from support import UNDER_ASAN

from cunest.compile.cuda import nvcc

needs_nvcc = pytest.mark.skipif(
    nvcc.find() is None or UNDER_ASAN,
    reason="needs nvcc, which does not run under AddressSanitizer",
)


def execute(*command, cwd=None, env=None):
    return subprocess.run(
        [*map(str, command)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=280,
    )


def output_of(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path
