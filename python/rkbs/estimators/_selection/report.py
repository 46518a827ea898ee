"""The report of a comparison, from which `cv_results_` and related attributes are set."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base.checks import Array
from .._candidates.protocol import Choice
from .comparison import Selection
from .paths import PathResult


class Report(NamedTuple):
    # The columns of `cv_results_`, with a row for each path at each lam and one for the blend. It
    # is None if a recipe was replayed.
    results: dict[str, Any] | None
    best_index: int | None  # The row of `results` that describes the chosen model.
    lam: float  # The lam of the best single network, or NaN if there is no network.
    scale: float  # The scale of the best single network, or NaN if there is no network.
    recipe: dict[str, Any]  # The chosen members and their weights, in types that JSON has.


def report_of(selection: Selection, given_lam: float | None) -> Report:
    members = [
        _as_fitted(path, given_lam).as_data() | {"weight": weight.tolist()}
        for path, weight in selection.chosen
    ]
    paths = selection.paths or [(path, 1.0) for path, _ in selection.chosen]
    lead = min(paths, key=lambda pair: (pair[0].baseline, pair[1] * pair[0].score.loss))[0]
    lam = math.nan if lead.baseline else _as_fitted(lead, given_lam).lams[-1]
    scale = lead.choice.candidate.description()["scale"]
    if not selection.paths:
        return Report(None, None, lam, scale, {"members": members})

    rows: list[dict[str, Any]] = []
    best_rows = {}
    for number, (path, factor) in enumerate(paths):
        best_rows[path.choice] = len(rows) + path.best
        rows += [
            _path_row(selection, number, path, step, factor) for step in range(len(path.steps))
        ]
    (first, weight), *others = selection.chosen
    best = best_rows[first.choice]
    if others or (weight != 1).any():
        best = len(rows)
        rows.append(_blend_row(selection) | {"candidate": len(paths), "scale": scale, "lam": lam})
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return Report(columns, best, lam, scale, {"members": members})


def _as_fitted(path: PathResult, given_lam: float | None) -> Choice:
    """Returns the choice that the final model was fitted with: the path up to its best lam.

    If the user gave a lam and the time ran out before the path reached it, that lam is appended.
    """
    choice = path.choice.until(path.best)
    if given_lam and choice.lams[-1] != given_lam:
        return choice._replace(lams=(*choice.lams, given_lam))
    return choice


def _path_row(
    selection: Selection, number: int, path: PathResult, step: int, factor: float
) -> dict[str, Any]:
    trials = path.steps[step]
    return {
        "candidate": number,
        **path.choice.candidate.description(),
        "lam": math.nan if path.baseline else path.choice.lams[step],
        **_losses(selection, path, [each.predictions for each in trials], factor),
        "mean_atoms": np.mean([each.model.atoms for each in trials]),
    }


def _blend_row(selection: Selection) -> dict[str, Any]:
    members = [(path.best_trials, weight) for path, weight in selection.chosen]
    folds = range(len(members[0][0]))
    predictions = [np.sum([w * trials[k].predictions for trials, w in members], 0) for k in folds]
    atoms = sum(np.mean([each.model.atoms for each in trials]) for trials, _ in members)
    losses = _losses(selection, selection.chosen[0][0], predictions, 1.0)
    return {"encoding": "blend", "activation": "", **losses, "mean_atoms": atoms}


def _losses(
    selection: Selection, path: PathResult, predictions: Sequence[Array], factor: float
) -> dict[str, float]:
    """Returns the held-out loss of each fold and their mean, in the user's units.

    A fold that the path did not run on gets NaN. Only the mean is multiplied by `factor`.
    """
    study = selection.study
    parts = [each.rows for each in path.steps[0]]
    losses = [
        study.targets.raw_loss(Z, study.table.Y[part.rows], study.given_weights(part))
        for Z, part in zip(predictions, parts, strict=True)
    ]
    splits = losses + [math.nan] * len(study.folds)
    by_fold = {f"split{k}_loss": splits[k] for k in range(len(study.folds))}
    return {"mean_loss": factor * float(np.mean(losses)), **by_fold}
