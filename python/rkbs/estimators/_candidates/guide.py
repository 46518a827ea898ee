"""Screening the inputs, and finding the steps of the target, with a few gradient-boosted trees.

The trees only guide a network's encoding, and are no part of the fitted model. Each split is scored
by its gain on the rows that its tree did not see, which is 0 on average for a useless input.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeRegressor

from ..._base.budget import Budget
from ..._base.checks import Array
from ..._solver.iterate import Iterate
from ..._tabular.encoding import Ramps
from .._data.encodings import Encoder, Feature, select_features
from .._data.table import Indices
from .bundles import Bundles


@dataclass(frozen=True)
class _Settings:
    # Boosting runs for this many trees at this learning rate, which captures most of the gain.
    trees: int = 40
    rate: float = 0.3
    depth: int = 4  # A tree has at most this depth, which lets a few inputs interact.
    leaf: int = 4  # A leaf has at least this many rows, since smaller leaves mostly fit noise.
    # Each tree is grown on this fraction of the rows, so that the other rows can score its splits.
    # Each split also tries only this fraction of the inputs, so that similar inputs share the gain.
    subsample: float = 0.6
    # An input's relevance is its gain, relative to the largest, raised to this power. A higher
    # power would lose the weak inputs.
    power: float = 0.3
    # An input is dropped if its gain is below this fraction of the largest.
    least_gain: float = 1e-3
    # A step becomes an input of its own if its splits have this fraction of the best input's gain.
    # Thresholds count as one step if less than this fraction of the rows lies between them.
    step_share: float = 0.015


_SETTINGS = _Settings()
# The Newton step along a tree has this Levenberg-Marquardt damping, which keeps the step at a
# reasonable size where the loss is flat.
_DAMPING = 0.1


class Splits(NamedTuple):
    """The input, the threshold and the held-out gain of each split in the trees."""

    inputs: Indices
    thresholds: Array
    gains: Array


class Guide(NamedTuple):
    """What the boosted trees found.

    Attributes:
        splits: All the splits of the trees.
        gains: The total held-out gain of each input.
        pooled_gains: Like `gains`, but the levels of a category share their total equally.
    """

    splits: Splits
    gains: Array
    pooled_gains: Array


def boosted(iterate: Iterate, seed: int, budget: Budget) -> Guide:
    """Runs gradient boosting from the iterate's predictions, and records what its splits gain."""
    problem, loss, Z = iterate.problem, iterate.surrogate.loss, iterate.Z
    X, weights = problem.X.astype(np.float32), problem.weights
    rng = np.random.default_rng(seed)
    found = [Splits(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))]
    for number in range(_SETTINGS.trees):
        # C is the negative gradient of the loss, which includes the rows' weights.
        C, bag = loss.surrogate(Z)[1], rng.random(len(X)) < _SETTINGS.subsample
        if budget.expired or not C.any() or not 0 < bag.mean() < 1:
            break
        residuals = C / np.abs(C).max()
        columns = _promising_columns(X, residuals, bag, rng)
        offered = np.ascontiguousarray(X[:, columns])
        tree = DecisionTreeRegressor(
            max_depth=_SETTINGS.depth,
            min_samples_leaf=_SETTINGS.leaf,
            max_features=_SETTINGS.subsample,
            random_state=number,
        ).fit(offered[bag], residuals[bag] / weights[bag, None], weights[bag], check_input=False)
        nodes, visits = tree.tree_, tree.decision_path(offered[~bag], check_input=False).T
        inner = np.flatnonzero(nodes.children_left >= 0)
        left, right = nodes.children_left[inner], nodes.children_right[inner]
        sizes, means = (visits @ weights[~bag] + 1e-300)[:, None], nodes.value[:, :, 0]
        held_out = (visits @ residuals[~bag]) / sizes
        # A split's usual gain has the squared difference between the means of its two children.
        # Here one factor of that square comes from the held-out rows, so noise averages to 0.
        agreement = (means[left] - means[right]) * (held_out[left] - held_out[right])
        gains = (agreement * sizes[left] * (sizes[right] / sizes[inner])).sum(axis=1)
        unscaled_gains = gains * np.abs(C).max() ** 2
        found.append(Splits(columns[nodes.feature[inner]], nodes.threshold[inner], unscaled_gains))
        # The predictions take a Newton step along the tree's output, times the learning rate.
        step = means[nodes.apply(offered)]
        curvature = (loss.hessian(Z, _DAMPING)[0] * step**2).sum()
        Z = Z + step * (_SETTINGS.rate * max(0.0, (C * step).sum()) / (curvature or 1.0))
    splits = Splits(*map(np.concatenate, zip(*found, strict=True)))
    gains = np.bincount(splits.inputs, splits.gains, X.shape[1]).astype(float)
    return Guide(splits, gains, Bundles.of(problem.X).pooled(gains, loss.surrogate(Z)[1], weights))


def _promising_columns(
    X: NDArray[np.float32], residuals: Array, bag: NDArray[np.bool_], rng: np.random.Generator
) -> Indices:
    """Returns the columns that a tree may split on, which are at most as many as the rows.

    If there are more, they are sampled without replacement, in proportion to a score. The score is
    the squared covariance of the column with the residuals in the bag, plus the squared covariance
    of its absolute value with them. The columns of X must be standardised already.
    """
    if X.shape[1] <= len(X):
        return np.arange(X.shape[1])
    centred = (bag[:, None] * (residuals - residuals[bag].mean(axis=0))).astype(np.float32)
    scores = (np.square(X.T @ centred) + np.square(np.abs(X).T @ centred)).sum(axis=1)
    return np.sort(np.argsort(-scores / rng.exponential(size=len(scores)))[: len(X)])


def relevances(gains: Array) -> Array:
    """Returns each input's relevance, from 0 to 1. All are 1 if no input has a positive gain."""
    if not gains.max() > 0:
        return np.ones(len(gains))
    shares = gains / gains.max()
    return np.where(shares > _SETTINGS.least_gain, np.abs(shares) ** _SETTINGS.power, 0.0)


def relevance_scaled(straight: Ramps, guide: Guide) -> Ramps:
    """Returns the straight inputs that matter, each multiplied by its relevance."""
    scales = relevances(guide.pooled_gains)
    kept = np.flatnonzero(scales)
    ramps = select_features(straight, kept)
    return ramps._replace(width=ramps.width / scales[kept, None])


def guided(encoder: Encoder, guide: Guide, with_steps: bool) -> Ramps:
    """Returns the ramps of the encoding "screened", or with `with_steps` those of "steps".

    Each input that matters is warped to be less skewed, and multiplied by its relevance. With
    `with_steps`, each clear step of the target gets a further input. The levels of a category are
    then judged one by one, without pooling their gains, since only a few of them may matter.
    """
    plain, splits, top, chosen = encoder.plain, guide.splits, guide.gains.max(), []
    for i, relevance in enumerate(relevances(guide.gains if with_steps else guide.pooled_gains)):
        if not (relevance and encoder.plain_features):
            continue
        if (feature := encoder.plain_features[i]).flag:
            chosen.append(feature._replace(relevance=relevance))
            continue
        axis, own = encoder.axes[feature.source], splits.inputs == i
        chosen.append(axis.warped(relevance))
        if with_steps and top > 0 and len(chosen[-1].knots) > 2:
            # The trees split the plain features, so their thresholds are mapped back to the base.
            places = (splits.thresholds[own] - plain.offset[i]) / plain.height[i, 0]
            thresholds = plain.low[i, 0] + plain.width[i, 0] * places
            chosen += _steps(encoder, feature, thresholds, splits.gains[own] / top)
    return encoder.ramps(chosen)


def _steps(encoder: Encoder, feature: Feature, thresholds: Array, gains: Array) -> list[Feature]:
    """Returns a step feature for each cluster of nearby thresholds that has enough gain.

    The clusters are taken greedily, the best first. A step lies at the mean of its cluster's
    thresholds, weighted by their gains. `gains` are relative to the gain of the best input.
    """
    axis, steps = encoder.axes[feature.source], []
    ranks = np.searchsorted(axis.values, thresholds) / len(axis.values)
    near = np.abs(ranks[:, None] - ranks) < _SETTINGS.step_share
    while (totals := (near * gains).sum(axis=1)).max(initial=0.0) >= _SETTINGS.step_share:
        members = near[totals.argmax()].copy()
        threshold = np.average(thresholds, weights=members * gains.clip(min=0))
        steps += axis.step(threshold, totals.max() ** _SETTINGS.power)
        near[members], near[:, members] = False, False
    return steps
