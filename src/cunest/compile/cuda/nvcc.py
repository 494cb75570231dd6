"""Compiles the device half of an ordinary `.cu` file with nvcc. Its host half is only parsed."""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

from cunest.compile import elf
from cunest.compile.cuda.source import Cubin, Job, compile_error
from cunest.compile.scratch import scratch_folder
from cunest.errors import CompileError

INSTALL_HINT = "put nvcc on the PATH, or install it with `pip install 'cunest[nvcc]'`"


def find() -> Path | None:
    """nvcc from its wheel, which matches the linker's wheel, or else from a toolkit."""
    package = importlib.util.find_spec("nvidia")
    wheels = package.submodule_search_locations or [] if package else []
    folders = [str(folder) for wheel in wheels for folder in Path(wheel).glob("cu[0-9]*/bin")]
    folders += [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    found = shutil.which("nvcc", path=os.pathsep.join(folders))
    return Path(found).absolute() if found else None


def compile(job: Job) -> Cubin:
    nvcc = find()
    if nvcc is None:
        raise CompileError(f"{job.unit.name}: nvcc was not found; {INSTALL_HINT}")
    # Taking its address instantiates a template, and leaves its symbol in a relocation.
    holders = {
        instance: f"cunest_instance_{job.index}_{i}" for i, instance in enumerate(job.instances)
    }
    text = job.text("stdint.h") + '#line 1 "<instances>"\n'
    text += "".join(f"__device__ auto {name} = &{of};\n" for of, name in holders.items())
    command = [str(nvcc), "-cubin", "source.cu", "-o", "source.cubin", *job.options()]
    command += ["-MD", "-MF", "source.d"]
    command += [f"-I{folder}" for folder in (job.own_headers, *job.recipe.include_dirs)]
    if job.unit.folder:
        command.append(f"-Xcompiler=-iquote{job.unit.folder}")
    with scratch_folder() as work:
        (work / "source.cu").write_text(text, "utf-8", "surrogateescape")
        done = subprocess.run(command, cwd=work, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise compile_error((done.stderr + done.stdout).decode(errors="replace"))
        image = (work / "source.cubin").read_bytes()
        read = _prerequisites(work / "source.d")
    return Cubin(image, {of: elf.pointee(image, name) or "" for of, name in holders.items()}, read)


def _prerequisites(rule: Path) -> tuple[Path, ...]:
    """The headers in a rule for make, by names that outlast the links in temporary folders."""
    words = re.findall(r"(?:\\ |\S)+", os.fsdecode(rule.read_bytes()))
    paths = [word.replace("\\ ", " ") for word in words if word.startswith("/")]
    return tuple(Path(os.path.realpath(path)) for path in paths)
