"""Statistics of each user's events, on flat arrays with offsets. NaN stands for unknown, going in and coming out."""

from typing import NamedTuple

import numpy as np

from cellpulse.kernels import Array, jit
from cellpulse.store.packing import INCOMING, OUTGOING
from cellpulse.store.texts import NO_KEY

ALL, IN, OUT = range(3)


@jit
def moments(values: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """The sum, the mean and the population deviation."""
    total, mean, deviation = np.full((3, len(offsets) - 1), np.nan)
    for user in range(len(mean)):
        own = values[offsets[user] : offsets[user + 1]]
        first, count, shift, squares = np.nan, 0, 0.0, 0.0
        # Counted from the first value, equal values have a deviation of exactly 0.
        for value in own:
            if value == value:
                first = first if count else value
                count += 1
                shift += value - first
        if count:
            for value in own:
                squares += (value - first - shift / count) ** 2 if value == value else 0.0
            total[user], mean[user] = first * count + shift, first + shift / count
            deviation[user] = np.sqrt(squares / count)
    return total, mean, deviation


@jit
def directed_moments(values: Array, direction: Array, offsets: Array) -> tuple[Array, Array]:
    """The mean and the population deviation, with a row for ALL, IN and OUT."""
    mean, deviation = np.full((2, 3, len(offsets) - 1), np.nan)
    for user in range(len(offsets) - 1):
        events = range(offsets[user], offsets[user + 1])
        n_all = n_in = n_out = sum_all = sum_in = sum_out = 0.0
        # Products in place of branches, which the processor could not foresee.
        for event in events:
            known = 1.0 * (values[event] == values[event])
            value = values[event] if known else 0.0
            is_in, is_out = known * (direction[event] == INCOMING), known * (direction[event] == OUTGOING)
            n_all, n_in, n_out = n_all + known, n_in + is_in, n_out + is_out
            sum_all, sum_in, sum_out = sum_all + value, sum_in + value * is_in, sum_out + value * is_out
        mean_all, mean_in, mean_out = sum_all / n_all, sum_in / n_in, sum_out / n_out
        sum_all = sum_in = sum_out = 0.0
        for event in events if n_all else range(0):
            known = 1.0 * (values[event] == values[event])
            value = values[event] if known else 0.0
            sum_all += known * (value - mean_all) ** 2
            sum_in += known * (direction[event] == INCOMING) * (value - mean_in) ** 2
            sum_out += known * (direction[event] == OUTGOING) * (value - mean_out) ** 2
        mean[ALL, user], mean[IN, user], mean[OUT, user] = mean_all, mean_in, mean_out
        deviation[ALL, user], deviation[IN, user] = np.sqrt(sum_all / n_all), np.sqrt(sum_in / n_in)
        deviation[OUT, user] = np.sqrt(sum_out / n_out)
    return mean, deviation


class Variety(NamedTuple):
    # A row for ALL, IN and OUT.
    distinct: Array
    entropy_bits: Array
    # A row for the commonest key and for the next; the smaller key wins a tie.
    top: Array
    top_share: Array


def variety(keys: Array, direction: Array, offsets: Array) -> Variety:
    """How each user's events spread over keys, such as contacts or masts. NO_KEY does not count."""
    slots = 2 ** int(2 * np.diff(offsets).max(initial=1)).bit_length()
    return Variety(*_variety(keys, direction, offsets, slots))


@jit
def _variety(keys: Array, direction: Array, offsets: Array, slots: int) -> tuple[Array, Array, Array, Array]:
    users = len(offsets) - 1
    distinct, entropy = np.full((3, users), np.nan), np.full(users, np.nan)
    top, top_share = np.zeros((2, users), np.uint64), np.full((2, users), np.nan)
    # A hash table, emptied after each user. `ways` has a bit for each direction seen.
    key_in, count, ways = np.zeros(slots, np.uint64), np.zeros(slots, np.int64), np.zeros(slots, np.int64)
    used = np.empty(slots, np.int64)
    for user in range(users):
        mask = 1
        while mask < 2 * (offsets[user + 1] - offsets[user]):
            mask = 2 * mask + 1
        size = total = 0
        for event in range(offsets[user], offsets[user + 1]):
            key = keys[event]
            if key == NO_KEY:
                continue
            slot = np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & mask
            while key_in[slot] != key and count[slot]:
                slot = (slot + 1) & mask
            used[size] = slot
            size += count[slot] == 0
            key_in[slot] = key
            count[slot] += 1
            ways[slot] |= 1 << (direction[event] + 1)
            total += 1
        if not size:
            continue
        incoming = outgoing = most = next_most = 0
        bits = 0.0
        for slot in used[:size]:
            key, events = key_in[slot], count[slot]
            incoming += ways[slot] >> (INCOMING + 1) & 1
            outgoing += ways[slot] >> (OUTGOING + 1) & 1
            bits += events / total * np.log2(total / events)
            if events > most or (events == most and key < top[0, user]):
                top[1, user], next_most, top[0, user], most = top[0, user], most, key, events
            elif events > next_most or (events == next_most and key < top[1, user]):
                top[1, user], next_most = key, events
            count[slot] = ways[slot] = 0
        distinct[ALL, user], entropy[user], top_share[0, user] = size, bits, most / total
        if incoming or outgoing:
            distinct[IN, user], distinct[OUT, user] = incoming, outgoing
        if next_most:
            top_share[1, user] = next_most / total
    return distinct, entropy, top, top_share


@jit
def steps(x: Array, y: Array, offsets: Array) -> Array:
    """The distance from the same user's previous point."""
    lengths = np.full(len(x), np.nan)
    for user in range(len(offsets) - 1):
        for event in range(offsets[user] + 1, offsets[user + 1]):
            lengths[event] = np.sqrt((x[event] - x[event - 1]) ** 2 + (y[event] - y[event - 1]) ** 2)
    return lengths


@jit
def reaches(own: Array, other: Array, xy: Array) -> tuple[Array, Array, Array]:
    """The length and the unit vector of the way between two rows of `xy`. One of length 0 has no direction."""
    length, east, north = np.empty((3, len(own)))
    for event in range(len(own)):
        dx, dy = xy[other[event], 0] - xy[own[event], 0], xy[other[event], 1] - xy[own[event], 1]
        length[event] = np.sqrt(dx * dx + dy * dy)
        east[event], north[event] = dx / length[event], dy / length[event]
    return length, east, north
