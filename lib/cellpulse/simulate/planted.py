"""What the simulator plants for the detectors to find: festivals, SIM boxes, robocallers and swapped phones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cellpulse.clock import day_number
from cellpulse.kernels import Array, offsets_of, owners, ranks_within
from cellpulse.settings import SimulateSettings
from cellpulse.simulate.draws import Draws, mix
from cellpulse.simulate.people import ERRAND, HOME, People, phone_number

KINDS = ("sim_box", "robocaller", "swap")
SIM_BOX, ROBOCALLER, SWAP = range(3)
PLANTED_SCHEMA = "user string, kind string, since date, new_user string"
FESTIVAL_HOURS = (18, 23)
_CALLS_PER_GUEST = 4
# For SIM boxes and robocallers: calls a day, their hours, and their median duration in seconds.
_CALLS_A_DAY, _HOURS, _MEDIAN_S = np.array([60, 90]), np.array([[0, 24], [9, 20]]), np.array([240, 12])
_NEW_NUMBERS = 10**9


@dataclass(frozen=True)
class Extra:
    """Outgoing calls to other networks, beyond the usual ones."""

    person: Array
    key: Array
    day: Array
    hour: Array
    spot: Array
    median_s: Array


def festival_days(settings: SimulateSettings) -> Array:
    """On different weekdays, so that none is in another's baseline."""
    days = np.random.default_rng([settings.seed, 2]).permutation(settings.days)
    distinct = days[np.sort(np.unique(days % 7, return_index=True)[1])]
    return day_number(settings.start) + np.sort(distinct[: settings.festivals])


def schemes(ids: Array, settings: SimulateSettings) -> tuple[Array, Array]:
    """Each person's index into KINDS, or -1, and the day that it starts, in the period's second half."""
    draws = Draws(settings.seed)
    planted = draws.uniform("planted", ids) < settings.anomaly_share
    start = day_number(settings.start) + (settings.days * (0.5 + 0.3 * draws.uniform("since", ids))).astype(np.int64)
    return np.where(planted, draws.choice("scheme", ids, np.ones(len(KINDS))), -1), start


def numbers_on(numbers: Array, day: Array, settings: SimulateSettings) -> Array:
    """The number that each of these phones' owners uses on the day."""
    if not settings.anomaly_share:
        return numbers
    ids = numbers - phone_number(np.zeros(1, np.int64))
    kind, start = schemes(ids, settings)
    return numbers + _NEW_NUMBERS * ((kind == SWAP) & (day >= start) & (ids >= 0))


def extra_calls(people: People) -> Extra:
    settings, draws = people.country.settings, people.draws
    kind, start = schemes(people.ids, settings)
    callers = np.flatnonzero((kind == SIM_BOX) | (kind == ROBOCALLER))
    days_left = day_number(settings.start) + settings.days - start[callers]
    guests, festivals = np.flatnonzero(people.town == 0), festival_days(settings)
    counts = np.concatenate(
        [days_left * _CALLS_A_DAY[kind[callers]], np.full(len(guests), len(festivals) * _CALLS_PER_GUEST)]
    )
    source, number = owners(offsets_of(counts)), ranks_within(counts)
    person, at_festival = np.concatenate([callers, guests])[source], source >= len(callers)
    key, scheme = mix(mix(people.ids[person], 1000 + at_festival), number), kind[person].clip(0, 1)
    first, last = np.where(at_festival[:, None], FESTIVAL_HOURS, _HOURS[scheme]).T
    festival = np.resize(festivals, len(number) + 1)[number % max(len(festivals), 1)]
    return Extra(
        person,
        key,
        np.where(at_festival, festival, start[person] + number // _CALLS_A_DAY[scheme]),
        first + (last - first) * draws.uniform("extra hour", key),
        np.where(at_festival, ERRAND, HOME),
        np.where(at_festival, 60, _MEDIAN_S[scheme]),
    )


def planted_truth(people: People) -> pl.DataFrame:
    kind, start = schemes(people.ids, people.country.settings)
    numbers = pl.Series(phone_number(people.ids))
    columns = {
        "user": numbers.cast(pl.String),
        "kind": pl.Series(KINDS).gather(kind),
        "since": pl.Series(start).cast(pl.Date),
        "new_user": (numbers + _NEW_NUMBERS).cast(pl.String).set(pl.Series(kind != SWAP), None),
    }
    return pl.DataFrame(columns).filter(kind >= 0)
