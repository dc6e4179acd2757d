"""The moving weighted average of positions (the paper's equations 1 and 2, divided by the sum of the weights)."""

import numpy as np

from cellpulse.kernels import Array, jit


@jit
def smooth(time: Array, x: Array, y: Array, offsets: Array, window_ms: int) -> tuple[Array, Array]:
    """Each position averaged with those of the same user within the window, by weights `1 - |dt| / window`."""
    smooth_x, smooth_y = x.copy(), y.copy()
    weight = np.empty(len(x))
    for user in range(len(offsets) - 1):
        start = offsets[user]
        for end in range(offsets[user] + 1, offsets[user + 1] + 1):
            if end < offsets[user + 1] and time[end] - time[end - 1] < window_ms:
                continue
            if end - start > 1:
                for event in range(start, end):
                    smooth_x[event], smooth_y[event] = 0.0, 0.0
                    weight[event] = window_ms
                _add_side(time, x, y, start, end, 1, window_ms, smooth_x, smooth_y, weight)
                _add_side(time, x, y, end - 1, start - 1, -1, window_ms, smooth_x, smooth_y, weight)
                for event in range(start, end):
                    smooth_x[event] = x[event] + smooth_x[event] / weight[event]
                    smooth_y[event] = y[event] + smooth_y[event] / weight[event]
            start = end
    return smooth_x, smooth_y


@jit
def _add_side(
    time: Array, x: Array, y: Array, first: int, stop: int, step: int, window: int, dx: Array, dy: Array, weight: Array
) -> None:
    """Add the pull of the events on one side. Sums slide along, so a burst costs no more than its length."""
    oldest, count, total = first, 0, 0
    # Positions count from the first one, so that a user who stays in one place is not moved by rounding.
    sum_x = sum_y = total_x = total_y = 0.0
    for event in range(first, stop, step):
        if count:
            elapsed = abs(time[event] - time[event - step])
            total -= elapsed * count
            total_x -= elapsed * sum_x
            total_y -= elapsed * sum_y
        while abs(time[event] - time[oldest]) >= window:
            spent = window - abs(time[event] - time[oldest])
            count -= 1
            total -= spent
            sum_x -= x[oldest] - x[first]
            sum_y -= y[oldest] - y[first]
            total_x -= spent * (x[oldest] - x[first])
            total_y -= spent * (y[oldest] - y[first])
            oldest += step
        own_x, own_y = x[event] - x[first], y[event] - y[first]
        weight[event] += total
        dx[event] += total_x - total * own_x
        dy[event] += total_y - total * own_y
        count += 1
        total += window
        sum_x += own_x
        sum_y += own_y
        total_x += window * own_x
        total_y += window * own_y
