"""Encodings, which turn the bases into a model's inputs. No encoding is best on every table.

Every input is a piecewise-linear function of one base. The *bulk* of a base is all its known values
except the far values, which are the few that lie far from all others. An input is monotone on the
bulk. It continues for a fifth of the range beyond the data and then levels off, so that an extreme
value cannot cause an extreme prediction.

Far values get inputs of their own, so that they do not squeeze the bulk into a narrow interval. The
model then learns from the targets whether they are real measurements or codes, such as 999999.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..._base.checks import Array
from ..._tabular.encoding import SHARP, STRAIGHT, Ramps
from ..._tabular.parts import features
from .samples import QUANTILE_ROWS
from .scaling import LEAST_FLAG_SPREAD, input_scaling, is_rounding
from .table import Indices, Table


@dataclass(frozen=True)
class _Settings:
    # Beyond each end, a ramp levels off smoothly, and changes by at most this share of its height.
    # Such a bend is gentle compared with a network's own.
    softness: float = 0.1
    # A value is far if its distance from the median exceeds both `fence` median absolute deviations
    # and `leap` times the distance of the next value inwards. All values beyond it are far too. The
    # median and the deviation are computed on the distinct values.
    fence: float = 20
    leap: float = 3
    # Each side of a base has at most this many distinct far values. More belong to the bulk.
    most_far_values: int = 8
    # The `pieces` encoding cuts a base into this many ranges, since more only add noise.
    pieces: int = 4
    # A warped feature has its knots at these quantile levels, which are denser in the tails.
    knots: tuple[float, ...] = (0.0, *ndtr(np.linspace(-2.2, 2.2, 11)), 1.0)
    # A warped feature is a mixture in which the ranks have the weight `ranked`, and the values have
    # the rest. The values keep the spacing within a tail. They are clipped at a distance from the
    # median of `tail` times half the interdecile range.
    ranked: float = 0.6
    tail: float = 4
    # A step rises over this share of the rows on each side of its threshold, which is about the
    # uncertainty of the threshold.
    step_rows: float = 0.004


_SETTINGS = _Settings()

MARGIN = 0.2  # An input continues beyond the data for this share of their range.
# Two values count as equal if they differ by less than this share of the bulk's interdecile range,
# since rounding to float32 can cause such a difference.
RESOLUTION = 1e-6
# A bulk counts as constant if its range is at most this share of its magnitude. Such variation is
# rounding error, as in a sine of the daily cycle when nearly all dates fall on midnight.
_LEAST_BULK = 1e-9


class Feature(NamedTuple):
    """One input before standardisation: a piecewise-linear function of one base.

    Attributes:
        source: The index of the base.
        knots: The values of the base at which the function bends, in ascending order. A feature
            with no knots is the indicator of a missing value.
        heights: The function's value at each knot.
        relevance: The factor by which the feature is multiplied after it is standardised.
        flag: Whether the feature marks missing or far values, and so is constant on the bulk.
        step: Whether the feature is a step at a threshold, and so is near 0 or 1 on nearly all
            rows.
    """

    source: int
    knots: Array
    heights: Array
    relevance: float = 1.0
    flag: bool = False
    step: bool = False


class Axis(NamedTuple):
    """The empirical distribution of one base, from which its features are made.

    Attributes:
        source: The index of the base.
        values: The values in the bulk, in ascending order and with repeats.
        ranks: The cumulative share of the bulk's weight at each of `values`.
        far: The distinct far values below the bulk and above it, each ordered from the bulk
            outwards.
    """

    source: int
    values: Array
    ranks: Array
    far: tuple[Array, Array]

    @property
    def resolution(self) -> float:
        """The distance within which two values are taken to differ only by rounding error."""
        bulk, whole = np.ptp(self.quantiles((0.1, 0.9))), np.ptp(self.values)
        return RESOLUTION * (bulk if bulk > RESOLUTION * whole else whole)

    def tails(self) -> list[Feature]:
        """Returns a linear feature for each group of far values.

        A new group begins where the distance from the median grows by more than the factor `leap`.
        A group's feature runs from the end of the bulk, or of the previous group, to a margin
        beyond the group's outermost value.
        """
        tails, middle = [], self.quantiles([0.5])[0]
        for far, edge in zip(self.far, self.values[[0, -1]], strict=True):
            distances = np.abs(far - middle)
            last_of_group = np.append(distances[1:] > _SETTINGS.leap * distances[:-1], True)
            for start, end in itertools.pairwise([edge, *far[last_of_group[: len(far)]]]):
                knots = np.sort([start, end + MARGIN * (end - start)])
                tails.append(Feature(self.source, knots, np.arange(2.0), flag=True))
        return tails

    def quantiles(self, levels: Iterable[float]) -> Array:
        places = np.searchsorted(self.ranks, np.fromiter(levels, float))
        return self.values[places.clip(max=len(self.values) - 1)]

    def knots(self, levels: Iterable[float]) -> Array:
        """Returns the quantiles at these levels and the maximum, without near duplicates."""
        knots = np.append(self.quantiles(levels), self.values[-1])
        return knots[np.append(True, np.diff(knots) > self.resolution)]

    def line(self, knots: Array, heights: Array, relevance: float = 1.0) -> Feature:
        """Returns the feature through these points, extended at each end of the bulk it reaches.

        An end segment keeps its slope, and is lengthened by `MARGIN` times the bulk's range. A
        steep segment is lengthened less, to limit how far the feature rises beyond the data.
        """
        knots, heights, (low, high) = knots.copy(), heights.copy(), self.values[[0, -1]]
        largest_rise = np.ptp(heights) * max(MARGIN, 1 / (len(knots) - 1) ** 2)
        for end, inner, edge in ((0, 1, low), (-1, -2, high)):
            if knots[end] != edge:
                continue
            run, step = knots[end] - knots[inner], heights[end] - heights[inner]
            share = min(MARGIN * (high - low) / abs(run), largest_rise / abs(step))
            knots[end] += share * run
            heights[end] += share * step
        return Feature(self.source, knots, heights, relevance)

    def plain(self) -> Feature:
        """Returns the feature that is linear over the whole bulk."""
        return self.line(self.values[[0, -1]], np.arange(2.0))

    def pieces(self) -> list[Feature]:
        """Returns a linear feature for each of a few ranges that hold about equal weight."""
        knots = self.knots(np.linspace(0, 1, _SETTINGS.pieces + 1))
        count = len(knots) - 1
        return [self.line(knots[k : k + 2], np.arange(2.0), count**-0.5) for k in range(count)]

    def warped(self, relevance: float) -> Feature:
        """Returns a mixture of the values and their ranks, which makes a column less skewed."""
        knots, ranks = self.knots(_SETTINGS.knots), np.append(0.0, self.ranks)
        sides = (ranks[np.searchsorted(self.values, knots, side)] for side in ("left", "right"))
        low, middle, high = self.quantiles((0.1, 0.5, 0.9))
        reach = _SETTINGS.tail * ((high - low) / 2 or np.ptp(knots))
        midranks, clipped = sum(sides) / 2, (knots - middle).clip(-reach, reach) / reach
        by_rank, by_value = (
            line / np.interp(self.values, knots, line).std() for line in (midranks, clipped)
        )
        heights = _SETTINGS.ranked * by_rank + (1 - _SETTINGS.ranked) * by_value
        return self.line(knots, heights, relevance)

    def step(self, threshold: float, relevance: float) -> list[Feature]:
        """Returns a list of one step at the threshold, or none if the values there are equal."""
        at = np.searchsorted(self.values, threshold)
        half = max(1, int(_SETTINGS.step_rows * len(self.values)))
        knots = self.values[np.clip([at - half, at + half - 1], 0, len(self.values) - 1)]
        if not knots[1] - knots[0] > self.resolution:
            return []
        return [Feature(self.source, knots, np.arange(2.0), relevance, step=True)]


@dataclass(frozen=True, eq=False)
class Encoder:
    """Makes the encodings of the bases `used`. It never looks at the table's targets."""

    table: Table
    used: Indices
    # The monotone direction of each base. If it is not 0, the base's features never decrease, not
    # even at far values.
    directions: Array | None = None

    @cached_property
    def axes(self) -> dict[int, Axis]:
        """The axis of each base that varies."""
        found = (_axis(j, self.table.X[:, j], self.table.weights) for j in self.used.tolist())
        return {axis.source: axis for axis in found if axis}

    @cached_property
    def flags(self) -> list[Feature]:
        """A feature for each pattern of missing values, and for each group of far values.

        Bases that are missing in exactly the same rows share one indicator.
        """
        missing = np.isnan(self.table.X[:, self.used])
        partly = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
        patterns = {missing[:, j].tobytes(): int(self.used[j]) for j in partly[::-1]}
        flags = [Feature(j, np.zeros(0), np.zeros(0), flag=True) for j in sorted(patterns.values())]
        return flags + [tail for axis in self.axes.values() for tail in axis.tails()]

    @cached_property
    def plain_features(self) -> list[Feature]:
        return [*(axis.plain() for axis in self.axes.values()), *self.flags]

    @cached_property
    def plain(self) -> Ramps:
        return self.ramps(self.plain_features)

    @cached_property
    def sharp(self) -> Ramps:
        """The plain features, with sharp corners at their ends.

        `limited` can move such an end without changing the feature's values on the data.
        """
        return self.plain._replace(softness=SHARP)

    @cached_property
    def pieces(self) -> Ramps:
        return self.ramps([*(f for axis in self.axes.values() for f in axis.pieces()), *self.flags])

    @cached_property
    def straight(self) -> Ramps:
        """The bases, only shifted and scaled. An Expansion can represent no other encoding."""
        shift, spread = input_scaling(self.table.X[:, self.used], self.table.weights)
        kept = np.flatnonzero(spread) if spread.any() else np.arange(1)
        zeros, live = np.zeros(len(kept)), spread[kept, None] > 0
        width = np.where(live, spread[kept, None], 1.0)
        return Ramps(
            self.used[kept], zeros, zeros, shift[kept, None], width, live.astype(float), STRAIGHT
        )

    def ramps(self, chosen: list[Feature]) -> Ramps:
        """Returns the features as ramps, each standardised and then multiplied by its relevance.

        Where a base is missing, its indicator is 1 before standardisation, and its other features
        take the values that they have at its median.
        """
        chosen = chosen or [Feature(0, np.zeros(0), np.zeros(0), 0.0)]  # a space needs an input
        ramps = _ramps(
            [each.source for each in chosen], [*map(self._with_reset_at_far_values, chosen)]
        )
        medians = {j: axis.quantiles([0.5])[0] for j, axis in self.axes.items()}
        marks_missing = ~ramps.height.any(axis=1)
        ramps = ramps._replace(missing=np.where(marks_missing, 1.0, self._at(ramps, medians)))
        X, _, weights = self.table.take(slice(None, None, 1 + len(self.table.X) // QUANTILE_ROWS))
        shift, spread = input_scaling(features(ramps, X), weights)
        binary = np.array([feature.flag or feature.step for feature in chosen])
        spread = np.where(binary & (spread > 0), np.maximum(spread, LEAST_FLAG_SPREAD), spread)
        relevances = np.array([feature.relevance for feature in chosen])
        factor = relevances / np.where(spread > 0, spread, np.inf)
        missing, height = (ramps.missing - shift) * factor, ramps.height * factor[:, None]
        return ramps._replace(missing=missing, offset=-shift * factor, height=height)

    def _with_reset_at_far_values(self, feature: Feature) -> list[tuple[Array, Array]]:
        """Returns the feature as a sum of piecewise-linear functions, each as knots and heights.

        The first function is the feature itself. The others bring the sum back, at far values, to
        the feature's value at the median. A far value then affects the model only through its own
        features, from `Axis.tails`. The added functions share their knots with those features, so a
        model can still combine the two into a straight line.
        """
        lines = [(feature.knots, feature.heights)]
        monotone = self.directions is not None and self.directions[feature.source]
        if feature.flag or monotone or not len(feature.knots):
            return lines
        axis = self.axes[feature.source]
        middle = np.interp(axis.quantiles([0.5])[0], *lines[0])
        for side, (far, edge) in enumerate(zip(axis.far, axis.values[[0, -1]], strict=True)):
            if len(far):
                knots = next(tail.knots for tail in axis.tails() if edge == tail.knots[1 - side])
                change = (middle - feature.heights[-1 if side else 0]) * (1 + MARGIN)
                lines.append((knots, np.array([0.0, change] if side else [change, 0.0])))
        return lines

    def _at(self, ramps: Ramps, values: dict[int, float]) -> Array:
        """Returns the features of one row, whose bases have these values and are otherwise 0."""
        row = np.zeros((1, self.table.X.shape[1]))
        row[0, list(values)] = list(values.values())
        return features(ramps, row)[0]


def input_directions(ramps: Ramps, directions: Array) -> Array:
    """Returns each feature's monotone direction: its base's, or 0 for a missing-value flag."""
    return directions[ramps.source] * ramps.height.any(axis=1)


def select_features(ramps: Ramps, features: Indices, factors: Array | float = 1.0) -> Ramps:
    """Returns the features at the given indices, each multiplied by its factor."""
    some = Ramps._make([*(array[features] for array in ramps[:-1]), ramps.softness])
    missing, offset = some.missing * factors, some.offset * factors
    return some._replace(missing=missing, offset=offset, height=(some.height.T * factors).T)


def limited(ramps: Ramps, least: Array, most: Array) -> Ramps:
    """Returns the features, with each one that is a single rising ramp clipped to [least, most].

    The ramps must have sharp ends. The limits are values of the features, and not of the bases.
    """
    low, width, height = (array.copy() for array in (ramps.low, ramps.width, ramps.height))
    simple = (height[:, 0] > 0) & ~height[:, 1:].any(axis=1)
    ends = (np.array([least, most]) - ramps.offset) / np.where(simple, height[:, 0], 1.0)
    begin, end = np.where(simple, ends.clip(0, 1), [[0], [1]])
    offset = ramps.offset + begin * height[:, 0]
    low[:, 0] += begin * width[:, 0]
    width[:, 0] *= end - begin
    height[:, 0] *= end - begin
    return ramps._replace(offset=offset, low=low, width=width, height=height)


def far_value_ramps(encoder: Encoder) -> list[Ramps]:
    """Returns an indicator of the far values for each side of each base that has any."""
    ramps = []
    for axis in encoder.axes.values():
        for far, edge in zip(axis.far, axis.values[[0, -1]], strict=True):
            if len(far):
                knots, below = np.sort([edge, (edge + far[0]) / 2]), float(far[0] < edge)
                ramp = _ramps([axis.source], [[(knots, np.array([below, 1 - below]))]])
                ramps.append(ramp._replace(offset=np.array([below]), softness=SHARP))
    return ramps


def joined(first: Ramps, second: Ramps) -> Ramps:
    """Returns the features of `first` and then `second`. The two must have equal softness."""
    count = max(first.low.shape[1], second.low.shape[1])

    def stacked(name: str, padding: float) -> Array:
        arrays = getattr(first, name), getattr(second, name)
        widths = (((0, 0), (0, count - each.shape[1])) for each in arrays)
        return np.vstack(
            [np.pad(a, w, constant_values=padding) for a, w in zip(arrays, widths, strict=True)]
        )

    vectors = map(np.concatenate, zip(first[:3], second[:3], strict=True))
    matrices = stacked("low", 0.0), stacked("width", 1.0), stacked("height", 0.0)
    return Ramps._make([*vectors, *matrices, first.softness])


def _ramps(sources: list[int], sums: list[list[tuple[Array, Array]]]) -> Ramps:
    """Converts features to ramps, with one ramp for each linear segment.

    Each entry of `sums` is one feature, given as a sum of piecewise-linear functions. Only the
    differences of their heights are kept, so a feature is reproduced up to a constant.
    """
    counts = [sum(len(knots[1:]) for knots, _ in lines) for lines in sums]
    shape = len(sums), max(1, *counts)
    low, width, height = np.zeros(shape), np.ones(shape), np.zeros(shape)
    for i, (lines, count) in enumerate(zip(sums, counts, strict=True)):
        low[i, :count] = np.concatenate([knots[:-1] for knots, _ in lines])
        width[i, :count] = np.concatenate([np.diff(knots) for knots, _ in lines])
        height[i, :count] = np.concatenate([np.diff(heights) for _, heights in lines])
    zeros = np.zeros(len(sums))
    return Ramps(np.array(sources), zeros, zeros, low, width, height, _SETTINGS.softness)


def _axis(source: int, values: Array, weights: Array) -> Axis | None:
    """Splits a base into its bulk and its far values, or returns None if it does not vary."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values = values[order]
    if len(values) == 0:
        return None
    distinct = values[np.append(True, np.diff(values) > 0)]
    centre = distinct[(len(distinct) - 1) // 2]
    fence = _SETTINGS.fence * np.sort(np.abs(distinct - centre))[len(distinct) // 2]
    sides = distinct[distinct <= centre][::-1], distinct[distinct >= centre]
    counts = [_bulk_count(np.abs(side - centre), fence) for side in sides]
    low, high = (side[count - 1] for side, count in zip(sides, counts, strict=True))
    if high - low <= _LEAST_BULK * abs(centre) or is_rounding(np.array([low, high])):
        if is_rounding(distinct):
            return None
        # Only the far values vary, so they are treated as part of the bulk.
        low, high = distinct[[0, -1]]
    inside = (low <= values) & (values <= high)
    ranks = np.cumsum(weights[order][inside])
    far = distinct[distinct < low][::-1], distinct[distinct > high]
    return Axis(source, values[inside], ranks / ranks[-1], far)


def _bulk_count(distances: Array, fence: float) -> int:
    """Returns how many of these ascending distances from the median belong to the bulk."""
    leaps = distances[1:] > np.maximum(fence, _SETTINGS.leap * distances[:-1])
    leaps[: max(0, len(leaps) - _SETTINGS.most_far_values)] = False
    return 1 + int(leaps.argmax()) if leaps.any() else len(distances)
