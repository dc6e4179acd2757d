"""Tells the user what is running and what came of it, through the `cellpulse` logger."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

log = logging.getLogger("cellpulse")
_EVERY_S = 10


@contextmanager
def stage(spark: SparkSession, title: str) -> Iterator[None]:
    """Name the work, here and in Spark's UI, and report its finished tasks while it lasts."""
    context, done, started = spark.sparkContext, threading.Event(), time.monotonic()

    def report() -> None:
        tracker = context.statusTracker()
        while not done.wait(_EVERY_S):
            running = [info for id_ in tracker.getActiveStageIds() if (info := tracker.getStageInfo(id_))]
            finished = sum(info.numCompletedTasks for info in running)
            tasks = f"{finished} of {sum(info.numTasks for info in running)} tasks, " if running else ""
            log.info("  %s%.0f s", tasks, time.monotonic() - started)

    log.info("%s ...", title)
    context.setJobDescription(title)
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
