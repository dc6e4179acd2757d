"""Several steps in one Spark session. Each function yields its summary as it goes."""

from collections.abc import Callable, Iterator

from cellpulse.anomalies.step import anomalies
from cellpulse.areas.step import areas
from cellpulse.behaviour.step import features, segments
from cellpulse.config import with_defaults
from cellpulse.errors import NoDataError
from cellpulse.files import Location, Paths
from cellpulse.ingest.quality_step import check
from cellpulse.ingest.step import ingest
from cellpulse.places.step import places
from cellpulse.report.step import report
from cellpulse.settings import Settings
from cellpulse.simulate.step import simulate
from cellpulse.workspace import Workspace
from cellpulse.zones.step import zones

_DEMO = {"calendar.timezone": "Europe/Lisbon", "simulate.festivals": 1, "simulate.anomaly_share": 0.003}


def run(
    workspace: Workspace,
    settings: Settings,
    events: Paths = (),
    cells: Paths = (),
    polygons: Location | None = None,
    pois: Location | None = None,
) -> Iterator[str]:
    """Ingest the files, then do each step that they allow."""
    # A mistyped path should not wait for the ingest to end.
    workspace.files.find([path for path in (polygons, pois) if path])
    yield from ingest(workspace, settings, events, cells).lines()
    if workspace.prefix:
        check(workspace, settings, strict=False)
    steps: dict[str, Callable[[], list[str]]] = {
        "features": lambda: features(workspace, settings),
        "segments": lambda: segments(workspace, settings),
        "places": lambda: places(workspace, settings),
        "zones": lambda: zones(workspace, settings, _given(polygons, "--zones")),
        "areas": lambda: areas(workspace, settings, _given(pois, "--pois")),
        "anomalies": lambda: anomalies(workspace, settings),
        "report": lambda: report(workspace, settings),
    }
    for name, step in steps.items():
        try:
            yield from step()
        except NoDataError as reason:
            earlier = " Its outputs from an earlier run are still there." if workspace.step_record(name) else ""
            yield f"Skipped {name}. {reason}{earlier}"
    yield f"The tables are in {workspace.shown('restricted/')}; only {workspace.shown('public/')} may be handed out."


def _given(path: Location | None, option: str) -> Location:
    if not path:
        raise NoDataError(f"It needs {option}.")
    return path


def demo(workspace: Workspace, settings: Settings) -> Iterator[str]:
    """Simulate a small country into `simulated/`, and run on it. An earlier demo in the workspace is replaced."""
    simulated = workspace.clear_for_demo()
    settings = with_defaults(settings, _DEMO)
    yield from simulate(simulated, settings)
    yield from run(
        workspace,
        settings,
        *(f"{simulated.root}/{name}" for name in ("events", "cells.csv", "zones.geojson", "pois.csv")),
    )
