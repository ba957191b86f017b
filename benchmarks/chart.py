"""Draw docs/images/speed.svg from the first two result tables of docs/performance.md. It needs matplotlib."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"
OURS, THEIRS = "#0072b2", "#9aa5b1"


def races(page):
    """(title, {contender: seconds}) for each heading with a result table under it."""
    for title, table in re.findall(r"^#+ ([^\n]+)\n\n\| Contender .*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE):
        rows = (line.split("|") for line in table.splitlines())
        yield title, {cells[1].strip(): float(cells[2]) for cells in rows}


def main():
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.family": "sans-serif"})
    figure, panels = pyplot.subplots(2, figsize=(8, 4), sharex=True, layout="constrained")
    for panel, (title, seconds) in zip(panels, races((DOCS / "performance.md").read_text(encoding="utf-8"))):
        names = sorted(seconds, key=seconds.get, reverse=True)
        colors = [OURS if name.startswith("zipper-spark") else THEIRS for name in names]
        panel.bar_label(panel.barh(names, [seconds[name] for name in names], color=colors), fmt="%.1f s", padding=3)
        panel.set_title(title, loc="left", fontweight="bold")
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0.1)
    panels[-1].set_xlabel("Median seconds; shorter is better")
    figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
