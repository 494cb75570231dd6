"""Checks the arguments of `Module`, and turns them into a recipe."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from cunest.compile.recipe import Recipe, Unit
from cunest.errors import ArgumentError, CompileError

_SHORT_NAMES = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--system-include": "-I",
    "-isystem": "-I",
    "--pre-include": "-include",
}
_TAKES_VALUE = re.compile(rf"(-D|-I|-U|-include|{'|'.join(_SHORT_NAMES)})[= ]?(.*)", re.DOTALL)
# nvcc takes the values of these as the next word too. NVRTC does not.
_SETTINGS = r"std|arch|gpu-architecture|maxrregcount|rdc|fmad|ftz|prec-div|prec-sqrt"
_SETTING = re.compile(rf"(--?(?:{_SETTINGS}))(?:[= ](.+))?")
# Whether code is relocatable follows from the sources, since only a link makes it loadable.
_BUILD_STEP = re.compile(r"--?(c|dc|compile|device-c|(rdc|relocatable-device-code)=\w+)")
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?(=[^\n]*)?(?<!\\)", re.ASCII)
_FILE_NAME = re.compile(r"[\w./ ~-]+\.(cu|cuh|c|cpp|h|hpp)")


def make_recipe(
    sources: tuple[object, ...],
    preamble: str,
    options: Iterable[str],
    include_dirs: Iterable[str | os.PathLike[str]],
    compiler: Literal["auto", "nvrtc", "nvcc"],
    checked: bool,
) -> Recipe:
    if not sources:
        raise ArgumentError("Module needs a source: text as a str, or a file as a Path")
    if compiler not in ("auto", "nvrtc", "nvcc"):
        raise ArgumentError(f"compiler must be 'auto', 'nvrtc' or 'nvcc', not {compiler!r}")
    names = (
        ["<source>"] if len(sources) == 1 else [f"<source {i + 1}>" for i in range(len(sources))]
    )
    flags = _normal_options(as_list(options, "options", str))
    folders = as_list(include_dirs, "include_dirs", str, os.PathLike)
    folders += [flag[2:] for flag in flags if flag.startswith("-I")]
    return Recipe(
        units=tuple(map(_unit, sources, names)),
        preamble=preamble,
        options=tuple(flag for flag in flags if not flag.startswith("-I")),
        include_dirs=tuple(Path(folder).absolute() for folder in folders),
        compiler=compiler,
        checked=bool(checked) or os.environ.get("CUNEST_CHECK", "") not in ("", "0"),
    )


def as_list(given: object, argument: str, *kinds: type) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, str | bytes | type):
        raise ArgumentError(f"{argument} must be a list, such as {argument}=[{given!r}]")
    items = list(given)
    for item in items:
        if not isinstance(item, kinds):
            raise ArgumentError(f"{argument} cannot hold the {type(item).__name__} {item!r}")
    return items


def _unit(source: object, name: str) -> Unit:
    folder = None
    if isinstance(source, os.PathLike):
        path = Path(source).absolute()
        name, folder = str(path), path.parent
        try:
            # The compilers take comments and literals in any encoding, so bytes pass unchanged.
            source = path.read_text("utf-8", "surrogateescape")
        except OSError as error:
            raise CompileError(f"{name}: {error.strerror}") from error
    elif not isinstance(source, str):
        raise ArgumentError(f"a source is a str or a Path, not {type(source).__name__}")
    elif _FILE_NAME.fullmatch(source):
        raise CompileError(f"a str is source text; for a file, pass Path({source!r})")
    if "\0" in source:
        line = source.count("\n", 0, source.index("\0")) + 1
        raise CompileError(f"{name}:{line}: the source has a NUL byte; it must be text, not UTF-16")
    return Unit(name, source.removeprefix("\ufeff"), folder)


def _normal_options(options: list[str]) -> list[str]:
    """Each of nvcc's spellings as the one word that a `Recipe` holds."""
    normal: list[str] = []
    rest = iter(options)
    for option in rest:
        if match := _TAKES_VALUE.fullmatch(option):
            flag, value = _SHORT_NAMES.get(match[1], match[1]), match[2] or next(rest, "")
            if not value or (flag in ("-D", "-U") and not _MACRO.fullmatch(value)):
                raise ArgumentError(f"the option {option!r} needs a name, as in {flag}NAME")
            if flag == "-U":
                # The compilers get macros as text, which an option cannot undefine.
                normal = [each for each in normal if re.split("[=(]", each)[0] != f"-D{value}"]
            option = f"{flag}={_forced_header(value)}" if flag == "-include" else flag + value
        elif match := _SETTING.fullmatch(option):
            option = f"{match[1]}={match[2] or next(rest, '')}"
        if not _BUILD_STEP.fullmatch(option):
            normal.append(option)
    return normal


def _forced_header(name: str) -> str:
    """As with nvcc, a file in the current folder goes before those on the include path."""
    name = os.path.abspath(name) if os.path.isfile(name) else name
    if re.search(r'["\n\r\0]', name):
        raise ArgumentError(f"-include cannot name {name!r}; put its folder in include_dirs")
    return name
