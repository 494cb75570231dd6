"""Random inserts, finds and erases by many threads, in phases, against Python's dict.

python tests/map_stress.py [--operations 1e9] [--keys 3e5] [--limit BYTES] [--seed 0]
"""

import argparse
import functools
from collections import Counter
from dataclasses import dataclass

import numpy as np
from heap_validator import validate
from support import ROOT

import cunest as cn

FIND, INSERT, ERASE = range(3)
ABSENT, PRESENT, CHANGED = range(3)


@dataclass
class Maps:
    numbers: dict[cn.u64, cn.u64]
    texts: dict[str, cn.u64]
    nested: dict[cn.u8, dict[cn.u64, cn.u64]]


@functools.cache
def module(checked):
    source = (ROOT / "tests/sources/map_stress.cu").read_text()
    return cn.Module(source, types=[Maps], checked=checked)


def flattened(maps):
    counts = {key >> 40: count for key, count in maps.numbers.items()}
    counts |= {int(key.rstrip(".")[::-1]): count for key, count in maps.texts.items()}
    for group, inner in maps.nested.items():
        assert all(key % 101 == group for key in inner)
        counts |= inner
    return counts


def run_phase(nest, model, ids, action, checked):
    """Returns whether memory ran out."""
    with cn.to_device(ids) as given, cn.zeros(cn.u8, (len(ids),)) as results:
        module(checked).kernels.step.forall(len(ids))(nest, given, results, len(ids), action)
        try:
            nest.synchronize()
            exhausted = False
        except cn.OutOfMemory:
            exhausted = True
        outcomes = results.to_host()
    tallies = np.bincount(ids.astype(np.int64) * 3 + outcomes, minlength=3 * int(ids.max()) + 3)
    keys = np.flatnonzero(tallies.reshape(-1, 3).any(axis=1))
    for key, (absent, present, changed) in zip(
        keys.tolist(), tallies.reshape(-1, 3)[keys].tolist(), strict=True
    ):
        was_there = key in model
        if action == ERASE:
            assert (changed, present) == (was_there, 0), key
            model.pop(key, None)
        elif action == FIND or key // 3 % 8 == len(ids) % 8:
            assert (changed, absent if was_there else present) == (0, 0), key
        else:
            assert not absent or (exhausted and not was_there), key
            assert changed == (not was_there and changed + present > 0), key
            if changed + present:
                model[key] += changed + present
    return exhausted


def stress(operations, keys, seed, limit=None, checked=False):
    """Returns in how many phases memory ran out."""
    random, model, exhaustions = np.random.default_rng(seed), Counter(), 0
    with cn.zeros(Maps, limit=limit) as nest:
        while operations > 0:
            for action in (INSERT, FIND, INSERT, ERASE):
                count = int(random.integers(keys // 8, max(2 * keys, operations // 100)))
                ids = random.integers(keys, size=count, dtype=np.uint64)
                ids[random.random(count) < random.choice([0, 0.5])] = random.integers(keys)
                exhaustions += run_phase(nest, model, ids, action, checked)
                operations -= count
            assert flattened(nest.to_host()) == model
            assert nest.leaks() == []
            print(f"{max(operations, 0):,} operations to go, {len(model):,} keys", flush=True)
        validate(nest)
    return exhaustions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"operations": 1e9, "keys": 3e5, "limit": None, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=lambda text: int(float(text)), default=default)
    options = parser.parse_args()
    times = stress(int(options.operations), int(options.keys), options.seed, options.limit)
    print(f"{options.operations:,.0f} operations agree; memory ran out in {times} phases")
