"""The Python API, for notebooks and for jobs of your own. docs/python.md shows it in use."""

from datetime import date

import polars as pl
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cellpulse.anomalies.step import anomalies
from cellpulse.anomalies.transforms import Anomalies, find_anomalies
from cellpulse.areas import transforms as area_transforms
from cellpulse.areas.categories import read_categories
from cellpulse.areas.network import stored_network
from cellpulse.areas.pois import pois_of_table
from cellpulse.areas.step import SummedInput, areas
from cellpulse.areas.transforms import Areas
from cellpulse.behaviour.model import SegmentModel
from cellpulse.behaviour.step import features, segments
from cellpulse.behaviour.transforms import assign_segments, fit_segments, smoothed_tracks, user_features
from cellpulse.config import load_settings
from cellpulse.errors import CellpulseError
from cellpulse.files import Files, Location
from cellpulse.ingest.cells import read_cells
from cellpulse.ingest.events import read_events
from cellpulse.ingest.pseudonyms import read_pseudonyms
from cellpulse.ingest.quality_step import check
from cellpulse.ingest.sources import frame_source
from cellpulse.ingest.step import ingest, required_zone
from cellpulse.ingest.transforms import merge_rows, rejected_rows
from cellpulse.network.antennas import CELL_TABLE
from cellpulse.pipeline import run
from cellpulse.places.step import places
from cellpulse.places.transforms import Places, find_places
from cellpulse.report.step import report
from cellpulse.session import start_spark, task_count
from cellpulse.settings import Settings
from cellpulse.simulate.step import Simulation, simulate, simulate_country
from cellpulse.store.flat import flat_events
from cellpulse.store.histories import Histories
from cellpulse.store.manifest import Manifest
from cellpulse.store.packing import ROW_SCHEMA
from cellpulse.store.reading import analysed_days, open_histories
from cellpulse.stream.sources import Kafka
from cellpulse.stream.step import StreamOptions, stream
from cellpulse.upkeep.erase import erase
from cellpulse.upkeep.expire import expire
from cellpulse.workspace import Workspace
from cellpulse.zones import polygons
from cellpulse.zones.gravity import fit_gravity
from cellpulse.zones.polygons import Zones
from cellpulse.zones.step import gravity, zones
from cellpulse.zones.transforms import commutes, count_commuting, join_zones

__all__ = [
    "Anomalies",
    "Areas",
    "CellpulseError",
    "Histories",
    "Kafka",
    "Places",
    "SegmentModel",
    "Settings",
    "Simulation",
    "StreamOptions",
    "SummedInput",
    "Workspace",
    "Zones",
    "anomalies",
    "areas",
    "assign_segments",
    "check",
    "commutes",
    "count_commuting",
    "erase",
    "expire",
    "features",
    "find_anomalies",
    "find_areas",
    "find_places",
    "fit_gravity",
    "fit_segments",
    "flat_events",
    "gravity",
    "group_events",
    "ingest",
    "join_zones",
    "load_settings",
    "open_histories",
    "places",
    "read_zones",
    "report",
    "run",
    "segments",
    "simulate",
    "simulate_country",
    "smoothed_tracks",
    "start_spark",
    "stream",
    "user_features",
    "zones",
]


def read_zones(spark: SparkSession, path: Location, settings: Settings) -> Zones:
    """The polygons in a GeoJSON, GeoPackage or shapefile."""
    return polygons.read_zones(Files(spark), path, settings.zones)


def find_areas(histories: Histories, pois: DataFrame) -> Areas:
    """Land-use clusters and their activity, from POIs with `lat`, `lon` and `category`."""
    table = pl.DataFrame(pois.select("lat", "lon", "category").dropna().toArrow())
    points, network = pois_of_table(table, read_categories()), stored_network(histories)
    return area_transforms.find_areas(pois.sparkSession, network, points, histories.calendar, histories.settings)


def group_events(events: DataFrame, cells: DataFrame | None, settings: Settings) -> tuple[Histories, DataFrame]:
    """`ingest` without a workspace: the checked events grouped by user, and the rejected rows. Both are cached.

    Events are merged in twice as many shards as `events` has partitions, each in memory.
    """
    spark, manifest = events.sparkSession, Manifest(timezone=required_zone(settings), layout=settings.store)
    cells_read = (
        None if cells is None else read_cells(spark, [frame_source(cells, settings.cells)], manifest.timezone, [])
    )
    pseudonyms = read_pseudonyms(Files(spark), settings)
    shards = task_count(spark, events.rdd.getNumPartitions() * 2)
    read = read_events(
        spark,
        [frame_source(events, settings.events)],
        manifest,
        pl.Series([], dtype=pl.String),
        shards,
        pseudonyms,
    )
    days: list[date] = analysed_days(list(read.rows_by_day), settings.analysis)
    rows = merge_rows(read.inspection.records, spark.createDataFrame([], ROW_SCHEMA), read.cell_keys, shards).persist()
    histories = Histories(
        rows=rows,
        one_row_each=False,
        size=read.inspection.passed,
        days=days,
        volumes=read.rows_by_day,
        pseudonym_key=pseudonyms.fingerprint if pseudonyms else None,
        zone=manifest.timezone,
        cell_keys=read.cell_keys,
        cell_table=cells_read.table if cells_read else pl.DataFrame(schema=CELL_TABLE),
        has_cells=not rows.where(F.col("has_cell")).isEmpty(),
        has_call_ids=any("call_id" in source.layout.mapping for source in read.inspection.sources),
        grid_m=settings.store.grid_m,
        settings=settings,
    )
    return histories, rejected_rows(read.inspection.records, cells_read.rejected if cells_read else None)
