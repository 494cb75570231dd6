"""Reads compile_commands.json: each file's language, and the options that decide what it means."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cunest.errors import CompileError
from cunest.program.commands import expand, locate, read_text, shown, split
from cunest.program.files import LANGUAGES, Unit

_LONG_NAMES = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--pre-include": "-include",
    "--include": "-include",
    "--std": "-std",
    "--x": "-x",
    "--output-file": "-o",
    "--compiler-options": "-Xcompiler",
}
_WITH_VALUE = re.compile(
    r"(-(?:[IDU]|isystem|iquote|idirafter|include(?:-pch)?|imacros)"
    r"|-(?:std|Xcompiler|o|x)(?=$|=)|-x(?=c))=?(.*)",
    re.DOTALL,
)
# nvcc takes lists. A comma in quotes, in brackets or after a backslash divides nothing.
_ITEM = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|\([^()]*\)|[^,])+""", re.DOTALL)
_MACRO_START = re.compile(r"[A-Za-z_]\w*(?:$|[=(])")
_NAMED_LANGUAGES = {"cu": "cuda", "cuda": "cuda", "c": "c", "c++": "c++"}
# cunest's headers need C++17.
_OLD_STANDARD = re.compile(r"\+\+(?:98|03|0x|11|1y|14)$")


class Entry(NamedTuple):
    file: Path
    output: Path | None
    unit: Unit | None
    """None for a precompiled header, and for a language other than C, C++ and CUDA."""


def read_database(file: Path) -> list[Entry]:
    try:
        entries = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise CompileError(f"{shown(file)} is not valid JSON: {error}") from None
    if not isinstance(entries, list):
        raise CompileError(f"{shown(file)}: expected a list of compile commands")
    for number, entry in enumerate(entries, 1):
        if not _is_entry(entry):
            raise CompileError(
                f"{shown(file)}: entry {number} needs the strings 'directory' and 'file', and "
                "the string 'command' or the list 'arguments'"
            )
    return [_entry(entry, file) for entry in entries]


def _is_entry(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    words = entry.get("arguments") or [entry.get("command")]
    return isinstance(words, list) and all(
        isinstance(text, str) and text.strip() and "\0" not in text
        for text in (entry.get("directory"), entry.get("file"), *words[:1], *filter(None, words))
    )


def _entry(entry: dict[str, Any], origin: Path) -> Entry:
    folder = origin.parent / entry["directory"]
    file = locate(entry["file"], folder)
    words = list(filter(None, entry.get("arguments") or split(entry["command"], origin)))
    # A launcher such as ccache may come first.
    is_nvcc = any(Path(word).name == "nvcc" for word in words[:2])
    language = LANGUAGES.get(file.suffix.lower())
    output, options, forced = None, [], []
    for name, value in _options(expand(words[1:], folder), is_nvcc):
        if name == "-o":
            output = locate(value, folder)
        elif name == "-x":
            language = _NAMED_LANGUAGES.get(value)
        elif name in ("-D", "-U", "-fopenmp"):
            options.append(name + value)
        elif name == "-std":
            options.append(f"-std={_OLD_STANDARD.sub('++17', value)}")
        elif name in ("-include", "-imacros"):
            # It may also be on the search path. It comes after all macros, wherever it was given.
            forced.append(f"-include={folder / value if (folder / value).is_file() else value}")
        elif name != "-include-pch":
            options += _search_option(name, Path(os.path.realpath(folder / value)))
    default = ["-std=gnu++17"] * (language != "c")
    unit = Unit(shown(file), language, (*default, *options, *forced)) if language else None
    return Entry(file, output, unit)


def _search_option(name: str, folder: Path) -> list[str]:
    """cunest's headers take the place of the toolkit's."""
    if os.path.isfile(folder / "cuda_runtime.h"):
        return []
    prefix = {"-I": "-I", "-iquote": "-iquote="}.get(name, "-isystem=")
    return [f"{prefix}{shown(folder)}"]


def _options(words: Iterable[str], is_nvcc: bool) -> Iterator[tuple[str, str]]:
    """Those that matter here, by their short names."""
    rest = (word for word in words if word != "-Xclang")
    for word in rest:
        long_name, equals, tail = word.partition("=")
        if long_name == "-fopenmp":
            yield long_name, ""
        elif match := _WITH_VALUE.fullmatch(_LONG_NAMES.get(long_name, long_name) + equals + tail):
            name, value = match[1], match[2] or next(rest, "")
            if name == "-Xcompiler":
                yield from _options(" ".join(_items(name, value)).split(), is_nvcc=False)
            elif is_nvcc and name != "-o":
                yield from ((name, item) for item in _items(name, value))
            else:
                yield name, value


def _items(name: str, value: str) -> list[str]:
    items = [item.replace("\\,", ",") for item in _ITEM.findall(value)]
    return [value] if name == "-D" and not all(map(_MACRO_START.match, items)) else items
