"""Pairs the legs of a call by their call id, so that each learns the other party's cell."""

import numpy as np

from cellpulse.kernels import Array, jit
from cellpulse.store.packing import NO_CELL
from cellpulse.store.texts import NO_KEY

# `index` is the event's position in its store row, and `second` counts from 1980.
LEG = np.dtype([("call", "<u8"), ("second", "<u4"), ("cell", "<i4"), ("index", "<u2"), ("direction", "i1")])
LINK = np.dtype([("index", "<u2"), ("cell", "<i4")])
_BLOCK = 2048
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
    keys = _keys(legs, bits)
    keys.sort()
    others = np.full(len(legs), NO_CELL, np.int32)
    _pair(legs, party, _with_company(keys, bits), bits, max_gap_s, others)
    return others


@jit
def _keys(legs: Array, bits: np.uint64) -> Array:
    keys = np.empty(len(legs), np.uint64)
    for leg in range(len(legs)):
        keys[leg] = legs[leg]["call"] >> bits << bits | np.uint64(leg)
    return keys


@jit
def _with_company(keys: Array, bits: np.uint64) -> Array:
    """The sorted keys that share their high bits with another, moved to the front."""
    count, follows = 0, False
    for at in range(len(keys)):
        leads = (at + 1 < len(keys)) & (keys[min(at + 1, len(keys) - 1)] >> bits == keys[at] >> bits)
        keys[count] = keys[at]
        count, follows = count + (leads | follows), leads
    return keys[:count]


@jit
def _pair(legs: Array, party: Array, keys: Array, bits: np.uint64, max_gap_s: float, others: Array) -> None:
    start = 0
    while start < len(keys):
        end = min(start + _BLOCK, len(keys))
        while end < len(keys) and keys[end] >> bits == keys[end - 1] >> bits:
            end += 1
        # Fetched in a loop of their own, many legs are on their way from memory at once.
        near, its_party = np.empty(end - start, legs.dtype), np.empty(end - start, party.dtype)
        own = keys[start:end]
        for at, key in enumerate(own):
            leg = key - (key >> bits << bits)
            near[at], its_party[at] = legs[leg], party[leg]
        for at, cell in enumerate(_pair_block(near, its_party, bits, max_gap_s)):
            others[own[at] - (own[at] >> bits << bits)] = cell
        start = end


@jit
def _pair_block(legs: Array, party: Array, bits: np.uint64, max_gap_s: float) -> Array:
    others, order = np.full(len(legs), NO_CELL, np.int32), np.arange(len(legs))
    start = 0
    while start < len(legs):
        end = start + 1
        while end < len(legs) and legs[end]["call"] >> bits == legs[start]["call"] >> bits:
            end += 1
        if end - start > 2:
            _sort_legs(legs, order[start:end])
        first = start
        for at in range(start + 1, end + 1):
            if at == end or _apart(legs, order[at - 1], order[at], max_gap_s):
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


@jit
def keep_links(legs: Array, others: Array, sizes: Array, rows: Array, links: Array) -> Array:
    """Fill `links` from the legs of these `rows`, in their order. Returns how many each gives."""
    starts, counts, link = np.cumsum(sizes) - sizes, np.empty(len(rows), np.int32), 0
    for at, row in enumerate(rows):
        first = link
        for leg in range(starts[row], starts[row] + sizes[row]):
            links[link]["index"], links[link]["cell"] = legs[leg]["index"], others[leg]
            link += others[leg] != NO_CELL
        counts[at] = link - first
    return counts


@jit
def fill_links(peer_cell: Array, links: Array, starts: Array, sizes: Array, first_events: Array) -> None:
    """Each stretch of `links` belongs to the row that starts at its first event. A cell from the input stays."""
    for at, first in enumerate(first_events):
        for link in range(starts[at], starts[at] + sizes[at]):
            if peer_cell[first + links[link]["index"]] == NO_CELL:
                peer_cell[first + links[link]["index"]] = links[link]["cell"]
