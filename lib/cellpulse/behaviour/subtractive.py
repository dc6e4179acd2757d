"""Subtractive clustering (Chiu 1994), with a radius that is scaled to the data."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from cellpulse.kernels import Array
from cellpulse.settings import SegmentSettings

MAX_SEGMENTS = 20
# Radii are tried on this many points, as multiples of the points' root mean square distance from their mean.
_TRIAL_POINTS = 2500
_RADII = np.geomspace(0.15, 2.5, 22)
_USUAL_RADIUS, _CLEAR_GAIN = 0.8, 0.15
# A block of pairs that stays in the processor's cache.
_ROWS, _COLUMNS = 256, 768


def find_centres(points: Array, radius: float, settings: SegmentSettings) -> list[int]:
    """The points that become centres, the densest first."""
    potential = potentials(points, radius)
    first = potential.max()
    centres: list[int] = []
    apart = np.full(len(points), np.inf)
    while len(centres) < MAX_SEGMENTS:
        ratio = potential / first
        # Between the two ratios, a candidate must make up in distance what it lacks in potential.
        eligible = (ratio > settings.accept_ratio) | ((ratio >= settings.reject_ratio) & (apart / radius + ratio >= 1))
        if not eligible.any():
            break
        centres.append(int(np.argmax(np.where(eligible, potential, -np.inf))))
        squared = ((points - points[centres[-1]]) ** 2).sum(axis=1)
        apart = np.minimum(apart, np.sqrt(squared))
        potential = potential - potential[centres[-1]] * np.exp(-4 * squared / (settings.squash * radius) ** 2)
    return centres


def potentials(points: Array, radius: float) -> Array:
    """`sum_j exp(-4 |x_i - x_j|² / radius²)` for each point i, a block of pairs at a time and each pair once."""
    scaled = (points - np.median(points, axis=0)) * (2 / radius)
    norms, ones = (scaled**2).sum(axis=1), np.ones(len(points))
    # A row of `left` times a row of `right` is the exponent.
    left = np.column_stack([2 * scaled, -norms, ones]).astype(np.float32)
    right = np.ascontiguousarray(np.vstack([scaled.T, ones, -norms]), np.float32)
    unit = np.ones(_COLUMNS, np.float32)

    def strip(start: int) -> Array:
        sums, rows = np.zeros(len(points) - start), left[start : start + _ROWS]
        for low, high in pairwise([start, *range(start + len(rows), len(points), _COLUMNS), len(points)]):
            block = rows @ right[:, low:high]
            # Rounding can leave a far point's own exponent above 0, and tiny results are slow to compute.
            np.exp(np.clip(block, -60, 0, out=block), out=block)
            sums[: len(rows)] += block @ unit[: high - low]
            if low > start:
                sums[low - start : high - start] += unit[: len(rows)] @ block
        return sums

    total = np.zeros(len(points))
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for sums in pool.map(strip, range(0, len(points), _ROWS)):
            total[len(points) - len(sums) :] += sums
    return total


def nearest(points: Array, centres: Array) -> Array:
    return np.argmin([((points - centre) ** 2).sum(axis=1) for centre in centres], axis=0)


def choose_radius(points: Array, settings: SegmentSettings) -> float:
    """The radius that best separates groups among the first points, which must be in random order.

    People mostly form a continuum, which no radius separates. The usual radius then cuts it into a few broad types.
    """
    scale = float(np.sqrt(points.var(axis=0).sum()))
    if settings.radius:
        return settings.radius * scale
    trial, fits = points[:_TRIAL_POINTS], np.full(len(_RADII), -np.inf)
    for at, radius in enumerate(_RADII * scale):
        if len(centres := find_centres(trial, radius, settings)) < MAX_SEGMENTS:
            fits[at] = _likelihood(trial, nearest(trial, trial[centres]))
    if fits.max() < _likelihood(trial, np.zeros(len(trial), np.int64)) + _CLEAR_GAIN:
        return _USUAL_RADIUS * scale
    # Several radii find the same groups; the middle one is the least likely to lose them on more points.
    best = np.flatnonzero(fits >= fits.max() - 0.02)
    return float(_RADII[best[len(best) // 2]] * scale)


def _likelihood(points: Array, cluster: Array) -> float:
    """Per point, of round clusters of one width, less the price of their means (BIC)."""
    count, dimensions = points.shape
    sizes = np.bincount(cluster)
    means = np.column_stack([np.bincount(cluster, axis) for axis in points.T]) / np.maximum(sizes, 1)[:, None]
    variance = ((points - means[cluster]) ** 2).mean() + 1e-6 * points.var(axis=0).mean() + 1e-300
    price = len(sizes) * (dimensions + 1) * np.log(count) / (2 * count)
    return float(np.log(sizes[cluster] / count).mean() - dimensions / 2 * np.log(variance) - price)
