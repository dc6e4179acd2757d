"""Times steps on inputs that are large in other ways than events, each in a process of its own, with its memory."""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import pandas as pd
import polars as pl
import psutil
import shapely
from _shared import timed
from playwright.sync_api import sync_playwright

from cellpulse import api
from cellpulse.behaviour.catalogue import FEATURES
from cellpulse.errors import NoDataError
from cellpulse.public.formats import to_geojson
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
    ).with_columns(radius_m=400.0).write_parquet(folder / "places")
    yield
    zoned = api.join_zones(spark.read.parquet(str(folder / "places")), areas, "user", "rank")
    people = api.commutes(zoned, areas).persist()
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


def shape(users, masts, prefix=""):
    """The whole run on 5 million events."""

    def case(spark, folder):
        size = 5_000_000
        user, peer = random.integers(users, size=(2, size))
        cell = (user * 7 + random.geometric(0.4, size)) % masts
        columns = {"time": random.integers(0, 28 * 86_400, size) + 1_709_251_200, "cell": cell, "duration": cell % 300}
        events = pl.DataFrame({"user": user, "peer": peer, **columns})
        events.with_columns((prefix + pl.col(name).cast(str)).alias(name) for name in ("user", "peer")).write_csv(
            folder / "events.csv"
        )
        write_cells(folder, masts)
        del events, columns
        workspace = api.Workspace(spark, folder / "out")
        yield
        seconds = {"ingest": timed(api.ingest, workspace, SETTINGS, folder / "events.csv", folder / "cells.csv")}
        for step in (api.features, api.segments, api.places, api.anomalies, api.report):
            with suppress(NoDataError):
                seconds[step.__name__] = timed(step, workspace, SETTINGS)
        yield ", ".join(f"{name} {value:.1f}" for name, value in seconds.items())

    case.__doc__ = f"5 million events of {users:,} users at {masts:,} masts" + ", with 64-character ids" * bool(prefix)
    return case


def report(spark, folder):
    """The report for 3,000 zones and over 200,000 squares, opened in Chromium"""
    wanted = {"users": 150_000, "masts": 12_000, "days": 28, "events_per_day": 1.2, "other_town_share": 0.5}
    settings = api.load_settings(
        overrides={"calendar.timezone": "UTC", **{f"simulate.{k}": v for k, v in wanted.items()}}
    )
    api.simulate(api.Workspace(spark, folder), settings)
    towns = shapely.get_parts(shapely.from_geojson((folder / "zones.geojson").read_text()))
    corners = shapely.total_bounds(towns).reshape(2, 2)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(random.uniform(*corners, (3000, 2)))))
    outlines = shapely.to_wkb(shapely.segmentize(shapely.intersection(cells, shapely.box(*corners.ravel())), 0.003))
    table = pl.DataFrame(
        {"zone": np.arange(3000), "population": random.integers(500, 5000, 3000), "geometry": outlines.tolist()}
    )
    (folder / "zones.geojson").write_bytes(to_geojson(table))
    workspace = api.Workspace(spark, folder / "out")
    list(
        api.run(workspace, settings, *(folder / name for name in ("events", "cells.csv", "zones.geojson", "pois.csv")))
    )
    squares = workspace.table("squares").count()
    page_file = folder / "out" / "public" / "report.html"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        yield
        opened = timed(page.goto, page_file.as_uri())
        opened += timed(page.wait_for_selector, ".chart .main-svg")
        page.wait_for_selector("body[data-drawn]")
        yield f"first chart after {opened:.1f} s; {page_file.stat().st_size / 1e6:.1f} MB; {squares:,} squares"


def write_cells(folder, masts):
    cells = {"cell": np.arange(masts), "lat": random.uniform(37, 42, masts), "lon": random.uniform(-9, -6, masts)}
    pl.DataFrame(cells).write_csv(folder / "cells.csv")


def ingested(spark, folder, events, masts):
    events.write_parquet(folder / "events.parquet")
    write_cells(folder, masts)
    workspace = api.Workspace(spark, folder / "out")
    api.ingest(workspace, SETTINGS, folder / "events.parquet", folder / "cells.csv")
    return workspace


CASES = {case.__name__: case for case in (segments, heavy_user, zones, areas, report)}
CASES |= {"usual": shape(25_000, 3000), "light_users": shape(1_000_000, 3000), "heavy_users": shape(20, 3000)}
CASES |= {"many_masts": shape(25_000, 50_000), "long_ids": shape(25_000, 3000, "f" * 59)}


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
        case.close()
        spark.stop()


if __name__ == "__main__":
    main()
