"""Runs a kernel source with its containers on CUDA's own heap."""

from collections.abc import Sequence

import torch
from plain_cuda import PlainModule

from cunest.schema.annotations import type_of
from cunest.schema.render import render


class Rows(PlainModule):
    """A source's kernels, and a `container` of `count` rows at `address` for them to fill."""

    def __init__(
        self,
        source: str,
        types: Sequence[type],
        names: Sequence[str],
        count: int,
        container: str = "vector<cunest::vector<int>>",
    ):
        # Bare NVRTC has no <stddef.h>, which only the checks of the layout need.
        lines = render([*map(type_of, types)]).splitlines()
        structs = [line for line in lines if not line.startswith(("#include", "static_assert"))]
        start = f'#define ROWS cunest::{container}\n#include "cuda_heap_containers.cuh"'
        text = "\n".join([start, *structs, source])
        super().__init__(text, [*names, "load_rows", "count_rows", "unload_rows"])
        self._count = count
        self._rows = torch.zeros(count, 3, dtype=torch.int64, device="cuda")
        self._header = torch.tensor([self._rows.data_ptr(), count, count], device="cuda")
        self.address = self._header.data_ptr()

    def load(self, offsets: torch.Tensor, values: torch.Tensor) -> None:
        self.launch("load_rows", self._count, self.address, offsets.data_ptr(), values.data_ptr())

    def unload(self, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
        """Empty the rows, and return what they held as offsets and values."""
        offsets = torch.zeros(self._count + 1, dtype=torch.int64, device="cuda")
        self.launch("count_rows", self._count, self.address, offsets.data_ptr())
        offsets = offsets.cumsum(0)
        values = torch.empty(int(offsets[-1]), dtype=dtype, device="cuda")
        self.launch("unload_rows", self._count, self.address, offsets.data_ptr(), values.data_ptr())
        return offsets, values
