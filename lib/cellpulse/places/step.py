"""The `places` step."""

from collections.abc import Iterator, Sequence

import polars as pl

from cellpulse.network.table import mast_table
from cellpulse.places.found import HOME, WORK
from cellpulse.places.transforms import Places, find_places
from cellpulse.public.density import density_grid, square_km
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on
from cellpulse.settings import Settings
from cellpulse.steps import Outputs, exclusive, store_step
from cellpulse.store.reading import open_histories
from cellpulse.workspace import Workspace


@exclusive
def places(workspace: Workspace, settings: Settings) -> list[str]:
    """Find the places in a workspace's store and write their tables. Returns a summary in words."""

    def work(out: Outputs) -> Iterator[str]:
        histories = open_histories(workspace, settings)
        found = find_places(histories)
        out.cleanup.callback(found.release)
        out.table("places", found.places)
        out.keep(
            place_combinations=found.combinations,
            place_rhythms=found.rhythms,
            place_time_shares=found.time_shares,
            place_clusters=found.clusters,
            masts=mast_table(histories.masts, settings.network),
        )
        out.publish("place_density", density_grid(found.places, square_km(histories.masts.xy)))
        for name, figures in _public(found, settings.places.clusters).items():
            out.publish(name, figures)
        return _summary(found, settings)

    return store_step("places", workspace, settings, ["places"]).perform("Finding places", work)


def _public(found: Places, k: int) -> dict[str, Figures]:
    events, hour, kinds = pl.col("events"), "hour_of_week", ("homes", "workplaces", "others")
    counts = (
        found.combinations.with_columns(all=pl.sum_horizontal(kinds))
        .unpivot([*kinds, "all"], index=SUBSCRIBERS, variable_name="kind", value_name="places")
        .group_by("kind", "places")
        .sum()
    )
    names = {str(number): f"{number + 1}: {name}" for number, name in enumerate(found.clusters.filter(k=k)["name"])}
    return {
        "place_combinations": _of_all(found.combinations, kinds),
        "place_counts": _of_all(counts.sort("kind", "places"), ("kind", "places")),
        "place_rhythms": Figures(
            found.rhythms.with_columns(pl.col("group").replace(names)),
            ("grouping", "group", hour),
            resting_on("events"),
            derived={"share": events / events.sum().over("grouping", "group")},
        ),
    }


def _of_all(table: pl.DataFrame, labels: Sequence[str]) -> Figures:
    """Shares of everyone who has a place, those in withheld rows included."""
    everyone = pl.sum(SUBSCRIBERS).over("kind") if "kind" in table else pl.sum(SUBSCRIBERS)
    share = {"share": pl.col(SUBSCRIBERS) / pl.col("out_of")}
    return Figures(table.with_columns(out_of=everyone), labels, resting_on(SUBSCRIBERS, "out_of"), derived=share)


def _summary(found: Places, settings: Settings) -> Iterator[str]:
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
