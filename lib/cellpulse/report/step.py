"""The `report` step."""

from collections.abc import Iterator

import polars as pl

from cellpulse.clock import WEEK_HOURS
from cellpulse.errors import InputError, WorkspaceError
from cellpulse.files import Location
from cellpulse.ingest.checked import Findings
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.tables import amount, read_table
from cellpulse.public.gate import Figures, release
from cellpulse.report.page import render
from cellpulse.report.parts import listed
from cellpulse.report.published import Published
from cellpulse.settings import Settings
from cellpulse.steps import Outputs, Step, exclusive, file_marks, outdated
from cellpulse.workspace import Workspace

# The report's own, and the map that it draws from the smaller table beside it.
_NOT_READ = ("report.html", "about/report.json", "time_use.csv", "area_squares.geojson")


@exclusive
def report(workspace: Workspace, settings: Settings, survey: Location | None = None) -> list[str]:
    """Draw everything in `public/` as `public/report.html`, with a time-use `survey` if there is one."""
    files = {name: file for name, file in workspace.public_files().items() if name not in _NOT_READ}
    if not files:
        raise WorkspaceError(f"{workspace} has no results in public/. Check --out, or run `cellpulse run` first.")

    def work(out: Outputs) -> Iterator[str]:
        content = {name: workspace.files.read(file.path) for name, file in files.items()}
        if survey:
            content |= release("time_use", _read_survey(workspace, survey, settings), settings.disclosure)
        out.publish_page("report.html", render(Published(content)))
        yield f"The report is {workspace.shown('public/report.html')}."

    inputs = {
        "public": [(name, file.size, file.modified) for name, file in files.items()],
        "survey": file_marks(workspace, survey or ()),
    }
    summary = Step("report", workspace, settings, ["survey"], inputs).perform("Drawing the report", work)
    if steps := outdated(workspace):
        summary = [*summary, f"It shows older results of {listed(steps)}, whose input has changed. Run each again."]
    return summary


def _read_survey(workspace: Workspace, path: Location, settings: Settings) -> Figures:
    def columns(batch: Batch, findings: Findings) -> pl.DataFrame:
        table = pl.DataFrame({name: amount(batch, findings, name) for name in ("hour_of_week", "home", "work")})
        findings.reject("no hour_of_week", table["hour_of_week"].is_null())
        return table

    read = read_table(workspace, path, settings.survey, columns)
    table = read.table.sort("hour_of_week")
    if table["hour_of_week"].to_list() != list(range(WEEK_HOURS)):
        needs = f"{path} must have one readable row for each hour_of_week from 0, Monday at midnight, to 167."
        raise InputError(" ".join([needs, *read.notes]))
    return Figures(table, table.columns, every_row=True)
