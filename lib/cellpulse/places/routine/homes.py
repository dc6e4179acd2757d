"""Groups the events that are not at work into places, and finds the homes among them.

A place is a leading mast and whichever of its rivals the user was seen at. Each event has a weight: how much
its hour says about where the user lives.
"""

import math

import numpy as np

from cellpulse.kernels import Array, jit

NO_GROUP = -1
MAX_GROUPS = 24
# A new home must have lasted this share of the user's period, within these bounds in days, or it is a trip.
_STAY_SHARE, _MIN_STAY, _MAX_STAY = 0.2, 8, 42
# The weight and the share of its time that each home needs: when the two are apart, and when they share rivals.
_APART, _NEARBY = (3.0, 0.4), (5.0, 0.25)
# How much of the other home each may have in its time. People visit before a move; those who return were away.
_VISITS, _RETURNS = 0.3, 0.15
# A mast is apart from the home if chance explains its weeknights this badly, and its share then is this much lower.
_MAX_LUCK, _RARE_AT_NIGHT = 0.03, 0.1


@jit
def group_events(
    offsets: Array,
    own: Array,
    sector_bounds: Array,
    masts: Array,
    weight: Array,
    weeknight: Array,
    day: Array,
    rivals: Array,
) -> tuple[Array, Array, Array, Array]:
    """Each event's group; and by user and group, the leading mast, the order of homes and their confidence.

    The order is least for the latest home, and NaN for no home. Events of no weight are at work.
    """
    group, shape = np.full(len(own), NO_GROUP, np.int32), (len(offsets) - 1, MAX_GROUPS)
    leaders, order, confidence = np.zeros(shape, np.int32), np.full(shape, np.nan), np.full(shape, np.nan)
    for user in range(len(offsets) - 1):
        a, b = offsets[user], offsets[user + 1]
        its_masts = masts[sector_bounds[user] : sector_bounds[user + 1]]
        groups = _group(group[a:b], leaders[user], own[a:b], weight[a:b], weeknight[a:b], its_masts, rivals)
        stay = min(max(_STAY_SHARE * (day[b - 1] - day[a] + 1), _MIN_STAY), _MAX_STAY)
        groups += _split_nearby_move(
            group[a:b], leaders[user], groups, own[a:b], weight[a:b], day[a:b], its_masts, stay
        )
        _rank_homes(order[user], confidence[user], group[a:b], groups, weight[a:b], day[a:b], stay)
    return group, leaders, order, confidence


@jit
def _group(
    group: Array, leaders: Array, own: Array, weight: Array, weeknight: Array, masts: Array, rivals: Array
) -> int:
    """Gather the heaviest mast's rivals, and repeat on the rest. Of two masts that tie, the smaller leads."""
    weights, group_of, groups = np.zeros(len(masts)), np.full(len(masts), NO_GROUP, np.int32), 0
    apart = _never_at_night(own, weight, weeknight, masts)
    for event in range(len(own)):
        weights[own[event]] += weight[event]
    while groups < MAX_GROUPS - 1:
        leader, heaviest, run = -1, 0.0, 0.0
        for sector in range(len(masts)):
            run = weights[sector] + (run if sector and masts[sector - 1] == masts[sector] else 0.0)
            if run > heaviest + 1e-9:
                leader, heaviest = masts[sector], run
        if leader < 0:
            break
        for sector in range(len(masts)):
            free = weights[sector] > 0 and (groups > 0 or masts[sector] == leader or not apart[sector])
            for index in range(rivals.shape[1] if free else 0):
                if rivals[leader, index] == masts[sector]:
                    group_of[sector], weights[sector] = groups, 0
        leaders[groups] = leader
        groups += 1
    for event in range(len(own)):
        if weight[event] > 0:
            group[event] = group_of[own[event]]
    return groups


@jit
def _never_at_night(own: Array, weight: Array, weeknight: Array, masts: Array) -> Array:
    """For each sector, whether its mast is so rare on weeknights, for its use otherwise, that it serves no home."""
    first = np.zeros(len(masts), np.int64)
    for sector in range(1, len(masts)):
        first[sector] = first[sector - 1] if masts[sector] == masts[sector - 1] else sector
    counts, totals, apart = np.zeros((len(masts), 2)), np.zeros(2), np.zeros(len(masts), np.bool_)
    for event in range(len(own)):
        if weight[event] > 0:
            counts[first[own[event]], 1 if weeknight[event] else 0] += 1
            totals[1 if weeknight[event] else 0] += 1
    for sector in range(len(masts)):
        otherwise, at_night = counts[first[sector], 0], counts[first[sector], 1]
        # The log chance that none of its events falls on a weeknight, were it a home's.
        luck = (otherwise + at_night) * math.log(totals[0] / (totals[0] + totals[1])) if totals[0] else 0.0
        apart[sector] = luck < math.log(_MAX_LUCK) and at_night * totals[0] <= _RARE_AT_NIGHT * otherwise * totals[1]
    return apart


@jit
def _split_nearby_move(
    group: Array, leaders: Array, groups: int, own: Array, weight: Array, day: Array, masts: Array, stay: float
) -> int:
    """If another mast of the first group replaces its leader, or the reverse, give that time a group of its own."""
    mast, weights, run = np.empty(len(own), np.int32), np.zeros(len(masts)), 0.0
    for event in range(len(own)):
        mast[event] = masts[own[event]]
        weights[own[event]] += weight[event] * (group[event] == 0)
    for sector in range(len(masts)):
        other = masts[sector]
        run = weights[sector] + (run if sector and masts[sector - 1] == other else 0.0)
        if other == leaders[0] or run < _NEARBY[0]:
            continue
        arrived = _move(mast, weight, day, int(leaders[0]), int(other), stay, _NEARBY)
        left = _move(mast, weight, day, int(other), int(leaders[0]), stay, _NEARBY)
        if arrived or left:
            for event in range(arrived, left if left else len(own)):
                if group[event] == 0:
                    group[event] = groups
            leaders[groups] = other
            return 1
    return 0


@jit
def _rank_homes(
    order: Array, confidence: Array, group: Array, groups: int, weight: Array, day: Array, stay: float
) -> None:
    """The heaviest group is a home, and so is any that it replaced or was replaced by."""
    scores, main, runner_up = np.zeros(groups + 1), 0, 0.0
    for event in range(len(group)):
        scores[group[event]] += weight[event]
    for one in range(groups):
        main = one if scores[one] > scores[main] + 1e-9 else main
    order[main] = 0
    for one in range(groups):
        if one != main and scores[one] >= _APART[0]:
            arrived = _move(group, weight, day, main, one, stay, _APART)
            left = _move(group, weight, day, one, main, stay, _APART)
            if arrived or left:
                order[one] = -arrived if arrived else len(group) - left
        if math.isnan(order[one]):
            runner_up = max(runner_up, scores[one])
    for one in range(groups):
        if not math.isnan(order[one]):
            lead = (scores[one] - runner_up) / math.sqrt(scores[one] + runner_up + 1)
            confidence[one] = 0.5 + 0.5 * math.erf(lead / math.sqrt(2))


@jit
def _move(where: Array, weight: Array, day: Array, old: int, new: int, stay: float, needs: tuple[float, float]) -> int:
    """The first event from which `new` has taken the place of `old` as a home, or 0."""
    lead = best = split = 0
    for event in range(len(where)):
        if weight[event] > 0:
            lead += 1 if where[event] == old else -1 if where[event] == new else 0
            if lead > best:
                best, split = lead, event + 1
    for start, end, home, other, most in ((0, split, old, new, _VISITS), (split, len(where), new, old, _RETURNS)):
        own = overlap = total = 0.0
        first, last, rested = -1, -1, False
        for event in range(start, end):
            total += weight[event]
            overlap += weight[event] * (where[event] == other)
            if where[event] == home and weight[event] > 0:
                own, last, rested = own + weight[event], day[event], rested or weight[event] >= 1
                first = last if first < 0 else first
        if not rested or own < max(needs[0], needs[1] * total) or overlap > most * own or last - first + 1 < stay:
            return 0
    return split
