"""Splits each user's events into homes, a workplace and other places, with the evidence for each position."""

from dataclasses import dataclass

import numpy as np

from cellpulse.clock import DAY_MS
from cellpulse.kernels import Array, jit, offsets_of, owners, renumbered
from cellpulse.network.coverage import Coverage
from cellpulse.places.found import NO_PLACE
from cellpulse.places.routine.homes import MAX_GROUPS, NO_GROUP, group_events
from cellpulse.places.routine.jobs import find_jobs
from cellpulse.places.routine.schedules import errand_chances, home_weights, shift_table, weeknights
from cellpulse.settings import PlacesSettings

IS_HOME, IS_WORK, IS_OTHER = 0, 1, 2
_MIN_PLACE_EVENTS = 3
# The least that an event adds to a position.
_MIN_EVIDENCE = 0.4
# The odds that a rarely used sector near home serves an errand, and the share at which they have fallen by e.
_ERRAND_ODDS, _ERRAND_SHARE = 0.7, 0.1


@dataclass(frozen=True)
class Detected:
    """Places by user: homes, the latest first, then the workplace, then others."""

    of_event: Array
    user: Array
    kind: Array
    confidence: Array
    leader: Array
    # The sectors that each place was heard at, and how many events each counts for: `bounds` into two lists.
    bounds: Array
    heard: Array
    weights: Array


def detect(
    offsets: Array, sector: Array, slot: Array, wall: Array, coverage: Coverage, settings: PlacesSettings
) -> Detected:
    # Sectors that ascend are grouped by mast.
    own, sector_bounds, sectors = renumbered(offsets, sector, len(coverage.sector_mast))
    batch = (offsets, own, sector_bounds, coverage.sector_mast[sectors])
    phases, priors = shift_table(settings.office_hours)
    least = settings.routine.min_work_confidence
    odds, job_mast, at_work, on_duty = find_jobs(
        *batch, slot, wall, coverage.rivals, phases, priors, np.log(least / (1 - least))
    )
    has_job = np.repeat(job_mast >= 0, np.diff(offsets))
    weight = home_weights(phases[0])[has_job.view(np.int8), slot] * (1 - on_duty) * ~at_work
    group, leaders, order, confidence = group_events(
        *batch, weight, weeknights()[slot], wall // DAY_MS, coverage.rivals
    )
    # The workplace becomes one more column, and events in no group fall in the last.
    group[at_work] = MAX_GROUPS
    group[group == NO_GROUP] = MAX_GROUPS + 1
    users, width = len(offsets) - 1, MAX_GROUPS + 2
    cell = owners(offsets) * width + group
    sizes = np.bincount(cell, minlength=users * width).reshape(users, width)[:, :-1]
    order = np.column_stack([order, np.full(users, np.nan)])
    kinds = np.where(np.isnan(order), IS_OTHER, IS_HOME)
    kinds[:, -1] = IS_WORK
    enough = np.maximum(settings.min_place_share * np.diff(offsets) - 1e-9, _MIN_PLACE_EVENTS)[:, None]
    user, column = np.nonzero(sizes >= np.where(kinds == IS_OTHER, enough, 1))
    ranked = np.lexsort((order[user, column], kinds[user, column], user))
    user, column = user[ranked], column[ranked]
    place_of = np.full(users * width, NO_PLACE, np.int32)
    place_of[user * width + column] = np.arange(len(user))
    of_event, kind = place_of[cell], kinds[user, column]
    trust = np.where(at_work, on_duty + _MIN_EVIDENCE, weight)
    bounds, heard, weights = _evidence(
        offsets_of(np.bincount(user, minlength=users)), kind, offsets, of_event, own, sector_bounds, sectors, trust,
        slot, errand_chances(),
    )  # fmt: skip
    confidence = np.column_stack([confidence, (1 + np.tanh(odds / 2)) / 2])[user, column]
    leader = np.column_stack([leaders, job_mast])[user, column]
    return Detected(of_event, user, kind, confidence, leader, bounds, heard, weights)


@jit
def _evidence(
    place_bounds: Array,
    kind: Array,
    offsets: Array,
    of_event: Array,
    own: Array,
    sector_bounds: Array,
    sectors: Array,
    trust: Array,
    slot: Array,
    errand: Array,
) -> tuple[Array, Array, Array]:
    """How many events each sector adds to each place's position.

    Errands near home use other sectors, and would pull it aside. So a home discounts each sector but its main one
    by the chance, from its share and its hours, that it serves an errand.
    """
    bounds, heard, weights = np.zeros(len(kind) + 1, np.int64), np.empty(len(own), np.int32), np.empty(len(own))
    for user in range(len(offsets) - 1):
        for place in range(place_bounds[user], place_bounds[user + 1]):
            # By sector: weight, events, and the log odds that their hours give to an errand.
            sums, total, count, chances, most = (
                np.zeros((sector_bounds[user + 1] - sector_bounds[user], 3)),
                0.0,
                0,
                0.0,
                0.0,
            )
            for event in range(offsets[user], offsets[user + 1]):
                if of_event[event] == place:
                    added = 1.0 if kind[place] == IS_OTHER else min(max(trust[event], _MIN_EVIDENCE), 1.0)
                    sums[own[event], 0] += added
                    sums[own[event], 1] += 1
                    sums[own[event], 2] += errand[slot[event], 1]
                    total, count, chances = total + added, count + 1, chances + errand[slot[event], 0]
                    most = max(most, sums[own[event], 0])
            end = bounds[place]
            for index in range(len(sums)):
                if sums[index, 1] > 0:
                    heard[end], weights[end] = sectors[sector_bounds[user] + index], sums[index, 0]
                    if kind[place] == IS_HOME and sums[index, 0] < most:
                        by_hours = sums[index, 2] - sums[index, 1] * np.log(chances / (count - chances))
                        weights[end] /= 1 + _ERRAND_ODDS * np.exp(
                            min(by_hours - sums[index, 0] / total / _ERRAND_SHARE, 50.0)
                        )
                    end += 1
            bounds[place + 1] = end
    return bounds, heard[: bounds[-1]], weights[: bounds[-1]]
