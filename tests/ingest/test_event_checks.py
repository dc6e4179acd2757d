import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellpulse.errors import InputError
from cellpulse.store.cell_keys import split_keys
from support import checked, instant

CLEAN = "user,time,cell,duration\n007,2024-03-14 08:15:00,A1,12\n7,2024-03-15 00:00:00,B2,1200\n"
T = "2024-03-14 08:15:00"


def legs(text, **overrides):
    events, _ = checked(text, **overrides)
    return set(events.select("user", "direction", "peer", "cell", "peer_cell", "inferred").iter_rows())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("duration,", "duration"),
        CLEAN.replace("\n", "\r\n\r\n") + ",,,\n  \n",
        "\ufeff" + CLEAN,
        CLEAN.replace("A1", "A1\x00"),
        "Calls for March, all regions\nExported;2024-04-01\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n".join(",".join(f'"{value}"' for value in line.split(",")) for line in CLEAN.splitlines()),
        CLEAN.replace("user,time,cell,duration", " MSISDN ,TimeStamp,Cell ID,Duration (s)"),
        CLEAN.replace(",12\n", ",12.0\n").replace("1200", "1.2E3"),
        CLEAN.replace(",12\n", ",0:00:12\n").replace("1200", '"1,200"'),
        CLEAN + "user,time,cell,duration\n",
        "{1}\n{0}\n{2}".format(*CLEAN.splitlines()),
        'note,user,time,cell,duration\n"a, ""b""",007,2024-03-14 08:15:00,A1,12\n5" x,7,2024-03-15,B2,1200',
        "user,date,time,cell,duration\n007,2024-03-14,08:15:00,A1,12\n7,2024-03-15,00:00:00,B2,1200",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text):
    events, rejected = checked(text)
    assert rejected == []
    assert events.select("user", "time", "cell", "duration").rows() == [
        ("007", instant("2024-03-14T08:15"), "A1", 12),
        ("7", instant("2024-03-15T00:00"), "B2", 1200),
    ]


def test_ids_are_text():
    ids = ["007", "7", "12345678901234567890", "12345678901234567891", "+351912", "1e5", "é"]
    events, _ = checked("user,time,cell\n" + "".join(f"{user},{T},12.0\n" for user in [*ids, "e\u0301"]))
    assert events["user"].to_list() == [*ids, "é"]
    assert set(events["cell"]) == {"12"}


def test_each_bad_row_is_rejected_for_its_reason_and_spares_its_neighbours():
    rows = [
        f",{T},A",
        "a,,A",
        "a,soon,A",
        "a,1970-01-01 00:00:00,A",
        f"3.51912E+11,{T},A",
        f'a,{T},"A',
        f"a,{T}",
        f"a,{T},A,B",
    ]
    events, rejected = checked("user,time,cell\n" + "".join(f"{row}\nok,{T},A\n" for row in rows))
    assert rejected == [
        "no user",
        "no time",
        "unreadable time",
        "impossible time",
        "damaged user id",
        *["malformed row"] * 3,
    ]
    assert events["user"].to_list() == ["ok"] * len(rows)


def test_an_impossible_duration_is_unknown_and_the_event_is_kept():
    events, _ = checked("user,time,duration\n" + "".join(f"a,{T},{d}\n" for d in ("-5", "1e9", "inf", "long", "", "0")))
    assert events["duration"].to_list() == [None] * 5 + [0]


def test_a_null_longitude_and_a_latitude_of_95_give_no_position():
    rows = ("38,7223;-9,1393", "38,7;", "95;-9,1", "0;0")
    events, rejected = checked("user;time;lat;lon\n" + "".join(f"a;{T};{row}\n" for row in rows))
    points = split_keys(events["cell"], 100)
    assert rejected == []
    assert points["lat"].to_list() == [pytest.approx(38.7223, abs=5e-4), None, None, None]
    assert points["lon"].to_list() == [pytest.approx(-9.1393, abs=6e-4), None, None, None]


def test_a_cell_id_may_span_columns_and_a_file_may_lack_its_header():
    events, _ = checked(f"a,{T},10,007\n", events__names="user,time,lac,ci", events__columns__cell="lac,ci")
    assert events["cell"].to_list() == ["10-007"]


def test_a_call_row_gives_each_party_an_event():
    text = f"caller,callee,time,caller_cell,callee_cell\na,b,{T},A,B\nc,d,{T},,D\ne,,{T},E,\n,f,{T},,F"
    assert legs(text) == {
        ("a", 1, "b", "A", "B", False), ("b", -1, "a", "B", "A", True),
        ("d", -1, "c", "D", None, False), ("c", 1, "d", None, "D", True),
        ("e", 1, None, "E", None, False), ("f", -1, None, "F", None, False),
    }  # fmt: skip


def test_a_leg_row_gives_one_event():
    assert legs(f"msisdn,caller,callee,time,cell\na,a,b,{T},A\na,c,a,{T},A") == {
        ("a", 1, "b", "A", None, False),
        ("a", -1, "c", "A", None, False),
    }
    assert legs(f"user,peer,direction,time\na,b,2,{T}\na,c,MOC,{T}", events__incoming="2") == {
        ("a", -1, "b", None, None, False),
        ("a", 1, "c", None, None, False),
    }


def test_a_record_type_says_whose_record_a_row_is():
    assert legs(f"record_type,calling_number,called_number,time,cell\nMTC,a,b,{T},B") == {
        ("b", -1, "a", "B", None, False),
        ("a", 1, "b", None, "B", True),
    }
    assert legs(f"msisdn,b_number,call_type,time,cell\na,b,Incoming,{T},A\na,c,voice,{T},A") == {
        ("a", -1, "b", "A", None, False),
        ("a", 1, "c", "A", None, False),
    }


def test_caller_callee_and_direction_need_a_choice():
    text = f"caller,callee,direction,time,cell\na,b,in,{T},X"
    with pytest.raises(InputError, match=r"events\.columns\.caller=caller.*events\.columns\.user=caller"):
        legs(text)
    assert legs(text, events__columns__user="caller") == {("a", -1, "b", "X", None, False)}
    assert legs(text, events__columns__caller="caller") == {
        ("b", -1, "a", "X", None, False),
        ("a", 1, "b", None, "X", True),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "user,when,cell\na,b,c",
            r"test\.csv has no time column\. Its columns are: user, when, cell\..*events\.columns\.time",
        ),
        (f"a,{T},c", r"events\.names"),
        (f"user,time,lat\na,{T},1", "has no lon column"),
        (f"who,when,lat\na,{T},1", r"has no user or time or lon column.*user=NAME --set events\.columns\.time=NAME"),
        (f"user,time,Time\na,{T},{T}", "two columns named time"),
        ("PK\x03\x04\x14\x00\x00\x00x", "Save a workbook as CSV"),
    ],
)
def test_a_file_that_cannot_be_mapped_says_why(text, message):
    with pytest.raises(InputError, match=message):
        checked(text)


@given(
    st.lists(
        st.lists(st.sampled_from(["1", "NA", " ", ",", "", "1.5E+11", ".0", "é", "\t", '"', "a b"]), max_size=4),
        max_size=4,
    )
)
def test_a_row_is_read_alike_among_bare_rows_and_among_odd_ones(pieces):
    rows = [f"{''.join(row[:2])},2024-03-01 10:00,{''.join(row[2:])}" if row else "" for row in pieces]
    text = "\n".join(["u,2024-03-01 10:00,A", *rows, ""])
    (alone, rejected), (mixed, also_rejected) = (
        checked(text + more, events__separator=",", events__names="user,time,cell")
        for more in ("", "é,2024-03-01 10:00,A")
    )
    assert (alone.rows(), rejected) == (mixed.rows()[:-1], also_rejected)
