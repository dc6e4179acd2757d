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


def signals(spots, xy, mast, azimuth, back_lobe=0.01):
    """The mean signal of each 65-degree sector at each spot."""
    offset = spots[:, None] - xy[mast]
    off_axis = (np.degrees(np.arctan2(offset[..., 0], offset[..., 1])) - azimuth + 180) % 360 - 180
    return ((offset**2).sum(axis=2) + 30**2) ** -1.75 * (2 ** -((2 * off_axis / 65) ** 2) + back_lobe)


def posterior(counts, xy, spacing):
    """The mean and spread of the default method's posterior, summed on a fine grid around the first mast.

    `counts` has a row for each mast, and a column for each of its sectors at 0, 120 and 240 degrees.
    """
    spots = xy[0] + np.mgrid[-1500:1500:25, -1500:1500:25].reshape(2, -1).T
    azimuth = np.tile([0, 120, 240], len(xy))
    sector = signals(spots, xy, np.arange(len(xy)).repeat(3), azimuth, 0.003).reshape(len(spots), -1, 3)
    seen, signal = counts.sum(axis=1), sector.sum(axis=2) ** 1.15
    log_mass = ((60 / (60 + seen))[:, None] * counts * np.log(sector / sector.sum(axis=2, keepdims=True))).sum(
        axis=(1, 2)
    )
    width = (1.3 * spacing) ** 2
    log_mass += 2 * np.log((width / (((spots[:, None] - xy) ** 2).sum(axis=2) + width) ** 2).sum(axis=1))
    floor, misfits = 0.1 + 0.001 * seen.sum(), []
    for level in np.geomspace(0.1, 10, 41):
        excess = np.log((seen + floor) / (level * seen.sum() * signal / signal.sum(axis=1, keepdims=True) + floor))
        misfit = excess**2 / 2 / (0.4 + 1 / (seen + 1))
        misfits.append(np.where(excess > 0, np.minimum(misfit, 1 + 90 * seen / seen.sum()), misfit).sum(axis=1))
    log_mass -= np.min(misfits, axis=0)
    mass = np.exp(log_mass - log_mass.max())
    mean = np.average(spots, axis=0, weights=mass)
    return mean, np.sqrt(np.average(((spots - mean) ** 2).sum(axis=1), weights=mass))
