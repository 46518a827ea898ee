"""The paper's direct problem (68): a fixed number of atoms, with all their parameters trained.

The method drops any excess atoms, adds atoms greedily at peaks, and exchanges the weakest. It then
shakes the atoms, which is to perturb them at random and descend again, and ends with a long local
descent.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._base.budget import Budget
from .._base.seeds import key
from .conversions import atoms_of
from .effort import Effort
from .incumbent import Incumbent
from .iterate import Iterate
from .pool import Pool
from .problem import Atoms, Problem
from .rough import rough_round, rough_start
from .steps import moved, refit, slide


@dataclass(frozen=True)
class _Settings:
    # A round that adds atoms has this effort. Its slide is a full one, since a new atom moves far.
    growing: Effort = Effort(slide=100)
    # The refit and the slide have this effort after atoms are dropped, since the remaining atoms
    # need only make up for them roughly.
    readjusting: Effort = Effort(newton_steps=2, slide=60, smoothing=0.01)
    # The slide after a shake has this effort. It is long, since new units start small and grow
    # slowly.
    regrowing: Effort = Effort(slide=300)
    # These are the sizes of the shakes, relative to the size of a peak's parameters. Each shake
    # brings some spare units into use, while the other units find their way back. The large shakes
    # revive a layer that has died.
    shakes: tuple[float, ...] = (0.2, 0.5, 0.2, 0.5, 0.2, 0.1)
    # A shake is the sum of this many random starts of the search, since a single start also leaves
    # some units spare.
    draws: int = 4
    # A round adds one atom, plus at most this share of the present number. More would crowd onto
    # the same residual.
    growth: float = 1 / 3
    # Excess atoms are dropped in steps of this share of the excess, so that the remaining atoms can
    # make up for them.
    shrinkage: float = 1 / 4
    # Once all atoms are in place, an exchange replaces this share of them, the weakest.
    exchanged: float = 1 / 8
    # There are this many exchanges.
    exchanges: int = 4
    # The growth has at most this many rounds for each doubling of the atoms. The limit is only a
    # guard, since three are enough if the new atoms stay.
    rounds_for_each_doubling: int = 10
    # During the growth, lam is at least this share of the highest peak. That keeps the atoms away
    # from parameters at which the weight rho nearly vanishes.
    least_lam: float = 0.02
    # The final descent has a stage for each of these smoothings of the rectifiers' kinks. It ends
    # with the exact kinks, in double precision.
    smoothings: tuple[float, ...] = (0.03, 0.01, 0.003, 0.001, 0.0, 0.0)
    # Each stage of the final descent multiplies the loss's proximal parameter by this factor.
    sharpening: float = 0.3
    # A stage with smoothed kinks has this accuracy, since it need only get near the optimum.
    smoothed_accuracy: float = 4e-3
    # A stage with exact kinks has this accuracy, at which its steps go on until their gain is down
    # to rounding error.
    accuracy: float = 4e-7
    # Atoms with the coefficient 0 are sampled on this many rows, since their values do not matter.
    spare_rows: int = 1000
    # The growth and the shakes may use this share of the time. The rest is for the final descent.
    growing_time: float = 0.7


_SETTINGS = _Settings()


def solve_direct(
    problem: Problem, start: Atoms, count: int, steps: int, seed: int, budget: Budget
) -> tuple[Atoms, bool]:
    """Trains a function of exactly `count` atoms, with `steps` evaluations in the final descent.

    Returns the atoms, of which any that are of no use have the coefficient 0, and whether the time
    was enough for every stage.
    """
    iterate = rough_start(problem, start, budget)
    fallback = start if len(start.thetas) <= count else atoms_of(problem, None)
    best = Incumbent.of(iterate.surrogate.at(fallback, budget))
    growth_budget = budget.share(_SETTINGS.growing_time)
    iterate = _shrunk(iterate, count, growth_budget)
    best = best.against(iterate).against(_grown(iterate, count, seed, growth_budget))
    iterate = iterate.surrogate.at(best.atoms, budget)
    has_several_units = max((1, *problem.space.widths)) > 1
    for number, size in enumerate(_SETTINGS.shakes if has_several_units else ()):
        if growth_budget.expired or best.objective == 0 or not len(iterate.atoms.thetas):
            break
        iterate = _shaken(iterate, size, key(seed, number), growth_budget)
        best = best.against(iterate)
    grown = not growth_budget.expired
    iterate = rough_start(problem, best.atoms, budget)
    evaluations = math.ceil(steps / len(_SETTINGS.smoothings))
    for smoothing in _SETTINGS.smoothings:
        if budget.expired:
            break
        if proximal := iterate.surrogate.proximal:
            iterate = iterate.augmented(_SETTINGS.sharpening * proximal)
        accuracy = _SETTINGS.smoothed_accuracy if smoothing else _SETTINGS.accuracy
        effort = Effort(accuracy=accuracy, slide=evaluations, smoothing=smoothing)
        iterate = iterate.surrogate.at(moved(iterate, effort, budget), budget)
        best = best.against(iterate)
    spare = count - len(best.atoms.thetas)
    spare_thetas = problem.narrow.sample(spare + 1, problem.X[: _SETTINGS.spare_rows], key(seed))
    atoms = best.atoms.offered(spare_thetas[1:])
    return atoms, grown and not budget.expired


def _shrunk(iterate: Iterate, count: int, budget: Budget) -> Iterate:
    """Drops the atoms of least coefficient down to `count`, a few at a time while there is time."""
    while (excess := len(iterate.atoms.thetas) - count) > 0:
        dropped = excess if budget.expired else math.ceil(_SETTINGS.shrinkage * excess)
        iterate = slide(_without(iterate, dropped, budget), _SETTINGS.readjusting, budget)
    return iterate


def _grown(iterate: Iterate, count: int, seed: int, budget: Budget) -> Iterate:
    """Adds atoms at peaks up to `count`, exchanges the weakest, and returns the best iterate seen.

    A rectifier's peaks use one unit of the last hidden layer. So if the given atoms also use only
    one, the work is done in that narrower space.
    """
    whole, space, atoms = iterate.surrogate, iterate.problem.wide, iterate.atoms
    problem = iterate.problem
    if (thetas := space.unpadded(atoms.thetas)) is not None:
        problem, atoms = problem.within(space.narrow), atoms._replace(thetas=thetas)
    iterate, pool = rough_start(problem, atoms, budget), Pool.of(problem, seed)
    best, exchanges = Incumbent.of(iterate), 0
    for _ in range(_SETTINGS.exchanges + _SETTINGS.rounds_for_each_doubling * count.bit_length()):
        full = len(iterate.atoms.thetas) == count
        if full:
            exchanges += 1
        if budget.expired or best.objective == 0 or exchanges > _SETTINGS.exchanges:
            break
        if full:
            iterate = _without(iterate, math.ceil(_SETTINGS.exchanged * count), budget)
        size = len(iterate.atoms.thetas)
        room = min(count - size, 1 + int(_SETTINGS.growth * size))
        iterate = rough_start(problem, iterate.atoms, budget)
        lam = max(problem.lam, _SETTINGS.least_lam * pool.highest(iterate, budget))
        iterate, pool = rough_round(iterate.with_lam(lam), pool, _SETTINGS.growing, budget, room)
        best = best.against(iterate)
    thetas = space.padded(problem.narrow.unpack(best.atoms.thetas))
    return whole.at(best.atoms._replace(thetas=thetas), budget)


def _shaken(iterate: Iterate, size: float, stream: int, budget: Budget) -> Iterate:
    """Perturbs the atoms at random, and slides them again.

    An atom that comes from a peak uses few of its units. The others are zero or copies of each
    other, and gradient descent alone cannot break that symmetry.
    """
    problem, atoms = iterate.problem, iterate.atoms
    count, draws = len(atoms.thetas), _SETTINGS.draws
    noise = problem.narrow.sample(draws * count, problem.X, key(stream)).reshape(draws, count, -1)
    perturbation = size / math.sqrt(draws) * noise.sum(axis=0)
    thetas = problem.narrow.reflected_into_cone(atoms.thetas + perturbation)
    shaken = iterate.surrogate.at(atoms._replace(thetas=thetas), budget)
    return iterate.surrogate.at(moved(shaken, _SETTINGS.regrowing, budget), budget)


def _without(iterate: Iterate, count: int, budget: Budget) -> Iterate:
    """Drops the `count` atoms of least coefficient, and refits the rest."""
    atoms = iterate.atoms.take(np.argsort(iterate.atoms.coefficients, kind="stable")[count:])
    return refit(iterate.surrogate.at(atoms, budget), None, _SETTINGS.readjusting, budget)
