"""Opens the store of a workspace."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from cellpulse.errors import NoDataError, WorkspaceError
from cellpulse.network.antennas import CELL_TABLE
from cellpulse.settings import AnalysisSettings, Settings
from cellpulse.store.histories import Histories
from cellpulse.store.manifest import Manifest
from cellpulse.workspace import Workspace


def open_histories(workspace: Workspace, settings: Settings) -> Histories:
    """The stored events in the range and sample of `settings.analysis`."""
    return histories_of(workspace, *chosen_periods(workspace, settings), settings)


def chosen_periods(workspace: Workspace, settings: Settings) -> tuple[Manifest, list[date], list[date]]:
    """The store's state, the analysed days, and the first day of each period that holds any of them."""
    manifest = stored_manifest(workspace)
    refuse_other_zone(workspace, manifest, settings)
    days = analysed_days(list(manifest.days()), settings.analysis)
    return manifest, days, sorted(start for start, period in manifest.periods.items() if period.days.keys() & days)


def histories_of(
    workspace: Workspace, manifest: Manifest, days: Sequence[date], starts: Sequence[date], settings: Settings
) -> Histories:
    periods = [manifest.periods[start] for start in starts]
    return Histories(
        rows=workspace.store.read_rows(period.folder for period in periods),
        one_row_each=len(periods) == 1 and not periods[0].has_split_users,
        size=sum(period.events for period in periods),
        days=days,
        volumes={day: counts.recorded for period in periods for day, counts in period.days.items()},
        pseudonym_key=manifest.pseudonym_key,
        zone=manifest.timezone,
        cell_keys=read_cell_keys(workspace, manifest),
        cell_table=read_cell_table(workspace, manifest),
        has_cells=manifest.has_cells,
        has_call_ids=any(period.has_call_ids for period in periods),
        grid_m=manifest.layout.grid_m,
        settings=settings,
    )


def stored_manifest(workspace: Workspace) -> Manifest:
    if manifest := workspace.store.manifest():
        return manifest
    raise WorkspaceError(f"{workspace} holds no events. Check --out, or run `cellpulse ingest` first.")


def analysed_days(with_events: Sequence[date], analysis: AnalysisSettings) -> list[date]:
    if not with_events:
        raise NoDataError("There are no events yet.")
    first, last = analysis.first_day or date.min, analysis.last_day or date.max
    if days := sorted(day for day in with_events if first <= day <= last):
        return days
    raise NoDataError(
        f"No event lies between --from and --to. The events run from {min(with_events)} to {max(with_events)}."
    )


def refuse_other_zone(workspace: Workspace, manifest: Manifest, settings: Settings) -> None:
    if settings.calendar.timezone not in (None, manifest.timezone):
        raise WorkspaceError(
            f"{workspace} is in the time zone {manifest.timezone}, not {settings.calendar.timezone}. Use a new "
            "--out; or, if only these files' stamps are in that zone, set events.timezone."
        )


def read_cell_keys(workspace: Workspace, manifest: Manifest) -> pl.Series:
    if manifest.cell_keys is None:
        return pl.Series("key", [], pl.String)
    return workspace.store.read_small(manifest.cell_keys)["key"]


def read_cell_table(workspace: Workspace, manifest: Manifest) -> pl.DataFrame:
    return workspace.store.read_small(manifest.cell_table) if manifest.cell_table else pl.DataFrame(schema=CELL_TABLE)
