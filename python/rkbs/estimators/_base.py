"""What the regressor and the classifier share: everything after the targets have been encoded."""

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn.exceptions
from joblib import Parallel, effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import solution
from .._base import checks
from .._base.budget import Budget
from .._base.checks import Array
from .._base.threads import thread_count
from .._model.activations import LeakyReLU
from .._model.expansion import Expansion
from .._model.losses import Loss
from .._model.space import Space
from .._model.weights import Gaussian
from ._folds import Fold, Given, make_folds
from ._hurry import within_time
from ._scaling import Scaling
from ._selection import Candidate, Selection
from ._solving import Solver
from ._table import Part, Table

LARGEST_RAW = 1e300  # whose differences are still finite


@dataclass(frozen=True)
class _Settings:
    # Saturating units at a large scale fit sharp features, and silu at a smaller one smooth trends.
    automatic: tuple[tuple[str, float], ...] = (("tanh", 6.0), ("silu", 3.0))
    scales: tuple[float, ...] = (1.5, 3.0, 6.0)  # from nearly linear units to nearly steps
    # Shares of the time that is left, in proportion to what each phase usually takes.
    comparing: float = 0.8
    before_solving: float = 0.6
    before_cutting: float = 0.8


_SETTINGS = _Settings()


class ConvergenceWarning(solution.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """A filter for either of its bases catches it."""


class RKBSEstimator(BaseEstimator):
    lam: float | None
    scale: float | None
    widths: Sequence[int]
    activation: str | LeakyReLU
    cv: Any
    refit: bool
    max_atoms: int | None
    tol: float
    time_limit: float | None
    n_jobs: int | None
    threads: int | None
    random_state: Any

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[Budget]:
        """Starts the clock, and puts the old model back if the fit raises."""
        before = dict(vars(self))
        try:
            yield Budget.checked(self.threads, self.time_limit)
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(
        self, given: Given, table: Table, scaling: Scaling, loss: Loss, budget: Budget
    ) -> None:
        lam = None if self.lam is None else checks.number("lam", self.lam)
        tol, refit = checks.number("tol", self.tol, 0, 1), checks.flag("refit", self.refit)
        cap = None if self.max_atoms is None else checks.integer("max_atoms", self.max_atoms, 1)
        seed = int(check_random_state(self.random_state).randint(2**31))
        direct = lam is not None and self.scale is not None
        self.cv_results_: dict[str, Any] | None = None
        self.best_index_: int | None = None
        self.fold_functions_: list[Expansion] = []
        self.solution_: solution.Solution | None = None

        chosen, f, complete = self._candidates(scaling)[0], None, True
        if not direct:
            folds = make_folds(self.cv, given, table, seed)
            hurried = budget.share(_SETTINGS.before_solving if refit or cap else 1)
            selection, f, complete = self._select(table, folds, scaling, loss, seed, hurried)
            chosen, lam = selection.best[0], lam or selection.best[1].lam
            self.cv_results_, self.best_index_ = selection.results()
            self.fold_functions_ = [*map(chosen.scaling.undo, selection.fold_functions())]
        elif budget.seconds < math.inf:  # a solve that is cut short may have next to nothing
            rows = Part.of(table.weights)
            hurried = budget.share(1 - _SETTINGS.before_solving)
            selection, f, _ = self._select(table, [Fold(rows, rows)], scaling, loss, seed, hurried)
            f = scaling.including(f, selection.best[0].scaling)

        assert lam is not None
        solver = Solver(chosen.space, chosen.scaling, table, loss, lam, seed)
        if direct or refit:
            hurried = budget.share(_SETTINGS.before_cutting if cap else 1)
            self.solution_ = solver.solution(f, tol, hurried, afresh=direct)
            f = self.solution_.function
        assert f is not None
        status = self.solution_.status if self.solution_ else "converged"
        if cap is not None and len(f.thetas) > cap:
            f, sufficed = solver.cut_down(f, cap, budget)
            self.solution_, complete = None, complete and sufficed
        self.function_ = chosen.scaling.undo(f)
        self.lam_, self.scale_ = lam, chosen.space.weight.scale
        self.gap_ = None if self.solution_ is None else self.solution_.gap
        if status == "time_limit" or not complete:
            message = "time_limit cut the fit short. Raise it for a better model."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif status != "converged":
            message = f"The solve ended with status {status!r}, short of tol. Raise tol or lam."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _select(
        self,
        table: Table,
        folds: list[Fold],
        scaling: Scaling,
        loss: Loss,
        seed: int,
        budget: Budget,
    ) -> tuple[Selection, Expansion, bool]:
        """The comparison, its averaged function of the scaled data, and whether time sufficed."""
        if (jobs := effective_n_jobs(self.n_jobs)) > 1 and self.threads is None:
            budget = replace(budget, threads=max(1, thread_count(None) // jobs))
        comparing = budget.share(_SETTINGS.comparing)

        def compare(selection: Selection, scaling: Scaling) -> Selection:
            selection = selection.explored(self._candidates(scaling), comparing)
            return selection.reweighted(comparing) if self.scale is None else selection

        with Parallel(self.n_jobs, prefer="threads") as parallel:
            full = Selection(table, Part.of(table.weights), folds, loss, self.lam, seed, parallel)
            selection, complete = within_time(full, scaling, compare, comparing)
            return selection, selection.average(budget), complete and not budget.expired

    def _candidates(self, scaling: Scaling) -> list[Candidate]:
        choices: Iterable[tuple[str | LeakyReLU, float]] = _SETTINGS.automatic
        if self.scale is not None:
            choices = [("tanh" if self.activation == "auto" else self.activation, self.scale)]
        elif self.activation != "auto":
            choices = [(self.activation, scale) for scale in _SETTINGS.scales]
        shape = len(scaling.used), len(scaling.output_shift), self.widths
        return [
            Candidate(Space(*shape, activation, Gaussian(scale)), scaling)
            for activation, scale in choices
        ]

    def _validated(self, X: ArrayLike, *y: Any, **options: Any) -> Any:
        for name, value in zip("Xy", (X, *y), strict=False):
            if np.ma.is_masked(value):
                raise ValueError(f"{name} has masked entries. Drop them, or fill them in.")
        return validate_data(self, X, *y, dtype=np.float64, **options)

    def _values(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "function_")
        return self.function_(self._validated(X, reset=False), self.threads)
