"""Starts Spark: sized to this machine in local mode, and as the user set it under spark-submit."""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import psutil
import pyarrow as pa
from pyspark import SparkConf, SparkContext
from pyspark.sql import DataFrame, SparkSession

from cellpulse.java import check_java

_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_DEFAULTS = {
    "spark.app.name": "cellpulse",
    "spark.ui.showConsoleProgress": "false",
    "spark.hadoop.fs.permissions.umask-mode": "077",
    # Spark runs a task on each core already.
    "spark.executorEnv.POLARS_MAX_THREADS": "1",
    "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
    # The store's rows are large, and small batches of them stay in the processor's cache.
    "spark.sql.parquet.columnarReaderBatchSize": "256",
    _BATCH_BYTES: "8m",
    "spark.shuffle.file.buffer": "1m",
    "spark.buffer.size": str(2**20),
    # Otherwise each batch's arrays are handed back to the system, and their pages faulted in again.
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**28),
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(2**25),
    "spark.executorEnv.MIMALLOC_PURGE_DELAY": "10000",
    "spark.executorEnv._RJEM_MALLOC_CONF": "dirty_decay_ms:10000,oversize_threshold:0",
    # What is cached is mostly parcels, which are compressed already.
    "spark.rdd.compress": "false",
    # A run compiles more than the 100 classes that Spark keeps.
    "spark.sql.codegen.cache.maxEntries": "1000",
}
_LOCAL_JAVA = (
    "-XX:+UseParallelGC",
    # Starting small, the heap and the classes would grow by one full collection after another.
    "-XX:InitialRAMPercentage=5",
    "-XX:MetaspaceSize=256m",
    # By default a long run fills the largest heap with garbage, to spend under 1% of its time collecting.
    "-XX:GCTimeRatio=9",
)
_LOG4J = """
rootLogger.level = warn
rootLogger.appenderRef.file.ref = file
appender.file.type = File
appender.file.name = file
appender.file.fileName = {file}
appender.file.layout.type = PatternLayout
appender.file.layout.pattern = %d %p %c{{1}}: %m%n%ex
"""
_overridden: dict[tuple[SparkSession, str], list[str]] = {}
_overriding = threading.Lock()


def start_spark(log_file: Path | None = None) -> SparkSession:
    """A session for cellpulse. Spark's own log goes to `log_file`, if one is given."""
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        SparkContext._ensure_initialized()
        if log_file is None or _user_set_up_logging():
            return _create(_DEFAULTS)
        # Starting a context reloads Spark's default log settings, so the file can only come after it.
        spark = _create(_DEFAULTS | {"spark.log.level": "WARN"})
        _log_to(log_file)
        return spark
    check_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with _stderr_to(log_file):
        return _create(_DEFAULTS | _local_settings())


def task_count(spark: SparkSession, at_least: float) -> int:
    """Rounded up to the same number of tasks for each core."""
    cores = spark.sparkContext.defaultParallelism
    return cores * max(1, math.ceil(at_least / cores))


def distributed(spark: SparkSession, table: pa.Table) -> DataFrame:
    """The table as tasks' data. By default it would be part of the plan, which the optimiser copies row by row."""
    with session_setting(spark, "spark.sql.execution.arrow.localRelationThreshold", "0"):
        return spark.createDataFrame(table)


@contextmanager
def session_setting(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    """Threads may overlap in setting a key to one value. The last to leave puts the user's back."""
    with _overriding:
        earlier = _overridden.setdefault((spark, key), [])
        earlier.append(str(spark.conf.get(key)))
        spark.conf.set(key, value)
    try:
        yield
    finally:
        with _overriding:
            spark.conf.set(key, earlier.pop())
            if not earlier:
                del _overridden[spark, key]


def collect_from_rows(result: DataFrame) -> pl.DataFrame:
    """For a job that sends Python many short rows. Under a limit of bytes, Spark measures the batch after each."""
    with session_setting(result.sparkSession, _BATCH_BYTES, str(2**31 - 1)):
        return pl.DataFrame(result.toArrow())


def _create(defaults: dict[str, str]) -> SparkSession:
    conf = SparkConf()
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    if conf.get("spark.master", "local").startswith("local"):
        # Local mode makes no later offer to a task that waits for its data's host, so HDFS input can hang it.
        conf.setIfMissing("spark.locality.wait", "0")
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    jvm: Any = spark._jvm
    # Hadoop's checksum side files would litter the workspace, and go stale when a user edits an input.
    local = jvm.org.apache.hadoop.fs.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    local.setWriteChecksum(False)
    local.setVerifyChecksum(False)
    return spark


def _local_settings() -> dict[str, str]:
    memory_mb = _memory_bytes() // 2**20
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Each task has a Python worker beside the JVM, so small machines run fewer tasks than cores.
    tasks = max(1, min(cores, memory_mb // 1536))
    heap_mb = max(1024, min(memory_mb // 3, 2048 + 1024 * tasks))
    return {
        "spark.master": f"local[{tasks}]",
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY") or f"{heap_mb}m",
        # Large binary rows are copied outside the memory that Spark manages.
        "spark.memory.fraction": "0.35",
        "spark.sql.shuffle.partitions": str(2 * tasks),
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(tasks),
        "spark.ui.enabled": "false",
        "spark.driver.defaultJavaOptions": " ".join(_LOCAL_JAVA),
        "spark.driver.maxResultSize": "0",
    }


def _memory_bytes() -> int:
    """The machine's memory, or the container's share of it."""
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else sys.maxsize)


@contextmanager
def _stderr_to(file: Path | None) -> Iterator[None]:
    """A JVM started in this block, and its workers, keep the file as their standard error."""
    if file is None:
        yield
        return
    console = os.dup(2)
    with file.open("ab") as log:
        os.dup2(log.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(console, 2)
        os.close(console)


def _user_set_up_logging() -> bool:
    jvm: Any = SparkContext._jvm
    configuration = jvm.org.apache.logging.log4j.LogManager.getContext(False).getConfiguration()
    source = configuration.getConfigurationSource().getLocation()
    return SparkConf().contains("spark.log.level") or bool(source and "org/apache/spark/log4j2-" not in source)


def _log_to(file: Path) -> None:
    jvm: Any = SparkContext._jvm
    settings = file.with_name("log4j2.properties")
    settings.write_text(_LOG4J.format(file=file.as_posix()), encoding="utf-8")
    jvm.org.apache.logging.log4j.core.config.Configurator.reconfigure(jvm.java.net.URI(settings.as_uri()))
