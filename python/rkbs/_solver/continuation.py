"""Continuation methods, which lead from an easy surrogate to the real problem.

A solve chooses one of them. A smooth loss is approached through a falling lam. Any other loss,
interpolation included, is approached through an augmented Lagrangian with a falling proximal
parameter. If that parameter can fall no further in double precision and the loss is piecewise
linear, column generation takes over. `constrained.py` combines the first two methods for
constraints beside a loss.

A surrogate's *bias* is the share of the objective by which it differs from the real problem. The
*aim* is the gap that the rounds try to reach, which is somewhat below tol.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

from .._base.budget import Budget
from .._space.search import Peaks
from . import finish, output_layers
from .bound import Bound
from .effort import FALL, Effort, Pace
from .history import relative_gap
from .incumbent import Incumbent
from .iterate import Iterate
from .pool import Pool
from .steps import refit


@dataclass(frozen=True)
class _Settings:
    # A surrogate is solved well enough once no peak is above lam * (1 + readiness * bias).
    readiness: float = 5
    # A surrogate also counts as solved if a round's relative gain is below this share of the aim,
    # since the steps are then held up by rounding.
    least_gain: float = 1e-4
    # Where scaling a dual costs too much, the rounds use lam / (1 + headroom * aim). The peaks then
    # have as much room below the problem's lam as in any other solve, and the bound loses at most
    # half of the aim.
    headroom: float = 2
    # The headroom is given up once `Iterate.gap_scale` exceeds this many times the objective. The
    # value is above 1 so that the headroom does not come and go. It is only a little above, since
    # the cost of the headroom grows with that scale.
    needless_headroom: float = 1.25
    # A surrogate is far from the real problem if its bias is above this value. Its dual then says
    # little about the real problem.
    far_bias: float = 0.5
    # The proximal parameter stops falling once the bias is below this share of the aim, since a
    # lower bias would not close the gap sooner.
    least_bias: float = 0.12
    # An interpolation's multiplier is up to this share of the best dual, which steadies the
    # iterate's dual. The share is below 1 so that, among equally good duals, the shortest is
    # preferred, which has the fewest narrow peaks.
    multiplier_share: float = 0.97
    # `multiplier_share` applies in full at a bias of 0, and falls linearly to nothing at this bias.
    # With more bias, the best dual is too poor to rely on.
    multiplier_bias: float = 0.1
    # The proximal parameter stops falling once the rounding error of g, relative to lam, exceeds
    # this share of the aim. The error would otherwise swamp the dual.
    most_noise: float = 0.01
    # A fallback function costs a linear program, so it is made only if the gap is below
    # `fallback_gap` and the bias is below `fallback_bias`. The estimate must also beat the
    # incumbent by the share `fallback_bias`.
    fallback_gap: float = 0.1
    fallback_bias: float = 0.01
    # Column generation multiplies the penalty on the residual by this factor after each program
    # that misses a target. A larger factor would make the dual jump.
    penalty_rise: float = 2
    # The penalty rises no higher than this, beyond which HiGHS's tolerances would hide the norm.
    most_penalty: float = 1e12
    # Column generation gives up after `patience` programs in a row that fail to shrink the least
    # residual by the factor `closer`.
    patience: int = 30
    closer: float = 0.95


_SETTINGS = _Settings()


@dataclass(frozen=True)
class Continuation(ABC):
    aim: float  # The rounds try to reach this gap.
    keeping_up: bool = True  # This is true if the last surrogate was solved well enough to move on.
    # This is the surrogate's objective before the latest refit and slide.
    previous_value: float = math.inf

    @abstractmethod
    def far(self, iterate: Iterate) -> bool:
        """Returns whether the iterate's surrogate is still far from the real problem."""

    @abstractmethod
    def next(
        self, iterate: Iterate, peaks: Peaks, bound: Bound, pool: Pool, budget: Budget
    ) -> tuple["Continuation", Iterate]:
        """Returns the continuation and the iterate under the next round's surrogate.

        `peaks` are those of the last search, which tell how well the present surrogate is solved.
        """

    def finished(self, iterate: Iterate, pool: Pool, budget: Budget) -> Iterate | None:
        """Returns the function in its final form for the problem's own lam, or None on failure.

        For a non-convex loss the iterate keeps its headroom, since a search then says nothing about
        any other function.
        """
        if iterate.has_headroom and iterate.problem.loss.convex:
            effort = self.effort(iterate, self.aim, Pace())
            iterate = refit(iterate.with_lam(iterate.problem.lam), None, effort, budget)
        return self._final_form(iterate, pool, budget)

    @abstractmethod
    def _final_form(self, iterate: Iterate, pool: Pool, budget: Budget) -> Iterate | None: ...

    def estimate(self, iterate: Iterate) -> float:
        """Returns the objective that `finished` is expected to give."""
        return iterate.objective

    def gap(self, iterate: Iterate, lower: float) -> float:
        """Returns the gap between the estimate and this lower bound, or 1 for a far surrogate."""
        if self.far(iterate):
            return 1.0
        return relative_gap(self.estimate(iterate), lower, iterate.gap_scale)

    def with_headroom(self, iterate: Iterate, bound: Bound) -> Iterate:
        """Returns the iterate with a slightly lower lam, if scaling its dual would cost too much.

        Scaling a dual down by some share makes it feasible, but gives up that share of the whole
        objective, the size of an outlier included. The dual for a lower lam is feasible as it is,
        and gives up that share of the penalty alone.
        """
        if iterate.has_headroom:
            needless = iterate.gap_scale > _SETTINGS.needless_headroom * iterate.objective
            return iterate.with_lam(iterate.problem.lam) if needless else iterate
        if iterate.gap_scale >= iterate.objective or self.far(iterate):
            return iterate
        if bound.scaling_cost(iterate, self.aim) <= self.aim * iterate.gap_scale:
            return iterate
        return iterate.with_lam(iterate.lam / (1 + _SETTINGS.headroom * self.aim))

    def effort(self, iterate: Iterate, gap: float, pace: Pace) -> Effort:
        """Returns the next round's effort.

        A brief round is enough while the surrogate is far from the real problem and the rounds keep
        up with the continuation.
        """
        return pace.effort(max(gap, self.aim), brief=self.keeping_up and self.far(iterate))

    def wants_fallback(self, iterate: Iterate, best: Incumbent, gap: float) -> bool:
        """Returns whether finishing now would give a much better function to fall back on."""
        return False

    def more_cautious(self) -> Self:
        """Returns the continuation to use after `finished` has done worse than the estimate."""
        return self

    @property
    def exhausted(self) -> bool:
        """Whether the method can make no more progress, so that the solve has stalled."""
        return False

    def _ready(self, iterate: Iterate, peaks: Peaks, bias: float, budget: Budget) -> bool:
        """Returns whether the surrogate is solved as well as its bias warrants, or as it can be."""
        least_gain = _SETTINGS.least_gain * self.aim * min(iterate.value, iterate.gap_scale)
        stuck = iterate.value > self.previous_value - least_gain
        peak = iterate.problem.align(iterate.C, peaks.thetas, budget)[1].max(initial=0.0)
        return stuck or bool(peak < iterate.lam * (1 + _SETTINGS.readiness * bias))

    def _advanced(self, iterate: Iterate, ready: bool) -> tuple[Self, Iterate]:
        return replace(self, keeping_up=ready, previous_value=iterate.value), iterate


@dataclass(frozen=True)
class FallingLam(Continuation):
    """Follows the regularisation path of a smooth loss down to the problem's lam."""

    def far(self, iterate: Iterate) -> bool:
        return iterate.lam > iterate.problem.lam

    def next(
        self, iterate: Iterate, peaks: Peaks, bound: Bound, pool: Pool, budget: Budget
    ) -> tuple[Continuation, Iterate]:
        # As lam falls to 0, a squared loss would be replaced by twice as much penalty. The bias is
        # the share of that amount in the resulting total.
        bias = 2 * iterate.loss / (iterate.loss + iterate.value) if iterate.loss > 0 else 0.0
        ready = self._ready(iterate, peaks, bias, budget)
        if ready and self.far(iterate):
            iterate = iterate.with_lam(max(iterate.problem.lam, FALL * iterate.lam))
        return self._advanced(iterate, ready)

    def _final_form(self, iterate: Iterate, pool: Pool, budget: Budget) -> Iterate | None:
        return finish.tidied(iterate, self.aim, budget)


@dataclass(frozen=True)
class AugmentedLagrangian(Continuation):
    """Smooths a loss by an augmented Lagrangian, whose proximal parameter falls in steps."""

    # The estimate counts this many times the first-order cost of removing an interpolation's
    # remaining residual.
    caution: float = 1.0

    def far(self, iterate: Iterate) -> bool:
        return self.bias(iterate) > _SETTINGS.far_bias

    def estimate(self, iterate: Iterate) -> float:
        if not iterate.problem.interpolates:
            return iterate.objective
        missing = float((iterate.C * (iterate.problem.targets - iterate.Z)).sum())
        return iterate.atoms.norm + self.caution * abs(missing)

    def bias(self, iterate: Iterate) -> float:
        """Returns the share of the estimate that is due to the proximal parameter."""
        estimate, norm = self.estimate(iterate), iterate.atoms.norm
        if iterate.problem.interpolates:
            return relative_gap(estimate, norm)
        headroom = (iterate.problem.lam - iterate.lam) * norm
        floor = iterate.surrogate.loss.dual_value(iterate.C) + headroom
        return min(1.0, relative_gap(estimate, floor, iterate.gap_scale))

    def gap(self, iterate: Iterate, lower: float) -> float:
        gap = super().gap(iterate, lower)
        return max(gap, self.bias(iterate)) if iterate.problem.is_constrained else gap

    def next(
        self, iterate: Iterate, peaks: Peaks, bound: Bound, pool: Pool, budget: Budget
    ) -> tuple[Continuation, Iterate]:
        problem, bias = iterate.problem, self.bias(iterate)
        noisy = self.noisy(iterate)
        if noisy and finish.is_linear(problem):
            successor = ColumnGeneration(self.aim, penalty=finish.first_penalty(iterate))
            return successor.next(iterate, peaks, bound, pool, budget)
        ready = self._ready(iterate, peaks, bias, budget)
        harder = ready and not noisy and bias > _SETTINGS.least_bias * self.aim
        proximal = iterate.surrogate.proximal * (FALL if harder else 1)
        pull = _SETTINGS.multiplier_share * max(0.0, 1 - bias / _SETTINGS.multiplier_bias)
        share = pull if problem.interpolates else 1
        multiplier = None if self.far(iterate) else share * bound.stability_centre(iterate)
        return self._advanced(iterate.augmented(proximal, multiplier), ready)

    def _final_form(self, iterate: Iterate, pool: Pool, budget: Budget) -> Iterate | None:
        if output_layers.can_reoptimise(iterate) and (
            reoptimised := output_layers.reoptimised(iterate, budget)
        ):
            return reoptimised
        if not finish.wants_vertex(iterate):
            return finish.tidied(iterate, self.aim, budget)
        iterate, pool = finish.sharpened(iterate, pool, self.aim, budget)
        vertex = finish.vertex(iterate, pool, finish.first_penalty(iterate), self.aim, budget)
        return vertex and finish.patched(vertex, self.aim, budget)

    def wants_fallback(self, iterate: Iterate, best: Incumbent, gap: float) -> bool:
        if output_layers.can_reoptimise(iterate):  # That costs less than a round.
            return True
        close = gap < _SETTINGS.fallback_gap and self.bias(iterate) < _SETTINGS.fallback_bias
        return close and best.objective * (1 - _SETTINGS.fallback_bias) > self.estimate(iterate)

    def more_cautious(self) -> Self:
        return replace(self, caution=2 * self.caution)

    def noisy(self, iterate: Iterate) -> bool:
        """Returns whether rounding in g is too large for the proximal parameter to fall further."""
        return iterate.noise > _SETTINGS.most_noise * self.aim * iterate.lam


@dataclass(frozen=True)
class ColumnGeneration(Continuation):
    """Solves the linear program over the atoms and the pool's highest peaks in each round.

    The program's solution is optimal over its columns, so these rounds have no refit and no slide.
    """

    # An interpolation may miss a target at this cost per unit, which keeps the program feasible.
    penalty: float = math.inf
    # This is the least norm of a residual since the last program that met all targets.
    closest: float = math.inf
    # This counts the programs in a row that have failed or have come no closer.
    idle: int = 0

    def far(self, iterate: Iterate) -> bool:
        return False

    def estimate(self, iterate: Iterate) -> float:
        return Incumbent.of(iterate).objective

    def effort(self, iterate: Iterate, gap: float, pace: Pace) -> Effort:
        return replace(super().effort(iterate, gap, pace), newton_steps=None, slide=0)

    def next(
        self, iterate: Iterate, peaks: Peaks, bound: Bound, pool: Pool, budget: Budget
    ) -> tuple[Continuation, Iterate]:
        vertex = finish.vertex(iterate, pool, self.penalty, self.aim, budget)
        if vertex is None:
            return replace(self, idle=self.idle + 1), iterate
        miss = Incumbent.of(vertex).miss
        if miss == 0:
            return replace(self, closest=math.inf, idle=0), vertex
        if miss < _SETTINGS.closer * self.closest:
            closest, idle = miss, 0
        else:
            closest, idle = self.closest, self.idle + 1
        penalty = min(_SETTINGS.penalty_rise * self.penalty, _SETTINGS.most_penalty)
        return replace(self, penalty=penalty, closest=closest, idle=idle), vertex

    def _final_form(self, iterate: Iterate, pool: Pool, budget: Budget) -> Iterate | None:
        return iterate

    @property
    def exhausted(self) -> bool:
        return self.idle >= _SETTINGS.patience
