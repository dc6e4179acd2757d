"""Simulated people: where they live and work, and where they are at any time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cellpulse.clock import Calendar, day_number, weekday
from cellpulse.kernels import Array
from cellpulse.simulate.country import Country
from cellpulse.simulate.draws import Draws, mix

# Each person has the same list of spots; these are its positions.
HOME, FORMER_HOME, WORK, ROUTE, ERRAND, TRIP = 0, 1, 2, 3, 6, 18
ROUTE_SPOTS, ERRAND_SPOTS, TRIP_SPOTS, SPOTS = ERRAND - ROUTE, TRIP - ERRAND, 3, 21
_SHIFTS = {"day": 8.75, "early": 6.0, "late": 14.0, "night": 22.0}
_RURAL_SHARE = 0.12
_OTHER_DAYS_OFF_SHARE = 0.1
_ABSENT_SHARE = 0.06
_WEEKEND_TRIP_SHARE, _WEEK_AWAY_SHARE = 0.08, 0.02
# The chance of being out, when not at work, in each two hours from midnight.
_OUT_AND_ABOUT = np.array([0.04, 0.01, 0.01, 0.05, 0.2, 0.35, 0.35, 0.35, 0.35, 0.3, 0.2, 0.1])
_FIRST_NUMBER = 351_910_000_000


def phone_number(person: Array) -> Array:
    return person + _FIRST_NUMBER


@dataclass(frozen=True)
class People:
    country: Country
    draws: Draws
    ids: Array
    town: Array
    spots: Array
    has_job: Array
    shift: Array
    shift_start: Array
    shift_hours: Array
    # Their days off lie this many days after everyone else's weekend.
    days_off_delay: Array
    move_day: Array

    def whereabouts(self, person: Array, day: Array, hour: Array, calendar: Calendar) -> Array:
        """The spot of each `person` (an index into these people) on a day, at a fractional hour."""
        draws, ids = self.draws, self.ids[person]
        slot = (hour // 2).astype(np.int64)
        outing = mix(ids, day * 12 + slot)
        errand = ERRAND + draws.choice("errand", outing, 1 / np.arange(1, ERRAND_SPOTS + 1))
        home = np.where(day < self.move_day[person], FORMER_HOME, HOME)
        spot = np.where(draws.uniform("out", outing) < _OUT_AND_ABOUT[slot], errand, home)
        # Counted from an hour before the shift, so that a night shift belongs to the day it starts on.
        shift_day, since = np.divmod(day * 24 + hour - self.shift_start[person] + 1, 24)
        shift_day = shift_day.astype(np.int64)
        workday = mix(ids, shift_day)
        since -= 1 + 0.25 * draws.normal("lateness", workday)
        works = self.has_job[person] & ~calendar.is_day_off(shift_day - self.days_off_delay[person])
        works &= draws.uniform("absence", workday) > _ABSENT_SHARE
        length = self.shift_hours[person]
        on_route = ROUTE + draws.choice("route", outing, np.ones(ROUTE_SPOTS))
        spot = np.where(works & (since > -0.5) & (since < length + 0.5), on_route, spot)
        at_work = works & (since >= 0) & (since <= length)
        spot = np.where(at_work, np.where(draws.uniform("out", outing) < 0.06, errand, WORK), spot)
        week = mix(ids, (day + 3) // 7)
        restless = draws.uniform("trip", week)
        away = restless < np.where(calendar.is_weekend(weekday(day)), _WEEKEND_TRIP_SHARE, _WEEK_AWAY_SHARE)
        return np.where(away, TRIP + draws.choice("destination", week, np.ones(TRIP_SPOTS)), spot)

    def truth(self) -> pl.DataFrame:
        """A row per person. The home is the one at the end of the period."""
        moved = self.move_day > day_number(self.country.settings.start)
        columns = {"user": pl.Series(phone_number(self.ids)).cast(pl.String)}
        for name, spot, has in (
            ("home", HOME, True),
            ("work", WORK, self.has_job),
            ("former_home", FORMER_HOME, moved),
        ):
            for axis, degrees in zip(
                ("lat", "lon"), self.country.projection.to_degrees(self.spots[:, spot]), strict=True
            ):
                columns[f"{name}_{axis}"] = pl.Series(np.where(has, degrees, np.nan), nan_to_null=True)
        return pl.DataFrame(columns).with_columns(
            shift=pl.Series(list(_SHIFTS)).gather(self.shift).set(pl.Series(~self.has_job), None),
            moved_on=pl.Series(self.move_day).cast(pl.Date).set(pl.Series(~moved), None),
        )


TRUTH_SCHEMA = (
    "user string, home_lat double, home_lon double, work_lat double, work_lon double, "
    "former_home_lat double, former_home_lon double, shift string, moved_on date"
)


def build_people(country: Country, ids: Array) -> People:
    settings, draws = country.settings, Draws(country.settings.seed)
    # Neighbouring ids share a town, which makes the social network local.
    town = np.searchsorted(np.cumsum(country.town_share)[:-1], (ids + 0.5) / settings.users)
    home = _in_town(country, town, draws.scatter("home", ids))
    rural = draws.uniform("rural", ids) < _RURAL_SHARE
    home = np.where(
        rural[:, None],
        country.town_xy[town] + draws.step("farm", ids, 2.5, 0.5) * country.town_radius[town, None],
        home,
    )
    work_town = np.where(
        draws.uniform("far job", ids) < settings.other_town_share, _nearby_town(country, town, draws, ids), town
    )
    central = _in_town(country, work_town, 0.7 * draws.scatter("work", ids))
    work = np.where(
        (draws.uniform("local job", ids) < 0.3)[:, None], home + draws.step("commute", ids, 2000, 0.8), central
    )
    if country.town_spots is not None:
        drawn = (draws.uniform(name, ids) * country.town_spots.shape[1] for name in ("home spot", "work spot"))
        home, work = (
            country.town_spots[own, spot.astype(np.int64)] for own, spot in zip((town, work_town), drawn, strict=True)
        )
    each = mix(ids[:, None], np.arange(SPOTS))
    spots = home[:, None] + draws.step("errand", each, 2000, 1.0)
    spots[:, HOME], spots[:, WORK] = home, work
    spots[:, FORMER_HOME] = home + draws.step("move", ids, 6000, 0.7)
    spots[:, ROUTE:ERRAND] = home[:, None] + (work - home)[:, None] * draws.uniform(
        "route", each[:, ROUTE:ERRAND, None]
    )
    destination = draws.choice("resort", each[:, TRIP:], country.town_share)
    spots[:, TRIP:] = _in_town(country, destination, draws.scatter("hotel", each[:, TRIP:]))
    shift = draws.choice(
        "shift", ids, np.array([1 - settings.shift_share, *np.array([0.4, 0.4, 0.2]) * settings.shift_share])
    )
    moves = draws.uniform("mover", ids) < settings.mover_share
    move_day = np.where(moves, settings.days * (0.25 + 0.5 * draws.uniform("move day", ids)), 0).astype(np.int64)
    return People(
        country,
        draws,
        ids,
        town,
        np.clip(spots, -1.05 * country.half_size, 1.05 * country.half_size),
        has_job=draws.uniform("job", ids) >= settings.jobless_share,
        shift=shift,
        shift_start=np.array(list(_SHIFTS.values()))[shift] + 0.6 * draws.normal("start", ids),
        shift_hours=np.where(shift == 0, 8.5, 8) + 0.6 * draws.normal("hours", ids),
        days_off_delay=(draws.uniform("days off", ids) < _OTHER_DAYS_OFF_SHARE)
        * (1 + draws.choice("delay", ids, np.ones(3))),
        move_day=day_number(settings.start) + move_day,
    )


def _in_town(country: Country, town: Array, offset: Array) -> Array:
    return country.town_xy[town] + offset * country.town_radius[town][..., None]


def _nearby_town(country: Country, town: Array, draws: Draws, ids: Array) -> Array:
    """Another town, drawn by its size over a power of its distance."""
    chosen, exponent = town.copy(), country.settings.distance_exponent
    for origin in np.unique(town):
        distance = np.linalg.norm(country.town_xy - country.town_xy[origin], axis=1)
        distance[origin] = np.inf
        chosen[town == origin] = draws.choice("work town", ids[town == origin], country.town_share / distance**exponent)
    return chosen
