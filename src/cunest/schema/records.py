"""The classes that are laid out as structs: one adapter for each library that makes them.

A class is known by the marks that its library leaves on it, so none of them is imported.
"""

import copy
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

Default: TypeAlias = Callable[[], object]
Storage: TypeAlias = Literal["attributes", "items", "keys"]
"""Where an instance keeps its fields: as an object, as a tuple or as a dict."""


class Declared(NamedTuple):
    """A field as its class declares it. The names in `annotation` are those of `owner`'s scope."""

    name: str
    annotation: Any
    owner: type
    default: Default | None = None


def _nothing_hidden(cls: Any) -> dict[str, Default]:
    return {}


class Adapter(NamedTuple):
    fields: Callable[[Any], Iterator[Declared]]
    storage: Storage = "attributes"
    hidden: Callable[[Any], dict[str, Default]] = _nothing_hidden
    """The attributes that the library's own constructor would set beside the fields."""
    native_base: bool = False
    """Whether its classes have a base that is written in C, and that needs no setting up."""


def adapter_of(cls: type) -> Adapter | None:
    if issubclass(cls, tuple):
        names = getattr(cls, "_fields", ())
        return _NAMED_TUPLE if names and _owner(cls, names[0]) else None
    if issubclass(cls, dict) and hasattr(cls, "__total__"):
        return _TYPED_DICT
    return next((adapter for mark, adapter in _MARKED.items() if hasattr(cls, mark)), None)


def declared_in(cls: type) -> list[Declared]:
    adapter = adapter_of(cls)
    return list(adapter.fields(cls)) if adapter else []


def storage_of(cls: type) -> Storage:
    adapter = adapter_of(cls)
    return adapter.storage if adapter else "attributes"


def _constant(value: object) -> Default:
    return lambda: value


def _owner(cls: type, name: str) -> type | None:
    return next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), None)


def _annotated(cls: type, name: str, default: Default | None, otherwise: object = Any) -> Declared:
    owner = _owner(cls, name)
    annotation = inspect.get_annotations(owner)[name] if owner else otherwise
    return Declared(name, annotation, owner or cls, default)


def _of_dataclass(cls: Any) -> Iterator[Declared]:
    for field in dataclasses.fields(cls):
        owner = next(
            base
            for base in reversed(cls.__mro__)
            if vars(base).get("__dataclass_fields__", {}).get(field.name) is field
        )
        default = None if field.default is dataclasses.MISSING else _constant(field.default)
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory
        yield Declared(field.name, field.type, owner, default)


def _of_named_tuple(cls: Any) -> Iterator[Declared]:
    defaults = {name: _constant(value) for name, value in cls._field_defaults.items()}
    return (_annotated(cls, name, defaults.get(name)) for name in cls._fields)


def _of_typed_dict(cls: Any) -> Iterator[Declared]:
    return (Declared(key, value, cls) for key, value in inspect.get_annotations(cls).items())


def _of_attrs(cls: Any) -> Iterator[Declared]:
    import attr

    for field in attr.fields(cls):
        given = field.default
        default = None if given is attr.NOTHING else _constant(given)
        if hasattr(given, "takes_self"):
            default = None if given.takes_self else given.factory
        yield _annotated(cls, field.name, default, field.type or Any)


def _hidden_by_attrs(cls: Any) -> dict[str, Default]:
    name = "_attrs_cached_hash"
    code = getattr(cls.__hash__, "__code__", None)
    return {name: _constant(None)} if code and name in code.co_names else {}


def _of_msgspec(cls: Any) -> Iterator[Declared]:
    import msgspec

    names, given = cls.__struct_fields__, cls.__struct_defaults__
    defaults = dict(zip(reversed(names), reversed(given), strict=False))
    for name in names:
        value = defaults.get(name, msgspec.NODEFAULT)
        default = None if value is msgspec.NODEFAULT else _constant(value)
        is_factory = type(value).__module__.startswith("msgspec") and hasattr(value, "factory")
        yield _annotated(cls, name, value.factory if is_factory else default)


def _of_pydantic(cls: Any) -> Iterator[Declared]:
    for name, info in cls.model_fields.items():
        default = functools.partial(info.get_default, call_default_factory=True)
        notes = info.metadata
        annotation = Annotated[info.annotation, *notes] if notes else info.annotation
        owner = _owner(cls, name) or cls
        needs_data = getattr(info, "default_factory_takes_validated_data", False)
        yield Declared(
            name, annotation, owner, None if info.is_required() or needs_data else default
        )


def _hidden_by_pydantic(cls: Any) -> dict[str, Default]:
    from pydantic_core import PydanticUndefined

    def private() -> dict[str, object] | None:
        values = {
            name: each.default_factory() if each.default_factory else copy.deepcopy(each.default)
            for name, each in cls.__private_attributes__.items()
            if each.default_factory or each.default is not PydanticUndefined
        }
        return values if cls.__private_attributes__ else None

    hidden: dict[str, Default] = {
        "__pydantic_fields_set__": functools.partial(set, cls.model_fields),
        "__pydantic_extra__": dict if cls.model_config.get("extra") == "allow" else _constant(None),
        "__pydantic_private__": private,
    }
    is_slot = types.MemberDescriptorType
    return {name: each for name, each in hidden.items() if isinstance(getattr(cls, name), is_slot)}


_NAMED_TUPLE = Adapter(_of_named_tuple, "items", native_base=True)
_TYPED_DICT = Adapter(_of_typed_dict, "keys", native_base=True)
_MARKED = {
    "__dataclass_fields__": Adapter(_of_dataclass),
    "__attrs_attrs__": Adapter(_of_attrs, hidden=_hidden_by_attrs),
    "__struct_fields__": Adapter(_of_msgspec, native_base=True),
    "__pydantic_root_model__": Adapter(_of_pydantic, hidden=_hidden_by_pydantic),
}
