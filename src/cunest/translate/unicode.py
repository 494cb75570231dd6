"""The tables behind `str`'s methods, from this Python's own, in the form of python/text.cuh."""

import functools
import re
import sys
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_NAMED = re.compile(r"\bunicode_(is[a-z]+|lower|upper)\b")


def tables_for(source: str) -> str:
    """The definitions of those that generated code names."""
    return "".join(map(_table, sorted(set(_NAMED.findall(source)))))


@functools.cache
def _passing(method: str) -> NDArray[np.bool_]:
    """For each code. No plane between the fourth and the last three has a character."""
    codes = np.arange(min(sys.maxunicode + 1, 0x40000), dtype=np.uint32)
    passing: NDArray[np.bool_] = getattr(np.char, method)(codes.view("U1"))
    return passing


@functools.cache
def _table(method: str) -> str:
    if method.startswith("is"):
        passing = _passing(method)
        changes = np.flatnonzero(np.diff(passing, prepend=False, append=False))
        bits = np.packbits(passing[:128], bitorder="little").view(np.uint32)
        return _array(f"ascii_{method}", bits) + _array(f"unicode_{method}", changes)
    rows: list[int] = []
    may_change = _passing("islower") | _passing("istitle")
    for code in np.flatnonzero(may_change).tolist():
        if code >= 128 and (changed := getattr(chr(code), method)()) != chr(code):
            rows += [code, *map(ord, changed.ljust(3, "\0"))]
    return _array(f"unicode_{method}", rows)


def _array(name: str, words: Iterable[int]) -> str:
    return f"static __device__ const unsigned {name}[] = {{{','.join(map(str, words))}}};\n"
