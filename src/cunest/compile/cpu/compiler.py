"""Compiles a module's CUDA source into a shared object, with the host's g++."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cunest.compile import elf, environment
from cunest.compile.cpu import headers, prelude, rewrite, tools, translate, unsupported
from cunest.compile.cpu.options import read_options
from cunest.compile.cpu.parameters import parameters
from cunest.compile.cpu.source import Source, quote
from cunest.compile.includes import Search
from cunest.compile.recipe import LIBRARY_DIR, Binary, Recipe, Unit
from cunest.compile.scratch import scratch_folder
from cunest.errors import CompileError

WRAPPED = (
    *translate.ALLOCATING,
    *("aligned_alloc", "printf", "clock", "abort", "__assert_fail", "__cxa_pure_virtual"),
)
"""Library functions that cpu/support.cpp replaces."""

_HEADER, _SUPPORT = "cunest/cunest.cuh", "cunest/cpu/support.cpp"
_HERE = Path(__file__).parent
_EXECUTOR = LIBRARY_DIR / "libcunest_cpu.so"
_ENTRY = re.compile(r"_ZZ(.+)E12cunest_entry")
_INSTANCE = re.compile(r"^cunest_instance_(\d+):\n\t\.\w+\t(\S+)", re.MULTILINE)
_MAIN = re.compile(r"main(?<!\wmain)(?=\s*\()")
_CHILD_LAUNCH = re.compile(r"undefined reference to `cunest::cpu::launch_shape.*")
_NO_CHILD_LAUNCH = "error: a module's kernel cannot launch another on the CPU"
_MODULE_FLAGS = ("-DCUNEST_CPU", "-D__CUDA_ARCH__=900", "-fPIC", "-fvisibility=hidden")
# Before 2.39, glibc's usual thread-local look-up turns slow once another module is loaded.
_TLS_FLAGS = ("-mtls-dialect=gnu2",) if platform.machine() == "x86_64" else ()
_DEBUG_FLAGS = ("-O0", "-g2", "-femit-class-debug-always", "-DCUNEST_NEVER_RUN")


class CpuCompiler:
    def identity(self) -> str:
        own = [path.stat().st_mtime_ns for path in sorted(_HERE.glob("*.*"))]
        return f"cpu {tools.compiler_identity()} {headers.flags()} {own}"

    def build(self, recipe: Recipe) -> Binary:
        with scratch_folder() as folder:
            build = _Build(recipe, folder, debug=False)
            objects = build.objects()
            support = prelude.shared_object(_SUPPORT, build.own_flags, folder)
            wraps = [f"-Wl,--wrap={name}" for name in WRAPPED]
            if recipe.checked:
                wraps += [f"-Wl,--wrap={name}" for name in translate.COPYING + translate.HOOKS]
            image = build.link([*objects, support, _EXECUTOR, *wraps, "-Wl,--no-undefined"])
        kernels = set(_kernels_in(image))
        for name in recipe.instances:
            if build.instances.get(name) not in kernels:
                raise CompileError(f"{name} is not a __global__ function")
        return Binary(image, tuple(sorted(kernels)), build.instances, build.headers())

    def debug_objects(self, recipe: Recipe) -> list[bytes]:
        with scratch_folder() as folder:
            build = _Build(recipe, folder, debug=True)
            # Other units define some of the symbols, and this code never runs.
            lenient = ["-Wl,--noinhibit-exec", "-Wl,--unresolved-symbols=ignore-all"]
            return [build.link([unit, *lenient]) for unit in build.objects()]


def _kernels_in(image: bytes) -> Iterator[str]:
    """The symbol of each function that has an `Entry`. That of an extern "C" one is not mangled."""
    names = {symbol.name for symbol in elf.symbols(image)}
    for entry in filter(None, map(_ENTRY.fullmatch, names)):
        kernel = "_Z" + entry[1]
        yield kernel if kernel in names else elf.demangle(entry[0]).split("::")[-2]


class _Build:
    def __init__(self, recipe: Recipe, scratch: Path, debug: bool) -> None:
        self.recipe, self.scratch, self.debug = recipe, scratch, debug
        self.options = read_options(recipe.options)
        self.read: set[Path] = set()
        self.instances: dict[str, str] = {}
        self.unplaced = dict(enumerate(recipe.instances))
        base = [*translate.COMMON_FLAGS, *translate.CUDA_FLAGS, *_MODULE_FLAGS, *_TLS_FLAGS, "-g1"]
        base += [f"-std={self.options.standard}", *self.options.reserved_macros]
        base += ["-DCUNEST_CHECKED"] * recipe.checked
        self.own_flags = [*base, "-O2", *["-fno-omit-frame-pointer"] * recipe.checked]
        if debug:
            self.flags = [*base, *_DEBUG_FLAGS]
        else:
            self.flags = [*base, *translate.CHECKED_FLAGS] if recipe.checked else self.own_flags

    def objects(self) -> list[Path]:
        header = prelude.precompiled_header(_HEADER, self.flags, self.scratch)
        objects = []
        for index, unit in enumerate(self.recipe.units):
            objects.append(self.scratch / f"unit{index}.o")
            try:
                text = self._translate(index, unit, header)
                gaps = self.recipe.checked and not self.debug
                assembly = translate.compile_text(text, self.flags, objects[-1], gaps)
            except CompileError as error:
                messages = _with_source_lines(str(error), unit)
                raise CompileError(unsupported.explain(messages, "on the CPU")) from None
            for number, symbol in _INSTANCE.findall(assembly):
                self.instances[self.recipe.instances[int(number)]] = symbol
        return objects

    def headers(self) -> tuple[Path, ...]:
        shared = (prelude.outside_headers(each, self.own_flags) for each in (_HEADER, _SUPPORT))
        folders = [*map(Path, self.options.include_dirs), *environment.host_folders()]
        return Search(self.recipe, folders, sorted(self.read.union(*shared))).headers

    def link(self, inputs: Sequence[str | Path]) -> bytes:
        output = self.scratch / "module.so"
        flags = ["-Wl,--gc-sections", "-T", str(_HERE / "module.ld"), "-Wl,-Bsymbolic"]
        try:
            tools.run([tools.compiler(), "-shared", "-fuse-ld=bfd", *inputs, *flags, "-o", output])
        except CompileError as error:
            messages = _CHILD_LAUNCH.sub(_NO_CHILD_LAUNCH, translate.tidy_link_errors(str(error)))
            raise CompileError(messages) from None
        return output.read_bytes()

    def _translate(self, index: int, unit: Unit, header: Path) -> str:
        file = self.scratch / "cunest-unit"
        parts = [
            "#define CUNEST_FIRST_UNIT\n" * (index == 0),
            self.options.directives,
            f'#line 1 "<generated>"\n{self.recipe.preamble}\n',
            f"#line 1 {quote(unit.name)}\n",
            unit.text.removeprefix("\ufeff"),
        ]
        file.write_bytes(tools.encode("".join(parts) + "\n"))
        folders = [*map(str, self.recipe.include_dirs), *self.options.include_dirs]
        flags = [
            *self.flags,
            "-include",
            str(header),
            *(f"-I{os.path.abspath(f)}" for f in folders),
        ]
        flags += [*headers.flags(), "-DCUNEST_CPU_MODULE"]
        flags += ["-iquote", os.path.abspath(unit.folder)] if unit.folder else []
        source = translate.preprocess(file, flags)
        self.read |= source.all_included() - {header}

        _rename_main(source, f"cunest_main_{index}")
        translate.rewrite_cuda(source, self.recipe.checked, "::cunest::cpu::launch_shape")
        kernels = rewrite.take_kernels(source)
        for kernel in kernels:
            _add_entry(source, kernel)
        last = index == len(self.recipe.units) - 1
        return source.edited() + self._instances({kernel.name for kernel in kernels}, last)

    def _instances(self, defined: set[str], last: bool) -> str:
        """Each is made in the first unit that defines its template."""
        lines = []
        for index, name in list(self.unplaced.items()):
            if not re.fullmatch(r"[^;{}#\n]+", name):
                raise CompileError(f"{name!r} is not the name of a kernel")
            if last or name.partition("<")[0].rpartition("::")[2].strip() in defined:
                del self.unplaced[index]
                lines.append(
                    f'\n# 1 "<kernel name>"\n'
                    f"__attribute__((used)) auto cunest_instance_{index} "
                    f'asm("cunest_instance_{index}") = &{name};\n'
                )
        return "".join(lines)


def _rename_main(source: Source, name: str) -> None:
    """Each source may have one, and none is run. Fields and methods of that name are left alone."""
    code = source.code
    for match in _MAIN.finditer(code):
        at = match.start()
        is_outermost = code.count("{", 0, at) == code.count("}", 0, at)
        if is_outermost and not code[:at].rstrip().endswith((":", ",", ".", ">")):
            source.replace(at, match.end(), name)


def _add_entry(source: Source, kernel: rewrite.Kernel) -> None:
    """A static variable in the body is made for each instance of a template, and named after it."""
    types = [
        f"decltype({p.name}){p.dots}" if p.name else source.one_line(p.start, p.end)
        for p in parameters(source, kernel.parameters)
    ]
    source.insert(
        kernel.body[0] + 1,
        "__attribute__((used)) static constexpr ::cunest::cpu::Entry cunest_entry = "
        f"::cunest::cpu::Caller<void({', '.join(types)})>::entry({kernel.bounds}); "
        # The reference keeps the linker from dropping it.
        'asm volatile("" : : "r"(&cunest_entry));',
    )


def _with_source_lines(messages: str, unit: Unit) -> str:
    """The compiler quotes only lines that it can read from a file."""
    if os.path.exists(unit.name):
        return messages
    lines = unit.text.split("\n")

    def add_line(match: re.Match[str]) -> str:
        number = int(match[1])
        return f"{match[0]}\n{number:5} | {lines[number - 1]}" if number <= len(lines) else match[0]

    return re.sub(rf"(?m)^{re.escape(unit.name)}:(\d+): (?:fatal )?error: .*", add_line, messages)
