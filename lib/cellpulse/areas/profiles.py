"""Spectral clustering of squares by their mix of activities (the paper's section 4.1).

Most squares share their mix with many others, so neighbours would tie. The graph's nodes are therefore the distinct
mixes, each standing for all its squares.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from cellpulse.areas.categories import ACTIVITIES
from cellpulse.kernels import Array

# Rarer mixes than these join the nearest of them, which keeps the eigenproblem small and exact.
_MAX_NODES = 2000
# A name lists the leading activities until they make up this share, three at most.
_NAMED_SHARE = 0.7


@dataclass(frozen=True)
class Profiles:
    """Clusters count from 0, in falling order of size. `mixes` holds each one's shares of the activities."""

    of_square: Array
    mixes: Array
    names: list[str]


def find_profiles(counts: Array, neighbours: int, max_clusters: int) -> Profiles:
    """From each square's count of POIs for each activity."""
    idf = np.log1p(len(counts) / np.maximum((counts > 0).sum(axis=0), 1))
    reduced = pl.DataFrame(counts // np.gcd.reduce(counts, axis=1, keepdims=True))
    mix_of_square = reduced.select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy()
    squares = np.bincount(mix_of_square)
    vectors = reduced.unique().sort(pl.all()).to_numpy() * idf
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nodes = directions[np.argsort(-squares, kind="stable")[:_MAX_NODES]]
    blocks = np.array_split(directions, len(directions) // _MAX_NODES + 1)
    node = np.concatenate([(block @ nodes.T).argmax(axis=1) for block in blocks])
    weights = np.maximum(np.bincount(node, squares, len(nodes)), 1)
    found = _weighted_k_means(_embedding(nodes, weights, neighbours, max_clusters), weights)[node]
    found = np.unique(found, return_inverse=True)[1]
    cluster = np.argsort(np.argsort(-np.bincount(found, squares), kind="stable"))[found]
    shares = vectors / vectors.sum(axis=1, keepdims=True) * squares[:, None]
    mixes = (
        np.column_stack([np.bincount(cluster, share) for share in shares.T]) / np.bincount(cluster, squares)[:, None]
    )
    return Profiles(cluster[mix_of_square], mixes, _names(mixes))


def _embedding(nodes: Array, weights: Array, neighbours: int, max_clusters: int) -> Array:
    """Each node on the normalised Laplacian's first eigenvectors, up to the widest gap between eigenvalues."""
    cosine = (nodes @ nodes.T).round(12)
    farthest = np.sort(cosine, axis=1)[:, -min(neighbours + 1, len(nodes))]
    near = cosine >= farthest[:, None]
    edges = np.where(near | near.T, cosine, 0) * np.outer(weights, weights)
    scale = edges.sum(axis=1) ** -0.5
    values, vectors = np.linalg.eigh(np.eye(len(nodes)) - edges * np.outer(scale, scale))
    # The 1 lets every node be a cluster, as when no two share an activity.
    gaps = np.diff(np.append(values, 1)[: max_clusters + 1])
    k = 2 + int(gaps[1:].argmax()) if len(nodes) > 1 else 1
    return vectors[:, :k] / np.maximum(np.linalg.norm(vectors[:, :k], axis=1, keepdims=True), 1e-300)


def _weighted_k_means(points: Array, weights: Array) -> Array:
    """As many clusters as dimensions. Each starts at the point that the earlier ones serve worst, so none is drawn."""
    centres = points[[weights.argmax()]]
    while len(centres) < points.shape[1]:
        centres = np.vstack([centres, points[(weights * _squared(points, centres).min(axis=1)).argmax()]])
    cluster = np.full(len(points), -1)
    for _ in range(300):
        if np.array_equal(nearest := _squared(points, centres).argmin(axis=1), cluster):
            break
        cluster = nearest
        centres = np.array([np.average(points[cluster == k], 0, weights[cluster == k]) for k in np.unique(cluster)])
    return cluster


def _squared(points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres) ** 2).sum(axis=2).round(10)


def _names(mixes: Array) -> list[str]:
    names, seen = [], Counter[str]()
    for mix in mixes:
        order = np.argsort(-mix, kind="stable")
        leading = order[: min(int(np.searchsorted(np.cumsum(mix[order]), _NAMED_SHARE)) + 1, 3)]
        name = " + ".join(ACTIVITIES[activity] for activity in leading)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return names
