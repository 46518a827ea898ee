"""The classifier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from .._base import checks
from .._base.checks import Array
from .._base.rows import sums_by
from .._losses import Logistic, Softmax
from .._space.activations import Activation, LeakyReLU
from .._tabular.output import Output
from ._assembly import Classes
from ._base import RKBSEstimator
from ._data.folds import Given


class RKBSClassifier(ClassifierMixin, RKBSEstimator):
    """A blend of sparse sums of small networks, under the logistic or the softmax loss.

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
            compares networks with several activations, or means tanh if `scale` is given.
        class_weight: A factor on the weights of each class's rows, as a mapping from labels to
            factors. "balanced" gives every class the same total weight, and the default `None`
            leaves the weights as they are. A class whose rows all have weight 0 stays in
            `classes_`, with the probability 0.
        categorical: The columns to treat as categories, as a list of names, a list of positions or
            a boolean mask. Columns of text or of a categorical type are always categories, and the
            default "auto" adds no others.
        monotonic_cst: The direction in which the prediction must follow each column: 1 (never
            falling), -1 (never rising) or 0 (free). It is a list with an entry for each column, or
            a mapping from names or positions to directions. The constraints hold for every input,
            also beyond the range of the data. The default `None` leaves all columns free.
            Constraints need two classes, and refer to the probability of the second.
        cv: How to split the rows for cross-validation: a number of folds, a scikit-learn splitter,
            or a list of (train, test) pairs. The default is five shuffled, stratified folds, or
            `GroupKFold`'s if `fit` is given `groups`. Copies of a row stay in one fold, and a large
            table uses only the first few folds. It is not used if `lam` and `scale` are both given.
        refit: Whether to choose the best single network and solve its problem on all rows to `tol`,
            which sets `solution_` and `gap_`. By default the result is a blend of several models,
            which has no optimality gap. If X is an array of numbers with no missing values, the
            single network is returned as an `Expansion`, which accepts no missing values at
            prediction either.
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
            of groups has changed much, or if the new rows are unlike the old ones. A warm fit keeps
            `cv_results_` and the held-out error in `summary()`. By default every fit starts afresh.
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
        classes_: The labels, in the order of the columns of `predict_proba`.
        function_: The fitted function, an `rkbs.Blend` that takes the raw columns and gives the
            scores. It also has `classes` and `probabilities`. It is an `Expansion` if a single
            network was fitted to an array of numbers: see `refit`.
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
            for each candidate at each `lam`, and one for the blend. The losses are log losses. It
            is None if nothing was compared.
        best_index_: The row of `cv_results_` that describes the chosen model, or None if nothing
            was compared.

    Examples:
        >>> X, y = np.arange(12.0)[:, None], ["a"] * 6 + ["b"] * 6
        >>> model = RKBSClassifier(widths=(1,), cv=2).fit(X, y)
        >>> model.predict([[0], [11]]).tolist()
        ['a', 'b']
    """

    def __init__(
        self,
        lam: float | None = None,
        scale: float | None = None,
        *,
        widths: Sequence[int] = (4, 1),
        activation: str | LeakyReLU | Activation = "auto",
        class_weight: str | dict[Any, float] | None = None,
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
        self.class_weight = class_weight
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
    ) -> Self:
        """Compares the candidates by cross-validation, and fits the best blend to all rows.

        Args:
            X: A table of m rows.
            y: A label of any type for each row.
            sample_weight: A weight of 0 or more for each row's loss. By default all are 1.
            groups: A group label for each row. Rows with the same label stay in one fold. By
                default the rows are not grouped.
            offset: A known term that is added to the scores. With two classes it is one number for
                each row, which is added to the log odds. With more classes it has the shape
                (m, classes). By default it is 0.

        Returns:
            The estimator itself.

        Raises:
            ValueError: If the data or a parameter cannot be used. The message says why.

        Examples:
            >>> X, y = np.arange(12.0)[:, None], ["a"] * 6 + ["b"] * 6
            >>> model = RKBSClassifier(widths=(1,), cv=2).fit(X, y)
            >>> model.classes_.tolist()
            ['a', 'b']
        """
        with self._fitting() as workers:
            X, y = self._validated(X, y, numeric=False)
            check_classification_targets(y)
            self.classes_, codes = np.unique(y, return_inverse=True)
            weights = checks.row_weights(sample_weight, len(y))
            weights = weights * self._class_weights(sums_by(codes, weights))[codes]
            present = np.flatnonzero(sums_by(codes, weights))
            if len(present) < 2:
                raise ValueError(
                    "y has only one class with weight. A classifier needs two or more."
                )
            binary = len(self.classes_) == 2
            if not binary and self.monotonic_cst is not None:
                raise ValueError(
                    f"monotonic_cst is for two classes, and y has {len(self.classes_)}. Leave it "
                    "out, or fit each class against the others."
                )
            # Y has an indicator column for each class with weight. Two classes need only the column
            # of the second.
            Y = (present[int(binary) :] == codes[:, None]).astype(float)
            loss, classes = Logistic() if binary else Softmax(), Classes.of(self.classes_, present)
            offsets = None
            if offset is not None:
                shape = len(Y), 1 if binary else len(self.classes_)
                offsets = Output.of(loss, classes.labels).checked_offset(offset, shape)
                offsets = offsets if binary else offsets[:, present]
            self._fit(Given(X, codes, Y, weights, groups, codes, offsets), loss, classes, workers)
        return self

    def decision_function(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Gives the scores from which the probabilities follow.

        Args:
            X: Rows with the columns that `fit` saw.
            offset: As in `fit`, for these rows. By default it is 0.

        Returns:
            With two classes, the log odds of the second, of shape (m,). With more classes, a score
            for each class, of shape (m, classes).

        Examples:
            >>> X, y = np.arange(12.0)[:, None], ["a"] * 6 + ["b"] * 6
            >>> model = RKBSClassifier(widths=(1,), cv=2).fit(X, y)
            >>> (model.decision_function([[0], [11]]) > 0).tolist()
            [False, True]
        """
        rows = self._rows(X)
        return self.function_(rows, self.threads, offset=offset)

    def predict_proba(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Gives the probability of each class.

        Args:
            X: Rows with the columns that `fit` saw.
            offset: As in `decision_function`.

        Returns:
            A column for each of `classes_`.

        Examples:
            >>> X, y = np.arange(12.0)[:, None], ["a"] * 6 + ["b"] * 6
            >>> model = RKBSClassifier(widths=(1,), cv=2).fit(X, y)
            >>> model.predict_proba([[0], [11]]).sum(axis=1).round(6)
            array([1., 1.])
        """
        rows = self._rows(X)
        return self.function_.probabilities(rows, self.threads, offset=offset)

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> NDArray[Any]:
        """Predicts the labels.

        Args:
            X: Rows with the columns that `fit` saw.
            offset: As in `decision_function`.

        Returns:
            The likeliest class of each row.

        Examples:
            >>> X, y = np.arange(12.0)[:, None], ["a"] * 6 + ["b"] * 6
            >>> model = RKBSClassifier(widths=(1,), cv=2).fit(X, y)
            >>> model.predict([[0], [11]]).tolist()
            ['a', 'b']
        """
        winners = self.predict_proba(X, offset=offset).argmax(axis=1)
        return self.classes_[winners]

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """The accuracy of the predictions.

        Args:
            X: Rows with the columns that `fit` saw.
            y: Their labels.
            sample_weight: A weight for each row. By default all are 1.
            offset: As in `decision_function`.

        Returns:
            The weighted share of the rows whose label is predicted correctly.

        Examples:
            >>> X, y = np.arange(12.0)[:, None], ["a"] * 6 + ["b"] * 6
            >>> model = RKBSClassifier(widths=(1,), cv=2).fit(X, y)
            >>> model.score([[0], [11]], ["a", "a"])
            0.5
        """
        return float(accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    def _class_weights(self, totals: Array) -> Array:
        """Returns the factor on each class's weights, given the total weight of each class.

        scikit-learn's own helper is not used, because it takes the label "1" for the number 1.
        """
        given, labels = self.class_weight, self.classes_.tolist()
        if isinstance(given, str) and given == "balanced":
            shares = totals * np.count_nonzero(totals) / totals.sum()
            return np.divide(1, shares, out=np.zeros_like(shares), where=shares > 0)
        if given is not None and not isinstance(given, Mapping):
            raise ValueError(f'class_weight must be "balanced" or a mapping, got {given!r}.')
        given = given or {}
        # A fold of an outer cross-validation may lack a class, so keys that match no label are an
        # error only if some label also has no key.
        if (spare := given.keys() - labels) and (missing := labels - given.keys()):
            raise ValueError(
                f"class_weight has the keys {sorted(spare, key=str)}, which are not labels of y, "
                f"and none for the classes {sorted(missing)}. Use the labels themselves."
            )
        factors = checks.real_array("class_weight", [given.get(label, 1.0) for label in labels])
        if factors.min() < 0:
            raise ValueError(f"class_weight must not be negative, got {given!r}.")
        return factors
