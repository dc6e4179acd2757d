"""The daily quality table: counted from the stored events, so that it follows a cell table that comes late."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
from pyspark.sql import functions as F

from cellpulse.clock import DAY_MS, Calendar, day_date, day_number, to_instant
from cellpulse.kernels import Array, owners
from cellpulse.network.antennas import NOWHERE
from cellpulse.settings import AnalysisSettings
from cellpulse.store.cell_keys import split_keys
from cellpulse.store.histories import Histories
from cellpulse.store.manifest import DayCounts, Manifest
from cellpulse.store.packing import NO_CELL
from cellpulse.store.users import Users

_SUMS = ("recorded", "events", "with_cell", "located", "parties", "parties_with_cell", "machines", "machines_with_cell")
_SCHEMA = "day int, block int, heard binary, unknown binary, " + ", ".join(f"{name} long" for name in _SUMS)
# The size of Spark's bitmaps, which count each day's distinct cells.
_BLOCK_BITS = 32_768
_NEARBY_DAYS = 28


def count_days(histories: Histories) -> dict[date, DayCounts]:
    """Counts for each day with events. Who is a subscriber or a machine is judged within each period."""
    per_period = replace(
        histories,
        rows=histories.rows.withColumn("user", F.concat_ws(" ", "period", "user")),
        settings=histories.settings.model_copy(update={"analysis": AnalysisSettings()}),
    )
    cells = split_keys(histories.cell_keys, histories.grid_m)["cell"]
    cell_of_code = (cells.rank("dense").cast(pl.Int64) - 1).fill_null(NO_CELL).to_numpy()
    antennas = per_period.antennas.table
    kernel = _CountDays(cell_of_code, antennas["cell"].count(), histories.settings.quality.machine_events_per_day)
    blocks = (
        per_period.map_users(kernel, _SCHEMA, ["inferred"], "parties")
        .groupBy("day", "block")
        .agg(
            *(F.sum(name).alias(name) for name in _SUMS),
            *(F.bitmap_count(F.bitmap_or_agg(name)).alias(name) for name in ("heard", "unknown")),
        )
    )
    counts = {}
    for row in pl.DataFrame(blocks.toArrow()).group_by("day").sum().iter_rows(named=True):
        in_service = cells_in_service(antennas, day_date(row["day"]), histories.zone)
        counts[day_date(row["day"])] = DayCounts(
            **{name: row[name] for name in _SUMS}, unknown_cells=row["unknown"], silent_cells=in_service - row["heard"]
        )
    return counts


def cells_in_service(antennas: pl.DataFrame, day: date, zone: str) -> int:
    if antennas.is_empty():
        return 0
    start, end = to_instant(pl.Series([day_number(day), day_number(day) + 1]) * DAY_MS, zone)
    return antennas.filter(pl.col("start") < end, pl.col("end") > start)["cell"].drop_nulls().n_unique()


@dataclass(frozen=True)
class _CountDays:
    cell_of_code: Array
    # The antennas before this row come from the cell table; the rest are grid points.
    table_rows: int
    machine_limit: float

    def __call__(self, users: Users) -> pd.DataFrame:
        first_day = users.day.min()
        present = np.bincount(users.day - first_day) > 0
        day, days = (np.cumsum(present) - 1)[users.day - first_day], int(present.sum())
        first = np.flatnonzero(users.first_of_day())
        party, party_day = owners(users.offsets)[first], day[first]
        has_cell, machine = users.has_cell[party], users.machine_like(self.machine_limit)[party]
        counted = {
            "recorded": day[~users["inferred"]],
            "events": day,
            "with_cell": day[np.repeat(users.has_cell, users.sizes)],
            "located": day[users["antenna"] != NOWHERE],
            "parties": party_day,
            "parties_with_cell": party_day[has_cell],
            "machines": party_day[machine],
            "machines_with_cell": party_day[machine & has_cell],
        }
        cell = np.append(self.cell_of_code, NO_CELL)[users["cell"]]
        known = (users["antenna"] != NOWHERE) & (users["antenna"] < self.table_rows)
        blocks = max(int(cell.max()), 0) // _BLOCK_BITS + 1
        table = pd.DataFrame({"day": np.repeat(np.flatnonzero(present) + first_day, blocks)})
        table["block"] = np.tile(np.arange(blocks), days)
        for name, marked in (("heard", known), ("unknown", ~known & (cell != NO_CELL))):
            bits = np.zeros((days, blocks * _BLOCK_BITS), bool)
            bits[day[marked], cell[marked]] = True
            table[name] = [row.tobytes() for row in np.packbits(bits).reshape(days * blocks, -1)]
        for name, its_days in counted.items():
            table[name] = np.bincount(its_days * blocks, minlength=days * blocks)
        return table


def quality_table(manifest: Manifest, calendar: Calendar, unusual_ratio: float) -> pl.DataFrame:
    """A row for every day from the first event to the last, days without events included."""
    by_day = manifest.days()
    numbers = np.arange(day_number(min(by_day)), day_number(max(by_day)) + 1) if by_day else np.arange(0)
    days = [day_date(number) for number in numbers.tolist()]
    counts = pl.DataFrame(
        [by_day.get(day, DayCounts()).model_dump() for day in days], dict.fromkeys(DayCounts.model_fields, pl.Int64)
    ).with_columns(
        day=pl.Series(days, dtype=pl.Date),
        rows=pl.Series([manifest.rows_by_day.get(day, 0) for day in days], dtype=pl.Int64),
    )
    usual = _usual_volume(counts["recorded"].to_numpy(), calendar.is_day_off(numbers))
    recorded, expected = pl.col("recorded"), pl.lit(pl.Series(usual, nan_to_null=True))
    # Beyond chance too: 3 events on one day and 7 on the next are no news.
    beyond_chance = (recorded.sqrt() - expected.sqrt()).abs() > 2
    ratio = recorded / expected
    subscribers = "_with_cell" if manifest.has_cells else ""
    events = pl.col("with_cell" if manifest.has_cells else "events")
    return counts.select(
        "day",
        "rows",
        repeats=pl.col("rows") - recorded,
        events=events,
        users=f"parties{subscribers}",
        located_share=(pl.col("located") / events).fill_nan(None),
        unknown_cells="unknown_cells",
        silent_cells=pl.when(pl.col("events") > 0).then("silent_cells"),
        volume_ratio=ratio,
        unusual_volume=(beyond_chance & ~ratio.is_between(1 / unusual_ratio, unusual_ratio)).fill_null(False),
        machine_users=f"machines{subscribers}",
    )


def _usual_volume(volume: Array, is_day_off: Array) -> Array:
    """The median of the other working days, or the other days off, that have events within four weeks."""
    usual = np.full(len(volume), np.nan)
    for day in range(len(volume)):
        near = np.arange(max(day - _NEARBY_DAYS, 0), min(day + _NEARBY_DAYS + 1, len(volume)))
        alike = near[(near != day) & (is_day_off[near] == is_day_off[day]) & (volume[near] > 0)]
        if len(alike) >= 2:
            usual[day] = np.median(volume[alike])
    return usual
