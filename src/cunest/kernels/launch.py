"""Sets up a kernel's native launcher, with the callbacks for what that cannot decide itself."""

import functools

from cunest import _native
from cunest.errors import ArgumentError, SchemaError
from cunest.kernels.arguments import nest_of
from cunest.kernels.loader import Loader
from cunest.kernels.parameters import Parameter
from cunest.nest import Nest
from cunest.views.base import View


def make_launcher(
    loader: Loader, declaration: str, signature: str, parameters: list[Parameter], owner: int | None
) -> _native.Launcher:
    """A Python kernel has an `owner`, and a last parameter that the launcher fills in."""
    given = parameters if owner is None else parameters[:-1]
    bind = functools.partial(_bind, signature, given)
    resolve = functools.partial(loader.function, declaration)
    launcher = _native.Launcher(signature, loader.home.device.is_gpu, Nest, "_core", bind, resolve)
    # Each parameter lies at its next aligned offset, unless the binary says where.
    offsets, end = loader.home.code.description.offsets(declaration), 0
    for position, each in enumerate(parameters):
        offset = offsets[position] if offsets else end + -end % each.align
        if owner is not None and position == len(given):
            launcher.for_python(offset, owner)
        else:
            launcher.add_parameter(offset, each.size, each.dtype)
        end = offset + each.size
    return launcher


def _bind(
    signature: str, parameters: list[Parameter], position: int, arguments: _native.Arguments
) -> bytes | _native.Nest:
    """An argument's bytes. The position after the last stands for `owner=`, and gives its nest."""
    if position == len(parameters):
        if isinstance(owner := arguments.owner, Nest | View):
            return nest_of(owner)
        raise ArgumentError(f"{signature}: owner must be a nest, not {type(owner).__name__}")
    parameter = parameters[position]
    try:
        return parameter.bind(arguments.values[position], arguments)
    except (ArgumentError, SchemaError) as error:
        subject = repr(parameter.name) if parameter.name else f"argument {position + 1}"
        if isinstance(error, SchemaError):
            raise SchemaError(f"{signature}: {subject}: {error}") from None
        raise ArgumentError(f"{signature}: {subject} {error}") from None
