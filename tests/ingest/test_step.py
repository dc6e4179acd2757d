import gzip
import json
from datetime import date, datetime, time

import pandas as pd
import pytest

from cellpulse.errors import InputError, SettingsError, WorkspaceError
from support import instant

CELLS = "cell,lat,lon\nA,38.70,-9.10\nB,38.80,-9.10\n"
HEADER = "user,time,cell\n"


def test_utc_stamps_for_people_at_utc_plus_8(site):
    site.ingest(
        HEADER + "a,2024-03-31T16:00:00Z,A\na,2024-03-31 15:59:59,A", zone="Asia/Shanghai", events__timezone="UTC"
    )
    assert site.events()["local_time"].to_list() == [datetime(2024, 3, 31, 23, 59, 59), datetime(2024, 4, 1)]
    assert site.table("quality").select("day", "rows").rows() == [(date(2024, 3, 31), 1), (date(2024, 4, 1), 1)]
    only_april = site.events(**{"analysis.from": "2024-04-01", "analysis.to": "2024-04-01"})
    assert only_april["time"].dt.epoch("ms").to_list() == [instant("2024-03-31T16:00")]


def test_both_clock_changes_keep_every_call_in_its_local_hour(site):
    stamps = ("2024-03-31T00:30Z", "2024-03-31T01:30Z", "2024-10-27T00:30Z", "2024-10-27T01:30Z")
    summary = site.ingest(HEADER + "".join(f"a,{stamp},A\n" for stamp in stamps), zone="Europe/Rome")
    assert (summary.used, summary.repeated) == (4, 0)
    assert site.events()["local_time"].dt.hour().to_list() == [1, 3, 2, 2]


def test_repeats_count_once_within_and_across_files(site):
    twice, thrice, other = (
        "a,2024-03-14 08:00:00,A,12\n",
        "b,2024-03-14 08:00:00,A,12\n",
        "a,2024-03-14 08:00:00,A,13\n",
    )
    first = site.ingest("user,time,cell,duration\n" + twice * 2 + thrice * 3 + other + "a,never,A,1\n")
    assert (first.read, first.used, first.repeated, first.rejected) == (7, 3, 3, {"unreadable time": 1})
    second = site.file("msisdn;cell_id;timestamp;duration\na;A;1710403200;12.0\nc;B;1710403200;1\n")
    added = site.ingest(second)
    assert (added.used, added.repeated) == (1, 1)
    assert site.ingest(second).read == 0
    assert site.events().select("user", "duration").rows() == [("a", 12), ("a", 13), ("b", 12), ("c", 1)]
    assert site.table("quality").select("rows", "repeats", "users").rows() == [(8, 4, 3)]
    assert site.table("rejected").rows() == [(str(site.folder / "input1.csv"), "unreadable time", "a,never,A,1")]
    with pytest.raises(WorkspaceError, match="twice"):
        site.ingest(second, events__columns__duration="")


def test_a_callee_on_another_network_is_a_contact_until_they_have_a_cell(site):
    site.ingest(
        "caller,callee,time,cell\na,b,2024-03-14 08:00,A\nb,x,2024-03-14 09:00,B\na,y,2024-03-14 10:00,A", CELLS
    )
    assert site.events().select("user", "direction", "peer", "cell").rows() == [
        ("a", "out", "b", "A"), ("a", "out", "y", "A"), ("b", "in", "a", None), ("b", "out", "x", "B"),
    ]  # fmt: skip
    assert site.table("quality").select("users", "events", "located_share").rows() == [(2, 4, 0.75)]
    site.ingest("user,direction,peer,time,cell\ny,in,a,2024-03-14 10:00,B")
    assert site.events().filter(user="y").select("cell", "inferred").rows() == [("B", False)]


def test_only_touched_months_are_rewritten_and_the_rest_is_swept(site):
    site.ingest(HEADER + "a,2024-02-14 08:00,A\na,2024-03-14 08:00,A\n")
    before = site.workspace.store.manifest().periods
    site.ingest(HEADER + "a,2024-03-02 08:00,C\n")
    after = site.workspace.store.manifest().periods
    assert after[date(2024, 2, 1)] == before[date(2024, 2, 1)]
    assert not (site.out / "store" / before[date(2024, 3, 1)].folder).exists()
    assert site.events()["cell"].to_list() == ["A", "C", "A"]


def test_cells_move_retire_and_come_late(site):
    site.ingest(HEADER + "".join(f"a,2024-03-{day} 23:30,A\n" for day in (9, 10, 11, 20, 21)), zone="America/Lima")
    assert site.table("quality")["located_share"].max() == 0
    table = (
        "cell,lat,lon,valid_from,valid_to\nA,1,1,2024-03-10,2024-03-10\nA,2,2,2024-03-11,\nB,95,1,,\nC,1,,,\nD,3,3,,"
    )
    summary = site.ingest(cells=table, zone=None)
    assert summary.rejected_cells == {"impossible position": 1, "no position": 1}
    assert site.events()["lat"].to_list() == [None, 1, 2, 2, 2]
    site.ingest(cells="cell,lat,lon,valid_from,valid_to\nA,2,2,2024-03-11,2024-03-20", zone=None)
    assert site.events()["lat"].to_list() == [None, 1, 2, 2, None]
    days = site.table("quality").drop_nulls("located_share")
    assert days.select("located_share", "unknown_cells", "silent_cells").rows() == [
        (0, 1, 1),
        *[(1, 0, 1)] * 3,
        (0, 1, 1),
    ]


def test_a_cell_tables_rejected_rows_are_kept_once(site):
    with_a_bad_row = site.file(CELLS + "C,95,1")
    for table in (CELLS, with_a_bad_row, with_a_bad_row):
        site.ingest(cells=table)
    assert site.table("rejected")["raw"].to_list() == ["C,95,1"]


def test_cell_ids_that_lack_their_area_are_refused(site):
    with pytest.raises(InputError, match=r"two places at once.*cells\.columns\.cell"):
        site.ingest(cells="lac,cell,lat,lon\n1,1,38,-9\n2,1,39,-9\n1,2,38,-9\n2,2,39,-9\n1,3,38,-9")


def test_day_and_month_are_told_by_the_data_then_remembered(site):
    nightly = HEADER + "a,04/03/2024 08:00,A\n"
    with pytest.raises(InputError, match=r"events\.date_order"):
        site.ingest(nightly)
    site.ingest(HEADER + "a,03/01/2024 08:00,A\n" * 9000 + "a,03/13/2024 08:00,A\n")
    site.ingest(nightly)
    assert site.events()["local_time"].dt.date().to_list() == [date(2024, 3, 1), date(2024, 3, 13), date(2024, 4, 3)]


def test_a_mark_in_durations_is_told_by_the_data_or_asked_for(site):
    text = "user;time;duration\na;2024-03-14 08:00;1.200\n"
    with pytest.raises(InputError, match=r"events\.decimal_mark"):
        site.ingest(text)
    site.ingest(text + "a;2024-03-14 09:00;12,5\n")
    assert site.events()["duration"].to_list() == [1200, 12.5]


def test_settings_of_a_source_are_remembered(site):
    site.ingest("A|a|20240314 0800\n", events__names="cell,user,time")
    site.ingest("who,when\nb,20240314 0800\n", events__columns__user="who", events__columns__time="when")
    site.file("B|c|20240315 0800\n", "night/1.csv")
    site.ingest(site.file("who,when\nd,20240315 0800\n", "night/2.csv").parent)
    assert site.events("parties").select("user", "cell").rows() == [("a", "A"), ("b", None), ("c", "B"), ("d", None)]


def test_a_file_with_no_usable_row_is_named_and_can_be_read_again(site):
    site.file(HEADER + "a,2024-03-14 08:00,A\nb,2024-03-14 08:00,A", "in/good.csv")
    odd = site.file(HEADER + "c,14|03|2024 08h15,A", "in/odd.csv")
    assert f"Files with no usable row: 1, such as {odd}." in site.ingest(odd.parent).notes
    assert site.ingest(odd, events__time_format="%d|%m|%Y %Hh%M").used == 1


def test_settings_outlive_a_change_of_header_and_say_so(site):
    site.ingest(HEADER + "a,2024-07-14 08:00,A", zone="Asia/Tokyo", events__timezone="UTC")
    summary = site.ingest("Cell;Time;User;imei\nA;2024-07-14 08:00;b;1", zone=None, events__max_duration_s=60)
    assert "Settings taken over from earlier files with these columns: events.timezone." in summary.notes
    assert site.events()["local_time"].dt.hour().to_list() == [17, 17]


def test_a_cell_id_that_needs_its_area_is_asked_about(site):
    text = "user,time,lac,ci\na,2024-03-14 08:00,10,1\nb,2024-03-14 08:00,20,1"
    with pytest.raises(InputError, match=r"events\.columns\.cell=lac,ci"):
        site.ingest(text)
    site.ingest(text, events__columns__cell="lac,ci")
    assert site.events()["cell"].to_list() == ["10-1", "20-1"]


def test_parquet_with_date_and_time_columns(site):
    pd.DataFrame({"user": ["a"], "date": [date(2024, 3, 14)], "time": [time(0, 12, 30)]}).to_parquet(site.folder / "e")
    site.ingest(site.folder / "e")
    assert site.events()["local_time"].to_list() == [datetime(2024, 3, 14, 0, 12, 30)]


def test_a_folder_of_mixed_files_with_awkward_names(site):
    folder = site.folder / "in [copy] 100% é"
    site.file(gzip.compress((HEADER + "a,2024-03-14 08:00,A\r").encode()), f"{folder}/1 {{x}}.csv.gz")
    site.file(b"cell;note;time;user\nA;caf\xe9;14.03.2024 08:00;b\nA;;;b", f"{folder}/2.CSV")
    site.file("", f"{folder}/_SUCCESS")
    site.file("", f"{folder}/empty.csv")
    frame = pd.DataFrame({"user_id": [b"\x00\xff"], "timestamp": pd.to_datetime(["2024-03-14 08:00"]), "cell": [12.0]})
    (folder / "type=sms").mkdir()
    frame.to_parquet(folder / "type=sms" / "naive.parquet")
    frame.assign(user_id=7, timestamp=frame.timestamp.dt.tz_localize("Asia/Tokyo")).to_parquet(folder / "zoned.parquet")
    site.ingest(folder, zone="Asia/Tokyo")
    events = site.events()
    assert events.select("user", "cell", "type").rows() == [
        ("00ff", "12", "sms"),
        ("7", "12", None),
        ("a", "A", None),
        ("b", "A", None),
    ]
    assert set(events["local_time"]) == {datetime(2024, 3, 14, 8)}
    assert site.table("rejected")["file"].to_list() == [str(folder / "2.CSV")]


def test_a_quoted_line_break_stays_in_its_row(site):
    header, broken = 'March\n"user",note,time,cell\n', 'a,"two\r\nlines, ""quoted""",2024-03-14 08:00,A\n'
    summary = site.ingest(header + broken + "b,,2024-03-14 08:00,\nc,short\n")
    assert (summary.used, summary.rejected) == (2, {"malformed row": 1})
    assert site.events("parties").select("user", "cell").rows() == [("a", "A"), ("b", None)]
    assert site.table("rejected")["raw"].to_list() == ["c,short"]


def test_utf16_is_read_when_named_and_a_glob_finds_files(site):
    site.file((HEADER + "é,2024-03-14 08:00,A\n").replace("\n", "\r\n").encode("utf-16"), "08:00.txt")
    with pytest.raises(InputError, match=r"events\.encoding"):
        site.ingest(site.folder / "*.txt")
    site.ingest(site.folder / "*.txt", events__encoding="utf-16")
    assert site.events().select("user", "cell").rows() == [("é", "A")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "is empty"),
        (
            HEADER + "a,45365.3,A\nb,45365.4,A\nc,2024-03-14 08:00,A",
            r"2 of 3 rows were rejected.*unreadable time.*serial",
        ),
        (HEADER + "a,2024-03-14,A\nb,2024-03-15,A", "time of day"),
        ("user,time,direction\na,2024-03-14 08:00,1", r"events\.outgoing"),
    ],
)
def test_useless_input_stops_and_stores_nothing(site, text, message):
    with pytest.raises(InputError, match=message):
        site.ingest(text)
    assert not site.out.exists()


def test_a_workspace_keeps_its_zone_and_format_and_survives_an_empty_night(site):
    with pytest.raises(SettingsError, match="--timezone"):
        site.ingest(HEADER, zone=None)
    site.ingest(HEADER + "a,2024-03-14 08:00,A")
    assert any("is empty" in line for line in site.ingest("").lines())
    assert site.events().height == 1
    with pytest.raises(WorkspaceError, match="time zone UTC, not Asia/Tokyo"):
        site.ingest(HEADER, zone="Asia/Tokyo")
    with pytest.raises(WorkspaceError, match=r"store\.grid_m=100"):
        site.ingest(HEADER, store__grid_m=50)
    (manifest,) = (site.out / "store").glob("manifest-*.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(WorkspaceError, match="format 99"):
        site.events()


def test_quality_shows_a_gap_a_surge_and_a_machine(site):
    days = dict.fromkeys(range(4, 9), 30) | {11: 30, 12: 200}
    del days[6]
    rows = [f"u{n},2024-03-{day:02} 08:00,A\n" for day, count in days.items() for n in range(count)]
    machine = [f"m,{1710288000 + second},A\n" for second in range(0, 60_000, 100)]
    site.ingest(HEADER + "".join(rows + machine), CELLS)
    quality = site.table("quality")
    assert quality.filter("unusual_volume")["day"].dt.day().to_list() == [6, 12, 13]
    assert quality["machine_users"].to_list() == [0] * 9 + [1]
    assert "m" in site.events("subscribers")["user"]
    assert "m" not in site.events("people")["user"]
