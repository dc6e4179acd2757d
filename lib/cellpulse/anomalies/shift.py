"""The `shift` detector: users whose outgoing and incoming counts depart from their own earlier days.

A day's counts are compared with the user's earlier days of the same kind, working or off, by the likelihood ratio of
two Poisson rates. It is divided by how much more than Poisson that user has varied, so its root counts in deviations.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import xlogy

from cellpulse.anomalies.flags import FLAGS
from cellpulse.anomalies.observations import SHIFT
from cellpulse.kernels import Array

# Each user's memory: the four counts, the sum and number of their squared residuals, the evidence of a silence so far,
# and whether they have shown themselves a subscriber.
MEMORY = ["out_working", "in_working", "out_off", "in_off", "residuals", "compared", "silence", "subscriber"]
_RESIDUALS, _COMPARED, _SILENCE, SUBSCRIBER = range(4, 8)
# What each day leaves of the earlier ones of its kind: a half after 28.
_KEPT = 0.5 ** (1 / 28)
_MIN_LIKE_DAYS, _MIN_DAYS = 2, 4
# Until a user has a history of their own, their rate is taken to vary by this share, as if seen on so many days.
_DAILY_VARIATION, _PRIOR_DAYS = 0.4, 3
_MIN_RISE = 4


@dataclass(frozen=True)
class Day:
    """What is the same for all users on one day."""

    number: int
    start: int
    off: bool
    # The weight of the earlier days of its kind, and whether they are enough to judge by.
    earlier: float
    judged: bool
    # The network's volume against those days. A quiet day excuses a drop, and a busy one a rise.
    volume: float


def next_day(network: Array, number: int, start: int, off: bool, events: int) -> Day:
    """`network` has a row for each kind of day: its days, their fading weight and their events. It is updated."""
    days, weight, total = network[int(off)]
    judged = bool(days >= _MIN_LIKE_DAYS and network[:, 0].sum() >= _MIN_DAYS)
    network[int(off)] = days + 1, weight * _KEPT + 1, total * _KEPT + events
    return Day(number, start, off, weight, judged, events * weight / total if total else 1.0)


def advance(memory: Array, counts: Array, day: Day, ids: pl.Series, width: float) -> pl.DataFrame:
    """The day's flags, from a row each of outgoing, incoming and own counts. `memory` learns from them."""
    seen, before = counts[:2], memory[2 * day.off : 2 * day.off + 2]
    memory[SUBSCRIBER] = np.maximum(memory[SUBSCRIBER], counts[2] > 0)
    flags = pl.DataFrame(schema=FLAGS)
    if day.earlier:
        usual, silent = before / day.earlier, seen.sum(axis=0) == 0
        exposure = np.where(seen > usual, max(day.volume, 1), min(day.volume, 1))
        expected = (before + seen) * exposure / (day.earlier + exposure)
        if day.judged:
            flags = _judge(memory, seen, before, expected, (seen > usual) == (seen > expected), day, ids, width)
        active = (before + seen > 0).sum(axis=0)
        residuals = ((seen - expected) ** 2 / np.maximum(expected, 1e-9) * (1 + exposure / day.earlier)).sum(axis=0)
        # A silence is one piece of news; it must not also excuse itself.
        learns = ~(silent & (memory[_SILENCE] > 0) & (memory[_SILENCE] <= width**2))
        memory[_RESIDUALS] = memory[_RESIDUALS] * _KEPT + residuals * learns
        memory[_COMPARED] = memory[_COMPARED] * _KEPT + active * learns
        memory[_SILENCE] *= silent
    before *= _KEPT
    before += seen
    return flags


def _judge(
    memory: Array, seen: Array, before: Array, expected: Array, unexcused: Array, day: Day, ids: pl.Series, width: float
) -> pl.DataFrame:
    ratio = xlogy(seen, seen / np.maximum(expected, 1e-300))
    ratio += xlogy(before, before / np.maximum(before + seen - expected, 1e-300))
    prior = 1 + _DAILY_VARIATION**2 * before.sum(axis=0) / day.earlier
    dispersion = np.maximum((memory[_RESIDUALS] + 2 * _PRIOR_DAYS * prior) / (memory[_COMPARED] + 2 * _PRIOR_DAYS), 1)
    evidence = np.maximum(2 * ratio * unexcused / dispersion, 0)
    total, silent, reported = evidence.sum(axis=0), seen.sum(axis=0) == 0, memory[_SILENCE] > width**2
    memory[_SILENCE] += total * silent
    total = np.where(silent, memory[_SILENCE] * ~reported, total)
    matters = (np.abs(seen - before / day.earlier).sum(axis=0) >= _MIN_RISE) | silent
    rows = np.flatnonzero((total > width**2) & matters & (memory[SUBSCRIBER] > 0))
    table = pl.DataFrame(
        {"user": ids.gather(rows), "deviations": np.sqrt(total[rows]), "new": memory[:4, rows].sum(axis=0) == 0}
        | dict(zip(("out", "in"), seen[:, rows].astype(np.int64), strict=True))
        | dict(zip(("usual_out", "usual_in"), (before[:, rows] / day.earlier).round(1), strict=True))
    )
    counts = pl.format("{} outgoing and {} incoming", "out", "in")
    usual = pl.format("usually {} and {}", "usual_out", "usual_in")
    why = (
        pl.when("new")
        .then(pl.format("a new number: {}", counts))
        .when(pl.col("out") + pl.col("in") == 0)
        .then(pl.format("fell silent: {}, {}", counts, usual))
        .otherwise(pl.format("{}, {}", counts, usual))
    )
    return table.select(
        kind=pl.lit(SHIFT),
        user="user",
        time=day.start,
        day=day.number,
        density=1 / (1 + pl.col("deviations") ** 2),
        threshold=1 / (1 + width**2),
        deviations="deviations",
        why=pl.format("{} ({} deviations)", why, pl.col("deviations").round(1)),
    ).cast(FLAGS)
