"""The paper's maximum-likelihood position of a place (section 3.3).

It maximises  sum_i k_i sum_j log(L_i / (L_i + L_j)),  where mast i carried k_i events, j runs over the other
masts of i's neighbourhood, and L = d^-beta with d at least 1 m. The paper climbs by Nelder-Mead. The gradient
costs little more than the value, so this climbs by BFGS, from several starts since there can be several peaks.
"""

import numpy as np

from cellpulse.kernels import Array, jit

_MAX_STEPS = 60
_TOLERANCE = 1e-7
_PROBES, _BEST_PROBES, _MASTS_PROBED = 32, 3, 7
_GOLDEN_ANGLE = 2.399963


@jit
def most_likely_positions(
    bounds: Array, used: Array, counts: Array, mast_xy: Array, around_offsets: Array, around: Array, beta: float
) -> tuple[Array, Array]:
    """The position of each place, and the weighted centroid of its masts. A place's most used masts come first."""
    positions, centroids = np.empty((len(bounds) - 1, 2)), np.zeros((len(bounds) - 1, 2))
    slot_of, scratch = np.full(len(mast_xy), -1, np.int32), np.empty((len(mast_xy), 4))
    for place in range(len(bounds) - 1):
        own = used[bounds[place] : bounds[place + 1]]
        weights = counts[bounds[place] : bounds[place + 1]] / counts[bounds[place] : bounds[place + 1]].sum()
        for index, mast in enumerate(own):
            centroids[place, 0] += weights[index] * mast_xy[mast, 0]
            centroids[place, 1] += weights[index] * mast_xy[mast, 1]
        positions[place] = centroids[place]
        if len(own) == 1:
            continue
        xy, rival_bounds, rivals = _local_network(own, mast_xy, around_offsets, around, slot_of)
        starts, scale = _starts(centroids[place], xy, weights, rival_bounds, rivals, beta, scratch)
        lowest = np.inf
        for start in range(len(starts)):
            x, y = starts[start, 0], starts[start, 1]
            x, y, cost = _descend(x, y, scale, xy, weights, rival_bounds, rivals, beta, scratch)
            if cost < lowest - _TOLERANCE:
                positions[place, 0], positions[place, 1], lowest = x, y, cost
    return positions, centroids


@jit
def _starts(
    centroid: Array, xy: Array, weights: Array, bounds: Array, rivals: Array, beta: float, scratch: Array
) -> tuple[Array, float]:
    """The centroid, and the best of a spiral of probes around it; and the longest step to take from them.

    Each gap between masts can hold a peak, so the spiral covers the gaps among the nearest masts.
    """
    distances = np.hypot(xy[:, 0] - centroid[0], xy[:, 1] - centroid[1])
    radius = np.sort(distances)[min(_MASTS_PROBED, len(xy)) - 1]
    probes, costs = np.empty((_PROBES + 1, 2)), np.full(_PROBES + 1, -np.inf)
    for probe in range(_PROBES + 1):
        length = radius * (probe / _PROBES) ** 0.75
        x = centroid[0] + length * np.cos(probe * _GOLDEN_ANGLE)
        y = centroid[1] + length * np.sin(probe * _GOLDEN_ANGLE)
        probes[probe, 0], probes[probe, 1] = x, y
        if probe:
            costs[probe] = _cost(x, y, xy, weights, bounds, rivals, beta, scratch)[0]
    return probes[np.argsort(costs)[: _BEST_PROBES + 1]], radius / 2


@jit
def _local_network(
    own: Array, mast_xy: Array, around_offsets: Array, around: Array, slot_of: Array
) -> tuple[Array, Array, Array]:
    """Every mast that the likelihood involves, the place's own first, and each own mast's rivals among them."""
    bounds = np.zeros(len(own) + 1, np.int64)
    for index, mast in enumerate(own):
        slot_of[mast] = index
        bounds[index + 1] = bounds[index] + around_offsets[mast + 1] - around_offsets[mast] - 1
    members, rivals = np.empty(len(own) + bounds[-1], np.int32), np.empty(bounds[-1], np.int32)
    members[: len(own)] = own
    size, filled = len(own), 0
    for mast in own:
        for other in around[around_offsets[mast] : around_offsets[mast + 1]]:
            if slot_of[other] < 0:
                slot_of[other], members[size] = size, other
                size += 1
            if other != mast:
                rivals[filled] = slot_of[other]
                filled += 1
    xy = np.empty((size, 2))
    for slot in range(size):
        xy[slot, 0], xy[slot, 1] = mast_xy[members[slot], 0], mast_xy[members[slot], 1]
        slot_of[members[slot]] = -1
    return xy, bounds, rivals


@jit
def _cost(
    x: float, y: float, xy: Array, weights: Array, bounds: Array, rivals: Array, beta: float, scratch: Array
) -> tuple[float, float, float]:
    """Minus the log-likelihood per event, and its gradient."""
    for slot in range(len(xy)):
        east, north = x - xy[slot, 0], y - xy[slot, 1]
        square = max(east * east + north * north, 1.0)
        pull = beta / square if square > 1 else 0.0
        # Square roots are several times faster than a power.
        loss = square * np.sqrt(square * np.sqrt(square)) if beta == 3.5 else square ** (beta / 2)
        scratch[slot, 0], scratch[slot, 1], scratch[slot, 2] = 1 / loss, pull * east, pull * north
    cost = slope_x = slope_y = 0.0
    for own, weight in enumerate(weights):
        signal, product, logs, losses, pull_x, pull_y = scratch[own, 0], 1.0, 0.0, 0.0, 0.0, 0.0
        for rival in rivals[bounds[own] : bounds[own + 1]]:
            inverse = 1 / (signal + scratch[rival, 0])
            lost = scratch[rival, 0] * inverse
            losses += lost
            pull_x += lost * scratch[rival, 1]
            pull_y += lost * scratch[rival, 2]
            product *= signal * inverse
            if product < 1e-200:
                logs, product = logs + np.log(product), 1.0
        cost -= weight * (logs + np.log(product))
        slope_x += weight * (losses * scratch[own, 1] - pull_x)
        slope_y += weight * (losses * scratch[own, 2] - pull_y)
    return cost, slope_x, slope_y


@jit
def _descend(
    x: float,
    y: float,
    scale: float,
    xy: Array,
    weights: Array,
    bounds: Array,
    rivals: Array,
    beta: float,
    scratch: Array,
) -> tuple[float, float, float]:
    """BFGS with backtracking. `a`, `b` and `c` are the inverse Hessian; `scale` bounds each step.

    It stays as near to the main mast as the masts involved: far away they all look alike, which can score better.
    """
    reach = 0.0
    for slot in range(len(xy)):
        reach = max(reach, (xy[slot, 0] - xy[0, 0]) ** 2 + (xy[slot, 1] - xy[0, 1]) ** 2)
    cost, slope_x, slope_y = _cost(x, y, xy, weights, bounds, rivals, beta, scratch)
    a = c = 0.1 * scale / max(np.hypot(slope_x, slope_y), 1e-300)
    b = 0.0
    for _ in range(_MAX_STEPS):
        step_x, step_y = -(a * slope_x + b * slope_y), -(b * slope_x + c * slope_y)
        gain = -(step_x * slope_x + step_y * slope_y)
        if not gain > _TOLERANCE:
            break
        length = min(1.0, scale / np.hypot(step_x, step_y))
        while True:
            new_cost, new_x, new_y = _cost(
                x + length * step_x, y + length * step_y, xy, weights, bounds, rivals, beta, scratch
            )
            away = (x + length * step_x - xy[0, 0]) ** 2 + (y + length * step_y - xy[0, 1]) ** 2
            if away <= reach and new_cost <= cost - 1e-4 * length * gain:
                break
            length *= 0.3
            if length * gain < _TOLERANCE:
                return x, y, cost
        step_x, step_y, turn_x, turn_y = length * step_x, length * step_y, new_x - slope_x, new_y - slope_y
        x, y, cost, slope_x, slope_y = x + step_x, y + step_y, new_cost, new_x, new_y
        curvature = step_x * turn_x + step_y * turn_y
        if curvature <= 0:
            a, b, c = 2 * a, 2 * b, 2 * c
            continue
        bent_x, bent_y = a * turn_x + b * turn_y, b * turn_x + c * turn_y
        factor = 1 + (turn_x * bent_x + turn_y * bent_y) / curvature
        a += (factor * step_x * step_x - 2 * bent_x * step_x) / curvature
        b += (factor * step_x * step_y - bent_x * step_y - bent_y * step_x) / curvature
        c += (factor * step_y * step_y - 2 * bent_y * step_y) / curvature
    return x, y, cost
