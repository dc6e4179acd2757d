"""Stored events as a plain table, a row per event."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.network.antennas import NOWHERE
from cellpulse.store.cell_keys import split_keys
from cellpulse.store.histories import Histories, Who
from cellpulse.store.packing import INCOMING, NO_CELL, OUTGOING, TEXTS
from cellpulse.store.users import Users

_SCHEMA = (
    "user string, time long, local_time long, cell string, lat double, lon double, direction string, "
    "peer string, peer_cell string, duration float, type string, call_id string, inferred boolean"
)


def flat_events(histories: Histories, who: Who = "subscribers") -> DataFrame:
    """A row per event, with the position of its cell on that date, and its `local_time`."""
    cells = split_keys(histories.cell_keys, histories.grid_m)["cell"]
    kernel = _Flatten(cells, histories.antennas.table.select("lat", "lon"))
    events = histories.map_users(kernel, _SCHEMA, ("peer_cell", "direction", "inferred", "duration", *TEXTS), who)
    local = F.timestamp_add("MILLISECOND", F.col("local_time"), F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'"))
    return events.withColumns({"time": F.timestamp_millis("time"), "local_time": local})


@dataclass(frozen=True)
class _Flatten:
    cells: pl.Series
    positions: pl.DataFrame

    def __call__(self, users: Users) -> pd.DataFrame:
        ways = {OUTGOING: "out", INCOMING: "in"}
        events = pl.DataFrame({name: users[name] for name in ("time", "duration", "inferred", *TEXTS)}).with_columns(
            *self.positions.select(pl.all().gather(pl.Series(users["antenna"]).replace(NOWHERE, None))),
            *(self.cells.gather(pl.Series(users[n]).replace(NO_CELL, None)).alias(n) for n in ("cell", "peer_cell")),
            local_time=users["wall"],
            direction=pl.Series(users["direction"]).replace_strict(ways, default=None, return_dtype=pl.String),
        )
        return events.to_pandas().assign(user=np.repeat(users.ids, users.sizes))
