"""Draws docs/heap.svg from the first table of docs/benchmarks.md. It needs Matplotlib."""

from itertools import takewhile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
COLOURS = {
    "cunest": "#0b7a3e",
    "Gallatin, tuned": "#5b8db8",
    "mallocMC Scatter": "#d9a441",
    "CUDA's heap": "#9a9a9a",
}

lines = (DOCS / "benchmarks.md").read_text().splitlines()
start = next(i for i, line in enumerate(lines) if line.startswith("|"))
header, _, *rows = (
    [cell.strip(" *") for cell in line.strip("|").split("|")]
    for line in takewhile(lambda line: line.startswith("|"), lines[start:])
)
times = {name: [float(cell.replace(",", "")) for cell in cells] for name, *cells in rows}

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cunest", "font.size": 9})
figure, axes = plt.subplots(figsize=(9, 3.6), layout="constrained")
places = np.arange(len(header) - 1)
for i, (name, colour) in enumerate(COLOURS.items()):
    bars = axes.bar(places + (i - 1.5) * 0.22, times[name], 0.2, color=colour, label=name)
    axes.bar_label(bars, [f"{t:,.0f}" for t in times[name]], fontsize=7, rotation=90, padding=2)
axes.set(yscale="log", ylim=(10, 2e8), ylabel="µs to allocate and free (lower is better)")
axes.set_xticks(places, header[1:])
axes.minorticks_off()
axes.spines[["top", "right"]].set_visible(False)
figure.legend(ncols=len(COLOURS), frameon=False, loc="outside upper center")
figure.savefig(DOCS / "heap.svg", metadata={"Date": None})
