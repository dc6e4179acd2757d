"""K-means on weekly patterns (the paper's section 3.2), by MLlib."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.kernels import Array
from cellpulse.places.found import unpack_patterns
from cellpulse.places.patterns import Week, name_clusters, nearest_centre, shapes

_ITERATIONS = 20
_TOLERANCE = 5e-4


@dataclass(frozen=True)
class Clustering:
    """Centres in falling order of their share of office hours. `cost` is the mean squared distance to them."""

    centres: Array
    names: list[str]
    cost: float


def fit_clusters(places: DataFrame, ks: Sequence[int], week: Week, sample: int, seed: int) -> dict[int, Clustering]:
    """A clustering for each k, fitted on a seeded sample of places.

    MLlib's result depends on the partitioning, so it gets the sample in one partition and in a fixed order.
    Random starts often lose the work cluster to a few odd places. So it starts from k equal slices of the places,
    ordered from night to office use, through the RDD interface: the only one that takes starting centres.
    """
    from pyspark.mllib.clustering import KMeans, KMeansModel  # Slow to import, and only the driver needs it.

    draw = F.xxhash64(F.lit(seed), "user", "number")
    drawn = places.orderBy(draw, "user", "number").select("pattern").limit(sample)
    points = shapes(unpack_patterns(drawn.toArrow()["pattern"].to_pylist()))
    if not len(points):
        return {}
    in_order = points[np.argsort(points[:, week.office].sum(axis=1) - points[:, week.night].sum(axis=1), kind="stable")]
    # A parallelised list would travel with the task of every iteration.
    context = places.sparkSession.sparkContext
    shared = context.broadcast(points)
    training = context.parallelize([0], 1).flatMap(lambda _: shared.value)
    clusterings = {}
    for k in ks:
        slices = np.array_split(in_order, min(k, len(points)))
        start = list(np.unique([part.mean(axis=0) for part in slices], axis=0))
        model = KMeans.train(training, len(start), _ITERATIONS, epsilon=_TOLERANCE, initialModel=KMeansModel(start))
        centres = np.array(model.clusterCenters)
        centres = centres[np.argsort(-centres[:, week.office].sum(axis=1), kind="stable")]
        cost = ((points - centres[nearest_centre(points, centres)]) ** 2).sum(axis=1).mean()
        clusterings[k] = Clustering(centres, name_clusters(centres, week), float(cost))
    shared.destroy()
    return clusterings
