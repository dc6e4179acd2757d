"""Times each step on 1,000 rows through the command line, spark-submit and a warm Python session; and the demo."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from _shared import ROOT, ZONE, command, simulate, timed

from cellpulse import api

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    events, cells, zones, pois, *_ = simulate(folder, users=36, masts=20, days=4)
    print(f"cellpulse --help {timed(command, '--help'):.2f} s")
    print(f"cellpulse demo {timed(command, 'demo', '--out', folder / 'demo'):.0f} s")
    steps = {"ingest": [events, cells], "features": [], "segments": [], "places": []}
    steps |= {"zones": [zones], "areas": [pois], "anomalies": [], "report": []}
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    submit, times = Path(sys.executable).with_name("spark-submit"), {}
    for name, options in steps.items():
        given = [*options, *["--timezone", ZONE] * (name == "ingest"), "--out"]
        job = (submit, ROOT / "jobs" / f"{name}.py")
        times[name] = [
            timed(command, name, *given, folder / "cli"),
            timed(partial(command, program=job), *given, folder / "job"),
        ]
    spark, settings = api.start_spark(folder / "spark.log"), api.load_settings(overrides={"calendar.timezone": ZONE})
    for workspace in (api.Workspace(spark, folder / name) for name in ("first", "second")):
        warm = {
            name: timed(getattr(api, name), workspace, settings, *(option.partition("=")[2] for option in options))
            for name, options in steps.items()
        }
    print(f"{'':10} command  submit  Python")
    for name, (alone, submitted) in times.items():
        print(f"{name:10}{alone:7.1f} {submitted:7.1f} {warm[name]:7.1f} s")
