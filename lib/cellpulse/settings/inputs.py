"""How each kind of input table is read: its dialect, and which column holds which field."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cellpulse.settings.types import (
    Columns,
    DateOrder,
    Positive,
    Section,
    Several,
    Zone,
)


class EventColumns(Section):
    user: Columns = None
    caller: Columns = None
    callee: Columns = None
    time: Columns = None
    date: Columns = None
    cell: Columns = None
    lat: Columns = None
    lon: Columns = None
    direction: Columns = None
    peer: Columns = None
    peer_cell: Columns = None
    duration: Columns = None
    type: Columns = None
    call_id: Columns = None


class CellColumns(Section):
    cell: Columns = None
    lat: Columns = None
    lon: Columns = None
    azimuth: Columns = None
    beamwidth: Columns = None
    valid_from: Columns = None
    valid_to: Columns = None


class FlowColumns(Section):
    origin: Columns = None
    destination: Columns = None
    commuters: Columns = None


class PoiColumns(Section):
    lat: Columns = None
    lon: Columns = None
    category: Columns = None


class ActivityColumns(Section):
    cell: Columns = None
    time: Columns = None
    activity: Columns = None


class SurveyColumns(Section):
    hour_of_week: Columns = None
    home: Columns = None
    work: Columns = None


class FileFormat(Section):
    section: ClassVar[str]
    # Whether a row may leave off its last fields when they are empty.
    ragged: ClassVar[bool] = False
    columns: Section
    names: Several[str] = ()
    separator: Annotated[str, Field(pattern=r"^[\t !#-~]$")] | None = None
    encoding: Literal["utf-8", "utf-16", "iso-8859-1"] = "utf-8"


class DatedFormat(FileFormat):
    time_format: str | None = None
    date_order: DateOrder | None = None


class EventFormat(DatedFormat):
    section = "events"
    columns: EventColumns = EventColumns()
    timezone: Zone | None = None
    decimal_mark: Literal[".", ","] | None = None
    clock_digits: Literal["HHmmss", "HHmm", "HH"] | None = None
    duration_unit: Literal["ms", "s", "min"] = "s"
    max_duration_s: Positive = 86_400
    outgoing: Several[str] = ()
    incoming: Several[str] = ()


class CellFormat(DatedFormat):
    section = "cells"
    columns: CellColumns = CellColumns()


class FlowFormat(FileFormat):
    section = "flows"
    columns: FlowColumns = FlowColumns()
    decimal_mark: Literal[".", ","] | None = None


class PoiFormat(FileFormat):
    section = "pois"
    columns: PoiColumns = PoiColumns()


class ActivityFormat(DatedFormat):
    section = "activity"
    ragged = True
    columns: ActivityColumns = ActivityColumns()
    timezone: Zone | None = None
    decimal_mark: Literal[".", ","] | None = None
    safe_to_publish: bool = False


class SurveyFormat(FileFormat):
    section = "survey"
    columns: SurveyColumns = SurveyColumns()
    decimal_mark: Literal[".", ","] | None = None
