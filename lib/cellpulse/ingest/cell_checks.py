"""The row checks for cell tables, and how a new table joins the earlier ones."""

import polars as pl

from cellpulse.ingest import values
from cellpulse.ingest.checked import Findings
from cellpulse.ingest.doubts import DATE_ORDER
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.times import read_times
from cellpulse.network.antennas import CELL_TABLE

_KEY = ("cell", "valid_from")
# About 50 m. Rows of one cell that differ by less are one position, rounded or surveyed differently.
_SAME_PLACE_DEGREES = 0.0005


def check_cells(batch: Batch, zone: str) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The rows that pass, with their `file` and `raw` text, and the records of what was found."""
    layout, findings = batch.layout, Findings(batch)
    given = values.id_text(batch["cell"])
    columns = {"cell": values.sound_id(given)}
    findings.reject("no cell id", given.is_null())
    findings.reject("damaged cell id", columns["cell"].is_null())
    lat, lon = values.text(batch["lat"]), values.text(batch["lon"])
    columns["lat"], columns["lon"] = values.coordinates(lat, lon)
    findings.reject("no position", lat.is_null() | lon.is_null())
    findings.reject("unreadable position", values.number(lat).is_null() | values.number(lon).is_null())
    findings.reject("impossible position", columns["lat"].is_null())
    for name, low in (("azimuth", -180), ("beamwidth", 1)):
        angle = values.text(batch[name])
        columns[name] = findings.compare(name, angle, values.within(values.number(angle), low, 360))
    rules = layout.time_rules(zone)
    for name in ("valid_from", "valid_to"):
        times = read_times(batch[name], rules, end_of_day=name == "valid_to")
        findings.vote(DATE_ORDER, batch[name], times["vote"])
        findings.reject(f"unreadable {name}", times["instant"].is_null() & values.text(batch[name]).is_not_null())
        columns[name] = times["instant"]
    findings.reject("valid_to before valid_from", columns["valid_to"] < columns["valid_from"])
    kept, found = findings.close()
    rows = kept.arg_true()
    cells = pl.DataFrame(columns).with_columns(pl.col("azimuth") % 360).cast(CELL_TABLE)[rows]
    return cells.with_columns(file=batch.files(rows), raw=batch.raw(rows)), found


def split_conflicts(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each cell and start of validity, and the rows that put such a cell in different places."""
    spread = pl.max_horizontal((pl.col(name).max() - pl.col(name).min()).over(_KEY) for name in ("lat", "lon"))
    rows = rows.with_columns(conflict=spread > _SAME_PLACE_DEGREES)
    agreed = (
        pl.when(pl.col(name).drop_nulls().n_unique() == 1).then(pl.col(name).max()).alias(name)
        for name in ("azimuth", "beamwidth")
    )
    cells = (
        rows.filter(~pl.col("conflict"))
        .group_by(_KEY)
        .agg(pl.col("lat", "lon").min(), *agreed, pl.col("valid_to").max())
    )
    return cells.select(list(CELL_TABLE)), rows.filter("conflict")


def accumulate(earlier: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """A newer row replaces the earlier one for the same cell and start of validity."""
    return pl.concat([earlier, newer]).unique(_KEY, keep="last").sort(_KEY)
