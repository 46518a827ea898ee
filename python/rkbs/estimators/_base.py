"""What the regressor and the classifier share: everything after the targets have been encoded."""

import numbers
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from joblib import Parallel, effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _checks as checks
from .._checks import Array
from .._native import thread_count
from .._resources import Resources
from ..expansion import Expansion
from ..losses import Loss
from ..solution import ConvergenceWarning, Solution
from ..solvers import regularize
from ..space import LeakyReLU, Space
from ..training import train
from ..weights import Gaussian
from ._scaling import Scaling, Table, location_and_spread
from ._selection import Candidate, Fold, Selection

Split = tuple[NDArray[np.intp], NDArray[np.intp]]

# Saturating units at a large scale fit sharp features, and silu at a smaller one smooth trends.
_AUTOMATIC = (("tanh", 6.0), ("silu", 3.0))
_SCALES = (1.5, 3.0, 6.0)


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

    def _fit(
        self, table: Table, scaling: Scaling, loss: Loss, y: ArrayLike, groups: ArrayLike | None
    ) -> None:
        resources = Resources.checked(self.threads, self.time_limit)
        lam = None if self.lam is None else checks.number("lam", self.lam)
        checks.number("tol", self.tol, 0, 1)
        cap = None if self.max_atoms is None else checks.integer("max_atoms", self.max_atoms, 1)
        seed = int(check_random_state(self.random_state).randint(2**31))
        whole = table.take(slice(None))
        candidates = [Candidate(space, scaling) for space in self._spaces(scaling)]
        self.cv_results_: dict[str, Any] | None = None
        self.best_index_: int | None = None
        self.fold_functions_: list[Expansion] = []
        self.solution_: Solution | None = None

        if lam is not None and self.scale is not None:
            chosen, f = candidates[0], None
        else:
            folds = self._folds(table, y, groups)
            chosen, lam, f = self._select(whole, folds, candidates, loss, seed, resources)
        X, Y, weights = chosen.scaling.apply(whole)
        shared: dict[str, Any] = {
            "loss": loss, "lam": lam, "intercept": True, "sample_weight": weights, "seed": seed,
            "threads": self.threads,
        }  # fmt: skip
        if f is None or self.refit:
            seconds = max(resources.seconds * (0.8 if cap else 1), 1e-9)
            self.solution_ = regularize(
                chosen.space,
                X,
                Y,
                start=f,
                tol=self.tol,
                time_limit=seconds,
                progress=False,
                **shared,
            )
            f = self.solution_.function
        if cap is not None and len(f.thetas) > cap:
            seconds = max(resources.seconds, 1e-9)
            f = train(chosen.space, X, Y, cap, start=f, steps=1000, time_limit=seconds, **shared)
            self.solution_ = None
        self.function_ = chosen.scaling.undo(f)
        self.lam_, self.scale_ = lam, chosen.space.weight.scale
        self.gap_ = None if self.solution_ is None else self.solution_.gap

    def _select(
        self,
        table: Table,
        folds: list[Fold],
        candidates: list[Candidate],
        loss: Loss,
        seed: int,
        resources: Resources,
    ) -> tuple[Candidate, float, Expansion]:
        """Cross-validates. Returns the choice, and its averaged function of the scaled data."""
        jobs = effective_n_jobs(self.n_jobs)
        threads = self.threads or (None if jobs == 1 else max(1, thread_count(None) // jobs))
        comparing = resources.share(0.6 if self.refit or self.max_atoms else 0.85)
        with Parallel(self.n_jobs, prefer="threads") as parallel:
            selection = Selection(table, folds, loss, self.lam, seed, threads, parallel)
            selection.explore(candidates, comparing)
            if self.scale is None:
                selection.reweight(comparing)
            if comparing.expired:
                message = "time_limit cut the cross-validation short. Raise it for a better model."
                warnings.warn(message, ConvergenceWarning, stacklevel=4)
            f = selection.average(resources.share(0.3 if self.refit or self.max_atoms else 1))
        chosen, step = selection.best
        self.cv_results_, self.best_index_ = selection.results()
        self.fold_functions_ = [*map(chosen.scaling.undo, selection.functions(chosen, step.atoms))]
        return chosen, self.lam or step.lam, f

    def _spaces(self, scaling: Scaling) -> list[Space]:
        choices: Iterable[tuple[str | LeakyReLU, float]] = _AUTOMATIC
        if self.scale is not None:
            choices = [("tanh" if self.activation == "auto" else self.activation, self.scale)]
        elif self.activation != "auto":
            choices = [(self.activation, scale) for scale in _SCALES]
        shape = len(scaling.used), len(scaling.output_shift), self.widths
        return [Space(*shape, activation, Gaussian(scale)) for activation, scale in choices]

    def _folds(self, table: Table, y: Any, groups: ArrayLike | None) -> list[Fold]:
        if len(y) < 2:
            raise ValueError("Cross-validation needs more than 1 sample. Give both lam and scale.")
        splitter = self.cv
        if isinstance(splitter, numbers.Integral):
            count = checks.integer("cv", splitter, 2)
            splitter = (
                self._splitter(count, y)
                if groups is None
                else GroupKFold(min(count, len(np.unique(groups))))
            )
        splits = (
            self._usable(table, split) for split in check_cv(splitter).split(table.X, y, groups)
        )
        folds = [Fold(table.take(rows), table.take(held_out)) for rows, held_out in splits]
        folds = [fold for fold in folds if len(fold.train.X) and len(fold.test.X)]
        whole = table.take(slice(None))
        return folds or [Fold(whole, whole)]  # too few rows have weight to hold any out

    def _splitter(self, count: int, y: Any) -> Any:
        return KFold(min(count, len(y)), shuffle=True, random_state=self.random_state)

    def _usable(self, table: Table, split: Split) -> Split:
        return split

    def _table(self, X: Array, Y: Array, sample_weight: ArrayLike | None) -> Table:
        weights = checks.row_weights(sample_weight, len(X))
        return Table(checks.real_array("X", X, 1e300), checks.real_array("y", Y, 1e300), weights)

    def _scaling(self, table: Table, outputs: tuple[Array, Array], vector: bool) -> Scaling:
        X, _, weights = table.take(slice(None))
        return Scaling(*location_and_spread(X, weights, robust=True), *outputs, vector)

    def _validated(self, X: ArrayLike, *y: Any, **options: Any) -> Any:
        if np.ma.is_masked(X):
            raise ValueError("X has masked entries. Drop them, or pass X.filled(value).")
        return validate_data(self, X, *y, dtype=np.float64, **options)

    def _values(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "function_")
        return self.function_(self._validated(X, reset=False), self.threads)
