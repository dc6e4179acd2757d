"""K-means on weekly patterns (the paper's section 3.2), by MLlib."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.clock import WEEK_HOURS
from cellpulse.kernels import Array
from cellpulse.places.found import unpack_patterns
from cellpulse.places.patterns import Week, name_clusters, shapes

_ITERATIONS = 20
_TOLERANCE = 5e-4


@dataclass(frozen=True)
class Clustering:
    """Centres in falling order of their share of office hours. `cost` is the mean squared distance to them."""

    centres: Array
    names: list[str]
    cost: float


def fit_clusters(
    places: DataFrame, ks: Sequence[int], week: Week, sample: int, seed: int
) -> dict[int, Clustering]:
    """A clustering for each k, fitted on a seeded sample of places.

    MLlib's result depends on the partitioning, so it gets the sample in one partition and in a fixed order.
    Places weigh as many as their events: unweighted, the noise of places with a few events takes a cluster.
    """
    from pyspark.ml.clustering import KMeans  # Slow to import, and only the driver needs them.
    from pyspark.ml.functions import array_to_vector

    drawn = (
        places.orderBy(F.xxhash64(F.lit(seed), "user", "number"), "user", "number")
        .select("pattern")
        .limit(sample)
    )
    patterns = unpack_patterns(drawn.toArrow()["pattern"].to_pylist())
    if not len(patterns):
        return {}
    points, events = shapes(patterns), patterns.sum(axis=1).astype(float)
    # No one place may outweigh a crowd.
    weights = np.minimum(events, np.median(events))
    features = pa.ListArray.from_arrays(
        np.arange(len(points) + 1, dtype=np.int32) * WEEK_HOURS, points.ravel()
    )
    training = places.sparkSession.createDataFrame(
        pa.table({"features": features, "weight": weights})
    ).coalesce(1)
    training = training.withColumn("features", array_to_vector(F.col("features")))
    clusterings = {}
    for k in ks:
        kmeans = KMeans(
            k=k, seed=seed, maxIter=_ITERATIONS, tol=_TOLERANCE, weightCol="weight", initMode="random"
        )
        model = kmeans.fit(training)
        centres = np.array(model.clusterCenters())
        centres = centres[np.argsort(-centres[:, week.office].sum(axis=1), kind="stable")]
        clusterings[k] = Clustering(
            centres, name_clusters(centres, week), model.summary.trainingCost / weights.sum()
        )
    return clusterings
