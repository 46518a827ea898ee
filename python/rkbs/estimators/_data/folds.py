"""Cross-validation folds in which copies of a held-out row are kept out of training.

A model that has trained on a copy of a held-out row gets a held-out loss that is too low. Rows that
are equal only by chance, as in a table whose columns have few levels, do not count as copies.
"""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.model_selection import GroupKFold, check_cv

from ..._base import checks
from ..._base.checks import Array
from ..._base.rows import sums_by
from .table import Indices, Subset, Table

_FOLDS = 5  # The number of folds for cv=None, as in scikit-learn.
_FEW_LEVELS = 12  # A column with at most this many distinct values is discrete, not a measurement.
# Equal rows count as separate observations if chance alone is expected to give this many of them.
_CHANCE_COPIES = 2
# A row's distances are measured relative to its distance from this nearest neighbour, so up to 9
# near copies of it can be found.
_NEIGHBOURS = 10
# These relative distances are tried as the radius within which rows are near copies. The first is
# well below 0.2, the relative distance of evenly spaced rows. The last is about the rounding error
# of single precision.
_RADII = 2.0 ** -np.arange(3, 18)
# An excess of close pairs must reach this many standard errors. Seven pairs of copies are enough.
_SIGNIFICANCE = 2.5
# The radius is chosen on this many rows, which reveal copies that make up about 1% of a table.
_SEARCHED_ROWS = 8000
# Rows are projected onto this many random directions, since a k-d tree is fast in few dimensions.
_PROJECTED = 4


class Fold(NamedTuple):
    train: Subset
    test: Subset


class Given(NamedTuple):
    """The rows as the user gave them."""

    X: Any
    y: Any  # The targets in the form that a scikit-learn splitter expects.
    Y: Array  # The targets in the form that the loss expects.
    weights: Array
    groups: ArrayLike | None
    classes: Indices | None = None  # For a classifier, the class number of each row.
    # The offsets have the shape of Y. They are None if they have already been subtracted from Y.
    offsets: Array | None = None
    gradients: Any = None  # The derivatives of y with respect to the columns.


def make_folds(cv: Any, given: Given, table: Table, places: Indices, seed: int) -> list[Fold]:
    """Returns the folds that `cv` describes, as subsets of the table of merged rows.

    Exact copies of a row stay in one fold. Near copies do too, unless the user gave splits or
    groups. A row is not held out if its class would then be absent from the fold's training rows.

    `places` has the index in `table` of each given row, or -1 if the row's weight is 0.
    """
    if len(given.Y) < 2:
        raise ValueError("Cross-validation needs more than 1 sample. Give both lam and scale.")
    copy_ids = _copy_ids(places, table)
    folds = []
    for split in _splits(cv, given, table, places, copy_ids, seed):
        train, test = _split_masks(split, given, copy_ids)
        if train.any() and test.any():
            sums = (sums_by(places[r], given.weights[r], len(table.X)) for r in (train, test))
            folds.append(Fold(*map(Subset.of, sums)))
    if not folds:
        raise ValueError(
            "cv gives no fold with both training rows and other rows to hold out. There may be too "
            "few groups or distinct rows with weight, or cv is a generator that was used up: pass "
            "a list or a splitter. To fit without cross-validation, give both lam and scale."
        )
    return folds


def near_copies(table: Table) -> Indices:
    """Returns, for each row, the index of the first row in its cluster of near copies.

    Near copies are nearly equal in both inputs and targets. A row that has none is a cluster of its
    own. Rows whose inputs repeat by chance, as in a table of discrete columns, are not copies.
    """
    count = len(table.X)
    neighbours = min(_NEIGHBOURS, (count - 1) // 2)
    if neighbours < 2:
        return np.arange(count)
    values = np.hstack([table.X, table.Y])
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    values -= low
    values /= np.where(high > low, high - low, 1.0)
    values[np.isnan(values)] = -1.0  # A missing value is placed one range below the minimum.
    spreads = values.std(axis=0)[:, None]
    directions = np.random.default_rng(0).standard_normal((len(spreads), _PROJECTED))
    points = np.einsum("ij,jk", values, directions / np.where(spreads, spreads, np.inf))
    # A sample suffices, since copies that are too rare to show in it hardly bias a held-out loss.
    tree = KDTree(points, balanced_tree=False)
    sample = points[np.random.default_rng(0).permutation(count)[:_SEARCHED_ROWS]]
    radius = _copy_radius(tree.query(sample, neighbours + 1)[0])
    if not radius:
        return np.arange(count)
    distances, others = tree.query(points, neighbours + 1)
    rows, ranks = np.nonzero(distances < radius * distances[:, -1:])
    copies = _chance_repeats(table.X, rows, count, table.X.shape[1]) < _CHANCE_COPIES
    rows, ranks = rows[copies], ranks[copies]
    links = coo_array((np.ones(len(rows)), (rows, others[rows, ranks])), (count, count))
    clusters, cluster = connected_components(links, directed=False)
    # A handful of tight clusters is structure in the data, such as classes, and not duplication.
    if clusters <= neighbours:
        return np.arange(count)
    return np.unique(cluster, return_index=True)[1][cluster]


def _copy_radius(distances: Array) -> float:
    """Returns the largest relative radius that holds more pairs than chance explains, or 0.

    Among random points in any dimension, at least as many pairs are expected at distances between r
    and 2r as within r. A significant excess within r therefore indicates copies.

    `distances` has a row for each sampled point: 0, and then the distances to its neighbours.
    """
    others, furthest = distances[:, 1:], distances[:, -1:]
    for radius in _RADII:
        # The counts are halved, since a pair can be counted from each of its two rows.
        within, twice = (np.count_nonzero(others < k * radius * furthest) / 2 for k in (1, 2))
        if within - (twice - within) > _SIGNIFICANCE * np.sqrt(twice):
            return float(radius)
    return 0.0


def _copy_ids(places: Indices, table: Table) -> Indices:
    """Returns an id for each given row, which its exact copies share, or -1 if its weight is 0.

    In a table of discrete columns, equal rows occur by chance, and new data will repeat them too.
    Each such row gets an id of its own, of `len(table.X)` or more. Holding them out together would
    test a model only on combinations of values that it has never seen.
    """
    counts = np.bincount(places + 1, minlength=len(table.X) + 1)[1:]
    repeated = np.flatnonzero(counts > 1)
    if not len(repeated):
        return places
    expected = _chance_repeats(
        np.hstack([table.X, table.Y]), repeated, counts.sum(), table.X.shape[1]
    )
    by_chance = np.isin(places, repeated[expected >= _CHANCE_COPIES])
    return np.where(by_chance, len(table.X) + np.arange(len(places)), places)


def _chance_repeats(values: Array, rows: Indices, total: int, inputs: int) -> Array:
    """Returns the expected number of repeats of each of `rows`, if the columns were independent.

    The expectation is for a table of `total` rows. The first `inputs` columns of `values` are
    inputs, and the rest are targets. A discrete target is skipped, since the inputs may determine
    it. The product over the columns stops early once every result is below `_CHANCE_COPIES`.
    """
    expected = np.full(len(rows), float(total))
    for number, column in enumerate(values.T):
        if (expected < _CHANCE_COPIES).all():
            break
        _, level, sizes = np.unique(column, return_inverse=True, return_counts=True)
        if len(sizes) > _FEW_LEVELS:
            # The row itself is left out, since it is no evidence that its own value is common.
            expected *= (sizes[level[rows]] - 1) / (len(column) - 1)
        elif number < inputs:
            expected *= sizes[level[rows]] / len(column)
    return expected


def _splits(
    cv: Any, given: Given, table: Table, places: Indices, copy_ids: Indices, seed: int
) -> Iterable[tuple[Any, Any]]:
    """Returns the training and the held-out rows of each split, numbered as the user gave them."""
    if given.groups is not None and np.shape(given.groups) != (len(copy_ids),):
        raise ValueError(
            f"groups must have shape ({len(copy_ids)},), got {np.shape(given.groups)}."
        )
    if cv is not None and not isinstance(cv, numbers.Integral):
        return check_cv(cv).split(given.X, given.y, given.groups)
    count = _FOLDS if cv is None else checks.integer("cv", cv, 2)
    if given.groups is not None:
        count = min(count, len(np.unique(given.groups)))
        return GroupKFold(count).split(given.X, groups=given.groups) if count > 1 else ()
    # Clusters of copies are shuffled, sorted by class, and assigned to the folds in rotation. This
    # stratifies the folds and, unlike StratifiedKFold, accepts classes of any size.
    rows = np.flatnonzero(copy_ids >= 0)
    # An id beyond the table's rows marks a repeat by chance, which is a cluster of its own.
    joined = np.append(near_copies(table), len(table.X) + np.arange(len(copy_ids)))
    _, first, cluster = np.unique(joined[copy_ids[rows]], return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    if given.classes is not None:
        order = order[np.argsort(given.classes[rows[first[order]]], kind="stable")]
    fold = np.argsort(order)[cluster] % count
    folds = range(min(count, len(first)))
    for k in folds:
        kept = _clusters_kept_for_training(table.X, places[rows], cluster, fold == k)
        fold[np.isin(cluster, kept)] = -1  # No fold holds these rows out.
    return [(rows[fold != k], rows[fold == k]) for k in folds]


def _clusters_kept_for_training(
    X: Array, places: Indices, cluster: Indices, held: NDArray[np.bool_]
) -> list[int]:
    """Returns the held-out clusters without which a column would be constant in training.

    A model cannot learn the effect of a column that is constant on its training rows, so the fold's
    errors would not measure how good the model is. One cluster is enough for each such column. If
    the column varies in only one cluster, that cluster stays held out.
    """
    if held.all():
        return []
    training, kept = places[~held], []
    first, last = np.nan_to_num(X[training[[0, -1]]], nan=np.inf)
    for j in np.flatnonzero(first == last):  # The other columns are known to vary.
        varies = np.nan_to_num(X[:, j], nan=np.inf) != first[j]
        if not varies[training].any() and len(varying := np.unique(cluster[varies[places]])) > 1:
            kept.append(int(varying[0]))
    return kept


def _split_masks(split: tuple[Any, Any], given: Given, copy_ids: Indices) -> tuple[Any, Any]:
    """Returns masks of the training and the held-out rows, from a pair of indices or masks.

    Rows of weight 0 are in neither mask, and a row that the split has on both sides is trained on.
    """
    train, test = np.zeros((2, len(copy_ids)), bool)
    try:
        for mask, rows in zip((train, test), map(np.asarray, split), strict=True):
            mask[rows if rows.size else []] = True
    except (IndexError, ValueError) as error:
        raise ValueError(f"cv must give pairs of row numbers or masks for X: {error}") from None
    train, test = train & (copy_ids >= 0), test & ~train & (copy_ids >= 0)
    if given.groups is not None:
        groups = np.unique(given.groups, return_inverse=True)[1]
        if np.isin(groups[test], groups[train]).any():
            raise ValueError("cv would ignore groups. Pass a number of folds, or a group splitter.")
    used = np.flatnonzero(train | test)
    first = np.full(copy_ids.max() + 1, len(copy_ids))
    np.minimum.at(first, copy_ids[used], used)
    test[used] = test[first[copy_ids[used]]]  # All copies go to the side of the first one.
    train[used] = ~test[used]
    if given.classes is not None:
        unseen = test & ~np.isin(given.classes, given.classes[train])
        # The rest of their groups must follow these rows, and so must the copies of all that move.
        moved = 0
        while given.groups is not None and unseen.sum() > moved:
            moved = unseen.sum()
            unseen = test & (np.isin(groups, groups[unseen]) | np.isin(copy_ids, copy_ids[unseen]))
        train, test = train | unseen, test & ~unseen
    return train, test
