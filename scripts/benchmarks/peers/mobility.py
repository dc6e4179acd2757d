"""fastmob's six measures from Parquet sorted by user. Prints the best of three times, and saves the measures."""

import sys
import time

import fastmob
import polars as pl

NAMES = (
    "radius_of_gyration",
    "distance_straight_line",
    "number_of_locations",
    "maximum_distance",
    "uncorrelated_entropy",
)
seconds = []
for _ in range(3):
    started = time.perf_counter()
    events = pl.read_parquet(sys.argv[1])
    results = [getattr(fastmob, name)(events) for name in (*NAMES, "home_location")]
    seconds.append(time.perf_counter() - started)
pl.concat(results[:-1], how="align").write_parquet(sys.argv[2])
print(min(seconds))
