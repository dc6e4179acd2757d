"""The 50 features of a batch of users (the paper's section 2.2), and their smoothed tracks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cellpulse.behaviour.catalogue import COUNTS, FEATURES, WAYS
from cellpulse.behaviour.hull import diameters
from cellpulse.behaviour.measures import ALL, directed_moments, moments, reaches, steps, variety
from cellpulse.behaviour.smoothing import smooth
from cellpulse.clock import HOUR_MS, WEEK_HOURS, Calendar, hour_of_week, within_hours
from cellpulse.kernels import Array, offsets_of
from cellpulse.network.antennas import NOWHERE, Antennas
from cellpulse.network.masts import Masts
from cellpulse.settings import FeatureSettings
from cellpulse.store.packing import INCOMING, OUTGOING
from cellpulse.store.users import Users

FIELDS = ("direction", "duration", "peer_key", "peer_cell")
FEATURE_SCHEMA = ", ".join(
    [
        "user string",
        *(f"{name} {'long' if name in COUNTS else 'double'}" for name in FEATURES),
        "lat double, lon double, machine_like boolean",
    ]
)
TRACK_SCHEMA = "user string, time long, lat double, lon double, mast string"
Columns = Iterator[tuple[str, Array]]


class Track(NamedTuple):
    """Located events, grouped by user, with their smoothed positions in km."""

    offsets: Array
    time: Array
    mast: Array
    x: Array
    y: Array


@dataclass(frozen=True)
class Describer:
    antennas: Antennas
    masts: Masts
    calendar: Calendar
    settings: FeatureSettings
    machine_events_per_day: float

    def features(self, users: Users) -> pd.DataFrame:
        users = users.only(users.sizes >= self.settings.min_events)
        if not len(users):
            return pd.DataFrame()
        # The last row stands for no position.
        xy = np.vstack([self.masts.xy / 1000, [np.nan, np.nan]])
        mast = self._mast(users["antenna"])
        columns = dict(_calls(users)) | dict(self._habits(users)) | dict(_masts(users, mast, xy))
        columns |= dict(_other_party(users, mast, self._peer_mast(users), xy))
        columns |= dict(_movement(self._track(users, mast)))
        lat, lon = self.masts.projection.to_degrees(1000 * np.column_stack([columns[f"{a}_mean_km"] for a in "xy"]))
        table = {name: pd.array(columns[name], "Int64") if name in COUNTS else columns[name] for name in FEATURES}
        machine_like = users.machine_like(self.machine_events_per_day)
        return pd.DataFrame({"user": users.ids, **table, "lat": lat, "lon": lon, "machine_like": machine_like})

    def tracks(self, users: Users) -> pd.DataFrame:
        track = self._track(users, self._mast(users["antenna"]))
        lat, lon = self.masts.projection.to_degrees(1000 * np.column_stack([track.x, track.y]))
        user, mast = np.repeat(users.ids, np.diff(track.offsets)), self.masts.names.gather(track.mast).to_numpy()
        return pd.DataFrame({"user": user, "time": track.time, "lat": lat, "lon": lon, "mast": mast})

    def _mast(self, antenna: Array) -> Array:
        return np.append(self.masts.of_antenna, np.int32(NOWHERE)).take(antenna)

    def _peer_mast(self, users: Users) -> Array:
        return self._mast(self.antennas.locate(users["peer_cell"], users["time"]))

    def _track(self, users: Users, mast: Array) -> Track:
        offsets, time, located = users.offsets, users["time"], mast != NOWHERE
        if not located.all():
            offsets, time, mast = offsets_of(users.count(located)), time[located], mast[located]
        x, y = ((axis / 1000).take(mast) for axis in self.masts.xy.T)
        return Track(offsets, time, mast, *smooth(time, x, y, offsets, round(self.settings.smoothing_min * 60_000)))

    def _habits(self, users: Users) -> Columns:
        day, hour = np.divmod(np.arange(WEEK_HOURS), 24)
        hours = hour_of_week(users["wall"])
        yield "night_share", users.count(within_hours(hour, self.settings.night_hours).take(hours)) / users.sizes
        yield "weekend_share", users.count(self.calendar.is_weekend(day).take(hours)) / users.sizes
        yield "active_days", users.count(users.first_of_day())
        gaps = np.diff(users["time"], prepend=0) / HOUR_MS
        gaps[users.offsets[:-1]] = np.nan
        yield from zip(("gap_mean_h", "gap_std_h"), moments(gaps, users.offsets)[1:], strict=True)


def _each_way(pattern: str, rows: Array) -> Columns:
    return zip(map(pattern.format, WAYS), rows, strict=True)


def _calls(users: Users) -> Columns:
    direction = users["direction"]
    incoming, outgoing = users.count(direction == INCOMING), users.count(direction == OUTGOING)
    directed = np.where(incoming + outgoing > 0, 1, np.nan)
    yield from _each_way("events{}", np.array([users.sizes, incoming * directed, outgoing * directed]))
    contacts = variety(users["peer_key"], direction, users.offsets)
    yield from _each_way("contacts{}", contacts.distinct)
    yield "contact_entropy_bits", contacts.entropy_bits
    mean, deviation = directed_moments(users["duration"].astype(np.float64), direction, users.offsets)
    yield from _each_way("duration{}_mean_s", mean)
    yield from _each_way("duration{}_std_s", deviation)


def _masts(users: Users, mast: Array, xy: Array) -> Columns:
    # One more, so that no position becomes no key.
    used = variety((mast + 1).astype(np.uint64), users["direction"], users.offsets)
    yield "mast_count", used.distinct[ALL]
    yield "mast_entropy_bits", used.entropy_bits
    for rank, (top, share) in enumerate(zip(used.top.astype(np.int64) - 1, used.top_share, strict=True), 1):
        yield from ((f"mast{rank}_x_km", xy[top, 0]), (f"mast{rank}_y_km", xy[top, 1]), (f"mast{rank}_share", share))


def _other_party(users: Users, mast: Array, peer_mast: Array, xy: Array) -> Columns:
    known = peer_mast != NOWHERE
    events, offsets = np.flatnonzero(known), offsets_of(users.count(known))
    direction = users["direction"].take(events)
    (mean, deviation), (east, _), (north, _) = (
        directed_moments(values, direction, offsets)
        for values in reaches(mast.take(events), peer_mast.take(events), xy)
    )
    yield from _each_way("distance{}_mean_km", mean)
    yield from _each_way("distance{}_std_km", deviation)
    yield from _each_way("direction{}_east", east)
    yield from _each_way("direction{}_north", north)
    yield from _each_way("direction{}_spread", np.maximum(1 - np.hypot(east, north), 0))


def _movement(track: Track) -> Columns:
    (_, x_mean, x_std), (_, y_mean, y_std) = moments(track.x, track.offsets), moments(track.y, track.offsets)
    yield from {"x_mean_km": x_mean, "y_mean_km": y_mean, "x_std_km": x_std, "y_std_km": y_std}.items()
    yield "gyration_km", np.hypot(x_std, y_std)
    yield "hull_diameter_km", diameters(track.x, track.y, track.offsets)
    path, mean, deviation = moments(steps(track.x, track.y, track.offsets), track.offsets)
    yield "path_length_km", np.where(np.diff(track.offsets) == 1, 0, path)
    yield from (("step_mean_km", mean), ("step_std_km", deviation))
