"""What a type checker makes of programs that use cunest."""

import pytest
from support import ROOT

api = pytest.importorskip("mypy.api")

PROGRAM = """
from dataclasses import dataclass
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import cunest as cn

@dataclass
class Trace:
    id: cn.i32
    note: cn.HostOnly[str] = ""

def first(nest: cn.Nest[list[Trace]]) -> Trace:
    return nest.to_host()[0]

@cn.kernel(bounds=False)
def count(traces: list[Trace], counts: dict[int, int]) -> None:
    before = cn.atomic_add(counts, traces[cn.index()].id, 1)
    traces[cn.thread_idx.x].id = assert_type(before, int) + cn.Random(1).randrange(6)

count.forall(1)(cn.to_device([Trace(1)]), cn.zeros(dict[int, int]))
count.python(1)([Trace(1)], {})
assert_type(count.source, str)

array: NDArray[np.float32] = np.zeros(3, np.float32)
assert_type(cn.to_device(array).to_host(), NDArray[np.float32])
assert_type(cn.to_device({"id": [1]}).to_host(), Any)
assert_type(cn.to_device([], list[Trace | None]).to_host(), list[Trace | None])
assert_type(cn.zeros(Trace).to_host().note, str)
assert_type(cn.zeros(cn.f32, (2, 3)).to_host(), NDArray[Any])
first(cn.zeros(Trace, 3))
with cn.to_device([Trace(1)]) as nest:
    first(nest)
    nest.to_host()[0].nope
"""


def check(tmp_path, *arguments):
    options = ["--strict", f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={tmp_path}"]
    findings, complaints, _ = api.run([*options, "--no-error-summary", *map(str, arguments)])
    return (findings + complaints).splitlines()


def test_mypy_knows_what_a_nest_holds_and_accepts_the_examples(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (error,) = check(tmp_path, tmp_path / "program.py")
    assert '"Trace" has no attribute "nope"' in error
    assert check(tmp_path, *(ROOT / "examples").rglob("*.py")) == []
