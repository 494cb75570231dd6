"""A watched device, and a look into the core. It builds and loads core/probes.cpp.

On the CPU the watched device also defers its work, as a GPU does: see core/deferring_device.hpp.
"""

import ctypes
import functools
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from ctypes import c_bool, c_char_p, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cunest as cn
from cunest.compile.cache import digest_of_files
from cunest.compile.recipe import LIBRARY_DIR

ROOT = Path(__file__).parent.parent
ON_GPU = cn.backend() == "cuda"
SIGNATURES = {
    "watch": (None, c_bool, c_bool),
    "count": (c_int64, c_char_p),
    "set_broken": (None, c_char_p, c_char_p),
    "fail_after": (None, c_int64),
    "pause_stream": (None, c_uint64),
    "wait_for_device": (None, c_bool),
    "stop_growth": (None, c_bool),
    "serve_unseen_launches": (None, c_bool),
    "set_cpu_memory": (None, c_uint64),
    "limit_pinned_buffers": (None, c_bool, c_uint32, c_uint32),
    "pool_bytes": (c_uint64, c_bool),
    "list_nests": (c_uint64, c_void_p, c_uint64),
    "prepare_nest": (c_uint64, c_uint64, c_void_p),
}

is_watching = False


@functools.cache
def library():
    source, core = ROOT / "tests/core/probes.cpp", LIBRARY_DIR / "libcunest.so"
    key = digest_of_files([source, core, *source.parent.glob("*.hpp")])
    built = ROOT / "build" / "probes" / f"{key[:16]}.so"
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        partial = built.with_suffix(f".{threading.get_native_id()}")
        folders = [f"-I{ROOT / name}" for name in (".", "include", "emulator/include")]
        options = ["-std=c++17", "-O1", "-shared", "-fPIC", "-Wno-psabi", "-o", partial]
        subprocess.run(
            ["g++", *options, *folders, source, f"-L{LIBRARY_DIR}", "-lcunest"], check=True
        )
        partial.replace(built)
    loaded = ctypes.CDLL(str(built))
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


def watch(on=True):
    """Make the watched device the current one, or the plain one again."""
    global is_watching
    library().watch(ON_GPU, on)
    is_watching = on


def queues_work():
    """Whether the current device runs work after its call has returned."""
    return ON_GPU or is_watching


def count(what):
    """How often the watched device has had a call, or one of its other counts."""
    return library().count(what.encode())


def copies_in_flight():
    """The host's own copies that nobody has waited for. A GPU may finish one at any later time."""
    return count("own copies") - count("awaited")


@contextmanager
def broken(call, how):
    """Such calls are "dropped", or fail as if the device were "capturing" or had "faulted"."""
    library().set_broken(call.encode(), how.encode())
    try:
        yield
    finally:
        library().set_broken(call.encode(), b"")


@contextmanager
def failing(turn):
    """This thread's `turn`th call of the watched device fails. Afterwards, see `has_failed`."""
    library().fail_after(turn)
    try:
        yield
    finally:
        library().fail_after(-1)


def has_failed():
    return count("countdown") <= 0


@contextmanager
def paused(stream):
    """Work that is queued in this stream of the deferring device starts on leaving."""
    library().pause_stream(stream)
    try:
        yield
    finally:
        library().resume_streams()


def wait_for_device():
    library().wait_for_device(ON_GPU)


def threads_named(name):
    """The folder in /proc of each such thread."""
    tasks = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # It has ended since.
            if (task / "comm").read_text() == f"{name}\n":
                tasks.append(task)
    return tasks


def wait_for_deferring_threads():
    """They outlive their work for a moment."""
    wait_for_device()
    while threads_named("deferring"):
        time.sleep(0.001)


def held_bytes():
    return library().pool_bytes(False)


def committed_bytes():
    return library().pool_bytes(True)


class NestState(NamedTuple):
    owner: int
    bytes_in_use: int
    rootless: bool
    closed: bool


def nests():
    """Each that is not yet released."""
    rows = np.empty((library().list_nests(None, 0) + 64, 4), np.uint64)
    found = library().list_nests(rows.ctypes.data, len(rows))
    return [NestState(*row) for row in rows[:found].tolist()]
