import numpy as np
import polars as pl
import pytest

from cellpulse import api
from cellpulse.clock import Calendar
from cellpulse.errors import WorkspaceError
from cellpulse.settings import CalendarSettings
from cellpulse.simulate.calls import simulate_events
from cellpulse.simulate.country import build_country
from cellpulse.simulate.people import build_people
from support import settings_with

SETTINGS = settings_with(simulate__users=600, simulate__masts=150)


@pytest.fixture(scope="module")
def made(spark):
    country = api.simulate_country(spark, SETTINGS)
    return (pl.DataFrame(country.events.toArrow()), pl.DataFrame(country.people.toArrow()), pl.DataFrame(country.cells))


def test_a_persons_events_depend_on_the_seed_alone(made):
    def alone(settings):
        return simulate_events(
            build_people(build_country(settings.simulate), np.array([17])),
            Calendar("UTC", CalendarSettings(weekend=("sat", "sun"))),
        )

    assert made[0].filter(user=made[1]["user"][17]).equals(alone(SETTINGS))
    assert not alone(settings_with(simulate__users=600, simulate__masts=150, simulate__seed=1)).equals(alone(SETTINGS))


def test_both_legs_of_a_call_on_the_network_agree(made):
    events, people, _ = made
    legs = events.filter(pl.col("peer").is_in(people["user"].implode()))
    outgoing = legs.filter(direction="out").select("call_id", "time", "duration", "user", "peer").sort("call_id")
    incoming = (
        legs.filter(direction="in").select("call_id", "time", "duration", user="peer", peer="user").sort("call_id")
    )
    assert 0.4 < legs.height / events.height < 0.8
    assert outgoing.equals(incoming)


def test_the_population_follows_the_settings(made):
    events, people, cells = made
    per_user = events["user"].value_counts()["count"]
    assert per_user.mean() / 28 == pytest.approx(7, rel=0.2)
    assert per_user.quantile(0.9) > 4 * per_user.quantile(0.1)
    assert people["work_lat"].null_count() / 600 == pytest.approx(0.4, abs=0.06)
    assert set(people["shift"]) == {None, "day", "early", "late", "night"}
    assert cells.group_by("lat", "lon").len()["len"].to_list() == [3] * 150


def test_day_workers_call_from_work_at_eleven_and_from_home_at_night(made):
    events, people, cells = made
    time = pl.col("time").str.to_datetime()
    rows = events.join(people.filter(shift="day"), on="user").join(cells.cast({"cell": pl.String}), on="cell")
    off = {
        spot: (pl.col("lat") - pl.col(f"{spot}_lat")) ** 2 + (pl.col("lon") - pl.col(f"{spot}_lon")) ** 2
        for spot in ("home", "work")
    }
    rows = rows.filter(time.dt.weekday() <= 5).select(hour=time.dt.hour(), nearer_work=off["work"] < off["home"])
    assert rows.filter(hour=11)["nearer_work"].mean() > 0.65
    assert rows.filter(pl.col("hour") < 6)["nearer_work"].mean() < 0.25


def test_it_never_replaces_a_users_own_files(site):
    own = site.file("mine", "out/events/march.csv")
    with pytest.raises(WorkspaceError, match="would be lost"):
        api.simulate(site.workspace, SETTINGS)
    assert own.read_text() == "mine"
