import gzip
import os
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from support import ROOT, command

EVENTS = "user,time,cell\n" + "".join(f"a,2024-03-{day} 22:00,A\n" for day in range(10, 25))


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    (tmp_path / "more.csv").write_text(EVENTS.replace("a,", "b,"))
    (tmp_path / "cells.csv").write_text("cell,lat,lon\nA,38.7,-9.1\n")
    (tmp_path / "timeless.csv").write_text("user,cell\na,A\n")
    numbered = "user,time\n" + "".join(f"{number},{1710000000 + number}\n" for number in range(100_000))
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(numbered.encode())[:-5000])
    return tmp_path


def only_error(result):
    *progress, message = result.stderr.splitlines()
    assert result.returncode == 1
    assert all(line.endswith((" ...", " s")) for line in progress)
    return message


def test_help_imports_nothing_heavy():
    result = command("--help", program=(sys.executable, "-X", "importtime", "-m", "cellpulse"))
    assert "places" in result.stdout
    assert not any(name in result.stderr for name in ("pyspark", "numpy", "pydantic"))


@pytest.mark.parametrize(
    ("events", "zone", "message"),
    [
        ("timeless.csv", "UTC", "timeless.csv has no time column"),
        ("absent.csv", "UTC", "absent.csv does not exist"),
        ("events.csv", "Mars/Olympus", "unknown time zone 'Mars/Olympus'"),
        ("cut.csv.gz", "UTC", "cut.csv.gz: Unexpected end of"),
    ],
)
def test_a_mistake_ends_in_one_message(inputs, events, zone, message):
    assert message in only_error(command("run", "--events", events, "--timezone", zone, "--out", "out", cwd=inputs))
    assert not (inputs / "out" / "store").exists()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "there is none"),
        ("echo 'openjdk version \"1.8.0\"' >&2", "is Java 8"),
        ("echo 'openjdk version \"25\"'", "is Java 25"),
    ],
)
@pytest.mark.parametrize("program", [(sys.executable, "-m", "cellpulse", "demo"), (ROOT / "scripts" / "demo",)])
def test_a_missing_or_old_java_gets_a_plain_message(tmp_path, script, message, program):
    if script:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / "java").chmod(0o755)
    assert message in only_error(command(program=program, cwd=tmp_path, env=os.environ | {"JAVA_HOME": str(tmp_path)}))


def test_an_interrupt_ends_in_one_word(inputs):
    arguments = [
        sys.executable,
        "-m",
        "cellpulse",
        "ingest",
        "--events",
        "events.csv",
        "--timezone",
        "UTC",
        "--out",
        "out",
    ]
    with subprocess.Popen(arguments, cwd=inputs, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Checking")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Interrupted.\n"
    assert process.returncode == 130


@pytest.mark.slow
def test_spark_submit_runs_the_job_quietly_privately_and_with_the_users_settings(inputs):
    binaries = Path(sys.executable).parent
    submit = (binaries / "spark-submit", "--master", "local[1]", "--conf", "spark.sql.parquet.compression.codec=gzip")
    result = command(
        *(ROOT / "jobs" / "run.py", "--events", "events.csv", "more.csv", "--cells", "cells.csv"),
        *("--timezone", "Europe/Lisbon", "--out", "out"),
        program=submit,
        cwd=inputs,
        env=os.environ | {"PATH": f"{binaries}{os.pathsep}{os.environ['PATH']}"},
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(re.findall(" (INFO|WARN) ", result.stdout + result.stderr)) < 10
    assert len((result.stdout + result.stderr).splitlines()) < 50
    places = pl.read_parquet(inputs / "out" / "restricted" / "places" / "*.gz.parquet")
    assert sorted(places.select("user", "label").rows()) == [("a", "home"), ("b", "home")]
    assert list((inputs / "out" / "logs").glob("*.log"))
    assert not [path for path in (inputs / "out").rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]
