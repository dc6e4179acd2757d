"""The shifts that a job may have, and what each hour says about where a person is."""

import numpy as np

from cellpulse.kernels import Array

# An event's slot is its hour, plus 24 if its day is a day off, plus 48 if the day before was.
SLOTS = 96
# A slot under one shift: in it on a working day or on a day off, within an hour of it, or outside.
ON, OFF_DAY, MARGIN, OUTSIDE = 0, 1, 2, 3
# Start, end, and about what share of jobs are nearest to it. The configured office hours come first.
_OFFICE_SHARE = 0.45
_OTHER_SHIFTS = (
    (8, 16, 0.1),
    (10, 19, 0.1),
    (7, 15, 0.05),
    (6, 14, 0.05),
    (12, 20, 0.03),
    (14, 22, 0.05),
    (16, 24, 0.02),
    (22, 6, 0.04),
    (8, 13, 0.03),
    (13, 18, 0.03),
    (6, 22, 0.02),
)
# The chance, in each hour, that someone who is not at work is out on an errand.
_OUT = np.array([0.05] * 6 + [0.07, 0.12, 0.2] + [0.33] * 9 + [0.3, 0.22, 0.16, 0.12, 0.08, 0.06])
_IN_OFFICE_HOURS = 0.5


def slots_of(hour: Array, is_day_off: Array, follows_day_off: Array) -> Array:
    return (hour + 24 * is_day_off + 48 * follows_day_off).astype(np.int8)


def _every_slot() -> tuple[Array, Array, Array]:
    """The inverse of `slots_of`."""
    slot = np.arange(SLOTS)
    return slot % 24, slot // 24 % 2 == 1, slot >= 48


def shift_table(office_hours: tuple[int, int]) -> tuple[Array, Array]:
    """Each slot's phase under each shift, and the log of each shift's prior. A shift belongs to the day it starts."""
    hour, today_off, yesterday_off = _every_slot()
    shifts = ((*office_hours, _OFFICE_SHARE), *_OTHER_SHIFTS)
    phases = []
    for start, end, _ in shifts:
        since, length = (hour - start) % 24, (end - start) % 24
        inside = np.where(np.where(hour < start, yesterday_off, today_off), OFF_DAY, ON)
        phases.append(np.where(since < length, inside, np.where((since == length) | (since == 23), MARGIN, OUTSIDE)))
    return np.array(phases, np.int8), np.log([share for _, _, share in shifts])


def weeknights() -> Array:
    """The slots in which a home's masts are sure to be used: nights of working days, but not after a day off."""
    hour, today_off, yesterday_off = _every_slot()
    return (_OUT[hour] < 0.2) & ~today_off & ~(yesterday_off & (hour < 12))


def errand_chances() -> Array:
    """For each slot, the chance of being out on an errand and its log odds."""
    chance = _OUT[np.arange(SLOTS) % 24]
    return np.column_stack([chance, np.log(chance / (1 - chance))])


def home_weights(office_phases: Array) -> Array:
    """The weight of an event in each slot as evidence of a home, from 0.5 by day to 1.5 at night.

    The first row is for users with no known workplace, who may yet be at one in office hours.
    """
    weights = np.minimum(_OUT.max() / 2 / errand_chances()[:, 0], 1.5)
    return np.stack([weights * np.where(office_phases == ON, _IN_OFFICE_HOURS, 1), weights])
