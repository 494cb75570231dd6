"""The programs of a build folder: its compile commands, grouped by its link commands."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cunest.errors import CompileError
from cunest.program.commands import locate, shown
from cunest.program.database import Entry, read_database
from cunest.program.files import Program, Unit
from cunest.program.links import Link, read_links

_DATABASE = "compile_commands.json"
_LIBRARY = re.compile(r"\.(?:a|so(?:\.\d+)*)$")
# The checker's runtime takes the place of NVIDIA's libraries, and brings cunest's own.
_REPLACED = re.compile(
    r"(?:lib|-l)(?:cu(?:da|blas|fft|rand|solver|sparse|dnn|file|tensor|libos|pti|nest)"
    r"|nv(?:rtc|JitLink|ToolsExt|jpeg|idia-ml)|npp|nccl)"
)
_MAIN = re.compile(rb"(?m)^[ \t]*(?:int|auto)\s+main\s*\(")
_NO_TARGETS = (
    "does not say which files make up each program, and the folder has no link commands from "
    "CMake's Ninja or Makefile generators"
)


def programs_of(folder: Path, names: Sequence[str], options: Sequence[str]) -> list[Program]:
    """The executables with these `names`, or all. Each file gets `options` after its own."""
    database = locate(str(folder if folder.is_file() else folder / _DATABASE), Path.cwd())
    if not database.exists():
        raise CompileError(
            f"{folder} has no {_DATABASE}; configure it with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
            if folder.is_dir()
            else f"{folder}: no such folder"
        )
    entries = [_with_options(entry, options) for entry in read_database(database)]
    # The project's root often has a link to the file.
    links = read_links(database.resolve().parent)
    if not links:
        return [_only_program(database, entries, names)]
    executables = [link for link in links if link.kind == "executable"]
    known = sorted(link.name for link in executables)
    if not known:
        raise CompileError(f"{folder} has only libraries; add an executable that uses them")
    for name in names:
        if name not in known:
            is_library = any(link.name == name for link in links)
            problem = "that is a library" if is_library else "no such target"
            raise CompileError(
                f"--target {name}: {problem}; the executables are {', '.join(known)}"
            )
    compiled = {entry.output: entry for entry in entries if entry.output}
    libraries = {link.output: link for link in links}
    chosen = [link for link in executables if not names or link.name in names]
    chosen.sort(key=lambda link: link.name)
    return [_Linker(compiled, libraries).program(link) for link in chosen]


def _with_options(entry: Entry, options: Sequence[str]) -> Entry:
    if entry.unit is None:
        return entry
    is_c = entry.unit.language == "c"
    added = [option for option in options if not (is_c and option.startswith("-std="))]
    return entry._replace(unit=replace(entry.unit, options=(*entry.unit.options, *added)))


def _only_program(database: Path, entries: Sequence[Entry], names: Sequence[str]) -> Program:
    """Without link commands, all the files are taken for one program."""
    units = tuple({entry.file: entry.unit for entry in entries if entry.unit}.values())
    if not units:
        raise CompileError(f"{shown(database)} lists no C, C++ or CUDA file")
    mains = [u.file for u in units if os.path.isfile(u.file) and _MAIN.search(u.file.read_bytes())]
    if len(mains) > 1:
        raise CompileError(
            f"{shown(database)} {_NO_TARGETS}; main is in {', '.join(map(str, mains))}. "
            "Give the files of one program in place of --project"
        )
    name = (mains[0] if mains else units[0].file).stem
    if set(names) - {name}:
        raise CompileError(f"{shown(database)} {_NO_TARGETS}; leave out --target")
    return Program(name, units)


class _Linker:
    """Follows an executable's link command through the project's libraries."""

    def __init__(self, compiled: dict[Path, Entry], libraries: dict[Path, Link]) -> None:
        self.compiled, self.libraries = compiled, libraries
        self.units: list[Unit] = []
        self.members: list[Unit] = []
        self.options: list[str] = []
        self.problems: list[str] = []
        self.seen: set[tuple[Path, bool]] = set()

    def program(self, link: Link) -> Program:
        self._add(link, whole=True)
        units = dict.fromkeys(self.units)
        members = tuple(unit for unit in dict.fromkeys(self.members) if unit not in units)
        problem = "\n".join(self.problems) or None
        return Program(link.name, tuple(units), members, tuple(self.options), problem)

    def _add(self, link: Link, whole: bool) -> None:
        if (link.output, whole) in self.seen:
            return
        self.seen.add((link.output, whole))
        if link.kind == "shared":
            # As at run time, the executable's definition hides a shared library's.
            self.options.append("-Wl,--allow-multiple-definition")
        whole_archives = False
        for word in link.words:
            if re.search("-(no-)?whole-archive|--pop-state", word):
                whole_archives = not re.search("-no-whole-archive|--pop-state", word)
            elif word.startswith("-L"):
                self._add_folder(locate(word[2:], link.folder))
            elif word.startswith("-l"):
                # nvcc's own options, such as -lineinfo, look like libraries.
                if not _REPLACED.match(word) and word not in ("-l", "-lineinfo", "-link", "-lto"):
                    self.options.append(word)
            elif word.startswith("-"):
                continue
            elif word.endswith(".o"):
                self._add_object(locate(word, link.folder), whole)
            elif library := self.libraries.get(path := locate(word, link.folder)):
                self._add(library, whole=whole_archives or library.kind != "static")
            elif _LIBRARY.search(word) and not _REPLACED.match(path.name):
                self.options += [str(path), "-Xlinker", f"-rpath={path.parent}"]

    def _add_folder(self, folder: Path) -> None:
        self.options += [f"-L{folder}", "-Xlinker", f"-rpath={folder}"]

    def _add_object(self, file: Path, needed: bool) -> None:
        entry = self.compiled.get(file)
        if entry and entry.unit:
            (self.units if needed else self.members).append(entry.unit)
        elif needed and entry:
            self.problems.append(f"{shown(entry.file)} is not C, C++ or CUDA")
        elif needed and file.name != "cmake_device_link.o":
            self.problems.append(
                f"{_DATABASE} does not say how {shown(file)} is made; run cmake again if the "
                "project has changed or moved"
            )
