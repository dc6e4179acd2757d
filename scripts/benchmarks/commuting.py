"""Plants distance exponents in fresh simulated countries with the given zones, and prints what `zones` finds."""

import secrets
import tempfile
from pathlib import Path

import click
import polars as pl
from _shared import ZONE

from cellpulse import api

# Masts, the share of jobs in another zone, and the exponent.
CASES = ((4000, 0.12, 2.0), (4000, 0.12, 1.5), (4000, 0.35, 2.0), (1500, 0.12, 2.5))


@click.command(help=__doc__)
@click.option("--zones", required=True, help="Polygons with a zone id and a population.")
@click.option("--users", default=30_000, show_default=True)
def main(zones, users):
    for masts, share, exponent in CASES:
        seed = secrets.randbelow(10**6)
        wanted = {
            "users": users,
            "masts": masts,
            "other_town_share": share,
            "distance_exponent": exponent,
            "seed": seed,
        }
        settings = api.load_settings(
            overrides={"calendar.timezone": ZONE} | {f"simulate.{name}": value for name, value in wanted.items()}
        )
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            spark = api.start_spark(folder / "spark.log")
            api.simulate(api.Workspace(spark, folder), settings, zones)
            workspace = api.Workspace(spark, folder / "out")
            api.ingest(workspace, settings, folder / "events", folder / "cells.csv")
            api.zones(workspace, settings, zones)
            homes, terms = (pl.DataFrame(workspace.table(name).toArrow()) for name in ("zones", "gravity"))
        found = dict(terms.filter(term="distance").select("model", "estimate").rows())
        print(
            f"{masts:,} masts, {share:.0%} of jobs in another zone, seed {seed}: planted {-exponent}, "
            f"doubly constrained {found['doubly_constrained_power']:.2f}, "
            f"on all commuters {found['doubly_constrained_all_power']:.2f}; "
            f"homes correlate with the census at {homes.select(pl.corr('homes', 'population')).item():.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
