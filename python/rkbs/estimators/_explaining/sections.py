"""The sections of a fit's summary: how each column was read, the members, and the error."""

import math

import numpy as np

from ..._base.checks import Array
from ..._losses import Squared
from ..._tabular.cells import quoted
from ..._tabular.encoding import Column
from .._candidates.protocol import Candidate
from .._columns.categories import FLAGS
from .._columns.kinds import CYCLES
from .._data.study import Study
from .._selection.comparison import Selection
from .summary import Section

_SHOWN_LEVELS = 3  # A category is shown with this many of its levels, which fit on a line.
_DIRECTIONS = {1: "the prediction never falls with it", -1: "the prediction never rises with it"}
_MEAN_LOSSES = {
    "absolute": "mean absolute error",
    "quantile": "mean pinball loss",
    "logistic": "log loss",
    "softmax": "log loss",
}


def columns_section(study: Study, ignored: tuple[str, ...]) -> Section:
    """Returns a row for each column, which says how it was read and what is special about it."""
    assert study.columns is not None
    assert study.numbers is not None
    owners, encoder, rows = study.columns.owners, study.encoder, []
    varying = set(owners[encoder.plain.used_bases].tolist())
    firsts, unused = np.searchsorted(owners, np.arange(len(study.columns.each))), set(ignored)
    missing = np.average(np.isnan(study.numbers), 0, study.table.weights)
    for j, column in enumerate(study.columns.each):
        notes = []
        if column.name in unused or j not in varying:
            notes.append("ignored: " + _why_ignored(column, j in varying))
        if missing[j] and column.kind != "blank":
            notes.append(f"missing in {100 * missing[j]:.3g}% of the rows")
        axis = encoder.axes.get(firsts[j])
        if column.kind == "number" and axis and len(far := np.concatenate(axis.far)):
            notes.append(f"far values such as {far[0]:g} have an effect of their own")
        if study.directions is not None and study.directions[firsts[j]]:
            notes.append(_DIRECTIONS[int(study.directions[firsts[j]])])
        rows.append((column.name, _reading(column), "; ".join(notes)))
    return Section("Columns", ("name", "read as", "notes"), rows)


def members_section(members: list[tuple[Candidate, Array]]) -> Section:
    """Returns a row for each candidate in the blend, with its share averaged over the outputs.

    `members` pairs each candidate with its weight for each output.
    """
    weights = np.array([weight for _, weight in members])
    shares = (weights / weights.sum(axis=0)).mean(axis=1)
    rows = [
        (f"{shares[at]:.0%}", members[at][0].in_words())
        for at in np.argsort(-shares, kind="stable")
    ]
    return Section("Model", ("share", "member"), rows)


def error_section(selection: Selection) -> Section:
    """Returns the blend's loss on the held-out rows, in the units of the user's targets."""
    study, rows, predictions = selection.study, selection.held_out, selection.predictions
    targets, Y, weights = study.targets, study.table.Y[rows.rows], study.given_weights(rows)
    loss, value = targets.loss, targets.raw_loss(predictions, Y, weights)
    if isinstance(loss, Squared):
        errors = np.sqrt(np.average(np.square(predictions - Y), 0, weights)) * targets.spread
        name, value = "root mean squared error", math.hypot(*errors) / math.sqrt(len(errors))
    elif loss.logarithmic:
        name, value = f"mean {loss.name} deviance", 2 * value / Y.shape[1]
    else:
        name = _MEAN_LOSSES.get(loss.name, f"mean {loss.name} loss")
        value /= Y.shape[1] if loss.name in ("absolute", "quantile") else 1
    folds = len(selection.chosen[0][0].best_trials)
    row = name, f"{value:.4g}", f"{len(Y):,}", str(folds)
    return Section("Held-out loss", ("measure", "value", "distinct rows", "folds"), [row])


def _reading(column: Column) -> str:
    if column.kind in ("number", "blank"):
        return "number" if column.kind == "number" else "empty"
    if column.table is None:
        cycles = ", ".join(CYCLES[period] for period in column.periods)
        return f"{column.kind}, with inputs for {cycles} cycles" if cycles else column.kind
    count = len(column.levels)
    examples = [*map(quoted, column.levels[:_SHOWN_LEVELS])]
    if count > _SHOWN_LEVELS:
        examples.append("...")
    reading = f"category of {count:,} level{'' if count == 1 else 's'}"
    reading += f" ({', '.join(examples)})" if examples else ""
    return reading + (", with the targets' mean for each" if count > FLAGS else "")


def _why_ignored(column: Column, varies: bool) -> str:
    if column.kind == "blank":
        return "it has no values"
    if column.table is not None and not column.levels:
        return "no value occurs twice, as in an identifier"
    return "no member found it useful" if varies else "it is constant"
