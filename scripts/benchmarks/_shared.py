"""What the benchmarks share: timing, commands, and the peers' own environment."""

import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from os import getpid
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
ZONE = "Europe/Lisbon"
PEERS = ("fastmob>=0.3,<0.4", "polars", "pyarrow", "river")


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def command(*arguments, program=(sys.executable, "-m", "cellpulse")):
    done = subprocess.run([*map(str, (*program, *arguments))], check=False, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def with_peak_memory(work, *arguments):
    """Seconds, and the most GB that the processes under this one held: together, and those of each kind."""
    peaks, done = Counter(), threading.Event()

    def watch():
        nonlocal peaks
        while not done.wait(0.5):
            with suppress(psutil.Error):
                now = Counter()
                for process in psutil.Process().children(recursive=True):
                    kind = "JVM" if process.name() == "java" else "workers" if process.ppid() != getpid() else "driver"
                    now.update(dict.fromkeys(("all", kind), process.memory_info().rss / 2**30))
                peaks |= now

    threading.Thread(target=watch, daemon=True).start()
    try:
        return timed(work, *arguments), peaks
    finally:
        done.set()


def peer(script, *arguments):
    """Runs a script of peers/, and returns the number that it prints."""
    python = ROOT / "out" / "peers" / "bin" / "python"
    if not python.exists():
        command("venv", python.parents[1], program=(sys.executable, "-m"))
    command("install", "--quiet", *PEERS, program=(python, "-m", "pip"))
    return float(command(Path(__file__).with_name("peers") / script, *arguments, program=(python,)))


def simulate(folder, **sizes):
    """Returns the options that give `cellpulse run` all of it."""
    command("simulate", *(f"--set=simulate.{name}={value}" for name, value in sizes.items()), "--out", folder)
    names = {"events": "events", "cells": "cells.csv", "zones": "zones.geojson", "pois": "pois.csv"}
    return [*(f"--{option}={folder / name}" for option, name in names.items()), "--timezone", ZONE]
