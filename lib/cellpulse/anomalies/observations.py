"""What the detectors observe: outgoing calls, and each user's days. Batch and stream both build them here."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cellpulse.arrow import plain_texts
from cellpulse.clock import DAY_MS, HOUR_MS
from cellpulse.ids import id_order
from cellpulse.kernels import Array, jit
from cellpulse.store.packing import INCOMING

CALL, DAY_1H, DAY_6H, SHIFT = "call", "day_1h", "day_6h", "shift"
SLOTS = [f"h{hour:02d}" for hour in range(24)]
# `own` counts the events that show the party to be a subscriber: those it has a record or a cell for.
DAY_COUNTS = ["outgoing", "incoming", "own"]
# Under the default method, an event with no duration, such as a text, counts in its hour as this many seconds.
UNTIMED_S = 60


@dataclass(frozen=True)
class Events:
    """Flat arrays, grouped by `user`, an index into `ids`, and in time order for each."""

    ids: pl.Series
    user: Array
    time: Array
    wall: Array
    direction: Array
    duration: Array
    own: Array
    # As the method sees the cell: the paper's number, or the default's bucket. NaN for none.
    tower: Array

    def calls(self) -> pl.DataFrame:
        """Timed events that are not incoming: `user` (the index), `time`, `day`, `hour`, `duration`, `tower`."""
        rows = np.flatnonzero((self.direction != INCOMING) & self.own & (self.duration == self.duration))
        day, since_midnight = np.divmod(self.wall.take(rows), DAY_MS)
        columns = {name: getattr(self, name).take(rows) for name in ("user", "time", "duration", "tower")}
        return pl.DataFrame(
            columns | {"day": day.astype(np.int32), "hour": (since_midnight / HOUR_MS).astype(np.float32)}
        )

    def user_days(self, untimed_s: float) -> pl.DataFrame:
        """`user` (the id), `day`, DAY_COUNTS, and the outgoing seconds in each of SLOTS."""
        hour = self.wall // HOUR_MS
        new = np.ones(len(hour), bool)
        new[1:] = (self.user[1:] != self.user[:-1]) | (hour[1:] // 24 != hour[:-1] // 24)
        first = np.flatnonzero(new)
        sums = np.zeros((len(DAY_COUNTS) + 24, len(first)), np.float32)
        _sum_days(new, hour, self.direction, self.own, self.duration, untimed_s, sums)
        keys = {"user": self.ids.gather(self.user[first]), "day": (hour[first] // 24).astype(np.int32)}
        return pl.DataFrame(keys | dict(zip(DAY_COUNTS + SLOTS, sums, strict=True)))


@jit
def _sum_days(
    new: Array, hour: Array, direction: Array, own: Array, duration: Array, untimed_s: float, sums: Array
) -> None:
    row = -1
    for event in range(len(new)):
        row += new[event]
        outgoing = direction[event] != INCOMING
        sums[0 if outgoing else 1, row] += 1
        sums[2, row] += own[event]
        seconds = untimed_s if np.isnan(duration[event]) else duration[event]
        sums[3 + hour[event] % 24, row] += seconds * (outgoing and own[event])


def ranked(users: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct ids in their order, and each item's index among them."""
    encoded = plain_texts(users).dictionary_encode()
    ids = pl.DataFrame({"user": pl.Series(encoded.dictionary, dtype=pl.String)}).with_row_index().sort(id_order("user"))
    return ids["user"], np.argsort(ids["index"].to_numpy()).astype(np.int32).take(encoded.indices.to_numpy())


def in_time_order(calls: pl.DataFrame) -> pl.DataFrame:
    """By time, then `user`, which must be an index into ids in their order, then the other fields."""
    time = calls["time"].to_numpy()
    order = np.argsort((time - time.min()) << 30 | calls["user"].to_numpy())
    ordered = calls[order]
    tied = (pl.col("time").diff() == 0) & (pl.col("user").diff() == 0)
    slots = ordered.select((tied | tied.shift(-1)).arg_true()).to_series()
    order[slots] = calls[order[slots]].with_columns(row=order[slots]).sort("time", "user", "duration", "tower")["row"]
    return calls[order] if len(slots) else ordered
