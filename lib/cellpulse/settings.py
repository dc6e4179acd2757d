"""Every setting, with its type and default. conf/example.toml explains each one."""

from datetime import date
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from cellpulse.public_holidays import public_holidays
from cellpulse.timezones import canonical_zone

Item = TypeVar("Item")


def _listed(value: Any) -> Any:
    """Let `a,b` and `a` stand for lists, as people type them after --set."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _known_country(code: str) -> str:
    public_holidays(code)
    return code.upper()


Several = Annotated[tuple[Item, ...], BeforeValidator(_listed)]
Zone = Annotated[str, AfterValidator(canonical_zone)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Hour = Annotated[int, Field(ge=0, le=24)]
Hours = Annotated[tuple[Hour, Hour], BeforeValidator(_listed)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
DayName = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Weekend = Several[Annotated[DayName, BeforeValidator(lambda name: str(name)[:3].lower())]]
DateOrder = Literal["day_first", "month_first", "year_first"]
Period = Literal["month", "week", "day"]
# None finds the column by its usual names; an empty list ignores it.
Columns = Several[str] | None


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, populate_by_name=True, allow_inf_nan=False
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


class PseudonymSettings(Section):
    key_file: str | None = None


class CalendarSettings(Section):
    timezone: Zone | None = None
    weekend: Annotated[Weekend, Field(max_length=3)] = ("sat", "sun")
    country: Annotated[str, AfterValidator(_known_country)] | None = None
    holidays: Several[date] = ()


class StoreSettings(Section):
    period: Period = "month"
    grid_m: Annotated[float, Field(ge=1)] = 100


class QualitySettings(Section):
    machine_events_per_day: Positive = 500
    unusual_volume_ratio: Annotated[float, Field(gt=1)] = 2
    min_located_share: Share = 0.4


class NetworkSettings(Section):
    merge_m: Annotated[float, Field(ge=0.1)] = 5
    neighbourhood_radii: Annotated[float, Field(ge=1)] = 2
    hull_edge_ratio: Annotated[float, Field(gt=1)] = 4


class AnalysisSettings(Section):
    first_day: date | None = Field(default=None, alias="from")
    last_day: date | None = Field(default=None, alias="to")
    sample: Annotated[float, Field(gt=0, le=1)] = 1
    seed: Seed = 0

    @model_validator(mode="after")
    def _days_in_order(self) -> "AnalysisSettings":
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError(f"--from {self.first_day} is after --to {self.last_day}")
        return self


class DisclosureSettings(Section):
    threshold: Annotated[int, Field(ge=15)] = 15
    rounding: Annotated[int, Field(ge=5)] = 5


class FeatureSettings(Section):
    min_events: Count = 10
    smoothing_min: Annotated[float, Field(ge=0, le=1440)] = 30
    night_hours: Hours = (20, 7)
    max_leg_gap_s: NonNegative = 300


class SegmentSettings(Section):
    sample: Annotated[int, Field(ge=10, le=500_000)] = 100_000
    radius: Annotated[float, Field(ge=0.01)] | None = None
    squash: Annotated[float, Field(ge=1)] = 1.5
    accept_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.5
    reject_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.15


class PaperSettings(Section):
    min_events_per_day: NonNegative = 1
    max_gap_hours: Positive = 24
    min_short_gap_share: Share = 0.8
    path_loss_exponent: Annotated[float, Field(ge=1, le=10)] = 3.5


class RoutineSettings(Section):
    min_events: Count = 10
    min_work_confidence: Annotated[float, Field(gt=0, lt=1)] = 0.5
    path_loss_exponent: Annotated[float, Field(ge=2, le=6)] = 3.5


class PlacesSettings(Section):
    method: Literal["routine", "paper"] = "routine"
    min_place_share: Share = 0.05
    clusters: Annotated[int, Field(ge=2, le=10)] = 3
    sweep: bool = False
    cluster_sample: Annotated[int, Field(ge=10, le=1_000_000)] = 20_000
    office_hours: Hours = (9, 17)
    night_hours: Hours = (20, 7)
    routine: RoutineSettings = RoutineSettings()
    paper: PaperSettings = PaperSettings()


class ZoneColumns(Section):
    zone: str | None = None
    name: str | None = None
    population: str | None = None


class ZoneSettings(Section):
    columns: ZoneColumns = ZoneColumns()
    crs: str | None = None
    layer: str | None = None


class CommutingSettings(Section):
    regime_split_km: Positive = 150


class AreaSettings(Section):
    method: Literal["robust", "paper"] = "robust"
    square_m: Annotated[float, Field(ge=5)] = 50
    fill_km2: Annotated[float, Field(ge=0, le=100)] = 2
    neighbours: Count = 40
    max_clusters: Annotated[int, Field(ge=2, le=100)] = 30
    band_deviations: Positive = 3
    min_event_hours: Count = 3
    silhouette_sample: Annotated[int, Field(ge=10, le=10_000)] = 3000


class AnomalySettings(Section):
    method: Literal["robust", "paper"] = "robust"
    deviations: Positive = 3
    shift_deviations: Positive = 3.5
    max_clusters: Annotated[int, Field(ge=1, le=64)] = 12


class StreamSettings(Section):
    lateness_min: NonNegative = 120
    batch_mb: Count = 128
    batch_records: Count = 2_000_000
    kafka_options: Several[Annotated[str, Field(pattern="=")]] = ()


class SimulateSettings(Section):
    users: Annotated[int, Field(ge=20, le=500_000_000)] = 5_000
    masts: Annotated[int, Field(ge=1, le=1_000_000)] = 600
    days: Annotated[int, Field(ge=1, le=1_100)] = 28
    start: date = date(2024, 3, 1)
    seed: Seed = 0
    format: Literal["csv", "parquet"] = "csv"
    centre: tuple[Annotated[float, Field(ge=-80, le=80)], Annotated[float, Field(ge=-180, le=180)]] = (39.6, -8)
    km2_per_mast: Positive = 22
    events_per_day: Positive = 7
    jobless_share: Share = 0.4
    shift_share: Share = 0.2
    other_town_share: Share = 0.12
    distance_exponent: Positive = 2
    mover_share: Share = 0.02
    festivals: Annotated[int, Field(ge=0, le=7)] = 0
    anomaly_share: Share = 0
    path_loss_exponent: Positive = 3.5
    power_db: NonNegative = 2
    shadowing_db: NonNegative = 3
    beamwidth: Annotated[float, Field(gt=0, le=360)] = 65


class Settings(Section):
    calendar: CalendarSettings = CalendarSettings()
    events: EventFormat = EventFormat()
    cells: CellFormat = CellFormat()
    pseudonyms: PseudonymSettings = PseudonymSettings()
    store: StoreSettings = StoreSettings()
    quality: QualitySettings = QualitySettings()
    network: NetworkSettings = NetworkSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    disclosure: DisclosureSettings = DisclosureSettings()
    features: FeatureSettings = FeatureSettings()
    segments: SegmentSettings = SegmentSettings()
    places: PlacesSettings = PlacesSettings()
    zones: ZoneSettings = ZoneSettings()
    flows: FlowFormat = FlowFormat()
    commuting: CommutingSettings = CommutingSettings()
    areas: AreaSettings = AreaSettings()
    pois: PoiFormat = PoiFormat()
    activity: ActivityFormat = ActivityFormat()
    anomalies: AnomalySettings = AnomalySettings()
    stream: StreamSettings = StreamSettings()
    survey: SurveyFormat = SurveyFormat()
    simulate: SimulateSettings = SimulateSettings()
