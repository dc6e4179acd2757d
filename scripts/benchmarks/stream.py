"""Times the density kernel beside river, the stream on a backlog, and how soon flags appear under a steady load."""

import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from _shared import command, peer, timed

from cellpulse.anomalies.model import Model

RATE, SECONDS, START = 20_000, 90, datetime(2024, 3, 4, 9)
random = np.random.default_rng()


def calls(count, first_second, seconds):
    """Outgoing calls in time order, in the simulator's eight columns."""
    offsets = pl.Series(np.sort(random.integers(first_second, first_second + seconds, count)) * 1000).cast(
        pl.Duration("ms")
    )
    user, peer_number = random.integers(351_910_000_000, 351_910_100_000, (2, count))
    columns = {
        "user": user,
        "time": (offsets + START).dt.to_string("%Y-%m-%d %H:%M:%S"),
        "cell": random.integers(9000, size=count),
    }
    columns |= {
        "direction": "out",
        "peer": peer_number,
        "duration": np.ceil(random.lognormal(4, 1.1, count)).astype(int),
    }
    return pl.DataFrame(columns | {"type": "call", "call_id": random.integers(2**47, size=count)})


def kernel(folder, count=5_000_000):
    columns = {
        "hour": random.uniform(0, 24, count),
        "duration": random.lognormal(4, 1.1, count),
        "tower": random.integers(9000, size=count),
    }
    rows = pl.DataFrame(columns).cast(pl.Float32)
    numbered, ids = rows.with_columns(user=0, time=0, day=0), pl.Series(["a"])
    seconds = min(timed(Model.new("robust", "UTC", None).score_calls, numbered, ids, False, 3) for _ in range(3))
    rows.head(200_000).select(pl.all() / pl.all().max()).write_parquet(folder / "points")
    print(f"kernel, with clusters and reasons: {count / seconds:,.0f} calls a second on one core")
    print(f"river's HalfSpaceTrees: {peer('online.py', folder / 'points'):,.0f}")


def backlog(folder, files=48, each=250_000):
    (folder / "backlog").mkdir()
    for number in range(files):
        calls(each, number * 3600, 3600).write_csv(folder / "backlog" / f"{number:03}.csv")
    said = []
    options = ("--events", folder / "backlog", "--timezone", "UTC", "--drain", "--out", folder / "drained")
    seconds = timed(lambda: said.append(command("stream", *options)))
    scored = int(re.search(r"([\d,]+) events", said[0])[1].replace(",", ""))
    print(f"backlog of {scored:,} calls over two days: {scored / seconds:,.0f} a second, starting Spark included")


def latency(folder):
    """A file arrives each second, and a flag's delay counts from its file's arrival."""
    inbox, out, arrived = folder / "live", folder / "flags", []
    inbox.mkdir()
    arguments = [sys.executable, "-m", "cellpulse", "stream", "--events", inbox, "--timezone", "UTC", "--out", out]
    for second in range(SECONDS):
        calls(RATE, second, 1).write_csv(folder / f"{second}.csv")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while "Scoring" not in (line := process.stderr.readline()):
            assert line, "the stream did not start"
        started, seen = time.time(), {}
        while time.time() < started + SECONDS + 10:
            if len(arrived) < min(time.time() - started, SECONDS):
                (folder / f"{len(arrived)}.csv").rename(inbox / f"{len(arrived)}.csv")
                arrived.append(time.time())
            seen = dict.fromkeys(out.glob("restricted/live_outliers/*.parquet"), time.time()) | seen
            time.sleep(0.05)
        process.send_signal(2)
    second = (pl.col("time").dt.replace_time_zone(None) - START).dt.total_seconds()
    flags = pl.concat(pl.read_parquet(file).select(second, seen=when) for file, when in seen.items())
    delay = flags["seen"].to_numpy() - np.take(arrived, flags["time"])
    middle, slow = np.quantile(delay, [0.5, 0.95])
    print(f"at {RATE:,} a second, {len(delay):,} flags: median {middle:.1f} s, 95% within {slow:.1f} s")


with tempfile.TemporaryDirectory() as scratch:
    for part in (kernel, backlog, latency):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part(Path(scratch))
