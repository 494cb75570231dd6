"""Draws docs/speed.svg from the first table of docs/benchmarks.md."""

from itertools import takewhile
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
TITLE = "Results of unknown size: time relative to the hand-written form"
SUBTITLE = "C++ kernels on an H200, by the wall clock. Shorter is faster."
BY_HAND = "count, scan and fill by hand"
COLOURS = ("#9a9a9a", "#5b8db8", "#0b7a3e")
WIDTH, MARGIN, BARS_START, UNIT, LINE = 680, 16, 220, 200, 20


def read_jobs() -> dict[str, list[tuple[str, str, str]]]:
    """Each job's bars, as the form's name, its relative time and its colour."""
    lines = (DOCS / "benchmarks.md").read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith("|"))
    header, _, *rows = (
        [cell.strip().replace("`", "") for cell in line[1:-1].split("|")]
        for line in takewhile(lambda line: line.startswith("|"), lines[start:])
    )
    forms = [BY_HAND, *header[-2:]]
    return {
        row[0]: [bar for bar in zip(forms, ["1", *row[-2:]], COLOURS, strict=True) if bar[1]]
        for row in rows
    }


def text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y}"{style and " " + style}>{words}</text>'


def draw() -> str:
    parts = [
        text(MARGIN, 28, TITLE, 'font-size="16" font-weight="bold"'),
        text(MARGIN, 48, SUBTITLE, 'fill="#555"'),
    ]
    y = 48
    for job, bars in read_jobs().items():
        y += LINE + 10
        parts.append(text(MARGIN, y, job, 'font-weight="bold"'))
        for form, time, colour in bars:
            y += LINE
            length = float(time) * UNIT
            parts += [
                text(BARS_START - 8, y, form, 'text-anchor="end"'),
                f'<rect x="{BARS_START}" y="{y - 12}" width="{length:g}" height="15" '
                f'fill="{colour}"/>',
                text(BARS_START + length + 6, y, time),
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}" '
            'font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(draw())
