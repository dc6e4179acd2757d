"""Which input column holds which field: by the settings, or else by its usual names."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from cellpulse.errors import InputError
from cellpulse.settings.inputs import EventFormat, FileFormat

Mapping = dict[str, tuple[str, ...]]

_CELL = "cell cell_id cgi ecgi eci ci cid cell_identity antenna antenna_id tower tower_id cell_tower "
_CELL += "cell_tower_id bts bts_id location_id mast mast_id site site_id"
_LAT, _LON = "lat latitude cell_lat lat_deg latitude_deg", "lon longitude lng long cell_lon lon_deg longitude_deg"
# In order of preference. Letter case, spaces and punctuation do not count.
_EVENT_NAMES = {
    "user": "user user_id msisdn served_msisdn subscriber subscriber_id imsi served_imsi uid customer_id "
    "phone phone_number device_id",
    "caller": "caller caller_id caller_msisdn calling calling_number calling_party a_number a_party from",
    "callee": "callee callee_id callee_msisdn called called_number called_party b_number b_party to "
    "recipient recipient_id receiver",
    "time": "time timestamp datetime start_time start_datetime event_time event_timestamp event_datetime "
    "call_time call_datetime call_start call_start_time start ts epoch",
    "date": "date call_date event_date start_date",
    "cell": f"{_CELL} caller_cell caller_cell_id caller_antenna caller_antenna_id caller_tower calling_cell "
    "a_cell from_cell start_cell first_cell",
    "lat": _LAT,
    "lon": _LON,
    # Only to check that the cell id is unique without it.
    "area": "lac location_area tracking_area",
    "direction": "direction call_direction dir",
    "peer": "peer peer_id correspondent correspondent_id other_party other_msisdn counterpart "
    "msisdn_counterpart contact contact_id",
    "peer_cell": "peer_cell peer_cell_id callee_cell callee_cell_id callee_antenna callee_tower called_cell "
    "b_cell to_cell recipient_antenna recipient_antenna_id",
    "duration": "duration call_duration duration_s duration_sec duration_secs duration_seconds seconds dur",
    "type": "type event_type call_type interaction service txn_type record_type",
    "call_id": "call_id call_reference call_ref",
}
_CELL_NAMES = {
    "cell": f"{_CELL} id",
    "lat": _LAT,
    "lon": _LON,
    "azimuth": "azimuth azimuth_angle azimuth_deg bearing",
    "beamwidth": "beamwidth horizontal_beamwidth beamwidth_deg hbw",
    "valid_from": "valid_from valid_date_start valid_start start_date date_from date_of_first_service",
    "valid_to": "valid_to valid_date_end valid_until valid_end end_date date_to date_of_last_service",
}
_FLOW_NAMES = {
    "origin": "origin origin_id origin_zone from source home home_zone residence",
    "destination": "destination destination_id destination_zone dest to target work work_zone workplace",
    "commuters": "commuters flow flows trips count people workers",
}
_POI_NAMES = {"lat": f"{_LAT} y", "lon": f"{_LON} x", "category": "category activity fclass type kind tag amenity"}
_ACTIVITY_NAMES = {
    "cell": f"{_CELL} square square_id zone zone_id grid_id",
    # An epoch first: it leaves no doubt of the time zone.
    "time": f"time_ms time_interval epoch {_EVENT_NAMES['time']} hour",
    "activity": "activity events calls count volume traffic value erlang internet",
}
_SURVEY_NAMES = {"hour_of_week": "hour_of_week hour", "home": "home at_home", "work": "work at_work"}
_NAMES = {
    "survey": _SURVEY_NAMES,
    "events": _EVENT_NAMES,
    "cells": _CELL_NAMES,
    "flows": _FLOW_NAMES,
    "pois": _POI_NAMES,
    "activity": _ACTIVITY_NAMES,
}
# A table needs one field of each group.
_NEEDS = {
    "events": (("user", "caller"), ("time", "date")),
    "cells": (("cell",), ("lat",), ("lon",)),
    "flows": (("origin",), ("destination",), ("commuters",)),
    "pois": (("lat",), ("lon",), ("category",)),
    "activity": (("cell",), ("time",), ("activity",)),
    "survey": (("hour_of_week",), ("home", "work")),
}


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def match_columns(names: Sequence[str], form: FileFormat) -> Mapping:
    """The fields that these columns can fill. A column that the settings give to one field serves no other."""
    by_fold = {fold(name): name for name in reversed(names)}
    chosen = {field: wanted for field, wanted in form.columns if wanted is not None}
    taken = {fold(name) for wanted in chosen.values() for name in wanted}
    mapping: Mapping = {}
    for field, usual in _NAMES[form.section].items():
        if field in chosen:
            wanted = chosen[field]
        else:
            wanted = tuple(name for name in usual.split() if fold(name) in by_fold.keys() - taken)[:1]
        if wanted and all(fold(name) in by_fold for name in wanted):
            mapping[field] = tuple(by_fold[fold(name)] for name in wanted)
    return mapping


def missing_fields(mapping: Mapping, form: FileFormat) -> list[str]:
    return [choices[0] for choices in _NEEDS[form.section] if not mapping.keys() & choices]


def map_columns(names: Sequence[str], path_names: Sequence[str], form: FileFormat, file: str) -> Mapping:
    """The mapping for a file, or an error that says what is missing. `path_names` come from its path."""
    mapping, section = match_columns([*names, *path_names], form), form.section
    found = f"Its columns are: {', '.join(name for name in names if name)[:400]}."
    for field, wanted in form.columns:
        if wanted and field not in mapping:
            raise InputError(f"{file} has no column {'+'.join(wanted)}, set in {section}.columns.{field}. {found}")
    lone = [other for one, other in (("lat", "lon"), ("lon", "lat")) if one in mapping and other not in mapping]
    if missing := list(dict.fromkeys(missing_fields(mapping, form) + lone)):
        options = " ".join(f"--set {section}.columns.{field}=NAME" for field in missing)
        raise InputError(
            f"{file} has no {' or '.join(missing)} column. {found} Name the columns with {options}; "
            f"if the file has no header, list its columns in {section}.names. "
            "If it is not data, leave it out by a glob."
        )
    folded = [fold(name) for name in names]
    for field, columns in mapping.items():
        if any(folded.count(fold(name)) > 1 for name in columns):
            raise InputError(f"{file} has two columns named {columns[0]}. Rename the one that is not {field}.")
    return _settle_parties(mapping, form, file) if isinstance(form, EventFormat) else mapping


def _settle_parties(mapping: Mapping, form: EventFormat, file: str) -> Mapping:
    """Leave `user` in the mapping where a row is one party's leg, and out of it where a row is a whole call."""
    if "time" not in mapping:
        mapping["time"] = mapping.pop("date")
    if form.columns.cell is not None or "cell" not in mapping:
        mapping.pop("area", None)
    if "user" in mapping:
        if "callee" in mapping and not mapping.keys() & {"caller", "direction", "peer", "type"}:
            mapping["caller"] = mapping.pop("user")
    elif "callee" not in mapping:
        mapping["user"] = mapping.pop("caller")
    elif "direction" in mapping and "peer_cell" in mapping:
        del mapping["direction"]
    elif "direction" in mapping and form.columns.caller is None:
        caller, callee = mapping["caller"][0], mapping["callee"][0]
        raise InputError(
            f"{file} has {caller}, {callee} and a direction, so an incoming row could be the record of either. "
            f"If it is {callee}'s, use --set events.columns.caller={caller}. "
            f"If every row is {caller}'s, use --set events.columns.user={caller}."
        )
    return mapping
