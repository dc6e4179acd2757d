"""Scores the default method, the paper's and the usual rule: on simulated truth, or on a file of labels."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import polars as pl
import pyproj
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F
from scipy.spatial import KDTree

from cellpulse import api
from cellpulse.network.projection import Projection

# The method assumes a path-loss exponent of 3.5, and noise like 3 dB of shadowing.
NETWORKS = {
    "as assumed": {},
    "dense, steep": {"km2_per_mast": 6, "path_loss_exponent": 4.1, "shadowing_db": 4.5, "power_db": 1, "beamwidth": 80},
    "sparse, shallow": {"km2_per_mast": 40, "path_loss_exponent": 3.0, "shadowing_db": 2, "power_db": 4},
    "quiet users": {"km2_per_mast": 12, "path_loss_exponent": 3.8, "shadowing_db": 4, "events_per_day": 2},
}
NEAR_M = 1000
COLUMNS = ("user", "label", "lat", "lon", "radius_m")


def usual_rule(histories: api.Histories) -> pl.DataFrame:
    """The commonest mast from 20:00 to 07:00; and the commonest in office hours, if it is another."""
    hour, weekday = F.hour("local_time"), F.weekday("local_time")
    label = F.when((hour >= 20) | (hour < 7), "home").when((weekday < 5) & hour.between(9, 16), "work")
    events = api.flat_events(histories, "people").select("user", label.alias("label"), "lat", "lon").dropna()
    order = Window.partitionBy("user", "label").orderBy(F.desc("count"), "lat", "lon")
    top = events.groupBy(*events.columns).count().withColumn("rank", F.row_number().over(order)).where("rank = 1")
    places = pl.DataFrame(top.toArrow()).sort("label").unique(["user", "lat", "lon"], keep="first")
    return places.with_columns(radius_m=pl.lit(None, pl.Float64)).select(COLUMNS)


def methods(workspace: api.Workspace) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each user's top-ranked home and workplace, by each method."""
    yield "usual rule", usual_rule(api.open_histories(workspace, api.Settings()))
    for name, method in (("paper", "paper"), ("default", api.Settings().places.method)):
        found = api.find_places(api.open_histories(workspace, api.load_settings(overrides={"places.method": method})))
        places = pl.DataFrame(found.places.toArrow()).sort("rank").unique(["user", "label"], keep="first")
        found.release()
        yield name, places.select(COLUMNS)


def metres(lat: pl.Series, lon: pl.Series, other_lat: pl.Series, other_lon: pl.Series) -> np.ndarray:
    """NaN where either position is missing."""
    return pyproj.Geod(ellps="WGS84").inv(*(part.to_numpy() for part in (lon, lat, other_lon, other_lat)))[2]


def against_truth(places: pl.DataFrame, truth: pl.DataFrame) -> dict[str, float]:
    given, error = {}, {}
    for label in ("home", "work"):
        given[label] = truth.join(places.filter(label=label), on="user", how="left", maintain_order="left")
        error[label] = metres(*given[label].select("lat", "lon", f"{label}_lat", f"{label}_lon"))
    commuter = metres(*truth.select("home_lat", "home_lon", "work_lat", "work_lon")) >= NEAR_M
    slack = np.concatenate([given[label]["radius_m"].to_numpy() - error[label] for label in given])
    homes = given["home"].drop_nulls(["lat", "moved_on"])
    to_new, to_old = (
        metres(*homes.select("lat", "lon", f"{which}_lat", f"{which}_lon")) for which in ("home", "former_home")
    )
    return {
        "followed": np.mean(to_new < to_old),
        "home": given["home"]["lat"].is_not_null().mean(),
        "error": np.nanmedian(error["home"]),
        "missed": 1 - ((error["home"] <= NEAR_M) & (error["work"] <= NEAR_M))[commuter].mean(),
        "invented": given["work"].filter(pl.col("work_lat").is_null())["lat"].is_not_null().mean(),
        "held": np.mean(slack[~np.isnan(slack)] >= 0) if places["radius_m"].count() else np.nan,
    }


def simulated(spark: SparkSession, folder: Path, seed: int) -> None:
    measures = "Given a home | Median home error | Commuters missed | Jobless given work | Moves followed | In radius"
    print(f"| Network | Method | {measures} |\n" + "|---" * 8 + "|")
    for number, (network, physics) in enumerate(NETWORKS.items()):
        wanted = physics | {"users": 10_000, "masts": 1000, "seed": seed + number}
        overrides = {f"simulate.{name}": value for name, value in wanted.items()}
        settings = api.load_settings(overrides=overrides | {"calendar.timezone": "Europe/Lisbon"})
        country, workspace = api.Workspace(spark, folder / f"in{number}"), api.Workspace(spark, folder / f"out{number}")
        api.simulate(country, settings)
        events, cells = f"{country}/events", f"{country}/cells.csv"
        per_user = pl.read_csv(f"{events}/*.csv", infer_schema=False)["user"].value_counts()
        active = per_user.filter(pl.col("count") >= settings.simulate.days)
        truth = pl.read_parquet(f"{country}/truth/people/*.parquet").join(active, on="user", how="semi")
        api.ingest(workspace, settings, events, cells)
        scores = {name: against_truth(places, truth) for name, places in methods(workspace)}
        api.ingest(workspace, api.load_settings(overrides={"cells.columns.azimuth": ""}), cells=cells)
        scores["default, no azimuths"] = against_truth(dict(methods(workspace))["default"], truth)
        for name, score in scores.items():
            error, missed = (score[measure] / scores["usual rule"][measure] for measure in ("error", "missed"))
            held = "" if np.isnan(score["held"]) else f"{score['held']:.0%}"
            print(
                f"| {network if name == 'usual rule' else ''} | {name} | {score['home']:.1%} "
                f"| {score['error']:,.0f} m ({error:.2f}) | {score['missed']:.0%} ({missed:.2f}) "
                f"| {score['invented']:.1%} | {score['followed']:.0%} | {held} |",
                flush=True,
            )


def labelled(workspace: api.Workspace, labels: pl.DataFrame) -> None:
    """A place is right if the mast nearest to it is that of a cell with the same label for the user."""
    cells = api.open_histories(workspace, api.Settings()).cell_table
    sites = cells.select("lat", "lon").unique().with_row_index("site")
    labels = labels.join(cells.join(sites, on=["lat", "lon"]), on="cell")
    projection = Projection.centred_on(sites["lat"].to_numpy(), sites["lon"].to_numpy())
    tree = KDTree(projection.to_metres(sites["lat"].to_numpy(), sites["lon"].to_numpy()))
    homes, jobs = (labels.filter(label=label)["user"].n_unique() for label in ("home", "work"))
    print("| Method | Home right | Work precision | Work recall | Work F1 |\n" + "|---" * 5 + "|")
    for name, places in methods(workspace):
        nearest = tree.query(projection.to_metres(places["lat"].to_numpy(), places["lon"].to_numpy()))[1]
        places = places.with_columns(site=pl.Series(nearest, dtype=pl.UInt32)).join(labels, on="user", how="semi")
        right = places.join(labels, on=["user", "label", "site"], how="semi")
        home, work, given = (
            len(table.filter(label=label)) for table, label in ((right, "home"), (right, "work"), (places, "work"))
        )
        figures = f"{work / max(given, 1):.2f} | {work / max(jobs, 1):.2f} | {2 * work / max(given + jobs, 1):.2f}"
        print(f"| {name} | {home / homes:.1%} | {figures} |")


@click.command(help=__doc__)
@click.option("--labels", help="A CSV of user, cell and label (home or work). Needs --events and --cells.")
@click.option("--events")
@click.option("--cells")
@click.option("--timezone", default="UTC", show_default=True)
@click.option("--seed", default=200, show_default=True)
def main(labels: str | None, events: str | None, cells: str | None, timezone: str, seed: int) -> None:
    if labels and not (events and cells):
        raise click.UsageError("--labels needs --events and --cells.")
    with tempfile.TemporaryDirectory() as scratch:
        spark = api.start_spark(Path(scratch, "spark.log"))
        if labels:
            workspace = api.Workspace(spark, Path(scratch, "out"))
            api.ingest(workspace, api.load_settings(overrides={"calendar.timezone": timezone}), events, cells)
            labelled(workspace, pl.read_csv(labels, infer_schema=False))
        else:
            simulated(spark, Path(scratch), seed)
        spark.stop()


if __name__ == "__main__":
    main()
