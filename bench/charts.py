"""Draws the manual's charts from its recorded results, so that they agree with its tables.

The kernel's chart reads its table in benchmarks.md. The race reads pictures/race.csv, which is a
copy of the file that the section `race` writes.
"""

import csv
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
LONGEST_RUN = 64  # The seconds of the longest run of a peer.
TICKS = (0.01, 0.03, 0.1, 0.3, 1)  # The levels that the race's vertical axis names.


def table(header: str) -> list[list[str]]:
    """The cells of the table in benchmarks.md whose header begins like this."""
    text = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    lines = text[text.index(header) :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def race() -> None:
    with open(DOCS / "pictures" / "race.csv", encoding="utf-8") as file:
        (_, _, *methods), *rows = csv.reader(file)
    figure, axes = plt.subplots(
        2, 3, figsize=(10, 5.5), sharex=True, sharey=True, layout="constrained"
    )
    for ax, name in zip(axes.flat, dict.fromkeys(row[0] for row in rows), strict=True):
        levels, *times = np.array([row[1:] for row in rows if row[0] == name], float).T
        for method, seconds in zip(methods, times, strict=True):
            ax.plot(seconds, levels, ".-", label=method, linewidth=2.5 if method == "rkbs" else 1)
        ax.axvline(LONGEST_RUN, color="grey", linestyle="dotted", label="the peers' limit")
        ax.set(title=name, xscale="log", yscale="log")
        ax.set_yticks(TICKS, [f"{level:.0%}" for level in TICKS])
        ax.minorticks_off()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.supxlabel("seconds of one core")
    figure.supylabel("objective above the best known")
    figure.savefig(DOCS / "pictures" / "race.png", dpi=90)


def kernels() -> None:
    rows = [row for row in table("| inputs | atom | outputs |") if row[1]]
    labels = [f"{row[0]} inputs, {row[1]}, {row[2]} out, {row[3]} rows" for row in rows]
    figure, ax = plt.subplots(figsize=(9, 4.5), layout="constrained")
    for column, call, marker in ((6, "kernel", "o"), (8, "g and gradient", "s"), (10, "f(X)", "^")):
        ax.plot([float(row[column]) for row in rows], labels, marker, label=call)
    ax.axvline(1, color="grey")
    ax.set(xscale="log", xlabel="the fastest peer's time over ours: rkbs leads to the right of 1")
    ax.set_xticks([0.125, 0.25, 0.5, 1, 2, 4], ["1/8", "1/4", "1/2", "1", "2", "4"])
    ax.minorticks_off()
    ax.invert_yaxis()
    ax.legend()
    figure.savefig(DOCS / "pictures" / "kernels.png", dpi=90)


if __name__ == "__main__":
    race()
    kernels()
