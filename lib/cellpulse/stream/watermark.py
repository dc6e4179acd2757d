"""How far the stream's time has come. One mistyped date must not close all the days before it."""

import numpy as np

from cellpulse.clock import DAY_MS
from cellpulse.kernels import Array

_LONGEST_GAP_DAYS = 3
# A micro-batch of this many events can vouch for a longer leap, as after an outage.
_WITNESSES = 10


def latest(wall: Array, so_far: int | None) -> int:
    """The latest local time that follows on from `so_far`, or from most of these events, with no long gap."""
    middle = int(np.partition(wall, (len(wall) - 1) // 2)[(len(wall) - 1) // 2])
    start = middle if so_far is None else max(so_far, middle) if len(wall) >= _WITNESSES else so_far
    days = np.union1d(wall[wall > start] // DAY_MS, [start // DAY_MS])
    gaps = np.flatnonzero(np.diff(days) > _LONGEST_GAP_DAYS)
    return int(wall[wall // DAY_MS <= days[gaps[0] if len(gaps) else -1]].max(initial=start))
