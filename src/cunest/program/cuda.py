"""Builds a whole program with nvcc.

nvcc hands its arguments to a shell, and splits some at commas. So what the user wrote goes to the
host's compiler in a file of options, and a source with an awkward name goes in as a copy.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cunest.compile.cpu.options import read_options
from cunest.compile.cuda import nvcc
from cunest.compile.cuda.aliases import AWKWARD
from cunest.compile.recipe import INCLUDE_DIR
from cunest.errors import CompileError
from cunest.program import config
from cunest.program.files import as_argument, check_files, language_of

_SUFFIXES = {"cuda": ".cu", "c": ".c", "c++": ".cpp"}
# Relocatable code is slower, so it is only for programs that need it. The last is a warning.
_NEEDS_RDC = re.compile(
    "Unresolved extern|requires separate compilation|__cudaRegisterLinkedBinary|"
    "is treated as a static definition"
)
_NEEDS_OPENMP = re.compile("undefined reference to .omp_")


def build(files: Sequence[Path], options: Sequence[str], scratch: Path, capability: int) -> Path:
    """The executable, in `scratch`. It also runs on later GPUs than those of `capability`."""
    check_files(files)
    builder = _Builder(options, scratch, capability)
    modes: list[str] = []
    status, messages = builder.build(files, modes)
    for sign, flag in ((_NEEDS_RDC, "-rdc=true"), (_NEEDS_OPENMP, "-Xcompiler=-fopenmp")):
        if sign.search(messages):
            modes.append(flag)
            status, messages = builder.build(files, modes)
    if status:
        raise CompileError(messages.strip() or f"nvcc ended with status {status}")
    return scratch / "program"


class _Builder:
    def __init__(self, options: Sequence[str], scratch: Path, capability: int) -> None:
        found = nvcc.find()
        if found is None:
            raise CompileError(f"nvcc was not found; {nvcc.INSTALL_HINT}")
        self.nvcc, self.scratch = found, scratch
        self.flags = [f"-arch=sm_{capability}", "-O3"]
        self.standard = f"-std={read_options(options).standard}"
        self.host_flags = [f"-I{INCLUDE_DIR}"]
        for option in options:
            if option.startswith("-I"):
                self.host_flags.append(f"-I{as_argument(Path(option[2:]))}")
            elif option.startswith("-D"):
                self.host_flags.append(option)

    def build(self, files: Sequence[Path], modes: list[str]) -> tuple[int, str]:
        objects = [str(self.scratch / f"unit{index}.o") for index in range(len(files))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(lambda file, to: self.compile(file, to, modes), files, objects))
        if not any(status for status, _ in results):
            # NVIDIA's wheel keeps its libraries where its nvcc does not look.
            libraries = [f"-L{self.nvcc.parent.parent / 'lib'}", *config.LINKED]
            libraries += [f"-Wl,--wrap={name}" for name in config.wrapped_calls()]
            # The library comes ahead of the objects that need it.
            libraries.insert(0, "-Wl,--no-as-needed")
            results.append(self.run([*objects, *modes], libraries, str(self.scratch / "program")))
        return max(abs(status) for status, _ in results), "".join(text for _, text in results)

    def compile(self, file: Path, output: str, modes: list[str]) -> tuple[int, str]:
        name, language, host_flags = as_argument(file), language_of(file), self.host_flags
        # nvcc follows links, and gives the shell the real path too.
        paths = f"{file.absolute()}{file.resolve()}"
        if AWKWARD.search(paths) or file.suffix != _SUFFIXES[language]:
            copy = shutil.copyfile(file, Path(output).with_suffix(_SUFFIXES[language]))
            name, host_flags = str(copy), ["-iquote", str(file.absolute().parent), *host_flags]
        flags = ["-c", name, *modes, *[self.standard] * (language != "c")]
        flags += [f"--pre-include={config.FORCED_HEADER}"] * (language == "cuda")
        status, messages = self.run(flags, host_flags, output)
        return status, messages.replace(name, str(file))

    def run(self, flags: list[str], host_flags: list[str], output: str) -> tuple[int, str]:
        listed = Path(f"{output}.options")
        listed.write_bytes(os.fsencode("\n".join(re.sub(r"(\W)", r"\\\1", f) for f in host_flags)))
        command = [str(self.nvcc), *self.flags, *flags, f"-Xcompiler=@{listed}", "-o", output]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
        return done.returncode, (done.stderr + done.stdout).decode(errors="replace")
