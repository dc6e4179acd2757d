"""The packed archive on a standalone cluster of two workers, with its input and its workspace on HDFS."""

import os
import sysconfig
import threading
from pathlib import Path

import psutil
import pytest

from cellpulse import api
from processes import assert_same_results, running, server, succeed, wait_until
from support import ROOT, settings_with

pytestmark = pytest.mark.slow
SPARK = Path(sysconfig.get_path("purelib"), "pyspark")


@pytest.fixture(scope="module")
def hdfs(spark, country, tmp_path_factory):
    with server("hdfs", tmp_path_factory.mktemp("hdfs"), 5) as (address, _):
        root, path = f"hdfs://{address}", spark._jvm.org.apache.hadoop.fs.Path
        system = path(f"{root}/").getFileSystem(spark._jsc.hadoopConfiguration())
        wait_until(lambda: len(system.getDataNodeStats()))
        for name in country.inputs:
            system.copyFromLocalFile(path(f"file:{country.folder}/{name}"), path(f"/{name}"))
        yield (
            root,
            lambda name, folder: system.copyToLocalFile(False, path(name), path(f"file:{folder}"), True) or folder,
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    dist = folder / "dist"
    succeed(ROOT / "scripts" / "pack", dist)
    with server("spark", folder, 4) as (address, process):
        submit = [
            *("env", f"SPARK_HOME={SPARK}", "SPARK_LOCAL_IP=127.0.0.1", f"XDG_CACHE_HOME={os.devnull}"),
            *(SPARK / "bin" / "spark-submit", "--master", f"spark://{address}"),
            *("--properties-file", dist / "cluster.conf", "--archives", f"{dist}/cellpulse.tar.gz#env"),
            *("--jars", f"{dist}/jars/*.jar", "--conf", f"spark.pyspark.driver.python={dist}/env/bin/python"),
            *("--executor-cores", "1", "--executor-memory", "1g", "--driver-memory", "1g", dist / "jobs" / "run.py"),
        ]
        yield submit, psutil.Process(process.pid)


def executors(cluster):
    java = (child for child in cluster.children(recursive=True) if child.name() == "java")
    return [child for child in java if "CoarseGrainedExecutorBackend" in " ".join(child.cmdline())]


@pytest.mark.parametrize("kill_during", [(), ("Grouping events", "Scanning for anomalies")])
def test_the_whole_pipeline_matches_local_mode(country, hdfs, cluster, tmp_path, kill_during):
    (root, fetch), (submit, processes), log = hdfs, cluster, tmp_path / "submit.log"
    out = f"{root}/{tmp_path.name}"
    with running(*submit, *country.options(root), "--out", out, log=log) as job:
        for title in kill_during:
            wait_until(lambda title=title: title in log.read_text() or job.poll() is not None, 600, 0.05)
            executors(processes)[0].kill()
        assert job.wait(900) == 0, log.read_text()[-4000:]
    results = fetch(out, tmp_path / "out")
    assert_same_results(country.clean, results)
    assert ("Lost executor" in next((results / "logs").iterdir()).read_text()) == bool(kill_during)
    assert (results / "public" / "report.html").exists()


def test_two_writers_on_hdfs_take_turns(spark, hdfs, site):
    out, files = f"{hdfs[0]}/shared", [site.file(f"user,time\na,2024-03-0{day} 10:00\n") for day in (1, 2)]
    writers = [
        threading.Thread(target=api.ingest, args=(api.Workspace(spark, out), settings_with(), file), daemon=True)
        for file in files
    ]
    [writer.start() for writer in writers]
    [writer.join(300) for writer in writers]
    assert [row.events for row in api.Workspace(spark, out).table("quality").collect()] == [1, 1]
