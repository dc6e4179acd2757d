"""The places that a method finds in a batch of users, and their rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from cellpulse.clock import WEEK_HOURS, hour_of_week
from cellpulse.kernels import Array
from cellpulse.network.masts import Masts
from cellpulse.store.users import Users

HOME, WORK, OTHER = "home", "work", "other"
NO_PLACE = -1
# `pattern` holds the place's events in each of the week's 168 hours, as little-endian int32.
FOUND_SCHEMA = (
    "user string, number int, lat double, lon double, radius_m double, events long, share double, "
    "label string, confidence double, mast string, centroid_offset_m double, pattern binary"
)


@dataclass(frozen=True)
class Found:
    """Places, grouped by user. `of_event` gives the place of each of `users`' events, or NO_PLACE."""

    users: Users
    of_event: Array
    user: Array
    main_mast: Array
    xy: Array
    radius_m: Array
    centroid: Array
    # Without labels of the method's own, a place takes the name of its cluster.
    label: Array | None = None
    confidence: Array | None = None


class Method(Protocol):
    def find(self, users: Users) -> Found: ...


@dataclass(frozen=True)
class PlaceRows:
    """The pandas UDF's kernel: a row for each place that the method finds."""

    method: Method
    masts: Masts

    def __call__(self, users: Users) -> pd.DataFrame:
        found = self.method.find(users)
        users, at_place = found.users, found.of_event != NO_PLACE
        slots = found.of_event[at_place].astype(np.int64) * WEEK_HOURS + hour_of_week(users["wall"][at_place])
        patterns = np.bincount(slots, minlength=len(found.user) * WEEK_HOURS).astype("<i4").reshape(-1, WEEK_HOURS)
        events = patterns.sum(axis=1)
        lat, lon = self.masts.projection.to_degrees(found.xy)
        return pd.DataFrame(
            {
                "user": users.ids[found.user],
                "number": np.arange(len(found.user)) - np.searchsorted(found.user, found.user),
                "lat": lat,
                "lon": lon,
                "radius_m": found.radius_m,
                "events": events,
                "share": events / users.sizes[found.user],
                "label": found.label,
                "confidence": found.confidence,
                "mast": self.masts.names.gather(found.main_mast).to_numpy(),
                "centroid_offset_m": np.linalg.norm(found.xy - found.centroid, axis=1),
                "pattern": pd.Series(patterns.view(f"V{4 * WEEK_HOURS}").ravel().tolist(), dtype=object),
            }
        )


def unpack_patterns(packed: pd.Series) -> Array:
    return np.frombuffer(b"".join(packed), "<i4").reshape(-1, WEEK_HOURS)
