"""Builds a whole program for the CPU, against the emulator's CUDA runtime."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cunest.compile.cpu import prelude, rewrite, tools, translate
from cunest.compile.cpu.options import read_options
from cunest.compile.cpu.source import Source
from cunest.compile.cpu.volatiles import add_turns
from cunest.compile.recipe import INCLUDE_DIR, LIBRARY_DIR
from cunest.errors import CompileError
from cunest.program import config
from cunest.program.files import as_argument, check_files, language_of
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
_UNDECLARED = re.compile(
    r"error: (?:aggregate )?'((?:cuda|cu[A-Z]|CU|cublas|cufft|curand|tex\dD|surf\dD|__)\w+)' "
    r"(?:was not declared|does not name a type|has not been declared|undeclared)"
    r"|undefined reference to `(cuda\w+|cu[A-Z]\w+)"
    r"|fatal error: ((?:cu|nv|npp|mma|thrust/)\S*): No such file"
    r"|error: '[^']*(?:cooperative_groups|cudaDeviceProp)[^']*' has no member named '(\w+)'"
    r"|error: '(\w+)' (?:is not a member of|in namespace) '(?:cg|cooperative_groups|thrust)'"
)
_HEAP_HEADER = '/cunest/heap/format.hpp"'
_OPENMP = re.compile(r"undefined reference to `(?:omp|GOMP)_")
_FILE_IN_ERROR = re.compile(r"(?m)^(.+?):\d+: (?:fatal )?error: ")


def build(files: Sequence[Path], options: Sequence[str], scratch: Path, checked: bool) -> Path:
    """The executable, in `scratch`. `options` are nvcc's.

    It has cunest's heap, unless it is `checked` and includes none of cunest's headers.
    """
    check_files(files)
    builder = _Builder(options, scratch, checked)
    try:
        builder.prepare([file for file in files if language_of(file) == "cuda"])
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            heap = [pool.submit(builder.heap_object)] if builder.has_heap else []
            objects = list(pool.map(builder.compile, range(len(files)), files))
        return builder.link([*objects, *(each.result() for each in heap)])
    except CompileError as error:
        raise CompileError(_with_cause(str(error), checked)) from None


class _Builder:
    def __init__(self, options: Sequence[str], scratch: Path, checked: bool) -> None:
        self.scratch, self.checked, self.has_heap = scratch, checked, not checked
        self.options = read_options(options)
        self.flags = [*_FLAGS, *(_CHECKED_FLAGS if checked else ["-O2"])]
        self.flags += self.options.reserved_macros
        self.cxx_flags = [
            *self.flags,
            *_CHECKED_CXX_FLAGS * checked,
            f"-std={self.options.standard}",
        ]
        self.cuda_flags = [*self.cxx_flags, *translate.CUDA_FLAGS, *[_LOCAL_BOUNDS] * checked]
        self.heap_macros = ["-DCUNEST_CPU", *["-DCUNEST_CHECKED"] * checked]
        self.prelude: list[str | Path] = []
        self.preprocessed: dict[str, Source] = {}
        macros = scratch / "macros.h"
        macros.write_bytes(tools.encode(self.options.directives))
        self.user_flags: list[str | Path] = ["-include", macros]
        self.user_flags += [f"-I{as_argument(Path(f))}" for f in self.options.include_dirs]
        self.user_flags += translate.cccl_flags()

    def prepare(self, cuda_files: Sequence[Path]) -> None:
        if cuda_files and not self.has_heap:
            self._use_prelude("cunest/cpu/program.hpp")
            names = [as_argument(file) for file in cuda_files]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                self.preprocessed = dict(zip(names, pool.map(self._host_pass, names), strict=True))
            self.has_heap = any(_HEAP_HEADER in s.text for s in self.preprocessed.values())
        if cuda_files and self.has_heap:
            self.cuda_flags += self.heap_macros
            self.preprocessed = {}
            self._use_prelude("cunest/cpu/program_start.hpp")

    def _use_prelude(self, header: str) -> None:
        self.prelude = [
            "-include",
            prelude.precompiled_header(header, self.cuda_flags, self.scratch),
        ]

    def _host_pass(self, name: str) -> Source:
        return translate.preprocess(name, [*self.cuda_flags, *self.prelude, *self.user_flags])

    def heap_object(self) -> Path:
        flags = [*_FLAGS, *translate.CUDA_FLAGS, *self.heap_macros, "-O2", "-std=c++17"]
        flags += ["-fno-omit-frame-pointer"] * self.checked
        return prelude.shared_object("cunest/cpu/program_heap.cpp", flags, self.scratch)

    def compile(self, index: int, file: Path) -> Path:
        output = self.scratch / f"unit{index}.o"
        language, name = language_of(file), as_argument(file)
        if language == "c":
            command = [tools.compiler(), *self.flags, *self.user_flags, "-x", "c", "-c", name]
            tools.run([*command, "-o", output])
            return output
        flags = self.cuda_flags if language == "cuda" else self.cxx_flags
        source = self._cuda(name) if language == "cuda" else self._cxx(name)
        # The runtime knows Thrust's functions by their addresses, so they must keep their frames.
        whole_frames = ["-fno-inline"] * (self.checked and _uses_thrust(source))
        translate.compile_text(source.edited(), [*flags, *whole_frames], output, self.checked)
        return output

    def _cxx(self, name: str) -> Source:
        return translate.preprocess(name, [*self.cxx_flags, *self.user_flags])

    def _cuda(self, name: str) -> Source:
        flags = [*self.cuda_flags, *self.prelude, *self.user_flags]
        source = self.preprocessed.get(name) or self._host_pass(name)
        own = [file for file in source.included() if not file.startswith(str(INCLUDE_DIR))]
        if any(b"__CUDA_ARCH__" in Path(file).read_bytes() for file in [name, *own]):
            device = translate.preprocess(name, [*flags, "-D__CUDA_ARCH__=900"])
            source = merge_passes(source, device, base=source if _uses_thrust(source) else device)
        rewrite.refuse_assembly(source)
        rewrite.rewrite_shared(source, self.checked)
        add_turns(source)
        rewrite.rewrite_launches(source, "cunest_check_configure")
        add_stubs(source)
        return source

    def link(self, objects: Sequence[Path]) -> Path:
        output, runtime = self.scratch / "program", LIBRARY_DIR / "libcunest_check.so"
        command: list[str | Path] = [tools.compiler(), "-pie", "-pthread", "-fuse-ld=bfd"]
        # The runtime comes first, since libcunest_cpu has the same functions for kernels.
        command += [*objects, runtime, *config.LINKED * self.has_heap]
        wrapped = [*WRAPPED, *WRAPPED_FOR_CHECKS * self.checked]
        wrapped += [*config.wrapped_calls(), "cunest_check_configure"] * self.has_heap
        command += ["-Xlinker", "-rpath", "-Xlinker", runtime.parent, "-Wl,-z,now,-z,separate-code"]
        command += ["-T", Path(__file__).with_name("program.ld"), "-o", output]
        try:
            tools.run([*command, *(f"-Wl,--wrap={name}" for name in wrapped)])
        except CompileError as error:
            raise CompileError(translate.tidy_link_errors(str(error))) from None
        return output


def _uses_thrust(source: Source) -> bool:
    return "/thrust/version.h" in source.text


def _with_cause(messages: str, checked: bool) -> str:
    for file in dict.fromkeys(_FILE_IN_ERROR.findall(messages)):
        if os.path.isfile(file) and os.access(file, os.R_OK) and b"\0" in Path(file).read_bytes():
            return f"{file}: the source has a NUL byte; it must be UTF-8 text, not UTF-16"
    names = list(dict.fromkeys("".join(match) for match in _UNDECLARED.findall(messages)))
    names += ["OpenMP"] * bool(_OPENMP.search(messages))
    if any(name.startswith("thrust/") for name in names) and translate.find_cccl() is None:
        return f"{messages}\nThrust's headers are missing: pip install 'cunest[thrust]'"
    where = "by cunest check" if checked else "on the CPU"
    return f"{messages}\nnot supported {where}: {', '.join(names)}" if names else messages
