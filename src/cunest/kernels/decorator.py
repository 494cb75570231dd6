"""`@cn.kernel` and `@cn.extern`."""

from __future__ import annotations

import dataclasses
import functools
import sys
import threading
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar, cast, overload

from cunest.devices.select import get_device
from cunest.errors import ArgumentError
from cunest.kernels.arguments import part_of
from cunest.kernels.kernel import Kernel, Shaped
from cunest.kernels.module import Module
from cunest.kernels.on_host import OnHost, thread_count
from cunest.nest import Nest
from cunest.translate.extern import Extern
from cunest.translate.signatures import names_for_annotations
from cunest.translate.source import lines_of
from cunest.views.access import describe, path_of
from cunest.views.base import View

if TYPE_CHECKING:
    from cunest.translate.translation import Translation

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

_RECURSION_STACK_BYTES = 16 << 10  # python/errors.cuh leaves a quarter of it to the heap


class PythonKernel(Generic[P]):
    """A function that `cn.kernel` has made a kernel. It is built at its first use."""

    def __init__(
        self, function: types.FunctionType, names: dict[str, Any], bounds: bool, checked: bool
    ) -> None:
        functools.update_wrapper(self, function)
        self.name = function.__name__
        self.python: OnHost[P] = OnHost(function)
        """`kernel.python(n)(...)` and `kernel.python[grid, block](...)` run it as plain Python."""
        self._function, self._names, self._bounds, self._checked = function, names, bounds, checked
        self._lines = lines_of(function)
        self._translation: Translation | None = None
        self._kernel: Kernel | None = None
        self._lock = threading.RLock()

    @property
    def source(self) -> str:
        """The C++ that it becomes."""
        return self._translated().source

    def forall(self, n: Any, stream: object = None) -> Shaped:
        """Exactly `n` threads run the body. `n` may be a list's view, or a shape."""
        return self._guarded((self._kernel or self._built()).forall(thread_count(n), stream))

    def __getitem__(self, shape: Any) -> Shaped:
        """`kernel[grid, block, stream]`, in which every thread runs the body."""
        return self._guarded((self._kernel or self._built())[shape])

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise ArgumentError(
            f"{self.name} is a kernel; give it a shape first: {self.name}.forall(n)(...), or "
            f"{self.name}.python(n)(...) on the host"
        )

    def __repr__(self) -> str:
        return f"<cunest kernel {self.name}, in Python>"

    def __reduce__(self) -> Any:
        """By name if it can be imported. Else with its C++: the receiver may lack the source."""
        module, name = self._function.__module__, self._function.__qualname__
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            return name
        from cunest.interop import image_types

        translation = self._translated()
        classes = [image_types.encode(each) for each in translation.classes]
        bare = dataclasses.replace(translation, classes=())
        return _received, (self._function, bare, classes, self._checked)

    def _translated(self) -> Translation:
        with self._lock:
            if self._translation is None:
                # Imported here, since a program with no Python kernel has no use for it.
                from cunest.translate.translation import translate

                self._translation = translate(
                    self._function, self._lines, self._names, self._bounds
                )
            return self._translation

    def _built(self) -> Kernel:
        with self._lock:
            if self._kernel is None:
                made = self._translated()
                # A fused multiply-add would round differently from Python.
                module = Module(
                    made.text(),
                    types=made.classes,
                    options=["--fmad=false"],
                    checked=self._checked,
                )
                if made.recurses:
                    get_device().enlarge_stacks(_RECURSION_STACK_BYTES)
                self._kernel = module.kernels._for_python(
                    made.symbol, made.signature, made.parameters, made.owner
                )
            return self._kernel

    def _guarded(self, launch: Shaped) -> Shaped:
        made = self._translation
        if not (made and made.apart):
            return launch

        def guarded(*args: object, **keywords: object) -> None:
            for a, b in made.apart if len(args) == len(made.parameters) else ():
                if _may_overlap(args[a], args[b]):
                    raise ArgumentError(
                        f"{made.signature}: it changes {made.parameters[a]!r} while it refers into "
                        f"{made.parameters[b]!r}, so neither may be part of the other; pass a copy"
                    )
            launch(*args, **keywords)

        return guarded


def _may_overlap(a: object, b: object) -> bool:
    if type(a) is type(b) is Nest or not (
        isinstance(a, Nest | View) and isinstance(b, Nest | View)
    ):
        return a is b and isinstance(a, Nest)
    first, second = part_of(a), part_of(b)
    if describe(first)[0] is not describe(second)[0]:
        return False
    paths: Sequence[Any] = (path_of(first) or (), path_of(second) or ())
    # None stands for a pointer, which may lead anywhere.
    return None in (*paths[0], *paths[1]) or all(x == y for x, y in zip(*paths, strict=False))


def _received(
    function: types.FunctionType, translation: Translation, classes: list[Any], checked: bool
) -> PythonKernel[...]:
    from cunest.interop import image_types

    kernel: PythonKernel[...] = PythonKernel(function, {}, True, checked)
    known: Any = tuple(image_types.decode(*each) for each in classes)
    kernel._translation = dataclasses.replace(translation, classes=known)
    return kernel


def _need_function(function: object, decorator: str) -> types.FunctionType:
    if not isinstance(function, types.FunctionType):
        raise ArgumentError(f"{decorator} takes a plain function, not {type(function).__name__}")
    return function


@overload
def kernel(function: Callable[P, None], /) -> PythonKernel[P]: ...
@overload
def kernel(
    *, bounds: bool = True, checked: bool = False
) -> Callable[[Callable[P, None]], PythonKernel[P]]: ...
def kernel(function: Any = None, /, *, bounds: bool = True, checked: bool = False) -> Any:
    """Make a kernel of a function whose parameters are annotated.

    Args:
        bounds: check each index.
        checked: report memory faults too, as in `Module`.
    """

    def decorate(given: object, depth: int = 1) -> PythonKernel[...]:
        plain = _need_function(given, "cn.kernel")
        return PythonKernel(
            plain, names_for_annotations(plain, sys._getframe(depth).f_locals), bounds, checked
        )

    return decorate if function is None else decorate(function, 2)


def extern(source: str) -> Callable[[F], F]:
    """Let kernels call a `__device__` function that `source` defines, through an annotated stub."""
    if not isinstance(source, str):
        raise ArgumentError('cn.extern takes C++ source, as in @cn.extern("__device__ ...")')

    def decorate(stub: F) -> F:
        plain = _need_function(stub, "cn.extern")
        return cast(
            F, Extern(source, plain, names_for_annotations(plain, sys._getframe(1).f_locals))
        )

    return decorate
