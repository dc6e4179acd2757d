"""river's online anomaly detector on saved points. Prints its rows a second."""

import sys
import time

import polars as pl
from river.anomaly import HalfSpaceTrees

rows = pl.read_parquet(sys.argv[1]).to_dicts()
detector, started = HalfSpaceTrees(), time.perf_counter()
for row in rows:
    detector.score_one(row)
    detector.learn_one(row)
print(len(rows) / (time.perf_counter() - started))
