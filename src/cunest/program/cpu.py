"""Builds a whole program for the CPU, against the emulator's CUDA runtime."""

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple, TypeVar

from cunest.compile.cpu import headers, prelude, tools, translate, unsupported
from cunest.compile.cpu.options import read_options
from cunest.compile.cpu.source import Source
from cunest.compile.recipe import INCLUDE_DIR, LIBRARY_DIR
from cunest.errors import CompileError
from cunest.program import config
from cunest.program.files import Program, Unit, as_argument, check_exists
from cunest.program.passes import merge_passes
from cunest.program.stubs import add_stubs

_LIBRARY_CALLS = (
    *("memcmp", "strlen", "strcmp", "strcpy", "strncpy", "clock"),
    *("fread", "fwrite", "puts", "printf", "fprintf", "fputs", "fgets"),
)
_SCANS = tuple(f"__isoc{year}_{name}scanf" for year in (99, 23) for name in ("", "f", "s"))
# The mangled names of << for a string, of write and read, and of >> for numbers.
_STREAM_CALLS = (
    "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc",
    *("_ZNSo5writeEPKcl", "_ZNSi4readEPcl"),
    *(f"_ZNSirsER{letter}" for letter in "stijlmxyfd"),
)
WRAPPED = (*translate.ALLOCATING, "printf", "clock", "__assert_fail")
"""Library functions that emulator/runtime replaces."""
WRAPPED_FOR_CHECKS = (
    *translate.COPYING,
    *translate.HOOKS,
    *_LIBRARY_CALLS,
    *_SCANS,
    *_STREAM_CALLS,
)

_FLAGS = (*translate.COMMON_FLAGS, "-g1", "-fPIE", "-pthread")
_CHECKED_FLAGS = (*translate.CHECKED_FLAGS, *(f"-fno-builtin-{name}" for name in _LIBRARY_CALLS))
# In a kernel, a failed `new` gives null. A missing `return` would run into the next function.
_CHECKED_CXX_FLAGS = ("-fcheck-new", "-fsanitize=return")
# The hooks allow any access to the stack. This finds an index past a kernel's local array.
_LOCAL_BOUNDS = "-fsanitize=object-size"
_HEAP_HEADER = '/cunest/heap/format.hpp"'
_OPENMP_HEADER = '/omp.h"'


class _Mode(NamedTuple):
    """What all of a program's files must agree on."""

    heap: bool
    openmp: bool


_T = TypeVar("_T")


def _for_each(
    pool: ThreadPoolExecutor, work: Callable[[Unit, _Mode], _T], units: list[Unit], mode: _Mode
) -> list[_T]:
    """As `pool.map`, but it wakes often: only this thread handles a signal that another gets."""
    futures, results = [pool.submit(work, unit, mode) for unit in units], []
    try:
        for future in futures:
            while wait([future], timeout=0.05).not_done:
                pass
            results.append(future.result())
    finally:
        for future in futures:
            future.cancel()
    return results


class Builder:
    """Builds programs in `scratch`. A file that several of them share is compiled once."""

    def __init__(
        self, scratch: Path, checked: bool, cancelled: Callable[[], bool] = lambda: False
    ) -> None:
        self.scratch, self.checked, self.cancelled = scratch, checked, cancelled
        self.numbers = itertools.count()
        self.preludes: dict[tuple[str, ...], Path] = {}
        self.preludes_lock = threading.Lock()
        self.needs: dict[Unit, _Mode] = {}
        self.preprocessed: dict[tuple[Unit, _Mode], Source] = {}
        self.objects: dict[tuple[Unit, _Mode], Path] = {}

    def build(self, program: Program) -> Path:
        """The executable, in a folder of its own.

        It has cunest's heap, unless it is `checked` and includes none of cunest's headers.
        """
        if program.problem:
            raise CompileError(program.problem)
        units = list(dict.fromkeys((*program.units, *program.members)))
        for unit in units:
            check_exists(unit.file)
        try:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                least = _Mode(not self.checked, any("-fopenmp" in unit.options for unit in units))
                needs = [least, *_for_each(pool, self._survey, units, least)]
                mode = _Mode(any(n.heap for n in needs), any(n.openmp for n in needs))
                heap = [pool.submit(self._heap_object)] if mode.heap else []
                _for_each(pool, self._compile, units, mode)
            return self._link(program, mode, [each.result() for each in heap])
        except CompileError as error:
            where = "by cunest check" if self.checked else "on the CPU"
            raise CompileError(unsupported.explain(str(error), where)) from None
        finally:
            self.preprocessed.clear()

    def _survey(self, unit: Unit, mode: _Mode) -> _Mode:
        """What the file's headers show that it needs."""
        if unit not in self.needs:
            source = self.preprocessed[unit, mode] = self._preprocess(unit, mode)
            heap = unit.language == "cuda" and _HEAP_HEADER in source.text
            self.needs[unit] = _Mode(heap, _OPENMP_HEADER in source.text)
        return self.needs[unit]

    def _heap_macros(self) -> list[str]:
        return ["-DCUNEST_CPU", *["-DCUNEST_CHECKED"] * self.checked]

    def _flags(self, unit: Unit, mode: _Mode) -> list[str]:
        options = read_options(unit.options)
        flags = [*_FLAGS, *(_CHECKED_FLAGS if self.checked else ["-O2"]), *options.reserved_macros]
        flags += ["-fopenmp"] * mode.openmp
        if unit.language == "c":
            return flags + [f"-std={options.standard}"] * ("++" not in options.standard)
        flags += [*_CHECKED_CXX_FLAGS * self.checked, f"-std={options.standard}"]
        if unit.language == "cuda":
            flags += [*translate.CUDA_FLAGS, *[_LOCAL_BOUNDS] * self.checked]
            flags += self._heap_macros() * mode.heap
        return flags

    def _user_flags(self, unit: Unit) -> list[str | Path]:
        options = read_options(unit.options)
        macros = self.scratch / f"macros{next(self.numbers)}.h"
        macros.write_bytes(tools.encode(options.directives))
        flags: list[str | Path] = ["-include", macros]
        flags += [f"-I{as_argument(Path(folder))}" for folder in options.include_dirs]
        for name, _, folder in (option.partition("=") for option in unit.options):
            if name in ("-isystem", "-iquote"):
                flags += [name, as_argument(Path(folder))]
        return [*flags, *headers.flags()]

    def _prelude(self, flags: list[str], mode: _Mode) -> Path:
        header = "cunest/cpu/program_start.hpp" if mode.heap else "cunest/cpu/program.hpp"
        key = (header, *flags)
        with self.preludes_lock:
            if key not in self.preludes:
                self.preludes[key] = prelude.precompiled_header(header, flags, self.scratch)
            return self.preludes[key]

    def _preprocess(self, unit: Unit, mode: _Mode, *more: str) -> Source:
        self._stop_if_cancelled()
        name, flags = as_argument(unit.file), self._flags(unit, mode)
        start = ["-include", str(self._prelude(flags, mode))] if unit.language == "cuda" else []
        words = [*flags, *start, *self._user_flags(unit), *more]
        if unit.language == "c":
            return Source(tools.run([tools.compiler(), *words, "-E", "-x", "c", name]))
        return translate.preprocess(name, words)

    def _stop_if_cancelled(self) -> None:
        if self.cancelled():
            raise CompileError("the build was interrupted")

    def _heap_object(self) -> Path:
        flags = [*_FLAGS, *translate.CUDA_FLAGS, *self._heap_macros(), "-O2", "-std=c++17"]
        flags += ["-fno-omit-frame-pointer"] * self.checked
        return prelude.shared_object("cunest/cpu/program_heap.cpp", flags, self.scratch)

    def _compile(self, unit: Unit, mode: _Mode) -> None:
        if (unit, mode) in self.objects:
            return
        self._stop_if_cancelled()
        output, flags = self.scratch / f"unit{next(self.numbers)}.o", self._flags(unit, mode)
        source = self.preprocessed.pop((unit, mode), None) or self._preprocess(unit, mode)
        if unit.language == "c":
            command = [tools.compiler(), *flags, "-c", "-x", "cpp-output", "-", "-o", str(output)]
            tools.run(command, source.text)
        else:
            if unit.language == "cuda":
                source = self._rewrite(unit, mode, source)
            # The runtime knows Thrust's functions by their addresses, so they keep their frames.
            flags += ["-fno-inline"] * (self.checked and _uses_thrust(source))
            translate.compile_text(source.edited(), flags, output, self.checked)
        self.objects[unit, mode] = output

    def _rewrite(self, unit: Unit, mode: _Mode, source: Source) -> Source:
        own = [file for file in source.included() if not file.startswith(str(INCLUDE_DIR))]
        if any(b"__CUDA_ARCH__" in file.read_bytes() for file in [unit.file, *map(Path, own)]):
            device = self._preprocess(unit, mode, "-D__CUDA_ARCH__=900")
            source = merge_passes(source, device, base=source if _uses_thrust(source) else device)
        translate.rewrite_cuda(source, self.checked, "cunest_check_configure")
        add_stubs(source)
        return source

    def _link(self, program: Program, mode: _Mode, heap: Sequence[Path]) -> Path:
        folder = self.scratch / f"program{next(self.numbers)}"
        folder.mkdir()
        output, runtime = folder / "program", LIBRARY_DIR / "libcunest_check.so"
        objects = [*(self.objects[unit, mode] for unit in program.units), *heap]
        if members := [self.objects[unit, mode] for unit in program.members]:
            objects.append(folder / "members.a")
            tools.run(["ar", "rcsT", objects[-1], *members])
        command: list[str | Path] = [tools.compiler(), "-pie", "-pthread", "-fuse-ld=bfd"]
        # The runtime comes first, since libcunest_cpu has the same functions for kernels.
        command += [*objects, runtime, *config.LINKED * mode.heap, *program.link_options]
        command += ["-fopenmp"] * mode.openmp
        wrapped = [*WRAPPED, *WRAPPED_FOR_CHECKS * self.checked]
        wrapped += [*config.wrapped_calls(), "cunest_check_configure"] * mode.heap
        command += ["-Xlinker", "-rpath", "-Xlinker", runtime.parent, "-Wl,-z,now,-z,separate-code"]
        command += ["-T", Path(__file__).with_name("program.ld"), "-o", output]
        try:
            tools.run([*command, *(f"-Wl,--wrap={name}" for name in wrapped)])
        except CompileError as error:
            raise CompileError(translate.tidy_link_errors(str(error))) from None
        return output


def _uses_thrust(source: Source) -> bool:
    return "/thrust/version.h" in source.text
