"""What CMake links into each target, from the files that it writes for Ninja or for make.

compile_commands.json has no link commands. CMake's file API has them, but only after a query is
put in the build folder and the project is configured again. These files are always there.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from cunest.program.commands import expand, locate, read_text, split

Kind = Literal["executable", "static", "shared"]
_KINDS: dict[str, Kind] = {
    "EXECUTABLE": "executable",
    "STATIC_LIBRARY": "static",
    "SHARED_LIBRARY": "shared",
}
_NINJA_INCLUDE = re.compile(r"(?m)^(?:include|subninja) (.+)")
_NINJA_LINK = re.compile(
    rf"(?m)^build (?P<outputs>(?:\$.|[^$:\n])+): \w+?_(?P<kind>{'|'.join(_KINDS)})"
    r"_LINKER__(?P<name>\S+)_\S*(?P<inputs>.*)(?P<variables>(?:\n  .*)*)"
)
_NINJA_WORD = re.compile(r"(?:\$.|[^$ ])+")
_NINJA_OPTIONS = re.compile(r"(?m)^  LINK_(?:FLAGS|PATH|LIBRARIES) = (.*)")


class Link(NamedTuple):
    name: str
    kind: Kind
    output: Path
    folder: Path
    """Where the command runs."""
    words: list[str]
    """Its inputs and options."""


def read_links(folder: Path) -> list[Link]:
    """Empty if CMake did not write `folder` for one of those generators."""
    if (folder / "build.ninja").is_file():
        return list(_from_ninja(folder, folder / "build.ninja", set()))
    # The folders of targets that no longer exist stay, but not on this list.
    listing = folder / "CMakeFiles" / "TargetDirectories.txt"
    lines = read_text(listing).splitlines() if listing.is_file() else []
    scripts = [Path(line, "link.txt") for line in lines]
    return [link for script in scripts if script.is_file() and (link := _from_script(script))]


def _from_ninja(folder: Path, file: Path, seen: set[Path]) -> Iterator[Link]:
    seen.add(file)
    text = read_text(file)
    for name in _NINJA_INCLUDE.findall(text):
        if (included := folder / _unescape(name)) not in seen:
            yield from _from_ninja(folder, included, seen)
    for match in _NINJA_LINK.finditer(text):
        name = re.sub(r"\.([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), match["name"])
        output = locate(_ninja_words(match["outputs"])[0], folder)
        words = _ninja_words(match["inputs"].partition(" |")[0])
        for value in _NINJA_OPTIONS.findall(match["variables"]):
            words += split(_unescape(value), file)
        yield Link(name, _KINDS[match["kind"]], output, folder, words)


def _ninja_words(text: str) -> list[str]:
    return [_unescape(word) for word in _NINJA_WORD.findall(text)]


def _unescape(text: str) -> str:
    return re.sub(r"\$([ :$])", r"\1", text)


def _from_script(script: Path) -> Link | None:
    """FOLDER/CMakeFiles/NAME.dir/link.txt has a linker's command, or those of an archiver."""
    name, folder = script.parent.name.removesuffix(".dir"), script.parents[2]
    commands = [split(line, script) for line in read_text(script).splitlines()]
    words = list(expand((word for command in commands for word in command[1:]), folder))
    kind: Kind
    if "-o" in words[:-1]:
        kind = "shared" if "-shared" in words else "executable"
        output = words[words.index("-o") + 1]
    elif archives := [word for word in words if word.endswith(".a")]:
        kind, output = "static", archives[0]
    else:
        return None
    return Link(name, kind, locate(output, folder), folder, [w for w in words if w != output])
