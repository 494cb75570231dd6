"""Installs cunest each way that a user can, in a clean environment outside the checkout.

    python tests/installs.py [wheel] [sdist] [git]

`make test-installs` builds the wheel and the sdist, and runs this. The git URL installs the last
commit. The wheel is also installed and used with no compiler on the PATH.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path
from urllib.parse import quote

ROOT = Path(__file__).resolve().parent.parent
README = (ROOT / "README.md").read_text()

# With no GPU and no g++, nothing can run a kernel. It must still be built for a GPU.
WITHOUT_A_COMPILER = """
import runpy, shutil
import cunest as cn

assert not any(map(shutil.which, ["cc", "c++", "gcc", "g++", "nvcc"]))
assert cn.to_device({1: [1.5]}).to_host() == {1: [1.5]}
if cn.backend() == "cuda":
    runpy.run_path("readme.py")
else:
    from cunest.compile.cuda.compiler import CudaCompiler
    from cunest.kernels.description import Description
    from cunest.kernels.recipes import make_recipe

    source = "__global__ void grow(cunest::vector<int>& list) { list.push_back(1); }"
    recipe = make_recipe([source], "", (), (), "auto", False)
    assert len(Description(CudaCompiler("sm_90"), recipe, {}).kernels) == 1
"""


def built(pattern):
    found = list((ROOT / "dist").glob(pattern))
    if len(found) != 1:
        sys.exit(f"dist/ must have one {pattern}; run `make wheel`")
    return found[0]


def requirement(way, extras):
    if way == "git":
        return f"cunest[{extras}] @ git+file://localhost{quote(str(ROOT))}"
    return f"{built('*manylinux*.whl' if way == 'wheel' else '*.tar.gz')}[{extras}]"


def check(way, folder):
    venv.create(folder / "env", with_pip=True)
    tools = folder / "env" / "bin"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["CUNEST_CACHE_DIR"] = str(folder / "cache")

    def run(tool, *arguments, path=os.defpath):
        command = [tools / tool, *arguments]
        subprocess.run(command, cwd=folder, env=env | {"PATH": f"{tools}:{path}"}, check=True)

    def install(wanted, **options):
        run("pip", "install", "--quiet", "--disable-pip-version-check", wanted, **options)

    for name, language in (("readme.py", "python"), ("main.cu", "cpp")):
        (folder / name).write_text(re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1])
    if way == "wheel":
        install(requirement(way, "cu13"), path=folder)
        run("python", "-c", WITHOUT_A_COMPILER, path=folder)
        # Messages advise this form, which must add to the installed cunest and seek no other.
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        others = set(extras["optional-dependencies"]) - {"cu12", "test"}
        install(f"cunest[{','.join(sorted(others))}]")
        run("pip", "check")
    else:
        install(requirement(way, "cu13,nvcc"))
    run("python", "readme.py")
    run("cunest", "run", "main.cu")
    run("cunest", "check", "main.cu")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    ways = ["wheel", "sdist", "git"]
    parser.add_argument("ways", nargs="*", choices=[*ways, []])
    for way in parser.parse_args().ways or ways:
        with tempfile.TemporaryDirectory() as folder:
            check(way, Path(folder))
        print(f"The {way} install works.", flush=True)


if __name__ == "__main__":
    main()
