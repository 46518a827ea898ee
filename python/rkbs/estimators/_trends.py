"""Extrapolating linear trends beyond the range of the data.

Every encoding levels off soon after the data end, which is the safe choice if a column's effect is
curved. If the blend's partial dependence on a column is a straight line, one more part is added to
the blend. It supplies the difference between that line and the blend, for up to one range of the
column beyond each end of the data. Within the range of the data it is exactly 0.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._base.checks import Array
from .._function.expansion import Expansion, replaced
from .._space.space import Space
from .._tabular.encoding import SHARP, Ramps
from .._tabular.extrapolation import profiles
from .._tabular.parts import Part
from ._data.encodings import MARGIN, Axis
from ._data.samples import MOST_PROFILES, PROFILE_ROWS, SAMPLE_ROWS
from ._data.scaling import associations
from ._data.study import Study


@dataclass(frozen=True)
class _Settings:
    # The partial dependence is evaluated at this many points across the column's range.
    grid_points: int = 9
    # The partial dependence counts as straight if its distance from the least-squares line is
    # everywhere less than this share of the line's rise over the range.
    straightness: float = 0.06
    # Beyond the data, the model may depart from the line by this number times b (d + d^2), and only
    # the excess is corrected. Here b is the model's largest distance from the line within the data,
    # less the noise, and d is the distance beyond the data, in ranges of the column. A parabola
    # needs the value 6. Four times that leaves room for a curve that steepens.
    curvature_allowance: float = 24.0
    # The correction is piecewise linear, with knots at these distances beyond each end of the data,
    # in ranges of the column. The knots are densest where the encodings level off.
    beyond: tuple[float, ...] = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)


_SETTINGS = _Settings()


def trend_part(study: Study, predict: Callable[[Array], Array], vector: bool) -> Part | None:
    """Returns the part that extrapolates the linear trends of `predict`, or None if it has none.

    `predict` maps rows of bases to predictions in the targets' units. `vector` says whether a
    prediction is one number, with no axis for the outputs.
    """
    # The noise is the root mean square residual. It is measured on a larger sample than the partial
    # dependence, whose few rows would give too uncertain an estimate.
    X, Y, _ = study.sample(study.whole, SAMPLE_ROWS).within(study.table)
    noise = np.hypot.reduce(predict(X) - study.targets.raw(Y), initial=0.0) / np.sqrt(len(Y))
    rows = study.sample(study.whole, PROFILE_ROWS).within(study.table)[0]
    found = [
        ramp
        for axis in _axes_to_check(study)
        for ramp in _continuations(axis, rows, predict, noise)
    ]
    if not found:
        return None
    sources, outputs, knots, differences, units = map(np.array, zip(*found, strict=True))
    if study.directions is not None:
        differences = _made_monotone(study.directions[sources], differences)
    heights = np.diff(differences) / units[:, None]
    # A ramp is 0 below its first knot, so each feature's offset is its value at the lowest knot.
    offsets, zeros = differences[:, 0] / units, np.zeros(len(found))
    ramps = Ramps(sources, zeros, offsets, knots[:, :-1], np.diff(knots), heights, SHARP)
    scales = np.zeros(study.table.Y.shape[1])
    np.maximum.at(scales, outputs, units)
    W = np.eye(len(scales))[:, outputs] * units / scales[outputs]
    f = Expansion.from_layers(Space(len(found), len(scales), ()), [(W, np.zeros(len(W)))])
    return Part(ramps, replaced(f, output_scale=scales, vector=vector))


def _made_monotone(directions: Array, differences: Array) -> Array:
    """Removes the steps of the corrections that go against a column's monotonic constraint.

    The corrections come from a mean over the rows, so such a step could break the constraint for a
    single row. The result is still 0 at both edges of the data.
    """
    steps = np.diff(differences, prepend=differences[:, :1])
    kept = np.where(steps * directions[:, None] < 0, 0.0, steps).cumsum(axis=1)
    return kept - kept[:, [len(_SETTINGS.beyond)]]


def _axes_to_check(study: Study) -> list[Axis]:
    """Returns the axes of numbers and dates that have enough distinct values to show a shape.

    If there are more than MOST_PROFILES, it keeps the ones most associated with the targets.
    """
    X, Y, _ = study.sample(study.whole, SAMPLE_ROWS).within(study.table)
    axes = [axis for axis in study.encoder.axes.values() if study.is_number_or_time(axis.source)]
    axes = [
        axis for axis in axes if np.count_nonzero(np.diff(axis.values)) >= _SETTINGS.grid_points / 2
    ]
    if len(axes) <= MOST_PROFILES:
        return axes
    scores = associations(X[:, [axis.source for axis in axes]], Y)
    return [axes[at] for at in np.argsort(-scores, kind="stable")[:MOST_PROFILES]]


def _continuations(
    axis: Axis, rows: Array, predict: Callable[[Array], Array], noise: Array
) -> list[tuple[int, int, Array, Array, float]]:
    """Computes the correction along one axis, for each output whose trend in it is linear.

    Returns:
        A tuple for each such output. It holds the base, the output, the knots, the correction at
        each knot, and the size of the line's rise, which serves as the correction's unit.
    """
    low, high = min([axis.values[0], *axis.far[0]]), max([axis.values[-1], *axis.far[1]])
    beyond, inside = np.array(_SETTINGS.beyond), np.linspace(0, 1, _SETTINGS.grid_points)
    outside = np.concatenate([-beyond[::-1], 1 + beyond])
    knots = low + (high - low) * outside
    if not (np.diff(knots) > 0).all():  # The range is so small that knots coincide by rounding.
        return []

    def dependence(positions: Array) -> Array:
        return profiles(predict, rows, axis.source, low + (high - low) * positions).mean(axis=1)

    curves = dependence(inside)
    # `rises` is the slope of each output's least-squares line, per range of the column, and `bends`
    # is the largest distance of the curve from that line.
    rises = (inside - 0.5) @ curves / np.square(inside - 0.5).sum()
    bends = np.abs(curves - curves.mean(axis=0) - np.outer(inside - 0.5, rises)).max(axis=0)
    straight = np.flatnonzero(bends < _SETTINGS.straightness * np.abs(rises))
    if not len(straight):
        return []
    edges = np.repeat(curves[[0, -1]], len(beyond), axis=0)
    differences = edges + np.outer(outside - outside.clip(0, 1), rises) - dependence(outside)
    # Every encoding levels off beyond MARGIN, so the allowance stops growing there.
    distances = np.abs(outside - outside.clip(0, 1)).clip(max=MARGIN)
    allowed = _SETTINGS.curvature_allowance * np.outer(
        distances + np.square(distances), (bends - noise).clip(min=0)
    )
    differences -= differences.clip(-allowed, allowed)
    # At the two edges of the data, any difference is only rounding error.
    differences[len(beyond) - 1 : len(beyond) + 1] = 0
    return [(axis.source, k, knots, differences[:, k], abs(rises[k])) for k in straight.tolist()]
