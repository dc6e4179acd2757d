"""Several steps in one Spark session. Each function yields its summary as it goes."""

from collections.abc import Iterator

from cellpulse.behaviour.step import features, segments
from cellpulse.errors import NoDataError
from cellpulse.files import Paths
from cellpulse.ingest.step import ingest
from cellpulse.places.step import places
from cellpulse.settings import Settings
from cellpulse.simulate.step import simulate
from cellpulse.workspace import Workspace

_DEMO_ZONE = "Europe/Lisbon"


def run(workspace: Workspace, settings: Settings, events: Paths = (), cells: Paths = ()) -> Iterator[str]:
    """Ingest the files, then do each step that they allow."""
    yield from ingest(workspace, settings, events, cells).lines()
    for step in (features, segments, places):
        try:
            yield from step(workspace, settings)
        except NoDataError as reason:
            yield f"Skipped {step.__name__}. {reason}"
    yield f"The results are in {workspace}/restricted/, and what may be handed out in {workspace}/public/."


def demo(workspace: Workspace, settings: Settings) -> Iterator[str]:
    """Simulate a small country into `simulated/`, and run on it. An earlier demo in the workspace is replaced."""
    simulated = workspace.clear_for_demo()
    if settings.calendar.timezone is None:
        settings = settings.model_copy(
            update={"calendar": settings.calendar.model_copy(update={"timezone": _DEMO_ZONE})}
        )
    yield from simulate(simulated, settings)
    yield from run(workspace, settings, [f"{simulated.root}/events"], [f"{simulated.root}/cells.csv"])
