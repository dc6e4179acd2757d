"""Slow, plainly right versions of the kernels."""

from collections import Counter

import numpy as np
from scipy.optimize import minimize


def discs(xy, reach):
    """The masts within reach of each mast."""
    return [
        np.flatnonzero(np.linalg.norm(xy - centre, axis=1) <= limit * (1 + 1e-9))
        for centre, limit in zip(xy, reach, strict=True)
    ]


def frequent_places(masts, around, min_share):
    """The paper's section 3.1 for one user: a dict of counts by mast for each place."""
    left, places = Counter(masts), []
    while left:
        leader = min(left, key=lambda mast: (-left[mast], mast))
        group = {mast: left.pop(mast) for mast in list(left) if mast in around[leader]}
        if sum(group.values()) / len(masts) < min_share:
            break
        places.append(group)
    return places


def log_likelihood(position, counts, xy, around, beta=3.5):
    """The paper's equations 12 and 13."""
    total = 0.0
    for mast, count in counts.items():
        rivals = around[mast][around[mast] != mast]
        own, others = (
            np.maximum(np.linalg.norm(xy[which] - position, axis=-1), 1) ** -beta for which in (mast, rivals)
        )
        total += count * np.log(own / (own + others)).sum()
    return total


def nelder_mead(counts, xy, around, beta=3.5, start=None):
    """The paper's search, from the weighted centroid."""
    if start is None:
        start = np.average(xy[list(counts)], axis=0, weights=list(counts.values()))
    return minimize(lambda position: -log_likelihood(position, counts, xy, around, beta), start, method="Nelder-Mead").x


def merged(events):
    """Each distinct event once, less the inferred ones that the party's own record covers."""

    def covers(own, inferred):
        same_call = own["time"] == inferred["time"] or (own["call_id"] and own["call_id"] == inferred["call_id"])
        same_parties = inferred["peer"] and (own["user"], own["peer"]) == (inferred["user"], inferred["peer"])
        return not own["inferred"] and same_parties and own["direction"] in (0, inferred["direction"]) and same_call

    kept = []
    for event in events:
        if event not in kept and not (event["inferred"] and any(covers(own, event) for own in events)):
            kept.append(event)
    return kept
