"""The data on which candidates are compared, and the derived values that all of them share."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..._base.checks import Array
from ..._solver.problem import Problem
from ..._space.space import Space, kernel_of
from ..._space.workspace import Workspace
from ..._tabular.columns import Columns
from .encodings import Encoder
from .folds import Fold
from .precisions import row_precisions
from .samples import SAMPLE_ROWS
from .table import Indices, Subset, Table
from .target_means import FoldMeans
from .targets import Targets

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Study:
    """The rows, targets and folds of one fit, in the form in which models learn from them."""

    table: Table  # X holds the bases, and Y the scaled targets.
    targets: Targets
    folds: list[Fold]
    seed: int
    whole: Subset  # The rows on which the chosen models are finally fitted.
    used: Indices  # The bases that models may use.
    groups: Indices  # A group number for each row. The rows of one group are dependent.
    fold_means: FoldMeans | None = None
    # The unscaled targets are kept too, since scaling can round tiny targets to zero.
    given_targets: Array | None = None
    columns: Columns | None = None  # The user's columns, from which the bases are made.
    numbers: Array | None = None  # The table's rows, with one number for each column.
    precisions: Array | None = None  # The factor on each row's weight in `folds` and `whole`.
    # Each row's offset, on the scale of a log or logit link. It is part of every prediction.
    offsets: Array | None = None
    directions: Array | None = None  # Each base's monotone direction, if any base has one.
    # The derivatives of the raw targets in the bases: shape (m, bases, t), with NaN where unknown.
    gradients: Array | None = None
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, table: Table, targets: Targets, folds: list[Fold], seed: int, groups: Indices
    ) -> "Study":
        folds = [Fold(*map(targets.with_copies, fold)) for fold in folds]
        whole = targets.with_copies(Subset.of(table.weights))
        return cls(table, targets, folds, seed, whole, np.arange(table.X.shape[1]), groups)

    def weighted_by_precision(self) -> "Study":
        """Returns the study with less weight on the rows that lack an important value."""
        precisions = np.ones(len(self.table.X))
        precisions[self.whole.rows] = row_precisions(self.encoder)
        if (precisions == 1).all():
            return self

        def weighted(part: Subset) -> Subset:
            return Subset(part.rows, part.weights * precisions[part.rows])

        folds = [Fold(*map(weighted, fold)) for fold in self.folds]
        return replace(self.narrowed(folds, weighted(self.whole), self.used), precisions=precisions)

    def given_weights(self, part: Subset) -> Array:
        """Returns the weights of these rows as the user gave them, without the precisions."""
        return part.weights / (1.0 if self.precisions is None else self.precisions[part.rows])

    @cached_property
    def encoder(self) -> Encoder:
        table = self.whole.within(self.table)._replace(weights=self.given_weights(self.whole))
        return Encoder(table, self.used, self.directions)

    @cached_property
    def sampling_ranks(self) -> Indices:
        """Each row's position in a random order. A sample takes the rows that come first.

        For a classifier, one row of each class from each fold's training rows is put in front, so
        that samples keep every class.
        """
        Y = self.table.Y
        ranks = np.random.default_rng(self.seed).permutation(len(Y))
        if self.targets.loss.labels:
            classes = Y.argmax(axis=1) if Y.shape[1] > 1 else Y[:, 0]
            for train, _ in self.folds:
                ranks[train.rows[np.unique(classes[train.rows], return_index=True)[1]]] = -1
        return ranks

    @cached_property
    def usable_gradients(self) -> Array | None:
        """`gradients`, with NaN wherever the base is missing, far, constant or unused."""
        if self.gradients is None:
            return None
        usable = np.zeros(self.table.X.shape, bool)
        for base, axis in self.encoder.axes.items():
            values = self.table.X[:, base]
            usable[:, base] = (axis.values[0] <= values) & (values <= axis.values[-1])
        return np.where(usable[:, :, None], self.gradients, np.nan)

    @cached_property
    def observations(self) -> int:
        """The number of target values and usable derivatives for each output."""
        G = self.usable_gradients
        return len(self.table.X) + (0 if G is None else int(np.count_nonzero(~np.isnan(G[..., 0]))))

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Returns the value for `key`, and computes it if it is not yet cached.

        There is no lock: at worst, two threads both compute the same value.
        """
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def for_fold(self, fold: int) -> "Study":
        """Returns the study with target means that use none of the fold's held-out targets."""
        if (means := self.fold_means) is None:
            return self

        def with_own_means() -> Study:
            X = self.table.X.copy()
            X[:, means.bases] = means.values[fold]
            return replace(self, table=self.table._replace(X=X), fold_means=None)

        return self.cached(("bases", fold), with_own_means)

    def without_gradients(self) -> "Study":
        return self if self.gradients is None else replace(self, gradients=None)

    def as_predicted(self) -> "Study":
        """Returns the study with the bases that a prediction would compute.

        Their target means come from all rows, and are not cross-fitted.
        """
        if self.columns is None or self.numbers is None:
            return self
        return replace(self, table=self.table._replace(X=self.columns.bases(self.numbers)))

    @property
    def raw_targets(self) -> Array:
        return self.targets.raw(self.table.Y) if self.given_targets is None else self.given_targets

    def is_number_or_time(self, base: int) -> bool:
        """Whether the base is a number or a date's seconds, and not a sine or a category's base."""
        assert self.columns
        owners = self.columns.owners
        first = base == 0 or owners[base - 1] != owners[base]
        return bool(first and self.columns.each[owners[base]].table is None)

    def training(self, fold: int | None) -> Subset:
        """Returns the fold's training rows, or the rows of the final fit if `fold` is None."""
        return self.whole if fold is None else self.folds[fold].train

    def fold(self, number: int, rows: int | None) -> Fold:
        """Returns a fold, which is subsampled if `rows` is given.

        It then has at most `rows` training rows and `SAMPLE_ROWS` held-out rows.
        """
        train, test = fold = self.folds[number]
        return Fold(self.sample(train, rows), self.sample(test, SAMPLE_ROWS)) if rows else fold

    def sample(self, part: Subset, rows: int) -> Subset:
        return part.sample(rows, self.sampling_ranks)

    def narrowed(self, folds: list[Fold], whole: Subset, used: Indices) -> "Study":
        """Returns the study with these folds, final rows and bases, and with an empty cache."""
        return replace(self, folds=folds, whole=whole, used=used, _cache={})

    def problem(self, space: Space, X: Array, part: Subset, lam: float) -> Problem:
        """Returns the solver's problem on the rows `part`, whose features are X.

        `lam` refers to the whole table, and is rescaled to these rows by `lam_factor`.
        """
        Y, rows = self.table.Y[part.rows], np.arange(len(X))
        loss, vector = self.targets.loss, self.targets.vector
        lam *= self.lam_factor(part)
        return Problem(
            space,
            Workspace(kernel_of(space).narrow, X),
            Y,
            part.weights,
            loss,
            lam,
            True,
            X,
            rows,
            vector,
            offset=None if self.offsets is None else self.offsets[part.rows],
        )

    def lam_factor(self, part: Subset) -> float:
        """Returns the factor that converts `lam` for the whole table to `lam` for these rows.

        It is the square root of the rows' share of the total weight, because the noise in the
        gradient of a summed loss grows as the square root of the weight.
        """
        return math.sqrt(part.weights.sum() / self.table.weights.sum())
