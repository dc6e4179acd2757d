"""The nightly DAG under real Airflow, in an environment of its own, with real Spark."""

import json
import os
import sys
from pathlib import Path

import polars as pl
import pytest

from processes import succeed
from support import ROOT, by_hours

pytestmark = pytest.mark.slow
STEPS = ["wait_for_files", "ingest", "check", "features", "segments", "places", "anomalies", "report"]
# A day is run in the night after it. `dag.test()` does not raise when a task fails.
RUN = """
import json, sys, pendulum
from cellpulse_nightly import dag
run = dag.test(logical_date=pendulum.parse(sys.argv[1], tz=sys.argv[2]).add(days=1))
print("\\nSTATES", json.dumps({task.task_id: task.state for task in run.get_task_instances()}))
"""


def test_two_days_a_late_file_a_rerun_and_a_bad_day(country, tmp_path):
    airflow, inbox, out = tmp_path / "airflow", tmp_path / "inbox", tmp_path / "out"
    succeed(sys.executable, "-m", "venv", airflow)
    succeed(airflow / "bin" / "pip", "install", "apache-airflow>=3.2,<4", "apache-airflow-providers-apache-spark")
    # Ahead of UTC, where a night's run starts on the day before.
    zone, binaries = "Asia/Tokyo", Path(sys.executable).parent
    variables = {
        "TIMEZONE": zone,
        "INBOX": inbox,
        "WORKSPACE": out,
        "CELLS": country.folder / "cells.csv",
        "WINDOW_DAYS": 4,
    }
    env = os.environ | {f"CELLPULSE_{name}": str(value) for name, value in variables.items()}
    env |= {
        "AIRFLOW_HOME": str(tmp_path / "home"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "jobs" / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "PATH": f"{binaries}{os.pathsep}{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    succeed(airflow / "bin" / "airflow", "db", "migrate", env=env)

    def deliver(day, rows, name="calls.csv"):
        (inbox / day).mkdir(parents=True, exist_ok=True)
        rows.write_csv(inbox / day / name)
        (inbox / day / "_SUCCESS").touch()

    def night(day):
        said = succeed(airflow / "bin" / "python", "-c", RUN, f"{day}T02:00", zone, env=env, cwd=ROOT / "jobs" / "dags")
        states = json.loads(said.rpartition("\nSTATES")[2].splitlines()[0])
        return [states[step] for step in STEPS]

    def events(day):
        return pl.read_parquet(out / "results" / day / "restricted" / "quality" / "*.parquet")["events"].to_list()

    def files(day):
        return {path: path.stat().st_mtime_ns for path in (out / "results" / day).rglob("*") if path.is_file()}

    days = by_hours(pl.read_csv(country.folder / "events" / "*.csv", infer_schema=False).sort("time"), 24)[3:8]
    sizes, done = [rows.height for rows in days], ["success"] * len(STEPS)
    deliver("2024-03-18", days[0])
    deliver("2024-03-19", days[1])
    deliver("2024-03-20", days[2][200:])
    assert night("2024-03-20") == done
    assert events("2024-03-20") == [*sizes[:2], sizes[2] - 200]
    deliver("2024-03-20", days[2][:200], "late.csv")
    deliver("2024-03-21", days[3])
    assert night("2024-03-21") == done
    assert events("2024-03-21") == sizes[:4]
    newest = files("2024-03-21")
    assert night("2024-03-20") == done
    assert events("2024-03-20") == sizes[:3]
    assert files("2024-03-21") == newest
    features = pl.read_parquet(out / "results" / "2024-03-20" / "restricted" / "features" / "*.parquet")
    counts = pl.concat(days[:3])["user"].value_counts().filter(pl.col("count") >= 10)
    assert dict(features.select("user", "events").rows()) == dict(counts.rows())
    assert (out / "results" / "2024-03-21" / "public" / "report.html").exists()
    deliver("2024-03-22", days[4][:300])
    assert night("2024-03-22") == ["success", "success", "failed", *["upstream_failed"] * 5]
    assert not (out / "results" / "2024-03-22").exists()
