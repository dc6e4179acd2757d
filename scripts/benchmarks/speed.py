"""Times the main job on fresh simulated data, beside a plain Spark job that only regroups the same CSV."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
from pyspark.sql import SparkSession

from cellpulse import api
from cellpulse.simulate.calls import EVENT_SCHEMA

ZONE = "Europe/Lisbon"
# Four weeks that span two of the store's months and a clock change.
START = "2024-03-18"


def timed(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "cellpulse", *map(str, arguments)], check=True)


def plain_spark(spark: SparkSession, events: Path, out: Path) -> None:
    rows = spark.read.csv(str(events), EVENT_SCHEMA.replace("time string", "time timestamp"), header=True)
    rows.repartition("user").write.mode("overwrite").parquet(str(out))


@click.command(help=__doc__)
@click.option("--users", default=100_000, show_default=True)
@click.option("--masts", default=3_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(users: int, masts: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        events, cells = folder / "events", folder / "cells.csv"
        simulation = ["--set", f"simulate.start={START}", "--set", "simulate.events_per_day=7.4"]
        command("simulate", "--users", users, "--masts", masts, "--seed", seed, *simulation, "--out", folder)
        cold = timed(command, "run", "--events", events, "--cells", cells, "--timezone", ZONE, "--out", folder / "cold")
        spark = api.start_spark(folder / "spark.log")
        settings = api.load_settings(overrides={"calendar.timezone": ZONE})
        # The first round warms the session up; the second is reported.
        for name in ("first", "second"):
            workspace = api.Workspace(spark, folder / name)
            plain = timed(plain_spark, spark, events, folder / "plain")
            ingest = timed(api.ingest, workspace, settings, [events], [cells])
            paper = timed(api.places, workspace, api.load_settings(overrides={"places.method": "paper"}))
            places = timed(api.places, workspace, settings)
        stored = sum(row.events for row in workspace.table("quality").collect())
        size = sum(file.stat().st_size for file in events.iterdir())
        print(f"\n{stored:,} events ({size / 1e9:.1f} GB of CSV), {users:,} users, {masts:,} masts")
        print(f"cellpulse run, from a cold start  {cold:6.1f} s")
        print(f"plain Spark, warm                 {plain:6.1f} s")
        print(f"ingest, warm                      {ingest:6.1f} s  ({ingest / plain:.2f} x plain Spark)")
        print(f"places, warm                      {places:6.1f} s")
        print(f"places by the paper's method, warm {paper:5.1f} s")
        spark.stop()


if __name__ == "__main__":
    main()
