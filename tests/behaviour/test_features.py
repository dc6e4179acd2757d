"""Every feature against a plain version that takes one user at a time."""

import math
import statistics
from collections import Counter, namedtuple
from datetime import datetime, timezone
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from cellpulse.behaviour.catalogue import FEATURES
from cellpulse.behaviour.features import Describer
from cellpulse.behaviour.hull import diameters
from cellpulse.behaviour.smoothing import smooth
from cellpulse.clock import Calendar
from cellpulse.kernels import offsets_of
from cellpulse.network.antennas import CELL_TABLE, build_antennas
from cellpulse.network.masts import Masts
from cellpulse.network.projection import Projection
from cellpulse.settings import CalendarSettings, FeatureSettings
from cellpulse.store.texts import text_keys
from cellpulse.store.users import Users

Event = namedtuple("Event", "second mast direction duration peer peer_mast")
# The first four stand in a line, and the next three in an upright one.
KM = np.array([[0, 0], [1, 2], [2, 4], [7, 14], [5, -3], [5, 1], [5, 9], [-20.5, 3.25], [0.3, 0.1]])
START = 1_709_942_400 - 3600
masts = st.none() | st.integers(0, len(KM) - 1)
events = st.builds(
    Event,
    st.integers(0, 3) | st.integers(0, 4000) | st.integers(0, 400_000),
    masts,
    st.sampled_from([1, -1, 0]),
    st.none() | st.integers(0, 4000),
    st.sampled_from([None, "1", "01", "é", "a-rather-long-id-1", "a-rather-long-id-2"]),
    masts,
)


def mean_and_deviation(values):
    return (statistics.fmean(values), statistics.pstdev(values)) if values else (None, None)


def entropy(items):
    return -sum(n / len(items) * math.log2(n / len(items)) for n in Counter(items).values()) if items else None


def plain_track(located):
    def at(event):
        weights = [max(0, 1 - abs(other.second - event.second) / 1800) for other in located]
        return np.average([KM[other.mast] for other in located], axis=0, weights=weights)

    return [at(event) for event in located]


def plain_features(history):
    found, located = {}, [event for event in history if event.mast is not None]
    directed = any(event.direction for event in history)
    for way, wanted in (("", (1, -1, 0)), ("_in", (-1,)), ("_out", (1,))):
        own = [event for event in history if event.direction in wanted]
        found[f"events{way}"] = len(own) if directed or not way else None
        if any(event.peer and (event.direction or not way) for event in history):
            found[f"contacts{way}"] = len({event.peer for event in own} - {None})
        durations = [event.duration for event in own if event.duration is not None]
        found[f"duration{way}_mean_s"], found[f"duration{way}_std_s"] = mean_and_deviation(durations)
        ways = [complex(*(KM[e.peer_mast] - KM[e.mast])) for e in own if None not in (e.mast, e.peer_mast)]
        found[f"distance{way}_mean_km"], found[f"distance{way}_std_km"] = mean_and_deviation([*map(abs, ways)])
        if units := [one / abs(one) for one in ways if one]:
            mean = sum(units) / len(units)
            found |= {f"direction{way}_{n}": v for n, v in (("east", mean.real), ("north", mean.imag))}
            found[f"direction{way}_spread"] = 1 - abs(mean)
    clock = [datetime.fromtimestamp(START + event.second, timezone.utc) for event in history]
    found["active_days"] = len({stamp.date() for stamp in clock})
    found["night_share"] = statistics.fmean(stamp.hour >= 20 or stamp.hour < 7 for stamp in clock)
    found["weekend_share"] = statistics.fmean(stamp.weekday() >= 5 for stamp in clock)
    gaps = [(later.second - earlier.second) / 3600 for earlier, later in pairwise(history)]
    found["gap_mean_h"], found["gap_std_h"] = mean_and_deviation(gaps)
    found["contact_entropy_bits"] = entropy([event.peer for event in history if event.peer])
    return found | (plain_movement(located) if located else {})


def plain_movement(located):
    used, track = Counter(event.mast for event in located), plain_track(located)
    found = {"mast_count": len(used), "mast_entropy_bits": entropy(list(used.elements()))}
    for rank, mast in enumerate(sorted(used, key=lambda mast: (-used[mast], mast))[:2], 1):
        found |= {f"mast{rank}_x_km": KM[mast, 0], f"mast{rank}_y_km": KM[mast, 1]}
        found[f"mast{rank}_share"] = used[mast] / len(located)
    for axis, values in zip("xy", zip(*track, strict=True), strict=True):
        found[f"{axis}_mean_km"], found[f"{axis}_std_km"] = mean_and_deviation(values)
    found["gyration_km"] = math.sqrt(statistics.fmean(math.dist(p, np.mean(track, axis=0)) ** 2 for p in track))
    found["hull_diameter_km"] = max((math.dist(*pair) for pair in combinations(track, 2)), default=0)
    steps = [math.dist(*pair) for pair in pairwise(track)]
    found["path_length_km"] = sum(steps)
    found["step_mean_km"], found["step_std_km"] = mean_and_deviation(steps)
    return found


def described(histories):
    names = pl.Series([str(mast) for mast in range(len(KM))])
    cells = names.to_frame("cell").with_columns(pl.lit(None).alias(name) for name in list(CELL_TABLE)[1:])
    network = Masts(Projection(40, -8), KM * 1000, names, np.zeros(len(KM), bool), np.arange(len(KM), dtype=np.int32))
    flat = Event(*zip(*(event for history in histories for event in history), strict=True))
    time = (np.array(flat.second) + START) * 1000
    fields = {
        "time": time,
        "wall": time,
        "antenna": np.array([-1 if mast is None else mast for mast in flat.mast], np.int32),
        "peer_cell": np.array([-1 if mast is None else mast for mast in flat.peer_mast], np.int32),
        "direction": np.array(flat.direction, np.int8),
        "duration": np.array(flat.duration, np.float32),
        "peer_key": text_keys(b"".join((peer or "").encode() + b"\xff" for peer in flat.peer), len(time)),
    }
    users = Users(np.arange(len(histories)), np.ones(len(histories)), offsets_of([*map(len, histories)]), fields)
    antennas, calendar = build_antennas(cells.cast(CELL_TABLE), names, 100), Calendar("UTC", CalendarSettings())
    return Describer(antennas, network, calendar, FeatureSettings(min_events=1), 500).features(users)


def visits(*places, apart=600):
    return [Event(at * apart, mast, 0, None, None, None) for at, mast in enumerate(places)]


@given(st.lists(st.lists(events, min_size=1, max_size=25), min_size=1, max_size=4))
@example([visits(2)])
@example([visits(8, 8, 8, 8), visits(None, None), visits(None, 3)])
@example([visits(0, 3, 1, 2, 0), visits(4, 6, 5, 6, 4), visits(0, 7, 3, 4, apart=0), visits(0, 7, 3, apart=1800)])
def test_all_50_features_agree_with_the_plain_version(histories):
    histories = [sorted(history, key=lambda event: event.second) for history in histories]
    table = described(histories)[list(FEATURES)].astype(float)
    assert len(set(FEATURES)) == 50
    for history, (_, row) in zip(histories, table.iterrows(), strict=True):
        expected = {name: value for name, value in plain_features(history).items() if value is not None}
        assert row.dropna().to_dict() == pytest.approx(expected, rel=1e-7, abs=1e-7)


def test_someone_who_never_moves_has_exactly_no_movement():
    row = described([visits(*[8] * 50, apart=77)]).iloc[0]
    assert row[["gyration_km", "hull_diameter_km", "path_length_km", "x_std_km"]].tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_the_diameter_is_the_greatest_distance(seed):
    random = np.random.default_rng(seed)
    angle, along = random.uniform(0, 7, 400), random.normal(size=(400, 1))
    clouds = [
        random.normal(size=(400, 2)),
        np.column_stack([np.cos(angle), np.sin(angle)]),
        along * random.normal(size=2) + 1000,
        along * [1e-13, 1] + 5,
        random.integers(0, 4, (400, 2)).astype(float),
    ]
    x, y = np.concatenate(clouds).T.copy()
    assert diameters(x, y, offsets_of([400] * 5)) == pytest.approx([pdist(cloud).max() for cloud in clouds], rel=1e-7)


def test_smoothing_stays_exact_through_a_million_events_without_a_pause():
    random = np.random.default_rng(0)
    time = np.sort(np.append(random.integers(0, 2_500_000_000, 950_000), random.integers(0, 1_800_000, 50_000)))
    x = random.uniform(-300, 300, len(time))
    smoothed, _ = smooth(time, x, x, np.array([0, len(time)]), 1_800_000)
    for event in (0, 30_000, 500_000, len(time) - 1):
        weights = np.maximum(1 - np.abs(time - time[event]) / 1_800_000, 0)
        assert smoothed[event] == pytest.approx(np.average(x, weights=weights), abs=1e-5)
