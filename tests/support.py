"""Helpers that several test files share."""

import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from cellpulse import api
from cellpulse.ingest.event_checks import check_events
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.sources import text_layout
from cellpulse.kernels import offsets_of
from cellpulse.store.users import Users

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("CELLPULSE_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="set CELLPULSE_DATA to the public data sets")


def settings_with(zone="UTC", **overrides):
    """Settings from keywords in which `__` stands for a dot."""
    dotted = {name.replace("__", "."): value for name, value in overrides.items()}
    return api.load_settings(overrides={"calendar.timezone": zone, **dotted})


def instant(text):
    """Milliseconds of an ISO stamp, in UTC unless it has an offset."""
    stamp = datetime.fromisoformat(text if "+" in text else f"{text}+00:00")
    return round(stamp.timestamp() * 1000)


def batch_of(text, form):
    """A file's text as the row checks get it."""
    layout = text_layout(text.encode(), ["file_name"], form, "test.csv")
    lines = text.splitlines()
    return Batch(pa.table({"file": ["file:///test.csv"] * len(lines), "line": lines}), layout)


def checked(text, zone="UTC", **overrides):
    """The events of a file's text, and the reasons for its rejected rows."""
    events, found = check_events(batch_of(text, settings_with(**overrides).events), zone, 100)
    return events, pl.concat(found).filter(kind="rejected")["key"].to_list()


def users_of(walls, antennas):
    """A batch from a list of times and a list of antennas for each user."""
    wall = np.concatenate(walls).astype(np.int64)
    fields = {"time": wall, "wall": wall, "antenna": np.concatenate(antennas).astype(np.int32)}
    ids = np.array([str(index) for index in range(len(walls))], object)
    return Users(ids, np.ones(len(ids), bool), offsets_of([len(times) for times in walls]), fields)


def geojson(shapes, **properties):
    """Zones by their id."""
    features = [
        {"type": "Feature", "properties": {"zone": zone, **properties}, "geometry": shape.__geo_interface__}
        for zone, shape in shapes.items()
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def command(*arguments, program=(sys.executable, "-m", "cellpulse"), **options):
    return subprocess.run([*map(str, program), *map(str, arguments)], capture_output=True, text=True, **options)


class Site:
    """A folder with input files and a workspace."""

    def __init__(self, spark, folder):
        self.folder, self.out = folder, folder / "out"
        self.workspace = api.Workspace(spark, self.out)
        self._files = 0

    def file(self, text, name=None):
        self._files += 1
        path = self.folder / (name or f"input{self._files}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def ingest(self, events=None, cells=None, **overrides):
        """Each of events and cells is a file's text or a path."""
        paths = [[] if one is None else [one if isinstance(one, Path) else self.file(one)] for one in (events, cells)]
        return api.ingest(self.workspace, settings_with(**overrides), *paths)

    def events(self, who="subscribers", **overrides):
        histories = api.open_histories(self.workspace, settings_with(None, **overrides))
        return pl.DataFrame(api.flat_events(histories, who).toArrow()).sort("user", maintain_order=True)

    def places(self, **overrides):
        api.places(self.workspace, settings_with(None, **overrides))
        return self.table("places").sort("user", "rank")

    def table(self, name):
        return pl.read_parquet(sorted((self.out / "restricted" / name).glob("*.parquet")), glob=False)


def calls_in_order(spark, **sizes):
    """A simulated country's legs in time order, with some planted schemes."""
    sizes = {f"simulate__{name}": value for name, value in ({"users": 400, "masts": 30, "days": 14} | sizes).items()}
    made = api.simulate_country(spark, settings_with(**sizes, simulate__anomaly_share=0.03))
    return pl.DataFrame(made.events.toArrow()).sort("time", "user")


def by_hours(calls, hours):
    """Cut into stretches of so many hours."""
    stretch = pl.col("time").str.to_datetime().dt.epoch("s") // (3600 * hours)
    return calls.with_columns(stretch=stretch).partition_by("stretch", include_key=False)


def comparable(flags):
    table = flags.select("kind", "user", pl.col("time").dt.epoch("ms"), "day", "density", "why")
    return table.sort("kind", "user", "time", "density")
