"""Finds each user's workplace: sectors that a shift uses far more than other hours do."""

import math

import numpy as np

from cellpulse.clock import DAY_MS
from cellpulse.kernels import Array, jit
from cellpulse.places.routine.schedules import MARGIN, OFF_DAY, ON, OUTSIDE

_MIN_WORK_DAYS = 3
_SAME_VISIT_MS = 45 * 60_000
_DEEP_NIGHT = 2
# A sector joins a workplace if the shift uses it this many times more than other hours do.
_OVER_USE = 3.0
# What picking each sector after seeing the data takes off the log odds.
_SECTOR_PENALTY = 1.0
# The least share of the shift that a workplace has, and the most of other hours.
_MIN_SHIFT_SHARE, _MAX_OUTSIDE_SHARE = 0.05, 0.35
_MIN_JOB_DAYS = 42
# The chance of being at work outside the shift, against within it.
_OVERTIME = 0.03


@jit
def find_jobs(
    offsets: Array,
    own: Array,
    sector_bounds: Array,
    masts: Array,
    slot: Array,
    wall: Array,
    rivals: Array,
    phases: Array,
    shift_priors: Array,
    min_odds: float,
) -> tuple[Array, Array, Array, Array]:
    """For each user, the log odds of a workplace, and its leading mast or -1. For each event, whether it is at
    work, and the chance that its user was at work in such an hour.

    `own` numbers each event's sector among its user's, whose masts are `masts[sector_bounds[user]:...]`.
    """
    odds, leader = np.empty(len(offsets) - 1), np.full(len(offsets) - 1, -1, np.int32)
    at_work, on_duty = np.zeros(len(own), np.bool_), np.zeros(len(own), np.float32)
    for user in range(len(offsets) - 1):
        a, b = offsets[user], offsets[user + 1]
        its_masts, visits = (
            masts[sector_bounds[user] : sector_bounds[user + 1]],
            _visits(own[a:b], slot[a:b], wall[a:b]),
        )
        odds[user], shift, job, anchor = _best_job(visits, its_masts, rivals, phases, shift_priors)
        if odds[user] > min_odds and _assign(at_work[a:b], on_duty[a:b], own[a:b], slot[a:b], phases[shift], job):
            leader[user] = anchor
    return odds, leader, at_work, on_duty


@jit
def _visits(own: Array, slot: Array, wall: Array) -> Array:
    """The sector, slot and day of events far enough apart to be separate evidence: calls from one shop are not."""
    visits, count, last = np.empty((len(own), 3), np.int32), 0, wall[0] - _SAME_VISIT_MS
    for event in range(len(own)):
        if wall[event] - last >= _SAME_VISIT_MS:
            visits[count, 0], visits[count, 1], visits[count, 2] = own[event], slot[event], wall[event] // DAY_MS
            count, last = count + 1, wall[event]
    return visits[:count]


@jit
def _best_job(
    visits: Array, masts: Array, rivals: Array, phases: Array, shift_priors: Array
) -> tuple[float, int, Array, int]:
    """The log odds of the likeliest shift, that shift, how it uses each sector, and its leading mast."""
    best, best_shift, best_anchor = -np.inf, 0, -1
    job, best_job = np.zeros(len(masts), np.int8), np.zeros(len(masts), np.int8)
    counts = np.empty((4, len(masts)))
    for shift in range(len(phases)):
        phase, totals = phases[shift], np.zeros(4)
        counts.fill(0)
        for visit in range(len(visits)):
            counts[phase[visits[visit, 1]], visits[visit, 0]] += 1
            totals[phase[visits[visit, 1]]] += 1
        if totals[ON] < _MIN_WORK_DAYS or totals[OUTSIDE] == 0:
            continue
        anchor, picked = _pick_sectors(job, counts, totals[ON] / totals[OUTSIDE], masts, rivals)
        if anchor < 0:
            continue
        hits, totals, days = _tally(visits, phase, job)
        likely = hits[ON] >= _MIN_SHIFT_SHARE * totals[ON] and hits[OUTSIDE] <= _MAX_OUTSIDE_SHARE * totals[OUTSIDE]
        if likely and days >= _MIN_WORK_DAYS:
            odds = _work_odds(hits, totals, phase[_DEEP_NIGHT] >= MARGIN) + shift_priors[shift]
            if odds - _SECTOR_PENALTY * (picked - 1) > best:
                best, best_shift, best_anchor = odds - _SECTOR_PENALTY * (picked - 1), shift, anchor
                job, best_job = best_job, job
    return best, best_shift, best_job, best_anchor


# How a shift uses a sector: it is far from the workplace, near it, or near it and over-used.
_FAR, _NEAR, _PICKED = 0, 1, 2


@jit
def _pick_sectors(job: Array, counts: Array, scale: float, masts: Array, rivals: Array) -> tuple[int, int]:
    """Mark the over-used sectors around the mast that is over-used most. Returns that mast or -1, and how many."""
    anchor, strongest, run, picked = -1, 0.0, 0.0, 0
    for sector in range(len(masts)):
        seen, expected = counts[ON, sector], counts[OUTSIDE, sector] * scale
        if sector == 0 or masts[sector] != masts[sector - 1]:
            run = 0.0
        if seen > _OVER_USE * expected:
            run += (seen - expected) ** 2 / (seen + expected)
            if run > strongest:
                strongest, anchor = run, masts[sector]
    for sector in range(len(masts) if anchor >= 0 else 0):
        near = False
        for index in range(rivals.shape[1]):
            near |= rivals[anchor, index] == masts[sector]
        over_used = counts[ON, sector] > _OVER_USE * counts[OUTSIDE, sector] * scale
        job[sector] = _FAR if not near else _PICKED if over_used else _NEAR
        picked += job[sector] == _PICKED
    return anchor, picked


@jit
def _tally(visits: Array, phase: Array, job: Array) -> tuple[Array, Array, int]:
    """By phase, the visits to picked sectors and all visits; and the days with such a visit in the shift.

    A job may last only part of a long period, so only the weeks in which its sectors were used count.
    """
    hits, totals, days, counted_day, first, last = np.zeros(4), np.zeros(4), 0, -1, -1, -1
    for visit in range(len(visits)):
        if job[visits[visit, 0]] == _PICKED:
            hits[phase[visits[visit, 1]]] += 1
            last = visits[visit, 2]
            first = last if first < 0 else first
            if phase[visits[visit, 1]] == ON and last != counted_day:
                days, counted_day = days + 1, last
    first = min(first, max(last - _MIN_JOB_DAYS, visits[0, 2]))
    last = max(last, first + _MIN_JOB_DAYS)
    for visit in range(len(visits)):
        totals[phase[visits[visit, 1]]] += first <= visits[visit, 2] <= last
    return hits, totals, days


@jit
def _beta_binomial(hits: float, total: float, a: float, b: float) -> float:
    """The log chance of one sequence with this many hits, when their rate is drawn from Beta(a, b)."""
    prior = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.lgamma(hits + a) + math.lgamma(total - hits + b) - math.lgamma(total + a + b) - prior


@jit
def _work_odds(hits: Array, totals: Array, by_day: bool) -> float:
    """The log Bayes factor of a workplace against a daily habit, or against no link to time at all.

    Each story has a Beta prior on the sectors' share of visits in the shift, on days off, and outside the shift.
    """
    on, off, out = hits[ON], hits[OFF_DAY], hits[OUTSIDE]
    all_on, all_off, all_out = totals[ON], totals[OFF_DAY], totals[OUTSIDE]
    full_time = _beta_binomial(on, all_on, 2.0, 1.2) + _beta_binomial(off, all_off, 0.5, 3.0)
    part_time = _beta_binomial(on, all_on, 1.5, 6.0) + _beta_binomial(off, all_off, 0.4, 25.0)
    work = np.logaddexp(math.log(0.8) + full_time, math.log(0.07) + part_time)
    habit = _beta_binomial(out, all_out, 1.0, 14.0) + _beta_binomial(on + off, all_on + all_off, 2.0, 9.0)
    outside = _beta_binomial(out, all_out, 0.5, 8.0)
    # Where someone is on every day of the week is a workplace by day, and a home by night.
    if by_day:
        work = np.logaddexp(work, math.log(0.1) + _beta_binomial(on + off, all_on + all_off, 9.0, 4.0))
    else:
        habit = np.logaddexp(habit, outside + _beta_binomial(on + off, all_on + all_off, 9.0, 2.0))
    timeless = _beta_binomial(on + off + out, all_on + all_off + all_out, 0.7, 2.5)
    return outside + work - np.logaddexp(habit, timeless)


@jit
def _assign(at_work: Array, on_duty: Array, own: Array, slot: Array, phase: Array, job: Array) -> bool:
    """Mark the events that are likelier at work than not, which time decides where home and work share a sector."""
    counts, totals, picked = np.zeros((4, len(job))), np.zeros(4), np.zeros(4)
    for event in range(len(own)):
        counts[phase[slot[event]], own[event]] += 1
        totals[phase[slot[event]]] += 1
        picked[phase[slot[event]]] += job[own[event]] == _PICKED
    base, peak = picked[OUTSIDE] / totals[OUTSIDE], picked[ON] / totals[ON]
    if peak <= base:
        return False
    absent, any_event = max(min((1 - peak) / (1 - base), 0.85), 0.05), False
    for event in range(len(own)):
        now, sector = phase[slot[event]], own[event]
        presence = min(max((picked[now] / totals[now] - base) / (peak - base), _OVERTIME), 1.0)
        elsewhere = counts[OUTSIDE, sector] / totals[OUTSIDE]
        work = presence * (counts[ON, sector] / totals[ON] - absent * elsewhere)
        on_duty[event] = presence * (1 - absent)
        at_work[event] = job[sector] != _FAR and work > (1 - on_duty[event]) * elsewhere
        any_event |= at_work[event]
    return any_event
