"""What the `zones` and `gravity` steps offer the disclosure gate."""

import numpy as np
import polars as pl
import shapely

from cellpulse.public.formats import GEOMETRY
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on, screen
from cellpulse.settings import DisclosureSettings
from cellpulse.zones.gravity import Gravity, distances_km
from cellpulse.zones.polygons import Zones
from cellpulse.zones.transforms import Commuting

_ENDS = ("origin", "destination")


def zone_figures(zones: Zones, counts: pl.DataFrame) -> Figures:
    table = zones.table.with_columns(
        pl.Series(GEOMETRY, shapely.to_wkb(zones.shapes).tolist(), pl.Binary),
        pl.col("population").round().cast(pl.Int64),
        area_km2=pl.Series(zones.areas_km2).round_sig_figs(4),
    ).join(counts, on="zone", how="left", maintain_order="left")
    homes, population = pl.col("homes"), pl.col("population")
    both = homes.is_not_null() & population.is_not_null()
    residents = (homes * population.filter(both).sum() / homes.filter(both).sum()).fill_nan(None).round().cast(pl.Int64)
    return Figures(
        table,
        ("zone", "name", "population", "area_km2", GEOMETRY),
        {"homes": "homes", "workplaces": "workplaces"},
        derived={"residents": residents},
        every_row=True,
    )


def flow_figures(flows: pl.DataFrame, zones: Zones, rules: DisclosureSettings) -> Figures:
    index = pl.col(_ENDS).replace_strict(zones.table["zone"], np.arange(len(zones)), return_dtype=pl.Int64)
    # The gate would drop the rest; their lines need not be drawn first.
    listed = flows.filter(pl.col("commuters") > rules.threshold).sort(index)
    start, end = (zones.centroids[column.to_numpy()] for column in listed.select(index))
    between = (listed["origin"] != listed["destination"]).to_numpy()
    lines = pl.Series(GEOMETRY, shapely.to_wkb(shapely.linestrings(np.stack([start, end], axis=1))).tolist(), pl.Binary)
    km = pl.Series("distance_km", np.where(between, distances_km(start, end), np.nan), nan_to_null=True)
    table = listed.with_columns(km.round_sig_figs(4), lines.set(pl.Series(~between), None))
    return Figures(table, (*_ENDS, "distance_km", GEOMETRY), {"commuters": "commuters"})


def total_figures(counts: Commuting, by_zone: Figures, rules: DisclosureSettings) -> Figures:
    """One row. The correlation is that of the published homes, so it says nothing more about the withheld ones."""
    shown = screen(by_zone, rules).drop_nulls(["homes", "population"])
    outside = counts.by_zone.filter(pl.col("zone").is_null())
    sums = {
        **{name: counts.by_zone[name].sum() for name in ("homes", "workplaces")},
        "commuters": counts.flows["commuters"].sum(),
        **{f"{name}_outside": outside[name].sum() for name in ("homes", "workplaces")},
        "commuters_outside": counts.flows.filter(pl.any_horizontal(pl.col(_ENDS).is_null()))["commuters"].sum(),
        "lognormal_commuters": counts.fitted,
    }
    fits = {
        "lognormal_mu": counts.mu,
        "lognormal_sigma": counts.sigma,
        "census_correlation": census_correlation(shown),
    }
    table = pl.DataFrame([sums | fits], schema_overrides=dict.fromkeys(fits, pl.Float64))
    values = resting_on(*fits, behind="lognormal_commuters") | {"census_correlation": "homes"}
    return Figures(table, (), {name: name for name in sums}, values, every_row=True)


def census_correlation(table: pl.DataFrame) -> float | None:
    both = table.drop_nulls(["homes", "population"])
    return both.select(pl.corr("homes", "population").fill_nan(None)).item() if both.height > 2 else None


def gravity_figures(gravity: Gravity) -> dict[str, Figures]:
    """A fit needs as many pairs behind it as a count needs subscribers."""
    terms = gravity.terms.with_columns(pl.min_horizontal("pairs", "commuters").alias(SUBSCRIBERS))
    fits = terms.group_by("model").agg(pl.min(SUBSCRIBERS))
    predictions = gravity.predictions.join(fits, on="model", maintain_order="left").with_columns(
        pl.min_horizontal(SUBSCRIBERS, "commuters").alias(SUBSCRIBERS),
        pl.col("distance_km").round_sig_figs(4),
        # More digits would give back the exact totals that the model keeps.
        pl.col("predicted").round_sig_figs(2),
    )
    return {
        "gravity": Figures(
            terms,
            ("model", "regime", "term"),
            resting_on("pairs", "commuters"),
            resting_on("estimate", "std_error", "p_value", "r2", "common_part"),
        ),
        "gravity_pairs": Figures(
            predictions,
            ("model", *_ENDS, "distance_km"),
            resting_on("commuters"),
            resting_on("predicted"),
            {"ratio": pl.col("predicted") / pl.col("commuters")},
        ),
    }
