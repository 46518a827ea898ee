"""The dual side of a solve: the best dual so far, and the highest peak known for it.

A dual is feasible if |g| <= lam for every theta. Any dual becomes feasible when it is scaled down
by its highest peak, and its objective is then a lower bound on the optimum.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._base.native import core
from .history import relative_gap
from .iterate import Iterate
from .problem import Problem


@dataclass(frozen=True)
class _Settings:
    # The search runs on a stabilised dual, as in column generation with Wentges's smoothing. The
    # newest dual's share in it is multiplied by `share_rise` after a round that improves the
    # bound, and by `share_fall` after any other. The fall is the larger step, since near the
    # end two rounds in three give no better bound.
    share_rise: float = 1.3
    share_fall: float = 0.6
    # The newest dual has at least this share. With less, the peaks found are of no use to the
    # refit.
    least_share: float = 0.3
    # A dual counts as orthogonal to an unpenalised function if their inner product is within this
    # share of its terms' sizes. A larger one is not due to rounding.
    imbalance: float = 1e-9
    # `Bound.margin` takes this many steps of bisection, which bring its error down to rounding.
    bisections: int = 50


_SETTINGS = _Settings()


class Dual(NamedTuple):
    """A candidate dual C, the height assumed for its |g|, and its objective once made feasible."""

    C: Array
    height: float = 0.0
    value: float = 0.0
    # For a loss with no known conjugate, this is the dual objective before scaling.
    tangent: float = 0.0


@dataclass(frozen=True, eq=False)
class Bound:
    """The best dual so far, which gives the lower bound.

    `best.height` is the highest known peak of that dual, raised by the share `allowance` to allow
    for peaks that have not been found.
    """

    problem: Problem
    loss: core.Loss
    best: Dual
    allowance: float = 0.0
    # This is the newest dual's share in the stabilised dual.
    newest_share: float = 1.0

    @classmethod
    def zero(cls, iterate: Iterate) -> Self:
        return cls(iterate.problem, iterate.surrogate.loss, Dual(np.zeros_like(iterate.C)))

    @property
    def value(self) -> float:
        return self.best.value

    @property
    def C(self) -> Array:
        """The best dual, scaled so that it is feasible if `best.height` is its highest peak."""
        return self.best.C * self._factor(self.best.height)

    @property
    def scaled_height(self) -> float:
        """The height of `C`: lam, unless it was feasible with room to spare."""
        return self.best.height * self._factor(self.best.height) or self.problem.lam

    def stability_centre(self, iterate: Iterate) -> Array:
        """Returns the best dual, towards which later duals are drawn.

        It is scaled to be feasible, unless the iterate has headroom, which makes that needless.
        """
        return self.best.C if iterate.has_headroom else self.C

    def scaling_cost(self, iterate: Iterate, share: float) -> float:
        """Returns the objective that the iterate's dual loses if it is divided by 1 + share."""
        dual, lam = self.stabilised(iterate, blend=False), self.problem.lam
        return self.at_height(dual, lam).value - self.at_height(dual, lam * (1 + share)).value

    def stabilised(self, iterate: Iterate, blend: bool) -> Dual:
        """Returns the dual to search next, which is orthogonal to any free intercept.

        The iterate's own dual oscillates from round to round. With `blend`, it is therefore
        averaged with the stability centre.
        """
        C, problem = iterate.C, self.problem
        if not problem.loss.conjugate:  # Only the unblended gradient then gives a bound.
            return Dual(C, tangent=_tangent(iterate))
        if blend and self.value > 0:
            C = self.newest_share * C + (1 - self.newest_share) * self.stability_centre(iterate)
        return Dual(problem.workspace.native.balanced(self.loss, C) if problem.intercept else C)

    def updated(
        self, dual: Dual, highest: float, thetas: Array, iterate: Iterate, budget: Budget
    ) -> Self:
        """The bound after a search of `dual`, which found `thetas` and no peak above `highest`."""
        bound = self.revised(np.vstack([thetas, iterate.atoms.thetas]), budget)
        if budget.expired:  # A search that was cut short would overstate the bound.
            return bound
        candidate = bound.at_height(dual, highest * (1 + self.allowance))
        better = candidate.value > bound.value
        factor = _SETTINGS.share_rise if better else _SETTINGS.share_fall
        share = min(1.0, max(_SETTINGS.least_share, self.newest_share * factor))
        best = candidate if better or not self.problem.loss.conjugate else bound.best
        return replace(bound, best=best, newest_share=share)

    def revised(self, thetas: Array, budget: Budget) -> Self:
        """Returns the bound, lowered if some of these thetas raise the best dual's height."""
        if self.value <= 0 or not len(thetas):
            return self
        with budget.timing("search"):
            highest = self.problem.align(self.best.C, thetas, budget)[1].max(initial=0.0)
        height = float(highest) * (1 + self.allowance)
        if height <= self.best.height:
            return self
        return replace(self, best=self.at_height(self.best, height))

    def covering(self, thetas: Array, budget: Budget) -> Self:
        """Like `revised`, but without the allowance, since it stood for these very peaks."""
        return replace(self, best=replace(self, allowance=0.0).revised(thetas, budget).best)

    def at_height(self, dual: Dual, height: float) -> Dual:
        """Returns the dual with this height, and with its objective once scaled to be feasible."""
        factor, known = self._factor(height), self.problem.loss.conjugate
        value = self.loss.dual_value(factor * dual.C) if known else factor * dual.tangent
        return dual._replace(height=height, value=value)

    def margin(self, objective: float, scale: float, gap: float) -> float:
        """Returns the share, up to 1, by which the best dual's height could rise within `gap`.

        The gap is the `relative_gap` of `objective` and the bound, with this `scale`.
        """
        low, high = 0.0, 1.0
        for _ in range(_SETTINGS.bisections):
            middle = (low + high) / 2
            value = self.at_height(self.best, self.best.height * (1 + middle)).value
            within = relative_gap(objective, value, scale) <= gap
            low, high = (middle, high) if within else (low, middle)
        return low

    def _factor(self, height: float) -> float:
        """Returns the factor that makes a dual of this height feasible.

        Only an interpolation's dual is ever scaled up, since its objective is linear.
        """
        if height == 0:
            return 1.0
        ratio = self.problem.lam / height
        return ratio if self.problem.interpolates else min(1.0, ratio)


def _tangent(iterate: Iterate) -> float:
    """Returns the dual objective of the iterate's own dual, for a loss with no known conjugate.

    The value comes from the tangent of the loss. With C = -grad L(Z), it is L(Z) + <C, Z> on the
    loss's rows, plus <C, limits> on the constraints' rows. The result is 0 if C is not orthogonal
    to the unpenalised functions, since such a dual gives no bound.
    """
    problem, C = iterate.problem, iterate.C
    pulls = np.einsum("ja,jk->ak", problem.unpenalised, C)
    sizes = np.einsum("ja,jk->a", np.abs(problem.unpenalised), np.abs(C))
    if (np.abs(pulls) > _SETTINGS.imbalance * sizes[:, None]).any():
        return 0.0
    touching = np.vstack([iterate.Z[problem.loss_rows], problem.targets[problem.exact]])
    without_intercept = touching - problem.intercept_part(iterate.atoms)
    return iterate.own_loss + float((C * without_intercept).sum())
