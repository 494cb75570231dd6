"""Launches that are recorded once and replayed as one."""

from typing import Self

from cunest import _native
from cunest.devices.streams import handle_of
from cunest.errors import ArgumentError
from cunest.views.access import place_of
from cunest.views.lookups import remembered


class Graph:
    """Within `with`, this thread's launches are recorded and not run. `launch` runs them in order.

    It keeps their nests and arguments alive. Numbers are recorded by value.
    """

    def __init__(self) -> None:
        self._graph: _native.Graph | None = None
        self._problem: str | None = "it has not been recorded; use `with cn.Graph() as graph:`"

    def __enter__(self) -> Self:
        if _native.recording():
            raise ArgumentError("this thread is already recording a graph")
        if self._graph:
            raise ArgumentError("a graph is recorded once; make a new one")
        self._graph, self._problem = _native.Graph(), "it is still being recorded"
        _native.record_in(self._graph)
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        _native.record_in(None)
        self._problem = "an exception ended its recording" if kind else None

    def launch(self, stream: object = None) -> None:
        """Queue the recorded launches behind the earlier work of their nests. Does not wait."""
        if self._problem or self._graph is None:
            raise ArgumentError(f"the graph cannot be launched: {self._problem}")
        if _native.recording():
            raise ArgumentError("a graph cannot be launched while another is being recorded")
        self._graph.launch(handle_of(stream), self._check_addresses)

    def _check_addresses(self) -> None:
        for part, find, recorded in self._graph.lookups if self._graph else ():
            if remembered(part, find) != recorded:
                raise ArgumentError(
                    f"{place_of(part)} has moved or changed its size since the graph recorded its "
                    "address; record it again, or give the kernel a reference to its container"
                )
