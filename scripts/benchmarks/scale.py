"""Times steps on inputs that are large in other ways than events, each in a process of its own, with its memory."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
import polars as pl
import psutil
import shapely

from cellpulse import api
from cellpulse.behaviour.catalogue import FEATURES
from cellpulse.public.gate import release
from cellpulse.zones.figures import flow_figures, gravity_figures

SETTINGS = api.load_settings(overrides={"calendar.timezone": "UTC"})
random = np.random.default_rng()


def segments(spark, folder):
    """Fitting 100,000 people in 8 groups and 50 dimensions"""
    points = random.normal(size=(8, 50))[random.integers(8, size=100_000)] + random.normal(size=(100_000, 50))
    pd.DataFrame(points, columns=FEATURES).assign(user=np.arange(100_000).astype(str)).to_parquet(folder / "table")
    yield
    yield f"{len(api.fit_segments(spark.read.parquet(str(folder / 'table')), SETTINGS).centres)} segments"


def heavy_user(spark, folder):
    """Features of one user with a million events, 20,000 of them in one half hour"""
    seconds = np.append(random.integers(0, 28 * 86_400, 980_000), random.integers(0, 1800, 20_000)) + 1_709_251_200
    draws = {name: random.integers(3000, size=len(seconds)) for name in ("cell", "peer")}
    workspace = ingested(spark, folder, pl.DataFrame({"user": "heavy", "time": seconds, **draws}), 3000)
    yield
    yield api.features(workspace, SETTINGS)[0]


def zones(spark, folder):
    """3,000 zones and a million commuters, from places to the published gravity models"""
    centres, land = random.uniform([-9, 37], [-6, 42], (3000, 2)), shapely.box(-9, 37, -6, 42)
    shapes = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(centres), extend_to=land))
    table = pl.DataFrame(
        {"zone": np.arange(3000).astype(str), "name": None, "population": random.lognormal(8, 1, 3000)}
    )
    areas = api.Zones(table, shapely.segmentize(shapely.intersection(shapes, land), 0.002))
    homes = random.uniform([-9, 37], [-6, 42], (1_000_000, 2))
    jobs = homes + random.normal(size=homes.shape) * random.lognormal(-2.5, 1, (len(homes), 1))
    pl.concat(
        pl.DataFrame({"user": np.arange(len(homes)).astype(str), "rank": rank, "label": label, "lon": lon, "lat": lat})
        for rank, label, (lon, lat) in ((1, "home", homes.T), (2, "work", jobs.clip(-80, 80).T))
    ).write_parquet(folder / "places")
    yield
    people = api.commutes(api.join_zones(spark.read.parquet(str(folder / "places")), areas, "user", "rank")).persist()
    flows = api.count_commuting(people, 150).flows.drop_nulls()
    fitted = api.fit_gravity(flows, areas, SETTINGS.commuting)
    for name, figures in (gravity_figures(fitted) | {"flows": flow_figures(flows, areas, SETTINGS.disclosure)}).items():
        release(name, figures, SETTINGS.disclosure)
    yield f"{flows.height:,} pairs, {fitted.terms['model'].n_unique()} models"


def areas(spark, folder):
    """A million POIs, 20,000 masts and 5 million events"""
    size = 5_000_000
    draws = {"user": random.integers(50_000, size=size), "cell": random.integers(20_000, size=size)}
    events = pl.DataFrame({"time": random.integers(0, 28 * 86_400, size) + 1_709_251_200, **draws})
    workspace = ingested(spark, folder, events, 20_000)
    towns = random.uniform([37, -9], [42, -6], (3000, 2))
    lat, lon = (towns[random.integers(3000, size=1_000_000)] + random.normal(0, 0.01, (1_000_000, 2))).T
    kinds = random.choice(
        ["cafe", "shop", "school", "office", "house", "park", "pitch", "bus_stop", "pub", "doctors"], len(lat)
    )
    pl.DataFrame({"lat": lat, "lon": lon, "category": kinds}).write_csv(folder / "pois.csv")
    yield
    yield api.areas(workspace, SETTINGS, folder / "pois.csv")[0][:50]


def ingested(spark, folder, events, masts):
    events.write_parquet(folder / "events.parquet")
    cells = {"cell": np.arange(masts), "lat": random.uniform(37, 42, masts), "lon": random.uniform(-9, -6, masts)}
    pl.DataFrame(cells).write_csv(folder / "cells.csv")
    workspace = api.Workspace(spark, folder / "out")
    api.ingest(workspace, SETTINGS, folder / "events.parquet", folder / "cells.csv")
    return workspace


CASES = {case.__name__: case for case in (segments, heavy_user, zones, areas)}


@click.command(help=__doc__)
@click.argument("name", required=False, type=click.Choice(list(CASES)))
def main(name):
    if not name:
        for each in CASES:
            subprocess.run([sys.executable, __file__, each], check=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        spark = api.start_spark(Path(scratch, "spark.log"))
        case = CASES[name](spark, Path(scratch))
        next(case)
        started = time.perf_counter()
        result = next(case)
        seconds, python_gb = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        jvm_gb = psutil.Process().children()[0].memory_info().rss / 2**30
        print(f"{CASES[name].__doc__}: {seconds:.1f} s, driver {python_gb:.1f} GB, JVM {jvm_gb:.1f} GB ({result})")
        spark.stop()


if __name__ == "__main__":
    main()
