"""The diameter of each user's convex hull: the greatest distance between two of their positions."""

import numpy as np

from cellpulse.kernels import Array, jit

# Points snap to a lattice this many steps across, on which the turn of three points is exact.
_BITS = 30


@jit
def diameters(x: Array, y: Array, offsets: Array) -> Array:
    """NaN for a user with no position."""
    result = np.full(len(offsets) - 1, np.nan)
    keys, upper, lower = np.empty(len(x), np.int64), np.empty(len(x), np.int64), np.empty(len(x), np.int64)
    for user in range(len(result)):
        xs, ys = x[offsets[user] : offsets[user + 1]], y[offsets[user] : offsets[user + 1]]
        if len(xs):
            count, unit = _candidates(xs, ys, keys)
            points = keys[:count]
            points.sort()
            result[user] = unit * _widest(upper[: _chain(points, 1, upper)], lower[: _chain(points, -1, lower)])
    return result


@jit
def _candidates(x: Array, y: Array, keys: Array) -> tuple[int, float]:
    """Snap the points that could be an end of the diameter, as keys that sort by x and then y."""
    west = east = south = north = 0
    for point in range(len(x)):
        west = point if x[point] < x[west] else west
        east = point if x[point] > x[east] else east
        south = point if y[point] < y[south] else south
        north = point if y[point] > y[north] else north
    left, right, bottom, top = x[west], x[east], y[south], y[north]
    known = max((right - left) ** 2 + (y[east] - y[west]) ** 2, (x[north] - x[south]) ** 2 + (top - bottom) ** 2)
    keys[0] = 0
    if known == 0:
        return 1, 0.0
    unit, count = max(right - left, top - bottom) / (2**_BITS - 1), 0
    for point in range(len(x)):
        reach = max(x[point] - left, right - x[point]) ** 2 + max(y[point] - bottom, top - y[point]) ** 2
        if reach >= known:
            key = np.int64((x[point] - left) / unit + 0.5) << _BITS | np.int64((y[point] - bottom) / unit + 0.5)
            # Most points repeat a recent one, and need not be sorted.
            repeated = False
            for earlier in range(max(count - 8, 0), count):
                repeated |= keys[earlier] == key
            keys[count] = key
            count += not repeated
    return count, unit


@jit
def _step(start: int, end: int) -> tuple[int, int]:
    return (end >> _BITS) - (start >> _BITS), (end & (2**_BITS - 1)) - (start & (2**_BITS - 1))


@jit
def _turn(a: int, b: int, c: int, d: int) -> int:
    """Positive if the way from c to d points to the left of the way from a to b."""
    (x1, y1), (x2, y2) = _step(a, b), _step(c, d)
    return x1 * y2 - y1 * x2


@jit
def _chain(points: Array, side: int, hull: Array) -> int:
    """Andrew's monotone chain: the upper hull for side 1, the lower for -1. Returns its length."""
    size = 0
    for point in points:
        while size > 1 and side * _turn(hull[size - 2], hull[size - 1], hull[size - 2], point) >= 0:
            size -= 1
        hull[size] = point
        size += 1
    return size


@jit
def _widest(upper: Array, lower: Array) -> float:
    """Rotating calipers."""
    up, low, widest = 0, len(lower) - 1, 0
    while up < len(upper) - 1 or low > 0:
        dx, dy = _step(upper[up], lower[low])
        widest = max(widest, dx * dx + dy * dy)
        if low == 0 or (up < len(upper) - 1 and _turn(lower[low - 1], lower[low], upper[up], upper[up + 1]) > 0):
            up += 1
        else:
            low -= 1
    return np.sqrt(widest)
