"""The package as a whole: what it exports, and which way its imports and includes run."""

import ast
import re

import pytest
from support import ROOT, run_isolated

import cunest as cn

SOURCE = ROOT / "src" / "cunest"
LAYERS = [
    "errors",
    "_native",
    "schema",
    "compile",
    "devices",
    "transfer",
    "interop",
    "views",
    "usage",
    "nest",
    "threads",
    "translate",
    "kernels",
    "program",
    "check",
    "cli",
]
# Stored pickles name this module, which only passes on a function of nest.py.
STORED_NAME = SOURCE / "interop" / "image.py"

FOLDERS = [
    "include",
    "emulator",
    "core/error.hpp",
    "core/thread.hpp",
    "core/nvtx",
    "core/device",
    "core/heap",
    "core/nest",
    "core/copy",
    "core/process",
    "core/program",
    "bindings",
]
# For a CPU, the device headers take CUDA's language from the emulator.
CUDA_LANGUAGE = {
    (f"include/cunest/{name}.cuh", "emulator/include/cunest/cpu/device.hpp")
    for name in ("cunest", "program")
}
NATIVE_SUFFIXES = (".cpp", ".hpp", ".cu", ".cuh", ".h")


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("cunest."))


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "_native"])
def test_imports_run_one_way(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - (
        {"schema"} if layer in ("compile", "devices") else set()
    )
    paths = [*SOURCE.glob(f"{layer}.py"), *(SOURCE / layer).rglob("*.py")]
    paths = [path for path in paths if path != STORED_NAME]
    assert paths
    assert {
        (p.name, used) for p in paths for used in imported_layers(p) if used not in allowed
    } == set()


def test_every_module_is_in_a_layer():
    found = {path.relative_to(SOURCE).parts[0].split(".")[0] for path in SOURCE.rglob("*.py*")}
    assert found - {"__init__", "__pycache__"} == set(LAYERS)


def includes():
    """Pairs of a native file and one that it includes. Others' headers keep their own names."""
    files = [
        p for top in ("include", "emulator", "core", "bindings") for p in (ROOT / top).rglob("*")
    ]
    for path in (path for path in files if path.suffix in NATIVE_SUFFIXES):
        for name in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE):
            folders = (path.parent, ROOT, ROOT / "include", ROOT / "emulator/include")
            found = [(folder / name).resolve() for folder in folders if (folder / name).is_file()]
            used = found[0].relative_to(ROOT.resolve()) if found else name
            yield str(path.relative_to(ROOT)), str(used)


def test_includes_run_one_way():
    def rank(path):
        return next((n for n, folder in enumerate(FOLDERS) if path.startswith(folder)), -1)

    pairs = set(includes())
    assert [path for path, _ in pairs if rank(path) < 0] == []
    assert {(path, used) for path, used in pairs if rank(used) > rank(path)} == CUDA_LANGUAGE


def test_only_the_bindings_include_python():
    users = {path for path, used in includes() if re.match("Python|nanobind|numpy", used)}
    assert {path.partition("/")[0] for path in users} == {"bindings"}


def test_importing_changes_no_import_machinery_and_starts_no_thread():
    run_isolated("""
        import sys, threading
        before = sys.meta_path[:]
        import cunest as cn
        assert cn.to_device([1]).to_host() == [1]
        assert (sys.meta_path, threading.active_count()) == (before, 1)
    """)


def test_the_manual_has_every_public_name():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in cn.__all__ if not re.search(rf"(cn\.|`){name}\b", manual)] == []
