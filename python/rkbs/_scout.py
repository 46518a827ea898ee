"""The searches of a solve: a small one each round, and a large one before a gap is believed."""

import math
from collections.abc import Iterator

import numpy as np

from ._checks import Array
from ._descent import Descent
from ._found import Found
from ._frontier import Frontier
from ._search import BATCH, Search
from ._seeds import key

_POOL = 2000  # peaks kept, besides four for each atom
_AUDIT_PARTS = 24


class Scout:
    def __init__(self, descent: Descent, seed: int) -> None:
        self.descent, self.seed = descent, seed
        self.searches = 0
        self.starts = 0  # since the last round was recorded
        self.spent = 0  # starts of the rounds so far
        self.batches = 1  # of each of a round's two kinds of start
        self.frontier = Frontier()

    @property
    def rugged(self) -> bool:
        """Kinks upon kinks make by far the most peaks."""
        space = self.descent.problem.narrow
        return space._rectified and len(space.widths) > 1

    @property
    def _usual_starts(self) -> int:
        """The size of the final search for a usual dual of this shape.

        A dual has about as many peaks near the top as the solution has atoms, and more places to
        hide them with every input and layer.
        """
        space = self.descent.problem.narrow
        reach = min(space.inputs * max(len(space.widths), 1), 8)
        each, base = (20, 128) if self.rugged else (8, 18)
        return each * reach * (len(self.descent.atoms.thetas) + 32) + base * BATCH

    def search(self, C: Array, accuracy: float, hasty: bool) -> tuple[Found, float]:
        """A round's search. Returns its peaks, and the highest that is known for C."""
        descent, search = self.descent, self._search(C, accuracy)
        atoms = descent.atoms.thetas
        highest = descent.trim_pool(C, _POOL + 4 * len(atoms))
        known = descent.pool[:32]
        if hasty:
            found = self._run(search, BATCH, atoms, known)
            return found, max(highest, found.highest)
        # A refit costs the square of the atoms, so with many it pays to bring it more peaks.
        least = 1 + min(len(atoms) // 20, len(atoms) ** 2 // (3000 * atoms.shape[1]))
        known = np.concatenate([atoms[self.searches % 2 :: 2], known])
        starts = max(least, self.batches) * BATCH
        found = self._breed(search, starts, atoms, known)
        self.spent += 2 * starts
        scarce = (found.values > descent.lam * (1 + accuracy)).sum() < 16
        most = self._usual_starts // ((64 if self.rugged else 32) * BATCH)
        self.batches = max(1, min(most, self.batches + (1 if scarce else -1)))
        return found, max(highest, found.highest)

    def audit(self, C: Array, accuracy: float) -> Iterator[Found]:
        """The final search, in parts, so that a failure shows early.

        It is larger if peaks are narrow, or so rare that the rounds took many starts to find them.
        """
        descent, search = self.descent, self._search(C, accuracy)
        descent.trim_pool(C, len(descent.pool))
        atoms = descent.atoms.thetas
        parents = known = np.concatenate([atoms, descent.pool[: 256 + 2 * len(atoms)]])
        total = max(self._usual_starts * search.jaggedness**2, self.spent / 4)
        batches = math.ceil(total / (2 * BATCH))
        size = max(2, math.ceil(batches / _AUDIT_PARTS))
        for _ in range(0, batches, size):
            found = self._breed(search, size * BATCH, parents, known)
            parents, known = np.concatenate([found.thetas[:8], parents]), known[:0]
            yield found

    def glance(self, C: Array) -> Found:
        """A few rough peaks."""
        self.searches += 1
        self.starts += BATCH
        parents = self.descent.atoms.thetas
        return self._search(C, 0.1).glance(key(self.seed, self.searches - 1), BATCH // 2, parents)

    def climb(self, C: Array, accuracy: float, thetas: Array) -> Found:
        """The peaks above these points."""
        return self._search(C, accuracy).finish(Found.at(thetas[:0]), 0, thetas, sharp=True)

    def _search(self, C: Array, accuracy: float) -> Search:
        problem, descent = self.descent.problem, self.descent
        return Search(problem.narrow, problem.X, C, descent.lam, accuracy, descent.resources)

    def _breed(self, search: Search, starts: int, parents: Array, known: Array) -> Found:
        """`_run` with the frontier among the parents, if an atom has units to recombine."""
        if max(search.space.widths, default=1) == 1:
            return self._run(search, starts, parents, known)
        found = self._run(search, starts, self.frontier.parents(search, parents), known)
        self.frontier.update(search, found, np.concatenate([parents, self.descent.pool[:400]]))
        return found

    def _run(self, search: Search, starts: int, parents: Array, known: Array) -> Found:
        """Climbs from `starts` fresh points, as many mutations of `parents`, and the `known`."""
        number = self.searches
        self.searches += 1
        self.starts += 2 * starts
        found = search.explore(key(self.seed, number), 2 * starts, number, parents)
        return search.finish(found, max(32, starts // 5), known, number % 3 == 0)
