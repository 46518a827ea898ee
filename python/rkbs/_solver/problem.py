"""A checked learning problem, and the atoms that make up a function for it."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.budget import Budget
from .._base.checks import Array
from .._base.native import core
from .._losses import Equality, Limits, Loss, has_ceiling, has_floor
from .._space.kernel import Kernel
from .._space.space import Space, kernel_of
from .._space.workspace import Workspace
from .intercepts import InterceptBasis
from .stack import Stack
from .targets import (
    allowed_misses,
    constraint_tolerances,
    interpolation_tolerances,
    typical_deviation,
)


class Atoms(NamedTuple):
    """A function in the space of `Problem.narrow`, as the solver holds it.

    No coefficient is negative, since an atom's sign is in the output layer of its theta.
    """

    thetas: Array
    coefficients: Array
    # The intercept has a coefficient for each unpenalised function and output. The output varies
    # fastest.
    intercept: Array

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Atoms:
        return Atoms(self.thetas[rows], self.coefficients[rows], self.intercept)

    def alive(self) -> Atoms:
        """Returns the function without the atoms whose coefficient is 0."""
        return self.take(self.coefficients > 0)

    @property
    def norm(self) -> float:
        return float(self.coefficients.sum())

    def offered(self, thetas: Array) -> Atoms:
        """Returns an equal function that also has these thetas, as atoms with the coefficient 0."""
        coefficients = np.concatenate([self.coefficients, np.zeros(len(thetas))])
        return Atoms(np.concatenate([self.thetas, thetas]), coefficients, self.intercept)


@dataclass(frozen=True, eq=False)
class Problem:
    """The problem of minimising loss(observations of f, Y) + lam * norm(f).

    Interpolation is the loss `Equality` with lam = 1.

    Y and `weights` have a row for each observation that matters, followed by the rows of any
    constraints. Y is not quite the user's: the observations of the constant `level` have been
    subtracted from it, and its outliers may be winsorised.
    """

    space: Space
    workspace: Workspace
    Y: Array
    weights: Array
    loss: Loss
    lam: float
    intercept: bool
    given_X: Array  # A result's dual function is a sum over these points.
    rows: NDArray[np.intp]  # Each observation has this row number in the user's Y.
    vector: bool  # This is true if the user's Y, and so f(X), has one axis.
    # This constant was subtracted from the targets, and is added back to a result's intercept.
    level: Array | float = 0.0
    unwinsorised: Array | None = None  # This is Y before its outliers were moved, if any were.
    # If the problem is reduced to the span of the rows, `self.X @ basis` has the original inputs.
    basis: Array | None = None
    # The user's offset is added to the predictions. It is None for a loss of the residual, where it
    # has been subtracted from Y instead.
    offset: Array | None = None
    # If there are constraints, this says from which side each holds, coded as in `Loss.sides_for`.
    constraint_sides: Array | None = None
    # The stack is None if each observation is simply the value of f at its own point.
    stack: Stack | None = None
    # The basis is None unless the intercept is linear or is observed through a stack.
    intercept_basis: InterceptBasis | None = None

    @property
    def X(self) -> Array:
        return self.workspace.X

    @property
    def narrow(self) -> Kernel:
        """The kernel of the space that is searched, which may have fewer units than the user's."""
        return self.workspace.kernel

    def within(self, kernel: Kernel) -> Problem:
        """Returns the problem with this kernel as the one that is searched."""
        return replace(self, workspace=replace(self.workspace, kernel=kernel))

    def detached(self) -> Problem:
        """A copy that shares no workspace with this one, for a result or for another solve."""
        return replace(self, workspace=self.workspace.fresh())

    @property
    def wide(self) -> Kernel:
        """The kernel of the user's space, in which results are given."""
        return kernel_of(self.space)

    @property
    def interpolates(self) -> bool:
        return isinstance(self.loss, Equality)

    @property
    def is_plain(self) -> bool:
        """Whether the problem has no operator, constraint, offset or linear intercept."""
        return self.stack is None and self.intercept_basis is None and self.offset is None

    @property
    def is_smooth(self) -> bool:
        return self.loss.smooth and self.constraint_sides is None

    @property
    def is_constrained(self) -> bool:
        """Whether some rows must be met exactly."""
        return self.interpolates or self.constraint_sides is not None

    @property
    def loss_rows(self) -> slice:
        """The rows that the loss sees."""
        constraint_rows = 0 if self.constraint_sides is None else len(self.constraint_sides)
        return slice(len(self.Y) - constraint_rows)

    @property
    def exact(self) -> slice:
        """The rows that must be met exactly."""
        return slice(0 if self.interpolates else self.loss_rows.stop, None)

    def core_loss(self, multiplier: Array | None = None, proximal: float = 0.0) -> core.Loss:
        """Returns the loss and the constraints as one loss of the core.

        A positive proximal parameter replaces each part that is not smooth by its augmented
        Lagrangian, which smooths its corners.
        """
        multiplier = np.zeros_like(self.Y) if multiplier is None else multiplier

        def on(rows: slice, loss: Loss) -> core.Loss:
            Y, weights = self.Y[rows], self.weights[rows]
            own_proximal = 0.0 if loss.smooth else proximal
            return loss.core_loss(Y, weights, self.vector, multiplier[rows], own_proximal)

        loss, count = on(self.loss_rows, self.loss), self.loss_rows.stop
        if self.offset is not None:
            loss = loss.shifted(self.offset)
        if self.constraint_sides is not None:
            loss = loss.stacked(count, on(slice(count, None), Limits(self.constraint_sides)))
        return loss

    def curvature(self, Z: Array) -> float:
        """About the largest second derivative of a smooth loss, near these predictions."""
        return self.loss.curvature(Z[self.loss_rows] + self.offset_or_zero)

    def predict(self, atoms: Atoms, budget: Budget) -> Array:
        return self.workspace.native.predict(atoms, budget.control())

    def observe_atoms(self, thetas: Array, budget: Budget) -> Array:
        """A row for each atom, with its predictions in the order of Y's entries."""
        values = np.empty((len(thetas), self.Y.size))
        self.workspace.native.observe_atoms(thetas, values, budget.control())
        return values

    @property
    def unpenalised(self) -> Array:
        """A column of observations for each function that a free intercept may add."""
        if self.intercept_basis:
            return self.intercept_basis.design
        return np.ones((len(self.Y), int(self.intercept)))

    def intercept_part(self, atoms: Atoms) -> Array:
        """Returns what the intercept adds to the predictions, in a shape that broadcasts to Y's."""
        if not self.intercept_basis:
            return atoms.intercept
        coordinates = atoms.intercept.reshape(-1, self.space.outputs)
        return np.einsum("ja,ak->jk", self.intercept_basis.design, coordinates)

    @functools.cached_property
    def sides(self) -> Array:
        """For each entry of Y, the side on which a miss counts, coded as in `Loss.sides_for`."""
        own = self.loss.sides_for(self.Y[self.loss_rows])
        return own if self.constraint_sides is None else np.vstack([own, self.constraint_sides])

    @functools.cached_property
    def targets(self) -> Array:
        """Y less any offset. A loss with a corner has its corner at these predictions."""
        targets = self.Y.copy()
        targets[self.loss_rows] -= self.offset_or_zero
        return targets

    def residual(self, Z: Array | float) -> Array:
        """The targets minus Z, or zero where an inequality holds."""
        R = self.targets - Z
        counts = np.where(R > 0, has_floor(self.sides), has_ceiling(self.sides))
        return np.where(counts, R, 0.0)

    def misses(self, Z: Array | float) -> Array:
        """The constraint violations: the residual of the rows that must be met exactly."""
        return self.residual(Z)[self.exact]

    def fits(self, Z: Array) -> bool:
        """Whether all violations are within half the tolerance, which leaves room for rounding."""
        return bool((np.abs(self.misses(Z)) <= self.allowed_misses / 2).all())

    @functools.cached_property
    def allowed_misses(self) -> Array:
        """The feasibility tolerance of the rows that must be met exactly."""
        if not self.stack:
            return allowed_misses(self.Y, self.level)
        needed, outputs = self.residual(0.0), range(self.Y.shape[1])
        if self.interpolates:
            return interpolation_tolerances(self.stack, needed, self.level, self.loss_rows)
        typical = np.array([self._scale_of(self.Y[:, [k]]) for k in outputs])
        typical = typical.clip(max=self.target_scale)
        return constraint_tolerances(self.stack, needed, self.level, typical)[self.exact]

    @functools.cached_property
    def target_scale(self) -> float:
        """A typical size for a change of the predictions."""
        return self._scale_of(self.Y)

    def _scale_of(self, Y: Array) -> float:
        """Returns the typical deviation of Y, or 1 if f is a unitless score or logarithm."""
        if self.loss.labels or self.loss.logarithmic:
            return 1.0
        return typical_deviation(Y[self.loss_rows])

    @functools.cached_property
    def largest_response(self) -> float:
        """About the largest observation of a smooth function of size 1."""
        return float(self.stack.responses.max() or 1.0) if self.stack else 1.0

    @functools.cached_property
    def sensitivity(self) -> float:
        """How far g moves under independent errors of size 1 in f's values, at a curvature of 1."""
        rows = self.weights * (self.stack.row_norms * self.stack.responses if self.stack else 1.0)
        return math.sqrt(np.square(rows).sum())

    def on_points(self, C: Array) -> Array:
        """Converts a dual to one row for each point, which the search and the proofs expect."""
        return self.workspace.native.on_points(C) if self.stack else C

    def price(self, C: Array, thetas: Array, budget: Budget) -> Array:
        """Returns the value at each theta of the dual function g of C."""
        return self.workspace.native.price(self.on_points(C), thetas, budget.control())

    def align(self, C: Array, thetas: Array, budget: Budget) -> tuple[Array, Array]:
        """Returns the thetas with the output layers that maximise g for C, and g at each."""
        return self.workspace.native.align(self.on_points(C), thetas, budget.control())

    def estimated_heights(self, C: Array, thetas: Array, budget: Budget) -> Array:
        """Returns the values of g that `align` would, but faster and less precisely.

        The values that could be the highest are in double precision, and the others in single.
        """
        return self.workspace.native.estimated_heights(self.on_points(C), thetas, budget.control())

    def leaders(self, thetas: Array, radius: float, budget: Budget) -> NDArray[np.intp]:
        """Groups thetas whose values on the data are within the relative distance `radius`.

        Returns, for each theta, the index of the first theta of its group.
        """
        return self.workspace.native.leaders(thetas, radius, budget.control())

    def distinct(self, thetas: Array, radius: float, budget: Budget) -> Array:
        """Returns the first theta of each group that is nearly equal on the data.

        This avoids NumPy's plain `unique`, which can abort the process if a daemon thread is
        running it when the interpreter exits.
        """
        return thetas[self.leaders(thetas, radius, budget) == np.arange(len(thetas))]

    @property
    def offset_or_zero(self) -> Array | float:
        return 0.0 if self.offset is None else self.offset
