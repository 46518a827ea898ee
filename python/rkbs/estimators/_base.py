"""What the regressor and the classifier share: everything after the targets have been encoded."""

from __future__ import annotations

import contextlib
import numbers
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import solution
from .._base import checks
from .._base.budget import Budget
from .._base.checks import Array
from .._losses import Loss
from .._tabular import cells, frames, sparse
from .._tabular.blend import Blend
from .._tabular.fitted import FittedExpansion
from ._data.folds import Given
from ._explaining.importances import importances
from ._explaining.summary import Summary
from ._pipeline import Result, run
from ._tasks.workers import Workers, working
from ._warm import Setup, snapshot

# These parameters say how a fit is run, and not which model is wanted. A warm start may therefore
# follow a fit that had other values for them.
_IGNORED_BY_WARM_START = ("warm_start", "progress", "time_limit", "n_jobs", "threads")


def drawn_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


def _check_no_missing_targets(y: Any) -> None:
    """Raises an error that lists the rows with a missing target, as scikit-learn's does not."""
    targets = np.atleast_1d(frames.as_array(y))
    if targets.dtype.kind == "O":
        missing = np.frompyfunc(cells.is_missing, 1, 1)(targets).astype(bool)
    else:
        missing = targets != targets
    if len(rows := np.flatnonzero(missing.any(axis=tuple(range(1, missing.ndim))))):
        raise ValueError(
            f"Input y contains NaN in the rows {frames.listed(rows.tolist())}, counted from 0. "
            "Drop those rows from X and y. Only X may have missing values."
        )


class ConvergenceWarning(solution.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """A convergence warning that is caught by a filter for rkbs's class or for scikit-learn's."""


class RKBSEstimator(BaseEstimator):
    lam: float | None
    scale: float | None
    widths: Sequence[int]
    activation: Any
    categorical: Any
    monotonic_cst: Any
    cv: Any
    refit: bool
    max_atoms: int | None
    tol: float
    recipe: dict[str, Any] | None
    warm_start: bool
    time_limit: float | None
    progress: bool | None
    n_jobs: int | None
    threads: int | None
    random_state: Any

    function_: FittedExpansion | Blend

    @property
    def feature_importances_(self) -> Array:
        """The permutation importance of each column, as a share of the total.

        A column's importance is the mean squared change of the predictions when that column is
        shuffled, on a sample of the training rows.
        """
        check_is_fitted(self, "function_")
        return importances(self.function_, self._result.sample, self.threads)

    def explain(self, X: Any, background: Any = None) -> tuple[Array, Any]:
        """Gives each column's contribution to each prediction, as an interventional Shapley value.

        A regressor's prediction is explained in the targets' units, without any offset. For a
        classifier, the scores of `decision_function` are explained.

        Args:
            X: Rows with the columns that `fit` saw.
            background: The reference rows against which the contributions are measured. The time
                grows with their number. By default they are about a hundred synthetic rows, with
                the quantiles and rank correlations of the training rows.

        Returns:
            The contributions, of shape (m, columns), and the base value, which is the mean
            prediction on the background. Together they sum to the predictions. With several
            outputs, both have a further, last axis for the outputs.

        Examples:
            >>> X = [[a, b] for a in range(6) for b in range(6)]
            >>> model = RKBSRegressor().fit(X, [2 * a + b for a, b in X])
            >>> contributions, base = model.explain([[5, 1]], background=[[0, 0]])
            >>> contributions.round(2)
            array([[10.,  1.]])
        """
        rows = self._rows(X)
        background = None if background is None else self._rows(background)
        return self.function_.explain(rows, background, self.threads)

    def summary(self) -> Summary:
        """Describes how each column was read, which model was chosen, and its held-out error.

        The error is measured by cross-validation, on the same rows that chose the blend. A warm
        start does not measure it again, and reports the error from the last comparison.

        Returns:
            Text to print. A notebook shows it as tables, and also does so below a fitted estimator.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> model = RKBSRegressor().fit(X, 2 * X[:, 0])
            >>> model.summary().splitlines()[0]
            'RKBSRegressor, fitted under the squared loss'
        """
        check_is_fitted(self, "function_")
        loss = self._result.cold_fit.record.targets.loss
        parameter = f" ({loss.parameter:g})" if loss.parameter else ""
        title = f"{type(self).__name__}, fitted under the {loss.name} loss{parameter}"
        return Summary.of(title, [self._result.columns_section, *self._result.cold_fit.sections])

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and hasattr(self, "function_"):
            bundle["text/html"] += self.summary()._repr_html_()
        return bundle

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[Workers]:
        """Starts the time budget and the workers, and restores the old model if the fit raises."""
        before = dict(vars(self))
        progress = None if self.progress is None else checks.flag("progress", self.progress)
        try:
            with working(
                self.n_jobs, progress, Budget.checked(self.threads, self.time_limit)
            ) as workers:
                yield workers
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(self, given: Given, loss: Loss, classes: Any, workers: Workers) -> None:
        """Fits the encoded targets, sets the fitted attributes, and warns if the fit fell short."""
        parameters = self.get_params(deep=False)
        model_parameters = {
            name: snapshot(value)
            for name, value in parameters.items()
            if name not in _IGNORED_BY_WARM_START
        }
        # These are the flags `has_offsets`, `has_gradients` and `has_groups` of `Setup`.
        extras = given.offsets is not None, given.gradients is not None, given.groups is not None
        target_shape = np.ndim(given.y), given.Y.shape[1]
        setup = Setup(model_parameters, target_shape, classes, *extras)
        earlier = vars(self).get("_result") if checks.flag("warm_start", self.warm_start) else None
        # A `random_state` that is not an integer is replaced by one, so that `best_params_` can
        # repeat the fit.
        if not isinstance(self.random_state, numbers.Integral):
            parameters["random_state"] = drawn_seed(self.random_state)
        seed = drawn_seed(parameters["random_state"])
        result = run(parameters, given, loss, setup, seed, earlier, workers)
        self._adopt(result, parameters, earlier)
        fit = result.fit
        if fit.status == "time_limit" or not fit.complete:
            message = "time_limit cut the fit short. Raise it for a better model."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif fit.status not in ("converged", "stationary"):
            message = f"The solve ended with status {fit.status!r}, short of tol. Raise tol or lam."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _adopt(self, result: Result, parameters: dict[str, Any], earlier: Result | None) -> None:
        """Sets the fitted attributes. A warm fit keeps the results of the last comparison."""
        self._result, report, solution = result, result.cold_fit.report, result.fit.solution
        self.function_, self.fold_functions_ = result.function, result.cold_fit.fold_functions
        self.solution_, self.gap_ = solution, solution.gap if solution else None
        self.cv_results_, self.best_index_ = (
            (report.results, report.best_index) if report else (None, None)
        )
        self.lam_, self.scale_ = (report.lam, report.scale) if report else (self.lam, self.scale)
        if not earlier or result.cold_fit.record is not earlier.cold_fit.record:
            self.best_params_ = parameters | {"recipe": report.recipe if report else None}

    def _validated(self, X: Any, y: Any, numeric: bool) -> tuple[Any, Any]:
        if np.ma.is_masked(y):
            raise ValueError("y has masked entries. Drop them, or fill them in.")
        if y is not None and not frames.is_sparse(y):
            _check_no_missing_targets(y)
        y = validate_data(self, y=y, multi_output=numeric, y_numeric=numeric)
        X = self._checked(X, reset=True)
        check_consistent_length(X, y)
        return sparse.dense_for_fit(X) if frames.is_sparse(X) else X, y

    def _checked(self, X: Any, reset: bool) -> Any:
        """Returns X as a frame or an array, after scikit-learn's checks of its shape and names."""
        X = frames.as_table(X)
        if not frames.is_frame(X):
            array = X if frames.is_sparse(X) else frames.as_array(X)
            X = check_array(
                array, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self
            )
        elif 0 in frames.read(X).shape:
            raise ValueError("X is empty. It needs at least one row and one column.")
        try:
            validate_data(self, X, reset=reset, skip_check_array=True)
        except ValueError as error:
            if reset or not frames.is_frame(X):
                raise
            found = frames.listed(frames.read(X).names or ())
            raise ValueError(f"{error}\nX has the columns {found}.") from None
        return X

    def _rows(self, X: Any) -> Any:
        """Checks X for a prediction, and returns it in a form that `function_` takes.

        A float64 array of the right width skips scikit-learn's checks, which would take several
        times as long as predicting one row.
        """
        state = vars(self)
        plain = type(X) is np.ndarray and X.dtype.char == "d" and X.ndim == 2 and len(X) > 0
        if plain and X.shape[1] == state.get("n_features_in_") and "feature_names_in_" not in state:
            return X
        check_is_fitted(self, "function_")
        columns = self._result.cold_fit.record.columns
        if frames.is_mapping(X) or frames.is_records(X):
            if not columns.named:
                raise ValueError("X has names, but the model was fitted without. Pass an array.")
            return [X] if len(frames.read(X).shape) == 1 else X
        if not self._lacks_only_ignored_columns(X):
            X = self._checked(X, reset=False)
        if isinstance(self.function_, Blend) or frames.is_sparse(X):
            return X
        return columns.numbers(X)[0]

    def _lacks_only_ignored_columns(self, X: Any) -> bool:
        """Whether X is a frame that lacks some fitted columns, all of which the model ignores.

        The remaining columns must be in their fitted order.
        """
        f, X = self.function_, frames.as_table(X)
        if not (
            isinstance(f, Blend)
            and self._result.cold_fit.record.columns.named
            and frames.is_frame(X)
        ):
            return False
        names = frames.read(X).names or ()
        dropped = set(f.ignored).difference(names)
        return bool(dropped) and names == tuple(name for name in f.columns if name not in dropped)
