"""The default method's evolving clusters: small ones follow the rows, and are merged when they are read out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cellpulse.kernels import Array, jit, simd

SMALL_CLUSTERS = 64
# Every row counts until there are this many; later ones are drawn ever more rarely, and weigh more.
_ALL_ROWS = 5000
# Merging costs as in Ward's method, but no more than for clusters of this size, so that a new pattern can always start.
_SETTLED = 12
_REFRESH = 50
# Two clusters stand apart if their means are this many times their summed deviations apart. Neighbouring pieces of
# an even line are at 1.7, and of a ring at 2.1.
_GAP = 2.3
# So do two whose merging would cost this much log likelihood for each row of the smaller, and as many of the larger.
_OTHER_SHAPE = 1.2


def thinned(first: int, count: int) -> tuple[Array, Array]:
    """Which of the rows numbered from `first` on the clusters learn from, and their weights."""
    number = np.arange(first + 1, first + count + 1, dtype=np.uint64)
    # The golden ratio's multiples fall evenly, in step with no cycle of the data.
    draw = (number * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
    rows = np.flatnonzero(draw * number < _ALL_ROWS << 24)
    return rows, np.maximum(number[rows] / _ALL_ROWS, 1)


@dataclass(frozen=True)
class SmallClusters:
    # For each: the rows that it learnt from, their weight, their mean and their scatter matrix.
    rows: Array
    weights: Array
    means: Array
    scatters: Array
    # The cheapest merge when last looked for, and the rows since then.
    cheapest: Array

    @classmethod
    def new(cls, features: int) -> "SmallClusters":
        # One more, for the row that is being added.
        size = SMALL_CLUSTERS + 1
        return cls(
            np.zeros(size),
            np.zeros(size),
            np.zeros((size, features)),
            np.zeros((size, features, features)),
            np.zeros(2),
        )

    def learn(self, points: Array, weights: Array) -> None:
        _learn(points, weights, self.rows, self.weights, self.means, self.scatters, self.cheapest)

    def read_out(self, max_clusters: int, *, curved: bool = False) -> tuple[Array, Array]:
        """The centres and sizes of the clusters, the largest first. In a `curved` space only gaps part clusters."""
        used = self.rows > 0
        if not used.any():
            return self.means[used], self.weights[used]
        unit = self.weights.sum() / self.rows.sum()
        parts = _Gaussians(self.weights[used] / unit, self.means[used], self.scatters[used] / unit)
        overall = parts.sizes @ ((parts.means - np.average(parts.means, 0, parts.sizes)) ** 2).sum(axis=1)
        variance = (
            np.trace(parts.scatters.sum(axis=0)) + (1e-3 + 10 / parts.sizes.sum()) * overall + 1e-9
        ) / parts.sizes.sum()
        # Stands in for what a cluster of few rows, or of one value, cannot tell of its own spread.
        grain = variance / self.means.shape[1] * np.eye(self.means.shape[1])
        found = _without_seams(_likeliest(parts, grain, max_clusters), grain, np.inf if curved else _OTHER_SHAPE)
        order = np.argsort(-found.sizes, kind="stable")
        return found.means[order], found.sizes[order] * unit


class _Gaussians(NamedTuple):
    sizes: Array
    means: Array
    scatters: Array

    def only(self, which: Array | int) -> "_Gaussians":
        return _Gaussians(self.sizes[which], self.means[which], self.scatters[which])

    def joined(self, one: int) -> "_Gaussians":
        """What each would be with `one` added."""
        step, share = self.means - self.means[one], self.sizes / (self.sizes + self.sizes[one])
        between = (self.sizes[one] * share)[:, None, None] * step[:, None] * step[:, :, None]
        means = self.means[one] + step * share[:, None]
        return _Gaussians(self.sizes + self.sizes[one], means, self.scatters + self.scatters[one] + between)

    def merged(self, one: int, other: int) -> "_Gaussians":
        """`one` takes in `other`, which goes."""
        keep = np.arange(len(self.sizes))
        mine = (
            np.where((keep == one).reshape(-1, *[1] * (old.ndim - 1)), new[other], old)
            for old, new in zip(self, self.joined(one), strict=True)
        )
        return _Gaussians(*mine).only(keep != other)

    def covariances(self, grain: Array) -> Array:
        prior = len(grain) + 2
        return (self.scatters + prior * grain) / (self.sizes + prior)[:, None, None] + 0.3 * grain

    def fits(self, grain: Array, total: float) -> Array:
        """The log likelihood of each one's rows, among `total` rows."""
        return self.sizes * (np.log(self.sizes / total) - np.linalg.slogdet(self.covariances(grain))[1] / 2)


def _likeliest(parts: _Gaussians, grain: Array, at_most: int) -> _Gaussians:
    """Merge the pair that loses least likelihood until one cluster is left, and keep the best stage by BIC."""
    total = parts.sizes.sum()
    price = (len(grain) + 1) * np.log(total)

    def losses_with(one: int) -> Array:
        return np.where(
            np.arange(len(alone)) == one, np.inf, alone[one] + alone - parts.joined(one).fits(grain, total) - price
        )

    alone = parts.fits(grain, total)
    losses, lost, stages = np.array([losses_with(one) for one in range(len(alone))]), 0.0, [(0.0, parts)]
    while len(alone) > 1:
        one, other = sorted(divmod(int(losses.argmin()), len(alone)))
        lost, parts = lost + losses[one, other], parts.merged(one, other)
        alone, losses = parts.fits(grain, total), np.delete(np.delete(losses, other, 0), other, 1)
        losses[one] = losses[:, one] = losses_with(one)
        stages.append((lost, parts))
    return min(stages[-at_most:], key=lambda stage: stage[0])[1]


def _without_seams(parts: _Gaussians, grain: Array, other_shape: float) -> _Gaussians:
    """A curved or skewed blob is fitted best in pieces. Merge the pairs with no gap between them and a like shape."""
    total = parts.sizes.sum()
    while len(parts.sizes) > 1:
        spread, (one, other) = parts.covariances(grain), np.triu_indices(len(parts.sizes), 1)
        step = parts.means[one] - parts.means[other]
        axis = np.linalg.solve(spread[one] + spread[other], step[..., None])[..., 0]
        widths = sum(np.sqrt(np.einsum("pa,pab,pb->p", axis, spread[side], axis)) for side in (one, other))
        gaps = (axis * step).sum(axis=1) / np.maximum(widths, 1e-300)
        alone, together = (
            parts.fits(grain, total),
            np.array([parts.joined(at).fits(grain, total) for at in range(len(spread))]),
        )
        losses = (alone[one] + alone[other] - together[one, other]) / (
            2 * np.minimum(parts.sizes[one], parts.sizes[other])
        )
        gaps[losses > other_shape] = np.inf
        if gaps.min() >= _GAP:
            break
        parts = parts.merged(one[gaps.argmin()], other[gaps.argmin()])
    return parts


@jit
def _learn(
    points: Array, point_weights: Array, rows: Array, weights: Array, means: Array, scatters: Array, cheapest: Array
) -> None:
    new = len(rows) - 1
    for point in range(len(points)):
        rows[new], weights[new] = 1, point_weights[point]
        scatters[new] = 0
        for at in range(points.shape[1]):
            means[new, at] = points[point, at]
        nearest, distance, free = 0, np.inf, -1
        for small in range(new):
            if rows[small] == 0:
                free = small
            elif _apart(means, small, new) < distance:
                nearest, distance = small, _apart(means, small, new)
        cheapest[1] += 1
        if free < 0 and (distance > cheapest[0] or cheapest[1] >= _REFRESH):
            cheapest[0], cheapest[1], one, other = np.inf, 0, 0, 0
            for first in range(new):
                for second in range(first):
                    size = rows[first] * rows[second] / (rows[first] + rows[second])
                    cost = _apart(means, first, second) * min(size, _SETTLED)
                    if cost < cheapest[0]:
                        cheapest[0], one, other = cost, first, second
            if distance > cheapest[0]:
                _pour(other, one, rows, weights, means, scatters)
                free = other
        _pour(new, free if free >= 0 and distance > 0 else nearest, rows, weights, means, scatters)


@simd
def _apart(means: Array, one: int, other: int) -> float:
    total = 0.0
    for at in range(means.shape[1]):
        total += (means[one, at] - means[other, at]) ** 2
    return total


@jit
def _pour(source: int, target: int, rows: Array, weights: Array, means: Array, scatters: Array) -> None:
    share = weights[source] / (weights[source] + weights[target])
    for one in range(means.shape[1]):
        step = weights[target] * share * (means[source, one] - means[target, one])
        for other in range(means.shape[1]):
            scatters[target, one, other] += scatters[source, one, other] + step * (
                means[source, other] - means[target, other]
            )
    for at in range(means.shape[1]):
        means[target, at] += share * (means[source, at] - means[target, at])
    rows[target] += rows[source]
    weights[target] += weights[source]
    rows[source] = weights[source] = 0
    scatters[source] = 0


@simd
def assign(points: Array, centres: Array) -> tuple[Array, Array]:
    """Each row's nearest centre, the first on a tie, and its squared distance."""
    cluster, distance = np.zeros(len(points), np.int32), np.empty(len(points))
    for row in range(len(points)):
        best, least = 0, 1e300
        for centre in range(len(centres)):
            apart = 0.0
            for at in range(points.shape[1]):
                apart += (points[row, at] - centres[centre, at]) ** 2
            best, least = (centre, apart) if apart < least else (best, least)
        cluster[row], distance[row] = best, least
    return cluster, distance
