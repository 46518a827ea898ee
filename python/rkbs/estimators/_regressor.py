"""The regressor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from .._base import checks
from .._base.checks import Array
from .._losses import Loss, Quantile, Quantiles, Squared, resolve
from .._space.activations import Activation, LeakyReLU
from .._tabular import frames
from .._tabular.blend import Blend
from .._tabular.output import Output
from ._base import RKBSEstimator, drawn_seed
from ._data.folds import Given


class RKBSRegressor(MultiOutputMixin, RegressorMixin, RKBSEstimator):
    """A blend of sparse sums of small networks, all chosen by cross-validation.

    X may be a frame of pandas, polars or pyarrow, an array or a sparse matrix, with numbers, text,
    booleans, dates and missing values. docs/choosing.md says what `fit` does with them.

    By default, `fit` compares several kinds of model, called candidates, by cross-validation. The
    fitted model is a blend, which is a weighted sum of the best of them.

    Args:
        lam: The weight of the penalty on the norm, against the loss summed over the rows of the
            scaled data. A larger value gives a simpler function. With the default `None`,
            cross-validation chooses it for each network.
        scale: The scale of the `rkbs.Gaussian` weight on an atom's parameters. A larger value makes
            sharp features cheaper. With the default `None`, each candidate has a preset scale, or
            several scales are compared if `activation` is given. If `lam` and `scale` are both
            given, `fit` solves that one problem to `tol`, without cross-validation.
        widths: The width of each hidden layer of an atom, which is one of the small networks in the
            sum. The fit adds atoms as it needs them, so small widths are enough. The default has
            two hidden layers, of 4 units and 1 unit. If there are many inputs, and `activation` and
            `scale` have their defaults, the first layer may be made narrower.
        activation: The activation of the hidden units, as for `rkbs.Space`. The default "auto"
            compares networks with several activations, or means tanh if `scale` is given. Under the
            squared loss, "auto" also tries a Gaussian process, unless `lam`, `scale`,
            `monotonic_cst`, `refit` or `max_atoms` is set.
        loss: The loss to minimise on the scaled targets, as a name or an object that
            `rkbs.regularize` accepts, other than a loss for labels. The default "squared" predicts
            the mean. "poisson", "gamma" and "tweedie" predict the mean through a log link, and
            their predictions for the training rows add up to the total of the targets. A
            `SmoothLoss` sees the targets unscaled.
        quantile: The quantile to predict with `loss="quantile"`, between 0 and 1. The default is
            the median. With a list of levels in rising order, `predict` gives a column for each
            level, and the predicted quantiles never cross.
        categorical: The columns to treat as categories, as a list of names, a list of positions or
            a boolean mask. Columns of text or of a categorical type are always categories, and the
            default "auto" adds no others.
        monotonic_cst: The direction in which the prediction must follow each column: 1 (never
            falling), -1 (never rising) or 0 (free). It is a list with an entry for each column, or
            a mapping from names or positions to directions. The constraints hold for every input,
            also beyond the range of the data. The default `None` leaves all columns free.
        cv: How to split the rows for cross-validation: a number of folds, a scikit-learn splitter,
            or a list of (train, test) pairs. The default is five shuffled folds, or `GroupKFold`'s
            if `fit` is given `groups`. Copies of a row stay in one fold, and a large table uses
            only the first few folds. It is not used if `lam` and `scale` are both given.
        refit: Whether to choose the best single network and solve its problem on all rows to `tol`,
            which sets `solution_` and `gap_`. By default the result is a blend of several models,
            which has no optimality gap. If X is an array of numbers with no missing values, the
            single network is returned as an `Expansion`, which accepts no missing values at
            prediction either. Under a log link or with a list of quantiles, it is still a `Blend`.
        max_atoms: The largest number of atoms that the function may have. With a limit, `fit`
            chooses a single network in place of a blend, even without `refit`, and prunes it if it
            is too large. No optimality gap is reported for a pruned function. The default `None`
            sets no limit.
        tol: The relative optimality gap at which the solver stops, between 0 and 1. The default
            stops once the objective is estimated to be within 1% of its minimum. It applies only
            with `refit=True`, or if `lam` and `scale` are both given.
        recipe: The members and weights that an earlier fit chose, as found in its `best_params_`.
            `fit` then trains these members and skips the comparison of candidates. Pass the rest of
            `best_params_` with it. With the default `None`, the candidates are compared.
        warm_start: Whether `fit` keeps the members that the last fit chose and goes on training
            them, which is much faster than a new comparison. It still starts afresh if the
            parameters or the columns have changed, if the table was small, if the number of rows or
            of groups has changed much, or if the new rows are unlike the old ones or too often
            outside the intervals. A warm fit keeps `cv_results_` and the held-out error in
            `summary()`. By default every fit starts afresh.
        time_limit: The seconds that the whole fit may take, or by default no limit. If the time is
            too short for the full fit, `fit` uses a sample of the rows or fewer candidates, and
            warns with a `ConvergenceWarning`.
        progress: Whether to show a progress bar. With the default `None`, a bar appears after two
            seconds, in a terminal or a notebook only.
        n_jobs: How many of the fit's tasks, such as the training of one candidate, run at once.
            They run on threads, unless another joblib backend is configured, and -1 means one job
            for each processor. With the default `None`, or with 1, one task runs on each of the
            `threads`.
        threads: The number of threads for fitting and predicting. If `n_jobs` asks for several
            jobs, each job gets this many. With the default `None`, the jobs share all the threads
            that the process may use.
        random_state: The seed of the folds and of the random searches: an integer, a `RandomState`,
            or `None` for a fresh seed at each fit. The default 0 makes fits repeatable.

    Attributes:
        function_: The fitted function, an `rkbs.Blend` that takes the raw columns. It is an
            `Expansion` if a single network was fitted to an array of numbers: see `refit`.
        best_params_: The constructor's arguments that fit this model again, with its `recipe`.
        feature_importances_: The permutation importance of each column, as a share of the total.
        lam_, scale_: The values that were given, or else those of the best single network. They are
            NaN if the model was fitted from a recipe that has no network.
        solution_, gap_: The solver's `rkbs.Solution` on the scaled data, and its optimality gap.
            Both are None if no problem was solved to `tol`, or if the function was then pruned to
            `max_atoms`.
        fold_functions_: For each fold, the chosen model as trained without that fold's held-out
            rows. The list is empty if there was no cross-validation.
        cv_results_: The scores of the comparison, as a dict of equally long arrays. There is a row
            for each candidate at each `lam`, and one for the blend. The losses are in the targets'
            units. It is None if nothing was compared.
        best_index_: The row of `cv_results_` that describes the chosen model, or None if nothing
            was compared.

    Examples:
        >>> X = [[x / 50] for x in range(50)]
        >>> model = RKBSRegressor().fit(X, [x**2 for (x,) in X])
        >>> model.predict([[0.5]]).round(3)
        array([0.25])
    """

    def __init__(
        self,
        lam: float | None = None,
        scale: float | None = None,
        *,
        widths: Sequence[int] = (4, 1),
        activation: str | LeakyReLU | Activation = "auto",
        loss: str | Loss = "squared",
        quantile: float | Sequence[float] = 0.5,
        categorical: Any = "auto",
        monotonic_cst: Any = None,
        cv: Any = 5,
        refit: bool = False,
        max_atoms: int | None = None,
        tol: float = 1e-2,
        recipe: dict[str, Any] | None = None,
        warm_start: bool = False,
        time_limit: float | None = None,
        progress: bool | None = None,
        n_jobs: int | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lam, self.scale, self.widths, self.activation = lam, scale, widths, activation
        self.loss, self.quantile = loss, quantile
        self.cv, self.refit, self.max_atoms, self.tol = cv, refit, max_atoms, tol
        self.time_limit, self.n_jobs, self.threads = time_limit, n_jobs, threads
        self.categorical, self.recipe, self.warm_start = categorical, recipe, warm_start
        self.progress, self.random_state = progress, random_state
        self.monotonic_cst = monotonic_cst

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        gradients: Any = None,
    ) -> Self:
        """Compares the candidates by cross-validation, and fits the best blend to all rows.

        Args:
            X: A table of m rows.
            y: The targets, of shape (m,) or (m, t).
            sample_weight: A weight of 0 or more for each row's loss. By default all are 1.
            groups: A group label for each row. Rows with the same label stay in one fold. By
                default the rows are not grouped.
            offset: A known term for each row, which is added to the predictions. Under "poisson",
                "gamma" and "tweedie" it is added to their logarithms, so with these losses pass
                `np.log(exposure)` as the offset and total amounts as `y`. By default it is 0.
            gradients: The derivatives of the targets with respect to the columns, if any are known,
                of shape (m, columns) or (m, t, columns). NaN marks an unknown derivative. A frame
                is matched to X by its column names. Derivatives need the squared loss, and each
                costs about as much time as two rows.

        Returns:
            The estimator itself.

        Raises:
            ValueError: If the data or a parameter cannot be used. The message says why.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> RKBSRegressor().fit(X, 2 * X[:, 0], gradients=np.full((12, 1), 2))
            RKBSRegressor()
        """
        with self._fitting() as workers:
            loss, (X, y) = self._loss(), self._validated(X, y, numeric=True)
            y = checks.real_array("y", y, frames.LARGEST_VALUE)
            Y, weights = y.reshape(len(y), -1), checks.row_weights(sample_weight, len(y))
            if gradients is not None and not isinstance(loss, Squared):
                raise ValueError(f'gradients need loss="squared", and not the {loss.name} loss.')
            if isinstance(loss, Quantiles):
                if Y.shape[1] > 1:
                    raise ValueError(
                        "A list of quantiles needs a single target. Fit each on its own."
                    )
                Y = np.tile(Y, len(loss.levels))
            if loss.logarithmic:
                loss.check_intercept(loss.checked_targets(Y, Y.shape[1])[weights > 0])
            offsets = None if offset is None else Output.of(loss).checked_offset(offset, Y.shape)
            if offsets is not None and loss.of_residual:
                Y, offsets = Y - offsets, None
            self._fit(
                Given(X, y, Y, weights, groups, None, offsets, gradients), loss, None, workers
            )
        return self

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        offset: ArrayLike | None = None,
    ) -> Any:
        """Predicts the targets.

        Args:
            X: Rows with the columns that `fit` saw.
            return_std: Whether to also return the predictive standard deviation, noise included.
            return_cov: Whether to also return the predictive covariance of the rows, of shape
                (m, m) or (m, m, t). Its diagonal holds the squared standard deviations.
            offset: As in `fit`, for these rows. By default it is 0, which is an exposure of 1.

        Returns:
            The predictions, of shape (m,), (m, t) or (m, quantiles). With `return_std` or
            `return_cov`, a pair of the predictions and their standard deviations or covariance.

        Raises:
            RuntimeError: If both `return_std` and `return_cov` are set, as in scikit-learn.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> model = RKBSRegressor().fit(X, 2 * X[:, 0])
            >>> model.predict([[2.5]]).round(2)
            array([5.])
        """
        if return_std and return_cov:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        X = self._rows(X)
        values = self.function_(X, self.threads, offset=offset)
        if return_cov:
            return values, self._as_blend().covariance(X, self.threads, offset=offset)
        if return_std:
            return values, self._as_blend().std(X, self.threads, offset=offset)
        return values

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, *, offset: ArrayLike | None = None
    ) -> Array:
        """Draws targets jointly, from the normal distribution that `return_cov` describes.

        The time is linear in the number of rows. Calls with the same integer `random_state` and the
        same `n_samples` draw the same functions, apart from the noise that is added to each row.

        Args:
            X: Rows with the columns that `fit` saw.
            n_samples: How many draws to make.
            random_state: An integer, a `RandomState`, or None for fresh draws.
            offset: As in `predict`.

        Returns:
            The draws along the last axis: shape (m, n_samples), or (m, t, n_samples).

        Raises:
            ValueError: If the fit had no cross-validation to measure its errors by.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> model = RKBSRegressor().fit(X, 2 * X[:, 0])
            >>> model.sample_y(X[:3], n_samples=5).shape
            (3, 5)
        """
        X, seed = self._rows(X), drawn_seed(random_state)
        return self._as_blend().sample(X, n_samples, seed, self.threads, offset=offset)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: ArrayLike | None = None
    ) -> Array:
        """Gives prediction intervals. docs/intervals.md has the method and its limits.

        Args:
            X: Rows with the columns that `fit` saw.
            coverage: The probability with which a new target should lie in its interval.
            offset: As in `predict`.

        Returns:
            The lower and the upper ends along the last axis: shape (m, 2), or (m, t, 2).

        Raises:
            ValueError: If the fit had no cross-validation to measure its errors by.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> model = RKBSRegressor().fit(X, 2 * X[:, 0])
            >>> low, high = model.predict_interval([[2.5], [7.5]]).T
        """
        X = self._rows(X)
        return self._as_blend().interval(X, coverage, self.threads, offset=offset)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """The coefficient of determination of the predictions.

        For a list of quantiles, it is scikit-learn's `d2_pinball_score`, averaged over the levels.

        Args:
            X: Rows with the columns that `fit` saw.
            y: Their targets.
            sample_weight: A weight for each row. By default all are 1.
            offset: As in `predict`.

        Returns:
            1 for exact predictions, and 0 for predictions as good as the best constant.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> model = RKBSRegressor().fit(X, 2 * X[:, 0])
            >>> round(model.score([[2.5], [7.5]], [5, 15]), 3)
            1.0
        """
        predictions, loss = (
            self.predict(X, offset=offset),
            self._result.cold_fit.record.targets.loss,
        )
        if not isinstance(loss, Quantiles):
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        scores = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=level)
            for column, level in zip(predictions.T, loss.levels, strict=True)
        ]
        return float(np.mean(scores))

    def _as_blend(self) -> Blend:
        """Returns the fitted function as a Blend, since an Expansion has no model of its errors."""
        return self.function_ if isinstance(self.function_, Blend) else self._result.blend

    def _loss(self) -> Loss:
        if self.loss == "quantile":
            return _quantile_loss(self.quantile)
        loss = resolve(self.loss)
        if np.ndim(self.quantile) or self.quantile not in (
            Quantile.level,
            getattr(loss, "level", None),
        ):
            raise ValueError(f'quantile would be ignored by {loss}. Pass loss="quantile" with it.')
        if loss.labels:
            raise ValueError(f"loss {loss.name!r} is for labels. Use RKBSClassifier.")
        return loss


def _quantile_loss(quantile: Any) -> Loss:
    if np.ndim(quantile) == 0:
        return Quantile(quantile)
    levels = tuple(checks.number("each quantile", level, 0, 1) for level in quantile)
    if not levels or (np.diff(levels) <= 0).any():
        raise ValueError(f"quantile must list one or more levels in rising order, got {quantile}.")
    return Quantiles(levels)
