"""Compiled CUDA source."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from cunest.devices.select import get_device
from cunest.kernels.catalogue import Catalogue
from cunest.kernels.loader import Loader
from cunest.kernels.namespaces import Globals, Kernels, Structs
from cunest.kernels.recipes import as_list, make_recipe
from cunest.nest import Nest
from cunest.schema.annotations import types_of
from cunest.schema.counts import CountSpec
from cunest.schema.render import named_types, render


class Module:
    """Kernels, structs and variables, compiled from `sources` and cached on disk.

    A `str` is source text and a `Path` is a file. Several sources are compiled apart and linked.

    Args:
        types: dataclasses and enums to define in C++, with all that they refer to.
        counts: the lengths behind pointers in the source's own structs, such as
            `{"Matrix.data": "rows * cols"}`.
        options: compiler options, as nvcc spells them.
        include_dirs: folders to search for headers.
        compiler: on CUDA, "auto" uses NVRTC, and nvcc for a source with host code.
        checked: report memory faults in the kernels as `KernelError`.
    """

    def __init__(
        self,
        *sources: str | os.PathLike[str],
        types: Iterable[object] = (),
        counts: Mapping[str, CountSpec] | None = None,
        options: Iterable[str] = (),
        include_dirs: Iterable[str | os.PathLike[str]] = (),
        compiler: Literal["auto", "nvrtc", "nvcc"] = "auto",
        checked: bool = False,
    ) -> None:
        layouts = types_of(as_list(types, "types", object))
        generated = named_types(layouts)
        recipe = make_recipe(sources, render(layouts), options, include_dirs, compiler, checked)
        self._sources = [unit.name for unit in recipe.units]
        self._loader = Loader(get_device(), recipe, generated)
        description = self._loader.home.code.description
        catalogue = Catalogue(description, generated, {} if counts is None else counts)
        self.kernels = Kernels(self._loader, catalogue)
        self.structs = Structs(self._loader, catalogue)
        self.globals = Globals(self._loader, catalogue)

    @property
    def heap(self) -> Nest[Any]:
        """The nest, on the current device, that owns what a launch with no other nest allocates.

        Closing it frees all of that, and the module then starts a new one.
        """
        return self._loader.on(get_device()).heap()

    def __repr__(self) -> str:
        return f"<cunest.Module of {', '.join(self._sources)}: {', '.join(self.kernels)}>"
