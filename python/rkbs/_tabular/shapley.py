"""Interventional Shapley values of the raw columns, by antithetic permutation sampling.

The value of a coalition of columns is the mean prediction when those columns come from the
explained row, and the others from a background row. A *walk* turns a background row into the
explained row one column at a time, and credits each column with the change in the prediction that
it causes. Each walk is made in a random order of the columns, and again in the reverse order.

The contributions therefore sum exactly to the prediction less the mean over the background. They
are exact for any sum of effects of one or two columns, and the error from higher interactions
averages out over the background rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.checks import Array
from .._formats import npz
from . import frames
from .columns import Columns

# The approximate number of steps for one explained row, summed over its walks. A step changes one
# column, and costs two predictions: one for each direction. With this many, the error is about a
# hundredth of the predictions' spread, on 15 columns that interact strongly.
_STEPS = 2048
# The fewest and the most background rows that a function keeps. Between these limits it keeps one
# for each walk. Even the fewest give each column's distribution to a few percent, and more than the
# most would hardly move a contribution.
_BACKGROUND_ROWS = (16, 128)
# The number of values of bases in one batch of predictions. It is small enough to stay in the
# cache.
_BATCH_VALUES = 2**19


def background_size(columns: int) -> int:
    """The number of background rows to keep for a function that depends on this many columns."""
    return int(np.clip(_STEPS // max(columns, 1), *_BACKGROUND_ROWS))


def shapley_values(
    predict: Callable[[Array], Array], columns: Columns, numbers: Array, background: Array
) -> tuple[Array, Array]:
    """The contributions, of shape (m, columns, t), and the mean prediction on the background.

    `predict` takes rows of bases. The columns that are `optional` are known to contribute 0.
    """
    players = np.array(sorted(set(range(len(columns.each))) - columns.optional), np.intp)
    starts = columns.bases(background)
    at_starts = predict(starts)
    shape = len(numbers), len(columns.each), at_starts.shape[1]
    checks.result_size("The result", shape, "Pass X in parts.")
    contributions = np.zeros(shape)
    if not len(players):
        return contributions, at_starts.mean(axis=0)

    # A small background is repeated, with new orders, to make up the number of steps. With one or
    # two players, one order and its reverse are already exact.
    repeats = max(1, round(_STEPS / (len(players) * len(starts)))) if len(players) > 2 else 1
    chosen = np.tile(np.arange(len(starts)), repeats)
    # Every row gets the same orders, so that its result does not depend on the other rows.
    sort_keys = np.random.default_rng(0).random((len(chosen), len(players)))
    walks = _Walks(predict, columns, players, background[chosen], starts[chosen], at_starts[chosen])
    for row, result in zip(numbers, contributions, strict=True):
        result[players] = walks.effects(row, sort_keys).mean(axis=0)
    return contributions, at_starts.mean(axis=0)


class _Walks(NamedTuple):
    """Walks that each begin at a background row, and change one column at a time."""

    predict: Callable[[Array], Array]
    columns: Columns
    players: NDArray[np.intp]  # The columns that the function depends on.
    background: Array
    starts: Array  # The bases of the background rows.
    at_starts: Array  # The predictions for the background rows.

    def effects(self, row: Array, sort_keys: Array) -> Array:
        """Each player's effect on each walk to `row`: shape (walks, players, t).

        A walk changes the players in the ascending order of its `sort_keys`, and again in the
        descending order. The effect is the mean of the two changes in the prediction.
        """
        origins, target = self.background[:, self.players], row[self.players]
        differs = (origins != target) & ~(np.isnan(origins) & np.isnan(target))
        # The columns in which the two rows agree come last, and need no step.
        ranks = np.argsort(np.argsort(np.where(differs, sort_keys, np.inf), axis=1), axis=1)
        end = self.columns.bases(row[None])
        first, last = self.at_starts[:, None], self.predict(end)
        # `forward[:, k]` is the prediction when the first k players in the order come from `row`,
        # and the others from the background. `backward[:, k]` is the prediction with the two
        # sources swapped. Both are first filled with the predictions at the ends of the walks.
        shape = len(first), len(self.players) + 1, last.shape[1]
        forward = np.broadcast_to(last, shape).copy()
        backward = np.broadcast_to(first, shape).copy()
        forward[:, :1], backward[:, :1] = first, last
        places = np.arange(shape[1])
        walks, steps = np.nonzero((places > 0) & (places < differs.sum(axis=1, keepdims=True)))
        all_ranks = np.zeros((len(first), len(row)), np.intp)
        all_ranks[:, self.players] = ranks
        base_ranks = all_ranks[:, self.columns.owners]
        size = max(1, _BATCH_VALUES // (2 * end.size))
        for at in range(0, len(walks), size):
            walk, step = walks[at : at + size], steps[at : at + size]
            changed = base_ranks[walk] < step[:, None]
            # `mixed` holds the rows of the forward walks, and then the rows of the backward walks.
            mixed = np.where([changed, ~changed], end, self.starts[walk])
            forward[walk, step], backward[walk, step] = np.split(
                self.predict(mixed.reshape(-1, end.size)), 2
            )
        effects = np.diff(forward - backward, axis=1) / 2
        return np.take_along_axis(effects, ranks[:, :, None], axis=1)


def explained(
    predict: Callable[[Array], Array],
    columns: Columns,
    X: Any,
    background: Any,
    default: Array | None,
    vector: bool,
) -> tuple[Array, Any]:
    """Implements a function's `explain`. The `default` background is used if the user gave none."""
    if background is None and default is None:
        raise ValueError(
            "This function has no background to compare a row with, since release 0.2.0 saved it "
            "or it is that of a fold. Pass background=, with about a hundred typical rows."
        )
    rows = default if background is None else columns.numbers(background)[0]
    assert rows is not None
    numbers, one = columns.numbers(X)
    contributions, base = shapley_values(predict, columns, numbers, rows)
    if vector:
        contributions, base = contributions[:, :, 0], base[0]
    return contributions[0] if one else contributions, base


def store_background(background: Array | None, write: npz.Writer) -> npz.Header:
    if background is None:
        return {}
    write("background", background)
    return {"background": len(background)}


def restored_background(header: npz.Header, read: npz.Reader, columns: Columns) -> Array | None:
    if "background" not in header:
        return None
    rows = checks.integer("background", header["background"], 1)
    background = checks.real_array(
        "background", read("background", (rows, len(columns.each))), np.inf
    )
    frames.check_finite(background, columns.names)
    for column, values in zip(columns.each, background.T, strict=True):
        positions = np.arange(len(column.levels) + 1)
        if column.table is not None and not np.isin(np.nan_to_num(values), positions).all():
            raise ValueError("a background value is no level")
    return background
