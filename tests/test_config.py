import re

import pytest

from cellpulse.config import load_settings, parse_assignment, setting_names
from cellpulse.errors import SettingsError
from cellpulse.settings import Settings
from support import ROOT


def assigned(*texts):
    return load_settings(overrides=dict(map(parse_assignment, texts)))


def test_set_overrides_files_and_later_files_override_earlier(tmp_path):
    (tmp_path / "a.toml").write_text(
        "\ufeff[places]\r\nclusters = 4\r\nsweep = true\r\n[analysis]\r\nseed = 1", "utf-8"
    )
    (tmp_path / "b.toml").write_text("places.clusters = 5")
    settings = load_settings([tmp_path / "a.toml", tmp_path / "b.toml"], {"analysis.seed": "9"})
    assert (settings.places.clusters, settings.places.sweep, settings.analysis.seed) == (5, True, 9)


def test_values_are_taken_as_people_type_them():
    settings = assigned(
        "calendar.weekend=Friday, Saturday",
        "events.columns.cell=[lac,ci]",
        "events.outgoing=01",
        "events.separator=\\t",
        "events.columns.lat=",
        "calendar.timezone=europe/lisbon",
        "places.office_hours=8,16",
        "events.decimal_mark=','",
    )
    assert settings.calendar.weekend == ("fri", "sat")
    assert (settings.events.columns.cell, settings.events.columns.lat) == (("lac", "ci"), ())
    assert (settings.events.outgoing, settings.events.separator, settings.events.decimal_mark) == (("01",), "\t", ",")
    assert (settings.calendar.timezone, settings.places.office_hours) == ("Europe/Lisbon", (8, 16))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["places.metod=paper"], "Did you mean places.method?"),
        (["weekend=fri"], "Did you mean calendar.weekend?"),
        (["places.clusters=many"], "places.clusters cannot be 'many'"),
        (["calendar.timezone=Europe/Lisbn"], "Did you mean Europe/Lisbon?"),
        (["calendar.timezone=UTC+8"], "Use an IANA name"),
        (["calendar.timezone=localtime"], "unknown time zone"),
        (["analysis.from=2024-05-02", "analysis.to=2024-05-01"], "is after --to"),
        (["calendar.country=XX"], "no holidays are known for 'XX'"),
        (["places.sweep"], "has no value"),
    ],
)
def test_a_mistake_names_the_setting_and_the_cure(texts, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        assigned(*texts)


def test_the_example_holds_every_setting_at_its_default():
    example = ROOT / "conf" / "example.toml"
    assert load_settings([example]).model_dump() == Settings().model_dump()
    sections = re.findall(r"(?ms)^\[([\w.]+)\]$(.*?)(?=^\[|\Z)", example.read_text())
    listed = {f"{section}.{key}" for section, body in sections for key in re.findall(r"(?m)^(?:# )?(\w+) = ", body)}
    assert listed == set(setting_names())
