from types import SimpleNamespace

import pytest

from cellpulse import api
from support import settings_with


@pytest.fixture(scope="package")
def country(spark, tmp_path_factory):
    """Thirty days of input, the options that `run` takes for them, and its results in local mode."""
    folder = tmp_path_factory.mktemp("country")
    sizes = {
        "users": 600,
        "masts": 100,
        "days": 30,
        "start": "2024-03-15",
        "other_town_share": 0.5,
        "anomaly_share": 0.02,
    }
    settings = settings_with("Europe/Lisbon", **{f"simulate__{name}": value for name, value in sizes.items()})
    api.simulate(api.Workspace(spark, folder), settings)
    inputs = {"--events": "events", "--cells": "cells.csv", "--zones": "zones.geojson", "--pois": "pois.csv"}
    list(api.run(api.Workspace(spark, folder / "clean"), settings, *(folder / name for name in inputs.values())))

    def options(root=folder):
        return [
            *(word for flag, name in inputs.items() for word in (flag, f"{root}/{name}")),
            "--timezone",
            "Europe/Lisbon",
        ]

    return SimpleNamespace(
        folder=folder, clean=folder / "clean", inputs=inputs.values(), options=options, settings=settings
    )
