"""Recursive density estimation: one pass, one row at a time, with a few sums for memory.

For row k: `d = z - mu; mu += d / k; M += d * (z - mu); V = sum(M) / k; D = 1 / (1 + |z - mu|² + V)`.
The row is an outlier if `D < mean(D) - width * std(D)`, both running and with this row included.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cellpulse.kernels import Array, jit

MAX_PROTOTYPES = 256
# Standardised, a row this many deviations out on average is an outlier however widely the densities spread.
_ALWAYS_OUT = 5


@dataclass(frozen=True)
class Rule:
    width: float
    # The paper measures plain distances. Otherwise each feature counts in its own deviations, never below these.
    floors: Array | None = None
    # No row is an outlier before the baseline has this many.
    warm_up: int = 0


class Scores(NamedTuple):
    density: Array
    outliers: Array
    # For each outlier: the threshold, and each feature's mean and deviation, as they stood at that row.
    threshold: Array
    usual: Array
    spread: Array

    def apart(self, points: Array) -> Array:
        """How many deviations from usual these outliers are, in each feature."""
        return np.abs(points - self.usual) / self.spread


def new_baseline(features: int) -> Array:
    """The count, mean and sum of squared deviations, with a column for each feature and a last one for the density."""
    return np.zeros((3, features + 1))


def moments_of(points: Array) -> Array:
    """The baseline of these points alone, with no densities yet."""
    baseline = new_baseline(points.shape[1])
    _moments(points, baseline)
    return baseline


def merged(first: Array, second: Array) -> Array:
    """The baseline of two stretches of rows (Chan's formula), which lets each be scanned on its own."""
    count, step = first[0] + second[0], second[1] - first[1]
    share = second[0] / np.maximum(count, 1)
    return np.array([count, first[1] + step * share, first[2] + second[2] + step**2 * first[0] * share])


def threshold_of(baseline: Array, rule: Rule) -> float:
    count, mean, squares = baseline[:, -1]
    return _threshold(count, mean, squares, rule.width, rule.floors is not None)


def scan(points: Array, baseline: Array, rule: Rule, prototypes: Array | None = None) -> Scores:
    """Score the rows in order, updating `baseline` in place.

    `prototypes` are the paper's evolving clusters: rows of points, the oldest first, and NaN after the last.
    """
    count, features = points.shape
    density, rows, threshold = np.empty(count), np.empty(count, np.int64), np.empty(count)
    usual, spread = np.empty((2, count, features), np.float32)
    floors = np.empty(0) if rule.floors is None else rule.floors**2
    kept = np.empty((0, features)) if prototypes is None else prototypes
    found = _scan(points, baseline, floors, rule.width, rule.warm_up, kept, density, rows, threshold, usual, spread)
    return Scores(density, rows[:found], threshold[:found], usual[:found], spread[:found])


def new_prototypes(features: int) -> Array:
    return np.full((MAX_PROTOTYPES, features), np.nan)


@jit
def _scan(
    points: Array,
    baseline: Array,
    floors: Array,
    width: float,
    warm_up: int,
    prototypes: Array,
    density: Array,
    outliers: Array,
    thresholds: Array,
    usual: Array,
    spread: Array,
) -> int:
    features, standardised, found = points.shape[1], len(floors) > 0, 0
    mean, squares = baseline[1], baseline[2]
    count, densities = baseline[0, 0], baseline[0, features]
    for row in range(len(points)):
        count += 1
        densities += 1
        share, distance, variance = 1 / count, 0.0, 0.0
        for at in range(features):
            step = points[row, at] - mean[at]
            mean[at] += step * share
            gap = points[row, at] - mean[at]
            squares[at] += step * gap
            distance += gap * gap / max(squares[at] * share, floors[at]) if standardised else gap * gap
            variance += squares[at] * share
        own = 1 / (2 + distance / features) if standardised else 1 / (1 + distance + variance)
        step = own - mean[features]
        mean[features] += step / densities
        squares[features] += step * (own - mean[features])
        density[row] = own
        threshold = _threshold(densities, mean[features], squares[features], width, standardised)
        if own < threshold and count > warm_up:
            outliers[found], thresholds[found] = row, threshold
            for at in range(features):
                usual[found, at] = mean[at]
                spread[found, at] = np.sqrt(max(squares[at] * share, floors[at] if standardised else 1e-30))
            found += 1
        elif len(prototypes):
            _evolve(points, row, mean, distance, variance, prototypes)
    baseline[0, :features], baseline[0, features] = count, densities
    return found


@jit
def _threshold(count: float, mean: float, squares: float, width: float, standardised: bool) -> float:
    return max(mean - width * np.sqrt(squares / max(count, 1)), standardised / (2 + _ALWAYS_OUT**2))


@jit
def _evolve(points: Array, row: int, mean: Array, distance: float, variance: float, prototypes: Array) -> None:
    """A row nearer to the mean than every prototype becomes one, and replaces those within half a deviation."""
    size = 0
    while size < len(prototypes) and not np.isnan(prototypes[size, 0]):
        from_mean = 0.0
        for at in range(points.shape[1]):
            from_mean += (prototypes[size, at] - mean[at]) ** 2
        if from_mean <= distance:
            return
        size += 1
    kept = 0
    for old in range(1 if size == len(prototypes) else 0, size):
        apart = 0.0
        for at in range(points.shape[1]):
            apart += (prototypes[old, at] - points[row, at]) ** 2
            prototypes[kept, at] = prototypes[old, at]
        kept += apart >= variance / 4
    for slot in range(kept, max(size, kept + 1)):
        for at in range(points.shape[1]):
            prototypes[slot, at] = points[row, at] if slot == kept else np.nan


@jit
def _moments(points: Array, baseline: Array) -> None:
    for row in range(len(points)):
        share = 1 / (row + 1)
        for at in range(points.shape[1]):
            step = points[row, at] - baseline[1, at]
            baseline[1, at] += step * share
            baseline[2, at] += step * (points[row, at] - baseline[1, at])
    baseline[0, : points.shape[1]] = len(points)
