"""The cache folder: values by key, shared by any number of processes.

An entry appears by one rename, so nobody sees half of it, and it starts with its own digest, so a
damaged one counts as missing. A folder that cannot be written only makes every look-up miss.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

MAX_BYTES = 1 << 30
"""Past this size, the entries that were used longest ago are removed."""

_SUFFIX = ".cunest"
_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_dir() -> Path:
    """`CUNEST_CACHE_DIR`, or `cunest` in the user's cache folder."""
    if chosen := os.environ.get("CUNEST_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "cunest"


def read(key: str) -> bytes | None:
    path = cache_dir() / f"{key}{_SUFFIX}"
    try:
        data = path.read_bytes()
    except OSError:
        return None
    value = data[_DIGEST_BYTES:]
    if data[:_DIGEST_BYTES] != _digest(key, value):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return value


def write(key: str, value: bytes) -> None:
    home = cache_dir()
    with contextlib.suppress(OSError):
        # Entries are code that will be run, so they are for this user alone.
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=home, prefix="draft-", suffix=_SUFFIX)
        try:
            with open(handle, "wb") as file:
                file.write(_digest(key, value) + value)
            os.replace(draft, home / f"{key}{_SUFFIX}")
        finally:
            Path(draft).unlink(missing_ok=True)
        _prune(home)


def _digest(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()


def _prune(home: Path) -> None:
    entries = []
    for path in home.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= MAX_BYTES:
            break
        path.unlink(missing_ok=True)
        total -= size
