"""What would not give Python's answer is refused at its line, with what to write instead."""

import re
import runpy
import textwrap

import pytest

import cunest as cn

START = """
import math, random
from dataclasses import dataclass
import numpy as np
from numpy.typing import NDArray
import cunest as cn

TABLE = [1, 2]

@dataclass
class Node:
    children: "list[Node]"
    parent: "Node | None" = None

class Plain:
    pass

def grow(rows, row):
    rows.append([])
    return len(row)

def keep(rows, row):
    rows.append(row)

def touch(row):
    row.append(0)

@cn.kernel
def k(grid: list[list[int]], n: int, tree: Node, a: NDArray[np.uint8], v: int | Node | None):
"""

TWO_PLACES = "Python would hold in two places"

# The line that is refused ends with a #.
CASES = [
    ("row = []\ngrid.append(row)\nrow.append(1) #", TWO_PLACES),
    ("row = []\nkeep(grid, row)\ntouch(row) #", TWO_PLACES),
    ("rows = [[0] * n] * n\nrows[0][0] = 1 #\ngrid[0].append(rows[1][0])", TWO_PLACES),
    ("grid[0] = grid[1]\ngrid[0].append(1) #", TWO_PLACES),
    ("rows = list(grid)\nrows[0].append(1) #", TWO_PLACES),
    ("row = grid[0]\ngrid.append([])\nrow.append(1) #", TWO_PLACES),
    ("row = []\nfor i in range(n):\n    row.append(i) #\n    grid.append(row)", TWO_PLACES),
    ("grow(grid, grid[0]) #", "changes one argument.*pass an index"),
    ("tree.children.append(Node([])) #", r"pointers may lead to a Node.*cn\.Ref\[Node\]"),
    ("TABLE.append(n) #", "cannot change a constant"),
    ("if n:\n    x = 1\nn = x #", "may have no value here"),
    ("xs = []\nn = xs[0] + 1 #", r"annotate the container"),
    ("grid[0][0] = n / 2 #", r"expected int, got float; apply int\(\)"),
    ("n = grid[n / 2] #", "use // or int"),
    ("x = 0\nif n:\n    x = 0.5\nprint(x) #", "as in 0.0"),
    ("n = a[0] * 256 #", r"256 does not fit the uint8.*int\(\)"),
    ("n = n % 2**64 #", "64 bits"),
    ("b = a + a #", "one by one"),
    ("b = a[1:] #", "share its memory"),
    ("n = np.sum(a) #", "cannot call sum; write a loop"),
    ("x = random.random() #", "use cn.Random"),
    ("x = Plain() #", "make it a dataclass"),
    ("n = v + 1 #", "test that with isinstance"),
    ("n = tree.size #", "it has children, parent"),
    ("grid.shuffle() #", "it has append, clear"),
    ("x = grid[0] is grid[1] #", "use =="),
    ("x = {0.5: 1} #", "round it to an integer"),
    ("x = sorted([tree]) #", "has no order; give a key"),
    ("x = (i for i in grid) #", "make it a list"),
    ("x = 'a%d' % n #", "use an f-string"),
    ("x = f'{n:{n}}' #", "must be constant"),
    ("x = len(grid, 2) #", "does not take these arguments"),
    ("touch() #", "missing a required argument"),
    ("try: #\n    pass\nfinally:\n    pass", "test beforehand"),
    ("return n #", "store the result in an argument"),
    ("s = cn.shared(cn.f32, n) #", "must be a constant"),
    ("cn.atomic_add(a, 0, 1) #", "32 or 64 bits"),
    ("é = 1; x = nowhere #", "'nowhere' is not defined"),
]


def refusal(tmp_path, source):
    (path := tmp_path / "user.py").write_text(source, "utf-8")
    with pytest.raises(cn.CompileError) as raised:
        _ = runpy.run_path(str(path))["k"].source
    return path, str(raised.value)


@pytest.mark.parametrize(("code", "words"), CASES)
def test_a_refusal_shows_the_line_and_the_remedy(code, words, tmp_path):
    source = START + textwrap.indent(code, "    ")
    path, message = refusal(tmp_path, source)
    ((number, line),) = ((n, t) for n, t in enumerate(source.splitlines(), 1) if t.endswith(" #"))
    head, shown, carets = message.splitlines()[:3]
    assert head.startswith(f"{path}:{number}: ")
    assert re.search(words, head), head
    assert shown.strip() == line.strip()
    assert set(carets.strip()) == {"^"}
    assert "nowhere" not in code or shown[carets.index("^") : len(carets)] == "nowhere"


def test_a_refusal_in_a_helper_shows_the_call(tmp_path):
    _, message = refusal(tmp_path, START + "    touch(n)")
    assert "row.append(0)" in message
    assert "called from" in message.split("row.append(0)")[1]


def test_a_parameter_needs_its_type(tmp_path):
    assert (
        "needs its type" in refusal(tmp_path, "import cunest as cn\n@cn.kernel\ndef k(x): ...")[1]
    )
