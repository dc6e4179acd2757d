"""Pairs the legs of a call by their call id, so that each learns the other party's cell."""

import numpy as np

from cellpulse.kernels import Array, jit
from cellpulse.store.packing import NO_CELL, NO_KEY

# `index` is the event's position in its store row, and `second` counts from 1980.
LEG = np.dtype([("call", "<u8"), ("second", "<u4"), ("cell", "<i4"), ("index", "<i4"), ("direction", "i1")])
_EPOCH_1980_S = 315_532_800


def deal_legs(calls: Array, time: Array, cell: Array, direction: Array, offsets: Array, shards: int) -> list[Array]:
    """The located events that have a call id, by shard of that id: the legs, and how many each store row gives."""
    sizes = np.zeros((shards, len(offsets) - 1), np.int32)
    legs = np.empty(len(calls), LEG)
    _deal(calls, time, cell, direction, offsets, sizes, legs)
    return [legs, sizes]


@jit
def _deal(calls: Array, time: Array, cell: Array, direction: Array, offsets: Array, sizes: Array, legs: Array) -> None:
    shards = len(sizes)
    shard = np.empty(len(calls), np.int32)
    free = np.zeros(shards + 1, np.int64)
    for row in range(len(offsets) - 1):
        for event in range(offsets[row], offsets[row + 1]):
            shard[event] = -1
            if calls[event] != NO_KEY and cell[event] != NO_CELL:
                shard[event] = (np.int64(calls[event] & np.uint64(0xFFFFFFFF)) * shards) >> 32
                sizes[shard[event], row] += 1
                free[shard[event] + 1] += 1
    for each in range(shards):
        free[each + 1] += free[each]
    for row in range(len(offsets) - 1):
        for event in range(offsets[row], offsets[row + 1]):
            if shard[event] >= 0:
                leg = legs[free[shard[event]]]
                free[shard[event]] += 1
                leg["call"], leg["second"] = calls[event], time[event] // 1000 - _EPOCH_1980_S
                leg["cell"], leg["index"], leg["direction"] = cell[event], event - offsets[row], direction[event]


def other_cells(legs: Array, party: Array, max_gap_s: float) -> Array:
    """The other party's cell for each leg, or NO_CELL.

    Switches reuse ids, so a call is the legs of one id that follow each other within `max_gap_s`. It must have
    exactly two parties, not both calling or both called. Each gets the cell of the other's first leg.
    """
    # Sorting values is several times faster than sorting indices, so each leg's index replaces its id's low bits.
    bits = np.uint64(len(legs).bit_length())
    keys = np.sort(legs["call"] >> bits << bits | np.arange(len(legs), dtype=np.uint64))
    return _pair(legs, party, keys, bits, max_gap_s)


@jit
def _pair(legs: Array, party: Array, keys: Array, bits: np.uint64, max_gap_s: float) -> Array:
    others = np.full(len(legs), NO_CELL, np.int32)
    order = (keys - (keys >> bits << bits)).astype(np.int64)
    start = 0
    while start < len(keys):
        end = start + 1
        while end < len(keys) and keys[end] >> bits == keys[start] >> bits:
            end += 1
        if end - start > 2:
            _sort_legs(legs, order[start:end])
        first = start
        for at in range(start + 1, end + 1):
            if at == end or _apart(legs, order[at - 1], order[at], max_gap_s):
                if at - first > 1:
                    _exchange(legs, party, order, first, at, others)
                first = at
        start = end
    return others


@jit
def _sort_legs(legs: Array, order: Array) -> None:
    """By call, then time, then the store's order."""
    keys = [(legs[leg]["call"], legs[leg]["second"], legs[leg]["index"], leg) for leg in order]
    keys.sort()
    for at in range(len(order)):
        order[at] = keys[at][3]


@jit
def _apart(legs: Array, one: int, other: int, max_gap_s: float) -> bool:
    gap = abs(np.int64(legs[one]["second"]) - np.int64(legs[other]["second"]))
    return bool(legs[one]["call"] != legs[other]["call"] or gap > max_gap_s)


@jit
def _exchange(legs: Array, party: Array, order: Array, start: int, end: int, others: Array) -> None:
    one, other = order[start], -1
    for at in range(start + 1, end):
        if party[order[at]] != party[one]:
            if other < 0:
                other = order[at]
            elif party[order[at]] != party[other]:
                return
    if other < 0 or legs[one]["direction"] * legs[other]["direction"] > 0:
        return
    for at in range(start, end):
        others[order[at]] = legs[other if party[order[at]] == party[one] else one]["cell"]
