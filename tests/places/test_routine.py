from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracles
from cellpulse.clock import DAY_MS, HOUR_MS, Calendar
from cellpulse.kernels import offsets_of
from cellpulse.network.coverage import build_coverage
from cellpulse.network.masts import merge_antennas
from cellpulse.places.routine.method import RoutineMethod
from cellpulse.places.routine.position import _exp, _log, posterior_positions
from support import instant, settings_with, users_of

MONDAY = instant("2024-03-04T00:00")
# 20 by 20 masts about 1.1 km apart, with sectors at 0, 120 and 240 degrees.
ROW, COLUMN, SECTOR = np.mgrid[0:20, 0:20, 0:3].reshape(3, -1)
ANTENNAS = pl.DataFrame({"cell": np.arange(1200).astype(str), "lat": ROW / 100, "lon": COLUMN / 100})
ANTENNAS = ANTENNAS.with_columns(azimuth=SECTOR * 120.0, beamwidth=pl.lit(None, pl.Float64))
HOME, NEXT_DOOR, TOWN, RESORT = 3 * 105, 3 * 106, 3 * 315, 3 * 385


def method(antennas=ANTENNAS, **overrides):
    settings, masts = settings_with(**overrides), merge_antennas(antennas, 5)
    coverage = build_coverage(masts, antennas, 100, 4)
    return RoutineMethod(masts, coverage, Calendar("UTC", settings.calendar), settings.places, np.zeros(len(masts)))


METHOD = method()


def diary(where, days=28, hours=(1, 7, 10, 12, 15, 18, 20, 23)):
    """One user, who is at `where(day, hour)` at these hours of each day from a Monday."""
    moments = [(day, hour) for day in range(days) for hour in hours]
    return [MONDAY + day * DAY_MS + hour * HOUR_MS for day, hour in moments], [where(*moment) for moment in moments]


def labelled(where, days=28, **overrides):
    walls, antennas = diary(where, days)
    found = method(**overrides).find(users_of([walls], [antennas]))
    return list(zip(found.label, 3 * found.main_mast, strict=True))


def office(work, home=HOME):
    return lambda day, hour: work if day % 7 < 5 and 9 <= hour < 17 else home


@pytest.mark.parametrize(
    "where",
    [
        office(TOWN),
        lambda day, hour: TOWN if day % 7 < 5 and 6 <= hour < 14 else HOME,
        lambda day, hour: TOWN if day % 7 < 5 and 14 <= hour < 22 else HOME,
        lambda day, hour: TOWN if (hour >= 22 and day % 7 < 5) or (hour < 6 and 1 <= day % 7 < 6) else HOME,
        lambda day, hour: TOWN if day % 7 not in (0, 6) and 9 <= hour < 17 else HOME,
        lambda day, hour: TOWN if day % 7 in (0, 2) and 9 <= hour < 17 else HOME,
        lambda day, hour: TOWN if 9 <= hour < 17 else HOME,
    ],
    ids=["office", "early", "late", "night", "tuesday to saturday", "two days a week", "every day"],
)
def test_a_workplace_is_found_on_any_shift(where):
    assert labelled(where) == [("home", HOME), ("work", TOWN)]


def test_a_workplace_at_the_next_mast_is_found():
    assert labelled(office(NEXT_DOOR)) == [("home", HOME), ("work", NEXT_DOOR)]


@pytest.mark.parametrize(
    "where",
    [
        lambda day, hour: TOWN if hour == 12 and day % 3 else HOME,
        lambda day, hour: TOWN if day % 7 >= 5 else HOME,
        lambda day, hour: TOWN if 7 <= day < 12 else HOME,
        lambda day, hour: TOWN if day >= 23 else HOME,
    ],
    ids=["lunch on any day", "weekends away", "a working week away", "a holiday at the end"],
)
def test_habits_and_trips_are_no_workplace_and_no_home(where):
    assert labelled(where) == [("home", HOME), ("other", TOWN)]


def test_a_weekend_place_at_the_next_mast_is_not_part_of_the_home():
    assert labelled(lambda day, hour: NEXT_DOOR if day % 7 >= 5 else HOME) == [("home", HOME), ("other", NEXT_DOOR)]


def test_the_weekend_and_holidays_decide_what_is_a_job():
    def outings(day, hour):
        return TOWN if day % 7 in (3, 4) and 9 <= hour < 17 else HOME

    days_off = [date.fromordinal(date(2024, 3, 4).toordinal() + day) for day in range(28) if day % 7 in (3, 4)]
    assert labelled(outings)[1] == ("work", TOWN)
    assert labelled(outings, calendar__weekend="thu,fri")[1] == ("other", TOWN)
    assert labelled(outings, calendar__holidays=days_off)[1] == ("other", TOWN)


@pytest.mark.parametrize("new_home", [RESORT, NEXT_DOOR])
@pytest.mark.parametrize("move_day", [10, 19])
def test_the_latest_home_comes_first(new_home, move_day):
    def where(day, hour):
        return office(TOWN, new_home if day >= move_day else HOME)(day, hour)

    assert labelled(where) == [("home", new_home), ("home", HOME), ("work", TOWN)]


def test_a_job_that_lasted_two_months_of_a_year_is_found():
    assert ("work", TOWN) in labelled(lambda day, hour: office(TOWN if day < 60 else HOME)(day, hour), 365)


def test_ten_located_events_give_a_home_whose_confidence_grows_with_evidence():
    diaries = [diary(lambda *_: HOME, days, (22,)) for days in (9, 10, 28)]
    diaries.append(diary(lambda day, _: HOME if day % 2 else TOWN, 28, (22,)))
    diaries.append(diary(lambda day, _: HOME if day < 9 else -1, 28, (22,)))
    found = method().find(users_of(*zip(*diaries, strict=True)))
    homes = found.label == "home"
    assert found.users.ids[found.user[homes]].tolist() == ["1", "2", "3"]
    few, many, tied = found.confidence[homes]
    assert 0.5 == tied < 0.9 < few < many
    assert 3 * found.main_mast[homes][2] == HOME


@given(
    st.lists(
        st.lists(
            st.tuples(st.integers(0, 700), st.sampled_from([HOME, HOME + 1, NEXT_DOOR, TOWN, 0, 1199])),
            min_size=10,
            max_size=90,
        ),
        min_size=1,
        max_size=4,
    )
)
def test_everyone_gets_a_home_and_no_one_depends_on_their_batch(histories):
    walls = [[MONDAY + hour * HOUR_MS for hour, _ in sorted(events)] for events in histories]
    antennas = [[antenna for _, antenna in sorted(events)] for events in histories]
    together, alone = METHOD.find(users_of(walls, antennas)), METHOD.find(users_of(walls[-1:], antennas[-1:]))
    assert set(together.user[together.label == "home"]) == set(range(len(histories)))
    assert np.isfinite(together.xy).all()
    assert (together.radius_m > 0).all()
    assert set(together.of_event) - {-1} == set(range(len(together.user)))
    last = together.user == len(histories) - 1
    assert (together.xy[last].tolist(), together.label[last].tolist()) == (alone.xy.tolist(), alone.label.tolist())


def test_a_sector_places_its_user_in_front_of_it_and_a_mast_without_azimuths_at_itself():
    users = users_of(*zip(*(diary(lambda *_, sector=sector: HOME + sector) for sector in range(3)), strict=True))
    east, north = (METHOD.find(users).xy - METHOD.masts.xy[HOME // 3]).T
    assert (np.degrees(np.arctan2(east, north)) + 10) % 360 - 10 == pytest.approx([0, 120, 240], abs=10)
    blind = method(ANTENNAS.with_columns(azimuth=pl.lit(None, pl.Float64)))
    assert blind.find(users).xy == pytest.approx(np.tile(METHOD.masts.xy[HOME // 3], (3, 1)))


def test_a_strong_mast_is_learnt_from_the_population():
    random, xy = np.random.default_rng(0), METHOD.masts.xy
    power = np.where(np.arange(400) == 210, 4.0, 1.0)
    homes = xy[210] + random.uniform(-3000, 3000, (500, 2))
    signal = oracles.signals(homes, xy, np.repeat(np.arange(400), 3), SECTOR * 120.0) * power.repeat(3)
    walls = diary(lambda *_: 0, 7)[0]
    antennas = [(row * random.exponential(size=(len(walls), 1200))).argmax(axis=1) for row in signal]
    learnt = METHOD.with_power(METHOD.power_evidence(users_of([walls] * len(homes), antennas))).log_power
    assert learnt.argmax() == 210
    assert learnt[210] == pytest.approx(np.log(4), abs=0.5)


def test_the_evidence_on_power_adds_up_alike_in_any_batches():
    random, walls = np.random.default_rng(0), diary(lambda *_: 0, 2)[0]
    # With few events, all at one sector, what a place says of a far mast rounds to almost nothing.
    antennas = [np.full(len(walls), sector) for sector in random.integers(1200, size=40)]
    steep = method(places__routine__path_loss_exponent=5)
    alone = pd.concat(steep.power_evidence(users_of([walls], [own])) for own in antennas)
    together = steep.power_evidence(users_of([walls] * len(antennas), antennas))
    assert alone.groupby("mast", as_index=False).sum().to_numpy().tolist() == together.to_numpy().tolist()


def test_positions_agree_with_a_fine_grid():
    random, coverage, xy = np.random.default_rng(1), METHOD.coverage, METHOD.masts.xy
    misses = []
    for home in xy[210] + random.uniform(-500, 500, (30, 2)):
        signal = oracles.signals(home[None], xy, coverage.sector_mast, SECTOR * 120.0)[0]
        counts = np.bincount((signal * random.exponential(size=(40, 1200))).argmax(axis=1), minlength=1200)
        leader, heard = counts.reshape(-1, 3).sum(axis=1).argmax(), np.flatnonzero(counts)
        places = (np.array([leader], np.int32), offsets_of([len(heard)]), heard.astype(np.int32), counts[heard] * 1.0)
        position, spread, _ = posterior_positions(*places, METHOD.radio)
        rivals = coverage.rivals[leader]
        mean, rms = oracles.posterior(counts.reshape(-1, 3)[rivals], xy[rivals], coverage.spacing_m[rivals])
        misses.append((np.linalg.norm(position[0] - mean) / rms, spread[0] / rms))
    offset, width = np.median(misses, axis=0)
    assert offset < 0.15
    assert width == pytest.approx(1, abs=0.15)


@given(st.floats(-60, 60))
def test_the_fast_logarithm_and_exponential(value):
    assert _exp(np.float32(value)) == pytest.approx(np.exp(value), rel=2e-4)
    assert _log(np.float32(np.exp(value))) == pytest.approx(value, abs=1e-4)
