"""The Python blocks of each page run, from top to bottom, in one process."""

import re

import pytest
from support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    text, lines = page.read_text(), []
    for block in BLOCK.finditer(text):
        # Padded, so that a traceback gives the page's own line numbers.
        lines += [""] * (text.count("\n", 0, block.start(1)) - len(lines))
        lines += block[1].splitlines()
    script = tmp_path / f"page_{page.stem.replace('-', '_')}.py"
    script.write_text("\n".join(lines))
    monkeypatch.chdir(tmp_path)
    run_python(script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
