"""Times every step on fresh simulated data, beside plain Spark, fastmob and a per-user Nelder-Mead."""

import secrets
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import polars as pl
from _shared import ZONE, command, peer, simulate, timed
from pyspark import cloudpickle
from pyspark.sql import functions as F

import oracles
from cellpulse import api
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii
from cellpulse.simulate.calls import EVENT_SCHEMA

# Four weeks that span two of the store's months and a clock change.
START = "2024-03-18"
SHARED_MEASURES = {
    "gyration_km": "radius_of_gyration",
    "path_length_km": "distance_straight_line",
    "mast_count": "number_of_locations",
    "mast_entropy_bits": "uncorrelated_entropy",
}


def settings(**overrides):
    return api.load_settings(
        overrides={"calendar.timezone": ZONE} | {k.replace("__", "."): v for k, v in overrides.items()}
    )


def plain_spark(spark, folder):
    rows = spark.read.csv(str(folder / "events"), EVENT_SCHEMA.replace("time string", "time timestamp"), header=True)
    rows.repartition("user").write.mode("overwrite").parquet(str(folder / "plain"))


def each_step(workspace, folder):
    usual = settings()
    return {
        "plain Spark": timed(plain_spark, workspace.spark, folder),
        "ingest": timed(api.ingest, workspace, usual, folder / "events", folder / "cells.csv"),
        **{step.__name__: timed(step, workspace, usual) for step in (api.features, api.segments, api.places)},
        "zones": timed(api.zones, workspace, usual, folder / "zones.geojson"),
        "areas": timed(api.areas, workspace, usual, folder / "pois.csv"),
        **{step.__name__: timed(step, workspace, usual) for step in (api.anomalies, api.report)},
    }


def without_call_ids(spark, folder):
    workspace, ignored = api.Workspace(spark, folder / "unlinked"), settings(events__columns__call_id="")
    api.ingest(workspace, ignored, folder / "events", folder / "cells.csv")
    return workspace


def fastmob(workspace, folder):
    """Its seconds, once its measures have been found to agree with ours."""
    events = api.flat_events(api.open_histories(workspace, settings()))
    columns = (
        F.col("user").cast("long").alias("uid"),
        F.col("local_time").alias("datetime"),
        "lat",
        F.col("lon").alias("lng"),
    )
    events.select(*columns).write.parquet(str(folder / "flat"))
    pl.read_parquet(folder / "flat" / "*.parquet").sort("uid", maintain_order=True).write_parquet(
        folder / "sorted.parquet"
    )
    api.features(workspace, settings(features__smoothing_min=0))
    seconds = peer("mobility.py", folder / "sorted.parquet", folder / "theirs.parquet")
    ours = pl.DataFrame(workspace.table("features").toArrow()).with_columns(uid=pl.col("user").cast(int))
    both = ours.join(pl.read_parquet(folder / "theirs.parquet"), on="uid")
    for name, theirs in SHARED_MEASURES.items():
        # fastmob's Earth is a sphere.
        agree = np.isclose(both[name], both[theirs], rtol=0.01, atol=1e-6).mean()
        print(f"{name} is within 1% of fastmob's for {agree:.2%} of {both.height:,} users")
        assert agree > 0.99
    return seconds


def nelder_mead_rate(workspace):
    """Places a second, by a pandas function for each user of a sample."""
    histories = api.open_histories(workspace, settings(analysis__sample=2000 / workspace.table("features").count()))
    xy = histories.masts.xy
    discs = oracles.discs(xy, 2 * delaunay_radii(xy, delaunay_edges(xy, 4)))
    mast = dict(zip(histories.antennas.table["cell"], histories.masts.of_antenna, strict=True))

    def place(events: pd.DataFrame) -> pd.DataFrame:
        left, found = Counter(events["cell"].map(mast)), []
        while left:
            disc = set(discs[left.most_common(1)[0][0]])
            counts = {one: left.pop(one) for one in list(left) if one in disc}
            if sum(counts.values()) < 0.05 * len(events):
                break
            found.append(oracles.nelder_mead(counts, xy, discs))
        return pd.DataFrame(found, columns=["x", "y"])

    cloudpickle.register_pickle_by_value(oracles)
    events = api.flat_events(histories).select("user", "cell").repartition(4, "user").persist()
    events.count()
    places, counts = events.groupBy("user").applyInPandas(place, "x double, y double"), []
    seconds = timed(lambda: counts.append(places.count()))
    return counts[0] / seconds


@click.command(help=__doc__)
@click.option("--users", default=100_000, show_default=True)
@click.option("--masts", default=3_000, show_default=True)
@click.option("--seed", default=secrets.randbelow(10**6))
@click.option("--only-plain", type=Path, hidden=True)
def main(users, masts, seed, only_plain):
    if only_plain:
        plain_spark(api.start_spark(only_plain / "spark.log"), only_plain)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options = simulate(folder, users=users, masts=masts, seed=seed, start=START, events_per_day=7.4)
        # Kernels are compiled once after an install.
        command("demo", "--out", folder / "demo")
        cold = timed(command, "run", *options, "--out", folder / "cold")
        cold_plain = timed(partial(command, program=(sys.executable, __file__)), "--only-plain", folder)
        spark = api.start_spark(folder / "spark.log")
        first = each_step(api.Workspace(spark, folder / "first"), folder)
        workspace = api.Workspace(spark, folder / "second")
        warm = each_step(workspace, folder)
        plainer = without_call_ids(spark, folder)
        unlinked, theirs = timed(api.features, plainer, settings()), fastmob(plainer, folder)
        rate, slow_rate = workspace.table("places").count() / warm["places"], nelder_mead_rate(workspace)
        plain, events = warm["plain Spark"], sum(row.events for row in workspace.table("quality").collect())
        whole = sum(warm.values()) - plain
        print(f"\n{events:,} events, {users:,} users, {masts:,} masts, seed {seed}\n{'':12} first   warm")
        for name in warm:
            print(f"{name:12}{first[name]:6.1f} {warm[name]:6.1f} s")
        print(f"ingest: {warm['ingest'] / plain:.2f} x plain Spark")
        print(f"features: {warm['features'] / theirs:.2f} x fastmob's {theirs:.1f} s")
        print(f"features with no call ids: {unlinked:.1f} s, {unlinked / theirs:.2f} x fastmob")
        print(f"places: {rate:,.0f} a second, {rate / slow_rate:.0f} x Nelder-Mead's {slow_rate:,.0f}")
        print(f"run, warm: {whole:.0f} s, {whole / plain:.2f} x plain Spark")
        print(f"run, cold: {cold:.0f} s, {cold / cold_plain:.2f} x plain Spark's {cold_plain:.0f} s")
        spark.stop()


if __name__ == "__main__":
    main()
