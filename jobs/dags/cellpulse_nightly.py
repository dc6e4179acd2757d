"""Each night: wait for the day's files, ingest them, check them, and analyse a trailing window into dated results.

docs/cluster.md lists the CELLPULSE_* variables that set it up. Airflow needs no cellpulse of its own.
"""

import json
import os
from datetime import timedelta
from pathlib import Path

import pendulum
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, CronDataIntervalTimetable, ObjectStoragePath, chain, task


def variable(name: str, default: str | None = None) -> str:
    key = f"CELLPULSE_{name}"
    return os.environ[key] if default is None else os.environ.get(key, default)


def option(flag: str, name: str) -> list[str]:
    return [flag, value] if (value := variable(name, "")) else []


ZONE, INBOX, WINDOW_DAYS = variable("TIMEZONE"), variable("INBOX").rstrip("/"), int(variable("WINDOW_DAYS", "28"))
JOBS = variable("JOBS", str(Path(__file__).resolve().parent.parent))
# The local day that has just ended. `ds` would be its date in UTC.
_LOCAL = f"data_interval_start.in_timezone({ZONE!r})"
DAY = f"{{{{ {_LOCAL}.to_date_string() }}}}"
FIRST_DAY = f"{{{{ {_LOCAL}.subtract(days={WINDOW_DAYS - 1}).to_date_string() }}}}"
# The folders of the window's days, as one glob, so that late files are picked up and older ones not even listed.
FOLDERS = (
    f"{INBOX}/{{{{ '{{' }}}}{{% for back in range({WINDOW_DAYS}) %}}"
    f"{{{{ {_LOCAL}.subtract(days=back).to_date_string() }}}}{{{{ '}}' if loop.last else ',' }}}}{{% endfor %}}"
)
WINDOW = ["--from", FIRST_DAY, "--to", DAY, "--results", DAY]


def step(name: str, *arguments: str, retries: int = 2) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=name,
        name=f"cellpulse {name}",
        conn_id=variable("SPARK_CONNECTION", "spark_default"),
        application=f"{JOBS}/{name}.py",
        application_args=[*arguments, "--out", variable("WORKSPACE"), *option("--config", "CONFIG")],
        retries=retries,
        **json.loads(variable("SUBMIT", "{}")),
    )


with DAG(
    "cellpulse_nightly",
    schedule=CronDataIntervalTimetable(variable("SCHEDULE", "0 2 * * *"), ZONE),
    start_date=pendulum.datetime(2020, 1, 1, tz=ZONE),
    catchup=False,
    # Commands on one workspace take turns anyway; waiting here holds no cluster resources.
    max_active_runs=1,
    default_args={"retry_delay": timedelta(minutes=5)},
    doc_md=__doc__,
) as dag:

    @task.sensor(mode="reschedule", poke_interval=300, timeout=timedelta(hours=20))
    def wait_for_files(day: str) -> bool:
        return ObjectStoragePath(f"{variable('INBOX_URL', INBOX)}/{day}/_SUCCESS").exists()

    inputs = [*option("--cells", "CELLS"), *option("--pseudonym-key", "PSEUDONYM_KEY")]
    chain(
        wait_for_files(DAY),
        step("ingest", "--events", FOLDERS, *inputs, "--timezone", ZONE),
        # Data that fails the checks fails them again, and everything after this waits for a person.
        step("check", *WINDOW, retries=0),
        *(step(name, *WINDOW) for name in variable("STEPS", "features segments places anomalies").split()),
        *([step("zones", *option("--zones", "ZONES"), *WINDOW)] if variable("ZONES", "") else []),
        *([step("areas", *option("--pois", "POIS"), *WINDOW)] if variable("POIS", "") else []),
        step("report", "--results", DAY),
        *([step("expire", *option("--keep-days", "KEEP_DAYS"))] if variable("KEEP_DAYS", "") else []),
    )
