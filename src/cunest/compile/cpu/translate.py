"""The steps from CUDA source to an object file, for modules and for whole programs."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from cunest.compile.cpu import libraries, rewrite, tools
from cunest.compile.cpu.direct_uses import hide_device_variables
from cunest.compile.cpu.source import Source
from cunest.compile.cpu.variables import label_variables
from cunest.compile.cpu.volatiles import add_turns
from cunest.compile.recipe import INCLUDE_DIR

TOOLKIT_DIR = INCLUDE_DIR / "cunest" / "cpu" / "toolkit"

_ALIGNED = ("", "St11align_val_t")

COMMON_FLAGS = (
    *("-w", "-fmax-errors=10", "-ftrack-macro-expansion=0", "-fno-show-column", "-gdwarf-4"),
    # Kernels pun types freely, and nvcc lets them.
    *("-fno-strict-aliasing", "-fno-math-errno", "-fno-stack-protector", "-U_FORTIFY_SOURCE"),
    *("-ffunction-sections", "-fdata-sections", "-fno-plt", "-fno-ipa-icf"),
    # Debug information then names each file as the compiler was given it.
    "-fdebug-prefix-map=/proc/self/cwd=.",
    # A tail call would take its line out of a fault's backtrace.
    "-fno-optimize-sibling-calls",
    # A large frame touches each of its pages, so that it cannot step over the stack's guard.
    "-fstack-clash-protection",
    # The host writes device variables that no code in the unit writes.
    "-fno-ipa-reference-addressable",
    # An allocation counts even if nothing reads it, and a null pointer faults where it is used.
    *(f"-fno-builtin-{name}" for name in ("malloc", "calloc", "realloc", "free", "printf")),
    *("-fno-allocation-dce", "-fno-lifetime-dse", "-fno-delete-null-pointer-checks"),
    *(f"-I{INCLUDE_DIR}", f"-I{TOOLKIT_DIR}", f"-I{TOOLKIT_DIR}/libraries"),
)
CUDA_FLAGS = (
    *("-D__CUDACC__", "-D__CUDACC_VER_MAJOR__=13", "-D__CUDACC_VER_MINOR__=0"),
    *("-Wno-narrowing", "-fno-gnu-unique"),
)
ALLOCATING = (
    *("malloc", "calloc", "realloc", "free"),
    # The mangled names of every operator new and delete.
    *map("".join, product(("_Znwm", "_Znam"), _ALIGNED, ("", "RKSt9nothrow_t"))),
    *map("".join, product(("_ZdlPv", "_ZdaPv"), ("", "m"), _ALIGNED)),
)
COPYING = ("memcpy", "memmove", "memset")
# AddressSanitizer's instrumentation without its library: each access calls a hook of ours.
CHECKED_FLAGS = (
    *("-Og", "-fno-omit-frame-pointer", "-fsanitize=kernel-address", "-U__SANITIZE_ADDRESS__"),
    *("--param=asan-instrumentation-with-call-threshold=0", "-DCUNEST_CPU_HOOKS"),
    "-fsanitize=alignment",
    # A load stays on its own line, rather than moving to that of its use.
    "-fno-tree-ter",
    *("--param=asan-stack=0", "--param=asan-globals=0", "--param=asan-memintrin=0"),
    # These are checked as copies, which may move unwritten bytes.
    *(f"-fno-builtin-{name}" for name in COPYING),
)
HOOKS = (
    *(f"__asan_{use}{size}_noabort" for use in ("load", "store") for size in (1, 2, 4, 8, 16, "N")),
    *("__asan_handle_no_return", "__asan_before_dynamic_init", "__asan_after_dynamic_init"),
)

_LINKER_NOISE = re.compile(r"(?m)^collect2: .*\n?|^\S*/ld(\.bfd)?: |/\S*/unit\d+\.o: ?|(?<!\S)\./")


def preprocess(file: str | Path, flags: Sequence[str | Path]) -> Source:
    command = [tools.compiler(), *flags, "-E", "-fpch-preprocess", "-x", "c++", file]
    return libraries.stand_in(Source(tools.run(command)))


def rewrite_cuda(source: Source, checked: bool, configure: str) -> None:
    """Edit what no macro can reach. Each `<<<...>>>` calls `configure`."""
    rewrite.refuse_assembly(source)
    rewrite.rewrite_shared(source, checked)
    add_turns(source)
    if checked:
        hide_device_variables(source)
    rewrite.rewrite_launches(source, configure)


def compile_text(text: str, flags: Sequence[str], output: Path, gaps: bool) -> str:
    """Compile preprocessed `text`, and return its assembly. `gaps` sets device variables apart."""
    command = [tools.compiler(), *flags, "-S", "-o-", "-x", "c++-cpp-output", "-"]
    assembly = label_variables(tools.run(command, text), gaps)
    tools.run([tools.compiler(), "-c", "-x", "assembler", "-", "-o", output], assembly)
    return assembly


def tidy_link_errors(messages: str) -> str:
    """Without the names of the linker and of temporary files."""
    return _LINKER_NOISE.sub("", messages).strip()
