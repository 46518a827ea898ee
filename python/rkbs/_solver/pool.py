"""The peaks that a solve has found, and the searches that add to them.

A peak is a local maximum of |g|, where g is the dual function. Searching for peaks is the linear
oracle of Frank-Wolfe, or the pricing step of column generation.

The pool holds the peaks that are highest for the latest dual. The archive holds many more, all
distinct, whatever their heights at present.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._base.budget import Budget, Phase
from .._base.checks import Array
from .._base.native import core
from .._base.rows import equal_rows
from .._base.seeds import key
from .._space.search import Evidence, PeakFinder, Peaks, Points
from .effort import Effort
from .iterate import Iterate
from .problem import Problem

# Starts come in pairs of batches: one batch of fresh starts, and one of mutations.
_PAIR = 2 * core.BATCH


@dataclass(frozen=True)
class _Settings:
    # The pool keeps `kept` peaks, and `kept_for_each_atom` more for each atom in use. Each round
    # prices all of them, near copies included, and the refit chooses from them.
    kept: int = 1000
    kept_for_each_atom: int = 4
    # For large atoms `kept` is lowered, so that the kept peaks have at most this many parameters in
    # all. Each round copies them, and this many parameters take 256 MB.
    kept_parameters: int = 2**25
    # In each round, this many of the archive's highest peaks join the pool, plus one for each atom.
    recalled: int = 300
    # A rough search has this many starts, which find a few useful peaks while those are plentiful.
    rough_starts: int = 64
    # One start in `finalists` climbs all the way to its peak, since the others seldom overtake the
    # leading ones. At least `least_finalists` do so, which is enough to feed a refit.
    finalists: int = 10
    least_finalists: int = 32
    # A round has one more pair of batches for every `atoms_for_each_pair` atoms, and so finds about
    # as many peaks as a refit takes. It has at most atoms**2 / (refit_cost * parameters) such
    # pairs, so that the search costs no more than the refit.
    atoms_for_each_pair: int = 40
    refit_cost: int = 3000
    # Peaks become rarer as a solve goes on, so a round's starts grow to `round_share` of those of
    # all earlier rounds. This growth ends at `largest_round` of the usual size of a final search,
    # beyond which more rounds do better than larger ones.
    round_share: float = 0.02
    largest_round: float = 0.04
    # The usual size of a final search is `least_starts`, plus `starts_for_each_atom` for each atom
    # and dimension. The first number of each pair is for shallow or smooth atoms, and the second
    # for atoms with two or more rectifier layers. The size grows in this way because a dual has
    # about as many peaks near the top as the solution has atoms, and every input and layer makes
    # them harder to find.
    starts_for_each_atom: tuple[int, int] = (8, 20)
    least_starts: tuple[int, int] = (3000, 20_000)
    # The dimensions are the inputs times the hidden layers, up to this many. Beyond this limit,
    # plain starts gain little.
    most_dimensions: int = 8
    # A final search may stop early, once new peaks have stopped appearing. It still runs for
    # `least_share` of its usual size. It also runs for `share_of_spent` of the rounds' starts,
    # since peaks that took many starts to find are rare.
    least_share: float = 0.06
    share_of_spent: float = 0.2
    # A final search does not stop early until the product of its starts, the entries of C and an
    # atom's parameters reaches this value. That takes some tens of milliseconds, which are not
    # worth saving.
    cheap_work: int = 2_000_000
    # This replaces `cheap_work` where the highest peak may be much rarer than the others. It takes
    # about a second, for thousands of starts on a small table.
    work_for_rare_peaks: int = 80_000_000
    # If a rise of the highest peak by less than the share `fine_rise` matters, there is no room for
    # a missed peak. A cheap search may then be `fine_factor` times its usual size.
    fine_rise: float = 1e-3
    fine_factor: int = 4
    # The shortest final search is cut into this many generations, one for each of the amounts by
    # which the climbs round a rectifier's kink.
    least_generations: int = 4
    # A final search also climbs again from the pool's highest peaks, since the highest of all often
    # lies beside one of them. It takes `final_revisits` of them, and `revisits_for_each_atom` more
    # for each atom, because the pool holds an atom's peak more than once.
    final_revisits: int = 256
    revisits_for_each_atom: int = 2


_SETTINGS = _Settings()


@dataclass(frozen=True, eq=False)
class Pool:
    problem: Problem
    finder: PeakFinder
    stream: tuple[int, ...]  # The seed comes first, and then numbers that identify its purpose.
    thetas: Array
    # This returns the archive, which is made on first use. All copies of the pool share and change
    # one archive.
    archive: Callable[[], core.Archive]
    frontier: Sequence[Points] = ()  # The search mutates these peaks, the highest of the new ones.
    searches: int = 0
    starts: int = 0  # This counts the starts of all searches.
    spent: int = 0  # This counts the starts for the present problem, without the final searches.
    evidence: Evidence | None = None  # This is what the last final search saw.

    @classmethod
    def of(cls, problem: Problem, *stream: int, thetas: Array | None = None) -> Self:
        thetas = problem.narrow.no_atoms if thetas is None else thetas
        archive = functools.cache(lambda: core.Archive(problem.workspace.native))
        return cls(problem, PeakFinder(problem.workspace), stream, thetas, archive)

    @property
    def is_deep_rectifier(self) -> bool:
        """Whether an atom has two rectifier layers or more."""
        return self.problem.narrow.rectified and len(self.problem.narrow.widths) > 1

    @property
    def _combines_smooth_units(self) -> bool:
        """Whether a peak can be a combination of several smooth units."""
        narrow = self.problem.narrow
        return not narrow.rectified and max(narrow.widths, default=1) > 1

    def for_problem(self, problem: Problem) -> Self:
        """The pool and its archive, for other targets or another lam on the same rows."""
        return replace(self, problem=problem, frontier=(), spent=0, evidence=None)

    def including(self, *thetas: Array) -> Self:
        if not any(map(len, thetas)):
            return self
        return replace(self, thetas=np.concatenate([self.thetas, *thetas]))

    def search(
        self, C: Array, iterate: Iterate, effort: Effort, budget: Budget
    ) -> tuple[Peaks, float, Self]:
        """Runs one round's search for the peaks of the dual C.

        Returns the peaks that it found, the height of the highest peak that is now known for C, and
        the updated pool.
        """
        pool, highest = self._ranked(C, iterate, budget)
        peaks, pool = pool.new_peaks(C, iterate, effort, budget)
        return peaks, max(highest, peaks.highest), pool

    def new_peaks(
        self, C: Array, iterate: Iterate, effort: Effort, budget: Budget
    ) -> tuple[Peaks, Self]:
        """Like `search`, without ranking the pool and the archive."""
        atoms, lam = iterate.atoms.thetas, iterate.lam
        starts = _SETTINGS.rough_starts if effort.rough else self._round_starts(atoms)
        size = core.SearchBudget(
            starts, _finalists(starts), lam, effort.accuracy, effort.rough, self.searches
        )
        # Each round climbs again from half of the atoms in turn, as their peaks move with the dual.
        return self._find(C, size, atoms, atoms[self.searches % 2 :: 2], "search", budget)

    def recalled(self, C: Array, iterate: Iterate, budget: Budget) -> Array:
        """The archive's highest peaks for C."""
        count = _SETTINGS.recalled + len(iterate.atoms.thetas)
        return self.archive().highest(self.problem.on_points(C), count, budget.control())

    def highest(self, iterate: Iterate, budget: Budget) -> float:
        """Estimates the highest peak of the iterate's own dual function, by a rough search."""
        return self.search(iterate.C, iterate.with_lam(math.inf), Effort(rough=True), budget)[1]

    def final_search(
        self,
        C: Array,
        iterate: Iterate,
        accuracy: float,
        rise: float,
        cutoff: float,
        budget: Budget,
    ) -> tuple[Peaks, Self]:
        """Runs a search tens of times as large as a round's, to check a dual.

        Args:
            C: A dual whose highest known peak is about lam.
            iterate: The present iterate, whose number of atoms sets the size of the search.
            accuracy: The accuracy of the peaks' values, as a share of lam.
            rise: The search restarts its count of starts whenever the highest peak rises by this
                share.
            cutoff: The search ends at once if it finds a peak above this height.
            budget: The threads and the time that the search may use.
        """
        atoms, lam = iterate.atoms.thetas, min(self.problem.lam, iterate.lam)
        pool, _ = self._ranked(C, iterate, budget)
        revisits = _SETTINGS.final_revisits + _SETTINGS.revisits_for_each_atom * len(atoms)
        known = pool.thetas[:revisits]
        jaggedness = self.jaggedness(C, lam)
        usual = self._usual_starts(atoms) * jaggedness**2
        has_rare_peaks = jaggedness > 1 or self._combines_smooth_units
        work = _SETTINGS.work_for_rare_peaks if has_rare_peaks else _SETTINGS.cheap_work
        from_rounds = _SETTINGS.share_of_spent * self.spent
        longest = usual * (_SETTINGS.fine_factor if rise < _SETTINGS.fine_rise else 1)
        entries = len(self.problem.X) * C.shape[1]
        cheap = min(longest, work / (entries * self.problem.narrow.n_parameters))
        least = math.ceil(max(_SETTINGS.least_share * usual, from_rounds, cheap))
        patience = max(math.ceil(usual), least)
        starts = _PAIR * math.ceil(least / (_SETTINGS.least_generations * _PAIR))
        size = core.SearchBudget(starts, _finalists(starts), lam, accuracy, turn=self.searches)
        persistence = core.Persistence(least, patience, rise, cutoff)
        return pool._find(C, size, known, known, "final search", budget, persistence)

    def jaggedness(self, C: Array, height: float) -> float:
        """Returns a measure, from 1 to 4, of how narrow the peaks of about this height are."""
        return self.finder.jaggedness(self.problem.on_points(C), height)

    def climb(self, C: Array, thetas: Array, accuracy: float, budget: Budget) -> tuple[Peaks, Self]:
        """Returns the peaks that local ascent reaches from these thetas, and the updated pool."""
        size = core.SearchBudget(0, 0, self.problem.lam, accuracy)
        return self._find(C, size, thetas[:0], thetas, "proof", budget)

    def _find(
        self,
        C: Array,
        size: core.SearchBudget,
        parents: Array,
        revisits: Array,
        phase: Phase,
        budget: Budget,
        persistence: core.Persistence | None = None,
    ) -> tuple[Peaks, Self]:
        """Runs a search in the core, and adds its peaks to the pool.

        The search mutates `parents` into new starts, and climbs again from `revisits`. Its peaks
        also join the archive, unless it was rough or the time is up.
        """
        stream = key(*self.stream, self.searches)
        with budget.timing(phase):
            found = self.finder.find(
                self.problem.on_points(C),
                size,
                stream,
                budget,
                parents,
                revisits,
                self.frontier,
                persistence,
            )
            if not (size.rough or budget.expired):
                self.archive().add(found.peaks.thetas, budget.control())
        searches, starts = self.searches + 1, self.starts + found.evidence.starts
        pool = replace(self, frontier=found.frontier, searches=searches, starts=starts)
        if persistence:
            pool = replace(pool, evidence=found.evidence)
        else:
            pool = replace(pool, spent=self.spent + found.evidence.starts)
        return found.peaks, pool.including(found.peaks.thetas)

    def _ranked(self, C: Array, iterate: Iterate, budget: Budget) -> tuple[Self, float]:
        """Adds the atoms and the archive's best peaks to the pool, and keeps the highest for C.

        Returns the pool, sorted with the highest peak first, and the height of that peak.
        """
        if budget.expired:
            return self, 0.0
        atoms = iterate.atoms.thetas
        with budget.timing("search"):
            thetas = np.concatenate([self.thetas, atoms, self.recalled(C, iterate, budget)])
            thetas = thetas[np.sort(equal_rows(thetas)[0])]
            heights = self.problem.estimated_heights(C, thetas, budget)
        kept = min(_SETTINGS.kept, _SETTINGS.kept_parameters // thetas.shape[1])
        count = kept + _SETTINGS.kept_for_each_atom * len(atoms)
        ranked = thetas[np.argsort(-heights, kind="stable")[:count]]
        return replace(self, thetas=ranked), float(heights.max(initial=0.0))

    def _round_starts(self, atoms: Array) -> int:
        """A round's starts, which grow as peaks become rare and as the refit becomes costly."""
        count, parameters = atoms.shape
        affordable = count**2 // (_SETTINGS.refit_cost * parameters)
        largest = _SETTINGS.largest_round * self._usual_starts(atoms)
        for_rarity = int(min(_SETTINGS.round_share * self.spent, largest)) // _PAIR
        for_atoms = min(count // _SETTINGS.atoms_for_each_pair, affordable)
        return _PAIR * (1 + max(for_rarity, for_atoms))

    def _usual_starts(self, atoms: Array) -> int:
        """Returns the size of a final search for these atoms, if the dual is not jagged."""
        space, kind = self.problem.narrow, self.is_deep_rectifier
        dimensions = min(space.inputs * max(len(space.widths), 1), _SETTINGS.most_dimensions)
        each = _SETTINGS.starts_for_each_atom[kind] * dimensions
        return each * len(atoms) + _SETTINGS.least_starts[kind]


def _finalists(starts: int) -> int:
    return max(_SETTINGS.least_finalists, starts // _SETTINGS.finalists)
