"""Putting the spare units of a rectifier's last hidden layer to use, when atoms are scarce."""

import itertools
from dataclasses import replace

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._base.native import core
from .._base.seeds import key
from .._model.convert import folded, priced
from .._model.layout import Layers
from .._model.search import PeakFinder
from .._model.space import Space
from .effort import Effort
from .iterate import Iterate
from .problem import Atoms
from .steps import weighed

_STARTS = 32  # for each atom, besides two for each unit: rough peaks will do, as a slide follows
_MOST_UNITS = 500  # added at a time, which one refit takes in its stride


def with_more_units(iterate: Iterate, stream: tuple[int, ...], budget: Budget) -> Iterate | None:
    """Up to twice as many last units in each atom, or None if no atom has room or use for one.

    On the values that feed the last layer, a new unit is a peak of a one-layer space. It is weighed
    as an atom of its own, and then joins its parent.
    """
    space, atoms = iterate.problem.space, iterate.atoms
    *early, (W, b), (V, bias) = folded(space, atoms.thetas, np.ones(len(atoms.thetas)))
    spare = ~V.any(axis=1)
    places: list[tuple[int, int]] = []
    units: list[Array] = []
    shallow = replace(space, inputs=W.shape[2], widths=(1,))
    for atom in np.flatnonzero(spare.any(axis=1)):
        if budget.expired or len(places) >= _MOST_UNITS:
            break
        free = np.flatnonzero(spare[atom])[: 1 + np.count_nonzero(~spare[atom])]
        H = _values(space, [(W[atom], b[atom]) for W, b in early], iterate.problem.X)
        size = core.SearchBudget(_STARTS + 2 * len(free), 0, np.inf, Effort.accuracy, rough=True)
        peaks = PeakFinder(shallow, H).find(iterate.C, size, key(*stream, atom), budget).peaks
        # Without earlier layers all atoms see the same peaks, so they take turns.
        thetas = np.roll(peaks.thetas, 0 if early else -len(places), axis=0)[: len(free)]
        places += zip(itertools.repeat(atom), free[: len(thetas)])
        units += [*thetas]
    if not places:
        return None

    parents, slots = np.transpose(places)
    (new_W, new_b), (new_V, _) = shallow.unpack(units)
    alone = [
        *((W[parents], b[parents]) for W, b in early),
        (new_W, new_b),
        (new_V, 0 * bias[parents]),
    ]
    candidates = space._padded(alone)
    found = weighed(iterate, candidates, Effort(), budget)
    kept, added = np.split(found.coefficients, [len(atoms.thetas)])
    if not added.any():
        return None
    V, bias = V * kept[:, None, None], bias * kept[:, None]
    W[parents, slots], b[parents, slots] = new_W[:, 0], new_b[:, 0]
    V[parents, :, slots] = new_V[:, :, 0] * (added * space._rho(candidates))[:, None]
    joined = Atoms(*priced(space, [*early, (W, b), (V, bias)]), found.intercept)
    return iterate.surrogate.at(joined, budget)


def _values(space: Space, layers: Layers, X: Array) -> Array:
    slope = space._activation[1]
    for W, b in layers:
        Z = np.einsum("ji,oi->jo", X, W) + b
        X = np.maximum(Z, slope * Z)
    return X
