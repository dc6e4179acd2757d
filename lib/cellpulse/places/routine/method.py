"""The default method on a batch of users."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cellpulse.clock import HOUR_MS, Calendar
from cellpulse.kernels import Array, owners
from cellpulse.network.antennas import NOWHERE
from cellpulse.network.coverage import NO_MAST, Coverage
from cellpulse.network.masts import Masts
from cellpulse.places.found import HOME, OTHER, WORK, Found
from cellpulse.places.routine.detection import IS_OTHER, Detected, detect
from cellpulse.places.routine.position import Radio, posterior_positions
from cellpulse.places.routine.schedules import slots_of
from cellpulse.settings import PlacesSettings
from cellpulse.store.users import Users

POWER_SCHEMA = "mast int, slope long, information long"
# Sums are of whole numbers, so that they do not depend on the partitioning.
_FIXED_POINT = 2**16
# A place's position absorbs part of what it says on power. The prior on log power has a deviation of 2.5 dB.
_INFORMATION_KEPT, _POWER_PRECISION = 0.7, 3.0
# The posterior is too sure of itself, as it leaves out errands and errors of the model. On simulated networks,
# 68% of places lie within this many spreads.
_RADIUS_SPREADS = 1.7


@dataclass(frozen=True)
class RoutineMethod:
    masts: Masts
    coverage: Coverage
    calendar: Calendar
    settings: PlacesSettings
    log_power: Array

    def find(self, users: Users) -> Found:
        users, places = self._detect(users)
        xy, radius, centroid = self._positions(places)
        label = np.array([HOME, WORK, OTHER], object)[places.kind]
        return Found(users, places.of_event, places.user, places.leader, xy, radius, centroid, label, places.confidence)

    def power_evidence(self, users: Users) -> pd.DataFrame:
        """For each mast, how much more it is used at these users' homes and workplaces than the model expects."""
        _, places = self._detect(users)
        surprise = posterior_positions(places.leader, places.bounds, places.heard, places.weights, self.radio)[2]
        mast = self.coverage.rivals[places.leader]
        counted = (mast != NO_MAST) & (places.kind != IS_OTHER)[:, None]
        sums = [
            np.bincount(mast[counted], part).astype(np.int64) for part in np.rint(surprise[counted].T * _FIXED_POINT)
        ]
        evidence = pd.DataFrame({"mast": np.arange(len(sums[0])), "slope": sums[0], "information": sums[1]})
        return evidence[np.any(sums, axis=0)]

    def with_power(self, evidence: pd.DataFrame) -> "RoutineMethod":
        """One Newton step on each mast's log power, from the sums of `power_evidence`."""
        log_power = self.log_power.copy()
        slope, information = (evidence[name].to_numpy() / _FIXED_POINT for name in ("slope", "information"))
        log_power[evidence["mast"]] += slope / (_INFORMATION_KEPT * information + _POWER_PRECISION)
        return replace(self, log_power=log_power)

    @property
    def radio(self) -> Radio:
        its = self.coverage
        network = (its.rivals, its.spacing_m, its.reach_m, its.sector_offsets, its.facing, its.beamwidth)
        return Radio(self.masts.xy, *network, self.log_power, self.settings.routine.path_loss_exponent)

    def _detect(self, users: Users) -> tuple[Users, Detected]:
        settings, located = self.settings.routine, users["antenna"] != NOWHERE
        users = users.with_events(located & np.repeat(users.count(located) >= settings.min_events, users.sizes))
        sector = self.coverage.sector_of_antenna[users["antenna"]]
        return users, detect(users.offsets, sector, self._slots(users), users["wall"], self.coverage, self.settings)

    def _slots(self, users: Users) -> Array:
        """Worked out once for each hour of the batch's days."""
        if not len(users):
            return np.empty(0, np.int8)
        first = users.day.min()
        off = self.calendar.is_day_off(np.arange(first - 1, users.day.max() + 1))
        by_hour = slots_of(np.arange(24), off[1:, None], off[:-1, None]).ravel()
        return by_hour[users["wall"] // HOUR_MS - 24 * first]

    def _positions(self, places: Detected) -> tuple[Array, Array, Array]:
        """Each place's position, its radius, and the weighted centroid of its masts."""
        masts, coverage, leader, weights = self.masts, self.coverage, places.leader, places.weights
        xy, spread, _ = posterior_positions(leader, places.bounds, places.heard, weights, self.radio)
        place, mast = owners(places.bounds), coverage.sector_mast[places.heard]

        def mean(values: Array) -> Array:
            return np.bincount(place, weights * values, len(leader)) / np.bincount(place, weights, len(leader))

        centroid = np.column_stack([mean(axis) for axis in masts.xy[mast].T])
        aimed = mean(np.abs(coverage.facing[places.heard]).sum(axis=1))
        # No radio stands between a grid point and its events, and one mast with no azimuth shows no direction.
        is_grid = masts.is_grid_point[leader]
        at_centroid = is_grid | ((aimed == 0) & (mean(mast != leader[place]) == 0))
        xy[at_centroid] = centroid[at_centroid]
        scatter = mean(((masts.xy[mast] - centroid[place]) ** 2).sum(axis=1))
        on_grid = np.sqrt(scatter + (coverage.spacing_m[leader] / 2) ** 2)
        return xy, np.where(is_grid, on_grid, _RADIUS_SPREADS * spread), centroid
