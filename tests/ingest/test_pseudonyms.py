import logging

import pytest

from cellpulse.errors import InputError, WorkspaceError

SECRET = "correct-horse-battery-staple"
EVENTS = (
    "caller,callee,time,call_id\n351911,351922,2024-03-01 10:00,351911-1\n"
    "351922,351911,2024-03-01 11:00,\n351933,351911,never,\n"
)


def test_both_parties_are_renamed_and_neither_ids_nor_key_are_kept(site, caplog):
    key = site.file(SECRET + "\n", "key")
    with caplog.at_level(logging.DEBUG, "cellpulse"):
        site.ingest(EVENTS, pseudonyms__key_file=str(key))
    events = site.events()
    assert set(events["user"]) == set(events["peer"])
    assert events["user"].n_unique() == 2
    assert "3519" not in events.write_csv() + site.table("rejected").write_csv()
    assert site.table("rejected")["reason"].to_list() == ["unreadable time"]
    spark = site.workspace.spark
    plans = spark._jsparkSession.sharedState().statusStore().executionsList()
    told = caplog.text + str(spark.conf.getAll) + plans.last().physicalPlanDescription()
    assert SECRET not in told
    assert not [file for file in site.out.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]
    key.write_bytes(b"\xef\xbb\xbf" + SECRET.encode() + b"\r\n")
    assert site.ingest(EVENTS, pseudonyms__key_file=str(key)).repeated == 2


def test_another_key_no_key_and_a_short_key_are_refused(site):
    site.ingest(EVENTS, pseudonyms__key_file=str(site.file(SECRET)))
    with pytest.raises(WorkspaceError, match="another key"):
        site.ingest(EVENTS, pseudonyms__key_file=str(site.file(SECRET + "!")))
    with pytest.raises(WorkspaceError, match="are pseudonyms"):
        site.ingest(EVENTS)
    with pytest.raises(InputError, match="under 16 bytes"):
        site.ingest(EVENTS, pseudonyms__key_file=str(site.file("short")))
