"""The package as a whole: what it exports, and which way its imports run."""

import ast
import re

import pytest
from support import ROOT

import cunest as cn

SOURCE = ROOT / "src" / "cunest"
LAYERS = [
    "errors",
    "schema",
    "compile",
    "backends",
    "heap",
    "transfer",
    "nests",
    "kernels",
    "interop",
    "check",
    "cli",
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("cunest."))


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - (
        {"schema"} if layer in ("compile", "backends") else set()
    )
    paths = [*SOURCE.glob(f"{layer}.py"), *(SOURCE / layer).rglob("*.py")]
    assert paths
    assert {
        (p.name, used) for p in paths for used in imported_layers(p) if used not in allowed
    } == set()


def test_the_manual_has_every_public_name():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in cn.__all__ if not re.search(rf"(cn\.|`){name}\b", manual)] == []
