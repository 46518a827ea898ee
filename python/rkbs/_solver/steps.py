"""The primal steps of a round: the fully corrective refit, and the slide.

Neither `refit` nor `slide` ever raises the surrogate's objective.
"""

from dataclasses import dataclass

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._base.native import core
from .._base.rows import sums_by
from .effort import Effort
from .iterate import Iterate
from .problem import Atoms


@dataclass(frozen=True)
class _Settings:
    # A refit is offered as many candidates as it has atoms, within these two limits. The lower
    # number costs next to nothing. Candidates beyond the upper one are seldom high enough to enter.
    most_candidates: int = 1000
    least_candidates: int = 100
    # A pool holds each high peak about `copies` times, from different rounds. Two peaks are copies
    # if their relative distance is within `copy_radius` times the accuracy. Only the highest copy
    # is offered to the refit.
    copies: int = 4
    copy_radius: float = 10
    # A candidate must be above this share of lam, since a lower peak stays below lam during a
    # refit.
    useful_height: float = 0.95
    # A refit's accuracy is never finer than this, since g cannot be computed more closely.
    finest_accuracy: float = 1e-11
    # A refit's tolerance includes this many times the rounding error of g, since that error is only
    # an estimate.
    noise_margin: float = 10
    # A slide ends once the relative gain of its steps is below this share of the accuracy.
    slide_gain: float = 1e-4
    # Atoms are merged if their relative distance is within this many times the accuracy. The cost
    # of merging them is then below the accuracy.
    merge_radius: float = 3
    # The slide runs in single precision, with two exceptions. It needs double precision to resolve
    # a relative gain below `single_accuracy`, or if the rounding error of g is over the share
    # `single_noise` of lam even in double precision.
    single_accuracy: float = 1e-8
    single_noise: float = 1e-11


_SETTINGS = _Settings()


def refit(iterate: Iterate, candidates: Array | None, effort: Effort, budget: Budget) -> Iterate:
    """Solves the convex problem over the atoms in use, the first candidates and the intercept."""
    if effort.newton_steps is None or budget.expired:
        return iterate
    if candidates is None:
        candidates = iterate.atoms.thetas[:0]
    offered = iterate.atoms.offered(candidates[: _SETTINGS.most_candidates])
    accuracy = max(effort.accuracy, _SETTINGS.finest_accuracy)
    tolerance = accuracy * iterate.lam + _SETTINGS.noise_margin * iterate.noise
    with budget.timing("refit"):
        atoms = iterate.surrogate.refitted(offered, effort.newton_steps, tolerance, budget)
        return iterate.surrogate.at(atoms, budget)


def candidates(iterate: Iterate, thetas: Array, effort: Effort, budget: Budget) -> Array:
    """Selects the thetas that a refit might use, and gives them their best output layers.

    The result is distinct on the data, with the highest first. It is empty if no theta is above lam
    by more than the accuracy.
    """
    if budget.expired:
        return thetas[:0]
    count = max(_SETTINGS.least_candidates, len(iterate.atoms.thetas))
    with budget.timing("refit"):
        heights = iterate.problem.estimated_heights(iterate.C, thetas, budget)
        if heights.max(initial=0.0) <= iterate.lam * (1 + effort.accuracy):
            return thetas[:0]
        order = np.argsort(-heights, kind="stable")[: _SETTINGS.copies * count]
        thetas = thetas[order[heights[order] > _SETTINGS.useful_height * iterate.lam]]
        thetas = iterate.problem.align(iterate.C, thetas, budget)[0]
        radius = _SETTINGS.copy_radius * effort.accuracy
        return iterate.problem.distinct(thetas, radius, budget)[:count]


def slide(iterate: Iterate, effort: Effort, budget: Budget) -> Iterate:
    """Moves all atoms together, merges those that meet, and refits."""
    if not effort.slide or budget.expired:
        return iterate
    atoms = merged(iterate, moved(iterate, effort, budget), effort.accuracy, budget)
    after = refit(iterate.surrogate.at(atoms, budget), None, effort, budget)
    # The descent smooths the rectifiers' kinks, so it can raise the true objective.
    return after if after.value <= iterate.value else iterate


def moved(iterate: Iterate, effort: Effort, budget: Budget) -> Atoms:
    """Runs the slide's L-BFGS descent, without the merge and the refit that follow it."""
    if budget.expired:
        return iterate.atoms
    gain = _SETTINGS.slide_gain * effort.accuracy
    quiet = iterate.noise < _SETTINGS.single_noise * iterate.lam
    single = quiet and gain >= _SETTINGS.single_accuracy
    with budget.timing("slide"):
        limits = core.Slide(effort.slide, effort.smoothing, gain, single)
        return iterate.surrogate.slid(iterate.atoms, limits, budget)


def merged(iterate: Iterate, atoms: Atoms, accuracy: float, budget: Budget) -> Atoms:
    """Merges each group of atoms with nearly equal values into the one of largest coefficient."""
    atoms = atoms.take(np.argsort(-atoms.coefficients, kind="stable"))
    with budget.timing("slide"):
        leaders = iterate.problem.leaders(atoms.thetas, _SETTINGS.merge_radius * accuracy, budget)
    sums = sums_by(leaders, atoms.coefficients, len(leaders))
    return atoms._replace(coefficients=sums).alive()
