"""Batches of whole users, their events as flat arrays: what every per-user kernel takes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cellpulse.clock import DAY_MS, to_wall
from cellpulse.kernels import Array, offsets_of, run_starts
from cellpulse.network.antennas import Antennas
from cellpulse.store.packing import unpack


@dataclass
class Users:
    """The events of `ids[i]` are `offsets[i]:offsets[i + 1]` of each field, in time order. Each has at least one.

    Besides the stored fields that were asked for, there are `wall` (local time) and `antenna`. A text field that
    is asked for as `peer_key`, say, comes as hashes.
    """

    ids: Array
    has_cell: Array
    offsets: Array
    fields: dict[str, Any] = field(repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def day(self) -> Array:
        return self["wall"] // DAY_MS

    def first_of_day(self) -> Array:
        """True for each user's first event of each day."""
        first = run_starts(self.day)
        first[self.offsets[:-1]] = True
        return first

    def count(self, events: Array) -> Array:
        """How many of each user's events are marked."""
        return np.add.reduceat(events, self.offsets[:-1], dtype=np.int64)

    def machine_like(self, events_per_day: float) -> Array:
        """Users who average more than this many events on the days that they are active."""
        if not (self.sizes > events_per_day).any():
            return np.zeros(len(self), bool)
        return self.sizes > events_per_day * self.count(self.first_of_day())

    def with_events(self, keep: Array) -> "Users":
        """Only these events, and the users who have any."""
        if keep.all():
            return self
        sizes = self.count(keep)
        fields = {name: v[keep] if isinstance(v, np.ndarray) else v.filter(keep) for name, v in self.fields.items()}
        return Users(self.ids[sizes > 0], self.has_cell[sizes > 0], offsets_of(sizes[sizes > 0]), fields)

    def only(self, users: Array) -> "Users":
        return self if users.all() else self.with_events(np.repeat(users, self.sizes))


def whole_users(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Recut batches so that none splits a user's rows, which must be adjacent."""
    held: list[pd.DataFrame] = []
    for rows in filter(len, batches):
        last = int(np.flatnonzero(run_starts(rows["user"].to_numpy()))[-1])
        if last or (held and held[-1]["user"].iat[-1] != rows["user"].iat[0]):
            yield pd.concat([*held, rows.iloc[:last]])
            held = []
        held.append(rows.iloc[last:])
    if held:
        yield pd.concat(held)


def unpack_users(rows: pd.DataFrame, names: Iterable[str], antennas: Antennas, zone: str) -> Users:
    """The users of these store rows, which are in order of user and time."""
    ids = rows["user"].to_numpy()
    starts = np.flatnonzero(run_starts(ids))
    fields: dict[str, Any] = {name: unpack(rows, name) for name in names}
    fields["wall"] = to_wall(fields["time"], zone)
    fields["antenna"] = antennas.locate(fields["cell"], fields["time"])
    sizes = np.add.reduceat(rows["events"].to_numpy(np.int64), starts)
    return Users(ids[starts], np.logical_or.reduceat(rows["has_cell"].to_numpy(), starts), offsets_of(sizes), fields)
