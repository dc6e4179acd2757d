"""Simulated calls and texts over a social network, a row per leg."""

from dataclasses import astuple

import numpy as np
import polars as pl

from cellpulse.clock import DAY_MS, Calendar, day_number
from cellpulse.kernels import Array, offsets_of, owners, ranks_within
from cellpulse.simulate.country import cell_id
from cellpulse.simulate.draws import Draws, mix
from cellpulse.simulate.people import SPOTS, People, phone_number
from cellpulse.simulate.planted import extra_calls, numbers_on

EVENT_SCHEMA = (
    "user string, time string, cell string, direction string, peer string, duration int, type string, call_id string"
)
# Each person has twice this many contacts on the network, and this many on others.
_TIES = 6
_ON_NETWORK_SHARE = 0.6
_TEXT_SHARE, _MEDIAN_S = 0.25, 60
_ACTIVITY_SIGMA, _TIE_SIGMA = 0.8, 0.9
_OTHER_NETWORK = 346_000_000_000
_BY_HOUR = np.array([15, 8, 4, 3, 3, 5, 12, 30, 55, 75, 88, 92, 90, 80, 84, 86, 90, 98, 100, 96, 84, 70, 50, 30], float)


def simulate_events(people: People, calendar: Calendar) -> pl.DataFrame:
    """These people's legs. The other party of a call works out the same call from the same key."""
    draws, settings = people.draws, people.country.settings
    peer, tie, leads, rate = _ties(people)
    calls = (rate * settings.days + draws.uniform("rounding", tie)).astype(np.int64)
    edge = owners(offsets_of(calls))
    person, call = edge // (3 * _TIES), mix(tie[edge], ranks_within(calls))
    day = day_number(settings.start) + (draws.uniform("day", call) * settings.days).astype(np.int64)
    hour = draws.choice("hour", call, _BY_HOUR) + draws.uniform("minute", call)
    spot = people.whereabouts(person, day, hour, calendar)
    is_text, outgoing = draws.uniform("text", call) < _TEXT_SHARE, (draws.uniform("caller", call) < 0.5) == leads[edge]
    extra = extra_calls(people)
    usual = (person, call, day, hour, spot, np.full(len(call), _MEDIAN_S))
    person, call, day, hour, spot, median_s = (np.append(*both) for both in zip(usual, astuple(extra), strict=True))
    peer = np.append(peer[edge], _OTHER_NETWORK + (draws.uniform("stranger", extra.key) * 10**8).astype(np.int64))
    is_text, outgoing = (
        np.pad(is_text, (0, len(extra.key))),
        np.pad(outgoing, (0, len(extra.key)), constant_values=True),
    )
    wall = day * DAY_MS + (hour * 3600).astype(np.int64) * 1000
    duration = np.ceil(median_s * np.exp(1.1 * draws.normal("duration", call).clip(-4, 4)))
    return pl.DataFrame(
        {
            "user": numbers_on(phone_number(people.ids[person]), day, settings),
            "time": pl.Series(wall).cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%d %H:%M:%S"),
            "cell": cell_id(_serving_cells(people, person * SPOTS + spot, mix(call, people.ids[person]))),
            "direction": pl.Series(["in", "out"]).gather(outgoing.astype(int)),
            "peer": numbers_on(peer, day, settings),
            "duration": pl.Series(np.where(is_text, np.nan, duration), nan_to_null=True),
            "type": pl.Series(["call", "sms"]).gather(is_text.astype(int)),
            "call_id": draws.bits("id", call) >> np.uint64(16),
        }
    ).cast({"user": pl.String, "cell": pl.String, "peer": pl.String, "duration": pl.Int32, "call_id": pl.String})


def _ties(people: People) -> tuple[Array, Array, Array, Array]:
    """For each contact of each person: its number, the tie's key, whether this end leads, and calls a day.

    Person p knows p + d and p - d for a few distances d, so either end can list the tie without a join.
    """
    draws, settings, ids = people.draws, people.country.settings, people.ids[:, None]
    kind = np.arange(_TIES)
    distance = np.maximum(np.geomspace(1, settings.users // 2 - 1, _TIES).astype(np.int64), kind + 1)
    later, earlier = (ids + distance) % settings.users, (ids - distance) % settings.users
    tie = np.hstack([mix(ids, kind), mix(earlier, kind), mix(ids, kind + _TIES)])
    strangers = _OTHER_NETWORK + (draws.uniform("stranger", tie[:, -_TIES:]) * 2 * settings.users).astype(np.int64)
    peer = np.hstack([phone_number(later), phone_number(earlier), strangers])
    own = _lognormal(draws, "activity", ids, _ACTIVITY_SIGMA)
    both = own * _lognormal(draws, "activity", np.hstack([later, earlier]), _ACTIVITY_SIGMA)
    shares = np.hstack([both * _ON_NETWORK_SHARE / 2, own.repeat(_TIES, axis=1) * (1 - _ON_NETWORK_SHARE)])
    rate = shares * settings.events_per_day / _TIES
    rate *= _lognormal(draws, "tie", tie, _TIE_SIGMA)
    leads = np.broadcast_to(np.repeat([True, False, True], _TIES), tie.shape)
    return peer.ravel(), tie.ravel(), leads.ravel(), rate.ravel()


def _lognormal(draws: Draws, name: str, key: Array, sigma: float) -> Array:
    """With a mean of about 1, and no tail that would make a person a machine."""
    return np.exp(sigma * draws.normal(name, key).clip(-3, 3) - sigma**2 / 2)


def _serving_cells(people: People, spot: Array, leg: Array) -> Array:
    """The strongest cell after Rayleigh fading, which is drawn afresh for every leg and cell."""
    if not len(spot):
        return spot
    visited, which = np.unique(spot, return_inverse=True)
    key = mix(people.ids[visited // SPOTS], visited % SPOTS)
    cells, signal = people.country.heard_at(people.spots.reshape(-1, 2)[visited], key, people.draws)
    fading = -np.log(people.draws.uniform("fading", mix(leg[:, None], np.arange(cells.shape[1]))))
    return cells[which, (signal[which] * fading).argmax(axis=1)]
