"""What every build shares, made once and kept in the cache: precompiled headers and objects."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from cunest.compile import environment, store
from cunest.compile.cache import digest_of_files
from cunest.compile.cpu import tools
from cunest.compile.cpu.source import Source
from cunest.compile.recipe import INCLUDE_DIR

_KEPT = 16


def precompiled_header(header: str, flags: Sequence[str], scratch: Path) -> Path:
    """A header for `-include`. If the compiler rejects the precompiled form, it reads the text."""
    return _product(header, [*flags, "-x", "c++-header"], "prelude.h.gch", scratch).with_suffix("")


def shared_object(source: str, flags: Sequence[str], scratch: Path) -> Path:
    return _product(source, [*flags, "-c", "-x", "c++"], "prelude.o", scratch)


def outside_headers(source: str, flags: Sequence[str]) -> set[Path]:
    """What a product reads, if the environment has folders that may hide the system's headers."""
    if not environment.host_folders():
        return set()
    command = [tools.compiler(), *flags, "-E", "-x", "c++", "-"]
    return Source(tools.run(command, f"#include <{source}>\n")).all_included()


def _product(source: str, flags: list[str], name: str, scratch: Path) -> Path:
    text, outside = f"#include <{source}>\n", digest_of_files(outside_headers(source, flags))
    stamps = [(path, path.stat().st_mtime_ns) for path in sorted(INCLUDE_DIR.rglob("*.*"))]
    key = hashlib.sha256(repr((text, flags, stamps, outside, tools.compiler_identity())).encode())
    home = store.cache_dir() / "cpu-prelude" / key.hexdigest()[:32]
    work = Path(tempfile.mkdtemp(dir=scratch))
    if _fetch(home, work, name):
        return work / name
    (work / "prelude.h").write_text(text)
    tools.run([tools.compiler(), *flags, work / "prelude.h", "-o", work / name])
    (work / "checksum").write_bytes(_checksum(work, name))
    # A cache that is full or read-only costs time, and nothing else.
    with contextlib.suppress(OSError):
        _publish(work, home)
    return work / name


def _checksum(folder: Path, name: str) -> bytes:
    header, product = ((folder / file).read_bytes() for file in ("prelude.h", name))
    return b"%d" % zlib.crc32(product, zlib.crc32(header))


def _fetch(home: Path, work: Path, name: str) -> bool:
    """A build works on a copy, since another process may remove the entry before it ends.

    An entry appears whole, so one that is there and does not match is damaged, and goes.
    """
    if not os.path.isdir(home):
        return False
    try:
        for file in ("prelude.h", name):
            shutil.copyfile(home / file, work / file)
        intact = (home / "checksum").read_bytes() == _checksum(work, name)
    except OSError:
        intact = False
    with contextlib.suppress(OSError):
        if intact:
            os.utime(home)
        else:
            shutil.rmtree(home)
    return intact


def _publish(work: Path, home: Path) -> None:
    store.cache_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    home.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as staging:
        shutil.copytree(work, Path(staging, "entry")).rename(home)
    by_last_use = sorted(home.parent.iterdir(), key=lambda entry: entry.stat().st_mtime)
    for old in by_last_use[:-_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
