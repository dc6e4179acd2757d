"""From histories to features, and from features to segments."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cellpulse.behaviour.catalogue import FEATURES
from cellpulse.behaviour.features import FEATURE_SCHEMA, FIELDS, TRACK_SCHEMA, Describer
from cellpulse.behaviour.model import Frame, SegmentModel, standardise
from cellpulse.behaviour.subtractive import choose_radius, find_centres
from cellpulse.errors import InputError, NoDataError
from cellpulse.kernels import Array
from cellpulse.session import distributed
from cellpulse.settings import Settings
from cellpulse.store.histories import Histories
from cellpulse.workers import task

# The frame travels as this column's metadata, which Spark keeps in Parquet.
_FRAME_COLUMN = "x_mean_km"
_MIN_USERS = 3
_SCORED_VARIANCE = 0.95
# A radius, in root mean square distances, that leaves one segment.
_ONE_SEGMENT = 5


def user_features(histories: Histories) -> DataFrame:
    """A row for each subscriber with enough events: `user`, the 50 features, `lat`, `lon` and `machine_like`."""
    linked = histories.with_linked_legs(histories.settings.features.max_leg_gap_s)
    features = linked.map_users(_describer(histories).features, FEATURE_SCHEMA, FIELDS, "subscribers")
    centre = histories.masts.projection
    return features.withMetadata(_FRAME_COLUMN, asdict(Frame(centre.lat, centre.lon, len(histories.days))))


def smoothed_tracks(histories: Histories) -> DataFrame:
    """A row for each located event of each subscriber: `user`, `time`, the smoothed `lat` and `lon`, and `mast`."""
    tracks = histories.map_users(_describer(histories).tracks, TRACK_SCHEMA, who="subscribers")
    return tracks.withColumn("time", F.timestamp_millis("time"))


def fit_segments(features: DataFrame, settings: Settings) -> SegmentModel:
    """Standardise a seeded sample of people, find its principal components by MLlib, and cluster it."""
    return fit_sample(features, draw_sample(features, settings), settings)


def assign_segments(features: DataFrame, model: SegmentModel) -> DataFrame:
    """Each person's `segment`, and their scores `pc1`, `pc2`, ... on the components that hold 95% of the variance."""
    if missing := [name for name in model.features if name not in features.columns]:
        raise InputError(f"The segment model needs features that the table lacks: {', '.join(missing)}.")
    frame, names = _frame_of(features), [f"pc{n + 1}" for n in range(model.dimensions_for(_SCORED_VARIANCE))]

    def run(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for rows in filter(len, batches):
            segment, scores = model.score(model.standardised(rows, frame))
            yield pd.DataFrame({"user": rows["user"], "segment": segment, **dict(zip(names, scores.T, strict=False))})

    schema = ", ".join(["user string, segment int", *(f"{name} double" for name in names)])
    return _people(features).mapInPandas(task(run), schema)


def draw_sample(features: DataFrame, settings: Settings) -> pd.DataFrame:
    """The features of up to `segments.sample` people, in an order that depends on their ids and the seed alone."""
    names, draw = (
        [name for name in FEATURES if name in features.columns],
        F.xxhash64(F.lit(settings.analysis.seed), "user"),
    )
    people = _people(features)
    # Not the draw of --sample, whose first users would all pass it.
    drawn = people.select(F.xxhash64(draw).alias("draw"), "user", *(F.col(name).cast("double") for name in names))
    # Cheaper than ranking wide rows: keep a little more than the sample's share, and rank those here.
    share = 1.2 * (settings.segments.sample + 100) / max(people.count(), 1)
    kept = drawn.where(F.col("draw") < int((2 * share - 1) * 2**63)) if share < 1 else drawn
    table = kept.toArrow().sort_by([("draw", "ascending"), ("user", "ascending")])
    return table.slice(0, settings.segments.sample).select(["user", *names]).to_pandas().set_index("user")


def fit_sample(features: DataFrame, sample: pd.DataFrame, settings: Settings) -> SegmentModel:
    if len(sample) < _MIN_USERS:
        raise NoDataError(
            f"Segments need {_MIN_USERS} people with {settings.features.min_events} events or more "
            f"(features.min_events), and there are {len(sample)}."
        )
    mean, deviation, known = sample.mean(), sample.std(), sample.count()
    left_out = {name: "not in the input" for name in FEATURES if not known.get(name)}
    # Equal values can differ by rounding.
    varies = deviation > 1e-9 * np.maximum(mean.abs(), 1)
    left_out |= {name: "constant" for name in sample if name not in left_out and not varies[name]}
    used = [name for name in FEATURES if name not in left_out]
    if not used:
        raise NoDataError("Everyone has the same features, so there are no segments to find.")
    points = standardise(sample[used].to_numpy(), mean[used].to_numpy(), deviation[used].to_numpy())
    components, variances = principal_components(features.sparkSession, points)
    # Independent features give no variance above this edge (Marchenko and Pastur's, with a margin for chance).
    noise = np.mean(variances) * (1 + 1.2 * np.sqrt(len(used) / len(points))) ** 2
    dimensions = int((variances > noise).sum()) or len(used)
    scores = points @ components[:dimensions].T
    only_noise = variances[0] <= noise and not settings.segments.radius
    radius = _ONE_SEGMENT * np.sqrt(len(used)) if only_noise else choose_radius(scores, settings.segments)
    centres = find_centres(scores, radius, settings.segments)
    return SegmentModel(
        frame=_frame_of(features),
        features=used,
        left_out=left_out,
        mean=mean[used].tolist(),
        deviation=deviation[used].tolist(),
        components=components.tolist(),
        variances=variances.tolist(),
        dimensions=dimensions,
        radius=radius,
        centres=points[centres].tolist(),
        centre_users=[*map(str, sample.index[centres])],
    )


def principal_components(spark: SparkSession, points: Array) -> tuple[Array, Array]:
    """A row for each component of these centred points, its largest weight positive, and the variance along it."""
    from pyspark.ml.feature import PCA  # Slow to import, and only the driver needs it.
    from pyspark.ml.functions import array_to_vector

    width = points.shape[1]
    rows = pa.ListArray.from_arrays(np.arange(len(points) + 1, dtype=np.int32) * width, points.ravel())
    # One partition fixes the order of the sums.
    table = distributed(spark, pa.table({"x": rows})).coalesce(1)
    fitted = PCA(k=width, inputCol="x").fit(table.select(array_to_vector(F.col("x")).alias("x")))
    components = fitted.pc.toArray().T
    signs = np.sign(components[np.arange(width), np.abs(components).round(9).argmax(axis=1)])
    return components * signs[:, None], fitted.explainedVariance.toArray() * points.var(axis=0, ddof=1).sum()


def _people(features: DataFrame) -> DataFrame:
    return features.where(~F.col("machine_like")) if "machine_like" in features.columns else features


def _frame_of(features: DataFrame) -> Frame | None:
    known = features.schema[_FRAME_COLUMN].metadata if _FRAME_COLUMN in features.columns else None
    return Frame(known["lat"], known["lon"], known["days"]) if known and "days" in known else None


def _describer(histories: Histories) -> Describer:
    settings = histories.settings
    limit = settings.quality.machine_events_per_day
    return Describer(histories.antennas, histories.masts, histories.calendar, settings.features, limit)
