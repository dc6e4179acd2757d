import json
import threading
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellpulse import api
from cellpulse.errors import QualityError, WorkspaceError
from cellpulse.files import Files
from cellpulse.workspace import lock
from support import Site, settings_with

CELLS = "cell,lat,lon\nA,40,-8\nB,40.1,-8\n"


def days(*numbers, users=20, month=3):
    rows = (
        f"u{user},2024-{month:02}-{day:02} {hour}:00,{'AB'[user % 2]}\n"
        for day in numbers
        for user in range(users)
        for hour in (10, 22)
    )
    return "user,time,cell\n" + "".join(rows)


def test_expire_drops_old_days_and_what_was_made_of_them(site):
    site.ingest(days(27, 28, month=2) + "u1,never,A\n", CELLS, zone="Asia/Tokyo")
    site.ingest(days(1, 2, 3, 4), zone=None)
    for name, first in (("old", "2024-03-01"), ("new", "2024-03-03")):
        api.features(
            api.Workspace(site.workspace.spark, site.out, name),
            settings_with(None, analysis__from=first, features__min_events=1),
        )
    assert api.expire(site.workspace, settings_with(None), 2)[0].startswith(
        "Dropped 160 events on 4 days before 2024-03-03"
    )
    assert site.events()["local_time"].dt.day().value_counts().sort("local_time").rows() == [(3, 40), (4, 40)]
    assert site.table("quality").select("day", "rows", "repeats").rows() == [
        (date(2024, 3, day), 40, 0) for day in (3, 4)
    ]
    assert site.table("rejected").is_empty()
    assert [(site.out / "results" / name / "restricted" / "features").exists() for name in ("old", "new")] == [
        False,
        True,
    ]
    assert len(list((site.out / "store").rglob("day=*"))) == 1
    api.expire(site.workspace, settings_with(None), date(2025, 1, 1))
    assert site.ingest(days(9), zone=None).used == 40


def everything_in(folder):
    for file in (path for path in folder.rglob("*") if path.is_file()):
        yield str(pl.read_parquet(file).rows()) if file.suffix == ".parquet" else file.read_bytes().decode("latin-1")


@pytest.mark.slow
def test_erase_leaves_no_trace_of_one_subscriber_and_everyone_else_as_they_were(site):
    random = np.random.default_rng(0)
    names = np.array(["gone77", "gone777", "xgone77", *(f"u{n}" for n in range(30))])
    user, peer = random.integers(len(names), size=(2, 1500))
    rows = {"user": names[user], "peer": names[peer], "time": 1_708_900_000 + random.integers(900_000, size=1500)}
    rows |= {
        "lat": np.where(user == 0, 41.5, 40 + user % 3 / 10),
        "lon": -8,
        "duration": np.where(user == 0, 9000, 60),
        "call_id": names[peer],
    }
    file = site.file(
        pl.DataFrame(rows).write_csv() + "gone77,u1,never,40,-8,1,\ngone777,u1,never,40,-8,1,\n", "in/a.csv"
    )
    list(api.run(site.workspace, settings_with(), file))
    api.places(api.Workspace(site.workspace.spark, site.out, "dated"), settings_with())
    api.stream(site.workspace, settings_with(), api.StreamOptions(file.parent, drain=True))
    site.workspace.keep_log("old.log", b"failed on gone77.")
    before, places = site.events(), site.table("places")
    assert sum("'gone77'" in text for text in everything_in(site.out)) > 8
    done, missed = api.erase(site.workspace, settings_with(), ["gone77", "+u1"])
    assert done.startswith(f"Erased {(user == 0).sum()} of their events")
    assert missed.startswith("The store had no event of +u1.")
    left = "".join(everything_in(site.out)).replace("gone777", "").replace("xgone77", "")
    assert "gone77" not in left
    assert (
        pl.concat(
            [site.table("masts")["lat"], api.open_histories(site.workspace, settings_with()).antennas.table["lat"]]
        ).max()
        < 41
    )
    known = pl.col("peer") != "gone77"
    assert_frame_equal(
        site.events(),
        before.filter(pl.col("user") != "gone77").with_columns(pl.when(known).then(pl.col("peer", "call_id"))),
    )
    assert_frame_equal(site.table("places"), places.filter(pl.col("user") != "gone77"), check_row_order=False)
    assert site.table("rejected")["raw"].str.head(8).to_list() == ["gone777,"]
    assert site.table("quality")["repeats"].sum() == 0
    assert api.erase(site.workspace, settings_with(), ["gone77"])[0].startswith("Nothing")


def test_a_changed_cell_table_recounts_only_the_periods_that_it_affects(site, spark, monkeypatch):
    first, later = (
        "cell,lat,lon,valid_from\nA,40,-8,\n",
        "cell,lat,lon,valid_from\nB,40.1,-8,2024-03-02\nnew,41,-8,\nA,42,-8,2024-03-01\n",
    )
    events = days(28, month=2) + days(1, 2).partition("\n")[2]
    site.ingest(events, first)
    recounted = []
    original = api.Histories.scan_users
    monkeypatch.setattr(
        api.Histories, "scan_users", lambda self, *rest: recounted.append(self.days[0]) or original(self, *rest)
    )
    site.ingest(None, later)
    assert recounted == [date(2024, 3, 1)]
    at_once = Site(spark, site.folder / "other")
    at_once.ingest(events, first + later.partition("\n")[2])
    assert_frame_equal(site.table("quality"), at_once.table("quality"))


def test_check_fails_on_a_missing_thin_or_unplaced_last_day(site):
    site.ingest(
        days(4, 5, 6, 7, users=60)
        + days(8, users=6).partition("\n")[2]
        + days(11, users=60).partition("\n")[2].replace(",A", ",X").replace(",B", ",Y"),
        CELLS,
    )
    assert api.check(site.workspace, settings_with(analysis__to="2024-03-07")) == [
        "The quality checks pass for 2024-03-07."
    ]
    for day, message in (
        (8, "volume is 0.10 times"),
        (9, "no events"),
        (11, "only 0% of the events"),
        (12, "no events"),
    ):
        with pytest.raises(QualityError, match=message):
            api.check(site.workspace, settings_with(analysis__to=date(2024, 3, day)))


def test_two_writers_take_turns(site, spark):
    writers = [
        threading.Thread(
            target=api.ingest, args=(api.Workspace(spark, site.out), settings_with(), site.file(days(day)))
        )
        for day in (1, 2)
    ]
    [writer.start() for writer in writers]
    [writer.join() for writer in writers]
    assert site.table("quality")["events"].to_list() == [40, 40]


def test_an_abandoned_lease_is_taken_over_and_its_holder_cannot_commit(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "ABANDONED_S", 0.2)
    files = Files(spark)
    with lock._lease(files, f"file:{tmp_path}") as stalled, lock._lease(files, f"file:{tmp_path}") as new:
        new()
        with pytest.raises(WorkspaceError, match="took over"):
            stalled()
    assert not (tmp_path / ".lock").exists()


@pytest.mark.parametrize("moves", [0, 1, 2, 4])
def test_a_step_that_dies_while_it_swaps_leaves_the_old_or_the_new_outputs(site, monkeypatch, moves):
    site.ingest(days(1, 2, 3, 4, 5), CELLS)
    api.features(site.workspace, settings_with())
    move, done = Files.move, []

    def dying(self, *paths):
        if len(done) == moves:
            raise KeyboardInterrupt
        done.append(move(self, *paths))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Files, "move", dying)
        api.features(site.workspace, settings_with(features__min_events=11))
    with site.workspace.locked():
        about = json.loads((site.out / "public" / "about" / "features.json").read_text())
    found = (
        site.table("features").height,
        about["settings"]["features.min_events"],
        site.workspace.step_record("features").given.get("features.min_events"),
    )
    assert found == ((0, 11, 11) if moves else (20, 10, None))
