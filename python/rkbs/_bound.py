"""The dual side of a solve: the best dual so far, and the highest peak known for it."""

from typing import NamedTuple

import numpy as np

from ._checks import Array
from ._descent import Descent
from .solution import relative_gap

_LEAST_TRUST = 0.3


class Dual(NamedTuple):
    """A candidate C, a height of its |g|, and its objective once scaled down for that height."""

    C: Array
    peak: float = 0.0
    value: float = 0.0
    tangent: float = 0.0  # for a loss with no known conjugate, the objective before scaling


class Bound:
    """The best dual by estimate, and the best by proof.

    The height of `best` is its highest known peak, raised by the share `allowance` for peaks that
    have not been found. The height of `proven` is one that no peak can exceed.
    """

    def __init__(self, descent: Descent) -> None:
        self.descent, self.problem = descent, descent.problem
        self.best = self.proven = Dual(np.zeros_like(self.problem.Y))
        self.allowance = 0.0
        self.trust = 1.0  # in the newest dual

    def scaled(self, dual: Dual | None = None) -> Array:
        """A dual's C, by default the best one's, made feasible for its height."""
        dual = dual or self.best
        return dual.C * self._factor(dual.peak)

    def probe(self, blend: bool) -> Array:
        """Where to search next. The newest dual jumps about, so it is blended with the best."""
        C = self.descent.C
        if blend and self.best.value > 0 and self.problem.loss.conjugate:
            C = self.trust * C + (1 - self.trust) * self.scaled()
        return _balanced(C) if self.problem.intercept else C

    def offer(self, C: Array, peak: float) -> None:
        """Keeps the probe if it is the best. Without a conjugate, only the newest is valid."""
        descent, known = self.descent, self.problem.loss.conjugate
        tangent = 0.0 if known else descent.loss.value(descent.Z) + float((C * descent.Z).sum())
        candidate = self.rated(Dual(C, tangent=tangent), peak * (1 + self.allowance))
        improved = candidate.value > self.best.value
        if improved or not known:
            self.best = candidate
        self.trust = min(1.0, max(_LEAST_TRUST, self.trust * (1.3 if improved else 0.6)))

    def revise(self, thetas: Array) -> None:
        """Takes account of new peaks."""
        peak = self.problem.align(self.best.C, thetas, self.descent.resources)[1].max(initial=0.0)
        self.best = self.rated(self.best, max(self.best.peak, peak * (1 + self.allowance)))

    def rated(self, dual: Dual, peak: float) -> Dual:
        factor, known = self._factor(peak), self.problem.loss.conjugate
        value = self.descent.loss.dual_value(factor * dual.C) if known else factor * dual.tangent
        return dual._replace(peak=float(peak), value=float(value))

    def margin(self, objective: float, gap: float) -> float:
        """By what share the best dual's peak could be higher before the gap is exceeded."""
        low, high = 0.0, 1.0
        for _ in range(50):
            middle = (low + high) / 2
            value = self.rated(self.best, self.best.peak * (1 + middle)).value
            low, high = (middle, high) if relative_gap(objective, value) <= gap else (low, middle)
        return low

    def _factor(self, peak: float) -> float:
        if peak == 0:
            return 1.0
        ratio = self.problem.lam / peak
        return ratio if self.problem.interpolates else min(1.0, ratio)


def _balanced(C: Array) -> Array:
    """C with columns that sum to zero. The heavier sign shrinks, so C stays where L* is finite."""
    up, down = np.maximum(C, 0), np.maximum(-C, 0)
    totals = np.stack([up.sum(axis=0), down.sum(axis=0)])
    shares = np.divide(totals.min(axis=0), totals, out=np.ones_like(totals), where=totals > 0)
    return shares[0] * up - shares[1] * down
