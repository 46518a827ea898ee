"""Rounds that compute no lower bound, and the largest lam of a regularisation path.

`train` and the estimators use these rounds of search, refit and slide.
"""

from dataclasses import dataclass

import numpy as np

from .._base.budget import Budget
from .conversions import atoms_of
from .effort import INTERCEPT_ALONE, Effort
from .iterate import Iterate, Surrogate
from .pool import Pool
from .problem import Atoms, Problem
from .steps import candidates, refit, slide


@dataclass(frozen=True)
class _Settings:
    # The proximal parameter is this share of the median residual by default. Few rows then lie on
    # the smoothed corner of the loss.
    proximal: float = 0.2
    # `largest_lam` uses this share of the median residual as the proximal parameter. It is so small
    # that the dual is that of the loss itself.
    sharp: float = 1e-7
    # `debiased` takes this many multiplier steps, each of which removes most of the remaining bias.
    multiplier_steps: int = 3
    # Each multiplier step scales the proximal parameter by this factor. A much sharper corner would
    # stall the slide.
    sharpening: float = 0.7
    # A peak counts as 0 below this share of the size of g's terms, which is their rounding error.
    rounding: float = 1e-15
    # If the number of new atoms is limited, the candidates must differ on the data by this relative
    # distance, so that each adds something.
    apart: float = 0.3


_SETTINGS = _Settings()


def rough_start(
    problem: Problem, atoms: Atoms, budget: Budget, share: float = _SETTINGS.proximal
) -> Iterate:
    """Returns a first iterate from these atoms, with the best intercept.

    A loss that is not smooth gets a proximal parameter of `share` times the typical residual.
    """
    iterate = Surrogate.of(problem).at(atoms, budget)
    if not problem.loss.smooth:
        iterate = iterate.augmented(share * typical_residual(iterate))
    return refit(iterate, None, INTERCEPT_ALONE, budget)


def typical_residual(iterate: Iterate) -> float:
    """Returns the weighted median size of the nonzero residuals, which no outlier moves."""
    sizes = np.abs(iterate.problem.Y - iterate.Z).max(axis=1)
    weights = iterate.problem.weights * (sizes > 0)
    if not weights.any():
        return 1.0
    return float(np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf"))


def rough_round(
    iterate: Iterate, pool: Pool, effort: Effort, budget: Budget, room: int | None = None
) -> tuple[Iterate, Pool]:
    """Runs one search, refit and slide, and adds at most `room` new atoms."""
    peaks, pool = pool.new_peaks(iterate.C, iterate, effort, budget)
    thetas = candidates(iterate, peaks.thetas, effort, budget)
    if room is not None:
        thetas = iterate.problem.distinct(thetas, _SETTINGS.apart, budget)[:room]
    return slide(refit(iterate, thetas, effort, budget), effort, budget), pool


def debiased(iterate: Iterate, effort: Effort, budget: Budget) -> Iterate:
    """Removes the bias that comes from smoothing a loss, by steps of the method of multipliers."""
    for _ in range(_SETTINGS.multiplier_steps if iterate.surrogate.proximal else 0):
        iterate = iterate.augmented(_SETTINGS.sharpening * iterate.surrogate.proximal, iterate.C)
        iterate = refit(iterate, None, effort, budget)
    return iterate


def largest_lam(pool: Pool, effort: Effort, budget: Budget) -> float:
    """Returns the least lam at which no atom is worth its cost.

    That is the highest peak of the dual function of the best constant.
    """
    problem = pool.problem
    iterate = rough_start(problem, atoms_of(problem, None), budget, _SETTINGS.sharp)
    height = pool.highest(iterate, budget)
    terms = problem.narrow.core_space.layer_radius * np.abs(problem.on_points(iterate.C)).sum()
    if height <= _SETTINGS.rounding * terms:
        return 0.0
    if effort.rough:
        return height
    _, highest, _ = pool.search(iterate.C, iterate.with_lam(height), effort, budget)
    return highest * (1 + effort.accuracy)
