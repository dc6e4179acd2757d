"""The band of typical activity, and the runs of hours that leave it. Arrays are days by 24 hours; NaN is no data."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cellpulse.kernels import Array, run_starts

# With fewer days to compare, one festival would make its ordinary neighbours look exceptional.
MIN_OTHER_DAYS = 3
_MAD_TO_DEVIATION = 1.4826
# On the logarithmic scale: activity as regular as clockwork does not make a change of a few percent an event.
_MIN_SPREAD = 0.02


@dataclass(frozen=True)
class Band:
    expected: Array
    low: Array
    high: Array
    # How many deviations the activity lies from the expected.
    score: Array


def paper_band(activity: Array, is_holiday: Array, width: float) -> Band:
    """The mean and deviation of the same hour on the other such weekdays that are not holidays."""
    mean = _of_other_weeks(activity, is_holiday, lambda days: np.nanmean(days, axis=0))
    deviation = _of_other_weeks(activity, is_holiday, lambda days: np.nanstd(days, axis=0, ddof=1))
    deviation = np.maximum(deviation, 1e-9 * np.maximum(mean, 1e-9))
    return Band(mean, np.maximum(mean - width * deviation, 0), mean + width * deviation, (activity - mean) / deviation)


def robust_band(activity: Array, is_holiday: Array, width: float, grain: float) -> Band:
    """Medians of logarithms, so that unlisted events do not hide each other.

    `grain` is what one event adds to the activity. Chance alone moves a count by its square root, so the band is never
    narrower than that.
    """
    offset = grain / 2 or 1e-3 * np.nansum(activity) / activity.size or 1.0
    logs = np.log(activity + offset)
    typical = _of_other_weeks(logs, is_holiday, lambda days: np.nanmedian(days, axis=0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        spread = _MAD_TO_DEVIATION * np.nanmedian(np.abs(logs - typical)[~is_holiday], axis=0)
    spread = np.maximum(np.maximum(spread, _MIN_SPREAD), np.sqrt(grain / np.exp(typical)))
    expected, low, high = (np.maximum(np.exp(typical + side * width * spread) - offset, 0) for side in (0, -1, 1))
    return Band(expected, low, high, (logs - typical) / spread)


def exceptional_runs(score: Array, width: float, min_hours: int) -> Iterator[slice]:
    """Runs of hours on one side of the band, as slices of the flattened hours."""
    side = np.sign(score.ravel(), where=np.abs(score.ravel()) > width, out=np.zeros(score.size))
    starts = np.flatnonzero(run_starts(side))
    for start, end in zip(starts, [*starts[1:], len(side)], strict=True):
        if side[start] and end - start >= min_hours:
            yield slice(int(start), int(end))


def _of_other_weeks(values: Array, is_holiday: Array, statistic: Callable[[Array], Array]) -> Array:
    result = np.full(values.shape, np.nan)
    for day in range(len(values)):
        others = values[[other for other in range(day % 7, len(values), 7) if other != day and not is_holiday[other]]]
        if (enough := np.isfinite(others).sum(axis=0) >= MIN_OTHER_DAYS).any():
            result[day, enough] = statistic(others[:, enough])
    return result
