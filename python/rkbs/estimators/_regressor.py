"""The regressor."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._checks import Array
from ..losses import Logistic, Loss, Quantile, Softmax, Squared, resolve
from ..space import LeakyReLU
from ._base import RKBSEstimator
from ._scaling import location_and_spread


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
        cv: A number of folds, a scikit-learn splitter, or (train, test) pairs.
        refit: Whether to solve the chosen problem to `tol`, rather than average the fold models.
        max_atoms: A cap on the size. A function that had to be cut down has no gap.
        tol: The gap to reach in a solve.
        time_limit: In seconds, for the whole fit.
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
        features, targets = self._validated(X, y, multi_output=True, y_numeric=True)
        loss = Quantile(self.quantile) if self.loss == "quantile" else resolve(self.loss)
        if isinstance(loss, Logistic | Softmax):
            raise ValueError(f"loss {loss.name!r} is for labels. Use RKBSClassifier.")
        table = self._table(features, targets.reshape(len(targets), -1), sample_weight)
        _, Y, weights = table.take(slice(None))
        outputs = location_and_spread(Y, weights, robust=loss != Squared())
        self._fit(table, self._scaling(table, outputs, targets.ndim == 1), loss, targets, groups)
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._values(X)
