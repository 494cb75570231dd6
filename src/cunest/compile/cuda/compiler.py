"""Turns a recipe into a cubin. It needs no GPU and no driver."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cunest.compile import elf, environment
from cunest.compile.cache import digest_of_files
from cunest.compile.cuda import nvcc, nvrtc
from cunest.compile.cuda.aliases import plain_paths
from cunest.compile.cuda.link import link
from cunest.compile.cuda.source import Cubin, Job, needs_link
from cunest.compile.includes import Search
from cunest.compile.recipe import Binary, Recipe, Unit
from cunest.errors import CompileError

T = TypeVar("T")

# `int64_t` is `long long` to NVRTC and `long` to nvcc, so a function that takes one has another
# symbol in a unit with host code than in a unit without.
_LOST_LONG = re.compile(r"do not link: .*Undefined reference to '[^']*\blong\b", re.DOTALL)


class CudaCompiler:
    """Compiles for one architecture, such as `sm_90`."""

    def __init__(self, arch: str) -> None:
        self.arch = arch

    def identity(self) -> str:
        return f"{self.arch} {_tools()} {environment.nvcc_settings()}"

    def build(self, recipe: Recipe) -> Binary:
        try:
            return _with_room(self._build, recipe)
        except CompileError as error:
            if not (recipe.compiler == "auto" and _LOST_LONG.search(str(error)) and nvcc.find()):
                raise
            try:
                binary = _with_room(self._build, dataclasses.replace(recipe, compiler="nvcc"))
            except CompileError:
                raise error from None
        return dataclasses.replace(binary, compiler="nvcc")

    def _build(self, recipe: Recipe) -> Binary:
        linked = len(recipe.units) > 1
        try:
            cubins = self._compile_units(recipe, debug=False, linked=linked)
        except CompileError as error:
            if linked or not needs_link(error):
                raise
            linked, cubins = True, self._compile_units(recipe, debug=False, linked=True)
        image = cubins[0].image
        if linked:
            named = [(u.name, cubin.image) for u, cubin in zip(recipe.units, cubins, strict=True)]
            image = link(self._arch_of(recipe), named)
        kernels = tuple(s.name for s in elf.symbols(image) if s.is_kernel and s.section)
        instances = {name: symbol for cubin in cubins for name, symbol in cubin.instances.items()}
        searches = [_search(recipe, *each) for each in zip(recipe.units, cubins, strict=True)]
        headers = tuple(dict.fromkeys(path for search in searches for path in search.headers))
        cacheable = all(search.is_complete for search in searches)
        return Binary(image, kernels, instances, headers, cacheable=cacheable)

    def debug_objects(self, recipe: Recipe) -> list[bytes]:
        build = functools.partial(self._compile_units, debug=True, linked=False)
        return [cubin.image for cubin in _with_room(build, recipe)]

    def _arch_of(self, recipe: Recipe) -> str:
        chosen = re.search(r"-(?:arch|gpu-architecture)=(\w+)", " ".join(recipe.options))
        return chosen[1] if chosen else self.arch

    def _compile_units(self, recipe: Recipe, debug: bool, linked: bool) -> list[Cubin]:
        """Each instance goes into the first unit that knows its template."""
        cubins: list[Cubin] = []
        waiting = {name: _likely_units(recipe, name) for name in recipe.instances}
        for index in range(len(recipe.units)):
            here = tuple(name for name, units in waiting.items() if index in units)
            job = Job(recipe, index, self.arch, debug, here, linked)
            try:
                cubin = _compile(job)
            except CompileError:
                known = tuple(n for n in here if index == waiting[n][-1] or _knows(job, n))
                if known == here:
                    raise
                cubin = _compile(dataclasses.replace(job, instances=known))
            cubins.append(cubin)
            waiting = {name: waiting[name] for name in waiting if name not in cubin.instances}
        return cubins


def _search(recipe: Recipe, unit: Unit, cubin: Cubin) -> Search:
    folders = [] if cubin.read is None else environment.nvcc_folders()
    return Search(dataclasses.replace(recipe, units=(unit,)), folders, cubin.read)


def _with_room(build: Callable[[Recipe], T], recipe: Recipe) -> T:
    """A source may need all 64 KiB of constant memory. cunest's few bytes then go elsewhere."""
    try:
        return build(recipe)
    except CompileError as error:
        if "too much global constant data" not in str(error):
            raise
    return build(dataclasses.replace(recipe, options=(*recipe.options, "-DCUNEST_NO_CONSTANTS")))


def _compile(job: Job) -> Cubin:
    with plain_paths(job) as plain:
        return _with_either_compiler(plain)


def _with_either_compiler(job: Job) -> Cubin:
    if job.recipe.compiler == "nvcc":
        return nvcc.compile(job)
    try:
        return nvrtc.compile(job)
    except CompileError as error:
        refusal = error
    # NVRTC's messages do not always show that a source is ordinary CUDA, so nvcc gets any failure.
    is_host_code = nvrtc.needs_host_compiler(refusal)
    if job.recipe.compiler == "auto" and not needs_link(refusal) and nvcc.find():
        try:
            return nvcc.compile(job)
        except CompileError as error:
            raise error if is_host_code else refusal from None
    advice = "use compiler='auto'" if job.recipe.compiler == "nvrtc" else nvcc.INSTALL_HINT
    raise CompileError(f"{refusal}\n\nIf this is host code, {advice}.") if is_host_code else refusal


def _likely_units(recipe: Recipe, instance: str) -> list[int]:
    """The units that may define the template: by their own text, or else through any header."""
    stem = instance.partition("<")[0].rpartition("::")[2]
    definition = re.compile(rf"\bvoid\s+{re.escape(stem)}\s*\([^;]*{{")
    found = [index for index, unit in enumerate(recipe.units) if definition.search(unit.text)]
    return found or list(range(len(recipe.units)))


def _knows(job: Job, instance: str) -> bool:
    try:
        _compile(dataclasses.replace(job, instances=(instance,)))
    except CompileError:
        return False
    return True


@functools.cache
def _tools() -> str:
    """The compilers' versions, and the code that drives them."""
    found = nvcc.find()
    stamp = found and environment.stamp(found)
    drivers = [
        Path(__file__).with_name(f"{name}.py") for name in ("source", "nvrtc", "nvcc", "link")
    ]
    return f"NVRTC {nvrtc.identity()} nvcc {stamp} {digest_of_files(drivers)}"
