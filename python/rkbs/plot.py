"""Pictures of solves, paths and functions. Each function draws on `ax`, or on a new figure."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ._base import checks
from ._model.expansion import Expansion
from .solution import Solution

_POINTS = 600, 150  # along each input, for one and for two


def convergence(solution: Solution, ax: Axes | None = None) -> Axes:
    """The gap against time, and how far the objective was from its final value."""
    ax = _axes(ax)
    rounds = [entry for entry in solution.history if np.isfinite(entry.objective)]
    seconds = np.array([entry.seconds for entry in solution.history])
    final = solution.objective or 1.0
    shortfall = [1 - entry.dual_objective / final for entry in solution.history]
    excess = np.array([entry.objective / final - 1 for entry in rounds])
    ax.plot(seconds, np.maximum(shortfall, 1e-16), ".-", label="estimated lower bound, below")
    times = np.array([entry.seconds for entry in rounds])
    ax.plot(times[excess > 0], excess[excess > 0], ".-", label="objective, above")
    ax.set(xlabel="seconds", ylabel="relative distance from the final objective", yscale="log")
    ax.set_title(f"{solution.status}: {solution._certainty} gap {solution.gap:.2g}")
    ax.legend()
    return ax


def path(source: Sequence[Solution] | Any, ax: Axes | None = None) -> Axes:
    """The norm and the atoms along `rkbs.path`, or a fitted estimator's cross-validation curves."""
    ax = _axes(ax)
    ax.set(xlabel="lam", xscale="log")
    ax.xaxis.set_inverted(True)
    if not isinstance(source, Sequence):
        return _validation(source, ax)
    lams = [solution._problem.lam for solution in source]
    ax.plot(lams, [solution.function.total_variation for solution in source], "C0.-")
    ax.set_ylabel("norm", color="C0")
    twin = ax.twinx()
    twin.plot(lams, [len(solution.function.thetas) for solution in source], "C1.:")
    twin.set_ylabel("atoms", color="C1")
    return ax


def function(
    f: Expansion, X: ArrayLike, Y: ArrayLike | None = None, output: int = 0, ax: Axes | None = None
) -> Axes:
    """One output of f over the range of X, which has one or two columns, with the data on top."""
    if f.space.inputs > 2:
        raise ValueError(f"f must have one or two inputs to be drawn, got {f.space.inputs}.")
    X = checks.table("X", X, f.space.inputs)
    output = checks.integer("output", output, 0, f.space.outputs - 1)
    y = None if Y is None else checks.table("Y", Y, f.space.outputs)[:, output]
    margin = 0.05 * np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1.0)
    axes = np.linspace(X.min(axis=0) - margin, X.max(axis=0) + margin, _POINTS[X.shape[1] - 1]).T
    grid = np.stack(np.meshgrid(*axes), axis=-1)
    values = f(grid.reshape(-1, X.shape[1])).reshape(*grid.shape[:-1], -1)[..., output]
    ax = _axes(ax)
    if X.shape[1] == 1:
        ax.plot(axes[0], values)
        if y is not None:
            ax.plot(X[:, 0], y, "k.")
        ax.set(xlabel="x", ylabel="f(x)")
        return ax
    filled = ax.contourf(*axes, values, levels=20)
    ax.figure.colorbar(filled, ax=ax, label="f(x)")
    colours: dict[str, Any] = {"c": "white"} if y is None else {"c": y, "norm": filled.norm}
    ax.scatter(X[:, 0], X[:, 1], s=18, edgecolors="black", linewidths=0.5, **colours)
    ax.set(xlabel="input 1", ylabel="input 2")
    return ax


def _validation(estimator: Any, ax: Axes) -> Axes:
    results = getattr(estimator, "cv_results_", None)
    if not results:
        raise ValueError("Pass the list that rkbs.path returns, or a cross-validated estimator.")
    for candidate in np.unique(results["candidate"]):
        rows = results["candidate"] == candidate
        label = f"{results['activation'][rows][0]}, scale {results['scale'][rows][0]:g}"
        label += ", weighted inputs" if results["weighted_inputs"][rows][0] else ""
        ax.plot(results["lam"][rows], results["mean_loss"][rows], ".-", label=label)
    best = estimator.best_index_
    ax.plot(results["lam"][best], results["mean_loss"][best], "k*", markersize=12, label="chosen")
    ax.set(ylabel="mean loss on held-out rows", yscale="log")
    ax.legend()
    return ax


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax
