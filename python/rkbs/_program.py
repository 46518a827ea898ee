"""A piecewise-linear problem over a fixed set of atoms, as a dense linear program."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._checks import Array
from ._native import core
from ._problem import Atoms, Problem
from ._resources import Resources
from .losses import Maximum

_LEAST_PIVOT = 1e-5  # of a first basis: smaller ones magnify rounding until HiGHS would pivot on it


class Vertex(NamedTuple):
    """An optimum over all the atoms that were given, and its dual C."""

    atoms: Atoms
    C: Array


class Tableau(NamedTuple):
    """The equations [columns^T I] x = target, in which `variables` names the entries of x."""

    columns: Array
    target: Array
    variables: NDArray[np.intp]


class Program:
    """Atoms, intercept and residual sum to Y. They are the variables, in that order.

    `costs` has a row for the variables' positive parts and one for their negative parts, and is
    infinite for a part that is not allowed. `largest` is the cost of the largest residual, if any.
    HiGHS's tolerances are absolute, so Y, each atom's column and the costs are scaled to about 1.
    """

    def __init__(
        self, problem: Problem, start: Atoms, penalty: float, resources: Resources
    ) -> None:
        self.problem, self.start, self.resources = problem, start, resources
        (m, t), n = problem.Y.shape, len(start.thetas)
        values = np.empty((n, m * t))
        core.kernel(problem.narrow._core, problem.X, start.thetas, values, resources.control())
        sizes = np.abs(values).max(axis=1, initial=0.0)
        self.typical = float(sizes.max(initial=0.0)) or 1.0
        self.sizes = np.maximum(sizes, 1e-9 * self.typical)
        self.unit = float(np.abs(problem.Y).max()) or 1.0
        constants = np.tile(np.eye(t)[: t * problem.intercept], m)
        columns = np.concatenate([values / self.sizes[:, None], constants])
        self.plain = Tableau(
            columns, problem.Y.ravel() / self.unit, np.arange(len(columns) + m * t)
        )

        price = self.typical / problem.lam
        self.largest = price if isinstance(problem.loss, Maximum) else 0.0
        over, under = np.array((penalty, penalty) if problem.interpolates else problem.loss._slopes)
        weights = np.repeat(problem.weights, t) * (price - self.largest)
        self.costs = np.hstack(
            [
                np.outer([1.0, np.inf], self.typical / self.sizes),
                np.zeros((2, len(constants))),
                np.outer([under, over], weights),
            ]
        )

    @property
    def reducible(self) -> bool:
        """Whether the atoms in use, with residuals for the other rows, make a first basis."""
        has_residuals = np.isfinite(self.costs[0]).all()
        return bool(has_residuals and not self.largest and self.start.coefficients.any())

    def reduced(self) -> Tableau:
        """The same equations with the intercept and the atoms in use as columns of I.

        HiGHS then starts from them without a factorisation. Its own is a sparse one, which on
        dense columns takes ten times as long as this and all of its pivots together.
        """
        columns, target, variables = self.plain
        coefficients = self.start.coefficients
        used = np.argsort(-coefficients, kind="stable")[: np.count_nonzero(coefficients)]
        entering = np.concatenate([np.arange(len(coefficients), len(columns)), used])
        system, equations = self._exchanged(columns, target, entering, _LEAST_PIVOT)
        entered, left = entering[equations >= 0], len(columns) + equations[equations >= 0]
        variables = variables.copy()
        variables[entered], variables[left] = left, entered
        return Tableau(system[:-1], system[-1], variables)

    def vertex(self, tableau: Tableau, primal: Array, dual: Array) -> Vertex:
        """From a solution of `tableau`'s equations, and their multipliers."""
        problem, n, count = self.problem, len(self.sizes), len(tableau.columns)
        order = np.argsort(tableau.variables)
        x, residual = np.split(primal[order], [count])
        if problem.interpolates and np.abs(residual).sum() < 1e-6:
            self._refine(x)
        x = x * self.unit
        intercept = x[n:] if problem.intercept else np.zeros(problem.space.outputs)
        prices = np.concatenate([np.einsum("ij,j", tableau.columns, dual), dual])
        C = prices[order[count:]].reshape(problem.Y.shape) * (problem.lam / self.typical)
        return Vertex(Atoms(self.start.thetas, x[:n] / self.sizes, intercept), C)

    def _refine(self, x: Array) -> None:
        """Corrects an interpolant in place, since HiGHS's residual is only within its tolerance."""
        used = np.flatnonzero(x)
        columns = self.plain.columns[used]
        miss = self.plain.target - np.einsum("i,ij", x[used], columns)
        if np.abs(miss).max() > 1e-11:
            system, equations = self._exchanged(columns, miss, np.arange(len(used)), 1e-14)
            x[used] += np.where(equations >= 0, system[-1, equations], 0.0)

    def _exchanged(
        self, columns: Array, target: Array, entering: NDArray[np.intp], least: float
    ) -> tuple[Array, NDArray[np.intp]]:
        system = np.vstack([columns, target])
        return core.exchange(system, entering, least, self.resources.control())
