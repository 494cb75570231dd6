"""C++ programs that are built with cunest: the heap, deep copies, start-up and compile time.

    python benchmarks/programs.py

The heap's row is to be read beside that of heap.py. Without a GPU, the work is smaller.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import cunest as cn
from cunest.compile.cuda import nvcc
from cunest.program import config, run

SOURCES = Path(__file__).parent / "programs"


def plain_nvcc(*arguments: str | Path) -> float:
    start = time.perf_counter()
    compiler = nvcc.find()
    subprocess.run(
        [compiler, "-arch=native", f"-L{compiler.parent.parent}/lib", *arguments], check=True
    )
    return time.perf_counter() - start


def compile_times(folder: Path) -> None:
    command = ["-c", SOURCES / "start.cu", "-o", folder / "start.o"]
    ways = {
        "plain": [],
        "with the heap": config.cflags(),
        "with host.cuh": [*config.cflags(), "--pre-include=cunest/host.cuh"],
    }
    times = [f"{plain_nvcc(*command, *flags):.1f} s {name}" for name, flags in ways.items()]
    print("nvcc compiles start.cu in", ", ".join(times))


def measure(folder: Path) -> None:
    for name in ("heap", "copies", "start"):
        run.build([SOURCES / f"{name}.cu"], [], folder / name)
        subprocess.run([folder / name], check=True)
    if cn.backend() == "cuda":
        plain_nvcc(SOURCES / "start.cu", "-o", folder / "plain")
        print("without cunest, ", end="", flush=True)
        subprocess.run([folder / "plain"], check=True)
        compile_times(folder)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))


if __name__ == "__main__":
    main()
