"""The multi-start search for the peaks of a dual function."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._checks import Array
from ._found import Found, joined
from ._native import core
from ._resources import Resources
from .space import Space

BATCH = 128  # starts compete within fixed batches, so no division of the work changes the result
_SURVIVORS = 16  # of each batch
_ROUNDINGS = (0.15, 0.05, 0.015, 0.0)
_MILD = 50  # terms this many times the height of g still make broad peaks
_SAME_PEAK = 0.02  # relative distance between values on the data
_LOCAL_CHUNK, _REMOTE_CHUNK = 64 * BATCH, 4 * BATCH


class _Chunk(NamedTuple):
    key: int
    first: int
    size: int
    rounding: float
    parents: Array


def rounding_unit(space: Space, X: Array) -> float:
    """The size of a rectifier's pre-activations near a peak, or 0 if there is no kink to round."""
    if not space._rectified:
        return 0.0
    spread = math.sqrt(np.var(X, axis=0).mean())
    return math.sqrt(space.weight._core.best_output(0.0)) * min(spread, 1.0)


def term_size(space: Space, X: Array, C: Array) -> float:
    """About the root sum of squares of the terms of g near a peak, one for each row."""
    layer = math.sqrt(space.weight._core.best_output(0.0))
    growth = 1 if space.activation in ("tanh", "sigmoid") else max(1, layer) ** len(space.widths)
    size = layer * growth * max(1.0, math.sqrt(np.square(X).mean()))
    largest = float(np.abs(C).max())
    return size * largest * math.sqrt(np.square(C / largest).sum()) if largest else 0.0


@dataclass(frozen=True)
class Search:
    """The search on one dual function, for peaks of about `height`, to a relative `accuracy`."""

    space: Space
    X: Array
    C: Array
    height: float
    accuracy: float
    resources: Resources

    @property
    def jaggedness(self) -> float:
        """From 1 to 4. The more the terms of g cancel, the narrower the peaks between its kinks."""
        if not self.space._rectified or self._term_size <= _MILD * self.height:
            return 1.0
        return self._term_size / max(_MILD * self.height, self._term_size / 4)

    def explore(self, key: int, starts: int, turn: int = 0, parents: Array | None = None) -> Found:
        """Climbs a short way from random starts, and keeps the promising ones.

        With `parents`, every other batch holds mutations of them. The starts are divided among the
        amounts by which a rectifier's kink is rounded on the way, since each finds peaks that the
        others miss. If they are too few for all, `turn` says which come first.
        """
        parents = self.space._no_atoms if parents is None else parents
        # A chunk must fit in memory, and be quick to evaluate once the time is up.
        most = min(2**22, 2**31 // len(self.X)) // self.space.n_parameters
        fit = max(1, most // (2 * BATCH)) * 2 * BATCH
        size = min(fit, _LOCAL_CHUNK if self.resources.executor is None else _REMOTE_CHUNK)
        unit = 2 * BATCH if len(parents) else 1
        share = unit * math.ceil(starts / (unit * len(_ROUNDINGS)))
        chunks = []
        for part, begin in enumerate(range(0, starts, share)):
            rounding, end = _ROUNDINGS[(turn + part) % len(_ROUNDINGS)], min(starts, begin + share)
            firsts = range(begin, end, size)
            chunks += [_Chunk(key, at, min(size, end - at), rounding, parents) for at in firsts]
        found = Found.at(self.space._no_atoms)
        return joined([found, *self._map(chunks)])

    def glance(self, key: int, starts: int, parents: Array) -> Found:
        """One short climb from fresh starts and as many mutations, for when rough peaks will do."""
        found = self._starts(key, 0, 2 * starts, parents, 1)
        found = self._climb(found, 30, 0.05, 0.5, self._single(0.1))
        return self.distinct(found, 0.1, 2 * starts)

    def finish(
        self, found: Found, count: int, known: Array | None = None, sharp: bool = False
    ) -> Found:
        """Climbs to the top from the best `count` distinct points, and from all `known` ones.

        Unless `sharp`, kinks stay slightly rounded for all but the last digits of the highest.
        """
        found = self.distinct(found, _SAME_PEAK, count)
        if known is not None:
            found = joined([found, Found.at(known)])
        single = self._single(self.accuracy)
        found = self._climb(found, 20 + self._size, 0 if sharp else 2 * self.accuracy, 0.02, single)
        found = found.take(np.argsort(-found.values, kind="stable"))
        cut = max(32, count // 8)
        found = joined([self.polish(found.take(slice(cut))), found.take(slice(cut, None))])
        return self.distinct(found, min(_SAME_PEAK, self.accuracy), len(found.values))

    def polish(self, found: Found) -> Found:
        """Climbs the last digits, which take long on a kink."""
        digits = max(2, round(-math.log10(self.accuracy)))
        single = self._single(self.accuracy / 3)
        return self._climb(found, digits * (12 + self._size), 0.0, 0.003, single, 0.01)

    def distinct(self, found: Found, radius: float, count: int) -> Found:
        """The highest `count` points that differ on the data, with their neighbours' hits."""
        found = found.take(np.argsort(-found.values, kind="stable"))
        if self.resources.expired:
            return found.take(slice(min(count, _SURVIVORS)))
        leaders = self._leaders(found.thetas, radius, count)
        hits = np.bincount(leaders + 1, found.hits, len(leaders) + 1)[1:].astype(np.int64)
        return found._replace(hits=hits).take(leaders == np.arange(len(leaders)))

    def unlike(self, found: Found, known: Array, radius: float) -> Found:
        """The points that differ on the data from all `known` ones, and from those before them."""
        thetas = np.concatenate([known, found.thetas])
        leading = self._leaders(thetas, radius, len(thetas)) == np.arange(len(thetas))
        return found.take(leading[len(known) :])

    def _leaders(self, thetas: Array, radius: float, count: int) -> NDArray[np.intp]:
        control = self.resources.control()
        return core.leaders(self.space._core, self.X, thetas, radius, count, control)

    def _climb(
        self,
        found: Found,
        evaluations: int,
        rounding: float,
        reach: float,
        single: bool,
        patience: float = 0.1,
    ) -> Found:
        if self.resources.expired:
            return found
        thetas = found.thetas.copy()
        rounding *= self._rounding_unit
        settings = core.Climb(evaluations, rounding, reach, patience * self.accuracy, single)
        control = self.resources.control()
        values = core.climb(self.space._core, self.X, self.C, thetas, settings, control)
        return Found(thetas, values, found.hits)

    @property
    def _size(self) -> int:
        """Climbs take longer with more parameters, up to a point."""
        return min(self.space.n_parameters, 100)

    @functools.cached_property
    def _rounding_unit(self) -> float:
        return rounding_unit(self.space, self.X)

    @functools.cached_property
    def _term_size(self) -> float:
        return term_size(self.space, self.X, self.C)

    @functools.cached_property
    def _anchors(self) -> Array:
        """The rows of X, resampled in favour of large |C|, where the narrowest peaks are."""
        sizes = np.abs(self.C).sum(axis=1)
        sizes /= sizes.max() or 1.0
        mass = (sizes * np.sqrt(sizes)).cumsum()
        return self.X[np.searchsorted(mass, np.linspace(0, mass[-1], len(mass) + 2)[1:-1])]

    def _single(self, accuracy: float) -> bool:
        """Whether rounding in single precision is too small to matter."""
        return 1e-7 * self._term_size + 1e-6 * self.height < 0.1 * accuracy * self.height

    def _starts(self, key: int, first: int, count: int, parents: Array, run: int) -> Found:
        origins, control = core.Origins(self._anchors, parents, run), self.resources.control()
        return Found.at(core.sample(self.space._core, self.X, origins, key, first, count, control))

    def _explore(self, chunk: _Chunk) -> Found:
        key, first, count, rounding, parents = chunk
        rounding /= math.sqrt(self.jaggedness)
        single, length = self._single(1e-2), self._size // 2
        found = self._starts(key, first, count, parents, BATCH)
        found = self._climb(found, 30 + length, rounding, 0.5 if rounding else 0.1, single)
        order = np.lexsort((-found.values, np.arange(count) // BATCH))
        found = found.take(order[np.arange(count) % BATCH < _SURVIVORS])
        return self._climb(found, 40 + length, rounding / 6, 0.1, single)

    def _map(self, chunks: list[_Chunk]) -> Iterator[Found]:
        resources = self.resources
        if resources.executor is None:
            yield from (self._explore(chunk) for chunk in chunks if not resources.expired)
            return
        portable = replace(self, resources=Resources(1))  # the executor decides how many run
        futures = [resources.executor.submit(portable._explore, chunk) for chunk in chunks]
        try:
            yield from (future.result() for future in futures if resources.finishes(future))
        finally:
            for future in futures:
                future.cancel()
