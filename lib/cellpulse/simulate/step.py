"""The `simulate` step, and its transform."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import pandas as pd
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cellpulse.arrow import to_spark_arrow
from cellpulse.clock import Calendar, day_date
from cellpulse.files import Location
from cellpulse.progress import stage
from cellpulse.settings import Settings
from cellpulse.simulate.calls import EVENT_SCHEMA, simulate_events
from cellpulse.simulate.country import build_country, country_of_zones
from cellpulse.simulate.geography import town_zones
from cellpulse.simulate.people import TRUTH_SCHEMA, People, build_people
from cellpulse.simulate.planted import PLANTED_SCHEMA, festival_days, planted_truth
from cellpulse.simulate.pois import town_pois
from cellpulse.workers import task
from cellpulse.workspace import Table, Workspace
from cellpulse.zones.polygons import Zones, read_zones

_EVENTS_PER_BLOCK, _EVENTS_PER_FILE = 200_000, 3_000_000


@dataclass(frozen=True)
class Simulation:
    """What an operator would have (`events`, in local time, and `cells`), and the truth that it would not."""

    events: DataFrame
    cells: pd.DataFrame
    people: DataFrame
    masts: pl.DataFrame
    planted: DataFrame
    festivals: list[date]
    # The content of `pois.csv` and, unless the zones were given, `zones.geojson`.
    files: dict[str, bytes]


def simulate_country(spark: SparkSession, settings: Settings, zones: Zones | None = None) -> Simulation:
    """A made-up country, or one with these zones and populations."""
    wanted = settings.simulate
    country = build_country(wanted) if zones is None else country_of_zones(wanted, zones)
    calendar = Calendar("UTC", settings.calendar)
    events_each = wanted.events_per_day * wanted.days
    block = math.ceil(_EVENTS_PER_BLOCK / events_each)
    files = max(spark.sparkContext.defaultParallelism, math.ceil(wanted.users * events_each / _EVENTS_PER_FILE))

    def for_people(describe: Callable[[People], pl.DataFrame], schema: str) -> DataFrame:
        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for start in range(0, len(batch), block):
                    people = build_people(country, batch["id"].to_numpy()[start : start + block])
                    yield from to_spark_arrow(describe(people)).to_batches()

        return spark.range(wanted.users, numPartitions=files).mapInArrow(task(run), schema)

    lat, lon = country.projection.to_degrees(country.mast_xy)
    return Simulation(
        for_people(lambda people: simulate_events(people, calendar), EVENT_SCHEMA),
        country.cells(),
        for_people(People.truth, TRUTH_SCHEMA),
        pl.DataFrame({"lat": lat, "lon": lon, "power_db": country.mast_power_db}),
        for_people(planted_truth, PLANTED_SCHEMA),
        [*map(day_date, festival_days(wanted))],
        {"pois.csv": town_pois(country)} | ({"zones.geojson": town_zones(country)} if zones is None else {}),
    )


def simulate(workspace: Workspace, settings: Settings, polygons: Location | None = None) -> list[str]:
    """Write a simulated country's input files and its `truth/`. Returns a summary in words."""
    wanted = settings.simulate
    with stage(
        workspace.spark, f"Simulating {wanted.users:,} people and {wanted.masts:,} masts for {wanted.days} days"
    ):
        zones = read_zones(workspace.files, polygons, settings.zones) if polygons else None
        made = simulate_country(workspace.spark, settings, zones)
        files = {"cells.csv": made.cells.to_csv(index=False).encode(), **made.files}
        truth: dict[str, Table] = {"people": made.people, "masts": made.masts}
        truth |= {"planted": made.planted} if wanted.anomaly_share else {}
        truth |= {"festivals": pl.DataFrame({"day": made.festivals})} if made.festivals else {}
        workspace.write_simulation(made.events, files, truth, wanted.format)
    return [f"The simulated events/, {', '.join(files)} and truth/ are in {workspace}/."]
