"""What was at a path when a build read it, and whether that is still so."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

State: TypeAlias = Sequence[str | None]
"""The digest of the contents, and a stamp of the file's status that vouches for them, if any."""

# Some file systems keep times to two seconds, so a younger file could change and keep its stamp.
_SETTLED_NS = 2_000_000_000


def states_of(paths: Iterable[Path]) -> dict[str, State]:
    return {str(path): _state(str(path)) for path in paths}


def first_changed(states: Mapping[str, State]) -> str | None:
    for path, (digest, stamp) in states.items():
        status = _status(path)
        if status and stamp == _stamp(status):
            continue
        if digest != (status and digest_of_file(path)):
            return path
    return None


def changed_since(path: Path, moment: int) -> bool:
    status = _status(str(path))
    return status is not None and status.st_ctime_ns > moment


def digest_of_file(path: str | Path) -> str | None:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except IsADirectoryError:
        return "a folder"
    except OSError:
        return None


def _state(path: str) -> State:
    status = _status(path)
    if status is None:
        return None, None
    settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
    return digest_of_file(path), _stamp(status) if settled else None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
