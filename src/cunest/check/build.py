"""Compiles and links a whole program against the checking runtime."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cunest.check.passes import merge_passes
from cunest.check.stubs import add_stubs
from cunest.compile.cpu import prelude, rewrite, tools, translate
from cunest.compile.cpu.options import read_options
from cunest.compile.cpu.source import Source
from cunest.compile.cpu.volatiles import add_turns
from cunest.compile.recipe import INCLUDE_DIR, LIBRARY_DIR
from cunest.errors import CompileError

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
WRAPPED = (
    *translate.ALLOCATING,
    *translate.COPYING,
    *translate.HOOKS,
    *_LIBRARY_CALLS,
    *_SCANS,
    *_STREAM_CALLS,
    "__assert_fail",
)
"""Library functions that emulator/runtime replaces."""

_LANGUAGES = {".cu": "cuda", ".c": "c", ".cpp": "c++", ".cc": "c++", ".cxx": "c++"}
_FLAGS = (
    *translate.COMMON_FLAGS,
    *translate.CHECKED_FLAGS,
    *(f"-fno-builtin-{name}" for name in _LIBRARY_CALLS),
    *("-g1", "-fPIE", "-pthread"),
)
# In a kernel, a failed `new` gives null. A missing `return` would run into the next function.
_CXX_FLAGS = ("-fcheck-new", "-fsanitize=return")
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


def build(files: Sequence[Path], options: Sequence[str], scratch: Path) -> Path:
    """The executable, in `scratch`. `options` are nvcc's."""
    for file in files:
        if not file.is_file():
            raise CompileError(f"{file}: {'not a file' if file.exists() else 'no such file'}")
        if file.suffix.lower() not in _LANGUAGES:
            raise CompileError(f"{file}: expected a name that ends in {', '.join(_LANGUAGES)}")
    builder = _Builder(options, scratch)
    try:
        if any(file.suffix.lower() == ".cu" for file in files):
            builder.prepare_cuda()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(builder.compile, range(len(files)), files))
        return builder.link(objects)
    except CompileError as error:
        raise CompileError(_naming_what_is_missing(str(error))) from None


class _Builder:
    def __init__(self, options: Sequence[str], scratch: Path) -> None:
        self.scratch = scratch
        self.options = read_options(options)
        self.flags = [*_FLAGS, *self.options.reserved_macros]
        self.cxx_flags = [*self.flags, *_CXX_FLAGS, f"-std={self.options.standard}"]
        self.cuda_flags = [*self.cxx_flags, *translate.CUDA_FLAGS, _LOCAL_BOUNDS]
        self.prelude: list[str | Path] = []
        macros = scratch / "macros.h"
        macros.write_bytes(tools.encode(self.options.directives))
        self.user_flags: list[str | Path] = ["-include", macros]
        self.user_flags += [f"-I{_as_argument(Path(f))}" for f in self.options.include_dirs]
        self.user_flags += translate.cccl_flags()

    def prepare_cuda(self) -> None:
        header = prelude.precompiled_header("cunest/cpu/program.hpp", self.cuda_flags, self.scratch)
        self.prelude = ["-include", header]

    def compile(self, index: int, file: Path) -> Path:
        output = self.scratch / f"unit{index}.o"
        language, name = _LANGUAGES[file.suffix.lower()], _as_argument(file)
        if language == "c":
            command = [tools.compiler(), *self.flags, *self.user_flags, "-x", "c", "-c", name]
            tools.run([*command, "-o", output])
            return output
        flags = self.cuda_flags if language == "cuda" else self.cxx_flags
        source = self._cuda(name) if language == "cuda" else self._cxx(name)
        # The runtime knows Thrust's functions by their addresses, so they must keep their frames.
        whole_frames = ["-fno-inline"] * _uses_thrust(source)
        translate.compile_text(source.edited(), [*flags, *whole_frames], output, gaps=True)
        return output

    def _cxx(self, name: str) -> Source:
        return translate.preprocess(name, [*self.cxx_flags, *self.user_flags])

    def _cuda(self, name: str) -> Source:
        flags = [*self.cuda_flags, *self.prelude, *self.user_flags]
        source = translate.preprocess(name, flags)
        own = [file for file in source.included() if not file.startswith(str(INCLUDE_DIR))]
        if any(b"__CUDA_ARCH__" in Path(file).read_bytes() for file in [name, *own]):
            device = translate.preprocess(name, [*flags, "-D__CUDA_ARCH__=900"])
            source = merge_passes(source, device, base=source if _uses_thrust(source) else device)
        rewrite.refuse_assembly(source)
        rewrite.rewrite_shared(source, checked=True)
        add_turns(source)
        rewrite.rewrite_launches(source, "cunest_check_configure")
        add_stubs(source)
        return source

    def link(self, objects: Sequence[Path]) -> Path:
        output, runtime = self.scratch / "program", LIBRARY_DIR / "libcunest_check.so"
        command: list[str | Path] = [tools.compiler(), "-pie", "-pthread", "-fuse-ld=bfd"]
        command += [*objects, runtime]
        command += ["-Xlinker", "-rpath", "-Xlinker", runtime.parent, "-Wl,-z,now,-z,separate-code"]
        command += ["-T", Path(__file__).with_name("program.ld"), "-o", output]
        try:
            tools.run([*command, *(f"-Wl,--wrap={name}" for name in WRAPPED)])
        except CompileError as error:
            raise CompileError(translate.tidy_link_errors(str(error))) from None
        return output


def _uses_thrust(source: Source) -> bool:
    return "/thrust/version.h" in source.text


def _as_argument(path: Path) -> str:
    """The compiler must not take a name for an option, or for a file of options."""
    return f"./{path}" if str(path).startswith(("-", "@", "=")) else str(path)


def _naming_what_is_missing(messages: str) -> str:
    names = list(dict.fromkeys("".join(match) for match in _UNDECLARED.findall(messages)))
    if any(name.startswith("thrust/") for name in names) and translate.find_cccl() is None:
        return f"{messages}\nThrust's headers are missing: pip install 'cunest[thrust]'"
    return f"{messages}\nnot supported by cunest check: {', '.join(names)}" if names else messages
