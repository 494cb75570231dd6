"""Lets Dask move nests between workers. Nothing here imports Dask unasked."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any


def register_if_loaded(nest_class: type) -> None:
    """Dask has no entry point for serialisers, so they are registered wherever a nest turns up."""
    if "distributed.protocol.serialize" in sys.modules:
        _register(nest_class)


class _Reduced:
    """Pickles as the nest does, with the image made once.

    Given the nest, Dask's pickle would make it anew at each attempt, and call our serialiser again
    when one fails.
    """

    def __init__(self, nest: object) -> None:
        self._recipe = nest.__reduce_ex__(5)

    def __reduce__(self) -> Any:
        return self._recipe


@functools.cache
def _register(nest_class: type) -> None:
    from distributed.protocol import pickle
    from distributed.protocol.serialize import dask_deserialize, dask_serialize

    def serialise(nest: object) -> tuple[dict[str, Any], list[Any]]:
        # Dask's pickle sends classes by value where workers could not import them.
        buffers: list[Any] = []
        head = pickle.dumps(_Reduced(nest), buffer_callback=buffers.append, protocol=5)
        return {}, [head, *(memoryview(buffer) for buffer in buffers)]

    def deserialise(header: dict[str, Any], frames: Sequence[Any]) -> Any:
        return pickle.loads(frames[0], buffers=frames[1:])

    dask_serialize.register(nest_class, serialise)
    dask_deserialize.register(nest_class, deserialise)
