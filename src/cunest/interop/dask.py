"""Lets Dask weigh nests and move them between workers. Nothing here imports Dask unasked."""

from __future__ import annotations

import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from cunest.interop import image
from cunest.nests.nest import Nest, parts

_PROTOCOL = "distributed.protocol"


def register_sizeof(sizeof: Any) -> None:
    """The `dask.sizeof` entry point. Weighing a nest does not wait for its kernels."""
    sizeof.register(Nest, lambda nest: parts(nest)[0].bytes_in_use())


def register_serialisers_when_needed() -> None:
    """A process must know them before a nest arrives, whichever package it imported first."""
    if _PROTOCOL in sys.modules:
        _register_serialisers()
    else:
        sys.meta_path.insert(0, _AfterImport())


class _Reduced:
    """Pickles as the nest does, with the image made once.

    Given the nest, Dask's pickle would make it anew at each attempt, and call our serialiser again
    when one fails.
    """

    def __init__(self, nest: Nest) -> None:
        self._recipe = image.reduce(nest, 5)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


def _register_serialisers() -> None:
    from distributed.protocol import dask_deserialize, dask_serialize, pickle

    def serialise(nest: Nest) -> tuple[dict[str, Any], list[Any]]:
        # Dask's pickle sends classes by value where workers could not import them.
        buffers: list[Any] = []
        head = pickle.dumps(_Reduced(nest), buffer_callback=buffers.append, protocol=5)
        return {}, [head, *(memoryview(buffer) for buffer in buffers)]

    def deserialise(header: dict[str, Any], frames: Sequence[Any]) -> Any:
        return pickle.loads(frames[0], buffers=frames[1:])

    dask_serialize.register(Nest, serialise)
    dask_deserialize.register(Nest, deserialise)


class _AfterImport(importlib.abc.MetaPathFinder):
    """Dask has no entry point for serialisers, so this waits for its protocol to be imported."""

    def __init__(self) -> None:
        self._finding = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != _PROTOCOL or self._finding:
            return None
        self._finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            _register_serialisers()

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
