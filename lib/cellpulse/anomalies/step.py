"""The `anomalies` step."""

from collections.abc import Iterator

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.anomalies.model import Model
from cellpulse.anomalies.observations import CALL, DAY_1H, DAY_6H, SHIFT
from cellpulse.anomalies.patterns import mark_unusual
from cellpulse.anomalies.spaces import FEATURES
from cellpulse.anomalies.transforms import MEMORY_SCHEMA, Anomalies, find_anomalies
from cellpulse.errors import InputError
from cellpulse.files import Location, literal
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on
from cellpulse.settings import Settings
from cellpulse.steps import Outputs, exclusive, file_marks, store_step
from cellpulse.store.histories import Histories
from cellpulse.store.reading import open_histories
from cellpulse.workspace import Workspace

_NAMES = {CALL: "calls", DAY_1H: "days in 1-hour slots", DAY_6H: "days in 6-hour slots", SHIFT: "shifts"}
_LISTED = 8


@exclusive
def anomalies(workspace: Workspace, settings: Settings, model: Location | None = None) -> list[str]:
    """Flag unusual calls and user-days and find calling patterns, from nothing or on from an earlier run's `model`."""

    def work(out: Outputs) -> Iterator[str]:
        histories = open_histories(workspace, settings)
        earlier = read_model(workspace, model, settings, histories.zone, histories.pseudonym_key) if model else ()
        found = find_anomalies(histories, *earlier)
        out.cleanup.callback(found.release)
        by_day = _by_day(out.table("outliers", found.outliers), found, histories)
        out.table("day_patterns", found.day_patterns)
        out.table("anomaly_model/users", found.detection.memories)
        out.keep_file("anomaly_model/model.npz", found.model.to_bytes())
        out.keep(patterns=found.patterns, flags_by_day=by_day, densities=found.densities)
        for name, figures in _public(found, by_day).items():
            out.publish(name, figures)
        return _summary(found.patterns, by_day)

    step = store_step("anomalies", workspace, settings, ["anomalies"], model=file_marks(workspace, model or ()))
    return step.perform("Scanning for anomalies", work)


def read_model(
    workspace: Workspace, folder: Location, settings: Settings, zone: str | None, key: str | None
) -> tuple[Model, DataFrame]:
    """The model that a batch run saved, and its users' memories."""
    root = workspace.files.qualified(folder)
    if not workspace.files.exists(f"{root}/model.npz"):
        raise InputError(f"{folder} is not an anomaly model. Give the restricted/anomaly_model of a run.")
    model = Model.from_bytes(workspace.files.read(f"{root}/model.npz"), str(folder))
    if "method" in settings.anomalies.model_fields_set and model.paper != (settings.anomalies.method == "paper"):
        raise InputError(f"The model in {folder} was not made with anomalies.method={settings.anomalies.method}.")
    if (model.zone, model.key) != (zone or model.zone, key or ""):
        what = f"the time zone {model.zone}" if model.key == (key or "") else "another pseudonym key, or none"
        raise InputError(f"The model in {folder} was made with {what}.")
    return model.restarted(), workspace.spark.read.schema(MEMORY_SCHEMA).parquet(literal(f"{root}/users"))


def _by_day(outliers: DataFrame, found: Anomalies, histories: Histories) -> pl.DataFrame:
    counts = outliers.groupBy("kind", "day").agg(
        F.count("*").alias("flags"), F.count_distinct("user").alias(SUBSCRIBERS)
    )
    kinds = [*found.densities["kind"].unique(maintain_order=True), *[SHIFT] * (not found.model.paper)]
    every = pl.DataFrame({"kind": kinds}, {"kind": pl.String}).join(pl.DataFrame({"day": histories.days}), how="cross")
    table = every.join(pl.DataFrame(counts.toArrow()), on=["kind", "day"], how="left").fill_null(0).sort("kind", "day")
    return mark_unusual(table, histories.calendar)


def _public(found: Anomalies, by_day: pl.DataFrame) -> dict[str, Figures]:
    shapes = found.patterns.with_columns(
        feature=pl.Series([FEATURES[kind] for kind in found.patterns["kind"]], dtype=pl.List(pl.String)),
        mean="means",
    ).explode("feature", "mean")
    share = {"share": pl.col("size") / pl.col("size").sum().over("kind")}
    return {
        "flags_by_day": Figures(by_day, ("kind", "day"), resting_on("flags"), resting_on("unusual")),
        "densities": Figures(found.densities, ("kind", "day", "density"), resting_on("rows"), resting_on("threshold")),
        "patterns": Figures(
            found.patterns, ("kind", "cluster"), resting_on("size"), resting_on("rule", "tiny_and_distant"), share
        ),
        "pattern_shapes": Figures(shapes, ("kind", "cluster", "feature"), values=resting_on("mean"), digits=2),
    }


def _summary(patterns: pl.DataFrame, by_day: pl.DataFrame) -> Iterator[str]:
    flags = dict(by_day.group_by("kind").agg(pl.sum("flags")).iter_rows())
    yield (
        "Flags: "
        + (", ".join(f"{flags[kind]:,} {name}" for kind, name in _NAMES.items() if kind in flags) or "none")
        + "."
    )
    if len(days := by_day.filter("unusual")["day"].unique().sort()):
        more = f" and {len(days) - _LISTED:,} more" if len(days) > _LISTED else ""
        yield f"Days with unusually many flags: {', '.join(map(str, days[:_LISTED]))}{more}."
    if counts := patterns["kind"].value_counts().sort("kind").rows():
        yield "Calling patterns: " + ", ".join(f"{count} of {_NAMES[kind]}" for kind, count in counts) + "."
    for kind, size, rule in patterns.filter("tiny_and_distant").select("kind", "size", "rule").iter_rows():
        yield f"A tiny, distant pattern of {size:,} {_NAMES[kind]}: {rule}."
