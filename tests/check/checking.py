"""What the tests of `cunest check` share."""

import json
import re
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from command import cunest


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    document: dict

    @property
    def faults(self):
        return [(fault["kind"], fault["file"], fault["line"]) for fault in self.document["faults"]]


def run_check(*arguments, cwd, stdin=""):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.json")
        done = cunest("check", "--json", out, *arguments, cwd=cwd, stdin=stdin)
        assert out.exists(), done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr, json.loads(out.read_text()))


def check_text(folder, text, *arguments, **options):
    (folder / "main.cu").write_text(textwrap.dedent(text).lstrip("\n"))
    return run_check("main.cu", *arguments, cwd=folder, **options)


def assert_marked_faults(folder, text):
    """A comment of one word gives the kind of the fault on its line."""
    lines = enumerate(textwrap.dedent(text).lstrip("\n").splitlines(), 1)
    marks = [(match[1], n) for n, line in lines if (match := re.search(r"// (\S+)$", line))]
    outcome = check_text(folder, text)
    assert [(kind, line) for kind, _, line in outcome.faults] == marks, outcome.stderr
    return outcome


@dataclass
class Pair:
    """A program of `programs/`. It is correct as it is, and has one fault with `-DFAULT`."""

    path: Path

    def notes(self, word):
        return re.findall(rf"// {word}: (.*)", self.path.read_text())

    @property
    def output(self):
        return "".join(f"{line}\n" for line in self.notes("prints"))

    @property
    def fault(self):
        lines = self.path.read_text().splitlines()
        (number,) = (n for n, line in enumerate(lines, 1) if "// fault: " in line)
        return self.notes("fault")[0], self.path.name, number

    @property
    def places(self):
        """Either access of a race may come second."""
        lines = enumerate(self.path.read_text().splitlines(), 1)
        others = [(*self.fault[:2], number) for number, line in lines if "// or here" in line]
        return [self.fault, *others]


PAIRS = [Pair(path) for path in sorted(Path(__file__).with_name("programs").glob("*.cu"))]
