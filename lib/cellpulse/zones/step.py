"""The `zones` and `gravity` steps."""

from collections.abc import Iterator

import polars as pl

from cellpulse.errors import InputError
from cellpulse.files import Location, Paths
from cellpulse.places.step import places
from cellpulse.public.gate import Figures
from cellpulse.settings import Settings
from cellpulse.steps import Outputs, Step, built_on, exclusive, file_marks
from cellpulse.workspace import Workspace
from cellpulse.zones.figures import census_correlation, flow_figures, gravity_figures, total_figures, zone_figures
from cellpulse.zones.flows import read_flows
from cellpulse.zones.gravity import MAX_POISSON_PAIRS, fit_gravity
from cellpulse.zones.polygons import Zones, read_zones, zone_files
from cellpulse.zones.transforms import Commuting, commutes, count_commuting, join_zones


@exclusive
def zones(workspace: Workspace, settings: Settings, polygons: Location) -> list[str]:
    """Count homes, workplaces and commutes by the zones in `polygons`, and fit the gravity models."""
    marks = file_marks(workspace, zone_files(workspace.files, polygons))
    settings, source = built_on("places", places, workspace, settings)

    def work(out: Outputs) -> Iterator[str]:
        areas, rules = read_zones(workspace.files, polygons, settings.zones), settings.disclosure
        found = workspace.table("places").select("user", "rank", "label", "lat", "lon", "radius_m")
        masts = out.table(
            "mast_zones", join_zones(workspace.table("masts").select("mast", "lat", "lon"), areas, "mast")
        )
        zoned = out.table("place_zones", join_zones(found, areas, "user", "rank"))
        people = out.table("commutes", commutes(zoned, areas))
        counts = count_commuting(people, settings.commuting.regime_split_km)
        if not counts.by_zone["zone"].count() and masts.where("zone IS NOT NULL").isEmpty():
            lon, lat = areas.centroids[0]
            raise InputError(
                f"No mast and no home lies in any zone of {polygons}; its first is at latitude {lat:.2f}, longitude "
                f"{lon:.2f}. Check that it covers the network, and its CRS (zones.crs)."
            )
        table = areas.table.join(counts.by_zone, on="zone", how="left", maintain_order="left")
        table = table.with_columns(pl.col("homes", "workplaces").fill_null(0))
        inside, by_zone = counts.flows.drop_nulls(), zone_figures(areas, counts.by_zone)
        out.keep(zones=table, flows=counts.flows.drop("clear").sort("origin", "destination"))
        out.publish("zones", by_zone)
        out.publish("flows", flow_figures(inside, areas, rules))
        out.publish("commuting", total_figures(counts, by_zone, rules))
        out.publish("commute_distances", Figures(counts.distances, ("from_km", "to_km"), {"commuters": "commuters"}))
        yield from _summary(counts, table, areas)
        yield from _fit(out, inside, areas)

    step = Step(
        "zones", workspace, settings, ("zones", "commuting"), {"built_on": source.run, "zones": marks}, source.period
    )
    return step.perform("Counting by zone", work)


@exclusive
def gravity(workspace: Workspace, settings: Settings, flows: Paths, polygons: Location) -> list[str]:
    """Fit the gravity models to a table of `origin`, `destination` and `commuters`."""
    marks = file_marks(workspace, flows) + file_marks(workspace, zone_files(workspace.files, polygons))

    def work(out: Outputs) -> Iterator[str]:
        areas = read_zones(workspace.files, polygons, settings.zones)
        read = read_flows(workspace, flows, settings.flows, areas)
        yield f"Flows: {read.table['commuters'].sum():,.0f} commuters in {read.table.height:,} pairs of zones."
        yield from read.notes
        yield from _fit(out, read.table, areas)
        yield f"The models are in {workspace.shown('public/gravity.csv')}."

    step = Step("gravity", workspace, settings, ("zones", "flows", "commuting"), {"files": marks})
    return step.perform("Fitting gravity models", work)


def _fit(out: Outputs, flows: pl.DataFrame, areas: Zones) -> Iterator[str]:
    fitted = fit_gravity(flows, areas, out.settings.commuting)
    out.keep(gravity=fitted.terms)
    for name, figures in gravity_figures(fitted).items():
        out.publish(name, figures)
    leading = fitted.terms.filter(model="doubly_constrained_power")
    if leading.height:
        exponent, error, common = leading.select("estimate", "std_error", "common_part").row(0)
        yield (
            f"Gravity: the doubly constrained model has the distance exponent {exponent:.2f} ± {error:.2f}, and "
            f"explains {common:.0%} of the flows."
        )
        if min(leading.select("pairs", "commuters").row(0)) <= (least := out.settings.disclosure.threshold):
            yield f"It is withheld from public/, which needs over {least} pairs of zones with commuters."
    elif flows["origin"].n_unique() * len(areas) > MAX_POISSON_PAIRS:
        yield f"Gravity: the Poisson models are left out, as they take at most {MAX_POISSON_PAIRS:,} pairs of zones."
    else:
        yield "Gravity: too few pairs of zones have commuters to fit the doubly constrained model."


def _summary(counts: Commuting, table: pl.DataFrame, areas: Zones) -> Iterator[str]:
    homes, workplaces = counts.by_zone.select(pl.sum("homes", "workplaces")).row(0)
    outside = (homes - table["homes"].sum(), workplaces - table["workplaces"].sum())
    yield (
        f"Zones: {homes:,} homes and {workplaces:,} workplaces, of which {outside[0]:,} and {outside[1]:,} lie "
        f"outside the {len(areas):,} zones; {counts.flows['commuters'].sum():,} commuters."
    )
    if areas.repaired:
        yield f"Invalid polygons repaired: {areas.repaired:,}."
    if (correlation := census_correlation(table)) is not None:
        yield f"Homes correlate with the zones' population at {correlation:.3f}."
