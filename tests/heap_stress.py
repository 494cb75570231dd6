"""Random allocations, reallocations and frees in two nests at once, one with too little memory.

    python tests/heap_stress.py --operations 1e9

After each launch, every block's contents, the heap's invariants and its list of live blocks are
checked, and a line tells how long the kernel and the check took.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from heap_validator import validate
from support import ROOT, new_stream

import cunest as cn

OPERATIONS, NULLS, SPOILED, COUNTS = range(4)


@cache
def module():
    return cn.Module(ROOT / "tests/sources/stress.cu")


def check(nest, own_blocks):
    """The nest's counters, once its live blocks have proved to be just those in its table."""
    table = np.array(nest.to_host(), np.uint64)
    slots = np.sort(table[COUNTS:][table[COUNTS:] != 0])
    addresses, sizes = validate(nest)
    theirs = ~np.isin(addresses, own_blocks)
    assert np.array_equal(addresses[theirs], slots >> 20 << 4), "a block is lost or shared"
    assert np.array_equal(sizes[theirs], (slots & 511) << (slots >> 9 & 31))
    assert table[SPOILED] == 0, "a block was overwritten"
    assert nest.stats().failed_allocations == table[NULLS]
    return table[:COUNTS].tolist()


def stress(operations, threads, rounds, slots, limit, largest_exponent, seed):
    """Gives the operations done, and the number of launches that ran out of memory."""
    kernels, streams = module().kernels, [new_stream(), new_stream()]
    exhaustions = launches = done = 0
    with cn.zeros(cn.u64, COUNTS + slots, limit=limit) as nest:
        own_blocks, _ = validate(nest)
        while done < operations or launches < 4:
            stir = kernels.stir[threads // 128, 128, streams[launches % 2]]
            start = time.perf_counter()
            stir(nest, rounds, (16, 8, 16, 2)[launches % 4], largest_exponent, seed + launches)
            launches += 1
            try:
                nest.synchronize()
            except cn.OutOfMemory:
                exhaustions += 1
            finished = time.perf_counter()
            done, nulls, _ = check(nest, own_blocks)
            print(
                f"limit {limit}, launch {launches}: kernel {finished - start:.2f} s, check "
                f"{time.perf_counter() - finished:.2f} s, {done:,} operations, {nulls:,} nulls",
                flush=True,
            )
        kernels.empty.forall(slots)(nest)
        check(nest, own_blocks)
        assert nest.stats().live_blocks == len(own_blocks)
    return done, exhaustions


def run(operations, threads, rounds, slots, largest_exponent, seed=1):
    module()
    # A full table takes about 400 bytes a slot.
    limits = [None, slots * 300]
    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(
                stress, share, threads, rounds, slots, limit, largest_exponent, seed + 1000 * i
            )
            for i, (limit, share) in enumerate(
                zip(limits, (0.7 * operations, 0.3 * operations), strict=True)
            )
        ]
        (free_done, free_exhaustions), (tight_done, exhaustions) = (job.result() for job in jobs)
    assert free_exhaustions == 0
    assert exhaustions >= 2
    return free_done + tight_done, exhaustions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--operations", type=float, default=1e9)
    parser.add_argument("--threads", type=int, default=1 << 17)
    parser.add_argument("--rounds", type=int, default=256)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    start = time.perf_counter()
    done, exhaustions = run(
        options.operations, options.threads, options.rounds, 1 << 20, 11, options.seed
    )
    seconds = time.perf_counter() - start
    print(f"{done:,} operations on {cn.backend()} in {seconds:.1f} s, with {exhaustions} launches")
    print("that ran out of memory: no overlap, no lost block")
