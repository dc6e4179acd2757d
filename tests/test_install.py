"""The package as users install it: outside the checkout, from a wheel and from a git URL."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import polars as pl
import pytest

from processes import succeed
from support import ROOT

pytestmark = pytest.mark.slow


def wheel(folder):
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("cellpulse-*.whl"))


def homes(out):
    return pl.read_parquet(out / "restricted" / "places" / "*.parquet").filter(label="home")["user"].n_unique()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_environment_runs_the_demo(tmp_path, origin):
    succeed(sys.executable, "-m", "venv", tmp_path / "env")
    succeed(tmp_path / "env/bin/pip", "install", wheel(tmp_path) if origin == "wheel" else f"git+{ROOT.as_uri()}")
    succeed(tmp_path / "env/bin/cellpulse", "demo", "--users", "300", "--out", "out", cwd=tmp_path)
    assert homes(tmp_path / "out") > 50
    shutil.rmtree(tmp_path / "env")


def test_spark_submit_ships_the_wheel_to_workers_that_lack_it(tmp_path):
    succeed(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    # The dependencies alone: the checkout's own link is a .pth file, which a path added this way does not follow.
    libraries = Path(sysconfig.get_path("purelib"))
    (next((tmp_path / "env/lib").glob("*/site-packages")) / "dependencies.pth").write_text(str(libraries))
    zipped = shutil.copy(wheel(tmp_path), tmp_path / "cellpulse.zip")
    env = os.environ | {"PYSPARK_PYTHON": str(tmp_path / "env/bin/python"), "SPARK_HOME": str(libraries / "pyspark")}
    submit = libraries / "pyspark/bin/spark-submit"
    succeed(
        submit, "--py-files", zipped, ROOT / "jobs/demo.py", "--users", "300", "--out", "out", cwd=tmp_path, env=env
    )
    assert homes(tmp_path / "out") > 50
