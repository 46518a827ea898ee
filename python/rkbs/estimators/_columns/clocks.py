"""The local clock of a column of zoned dates, as a table of its offsets from UTC."""

import bisect
import datetime

import numpy as np

from ..._base.checks import Array
from ..._tabular import notices
from ..._tabular.cells import Cells
from ..._tabular.encoding import Clock

# The table of offsets covers these years. Hardly any zone changed its clock before 1900, and 2300
# lies beyond every date that fits in 64 bits of nanoseconds.
_YEARS = (1900, 2300)
# A zone keeps each offset for at least this many seconds. The shortest stretches in the time zone
# database last about a week.
_SHORTEST_STRETCH = 6 * 86400
# Summer time moves a clock by at most this many seconds. Offsets that differ by more are taken to
# come from different zones.
_LARGEST_SUMMER_SHIFT = 2 * 3600
# At most this many dates are checked against the zone, which takes some milliseconds.
_INSPECTED_ROWS = 10_000


def clock_of(label: str, cells: Cells, weights: Array) -> Clock:
    """Returns the clock of the rows of positive weight, and warns if they share no time zone."""
    rows = np.flatnonzero(~np.isnan(cells.values) & (weights > 0))
    if not len(rows):
        return _fixed(0.0)
    rows = rows[np.argsort(cells.values[rows])][:: 1 + len(rows) // _INSPECTED_ROWS]
    dates, seconds = cells.entries(rows), cells.values[rows]
    offsets = np.array([date.utcoffset().total_seconds() for date in dates])
    zone = dates[0].tzinfo
    if all(date.astimezone(zone).utcoffset() == date.utcoffset() for date in dates):
        return _of_zone(zone)

    # Parsing ISO 8601 gives each date a fixed offset, and loses its time zone. The clock follows
    # these offsets if they change as seldom and as little as one zone's would.
    changes = np.flatnonzero(np.diff(offsets)) + 1
    starts = (seconds[changes - 1] + seconds[changes]) / 2
    seldom = (np.diff(starts) >= _SHORTEST_STRETCH).all()
    like_one_zone = seldom and np.ptp(offsets) <= _LARGEST_SUMMER_SHIFT
    followed = "those offsets, and keep the last one for later dates" if like_one_zone else "UTC"
    notices.warn(
        f"{label} has several offsets from UTC, and no one time zone. Its cycles, if it has any, "
        f"follow {followed}. Convert it to the zone whose clock matters, or remove the offsets to "
        "use each row's own clock."
    )
    return Clock(starts, offsets[[0, *changes]]) if like_one_zone else _fixed(0.0)


def _fixed(offset: float) -> Clock:
    return Clock(np.zeros(0), np.array([offset]))


def _of_zone(zone: datetime.tzinfo) -> Clock:
    """Returns the clock of a time zone.

    Python does not list a zone's transitions, so they are found by probing and bisection.
    """

    def offset(second: int) -> float:
        difference = datetime.datetime.fromtimestamp(second, zone).utcoffset()
        return difference.total_seconds() if difference else 0.0

    def first_change(seconds: range) -> int:
        before = offset(seconds[0])
        return seconds[bisect.bisect_left(seconds, True, key=lambda at: offset(at) != before)]

    if (constant := zone.utcoffset(None)) is not None:
        return _fixed(constant.total_seconds())
    first, last = (
        int(datetime.datetime(year, 1, 1, tzinfo=datetime.UTC).timestamp()) for year in _YEARS
    )
    probes = range(first, last, _SHORTEST_STRETCH)
    offsets = np.array([offset(probe) for probe in probes])
    changes = np.flatnonzero(np.diff(offsets)) + 1
    starts = [first_change(range(probes[at - 1], probes[at] + 1)) for at in changes]
    return Clock(np.array(starts, float), offsets[[0, *changes]])
