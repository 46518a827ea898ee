"""A checked learning problem, and a point of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks as checks
from ._checks import Array
from ._convert import narrowed
from ._native import core
from ._resources import Resources
from .expansion import Expansion
from .losses import Equality, Loss
from .space import Space

RESIDUAL = 1e-8  # the most that an interpolant misses by, as a share of max|Y|


class Atoms(NamedTuple):
    """A function in the narrow space. Coefficients are positive: signs are in the thetas."""

    thetas: Array
    coefficients: Array
    intercept: Array

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Atoms:
        return Atoms(self.thetas[rows], self.coefficients[rows], self.intercept)

    def alive(self) -> Atoms:
        return self.take(self.coefficients > 0)

    @classmethod
    def signed(cls, space: Space, thetas: Array, coefficients: Array, intercept: Array) -> Atoms:
        """From thetas of the full space and coefficients of either sign."""
        return cls(*narrowed(space, thetas, coefficients), intercept).alive()

    def offered(self, thetas: Array) -> Atoms:
        """The same function, with more atoms at zero."""
        coefficients = np.concatenate([self.coefficients, np.zeros(len(thetas))])
        return Atoms(np.concatenate([self.thetas, thetas]), coefficients, self.intercept)


@dataclass(frozen=True, eq=False)
class Problem:
    """loss(f(X), Y) + lam * norm(f). Interpolation is the loss `Equality` with lam = 1.

    X, Y and weights hold the rows that matter, which are `rows` of the user's `given_X`.
    """

    space: Space
    narrow: Space  # where the atoms are looked for
    X: Array
    Y: Array
    weights: Array
    loss: Loss
    lam: float
    intercept: bool
    given_X: Array
    rows: NDArray[np.intp]
    vector: bool  # whether the user's Y, and so f(X), has one axis

    @classmethod
    def checked(
        cls,
        space: Space,
        X: ArrayLike,
        Y: ArrayLike,
        loss: Loss,
        lam: float,
        intercept: bool,
        sample_weight: ArrayLike | None = None,
    ) -> Problem:
        if not isinstance(space, Space):
            raise ValueError(f"space must be an rkbs.Space, got a {type(space).__name__}.")
        X = checks.frozen(checks.table("X", X, space.inputs, checks.LARGEST_FEATURE))
        given_Y = checks.real_array("Y", Y)
        Y = loss._targets(given_Y, space.outputs)
        checks.same_rows("Y", Y, X)
        if 0 < np.abs(Y).max() < 1 / checks.LARGEST_VALUE:
            raise ValueError("Y is so small that its square would underflow. Rescale it.")
        weights = checks.row_weights(sample_weight, len(X))
        rows = _distinct_rows(X, Y) if isinstance(loss, Equality) else np.flatnonzero(weights)
        if intercept:
            loss._check_intercept(Y[rows])
        vector = given_Y.ndim == 1 and space.outputs == 1
        kept = X if len(rows) == len(X) else X[rows]
        return cls(
            space,
            space._narrow,
            kept,
            Y[rows],
            weights[rows],
            loss,
            lam,
            bool(intercept),
            X,
            rows,
            vector,
        )

    @property
    def interpolates(self) -> bool:
        return isinstance(self.loss, Equality)

    def core_loss(self) -> Any:
        return self.loss._core(self.Y, self.weights, self.vector)

    def predict(self, atoms: Atoms, resources: Resources) -> Array:
        return core.Expansion(self.narrow._core, *atoms).values(self.X, resources.control())

    def fits(self, Z: Array) -> bool:
        """Whether these predictions interpolate, with room for another order of summation."""
        return bool(np.abs(Z - self.Y).max() <= RESIDUAL / 2 * np.abs(self.Y).max())

    def price(self, C: Array, thetas: Array, resources: Resources) -> Array:
        """g at each theta."""
        return core.dual_values(self.narrow._core, self.X, C, thetas, resources.control())

    def align(self, C: Array, thetas: Array, resources: Resources) -> tuple[Array, Array]:
        """The thetas with the output layers that are best for C, and g at those."""
        aligned = thetas.copy()
        return aligned, core.align_outputs(
            self.narrow._core, self.X, C, aligned, resources.control()
        )

    def atoms(self, start: Expansion | None) -> Atoms:
        """The function to start from, by default a constant."""
        if start is None:
            return Atoms(self.narrow._no_atoms, np.zeros(0), np.median(self.Y, 0) * self.intercept)
        if not isinstance(start, Expansion):
            raise ValueError(
                f"start must be an Expansion, such as solution.function, got {type(start)}."
            )
        if start._scaled:
            raise ValueError(
                "start scales its inputs or outputs, as an estimator's function does. Pass "
                "Expansion(f.space, f.thetas, f.coefficients), and scale the data as f does."
            )
        start = start.embed(self.space)
        intercept = start.intercept * self.intercept
        return Atoms.signed(self.space, start.thetas, start.coefficients, intercept)

    def function(self, atoms: Atoms) -> Expansion:
        thetas = self.space._widened(atoms.thetas)
        return Expansion(
            self.space, thetas, atoms.coefficients, atoms.intercept, vector=self.vector
        )

    def given_shape(self, C: Array) -> Array:
        """A dual in the shape of the user's Y, with zeros for the rows that were left out."""
        full = np.zeros((len(self.given_X), self.space.outputs))
        full[self.rows] = C
        return checks.frozen(full[:, 0] if self.vector else full)


def _distinct_rows(X: Array, Y: Array) -> NDArray[np.intp]:
    """The first of each set of equal rows of X, whose targets must agree."""
    _, first, group = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    leader = first[group.ravel()]
    clashes = np.flatnonzero(np.abs(Y - Y[leader]).max(axis=1) > RESIDUAL / 4 * np.abs(Y).max())
    if len(clashes):
        pairs = ", ".join(f"{leader[row]} and {row}" for row in clashes[:5])
        more = f" (and {len(clashes) - 5} more pairs)" if len(clashes) > 5 else ""
        raise ValueError(
            f"X has equal rows whose targets in Y differ: rows {pairs}{more}. No function "
            "interpolates them. Use rkbs.regularize, or average their targets."
        )
    return np.sort(first)
