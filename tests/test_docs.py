"""The manual's examples run, its links lead somewhere, and its chart shows its figures."""

import re

import chart
import pytest
from command import cunest
from support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FAULTY_PROGRAM = ROOT / "tests/check/programs_by_folder/exam-marks/bad/main.cu"


def blocks(page, language):
    return [block for block in BLOCK.finditer(page.read_text()) if block[1] == language]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def source_of(blocks):
    """Padded, so that an error gives the page's own line numbers."""
    lines = []
    for block in blocks:
        lines += [""] * (block.string.count("\n", 0, block.start(2)) - len(lines))
        lines += block[2].splitlines()
    return "\n".join(lines) + "\n"


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with("python")
def test_the_python_blocks_run_in_one_process(page, tmp_path, monkeypatch):
    script = tmp_path / f"page_{page.stem.replace('-', '_')}.py"
    script.write_text(source_of(blocks(page, "python")))
    monkeypatch.chdir(tmp_path)
    run_python(script)


@pages_with("cpp")
def test_each_cpp_block_is_a_program_that_runs(page, tmp_path):
    for block in blocks(page, "cpp"):
        (tmp_path / "page.cu").write_text(source_of([block]))
        run_python("-m", "cunest.cli", "run", tmp_path / "page.cu")


def test_the_quoted_reports_are_the_checkers_own():
    report = cunest("check", FAULTY_PROGRAM.name, cwd=FAULTY_PROGRAM.parent)
    real = ["$ cunest check main.cu", *report.stderr.splitlines()]
    quoted = [block[2] for page in PAGES for block in blocks(page, "console")]
    assert [line for text in quoted for line in text.splitlines() if line not in real] == []


def test_no_example_escapes_these_tests_by_its_language():
    languages = {block[1] for page in PAGES for block in BLOCK.finditer(page.read_text())}
    assert languages <= {"python", "cpp", "console", "sh", "cmake", "text"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    contents = PAGES[0].read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in contents] == []


def test_the_chart_is_up_to_date():
    assert (ROOT / "docs/speed.svg").read_text() == chart.draw(), "run benchmarks/chart.py"
