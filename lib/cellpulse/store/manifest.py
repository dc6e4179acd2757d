"""The manifest: one small file that says what the store holds. Writing it commits an ingest."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from pydantic import BaseModel

from cellpulse.settings import StoreSettings

FORMAT_VERSION = 1


class DayCounts(BaseModel):
    """What the quality table needs of one local day."""

    recorded: int = 0
    events: int = 0
    # The events of parties who have a cell.
    with_cell: int = 0
    located: int = 0
    parties: int = 0
    parties_with_cell: int = 0
    machines: int = 0
    machines_with_cell: int = 0
    unknown_cells: int = 0
    silent_cells: int = 0


class StoredPeriod(BaseModel):
    folder: str
    has_split_users: bool = False
    has_call_ids: bool = True
    days: dict[date, DayCounts] = {}

    @property
    def events(self) -> int:
        return sum(day.events for day in self.days.values())


class KnownSource(BaseModel):
    """The settings that files with these columns were read with, and how their doubtful values were settled."""

    section: str
    names: list[str]
    settings: dict[str, Any]
    readings: Mapping[str, str]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    generation: int = 0
    timezone: str
    layout: StoreSettings
    periods: dict[date, StoredPeriod] = {}
    cell_keys: str | None = None
    cell_table: str | None = None
    has_cells: bool = False
    # The fingerprint of the key that renamed the ids, if any.
    pseudonym_key: str | None = None
    machine_events_per_day: float = 0
    # Rows that passed the checks, repeats included.
    rows_by_day: dict[date, int] = {}
    rejected: dict[str, int] = {}
    # For each ingest that rejected rows, by its number: the last day of its events.
    rejected_until: dict[int, date] = {}
    sources: list[KnownSource] = []
    # By a digest of each ingested file's path and size: its time, and a digest of the settings that read it.
    ingested: dict[str, tuple[int, str]] = {}

    def days(self) -> dict[date, DayCounts]:
        return {day: counts for period in self.periods.values() for day, counts in period.days.items()}

    def paths(self) -> set[str]:
        """Everything in the store that this manifest uses."""
        tables = {path for path in (self.cell_keys, self.cell_table) if path}
        return tables | {period.folder for period in self.periods.values()}
