"""Helpers for the slow tests, which run commands and servers as processes of their own."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import polars as pl
import psutil
from polars.testing import assert_frame_equal

from support import ROOT, command

CELLPULSE = (sys.executable, "-m", "cellpulse")


def succeed(*arguments, **options):
    result = command(program=arguments, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result.stdout


def wait_until(condition, seconds=180, every=0.2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return result


@contextmanager
def running(*arguments, log, **options):
    """The process and all that it started are killed at the end, with no chance to tidy up."""
    with log.open("w") as file:
        process = subprocess.Popen([*map(str, arguments)], stdout=file, stderr=file, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGKILL)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.wait()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(kind, folder, ports):
    """Yields its address and its process once it listens on its first `ports` ports."""
    taken = {connection.laddr.port for connection in psutil.net_connections() if connection.laddr}
    port = next(first for first in range(21_000, 30_000, 10) if not taken & set(range(first, first + 10)))
    log = folder / f"{kind}.log"
    with running(ROOT / "scripts" / "serve", kind, folder / kind, port, log=log) as process:
        wait_until(lambda: process.poll() is not None or all(map(listening, range(port, port + ports))), 400)
        assert process.poll() is None, log.read_text()[-4000:]
        yield f"127.0.0.1:{port}", process


def assert_same_results(one, other, but=()):
    """Every restricted table, in any row order, and every published one."""
    tables = sorted({file.parent.relative_to(one) for file in one.glob("restricted/**/*.parquet")})
    assert len(tables) > 15
    for table in (table for table in tables if table.name not in but):
        rows = [pl.read_parquet(folder / table / "*.parquet") for folder in (one, other)]
        keys = [name for name, kind in rows[0].schema.items() if not (kind.is_float() or kind.is_nested())]
        rows = [own.sort(keys, maintain_order=True) for own in rows]
        assert_frame_equal(*rows, rel_tol=1e-6, abs_tol=1e-6)
    for file in (file for file in one.glob("public/*.csv") if file.stem not in but):
        assert_frame_equal(*(pl.read_csv(folder / "public" / file.name) for folder in (one, other)), rel_tol=2e-3)
