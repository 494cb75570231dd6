"""Index the words of text files in a hash table that a kernel builds with `new`.

    python examples/word_index.py [FILE...]

Without files it reads the source of Python's standard library. A word is a run of ASCII letters,
digits, underscores and characters beyond ASCII. Lines are numbered from 1 through all the files.
"""

from __future__ import annotations

import argparse
import io
import re
import sys
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cunest as cn


@dataclass(slots=True)
class Word:
    text: str
    lines: cn.Bag[cn.i32]
    next: Word | None


SOURCE = r"""
__device__ bool in_word(unsigned char c) {
    return c >= 0x80 || c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

__device__ unsigned hash_of(cunest::string_view text) {
    unsigned hash = 2166136261u;
    for (unsigned char c : text) hash = (hash ^ c) * 16777619u;
    return hash;
}

// Chains grow at the front, with no lock. Threads that race to add one word all make a node for it;
// one wins, and the others find that node and delete their own.
__device__ Word* find_or_add(Word** chain, cunest::string_view text) {
    using Bits = unsigned long long;
    Word* mine = nullptr;
    Word* searched = nullptr;
    Word* first = *(Word* volatile*)chain;
    for (;;) {
        __threadfence();  // pairs with the one below: the nodes under `first` are complete
        for (Word* word = first; word != searched; word = word->next) {
            if (word->text != text) continue;
            delete mine;
            return word;
        }
        if (!mine) {
            mine = new Word();
            mine->text.assign(text);
        }
        mine->next = searched = first;
        __threadfence();
        first = (Word*)atomicCAS((Bits*)chain, (Bits)searched, (Bits)mine);
        if (first == searched) return mine;
    }
}

// `new` allocates in the first nest among the arguments, so the table comes first.
__global__ void index_lines(cunest::vector<Word*>& table,
                            const cunest::vector<cunest::string>& lines) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= lines.size()) return;
    cunest::string_view line = lines[i];
    for (size_t start = 0, end; start < line.size(); start = end + 1) {
        for (end = start; end < line.size() && in_word(line[end]);) ++end;
        if (end == start) continue;
        cunest::string_view text = line.substr(start, end - start);
        find_or_add(&table[hash_of(text) % table.size()], text)->lines.push(i + 1);
    }
}
"""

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
        module = cn.Module(SOURCE, types=[Word])
    with stage("upload"):
        text = cn.to_device(lines, list[str])
        table = cn.zeros(Word | None, max(1024, len(lines) // 2))
        cn.synchronize()
    with text, table:
        with stage("kernel"):
            module.kernels.index_lines.forall(len(lines))(table, text)
            table.synchronize()
        with stage("download"):
            chains = table.to_host()
    index = {}
    for word in chains:
        while word is not None:
            assert word.text not in index
            index[word.text] = sorted(word.lines)
            word = word.next
    return index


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
