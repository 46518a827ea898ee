"""The regressor."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._base import checks
from .._base.checks import Array
from .._model.activations import LeakyReLU
from .._model.losses import Loss, Quantile, Squared, resolve
from ._base import LARGEST_RAW, RKBSEstimator
from ._folds import Given
from ._outliers import without_accidents
from ._scaling import Scaling, input_units, target_units
from ._table import Table


class RKBSRegressor(MultiOutputMixin, RegressorMixin, RKBSEstimator):
    """A sparse sum of small networks, with its penalty and scale chosen by cross-validation.

    Features and targets are scaled inside `fit`, and an intercept is fitted.

    Args:
        lam: The penalty on the norm, against the loss summed over the scaled data.
        scale: That of the Gaussian weight. Given both, `fit` solves that one problem.
        widths: Of an atom's hidden layers.
        activation: "auto" tries tanh and silu, or means tanh if `scale` is given.
        loss: As for `rkbs.regularize`, on the scaled targets.
        quantile: The level of the loss "quantile".
        cv: A number of folds, a scikit-learn splitter, or (train, test) pairs. Copies of a row
            stay in one fold.
        refit: Whether to solve the chosen problem to `tol`, rather than average the fold models.
        max_atoms: A cap on the size. A function that had to be cut down has no gap.
        tol: The gap to reach in a solve.
        time_limit: In seconds, for the whole fit. If they are few, it uses a sample of the rows.
        n_jobs: Folds to run at once, through joblib.
        threads: For each job. By default the jobs share what the process may use.
        random_state: For the folds and the searches.

    Attributes:
        function_: The fitted `Expansion`, of raw features.
        lam_, scale_: As given or chosen.
        solution_, gap_: Of the one solve on the scaled data, or None.
        fold_functions_: The chosen models, as trained without their held-out rows.
        cv_results_, best_index_: Columns with an entry for each candidate and lam, or None.
    """

    def __init__(
        self,
        lam: float | None = None,
        scale: float | None = None,
        *,
        widths: Sequence[int] = (4, 1),
        activation: str | LeakyReLU = "auto",
        loss: str | Loss = "squared",
        quantile: float = 0.5,
        cv: Any = 5,
        refit: bool = False,
        max_atoms: int | None = None,
        tol: float = 1e-2,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lam, self.scale, self.widths, self.activation = lam, scale, widths, activation
        self.loss, self.quantile = loss, quantile
        self.cv, self.refit, self.max_atoms, self.tol = cv, refit, max_atoms, tol
        self.time_limit, self.n_jobs, self.threads = time_limit, n_jobs, threads
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fits y of shape (m,) or (m, t). Rows that share one of `groups` stay in one fold."""
        with self._fitting() as budget:
            loss = self._loss()
            X, y = self._validated(X, y, multi_output=True, y_numeric=True)
            X, y = checks.real_array("X", X, LARGEST_RAW), checks.real_array("y", y, LARGEST_RAW)
            weights = checks.row_weights(sample_weight, len(X))
            table, places = Table.merged(X, y.reshape(len(y), -1), weights)
            outputs = target_units(table.Y, table.weights, robust=loss != Squared())
            table = table._replace(Y=without_accidents(loss, table.Y, *outputs))
            scaling = Scaling(*input_units(table.X, table.weights), *outputs, y.ndim == 1)
            self._fit(Given(X, y, weights, groups, places), table, scaling, loss, budget)
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._values(X)

    def _loss(self) -> Loss:
        if self.loss == "quantile":
            return Quantile(self.quantile)
        loss = resolve(self.loss)
        if self.quantile not in (Quantile.level, getattr(loss, "level", None)):
            raise ValueError(f'quantile would be ignored by {loss}. Pass loss="quantile" with it.')
        if loss.labels:
            raise ValueError(f"loss {loss.name!r} is for labels. Use RKBSClassifier.")
        return loss
