"""Runs the `cunest` command in a fork of a process that has imported it.

The imports take half of the time of a small build, and the suite makes hundreds. Tests of signals
and of the entry point start the command in the usual way.
"""

import atexit
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

STREAMS = ("stdin", "stdout", "stderr")
TIMEOUT = 280


def cunest(*arguments, cwd=None, env=None, stdin=""):
    """As `subprocess.run` gives it, with text."""
    words, server = [*map(str, arguments)], _server()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in STREAMS]
        files[0].write_text(stdin)
        request = [words, os.path.abspath(cwd or "."), os.environ | (env or {}), folder]
        print(json.dumps(request), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(words, status, *(f.read_text() for f in files[1:]))


@functools.cache
def _server():
    pipe = subprocess.PIPE
    server = subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True)
    atexit.register(server.communicate)
    return server


def _serve():
    from cunest import cli

    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        sys.argv[1:], cwd, env, folder = json.loads(line)
        for number, name in enumerate(STREAMS):
            with Path(folder, name).open("w" if number else "r") as file:
                os.dup2(file.fileno(), number)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        signal.alarm(TIMEOUT)
        sys.exit(cli.main())


if __name__ == "__main__":
    _serve()
