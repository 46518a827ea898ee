"""The classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .._checks import Array, row_weights
from ..losses import Logistic, Softmax
from ..space import LeakyReLU
from ._base import RKBSEstimator, Split
from ._scaling import Table


class RKBSClassifier(ClassifierMixin, RKBSEstimator):
    """A sparse sum of small networks under the logistic loss, or softmax for three classes or more.

    `function_` gives the scores of `decision_function`. `class_weight` is "balanced" or a mapping
    from labels to weights. A class whose rows all have weight 0 is left out of `classes_`. The
    other parameters and attributes are those of `RKBSRegressor`.
    """

    def __init__(
        self,
        lam: float | None = None,
        scale: float | None = None,
        *,
        widths: Sequence[int] = (4, 1),
        activation: str | LeakyReLU = "auto",
        class_weight: str | dict[Any, float] | None = None,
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
        self.class_weight = class_weight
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
        """Fits labels of any type. Rows that share one of `groups` stay in one fold."""
        features, labels = self._validated(X, y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        weights = row_weights(sample_weight, len(codes))
        with np.errstate(divide="ignore"):
            factors = compute_class_weight(
                self.class_weight, classes=classes, y=labels, sample_weight=weights
            )
        weights = weights * np.where(weights > 0, factors[codes], 0)
        present = np.flatnonzero(np.bincount(codes, weights))
        if len(present) < 2:
            raise ValueError("y has only one class with weight. A classifier needs two or more.")
        self.classes_ = classes[present]
        binary = len(present) == 2
        Y = (codes[:, None] == present[int(binary) :]).astype(float)
        table = self._table(features, Y, weights)
        scaling = self._scaling(table, (np.zeros(Y.shape[1]), np.ones(Y.shape[1])), binary)
        self._fit(table, scaling, Logistic() if binary else Softmax(), codes, groups)
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """The log odds of the second class, or with more classes a score for each."""
        return self._values(X)

    def predict_proba(self, X: ArrayLike) -> Array:
        return softmax(self._scores(X), axis=1)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        winners = self._scores(X).argmax(axis=1)
        return self.classes_[winners]

    def _scores(self, X: ArrayLike) -> Array:
        scores = self._values(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def _splitter(self, count: int, y: Any) -> Any:
        """Deals each class's rows out in turn. Unlike StratifiedKFold it takes any class sizes."""
        order = check_random_state(self.random_state).permutation(len(y))
        order = order[np.argsort(y[order], kind="stable")]
        return PredefinedSplit(np.argsort(order) % count)

    def _usable(self, table: Table, split: Split) -> Split:
        """A class that a fold would never see stays in its training rows."""
        rows, held_out = map(np.asarray, split)
        codes = table.Y.argmax(axis=1) if table.Y.shape[1] > 1 else table.Y[:, 0]
        unseen = ~np.isin(codes, codes[rows][table.weights[rows] > 0])
        return np.concatenate([rows, np.flatnonzero(unseen)]), held_out[~unseen[held_out]]
