"""How time grows: a night's ingest with the stored history, or a whole run with the events."""

import shutil
import tempfile
from datetime import date, timedelta
from pathlib import Path

import click
import numpy as np
import polars as pl
from _shared import ZONE, command, simulate, timed, with_peak_memory

from cellpulse import api

USERS, EVENTS_A_DAY = 8_000, 50_000


def history(folder):
    spark, settings = api.start_spark(folder / "spark.log"), api.load_settings(overrides={"calendar.timezone": ZONE})
    random = np.random.default_rng()

    def file(day):
        draws = {name: random.integers(USERS, size=EVENTS_A_DAY) for name in ("user", "peer")}
        seconds = (day - date(1970, 1, 1)).days * 86_400 + random.integers(86_400, size=EVENTS_A_DAY)
        pl.DataFrame({"time": seconds, "cell": draws["user"] % 3000, **draws}).write_parquet(
            path := folder / f"{day}.parquet"
        )
        return path

    files = [file(date(2024, 1, 1) + timedelta(days=number)) for number in range(366)]
    stores = {"1 month": files[-31:-5], "12 months": files[:-5]}
    times = {name: [] for name in stores}
    for name, earlier in stores.items():
        api.ingest(api.Workspace(spark, folder / name), settings, earlier)
    for night in files[-5:]:
        for name in stores:
            times[name].append(timed(api.ingest, api.Workspace(spark, folder / name), settings, night))
    short, long = (np.median(own) for own in times.values())
    print(f"One more day, median of 5: {short:.2f} s into 1 month, {long:.2f} s into 12 ({long / short:.2f} x)")


def events(folder, times):
    for factor in (1, times):
        own = folder / str(factor)
        options = simulate(own, users=100_000 * factor, masts=3000, start="2024-03-18", events_per_day=7.4)
        seconds, memory = with_peak_memory(command, "run", *options, "--out", own / "out")
        print(
            f"{100_000 * factor:,} users: {seconds:.0f} s, at most",
            *(f"{gb:.1f} GB {kind}" for kind, gb in memory.items()),
        )
        ends = sorted((file.stat().st_mtime, file.stem) for file in own.glob("out/restricted/_steps/*.json"))
        print(", ".join(f"{name} by {seconds - ends[-1][0] + end:.0f} s" for end, name in ends), flush=True)
        shutil.rmtree(own)


@click.command(help=__doc__)
@click.option("--times", type=int, help="Run on this many times 20 million events, in place of timing a night.")
def main(times):
    with tempfile.TemporaryDirectory() as scratch:
        if times:
            events(Path(scratch), times)
        else:
            history(Path(scratch))


if __name__ == "__main__":
    main()
