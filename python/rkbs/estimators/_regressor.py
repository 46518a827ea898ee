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

    Args:
        lam: The penalty on the norm, against the loss summed over the scaled data.
        scale: The scale of the Gaussian weight on an atom's parameters. If `lam` and `scale` are
            both given, `fit` solves that one problem, without cross-validation.
        widths: The widths of an atom's hidden layers. With `activation="auto"` and many inputs, the
            first may be narrowed.
        activation: "auto" tries several, or means tanh if `scale` is given.
        loss: As for `rkbs.regularize`, on the scaled targets. "poisson", "gamma" and "tweedie"
            have a log link, and predict the mean. Their predictions for the training rows add up
            to the targets. A `SmoothLoss` sees the targets as they were given.
        quantile: The level of the loss "quantile". With a rising list of levels, `predict` gives a
            column for each, and those never cross.
        categorical: Names, positions or a mask of columns to take as categories, besides those
            that are text or have a categorical type.
        monotonic_cst: 1 (rising), 0 (free) or -1 (falling) for each column, or a mapping from names
            or positions to those. It holds for every input, beyond the data too.
        cv: A number of folds, a scikit-learn splitter, or (train, test) pairs. Copies of a row
            stay in one fold. A large table uses only the first few.
        refit: Whether to solve the best single problem to `tol`, rather than blend. On an array of
            numbers with no missing values, that gives an `Expansion`, which accepts none either.
        max_atoms: The most atoms that this single function may have. If atoms had to be removed
            to meet it, no optimality gap is reported.
        tol: The gap to reach in a solve.
        recipe: From `best_params_`: the members to fit, without a comparison.
        warm_start: Whether to go on from the last fit, if the data have only grown a little.
        time_limit: Seconds for the whole fit. Under a short limit, it uses a sample of the rows.
        progress: Whether to show a bar. By default, on long fits in a terminal or notebook.
        n_jobs: Tasks to run at once, on threads or on the joblib backend that is configured.
        threads: The number of threads for each job. By default the jobs share all those that the
            process may use.
        random_state: The seed of the folds and of the random searches.

    Attributes:
        function_: The fitted `rkbs.Blend`, of raw columns. A single function of an array of
            numbers is an `Expansion`.
        best_params_: The arguments that fit this model again.
        feature_importances_: One for each column.
        lam_, scale_: As given, or those of the best network. They are NaN if a recipe has none.
        solution_, gap_: Of the one solve on the scaled data, or None.
        fold_functions_: The chosen models, as trained without their held-out rows.
        cv_results_: Columns with a row for each candidate and lam, and one for the blend. The
            losses are in the targets' units. It is None if nothing was compared.
        best_index_: The row of what was chosen.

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
            sample_weight: A weight of 0 or more for each row.
            groups: A label for each row. Rows with the same label stay in one fold.
            offset: A known term for each row, on the scale of the link. It is added to the
                predictions or, under "poisson", "gamma" and "tweedie", to their logarithms. So
                pass `np.log(exposure)` with those, and total amounts as `y`.
            gradients: The derivatives of the targets in the columns, with NaN where they are
                unknown: shape (m, columns), or (m, t, columns). A frame is matched to X by its
                names. They need the squared loss, and each costs about as much time as two rows.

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
            y = checks.real_array("y", y, frames.LARGEST)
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
                (m, m) or (m, m, t). Its diagonal holds the squares of those deviations.
            offset: As in `fit`, for these rows. By default it is 0, which is an exposure of 1.

        Returns:
            The predictions, of shape (m,), (m, t) or (m, quantiles), or a pair of those and their
            deviations or their covariance.

        Raises:
            RuntimeError: If both are asked for, as in scikit-learn.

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
            return values, self._uncertain().covariance(X, self.threads, offset=offset)
        if return_std:
            return values, self._uncertain().std(X, self.threads, offset=offset)
        return values

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, *, offset: ArrayLike | None = None
    ) -> Array:
        """Draws targets jointly, from the normal distribution that `return_cov` describes.

        The time is linear in the rows. Apart from their noise, the draws of one integer
        `random_state` and one `n_samples` are the same functions on every call.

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
        return self._uncertain().sample(X, n_samples, seed, self.threads, offset=offset)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: ArrayLike | None = None
    ) -> Array:
        """Gives prediction intervals. docs/intervals.md has the method and its limits.

        Args:
            X: Rows with the columns that `fit` saw.
            coverage: The chance that a new target lies in its interval.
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
        return self._uncertain().interval(X, coverage, self.threads, offset=offset)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """The coefficient of determination of the predictions.

        For a list of quantiles, it is the mean share of their quantile losses that they explain.

        Args:
            X: Rows with the columns that `fit` saw.
            y: Their targets.
            sample_weight: A weight for each row.
            offset: As in `predict`.

        Returns:
            1 for exact predictions, and 0 for those of the best constant.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> model = RKBSRegressor().fit(X, 2 * X[:, 0])
            >>> round(model.score([[2.5], [7.5]], [5, 15]), 3)
            1.0
        """
        predictions, loss = self.predict(X, offset=offset), self._result.choice.record.targets.loss
        if not isinstance(loss, Quantiles):
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        scores = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=level)
            for column, level in zip(predictions.T, loss.levels, strict=True)
        ]
        return float(np.mean(scores))

    def _uncertain(self) -> Blend:
        """The function in the form that knows its errors."""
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
