"""The `areas` step."""

from collections.abc import Iterator
from dataclasses import dataclass

from cellpulse.areas.bands import MIN_OTHER_DAYS
from cellpulse.areas.categories import read_categories
from cellpulse.areas.figures import area_figures
from cellpulse.areas.network import Network, stored_network, summed_network
from cellpulse.areas.pois import read_pois
from cellpulse.areas.summed import read_summed
from cellpulse.areas.transforms import Areas, find_areas
from cellpulse.clock import Calendar, day_date
from cellpulse.errors import InputError
from cellpulse.files import Location, Paths
from cellpulse.ingest.cells import read_cells
from cellpulse.ingest.sources import file_sources
from cellpulse.ingest.step import required_zone
from cellpulse.settings import Settings
from cellpulse.steps import Outputs, Step, exclusive, file_marks, store_step
from cellpulse.store.reading import open_histories
from cellpulse.workspace import Workspace
from cellpulse.zones.polygons import read_zones, zone_files


@dataclass(frozen=True)
class SummedInput:
    """Activity by cell and time, in place of the store's events, with the cells' table or polygons if there are any."""

    activity: Paths
    cells: Paths = ()
    polygons: Location | None = None


@exclusive
def areas(
    workspace: Workspace,
    settings: Settings,
    pois: Location | None,
    categories: Location | None = None,
    summed: SummedInput | None = None,
) -> list[str]:
    """Cluster the map's squares by their POIs, and describe each cluster's activity and its exceptional days."""
    if not (pois or summed):
        raise InputError("Give the map with --pois PATH.")
    marks = [file_marks(workspace, path or ()) for path in (pois, categories)]

    def work(out: Outputs) -> Iterator[str]:
        own = workspace.files.read(workspace.files.one(categories).path) if categories else None
        kinds = read_categories(own, str(categories))
        points = read_pois(workspace, pois, settings.pois, kinds) if pois else None
        if summed:
            network, calendar = _summed(workspace, settings, summed)
            out.period = (day_date(network.activity.days[0]), day_date(network.activity.days[-1]))
        else:
            histories = open_histories(workspace, settings)
            network, calendar = stored_network(histories), histories.calendar
        found = find_areas(workspace.spark, network, points, calendar, settings)
        notes = [*(points.notes if points else ()), *network.notes]
        # A country's POIs and its map of squares need not be in memory together.
        del points, network
        _keep(out, found)
        yield from (*_summary(found), *notes)
        if summed and not settings.activity.safe_to_publish:
            yield "Summed activity has no subscriber counts, so it stays in restricted/ (see activity.safe_to_publish)."
            return
        for name, figures in area_figures(found, exempt=summed is not None).items():
            out.publish(name, figures)

    if summed:
        shapes = zone_files(workspace.files, summed.polygons) if summed.polygons else ()
        marks += [file_marks(workspace, paths) for paths in (summed.activity, summed.cells, shapes)]
        sections = ("calendar", "analysis", "network", "areas", "pois", "activity", "cells", "zones")
        step = Step("areas", workspace, settings, sections, {"files": marks})
    else:
        step = store_step("areas", workspace, settings, ("areas", "pois"), map=marks)
    return step.perform("Profiling areas", work)


def _summed(workspace: Workspace, settings: Settings, given: SummedInput) -> tuple[Network, Calendar]:
    zone, files = required_zone(settings), workspace.files
    sources = file_sources(files, files.find(given.cells), settings.cells, [])
    cells = read_cells(workspace.spark, sources, zone, []).table if sources else None
    zones = read_zones(files, given.polygons, settings.zones) if given.polygons else None
    network = summed_network(read_summed(workspace, given.activity, settings, zone), cells, zones, settings.network)
    return network, Calendar(zone, settings.calendar)


def _keep(out: Outputs, found: Areas) -> None:
    out.keep(
        area_clusters=found.clusters,
        area_weekdays=found.weekdays,
        area_curves=found.curves,
        area_hours=found.hours,
        area_events=found.events,
    )
    if found.land_use:
        out.keep(squares=found.land_use.squares, overlay=found.land_use.overlay)
    if found.day_maps is not None:
        out.keep(area_days=found.day_maps)


def _summary(found: Areas) -> Iterator[str]:
    if found.land_use:
        names = found.land_use.profiles["cluster"]
        yield f"Areas: {len(found.land_use.grid):,} squares with POIs, in {len(names)} clusters: {', '.join(names)}."
    if not found.hours["expected"].count():
        yield f"Exceptional days need {MIN_OTHER_DAYS + 1} weeks of data."
        return
    days = found.events["start"].dt.date().unique().sort()
    listed = ", ".join(map(str, days[:12])) + (", ..." if len(days) > 12 else "")
    yield f"Exceptional events: {found.events.height:,}" + (f", starting on {listed}." if len(days) else ".")
