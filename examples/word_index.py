"""Index the words of text files in a dict that a kernel fills.

    python examples/word_index.py [FILE...]

Without files it reads the source of Python's standard library. A word is a run of ASCII letters,
digits, underscores and characters beyond ASCII. Lines are numbered from 1 through all the files.
"""

import argparse
import io
import re
import sys
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cunest as cn


def in_word(byte: int) -> bool:
    return byte >= 0x80 or byte == ord("_") or ord("0") <= byte <= ord("9") or is_letter(byte)


def is_letter(byte: int) -> bool:
    return ord("a") <= byte | 32 <= ord("z")


@cn.kernel
def index_lines(index: dict[str, cn.Bag[cn.i32]], lines: list[str]) -> None:
    line, start = lines[cn.index()].encode(), 0
    for end in range(len(line) + 1):
        if end == len(line) or not in_word(line[end]):
            if end > start:
                index.setdefault(line[start:end].decode(), []).append(cn.index() + 1)
            start = end + 1


WORD = re.compile("[0-9A-Za-z_\x80-\U0010ffff]+")


def standard_library() -> list[Path]:
    root = Path(sysconfig.get_path("stdlib"))
    folders = [path for path in root.iterdir() if not path.name.endswith("-packages")]
    return sorted([*root.glob("*.py"), *(p for folder in folders for p in folder.rglob("*.py"))])


def read_lines(paths: list[Path]) -> list[str]:
    lines: list[str] = []
    for path in paths:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines += (line.rstrip("\n") for line in file)
    return lines


def index_on_device(lines: list[str]) -> dict[str, list[int]]:
    with stage("compile"):
        launch = index_lines.forall(len(lines))
    with stage("upload"):
        text = cn.to_device(lines, list[str])
        index = cn.zeros(dict[str, cn.Bag[cn.i32]])
        cn.synchronize()
    with text, index:
        with stage("kernel"):
            launch(index, text)
            index.synchronize()
        with stage("download"):
            found = index.to_host()
    return {word: sorted(numbers) for word, numbers in found.items()}


def index_in_python(lines: list[str]) -> dict[str, list[int]]:
    index = defaultdict(list)
    for number, line in enumerate(lines, 1):
        for word in WORD.findall(line):
            index[word].append(number)
    return dict(index)


@contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"  {name:<14}{(time.perf_counter() - start) * 1e3:>10,.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    paths = parser.parse_args().files or standard_library()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    print(f"Back end: {cn.backend()}")
    try:
        with stage("read"):
            lines = read_lines(paths)
    except OSError as error:
        sys.exit(f"cannot read {error.filename}: {error.strerror}")
    index = index_on_device(lines)
    with stage("plain Python"):
        expected = index_in_python(lines)
    if index != expected:
        sys.exit("The kernel's index differs from the plain Python one.")

    uses = sum(map(len, index.values()))
    print(f"{len(paths):,} files, {len(lines):,} lines, {uses:,} words, {len(index):,} different")
    for word in sorted(index, key=lambda word: (-len(index[word]), word))[:10]:
        print(f"  {word:<14}{len(index[word]):>10,}")
    print("The kernel's index equals the plain Python one.")


if __name__ == "__main__":
    main()
