"""Every setting, with its type and default. conf/example.toml explains each one."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, model_validator

from cellpulse.settings.inputs import ActivityFormat, CellFormat, EventFormat, FlowFormat, PoiFormat, SurveyFormat
from cellpulse.settings.types import (
    Count,
    Country,
    Hours,
    NonNegative,
    Period,
    Positive,
    Section,
    Seed,
    Several,
    Share,
    Weekend,
    Zone,
)


class PseudonymSettings(Section):
    key_file: str | None = None


class CalendarSettings(Section):
    timezone: Zone | None = None
    weekend: Annotated[Weekend, Field(max_length=3)] = ("sat", "sun")
    country: Country | None = None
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
    shift_deviations: Positive = 3.7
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
