"""The jars that some steps need beside Spark's own: where they are kept, and how they reach a running session."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JJavaError
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

from cellpulse.errors import SetupError
from cellpulse.progress import log

SEDONA = ("org.apache.sedona:sedona-spark-shaded-4.1_2.13:1.9.1",)
KAFKA = (
    f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}",
    f"org.apache.spark:spark-token-provider-kafka-0-10_2.13:{pyspark.__version__}",
    "org.apache.kafka:kafka-clients:3.9.1",
    "org.apache.commons:commons-pool2:2.12.1",
)


def start_sedona(spark: SparkSession) -> None:
    """Give the session Sedona's SQL functions and spatial joins."""
    if "sedona" not in spark._jsparkSession.experimental().extraStrategies().toString():
        jvm: Any = spark._jvm
        # Sedona would otherwise report each start to its makers.
        jvm.System.setProperty("SCARF_NO_ANALYTICS", "true")
        context = load_class(spark, "org.apache.sedona.spark.SedonaContext$", SEDONA)
        context.getField("MODULE$").get(None).create(spark._jsparkSession)


def load_class(spark: SparkSession, name: str, artifacts: Sequence[str]) -> Any:
    """The Java class, from the session's class path or else from these jars, which Spark then ships to executors."""
    loader = spark._jsparkSession.sharedState().jarClassLoader()
    try:
        return loader.loadClass(name)
    except Py4JJavaError:
        for artifact in artifacts:
            spark._jsparkSession.sessionState().resourceLoader().addJar(jar_file(artifact).as_uri())
        return loader.loadClass(name)


def jar_file(artifact: str, folder: Path | None = None) -> Path:
    """The jar of a Maven artifact. It is downloaded once, unless the folder has it."""
    _, name, version = artifact.split(":")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "cellpulse" / "jars"
    jar = (folder or Path(os.environ.get("CELLPULSE_JARS") or cache)).absolute() / f"{name}-{version}.jar"
    if not jar.exists():
        log.info("Downloading %s ...", jar.name)
        try:
            _download(artifact, jar)
        except (OSError, subprocess.SubprocessError):
            raise SetupError(
                f"Cannot download {artifact} from Maven Central into {jar.parent}. Put {jar.name} there, name "
                "another folder in CELLPULSE_JARS, or pass the jar to spark-submit with --jars."
            ) from None
    return jar


def _download(artifact: str, jar: Path) -> None:
    """By the Ivy that Spark brings, which checks the repository's checksum."""
    ivy = next(Path(_find_spark_home(), "jars").glob("ivy-*.jar"))
    java = Path(home, "bin", "java") if (home := os.environ.get("JAVA_HOME")) else "java"
    jar.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jar.parent) as scratch:
        wanted = ["-notransitive", "-confs", "default", "-dependency", *artifact.split(":")]
        places = ["-cache", f"{scratch}/cache", "-retrieve", f"{scratch}/[artifact]-[revision].[ext]"]
        subprocess.run([java, "-jar", ivy, *places, *wanted], check=True, capture_output=True, timeout=900)
        shutil.move(Path(scratch, jar.name), jar)


if __name__ == "__main__":
    for wanted_artifact in (*SEDONA, *KAFKA):
        print(jar_file(wanted_artifact, Path(sys.argv[1]) if sys.argv[1:] else None))
