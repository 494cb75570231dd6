"""Index the words of many text files on a Dask cluster, with the kernel of word_index.py.

    python examples/dask_word_index.py [--workers N] [FILE...]

Without files it reads the top folder of Python's standard library. Each worker fills a dict on its
device for each of its files, and the cluster merges the dicts.
"""

import argparse
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import dask.bag
from distributed import Client, LocalCluster
from word_index import index_in_python, index_lines, read_lines

import cunest as cn

Index = dict[str, dict[str, list[int]]]
"""For each word, the files that have it, and its lines in each."""


def index_file(path: Path) -> Index:
    lines = read_lines([path])
    with cn.to_device(lines, list[str]) as text, cn.zeros(dict[str, cn.Bag[cn.i32]]) as index:
        index_lines.forall(len(lines))(index, text)
        return in_file(path, index.to_host())


def in_file(path: Path, lines_of: dict[str, list[int]]) -> Index:
    return {word: {str(path): sorted(lines)} for word, lines in lines_of.items()}


def merge(indexes: Iterable[Index]) -> Index:
    merged: Index = {}
    for index in indexes:
        for word, files in index.items():
            merged.setdefault(word, {}).update(files)
    return merged


def index_on_cluster(paths: list[Path], workers: int) -> Index:
    options = {"n_workers": workers, "threads_per_worker": 1, "host": "127.0.0.1"}
    no_web = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(**options, **no_web) as cluster, Client(cluster):
        files = dask.bag.from_sequence(paths, npartitions=4 * workers)
        index: Index = files.map(index_file).reduction(merge, merge).compute()
    return index


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--workers", type=int, default=2, choices=range(1, 257), metavar="N")
    options = parser.parse_args()
    paths = options.files or Path(sysconfig.get_path("stdlib")).glob("*.py")
    paths = sorted({path.resolve() for path in paths})

    try:
        expected = merge(in_file(path, index_in_python(read_lines([path]))) for path in paths)
    except OSError as error:
        sys.exit(f"cannot read {error.filename}: {error.strerror}")
    index = index_on_cluster(paths, options.workers)
    if index != expected:
        sys.exit("The cluster's index differs from the plain Python one.")

    everywhere = sum(len(files) == len(paths) for files in index.values())
    print(f"{len(paths):,} files, {len(index):,} different words, {everywhere:,} in every file")
    print("The cluster's index equals the plain Python one.")


if __name__ == "__main__":
    main()
