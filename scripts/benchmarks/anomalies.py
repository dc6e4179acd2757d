"""Plants SIM boxes, robocallers and swaps in a fresh simulated country, and counts what each detector flags."""

import secrets
import tempfile
from pathlib import Path

import polars as pl
from _shared import command, simulate

with tempfile.TemporaryDirectory() as scratch:
    folder, seed = Path(scratch), secrets.randbelow(10**6)
    events, cells, _, _, *zone = simulate(folder, users=20_000, anomaly_share=0.015, seed=seed)
    command("ingest", events, cells, *zone, "--out", folder / "out")
    command("anomalies", "--out", folder / "out")
    flags, densities = (
        pl.read_parquet(folder / "out" / "restricted" / name / "*.parquet") for name in ("outliers", "densities")
    )
    planted = (
        pl.read_parquet(folder / "truth" / "planted" / "*.parquet").rename({"kind": "scheme"}).with_row_index("case")
    )
numbers = planted.unpivot(["user", "new_user"], index=["case", "scheme", "since"]).drop_nulls("value")
hits = numbers.join(flags, left_on="value", right_on="user").filter(pl.col("day") >= pl.col("since"))
normal = flags.filter(~pl.col("user").is_in(numbers["value"].implode()))
print(f"seed {seed}, planted: {dict(planted['scheme'].value_counts().sort('scheme').rows())}")
for kind in ("shift", "call", "day_1h", "day_6h"):
    found = (
        planted.group_by("scheme")
        .agg(pl.col("case").is_in(hits.filter(kind=kind)["case"].implode()).mean())
        .sort("scheme")
    )
    # The planted rows are a few in a hundred of the other kinds' rows, and are not taken out.
    rows = (20_000 - planted.height) * 28 if kind == "shift" else densities.filter(kind=kind)["rows"].sum()
    recall = ", ".join(f"{scheme} {share:.0%}" for scheme, share in found.rows())
    print(f"{kind}: finds {recall}; flags {normal.filter(kind=kind).height / rows:.2%} of normal rows")
off = normal.filter(pl.col("day").dt.weekday() > 5, kind="shift").height / (20_000 - planted.height) / 8
print(f"shift on weekends: {off:.2%}")
