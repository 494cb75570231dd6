"""`module.kernels`, `module.structs` and `module.globals`.

Each takes a name as an attribute or a key. They have no public methods, which would hide names.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from cunest.compile import elf
from cunest.devices.select import get_device
from cunest.errors import ArgumentError, SchemaError
from cunest.kernels import symbols
from cunest.kernels.catalogue import Catalogue
from cunest.kernels.kernel import Kernel
from cunest.kernels.loader import DeviceModule, Loader
from cunest.kernels.parameters import Parameter, parameter
from cunest.kernels.symbols import UnknownName
from cunest.schema.model import Enum, Opaque, Struct
from cunest.schema.names import cpp_name
from cunest.schema.walk import is_flat
from cunest.views.place import Origin, Place
from cunest.views.view import read, write

T = TypeVar("T")


class _Namespace(Generic[T]):
    _what: str

    def __init__(self, loader: Loader, catalogue: Catalogue) -> None:
        self._loader = loader
        self._catalogue = catalogue

    def __getitem__(self, name: str) -> T:
        raise NotImplementedError

    def __iter__(self) -> Iterator[str]:
        raise NotImplementedError

    def __getattr__(self, name: str) -> T:
        # Python and notebooks ask for such names, and a miss can cost a compilation.
        if name.startswith(("__", "_ipython_", "_repr_")):
            raise AttributeError(name)
        return self[name]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __dir__(self) -> list[str]:
        return [name for name in self if name.isidentifier()]

    def __repr__(self) -> str:
        return f"<cunest {self._what}s: {', '.join(self) or 'none'}>"

    def _unknown(self, name: object, advice: str = "") -> UnknownName:
        names = ", ".join(self) or "none"
        return UnknownName(f"the module has no {self._what} {name!r}; it has {names}{advice}")

    def _match(self, name: str, declarations: list[str]) -> str | None:
        found = symbols.matches(name, declarations) if isinstance(name, str) else []
        if len(found) > 1 or (found and declarations.count(found[0]) > 1):
            choices = ", ".join(repr(each.removeprefix("void ")) for each in found)
            advice = f"use one of {choices}" if len(found) > 1 else "several sources define it"
            raise UnknownName(f"the name {name!r} fits more than one {self._what}; {advice}")
        return found[0] if found else None


class Kernels(_Namespace[Kernel]):
    """The `__global__` functions. Naming an instance of a template compiles it."""

    _what = "kernel"

    def __init__(self, loader: Loader, catalogue: Catalogue) -> None:
        super().__init__(loader, catalogue)
        self._made: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if not (isinstance(name, str) and name in self._made):
            declaration = self._declaration(name)
            kernel = self._made.get(declaration) or self._make(declaration)
            self._made[name] = self._made[declaration] = kernel
        return self._made[name]

    def __getattr__(self, name: str) -> Kernel:
        # Kept as an attribute, so that the next look-up runs no Python code.
        kernel = self.__dict__[name] = super().__getattr__(name)
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(symbols.split(each)[0] for each in self._declarations()))

    def _declarations(self) -> list[str]:
        return [entry.declaration for entry in self._loader.home.code.description.kernels]

    def _declaration(self, name: str) -> str:
        if declaration := self._match(name, self._declarations()):
            return declaration
        if isinstance(name, str) and name.rstrip().endswith(">") and symbols.is_plain_name(name):
            declaration = elf.demangle(self._loader.instantiate(symbols.normal(name)))
            if declaration in self._declarations():
                return declaration
        raise self._unknown(name, ". A template needs its arguments, as in kernels['scale<float>']")

    def _make(self, declaration: str) -> Kernel:
        return Kernel(
            self._loader, symbols.split(declaration)[0], declaration, self._parameters(declaration)
        )

    def _for_python(self, symbol: str, signature: str, names: Sequence[str], owner: int) -> Kernel:
        declaration = self._declaration(symbol)
        pairs = zip(self._parameters(declaration), (*names, ""), strict=True)
        parameters = [each._replace(name=name) for each, name in pairs]
        return Kernel(self._loader, symbol, declaration, parameters, (signature, owner))

    def _parameters(self, declaration: str) -> list[Parameter]:
        description = self._loader.home.code.description
        entry = description.kernel(declaration)
        graph = description.graphs[entry.unit]
        return [parameter(self._catalogue, graph, *each) for each in entry.parameters]


class Structs(_Namespace[Any]):
    """A dataclass for each struct and class, and an `IntEnum` for each enum.

    Any type of the source can be named. Iteration gives those that kernels and variables use.
    """

    _what = "struct"

    def __getitem__(self, name: str) -> Any:
        type = self._catalogue.named(name) if isinstance(name, str) else None
        if type is None:
            raise self._unknown(name, ". One that no kernel uses needs its namespace too")
        if isinstance(type, Struct | Enum):
            return type.cls
        reason = type.reason if isinstance(type, Opaque) else f"it is {cpp_name(type)}"
        raise SchemaError(f"{name} cannot be a dataclass: {reason}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalogue.names())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._catalogue.named(name) is not None


class Globals(_Namespace[Any]):
    """The `__device__` and `__constant__` variables on the current device.

    They are read and assigned like the fields of a view. What they point to lives in `module.heap`.
    """

    _what = "variable"

    def __getitem__(self, name: str) -> Any:
        return read(self._find(name)[0])

    def __setitem__(self, name: str, value: object) -> None:
        place, const = self._find(name)
        if const:
            raise ArgumentError(f"{name} is const, and the compiler may have copied its value")
        write(place, value)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("_loader", "_catalogue"):
            super().__setattr__(name, value)
        else:
            self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._on_device())

    def _on_device(self) -> list[str]:
        code = self._loader.home.code
        entries = code.description.variables
        return [each.declaration for each in entries if code.module.variable(each.symbol)]

    def _find(self, name: str) -> tuple[Place, bool]:
        """A place outside any nest, whose pointers lead into the heap, and whether it is const."""
        if (declaration := self._match(name, self._on_device())) is None:
            raise self._unknown(name)
        loaded = self._loader.on(get_device())
        origin = self._origin(loaded, declaration, name)
        return Place(origin, origin.type, None), loaded.code.description.variable(declaration).const

    def _origin(self, loaded: DeviceModule, declaration: str, name: str) -> Origin:
        description = loaded.code.description
        entry = description.variable(declaration)
        type = self._catalogue.type_at(description.graphs[entry.unit], entry.type)
        locate, others = partial(loaded.address_of, declaration), partial(self._pointing, loaded)
        return Origin(loaded.heap()._core, name, type, locate, others)

    def _pointing(self, loaded: DeviceModule) -> list[Origin]:
        origins = (self._origin(loaded, each, each) for each in self._on_device())
        return [origin for origin in origins if not is_flat(origin.type)]
