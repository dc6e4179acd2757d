"""Frequent places by section 3.1 of Csáji et al. (2013), "Exploring the mobility of mobile phone users"."""

from dataclasses import dataclass

import numpy as np

from cellpulse.clock import HOUR_MS
from cellpulse.kernels import Array, jit
from cellpulse.network.antennas import NOWHERE
from cellpulse.network.masts import Masts
from cellpulse.places.found import NO_PLACE, Found
from cellpulse.places.paper_position import most_likely_positions
from cellpulse.settings import PaperSettings, PlacesSettings
from cellpulse.store.users import Users


@dataclass(frozen=True)
class PaperMethod:
    masts: Masts
    # The masts around each mast, as offsets into one list, and half the mean length of its Delaunay edges.
    around: tuple[Array, Array]
    cell_radius_m: Array
    days: int
    settings: PlacesSettings

    def find(self, users: Users) -> Found:
        users = users.only(active_users(users, self.days, self.settings.paper))
        users = users.with_events(users["antenna"] != NOWHERE)
        mast = self.masts.of_antenna[users["antenna"]]
        of_event, user, bounds, used, counts = detect(users.offsets, mast, *self.around, self.settings.min_place_share)
        xy, centroid = most_likely_positions(
            bounds, used, counts, self.masts.xy, *self.around, self.settings.paper.path_loss_exponent
        )
        radius = np.add.reduceat(self.cell_radius_m[used] * counts, bounds[:-1]) / np.add.reduceat(counts, bounds[:-1])
        return Found(users, of_event, user, used[bounds[:-1]], xy, radius, centroid)


def active_users(users: Users, days: int, settings: PaperSettings) -> Array:
    """Enough events for the analysed days, and most gaps between them short. Events with no position count."""
    short = np.diff(users["time"], prepend=0) <= settings.max_gap_hours * HOUR_MS
    short[users.offsets[:-1]] = False
    regular = users.count(short) >= settings.min_short_gap_share * (users.sizes - 1) - 1e-9
    return regular & (users.sizes >= settings.min_events_per_day * days)


@jit
def detect(
    offsets: Array, mast: Array, around_offsets: Array, around: Array, min_share: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Merge the neighbourhood of each user's most used mast, and repeat on the rest until a group is too small.

    Returns the place of each event, the user of each place, and each place's masts with their counts of events,
    most used first, as bounds into two lists. Of two equally used masts the smaller index leads.
    """
    of_event = np.empty(len(mast), np.int32)
    user_of, bounds = np.empty(len(mast), np.int32), np.zeros(len(mast) + 1, np.int64)
    used, counts = np.empty(len(mast), np.int32), np.empty(len(mast), np.int64)
    tally = np.zeros(len(around_offsets) - 1, np.int64)
    place_of, seen = np.full(len(tally), NO_PLACE, np.int32), np.empty(len(tally), np.int32)
    places = 0
    for user in range(len(offsets) - 1):
        events, distinct = mast[offsets[user] : offsets[user + 1]], 0
        for one in events:
            if tally[one] == 0:
                seen[distinct] = one
                distinct += 1
            tally[one] += 1
        by_use = np.sort(seen[:distinct])
        by_use = by_use[np.argsort(-tally[by_use], kind="mergesort")]
        for leader in by_use:
            if place_of[leader] != NO_PLACE:
                continue
            disc, end = around[around_offsets[leader] : around_offsets[leader + 1]], bounds[places]
            for other in by_use:
                if place_of[other] == NO_PLACE and disc[min(np.searchsorted(disc, other), len(disc) - 1)] == other:
                    used[end], counts[end] = other, tally[other]
                    end += 1
            if counts[bounds[places] : end].sum() < min_share * len(events) - 1e-9:
                break
            for member in used[bounds[places] : end]:
                place_of[member] = places
            user_of[places], bounds[places + 1] = user, end
            places += 1
        for event in range(offsets[user], offsets[user + 1]):
            of_event[event] = place_of[mast[event]]
        for one in by_use:
            tally[one], place_of[one] = 0, NO_PLACE
    return of_event, user_of[:places], bounds[: places + 1], used[: bounds[places]], counts[: bounds[places]]
