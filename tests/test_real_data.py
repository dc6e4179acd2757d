"""The public data sets, where they are at hand."""

import polars as pl
import pytest

from cellpulse import api, pipeline
from support import DATA, ROOT, needs_data

pytestmark = [needs_data, pytest.mark.slow]


def run(site, zone, events, cells=None, mapping=None):
    mappings = [ROOT / "conf" / "mappings" / f"{mapping}.toml"] if mapping else []
    settings = api.load_settings(mappings, {"calendar.timezone": zone})
    paths = ([DATA / name] if name else [] for name in (events, cells))
    return "\n".join(pipeline.run(site.workspace, settings, *paths))


def test_gowalla(site):
    said = run(site, "America/New_York", "gowalla_nyc", mapping="gowalla")
    assert "138,957 rows read = 138,951 used + 6 repeated + 0 rejected" in said
    places = site.table("places")
    assert places.height > 10
    assert places["lat"].is_between(40.4, 41).all()
    assert places["lon"].is_between(-74.4, -73.6).all()


def test_multimno(site):
    said = run(site, "Europe/Madrid", "multimno/mno_events", "multimno/mno_network", "multimno")
    assert "1,823 rows read" in said
    assert site.table("rejected")["reason"].to_list() == ["no user"] * 594
    # The other five users are corrupted on purpose: their cells are unknown and their coordinates impossible.
    assert site.table("places")["user"].n_unique() == 5
    assert 40.39 < site.table("places")["lat"].median() < 40.45


def test_vast_keeps_calls_that_share_user_and_time(site):
    said = run(site, "UTC", "vast2008/CellPhoneCallRecords.csv", mapping="vast2008")
    assert "9,834 used" in said
    assert "Skipped places" in said
    assert site.events().filter(pl.col("duration").is_null(), direction="out").height == 4


def test_bandicoot_names_its_user_after_the_file(site):
    run(site, "America/New_York", "bandicoot/ego.csv", "bandicoot/antennas.csv", "bandicoot")
    assert site.events().drop_nulls("lat")["user"].to_list() == ["ego"] * 314


def test_opencellid(site):
    assert "Cells: 881 read" in run(site, "Europe/Rome", None, "trento/tn_lte_raw.csv", "opencellid")
