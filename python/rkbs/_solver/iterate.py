"""The smooth surrogate problem that a round minimises, and an iterate of it."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._base.native import core
from .problem import Atoms, Problem

# This is about the relative rounding error of double precision.
_EPSILON = 1e-16
# An atom's typical value is this share of the norm of its output layer.
_ATOM_SIZE = 0.3

# The denominator of the relative gap is capped at about this many times the penalty, lam * norm. So
# a problem is solved more closely than its plain gap would ask only if its loss is over four fifths
# of its objective.
_PENALTIES_IN_SCALE = 5
# The cap also includes this share of the loss of typical rows, so that a constant function, which
# has no penalty, can converge too.
_LOSS_IN_SCALE = 1e-3


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The smooth objective loss(f(X)) + lam * norm(f), whose `lam` may differ from the problem's.

    If `proximal` is positive, `loss` is the augmented Lagrangian of the problem's loss. Its dual
    objective is then lower by proximal / 2 times the squared distance of the dual from a
    multiplier.
    """

    problem: Problem
    loss: core.Loss
    lam: float
    proximal: float = 0.0

    @classmethod
    def of(cls, problem: Problem, proximal: float = 1.0, multiplier: Array | None = None) -> Self:
        """Returns the surrogate at the problem's own lam. A smooth problem ignores `proximal`."""
        proximal = 0.0 if problem.is_smooth else proximal
        return cls(problem, problem.core_loss(multiplier, proximal), problem.lam, proximal)

    def refitted(self, atoms: Atoms, steps: int, tolerance: float, budget: Budget) -> Atoms:
        """Returns the atoms with the best coefficients and intercept, by projected Newton steps.

        cpp/rkbs/fit/refit.hpp explains `steps` and `tolerance`.
        """
        workspace = self.problem.workspace.native
        return Atoms(*workspace.refit(self._objective, atoms, steps, tolerance, budget.control()))

    def slid(self, atoms: Atoms, limits: core.Slide, budget: Budget) -> Atoms:
        """The atoms after a local descent in all their parameters."""
        workspace = self.problem.workspace.native
        return Atoms(*workspace.slide(self._objective, atoms, limits, budget.control()))

    @property
    def _objective(self) -> tuple[core.Loss, float, bool]:
        return self.loss, self.lam, self.problem.intercept

    def at(self, atoms: Atoms, budget: Budget) -> "Iterate":
        """Evaluates the surrogate at these atoms, and drops those whose coefficient is 0."""
        atoms = atoms.alive()
        Z = self.problem.predict(atoms, budget)
        return Iterate(self, atoms, Z, *self.loss.surrogate(Z))


@dataclass(frozen=True, eq=False)
class Iterate:
    """A function with its predictions Z, and the surrogate's loss and dual C at those predictions.

    C is minus the gradient of the surrogate's loss, unless a direct method or a linear program has
    supplied its own dual.
    """

    surrogate: Surrogate
    atoms: Atoms
    Z: Array
    loss: float
    C: Array

    @property
    def problem(self) -> Problem:
        return self.surrogate.problem

    @property
    def lam(self) -> float:
        return self.surrogate.lam

    @property
    def value(self) -> float:
        """The surrogate's objective, which the refit and the slide lower."""
        return self.loss + self.lam * self.atoms.norm

    @property
    def objective(self) -> float:
        """The objective of the problem itself, which for an interpolation is the norm alone."""
        return self.own_loss + self.problem.lam * self.atoms.norm

    @property
    def own_loss(self) -> float:
        """The problem's loss, in which the rows that must be met exactly count as 0."""
        return self.surrogate.loss.value(self.Z) if self.surrogate.proximal else self.loss

    @functools.cached_property
    def gap_scale(self) -> float:
        """A cap on the denominator of the relative gap, which is about a few times the penalty.

        Most of a loss can be beyond the fit's reach: the size of an outlier, the scatter among
        repeated rows, or a constant in a user's loss. None of these affects the penalty or the
        dual. A gap that is small beside the penalty says that the function is optimal for nearly
        this lam.
        """
        problem = self.problem
        if problem.interpolates:
            return math.inf
        typical_loss = problem.target_scale * float(np.abs(self.C[problem.loss_rows]).sum())
        if not (problem.loss.smooth or problem.loss.robust or problem.loss.labels):
            # This loss is a norm of all the residuals together, which the largest ones dominate.
            typical_loss = self.loss
        return _PENALTIES_IN_SCALE * problem.lam * self.atoms.norm + _LOSS_IN_SCALE * typical_loss

    @property
    def has_headroom(self) -> bool:
        """Whether lam is below the problem's, so that the dual can be feasible without scaling."""
        return self.lam < self.problem.lam

    @property
    def noise(self) -> float:
        """An estimate of the error in g that comes from rounding in the predictions."""
        size = _ATOM_SIZE * self.problem.narrow.core_space.layer_radius
        values = np.abs(self.Z).max() / self.problem.largest_response
        error = _EPSILON * (values + size * self.atoms.norm)
        proximal = self.surrogate.proximal
        curvature = 1 / proximal if proximal else self.problem.curvature(self.Z)
        return float(error * size * self.problem.sensitivity * curvature)

    def with_lam(self, lam: float) -> Self:
        return replace(self, surrogate=replace(self.surrogate, lam=lam))

    def augmented(self, proximal: float, multiplier: Array | None = None) -> "Iterate":
        """Returns this function under another augmented Lagrangian. The default multiplier is 0."""
        surrogate = replace(Surrogate.of(self.problem, proximal, multiplier), lam=self.lam)
        return Iterate(surrogate, self.atoms, self.Z, *surrogate.loss.surrogate(self.Z))
