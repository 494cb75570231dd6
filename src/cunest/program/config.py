"""The options that give a program cunest's heap. core/cmake has the same for CMake."""

from cunest.compile.recipe import INCLUDE_DIR, LIBRARY_DIR

CMAKE_DIR = LIBRARY_DIR / "cmake" / "cunest"
FORCED_HEADER = "cunest/program.cuh"
# A program finds the libraries beside itself, or else where they are installed.
_FOR_LINKER = (str(LIBRARY_DIR / "libcunest.so"), "-rpath=$ORIGIN", f"-rpath={LIBRARY_DIR}")
LINKED = tuple(word for option in _FOR_LINKER for word in ("-Xlinker", option))
"""For the host's compiler."""


def wrapped_calls() -> list[str]:
    return (INCLUDE_DIR / "cunest" / "program" / "wrapped.txt").read_text().split()


def cflags() -> list[str]:
    return [f"-I{INCLUDE_DIR}", f"--pre-include={FORCED_HEADER}"]


def libs() -> list[str]:
    for_linker = [f"-rpath={LIBRARY_DIR}", *(f"--wrap={name}" for name in wrapped_calls())]
    return [f"-L{LIBRARY_DIR}", "-lcunest", "-Xlinker", ",".join(for_linker)]
