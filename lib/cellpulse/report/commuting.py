"""Zones and commuting: the counterparts of the first paper's Figures 9 to 12 and Table 4."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import shapely
from scipy.special import ndtr

from cellpulse.kernels import Array
from cellpulse.report.maps import Atlas, hovering, path
from cellpulse.report.parts import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    RED,
    Chart,
    Section,
    Spec,
    Table,
    axes,
    count,
    figure,
    line,
    log_axis,
    numbers,
    text,
)
from cellpulse.report.published import Published
from cellpulse.zones.gravity import ALL

_MAX_FLOWS, _MAX_DOTS = 4000, 600
_MODELS = {
    "doubly_constrained_power": "Doubly constrained, power",
    "doubly_constrained_exponential": "Doubly constrained, exponential",
    "doubly_constrained_all_power": "Doubly constrained, power, with those near a border",
    "singly_constrained_power": "Singly constrained, power",
    "paper_power": "Least squares, power",
    "paper_exponential": "Least squares, exponential",
    "paper_power_population": "Least squares, power, on populations",
    "paper_exponential_population": "Least squares, exponential, on populations",
}


def commuting_section(public: Published, atlas: Atlas) -> Section:
    section = Section("commuting", "Population and commuting", {"zones": "cellpulse zones --zones PATH"})
    totals: dict[str, Any] = {} if (table := public.table("commuting")) is None else table.row(0, named=True)
    if (zones := public.table("zones")) is not None and atlas.shapes is not None:
        zones = zones.with_columns(label=pl.coalesce("name", "zone"))
        section.parts += _population(zones, atlas, atlas.shapes, totals.get("census_correlation"))
        if layer := public.layer("flows"):
            section.parts.append(_flow_map(*layer, dict(zones.select("zone", "label").iter_rows()), atlas))
    if (r := totals.get("census_correlation")) is not None:
        section.findings.append(f"Across the zones shown, homes correlate with the census at {min(r, 0.999):.3f}.")
    if (bins := public.table("commute_distances")) is not None and bins["from_km"].max():
        section.parts.append(
            _distances(bins, totals, (public.about("zones") or {})["settings"]["commuting.regime_split_km"])
        )
    if (mu := totals.get("lognormal_mu")) is not None:
        section.findings.append(
            f"The typical commute of {totals['commuters']:,.0f} commuters is {np.exp(mu):.1f} km in a straight line."
        )
    if (pairs := public.table("gravity_pairs")) is not None:
        section.parts.append(_ratios(pairs))
    if (terms := public.table("gravity")) is not None:
        section.parts.append(_gravity(terms))
    elif section.parts:
        section.notes.append("Too few pairs of zones have commuters to show a gravity model.")
    return section


def _population(zones: pl.DataFrame, atlas: Atlas, shapes: Array, correlation: float | None) -> Iterator[Chart | Table]:
    names, homes = zones["label"].to_list(), zones.drop_nulls("homes")
    if zones["population"].count():
        reading = "The population that the zones file gives, for comparison."
        yield atlas.shaded(
            "Census", reading, shapes, zones["population"] / zones["area_km2"], "residents per km²", names
        )
    if not homes.height:
        return
    reading = "Subscribers whose home lies in each zone. Zones with too few are grey."
    yield atlas.shaded("Homes", reading, shapes, zones["homes"] / zones["area_km2"], "homes per km²", names)
    if (both := homes.filter(pl.col("population") > 0)).height:
        dots = {
            "type": "scatter",
            "mode": "markers",
            "x": numbers(both["population"]),
            "y": numbers(both["homes"]),
            "name": "zones",
        }
        dots |= {
            "text": [*map(text, both["label"])],
            "marker": {"color": BLUE, "opacity": 0.7, "size": 7 if both.height < 300 else 3},
        }
        dots["hovertemplate"] = "%{text}<br>population %{x:,}<br>homes %{y:,}<extra></extra>"
        population = np.sort(both["population"].to_numpy())
        ends = population[[0, -1]]
        even = line(
            "the same share everywhere",
            ends,
            ends * both["homes"].to_numpy().sum() / population.sum(),
            GREY,
            dash="dash",
        )
        reading = "Each dot is a zone. Above the line, the operator has more than its usual share."
        reading += f" The correlation is {min(correlation, 0.999):.3f}." if correlation is not None else ""
        yield Chart(
            "Homes against the census",
            reading,
            [dots, even],
            axes("population", "homes", xaxis=log_axis(ends), yaxis=log_axis(both["homes"]), hovermode="closest"),
            380,
        )
    largest = homes.sort("homes", descending=True, maintain_order=True).head(10)
    rows = [
        (label, count(home), count(work), figure(residents, ",.0f"))
        for label, home, work, residents in largest.select("label", "homes", "workplaces", "residents").iter_rows()
    ]
    reading = "Residents are the homes, scaled so that they add up to the population."
    yield Table("The largest zones", reading, ("Zone", "Homes", "Workplaces", "Residents"), rows)


def _flow_map(flows: pl.DataFrame, lines: Array, names: dict[str, str], atlas: Atlas) -> Chart:
    top = np.argsort(-flows["commuters"].to_numpy(), kind="stable")[:_MAX_FLOWS]
    flows, lines = flows[top], lines[top]
    sizes = flows["commuters"].to_numpy()
    edges = np.unique(np.geomspace(sizes.min(), sizes.max(), 5)[:-1].round())
    traces = [
        path(lines[own])
        | {
            "name": f"{least:,.0f} or more",
            "line": {"width": 1 + 1.3 * number, "color": RED},
            "opacity": 0.55 + 0.15 * number,
        }
        for number, least in enumerate(edges)
        if (own := np.searchsorted(edges, sizes, "right") == number + 1).any()
    ]
    told = [
        f"{text(names[origin])} → {text(names[to])}<br>{people:,} commuters"
        for origin, to, people in flows.select("origin", "destination", "commuters").iter_rows()
    ]
    # A third of the way along, so that the two directions do not hide each other.
    traces.append(hovering(shapely.get_coordinates(shapely.line_interpolate_point(lines, 0.35, normalized=True)), told))
    reading = (
        "Lines join zones, not people's homes and jobs. Thicker ones carry more commuters; the smallest are withheld."
    )
    return atlas.chart("Commuting between zones", reading, traces, shapely.total_bounds(lines), "commuters")


def _distances(bins: pl.DataFrame, totals: dict[str, Any], split_km: float) -> Chart:
    bins = bins.filter(pl.col("from_km") > 0)
    low, high = bins["from_km"].to_numpy(), bins["to_km"].to_numpy()
    middle = np.sqrt(low * high)
    traces = [line("commuters", middle, bins["commuters"], BLUE, ",d", mode="lines+markers", xhoverformat=".2~r")]
    reading = "Straight-line distances from home to work, in steps of equal ratio."
    if totals.get("lognormal_sigma"):
        mu, sigma, near = totals["lognormal_mu"], totals["lognormal_sigma"], high <= split_km
        expected = totals["lognormal_commuters"] * (
            ndtr((np.log(high) - mu) / sigma) - ndtr((np.log(low) - mu) / sigma)
        )
        traces.append(line("log-normal fit", middle[near], expected[near], INK, dash="dash"))
        reading += f" The fit, below {split_km:g} km, has μ = {mu:.2f} and \N{GREEK SMALL LETTER SIGMA} = {sigma:.2f}."
    return Chart(
        "Commute distances",
        reading,
        traces,
        axes("km", "commuters", xaxis=log_axis(middle), yaxis={"rangemode": "tozero"}),
        380,
    )


def _ratios(pairs: pl.DataFrame) -> Chart:
    traces: list[Spec] = []
    pairs = pairs.filter(pl.col("ratio") > 0)
    for number, ((model,), own) in enumerate(pairs.partition_by("model", as_dict=True).items()):
        step = (pl.col("distance_km").log10() * 5).round().alias("step")
        medians = own.group_by(step).agg(pl.median("distance_km", "ratio")).sort("step")
        some, group = own.gather_every(own.height // _MAX_DOTS + 1), {"legendgroup": model}
        dots = {
            "type": "scatter",
            "mode": "markers",
            "x": numbers(some["distance_km"]),
            "y": numbers(some["ratio"]),
            "hoverinfo": "skip",
        }
        traces.append(
            dots | group | {"marker": {"color": PALETTE[number], "size": 4, "opacity": 0.3}, "showlegend": False}
        )
        traces.append(
            line(_MODELS[model], medians["distance_km"], medians["ratio"], number, ".2f", mode="lines+markers", **group)
        )
    one = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": {"color": GREY, "dash": "dash"}}
    layout = axes(
        "km between zones",
        "predicted ÷ observed",
        xaxis=log_axis(pairs["distance_km"]),
        yaxis=log_axis([1, *pairs["ratio"]]),
        hovermode="closest",
    ) | {"shapes": [one]}
    reading = "Dots are pairs of zones, lines their medians. At 1 a model is right; above, it predicts too many."
    return Chart("How well the gravity models predict", reading, traces, layout, 380)


def _gravity(terms: pl.DataFrame) -> Table:
    rows = []
    for (model, regime), own in terms.filter(pl.col("model").is_in(_MODELS)).group_by(
        "model", "regime", maintain_order=True
    ):
        told = {
            term: f"{value:.3g} ± {error:.2g}"
            for term, value, error in own.select("term", "estimate", "std_error").iter_rows()
        }
        origin = told.get("homes") or told.get("origin_population", "")
        destination = told.get("workplaces") or told.get("destination_population") or told.get("population", "")
        name = _MODELS[model] + f", {regime}" * (regime != ALL)
        rows.append((name, told["distance"], figure(own["common_part"][0]), origin, destination, figure(own["r2"][0])))
    reading = (
        "How flows fall with distance, and grow with the size of the origin and the destination, ± one standard error. "
        "The common part is the share of commuters that a model puts on the right pair of zones."
    )
    header = ("Model", "Distance", "Common part", "Origin", "Destination", "R²")
    return Table("Gravity models", reading, header, rows, wide=True)
