"""A fitted segmentation as plain data, and how it scores users. Its centres are real people's features."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, model_validator

from cellpulse.behaviour.catalogue import CUMULATIVE, POINTS
from cellpulse.behaviour.subtractive import nearest
from cellpulse.kernels import Array
from cellpulse.network.projection import Projection


@dataclass(frozen=True)
class Frame:
    """What a table of features is relative to: the origin of its coordinates, and how many days it covers."""

    lat: float
    lon: float
    days: int


class SegmentModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: Literal[1] = 1
    frame: Frame | None
    features: list[str]
    # Features that were not used, each with the reason.
    left_out: dict[str, str]
    mean: list[float]
    deviation: list[float]
    # A row for each principal component, and its variance.
    components: list[list[float]]
    variances: list[float]
    # Distances are measured on this many leading components.
    dimensions: int
    radius: float
    # A row of standardised features for each segment, and whose they are, so that `erase` can tell.
    centres: list[list[float]]
    centre_users: list[str]

    @model_validator(mode="after")
    def _shapes_agree(self) -> "SegmentModel":
        rows = [self.mean, self.deviation, self.variances, *self.components, *self.centres]
        if not self.centres or {len(self.components), *map(len, rows)} != {len(self.features)}:
            raise ValueError("its lists differ in length")
        return self

    def dimensions_for(self, variance_kept: float) -> int:
        kept = np.cumsum(self.variances) / np.sum(self.variances)
        return int(np.searchsorted(kept, variance_kept - 1e-12)) + 1

    def standardised(self, features: pd.DataFrame, frame: Frame | None) -> Array:
        """In the model's own frame. A missing value becomes the mean."""
        values = features[self.features].astype(np.float64)
        if frame and self.frame and frame != self.frame:
            values[values.columns.intersection(CUMULATIVE)] *= self.frame.days / frame.days
            for point in map(list, POINTS):
                degrees = Projection(frame.lat, frame.lon).to_degrees(features[point].to_numpy(np.float64) * 1000)
                moved = Projection(self.frame.lat, self.frame.lon).to_metres(*degrees) / 1000
                values = values.assign(**{name: moved[:, at] for at, name in enumerate(point) if name in values})
        return standardise(values.to_numpy(), np.array(self.mean), np.array(self.deviation))

    def score(self, standardised: Array) -> tuple[Array, Array]:
        """Each row's segment, from 1, and its coordinates on the components."""
        basis = np.array(self.components).T
        scores, centres = standardised @ basis, np.array(self.centres) @ basis
        return nearest(scores[:, : self.dimensions], centres[:, : self.dimensions]) + 1, scores


def standardise(values: Array, mean: Array, deviation: Array) -> Array:
    return np.where(np.isfinite(values), (values - mean) / deviation, 0)
