"""Pictures of what a model predicts, in the data's own units."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._base import checks
from .._base.checks import Array
from .._tabular import frames
from ._sources import columns_of, final_step, like, new_axes, predictions

_POINTS = 600, 150  # The number of grid points along each input, for one input and for two.
# How far the picture extends beyond the data at each end, as a share of their range.
_MARGIN = 0.05


def function(
    f: Any, X: Any, Y: ArrayLike | None = None, output: int = 0, ax: Axes | None = None
) -> Axes:
    """Draws one output of a model over the range of one or two inputs, with the data on top.

    One input gives a curve, and two give filled contours. For more inputs, use `effects`.

    Args:
        f: A function, a fitted estimator or a `Pipeline`. The outputs of a classifier are the
            probabilities of its classes.
        X: A frame or an array with one or two columns of numbers. The picture covers their range,
            and 5% more at each end.
        Y: The targets of the rows of `X`, with a column for each output, or a vector for one
            output. For a classifier they may be its labels, which count as 1 for the class that is
            drawn and 0 for the others. They are drawn as points beside a curve, and as the colours
            of the points on contours.
        output: The position of the output to draw, from 0.
        ax: The Matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Raises:
        ValueError: If `X` has over two columns or one that is not numeric, `output` is out of
            range, or `Y` does not have a column for each output.

    Examples:
        >>> X, y = np.array([-1.0, 0.0, 1.0]), np.array([1.0, 0.0, 1.0])
        >>> f = rkbs.interpolate(rkbs.Space(1), X, y).function
        >>> rkbs.plot.function(f, X, y).get_ylabel()
        'f(x)'
    """
    X = frames.as_table(X)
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
    y = None if Y is None else _targets(f, Y, table.shape[1])[:, output]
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


def _targets(model: Any, Y: ArrayLike, outputs: int) -> Array:
    """Y with a column for each output. A classifier's labels become indicators of its classes."""
    classes = getattr(final_step(model), "classes_", None)
    if classes is not None and np.ndim(Y) == 1:
        Y = np.asarray(Y)[:, None] == classes
    return checks.table("Y", Y, outputs)
