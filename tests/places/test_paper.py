from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracles
from cellpulse.clock import HOUR_MS, Calendar
from cellpulse.kernels import offsets_of
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii, neighbourhoods
from cellpulse.places.paper import active_users, detect
from cellpulse.places.paper_position import most_likely_positions
from cellpulse.places.patterns import Week, name_clusters
from cellpulse.settings import CalendarSettings, PaperSettings, PlacesSettings
from cellpulse.simulate.country import build_country
from support import settings_with, users_of

XY = build_country(settings_with(simulate__masts=400, simulate__seed=5).simulate).mast_xy
REACH = 2 * delaunay_radii(XY, delaunay_edges(XY, 4))
AROUND, DISCS = neighbourhoods(XY, REACH), oracles.discs(XY, REACH)


def places_of(histories, min_share=0.05):
    masts = np.concatenate(histories).astype(np.int32)
    return detect(offsets_of([len(history) for history in histories]), masts, *AROUND, min_share)


@given(
    st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=60), min_size=1, max_size=5),
    st.sampled_from([0, 0.05, 0.2]),
)
def test_detection_agrees_with_the_oracle(histories, min_share):
    of_event, user, bounds, used, counts = places_of(histories, min_share)
    expected = [
        (i, place) for i, masts in enumerate(histories) for place in oracles.frequent_places(masts, DISCS, min_share)
    ]
    found = [dict(zip(used[a:b], counts[a:b], strict=True)) for a, b in pairwise(bounds)]
    assert list(zip(user, found, strict=True)) == expected
    assert [Counter(np.concatenate(histories)[of_event == place]) for place in range(len(user))] == found


@pytest.mark.parametrize("beta", [3.5, 2.7])
def test_positions_are_as_likely_as_nelder_meads(beta):
    random, histories = np.random.default_rng(0), []
    for _ in range(150):
        spots = XY[random.integers(len(XY))] + random.normal(0, 1500, (2, 2))
        signal = np.linalg.norm(XY - spots[random.integers(2, size=random.integers(5, 100))][:, None], axis=2) ** -3.5
        histories.append((signal * random.exponential(size=signal.shape)).argmax(axis=1))
    _, _, bounds, used, counts = places_of(histories)
    positions, _ = most_likely_positions(bounds, used, counts, XY, *AROUND, beta)
    shortfalls = []
    for position, start, end in zip(positions, bounds, bounds[1:], strict=False):
        place = dict(zip(used[start:end], counts[start:end], strict=True))
        ours, theirs = (
            oracles.log_likelihood(x, place, XY, DISCS, beta)
            for x in (position, oracles.nelder_mead(place, XY, DISCS, beta))
        )
        shortfalls.append((theirs - ours) / sum(place.values()))
    assert np.mean(np.array(shortfalls) < 1e-4) >= 0.99


def test_the_activity_filter_wants_an_event_a_day_and_short_gaps():
    hours = {
        "daily": np.arange(10) * 24,
        "too few": np.arange(9) * 24,
        "two long gaps of ten": np.cumsum([0, *[1] * 8, 25, 25]),
        "three long gaps of ten": np.cumsum([0, *[1] * 7, 25, 25, 25]),
    }
    users = users_of([times * HOUR_MS for times in hours.values()], [times * 0 for times in hours.values()])
    assert active_users(users, 10, PaperSettings()).tolist() == [True, False, True, False]


def test_clusters_are_named_by_shape_under_the_configured_weekend():
    day, hour = np.divmod(np.arange(168), 24)
    daytime, days_off = (hour >= 9) & (hour < 17), np.isin(day, [4, 5])
    centres = np.array([hour >= 8, days_off & daytime, (hour >= 18) | (hour < 8), ~days_off & daytime])
    centres = centres / centres.sum(axis=1, keepdims=True)
    week = Week.of(Calendar("UTC", CalendarSettings(weekend=("fri", "sat"))), PlacesSettings())
    assert name_clusters(centres, week) == ["other", "other", "home", "work"]
    assert name_clusters(centres[::-1], week) == ["work", "home", "other", "other"]
