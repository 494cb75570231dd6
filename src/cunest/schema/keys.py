"""Which types can be the keys of a map or a set."""

from cunest.schema.model import Enum, FixedArray, Scalar, String, Struct, Tuple, Type, Vector
from cunest.schema.names import type_name
from cunest.schema.walk import reachable

_KEYS = "a key is an integer, an enum, a str, bytes, or a tuple or a frozen dataclass of these"


def key_problem(key: Type) -> str | None:
    """Why `key` cannot be one, and what to use instead. Its structs must have their fields."""
    for part in reachable(key):
        if problem := _own_problem(part):
            holds = "" if part is key else f", since it holds {type_name(part)}"
            return f"{type_name(key)} cannot be a key{holds}; {problem}"
    return None


def _own_problem(type: Type) -> str | None:
    match type:
        case Scalar(dtype) if dtype.kind in "fc":
            return "round it to an integer"
        case Vector():
            return "a tuple in a key needs one fixed length, as in tuple[int, int]"
        case Struct(dtype=None) if issubclass(type.cls, dict):
            return "use a NamedTuple or a frozen dataclass"
        case Struct(dtype=None) if not type.reflected and type.cls.__hash__ is None:
            return f"make {type.name} frozen, as in @dataclass(frozen=True)"
        case Scalar() | Enum() | String() | FixedArray() | Tuple() | Struct(dtype=None):
            return None
    return _KEYS
