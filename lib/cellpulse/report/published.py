"""The files of `public/`, read back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import shapely

from cellpulse.kernels import Array
from cellpulse.public.formats import from_csv

_TEXTS = ("zone", "name", "origin", "destination", "group", "square")


@dataclass(frozen=True)
class Published:
    # By path in `public/`.
    files: Mapping[str, bytes]

    def about(self, step: str) -> dict[str, Any] | None:
        """The version, period and settings of a step, if it has run."""
        content = self.files.get(f"about/{step}.json")
        return json.loads(content) if content else None

    def table(self, name: str) -> pl.DataFrame | None:
        """None if it is not there, or if nothing of it passed the gate."""
        table = from_csv(content, _TEXTS) if (content := self.files.get(f"{name}.csv")) else None
        return table if table is not None and table.height else None

    def layer(self, name: str) -> tuple[pl.DataFrame, Array] | None:
        """A map's properties and shapes."""
        content = self.files.get(f"{name}.geojson")
        if not content or not (features := json.loads(content)["features"]):
            return None
        properties = pl.DataFrame([feature["properties"] for feature in features], infer_schema_length=None)
        return properties, np.array(shapely.get_parts(shapely.from_geojson(content)))
