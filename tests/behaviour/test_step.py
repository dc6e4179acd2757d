import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellpulse import api
from cellpulse.errors import InputError
from support import Site, settings_with

CELLS = "cell,lat,lon\nA,40,-8\nB,40.1,-8\nC,40,-7.9\n"
NORTH_KM = 11.104


def features_of(site, **overrides):
    api.features(site.workspace, settings_with(features__min_events=1, **overrides))
    return {row["user"]: row for row in site.table("features").iter_rows(named=True)}


def test_a_row_per_call_gives_both_parties_the_distance_and_direction(site):
    site.ingest("caller,callee,time,cell,peer_cell\na,b,2024-03-01 10:00,A,B\na,x,2024-03-01 12:00,A,\n", CELLS)
    found = features_of(site)
    assert found.keys() == {"a", "b"}
    assert (found["a"]["distance_out_mean_km"], found["a"]["direction_north"]) == pytest.approx((NORTH_KM, 1), 1e-3)
    assert (found["b"]["distance_in_mean_km"], found["b"]["direction_north"]) == pytest.approx((NORTH_KM, -1), 1e-3)
    assert (found["a"]["contacts"], found["a"]["distance_in_mean_km"], found["a"]["duration_mean_s"]) == (2, None, None)


def test_legs_pair_by_call_id_across_months_but_not_when_the_id_is_reused_or_shared(site):
    legs = [
        "a,2024-03-31 23:59:59,A,out,1",
        "b,2024-04-01 00:00:02,B,in,1",
        "b,2024-04-01 00:04:00,C,in,1",
        "later,2024-04-01 09:00:00,C,in,1",
        *(f"three{n},2024-04-02 09:00:00,{cell},,2" for n, cell in enumerate("ABC")),
        *(f"both_call{n},2024-04-02 09:00:00,{cell},out,3" for n, cell in enumerate("AB")),
        *(f"no_id{n},2024-04-02 09:00:00,{cell},," for n, cell in enumerate("AB")),
    ]
    site.ingest("user,time,cell,direction,call_id\n" + "\n".join(legs), CELLS)
    distances = {user: row["distance_mean_km"] for user, row in features_of(site).items() if row["distance_mean_km"]}
    assert distances == pytest.approx({"a": NORTH_KM, "b": (NORTH_KM + 8.539) / 2}, 1e-3)


@pytest.fixture(scope="module")
def country(spark, tmp_path_factory):
    site = Site(spark, tmp_path_factory.mktemp("country"))
    settings = settings_with(simulate__users=400, simulate__masts=60, simulate__start="2024-03-18")
    made = api.simulate_country(spark, settings)
    site.rows = pl.DataFrame(made.events.toArrow())
    site.ingest(site.rows.write_csv(), made.cells.to_csv(index=False))
    site.cells = made.cells
    return site


def test_linked_legs_equal_given_peer_cells_at_any_partitioning_and_sample(country, site, monkeypatch):
    others = country.rows.select("call_id", peer="user", peer_cell="cell")
    given = country.rows.join(others, on=["call_id", "peer"], how="left").drop("call_id")
    site.ingest(given.sample(fraction=1, shuffle=True, seed=1).write_csv(), country.cells.to_csv(index=False))
    expected = pl.DataFrame(list(features_of(site).values()), infer_schema_length=None).sort("user")
    monkeypatch.setattr("cellpulse.store.histories._EVENTS_PER_TASK", 15_000)
    linked = api.user_features(api.open_histories(country.workspace, settings_with(analysis__sample=0.5)))
    linked = pl.DataFrame(linked.toArrow()).sort("user")
    assert 150 < linked["distance_mean_km"].count() < 250
    assert_frame_equal(linked, expected.join(linked, on="user", how="semi").sort("user"), check_exact=True)


def test_a_saved_model_keeps_its_segments_in_another_period_and_frame(country, tmp_path):
    api.segments(country.workspace, settings_with(analysis__to="2024-04-14"))
    first, saved = country.table("segments"), tmp_path / "model.json"
    saved.write_bytes((country.out / "restricted" / "segment_model.json").read_bytes())
    moved = Site(country.workspace.spark, tmp_path)
    # New masts far to the north move the origin of the coordinates.
    more = "".join(f"new{n},{43 + n / 100},-8,0,65\n" for n in range(70))
    moved.ingest(country.rows.write_csv(), country.cells.to_csv(index=False) + more)
    for last_day, agreement in (("2024-04-14", 0.98), ("2024-04-05", 0.75)):
        api.segments(moved.workspace, settings_with(analysis__to=last_day), saved)
        both = first.join(moved.table("segments"), on="user")
        assert first["segment"].n_unique() > 1
        assert (both["segment"] == both["segment_right"]).mean() > agreement
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"mean": [1]}))
    with pytest.raises(InputError, match="is not a segment model"):
        api.segments(moved.workspace, settings_with(), saved)


def test_a_step_reruns_only_when_its_input_or_settings_change(site):
    site.ingest("user,time,cell\na,2024-03-01 10:00,A\na,2024-03-01 10:10,B\n", CELLS)
    smoothed = features_of(site)["a"]["path_length_km"]
    run = site.workspace.step_record("features").run
    features_of(site)
    assert site.workspace.step_record("features").run == run
    assert smoothed == pytest.approx(NORTH_KM / 5, 1e-3)
    assert features_of(site, features__smoothing_min=0)["a"]["path_length_km"] == pytest.approx(NORTH_KM, 1e-3)
    site.ingest("user,time,cell\na,2024-03-02 10:00,A\n")
    assert features_of(site, features__smoothing_min=0)["a"]["events"] == 3
    track = api.smoothed_tracks(api.open_histories(site.workspace, settings_with())).orderBy("time").collect()
    assert [row.lat for row in track] == pytest.approx([40.04, 40.06, 40])
