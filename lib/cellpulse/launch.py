"""Runs a step for the command line: settings, a session, a log file, and one message if it fails."""

import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from py4j.protocol import Py4JError

from cellpulse.config import load_settings, parse_assignment
from cellpulse.errors import CellpulseError
from cellpulse.progress import log
from cellpulse.session import start_spark
from cellpulse.settings import Settings
from cellpulse.workspace import Workspace

Step = Callable[[Workspace, Settings], Iterable[str]]


def launch(
    step: Step,
    out: str,
    results: str | None,
    config: Sequence[str],
    assignments: Sequence[str],
    flags: Mapping[str, str],
) -> int:
    """Returns the exit code. Results go to standard output, and progress and errors to standard error."""
    os.umask(0o077)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # PySpark prints each failed query's trace through these.
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    with tempfile.TemporaryDirectory(prefix="cellpulse-") as scratch:
        log_file, workspace = Path(scratch, "spark.log"), None
        log_file.touch()
        try:
            settings = load_settings(config, dict(map(parse_assignment, assignments)) | dict(flags))
            _stop_on_interrupt(scratch)
            workspace = Workspace(start_spark(log_file), out, results)
            # Spark has put in a handler of its own.
            _stop_on_interrupt(scratch)
            for line in step(workspace, settings):
                print(line, flush=True)
        except CellpulseError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 1
        except Exception as error:
            text = log_file.read_bytes() + traceback.format_exc().encode(errors="replace")
            print(f"Error: {_root_cause(error)} The full trace is in {_keep(text, workspace)}.", file=sys.stderr)
            return 1
        else:
            _keep(log_file.read_bytes(), workspace)
            return 0
        finally:
            if workspace:
                with suppress(Py4JError, OSError):
                    workspace.spark.stop()


def _stop_on_interrupt(scratch: str) -> None:
    """Leave at once: an exception inside a call to the JVM prints traces. The JVM ends with this process."""

    def stop(*_: object) -> None:
        os.write(2, b"Interrupted.\n")
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(128 + signal.SIGINT)

    signal.signal(signal.SIGINT, stop)


def _keep(text: bytes, workspace: Workspace | None) -> str:
    """Save the log in the workspace or, failing that, on this machine."""
    name = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{os.getpid()}.log"
    if workspace:
        with suppress(CellpulseError, Py4JError, OSError):
            return workspace.keep_log(name, text)
    with tempfile.NamedTemporaryFile(prefix="cellpulse-", suffix=f"-{name}", delete=False) as file:
        file.write(text)
    return file.name


def _root_cause(error: Exception) -> str:
    """The innermost message of a Python or JVM trace, and the file that Spark was reading, if it says."""
    text = str(error)
    causes = re.findall(r"(?m)^(?:Caused by: |: )?[\w.$]+(?:Error|Exception): (.+)$", text)
    cause = (causes[-1] if causes else text.partition("\n")[0] or type(error).__name__).rstrip(". ")[:400]
    if "Java heap space" in cause:
        cause += "; raise SPARK_DRIVER_MEMORY in local mode, or spark.executor.memory on a cluster"
    file = re.search(r"while reading file (?:file://)?(\S+?)\.?\s", text)
    return f"Cannot read {file[1]}: {cause}." if file else f"{cause}."
