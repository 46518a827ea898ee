"""The known maximisers of |g|, which approximate the set (56) of the paper."""

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._space.search import Peaks
from .conversions import user_thetas
from .pool import Pool

# A peak's value is found to this relative accuracy, which is far finer than any gap.
_ACCURACY = 1e-7
# Peaks within this share of the highest always count, however small the gap is.
_LEAST_DEPTH = 1e-3
# Two thetas are at one peak if their values on the data are within this relative distance, as in
# the search.
_SAME_PEAK = 0.02


def maximisers(pool: Pool, C: Array, atoms: Array, gap: float) -> Peaks:
    """Returns the peaks above the atoms and above the pool's thetas within `gap` of the highest.

    Under an inexact dual an atom may lie on a ridge, far from its peak. The atom itself is then
    listed too.
    """
    problem, budget = pool.problem, Budget(None)
    known, values = problem.align(C, pool.thetas, budget)
    level = (1 - max(gap, _LEAST_DEPTH)) * values.max(initial=0.0)
    starts = np.vstack([atoms, known[values >= level]])
    if not (len(starts) and C.any()):
        return Peaks(problem.wide.no_atoms, np.zeros(0), np.zeros(0, np.intp))
    peaks = pool.climb(C, starts, _ACCURACY, budget)[0]
    thetas = np.vstack([peaks.thetas, atoms])
    hits = np.append(peaks.hits, np.zeros(len(atoms), int))
    kept = problem.leaders(thetas, _SAME_PEAK, budget) == np.arange(len(thetas))
    kept[: len(peaks)] = True
    values = problem.price(C, thetas, budget)
    order = np.flatnonzero(kept)[np.argsort(-values[kept], kind="stable")]
    return Peaks(user_thetas(problem, thetas[order]), values[order], hits[order])
