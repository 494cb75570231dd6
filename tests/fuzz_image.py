"""Feeds damaged images to the loader: `python tests/fuzz_image.py [SECONDS] [SEED]`.

Most get a correct checksum again, so that they reach the checks behind it. Each must be refused
with a `DataError`, or give a nest that can be read, or refused, without a crash or a hang.
"""

from __future__ import annotations

import collections
import json
import random
import struct
import sys
import time
import zlib

from shapes import Branch, make_chain, make_everything, make_traces
from support import ROOT, dump

import cunest as cn
from cunest.interop import image

EXTREMES = [0, 1, 7, 8, 16, 255, 2**16, 2**31, 2**32, 2**38, 2**56, 2**63 - 1, 2**63, 2**64 - 1]
WORDS = [
    "one",
    "block",
    "c-string",
    "struct",
    "pointer",
    "fixed",
    "vector",
    "bag",
    "rows",
    "row",
    "int8",
    "",
    "a b",
]


def seeds() -> list[tuple[bytes, tuple[type, ...]]]:
    counts = {"Table.cells": ("rows", "cols"), "Tree.children": "count"}
    structs = cn.Module(ROOT / "tests/sources/pointers.cu", counts=counts).structs
    values = [
        make_everything(),
        make_traces(5),
        make_chain(80),
        Branch("a", [Branch("b", [Branch("c")]), Branch("d")]),
        structs.Table(2, 2, [[1, 2], [3, 4]]),
        structs.Tree(2, [structs.Tree(1, [structs.Tree()]), structs.Tree()]),
        structs.Record("name", [1, 2, 3], structs.Record()),
        structs.Wide(1, structs.Wide(2)),
    ]
    dumps = (dump(cn.to_device(value)) for value in values)
    return [(data.tobytes(), classes) for data, classes in dumps]


def change_types(data: bytearray, rng: random.Random) -> None:
    """Replace one value in the table of types, and keep the rest of the image consistent."""
    (length,) = struct.unpack_from("<Q", data, 16)
    table = node = json.loads(data[64 : 64 + length])
    while (
        isinstance(node[at := rng.randrange(len(node))], list) and node[at] and rng.random() < 0.9
    ):
        node = node[at]
    choices = [
        rng.randrange(len(table)),
        rng.choice(EXTREMES),
        rng.choice(WORDS),
        rng.choice(table),
    ]
    node[at] = json.loads(json.dumps(rng.choice([*choices, choices[0], -1, None, True, []])))
    text = json.dumps(table).encode()
    data[64 : 64 + length + -length % 16] = text + bytes(-len(text) % 16)
    struct.pack_into("<Q", data, 16, len(text))


def damage(original: bytes, rng: random.Random) -> bytes:
    data = bytearray(original)
    if rng.random() < 0.4:
        change_types(data, rng)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 8]) if data != original else rng.randint(1, 3)):
        at = rng.randrange(len(data) // 8) * 8
        (word,) = struct.unpack_from("<Q", data, at)
        near, flipped = (word + rng.randint(-32, 32)) % 2**64, word ^ 1 << rng.randrange(64)
        choices = [near, flipped, rng.choice(EXTREMES), rng.getrandbits(64), rng.randrange(20)]
        struct.pack_into("<Q", data, at, rng.choice(choices))
    if rng.random() < 0.97:
        struct.pack_into("<I", data, 12, zlib.crc32(data[16:]))
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.02 else data)


def outcome(data: bytes, classes: tuple[type, ...]) -> str:
    try:
        nest = image.load(data, classes)
    except cn.DataError:
        return "refused"
    with nest:
        nest.leaks()
        try:
            nest.to_host()
            dump(nest)
        except (cn.DataError, cn.PointerError, cn.SchemaError):
            return "loaded, then refused"
    return "read"


def fuzz(seed: int, rounds: int, seconds: float) -> collections.Counter[str]:
    rng, images, end = random.Random(seed), seeds(), time.monotonic() + seconds
    outcomes: collections.Counter[str] = collections.Counter()
    before = cn.memory_in_use()
    while outcomes.total() < rounds and time.monotonic() < end:
        original, classes = rng.choice(images)
        outcomes[outcome(damage(original, rng), classes)] += 1
    assert cn.memory_in_use() == before
    return outcomes


if __name__ == "__main__":
    seconds, seed = map(int, sys.argv[1:] + ["600", "0"][len(sys.argv) - 1 :])
    print(dict(fuzz(seed, sys.maxsize, seconds)))
