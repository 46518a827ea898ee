"""Pictures of what a model predicts, in the data's own units."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from .._base import checks
from ._sources import (
    columns_of,
    final_step,
    like,
    new_axes,
    predictions,
    sampled,
    settings_of,
    varied,
    verbatim,
)

_POINTS = 600, 150  # along each input, for one and for two
_MARGIN = 0.05  # of the range, beyond the data
_ROWS = 100  # that an effect is averaged over: enough for its shape
_PANELS, _ACROSS = 6, 3  # by default, which is legible on a page
_RANKED = 60  # columns, at most, are compared in full: with more, on fewer rows


def function(
    f: Any, X: Any, Y: ArrayLike | None = None, output: int = 0, ax: Axes | None = None
) -> Axes:
    """One output over the range of X, which has one or two columns, with the data on top.

    `f` is a function, a fitted estimator or a Pipeline.
    """
    names, columns = columns_of(X)
    if len(columns) > 2 or any(column.dtype.kind not in "biuf" for column in columns):
        raise ValueError("X must have one or two columns of numbers. Otherwise draw `effects`.")
    points = np.column_stack(columns).astype(float)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = _MARGIN * np.where(high > low, high - low, 1.0)
    axes = np.linspace(low - margin, high + margin, _POINTS[len(columns) - 1]).T
    grid = np.meshgrid(*axes)
    table = predictions(f, like(X, [each.ravel() for each in grid]))
    output = checks.integer("output", output, 0, table.shape[1] - 1)
    values = table[:, output].reshape(grid[0].shape)
    y = None if Y is None else checks.table("Y", Y, table.shape[1])[:, output]
    ax = ax or new_axes()
    if len(columns) == 1:
        ax.plot(axes[0], values)
        if y is not None:
            ax.plot(points[:, 0], y, "k.")
        ax.set(xlabel=names[0], ylabel="f(x)")
        return ax
    filled = ax.contourf(*axes, values, levels=20)
    ax.figure.colorbar(filled, ax=ax, label="f(x)")
    colours: dict[str, Any] = {"c": "white"} if y is None else {"c": y, "norm": filled.norm}
    ax.scatter(points[:, 0], points[:, 1], s=18, edgecolors="black", linewidths=0.5, **colours)
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


def effects(
    model: Any, X: Any, columns: Sequence[str | int] | None = None, ax: Any = None
) -> list[Axes]:
    """How the prediction changes with each column, averaged over the rows of X.

    `model` is a function, a fitted estimator or a Pipeline, and a classifier shows its
    probabilities. By default the columns are the six that move the prediction most. `ax` has
    axes for each. Returns the axes.
    """
    names = columns_of(X)[0]
    chosen = (
        _strongest(model, X, _PANELS if ax is None else np.size(ax))
        if columns is None
        else _positions(X, columns)
    )
    if ax is None:
        shape = math.ceil(len(chosen) / _ACROSS), min(len(chosen), _ACROSS)
        size = 3.6 * shape[1], 2.9 * shape[0]
        figure = plt.figure(figsize=size, layout="constrained")
        first = figure.add_subplot(*shape, 1)
        ax = [
            first,
            *(figure.add_subplot(*shape, n + 1, sharey=first) for n in range(1, len(chosen))),
        ]
    panels, rows = list(np.ravel(ax)), sampled(X, _ROWS)
    if len(panels) < len(chosen):
        raise ValueError(f"ax has {len(panels)} axes, for {len(chosen)} columns.")
    classes = getattr(final_step(model), "classes_", None)
    for panel, j in zip(panels, chosen, strict=False):
        sources, places = settings_of(X, j)
        table = predictions(
            model, varied(X, j, np.tile(rows, len(sources)), np.repeat(sources, len(rows)))
        )
        means = table.reshape(len(sources), len(rows), -1).mean(axis=1)
        labels = [f"output {k}" for k in range(means.shape[1])] if classes is None else classes
        _draw(panel, places, means, [verbatim(str(label)) for label in labels])
        panel.set(xlabel=names[j], ylabel="prediction" if classes is None else "probability")
    if len(panels[0].lines) > 1:
        panels[0].legend(panels[0].lines, [verbatim(str(label)) for label in labels])
    return panels[: len(chosen)]


def _draw(ax: Axes, places: Any, means: NDArray[np.float64], labels: list[str]) -> None:
    levels = isinstance(places, list)
    for curve, label in zip(means.T, labels, strict=True):
        ax.plot(
            np.arange(len(places)) if levels else places, curve, "o" if levels else "-", label=label
        )
    if levels:
        ax.set_xticks(range(len(places)), map(verbatim, places), rotation=30, ha="right")
    elif places.dtype.kind == "M":
        locator = matplotlib.dates.AutoDateLocator(maxticks=7)
        ax.xaxis.set(
            major_locator=locator, major_formatter=matplotlib.dates.ConciseDateFormatter(locator)
        )


def _strongest(model: Any, X: Any, count: int) -> list[int]:
    width = len(columns_of(X)[0])
    rows = sampled(X, max(_ROWS // 5, _ROWS * _RANKED // max(width, _RANKED)))
    before = predictions(model, varied(X, 0, rows, rows))
    moves = [
        np.square(predictions(model, varied(X, j, rows, np.roll(rows, 1))) - before).sum()
        for j in range(width)
    ]
    return np.argsort(np.negative(moves), kind="stable")[:count].tolist()


def _positions(X: Any, columns: Sequence[str | int]) -> list[int]:
    names = columns_of(X)[0]
    places: dict[Any, int] = {j: j for j in range(len(names))} | {n: j for j, n in enumerate(names)}
    keys = [verbatim(key) if isinstance(key, str) else key for key in columns]
    if not keys or any(key not in places for key in keys):
        raise ValueError(f"columns must list names or positions of X's columns, got {columns!r}.")
    return [places[key] for key in keys]
