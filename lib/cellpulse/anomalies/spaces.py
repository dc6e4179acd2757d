"""Observations as points, the paper's way or the default's, and points back in words."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from cellpulse.anomalies.density import Rule
from cellpulse.anomalies.observations import CALL, DAY_1H, DAY_6H, SLOTS
from cellpulse.kernels import Array

# The default method counts calls by a hash of their cell, so that its memory has a fixed size.
TOWER_BUCKETS = 2**16
FEATURES = {
    CALL: ("hour", "duration", "tower"),
    DAY_1H: tuple(f"{hour:02d}-{hour + 1:02d} h" for hour in range(24)),
    DAY_6H: ("night", "morning", "afternoon", "evening"),
}
_WARM_UP = 100
# The least deviations: of the hour on its circle, of a logarithm of seconds, of a cell's rarity, and of one of minutes.
_CALL_FLOORS, _SLOT_FLOOR = np.array([0.6, 0.6, 0.2, 1.0]), 0.4


def measures(kind: str, rows: pl.DataFrame) -> Array:
    """A column for each of the kind's FEATURES: hours, seconds and the tower."""
    if kind == CALL:
        return rows.select(FEATURES[CALL]).to_numpy(order="c").astype(np.float64, copy=False)
    slots = (
        rows.select(SLOTS)
        if kind == DAY_1H
        else rows.select(pl.sum_horizontal(SLOTS[h : h + 6]) for h in (0, 6, 12, 18))
    )
    return slots.to_numpy(order="c")


class Space(Protocol):
    @property
    def rule(self) -> Rule: ...

    def points(self, rows: pl.DataFrame) -> Array: ...

    def readable(self, points: Array) -> Array:
        """Back in the units of `measures`; the default method's tower is how many times quieter than usual it is."""


@dataclass(frozen=True)
class PaperSpace:
    """Each feature from 0 to 1 between its least and greatest value."""

    kind: str
    bounds: Array
    width: float

    @property
    def rule(self) -> Rule:
        return Rule(self.width)

    def points(self, rows: pl.DataFrame) -> Array:
        low, high = self.bounds
        scaled = (paper_measures(self.kind, rows) - low) / np.where(high > low, high - low, np.inf)
        return np.nan_to_num(scaled, copy=False)

    def readable(self, points: Array) -> Array:
        return self.bounds[0] + points * np.ptp(self.bounds, axis=0)


def paper_measures(kind: str, rows: pl.DataFrame) -> Array:
    return measures(kind, rows.with_columns(pl.col("hour").floor()) if kind == CALL else rows).astype(np.float64)


@dataclass(frozen=True)
class CallSpace:
    """The hour on a circle, the logarithm of the duration, and how rarely the cell was used on earlier days."""

    rarity: Array
    width: float

    @property
    def rule(self) -> Rule:
        return Rule(self.width, _CALL_FLOORS, _WARM_UP)

    def points(self, rows: pl.DataFrame) -> Array:
        angle, points = rows["hour"].to_numpy() * np.float32(np.pi / 12), np.empty((len(rows), 4), np.float32)
        points[:, 0], points[:, 1], points[:, 2] = np.cos(angle), np.sin(angle), np.log1p(rows["duration"].to_numpy())
        points[:, 3] = self.rarity.take(tower_buckets(rows))
        return points

    def readable(self, points: Array) -> Array:
        hour = np.arctan2(points[:, 1], points[:, 0]) * 12 / np.pi % 24
        return np.column_stack([hour, np.expm1(points[:, 2]), np.exp(points[:, 3])])


def tower_buckets(calls: pl.DataFrame) -> Array:
    """Calls with no cell get the bucket after the last."""
    return calls["tower"].fill_nan(TOWER_BUCKETS).cast(pl.Int32).to_numpy()


def rarities(counts: Array) -> Array:
    """For each bucket, the logarithm of how many times fewer calls it has had than the average one in use."""
    usual = counts[:-1].sum() / max(np.count_nonzero(counts[:-1]), 1)
    return np.append(np.maximum(np.log1p(usual) - np.log1p(counts[:-1]), 0), 0).astype(np.float16)


@dataclass(frozen=True)
class DaySpace:
    """The logarithm of each slot's minutes, which no single huge value can stretch."""

    kind: str
    width: float

    @property
    def rule(self) -> Rule:
        return Rule(self.width, np.full(len(FEATURES[self.kind]), _SLOT_FLOOR), _WARM_UP)

    def points(self, rows: pl.DataFrame) -> Array:
        return np.log1p(measures(self.kind, rows) / np.float32(60))

    def readable(self, points: Array) -> Array:
        return 60 * np.expm1(points)
