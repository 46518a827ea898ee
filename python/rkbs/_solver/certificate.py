"""The check that the best dual must pass before its gap counts: a final search, or a proof.

A proof is a branch and bound in the core, which covers the parameters with boxes called cells.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._base.native import core
from .bound import Bound, Dual
from .effort import accuracy_for
from .history import relative_gap
from .iterate import Iterate
from .pool import Pool
from .problem import Problem

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class _Settings:
    # A check is tried once the gap is within this share of tol. The rest of tol leaves room for the
    # higher peaks that the check may find.
    aim: float = 0.83
    # Each failed final search lowers `aim` by this much, since it shows that more room is needed.
    aim_step: float = 0.08
    # `aim` falls no lower than this, since the allowance limits how small a gap the rounds can
    # reach.
    least_aim: float = 0.6
    # This share of tol is set aside for the peaks that a final search misses.
    allowance: float = 0.2
    # This share replaces `allowance` for atoms with two or more rectifier layers, whose peaks are
    # the most numerous.
    deep_allowance: float = 0.5
    # A final search restarts its count of starts when the highest peak rises by this share of tol.
    rise: float = 0.25
    # A check fails if it takes the gap above this share of tol. The rest of tol is kept for
    # rounding and for the function's final form.
    limit: float = 0.97
    # A cheap proof, which has a limited number of cells, bounds |g| by a level that is at most this
    # share of tol above the highest known peak.
    cheap_margin: float = 0.15
    # This share replaces `aim` if only a proof will do. It is lower, because a proof's time falls
    # steeply as its margin grows.
    proof_aim: float = 0.5

    # With one rectifier layer and up to this many inputs, a proof is tried first, since it is
    # quicker than a final search.
    cheap_inputs: int = 2
    # With one rectifier layer and up to this many inputs, a proof is also tried on a jagged dual
    # that has passed its final search. The proof then takes about as long as the search.
    jagged_inputs: int = 4
    # A cheap proof gives up after this many cells in any one region, beyond which a search is
    # quicker.
    cheap_cells: int = 20_000
    # The cutoff lies below the level to be proved by at most this share of the level. A proof gives
    # up at any value above the cutoff, since a peak so near the level would take too long to bound.
    cutoff_band: float = 0.05
    # `roundoff` allows for this many rounded operations in each term of a dual objective, besides
    # the rounding of their sum.
    operations: int = 100


_SETTINGS = _Settings()


class Proof(NamedTuple):
    """A dual whose |g| an exhaustive method has bounded by lam, and the lower bound it gives."""

    C: Array
    value: float


@dataclass(frozen=True, eq=False)
class Certificate:
    """The results of the checks so far, and the way to make the next check.

    If `cells` is positive, a check tries a proof with that limit on its cells. Once a proof has
    been undecided, the later checks are final searches. If `cells` is infinite, only a proof will
    do.
    """

    tol: float
    cells: float
    proof: Proof | None = None  # This is the proof with the highest lower bound so far.
    passed: Dual | None = None  # This is the last dual that passed a check.
    value: float = 0.0  # This is the lower bound that the last successful check gave.
    failures: int = 0  # This counts the final searches that failed.
    confirming: bool = False  # If true, a proof is tried on a jagged dual that passes a search.

    @classmethod
    def usual(cls, problem: Problem, tol: float) -> Self:
        """Returns the certificate of an ordinary solve, which tries a proof where one is cheap.

        A user's loss gets no proof by default, since its convexity cannot be proved.
        """
        space = problem.narrow
        shallow = space.rectified and space.widths == (1,)
        if not (space.core_space.provable and problem.loss.conjugate):
            return cls(tol, 0)
        if not space.widths:
            return cls(tol, _SETTINGS.cheap_cells)
        # A monotone space needs the proof for general networks, even if its atoms are shallow.
        if not shallow or space.monotone:
            return cls(tol, 0)
        if space.inputs <= _SETTINGS.cheap_inputs:
            return cls(tol, _SETTINGS.cheap_cells)
        return cls(tol, 0, confirming=space.inputs <= _SETTINGS.jagged_inputs)

    @property
    def requires_proof(self) -> bool:
        return self.cells == math.inf

    @property
    def aim(self) -> float:
        """The gap at which the next check is tried."""
        share = max(_SETTINGS.least_aim, _SETTINGS.aim - _SETTINGS.aim_step * self.failures)
        return self.tol * (_SETTINGS.proof_aim if self.requires_proof else share)

    def allowance(self, pool: Pool) -> float:
        """Returns the share by which to raise a height for missed peaks. A proof needs none."""
        share = _SETTINGS.deep_allowance if pool.is_deep_rectifier else _SETTINGS.allowance
        return 0.0 if self.cells else share * self.tol

    def covers(self, bound: Bound) -> bool:
        """Returns whether the bound's best dual has passed a check, and is unchanged since."""
        return self.passed is bound.best

    def check(
        self, bound: Bound, pool: Pool, iterate: Iterate, objective: float, budget: Budget
    ) -> tuple[Self, Bound, Pool]:
        """Checks the best dual by a proof or a final search, for a function with this objective.

        Any higher peak that the check finds lowers the bound and joins the pool.
        """
        if (
            self.covers(bound)
            and relative_gap(objective, self.value, iterate.gap_scale) <= self.tol
        ):
            return self, bound, pool
        if self.cells:
            margin = self._margin(bound, iterate, objective)
            proved, revised, pool = self.prove(bound, pool, iterate, margin, budget)
            decided = proved.covers(bound) or revised is not bound
            if decided or self.requires_proof or budget.expired:
                return proved, revised, pool
            searching = replace(self, cells=0)
            return searching, _allowing(bound, searching.allowance(pool)), pool
        room = 1 + self._margin(bound, iterate, objective)
        height = bound.best.height
        cutoff = bound.scaled_height * room / (1 + bound.allowance)
        bound, pool = final_search(bound, pool, iterate, self.tol, cutoff, budget)
        if budget.expired or bound.best.height > room * height:
            return replace(self, failures=self.failures + 1), bound, pool
        passed = replace(self, passed=bound.best, value=bound.value)
        if self.confirming and pool.jaggedness(bound.C, bound.problem.lam) > 1:
            return passed._confirmed(bound, pool, iterate, objective, budget)
        return passed, bound, pool

    def _margin(self, bound: Bound, iterate: Iterate, objective: float) -> float:
        """Returns the share by which the true highest peak may exceed the known one.

        That is as much as the tolerance allows, or less for a cheap proof.
        """
        spare = bound.margin(objective, iterate.gap_scale, _SETTINGS.limit * self.tol)
        cheap = self.cells and not self.requires_proof
        return min(spare, _SETTINGS.cheap_margin * self.tol) if cheap else spare

    def _confirmed(
        self, bound: Bound, pool: Pool, iterate: Iterate, objective: float, budget: Budget
    ) -> tuple[Self, Bound, Pool]:
        """Tries a cheap proof, since a search misses a narrow peak in about one solve of thirty.

        If the proof is undecided, the dual still counts as passed. If the proof finds a higher
        peak, the bound changes, and the certificate no longer covers it.
        """
        proving = replace(self, cells=_SETTINGS.cheap_cells)
        margin = proving._margin(bound, iterate, objective)
        proved, bound, pool = proving.prove(bound, pool, iterate, margin, budget)
        return replace(proved, cells=0), bound, pool

    def prove(
        self, bound: Bound, pool: Pool, iterate: Iterate, margin: float, budget: Budget
    ) -> tuple[Self, Bound, Pool]:
        """Tries to prove that no peak exceeds the highest known one by over the share `margin`."""
        problem, best = bound.problem, bound.best
        level = max(best.height * (1 + margin), 0.0 if problem.interpolates else problem.lam)
        cutoff = level - min((level - best.height) / 2, _SETTINGS.cutoff_band * level)
        cells = int(min(self.cells, 2**62))
        with budget.timing("proof"):
            space, control = problem.narrow.core_space, budget.control()
            verdict = core.decide(
                space, problem.X, problem.on_points(best.C), level, cutoff, cells, control
            )
        if verdict.proved:
            proof = _proof(replace(bound, best=bound.at_height(best, level)), iterate)
            proof = self.proof if self.proof and self.proof.value > proof.value else proof
            return replace(self, proof=proof, passed=best, value=proof.value), bound, pool
        if len(verdict.peaks):
            accuracy = accuracy_for(margin + _EPSILON)
            peaks, pool = pool.climb(bound.C, verdict.peaks, accuracy, budget)
            bound = bound.revised(peaks.thetas, budget)
        return self, bound, pool


def final_search(
    bound: Bound, pool: Pool, iterate: Iterate, tol: float, cutoff: float, budget: Budget
) -> tuple[Bound, Pool]:
    """Runs a final search on the best dual, and lowers the bound for the highest peak found.

    The search ends early if the dual function of `bound.C` has a peak above `cutoff`.
    """
    rise, accuracy = _SETTINGS.rise * tol, accuracy_for(tol)
    peaks, pool = pool.final_search(bound.C, iterate, accuracy, rise, cutoff, budget)
    return bound.revised(peaks.thetas[:1], budget), pool


def trivial_proof(iterate: Iterate) -> Proof:
    """Returns the zero dual, which proves the bound 0 because no loss is negative."""
    return Proof(np.zeros_like(iterate.C), 0.0)


def roundoff(C: Array, iterate: Iterate) -> float:
    """Returns an upper bound on the rounding error of the dual objective of C.

    It covers the rounding of each term and of their sum.
    """
    problem = iterate.problem
    intercept = problem.intercept_part(iterate.atoms)
    sizes = np.abs(problem.targets) + np.abs(iterate.Z) + np.abs(intercept)
    terms = float((np.abs(C) * sizes).sum()) + abs(iterate.objective)
    if problem.loss.logarithmic:
        terms += float(np.abs(C).sum())
    if problem.loss.labels:
        terms += problem.Y.shape[1] * float(problem.weights.sum())
    # C is orthogonal to the constant only up to rounding, which the targets' level magnifies.
    paired = C * problem.intercept_basis.constant[:, None] if problem.intercept_basis else C
    imbalance = np.abs([math.fsum(column) for column in paired.T.tolist()])
    error = _EPSILON * (C.size + _SETTINGS.operations) * terms
    error += float((imbalance * np.abs(problem.level)).sum())
    if problem.stack:  # An observation may be a small difference of the atoms' values.
        on_values = float((np.abs(C) * problem.stack.row_norms[:, None]).sum())
        error += _EPSILON * on_values * iterate.atoms.norm
    return error


def _proof(bound: Bound, iterate: Iterate) -> Proof:
    value = bound.value - roundoff(bound.C, iterate)
    return Proof(bound.C, value) if value > 0 else trivial_proof(iterate)


def _allowing(bound: Bound, allowance: float) -> Bound:
    best = bound.at_height(bound.best, bound.best.height * (1 + allowance))
    return replace(bound, best=best, allowance=allowance)
