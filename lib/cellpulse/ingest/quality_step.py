"""The quality table, what may be published of it, and the `check` step."""

from collections.abc import Iterator

import polars as pl

from cellpulse.clock import Calendar
from cellpulse.errors import QualityError
from cellpulse.ingest.quality import quality_table
from cellpulse.ingest.summary import quality_notes
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on
from cellpulse.settings import QualitySettings, Settings
from cellpulse.steps import Outputs, Step, exclusive
from cellpulse.store.manifest import Manifest
from cellpulse.store.reading import analysed_days, stored_manifest
from cellpulse.workspace import Workspace


def write_quality(workspace: Workspace, manifest: Manifest, settings: Settings) -> list[str]:
    """For the whole store, at the workspace's top."""
    with workspace.at(""):
        return _write(workspace, manifest, settings, _table(manifest, settings))


@exclusive
def check(workspace: Workspace, settings: Settings, *, strict: bool = True) -> list[str]:
    """Fail if the last analysed day looks incomplete. Named results also get the quality table of the analysed days."""
    manifest, analysis = stored_manifest(workspace), settings.analysis
    days = analysed_days(list(manifest.days()), analysis)
    last = analysis.last_day or days[-1]
    quality = _table(manifest, settings).filter(pl.col("day").is_between(days[0], last))
    if strict and (faults := list(_faults(quality.filter(day=last), manifest, settings.quality))):
        raise QualityError(f"On {last}, {' and '.join(faults)}. See restricted/quality, and ingest what is missing.")
    if workspace.prefix:
        _write(workspace, manifest, settings, quality)
    return [f"The quality checks pass for {last}."]


def _faults(day: pl.DataFrame, manifest: Manifest, limits: QualitySettings) -> Iterator[str]:
    if not day["events"].sum():
        yield "there are no events"
        return
    ratio, unusual, located = day.select("volume_ratio", "unusual_volume", "located_share").row(0)
    if unusual:
        yield f"the volume is {ratio:.2f} times that of like days (quality.unusual_volume_ratio)"
    if manifest.cell_table and located < limits.min_located_share:
        yield f"only {located:.0%} of the events have a position (quality.min_located_share)"


def _table(manifest: Manifest, settings: Settings) -> pl.DataFrame:
    return quality_table(
        manifest, Calendar(manifest.timezone, settings.calendar), settings.quality.unusual_volume_ratio
    )


def _write(workspace: Workspace, manifest: Manifest, settings: Settings, quality: pl.DataFrame) -> list[str]:
    def work(out: Outputs) -> Iterator[str]:
        out.keep(quality=quality)
        counts = resting_on("events", "users", behind="users")
        values = resting_on("located_share", "unusual_volume", behind="users")
        out.publish("coverage", Figures(quality, ("day",), counts, values))
        out.publish("rows", _rows(quality, {} if workspace.prefix else manifest.rejected))
        yield from quality_notes(quality)

    step = Step(
        "ingest",
        workspace,
        settings,
        ("calendar", "quality"),
        {"manifest": [manifest.generation, *sorted(manifest.paths()), *quality["day"].head(1), quality.height]},
    )
    return step.perform("Writing the quality table", work)


def _rows(quality: pl.DataFrame, rejected: dict[str, int]) -> Figures:
    """Rejected rows may have no readable user, so a count needs both that many rows and that many subscribers."""
    rows, repeats, users = quality.select(pl.sum("rows", "repeats"), pl.max("users").fill_null(0)).row(0)
    fates = {"used": rows - repeats, "repeated": repeats} | {
        f"rejected: {why}": n for why, n in sorted(rejected.items())
    }
    table = pl.DataFrame({"fate": list(fates), "rows": list(fates.values())})
    return Figures(table.with_columns(pl.col("rows").clip(0, users).alias(SUBSCRIBERS)), ("fate",), resting_on("rows"))
