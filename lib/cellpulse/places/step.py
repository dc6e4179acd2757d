"""The `places` step."""

from collections.abc import Iterator

import polars as pl

from cellpulse.network.table import mast_table
from cellpulse.places.found import HOME, WORK
from cellpulse.places.transforms import Places, find_places
from cellpulse.progress import stage
from cellpulse.settings import Settings
from cellpulse.store.reading import open_histories, stored_manifest
from cellpulse.workspace import Workspace


def places(workspace: Workspace, settings: Settings) -> list[str]:
    """Find the places in a workspace's store and write their tables. Returns a summary in words."""
    generation, histories = stored_manifest(workspace).generation, open_histories(workspace, settings)
    stamp = {"store_generation": generation, "from": histories.days[0], "to": histories.days[-1]}
    stamp |= settings.model_dump(include={"calendar", "quality", "network", "analysis", "places"})
    with stage(workspace.spark, f"Finding places from {histories.days[0]} to {histories.days[-1]}"):
        found = find_places(histories)
        try:
            workspace.write_tables(
                {
                    "places": found.places,
                    "place_combinations": found.combinations,
                    "place_rhythms": found.rhythms,
                    "place_time_shares": found.time_shares,
                    "place_clusters": found.clusters,
                    "masts": mast_table(histories.masts, settings.network),
                },
                stamp,
            )
        finally:
            found.release()
    return list(_summary(found, workspace, settings))


def _summary(found: Places, workspace: Workspace, settings: Settings) -> Iterator[str]:
    table, people = found.combinations, pl.col("subscribers")
    needs = f"{settings.places.routine.min_events} located events"
    if settings.places.method == "paper":
        needs = "the regular activity of places.paper.*"
    drawn = " in the sample" if settings.analysis.sample < 1 else ""
    if table.is_empty():
        yield f"Places: none, as nobody{drawn} has {needs} on the analysed days."
        return
    total, places, homes, workplaces = table.select(
        total=people.sum(),
        places=(people * pl.sum_horizontal("homes", "workplaces", "others")).sum(),
        homes=people.filter(pl.col("homes") > 0).sum(),
        workplaces=people.filter(pl.col("workplaces") > 0).sum(),
    ).row(0)
    shares = f"{homes / total:.0%} have a home, {workplaces / total:.0%} a workplace"
    yield f"Places: {places:,} for {total:,} people{drawn} who have {needs}; {shares}."
    home, work = (found.time_shares.filter(label=label)["share"].mean() or 0 for label in (HOME, WORK))
    yield f"Of the time at these places, {home:.0%} is at home and {work:.0%} at work."  # type: ignore[str-bytes-safe]
    yield f"The tables are in {workspace}/restricted/."
