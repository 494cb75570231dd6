"""The extension that bindings/ builds. Addresses and streams are integers.

Methods that may wait let go of the GIL, and Ctrl-C breaks off their waits. core/ has the contracts.
"""

import enum
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Self, TypeAlias, TypeVar, overload

import numpy as np

_T = TypeVar("_T")
_Dim3: TypeAlias = tuple[int, int, int]
_Convert: TypeAlias = Callable[..., object]

GRANULE: int
SLAB_BYTES: int
ARENA_BYTES: int
MAX_PACKED_SLABS: int
LARGEST_PACKED: int
BAG_HEADER: int

Shape = enum.Enum("Shape", "BYTES RECORD ARRAY SEQUENCE SEGMENTS MAP POINTER UNION OPAQUE")
Count = enum.Enum("Count", "ONE TERMS BLOCK TERMINATED")
Form = enum.Enum("Form", "NUMBER ENUM OBJECT TUPLE LIST ARRAY STR BYTES TARGET UNION MAP NONE")
Storage = enum.Enum("Storage", "ATTRIBUTES ITEMS KEYS")
Reach = enum.Enum("Reach", "OWNED ALL LINKS IMAGE")
Moves = enum.Enum("Moves", "NOTHING ITEMS ALL")

def allocation_site(address: int, /) -> tuple[bytes, tuple[int, ...]]: ...
def demangle(symbol: str, /) -> str: ...
def set_error_makers(plain: _Convert, for_cpu: _Convert, /) -> None: ...
def driver_version() -> int | None:
    """The newest CUDA that the NVIDIA driver supports (13000 for 13.0), if it finds a GPU."""

def gpus() -> list[tuple[str, int, int]]:
    """The name, memory and compute capability (90 for 9.0) of each."""

def device(on_gpu: bool, index: int | None, /) -> Device: ...
def synchronize() -> None: ...
def trim() -> None: ...
def memory_in_use() -> int: ...

class Device:
    is_gpu: bool
    index: int
    name: str
    total_memory: int
    capability: int
    own_stream: int
    base: int
    def holder(self, address: int, /) -> int: ...
    def device_of(self, address: int, /) -> int: ...
    def set_service_image(self, image: bytes, /) -> None: ...
    def is_capturing(self, stream: int, /) -> bool: ...
    def enlarge_stacks(self, nbytes: int, /) -> None: ...
    def check_stream(self, stream: int, /) -> None: ...
    def synchronize(self, stream: int, /) -> None: ...
    def order(self, stream: int, behind: int, /) -> None: ...
    def zero(self, target: int, nbytes: int, stream: int, /) -> None: ...
    def copy(self, target: int, source: int, nbytes: int, stream: int, /) -> None: ...
    def send(self, target: int, source: Any, stream: int, /) -> None:
        """Queue a copy of a C-contiguous buffer, which may be changed as soon as this returns."""

    def receive(self, target: Any, source: int, stream: int, /) -> None: ...

class Nest:
    """It is closed when it is dropped. The methods from `stats` on need it to be held."""

    type: Any
    address: int
    known: dict[object, Any]
    """Addresses that were looked up since the data last moved."""
    moves: int
    moved_by_replays: Moves
    followed: Any
    source: Any
    """What its Arrow data looked like: see interop/arrow_schema.py."""
    launches: int
    device: Device
    owner: int
    closed: bool
    def __init__(
        self, device: Device, limit: int | None = None, rootless: bool = False
    ) -> None: ...
    def close(self) -> None: ...
    def note(self, moved: Moves, /) -> None:
        """Count a move. The nest must be held."""

    def remember(self, found: dict[object, Any], moves: int, /) -> None:
        """Add to `known`, if the count of moves is still that."""

    def check_open(self) -> None: ...
    def is_settled(self) -> bool: ...
    def wait(self) -> None:
        """Wait for the nest's work, and leave its errors pending."""

    def bytes_in_use(self) -> int: ...
    @overload
    def settled(self) -> Reader:
        """For `with`: holds the nest idle, once its errors are raised."""

    @overload
    def settled(self, may_block: Literal[False]) -> _With:
        """The same, but `with` gives None at once if another thread has the nest."""

    @overload
    def settled(self, *, then: Callable[[Reader], _T]) -> AbstractContextManager[_T, None]:
        """The same, but `with` gives `then(reader)`."""

    def queued(self, stream: int, /) -> _With:
        """For `with`: holds the nest while work for it is queued in `stream`."""

    def stats(self) -> list[int]: ...
    def blocks(self) -> bytes: ...
    def reserve(self, nbytes: int, /) -> None: ...
    def take(self, slabs: int, /) -> int: ...
    def give_back(self, first: int, slabs: int, /) -> None: ...
    def close_span(self) -> None: ...
    def runs(self) -> list[tuple[int, int]]: ...
    def borrowed(self) -> bytes: ...
    def borrow(self, address: int, nbytes: int, lender: object, /) -> None: ...
    def pin(self) -> object: ...

class _With:
    def __enter__(self) -> object: ...
    def __exit__(self, *error: object) -> None: ...

class Plan:
    def __init__(self, steps: list[Any], foreign: type, member_of: _Convert, plain: bool): ...

class Reader(_With):
    """Reads through a mirror, so it does not see later changes. `owner` is the struct around."""

    def __enter__(self) -> Self: ...
    def read(self, address: int, size: int, /) -> bytes: ...
    def unpack(self, plan: Plan, address: int, owner: bytes, trail: list[Any], /) -> Any: ...
    def runs(self, plan: Plan, address: int, owner: bytes, /) -> list[tuple[int, int]]:
        """The checked address and count of a container's or a pointer's items, by segment."""

    def trace(self, plan: Plan, address: int, count: int, reach: Reach, /) -> tuple[bytes, ...]:
        """The blocks, links, loans and patches of core/copy/trace.hpp."""

    def bytes_by_field(self, plan: Plan, address: int, /) -> list[tuple[Any, str, int]]:
        """A struct's type, a field and its blocks' bytes; or None, "" and those under no field."""

    def gather(self, target: Any, pieces: Any, /) -> None:
        """Copy into `target` each of `pieces`, which are triples of u64: address, size, offset."""

class Writer(_With):
    """Adds blocks to a nest that is held: all of them, or on an exception none."""

    def __init__(self, nest: Nest, stream: int, /) -> None: ...
    def __enter__(self) -> Self: ...
    def place(self, sizes: Sequence[int], align: int, /) -> list[int]:
        """New blocks, whose contents are to be written in the stream afterwards."""

    def use_holes(self) -> None: ...
    def apply(self, address: int, data: Any, *change: Any) -> None:
        """Then `freed`, `may_dangle`, `followers` and `shift`: see core/copy/spans.hpp."""

class MapReader:
    """See core/copy/maps.hpp. Neither this nor a `MapEdit` may outlive the reader's `with`."""

    size: int
    has_index: bool
    def __init__(self, reader: Reader, plan: Plan, address: int, /) -> None: ...
    def find(self, key: bytes, /) -> int: ...

class MapEdit:
    def __init__(self, reader: Reader, writer: Writer, plan: Plan, address: int, /) -> None: ...
    def insert(self, key: bytes, /) -> int: ...
    def erase(self, key: bytes, /) -> None: ...
    def index(self) -> None: ...
    def apply(self, writer: Writer, address: int, data: bytes, may_dangle: bool, /) -> None: ...

def entries_of(reader: Reader, plan: Plan, maps: Any, /) -> tuple[bytes, bytes]:
    """Offsets for each map, into the addresses of their live entries. All are 64-bit words."""

def plain_tables(bags: Any, lengths: Any, /) -> tuple[bytes, bytes]:
    """Offsets for each bag, into the words of the tables that make them maps."""

class Fitter:
    def __init__(self, fit: _Convert, *others: _Convert) -> None: ...

def pack_root(
    plan: Plan, value: object, writer: Writer, fitter: Fitter, trail: list[Any], /
) -> tuple[int, bytes]: ...
def pack_inline(
    plan: Plan, value: object, writer: Writer | None, fitter: Fitter, trail: list[Any], *place: Any
) -> bytes: ...
def pack_items(
    plan: Plan, value: object, writer: Writer, fitter: Fitter, trail: list[Any], address: int, /
) -> None: ...
def pack_key(plan: Plan, value: object, fitter: Fitter, /) -> bytes: ...
def classes_in(values: Iterable[object], /) -> set[type]: ...
def new_array(dtype: np.dtype[Any], shape: Sequence[int], /) -> np.ndarray[Any, Any]:
    """As `np.empty`, but a large one has memory that a download fills quickly."""

def header(items: int, shape: Sequence[int], capacity: int, /) -> bytes:
    """The bytes of a vector or an N-D array."""

class Module:
    heap: Nest | None
    has_variables: bool
    superseded: bool
    def __init__(self, device: Device, image: bytes, /) -> None: ...
    def function(self, symbol: str, /) -> Function: ...
    def variable(self, symbol: str, /) -> tuple[int, int] | None: ...

class Function:
    max_threads: int
    max_shared: int
    def launch(self, grid: _Dim3, block: _Dim3, stream: int, params: bytes, /) -> None:
        """With no nest: the caller orders it and waits for it, and it must not allocate."""

    def launch_on(
        self, nests: list[Nest], grid: _Dim3, block: _Dim3, stream: int, params: _Convert, /
    ) -> None:
        """It may move anything in `nests`, of which the first owns it. Ctrl-C cannot stop it.

        `params()` gives its bytes, and is called again if another thread moves data meanwhile.
        """

class Graph:
    lookups: list[tuple[Any, Callable[[Any], object], object]]
    def moves_in(self, nest: Nest, /) -> Moves: ...
    def launch(self, stream: int, check: _Convert, /) -> None: ...

def record_in(graph: Graph | None, /) -> None: ...
def recording() -> Graph | None: ...

class Lookup(_With):
    """Within it, `settled` waits only for cunest's own work, and also while a graph is recorded."""

class Configured:
    def __call__(self, *args: object, **keywords: object) -> None: ...
    def counting(self, threads: int, /) -> Self:
        """For a Python kernel: only so many threads run its body."""

    def covering(self, nest: Nest, at: _Convert, kind: int, sizer: Function | None) -> Self: ...

class Arguments:
    values: tuple[object, ...]
    owner: object
    stream: int
    kept: list[object]
    def use(self, nest: Nest, moves: Moves, /) -> None: ...
    def take_array(self, type: type, read: _Convert, device: Device, /) -> None:
        """Bind later arrays of this type by `read`, with the other bytes as they are now."""

    def hold_back(self, producer: int, /) -> None: ...
    def take_type(self, whole: bool, /) -> None:
        """Bind later nests of the type of the last use in the same way, without asking."""

class Launcher:
    def __init__(
        self, signature: str, on_gpu: bool, nest_class: type, attribute: str, *callbacks: _Convert
    ) -> None: ...
    def for_python(self, threads_offset: int, owner: int, /) -> None:
        """Where its last parameter lies, and which argument is the owner unless one is named."""

    def add_parameter(self, offset: int, size: int, dtype: np.dtype[Any] | None, /) -> None: ...
    def configure(
        self, grid: _Dim3, block: _Dim3, shared: int, handle: int, stream: object, /
    ) -> Configured: ...

def read_dlpack(capsule: object, /) -> tuple[int, list[int], list[int], int, int, int, int]:
    """The address, shape, strides, type code, bits, lanes and flags. The capsule stays unused."""

def write_dlpack(address: int, shape: Sequence[int], strides: Sequence[int], *rest: Any) -> object:
    """A capsule, whose strides count elements. It keeps its owner until the consumer lets go."""
