"""The annotations that cunest adds to Python's own. A type checker sees the plain Python type."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias, TypeVar

import numpy as np

from cunest.errors import SchemaError
from cunest.schema.model import Scalar

MAX_NDIM = 32

BAG = "cunest.Bag"
HOST_ONLY = "cunest.HostOnly"
REF = "cunest.Ref"
ROWS = "cunest.Rows"

T = TypeVar("T")

i8: TypeAlias = Annotated[int, Scalar(np.dtype(np.int8))]
i16: TypeAlias = Annotated[int, Scalar(np.dtype(np.int16))]
i32: TypeAlias = Annotated[int, Scalar(np.dtype(np.int32))]
i64: TypeAlias = Annotated[int, Scalar(np.dtype(np.int64))]
u8: TypeAlias = Annotated[int, Scalar(np.dtype(np.uint8))]
u16: TypeAlias = Annotated[int, Scalar(np.dtype(np.uint16))]
u32: TypeAlias = Annotated[int, Scalar(np.dtype(np.uint32))]
u64: TypeAlias = Annotated[int, Scalar(np.dtype(np.uint64))]
f16: TypeAlias = Annotated[float, Scalar(np.dtype(np.float16))]
f32: TypeAlias = Annotated[float, Scalar(np.dtype(np.float32))]
f64: TypeAlias = Annotated[float, Scalar(np.dtype(np.float64))]

Bag: TypeAlias = Annotated[list[T], BAG]
"""A list that any number of threads may push to at once. Its order is not kept."""

Rows: TypeAlias = Annotated[list[list[T]], ROWS]
"""Rows of any lengths, each written by one thread in one pass. Those of numbers are arrays."""

Ref: TypeAlias = Annotated[T, REF]
"""A pointer to a dataclass that is never null."""

HostOnly: TypeAlias = Annotated[T, HOST_ONLY]
"""A field that stays on the host: kernels do not see it, and it comes back as its default."""


@dataclass(frozen=True)
class ndim:
    """The number of dimensions of an array: `Annotated[NDArray[np.float32], cn.ndim(2)]`."""

    value: int

    def __post_init__(self) -> None:
        if type(self.value) is not int or not 1 <= self.value <= MAX_NDIM:
            raise SchemaError(f"ndim({self.value!r}): expected an integer from 1 to {MAX_NDIM}")


@dataclass(frozen=True)
class length:
    """The length of a C array: `Annotated[tuple[cn.f32, ...], cn.length(8)]` is `float[8]`."""

    value: int

    def __post_init__(self) -> None:
        if type(self.value) is not int or self.value < 1:
            raise SchemaError(f"length({self.value!r}): expected an integer of 1 or more")


@dataclass(frozen=True)
class column:
    """A field's name in tables and dicts: `Annotated[float, cn.column("unit price")]`."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise SchemaError(f"column({self.name!r}): expected the column's name, as a string")
