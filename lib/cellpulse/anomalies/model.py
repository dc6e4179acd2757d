"""All that the detectors remember of earlier rows, but for each user's own history. It is saved as plain arrays."""

import io
import zipfile
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import polars as pl

from cellpulse.anomalies.clusters import SmallClusters, thinned
from cellpulse.anomalies.density import new_baseline, new_prototypes, scan
from cellpulse.anomalies.flags import flag_rows
from cellpulse.anomalies.observations import CALL, UNTIMED_S
from cellpulse.anomalies.spaces import (
    FEATURES,
    TOWER_BUCKETS,
    CallSpace,
    DaySpace,
    PaperSpace,
    Space,
    rarities,
    tower_buckets,
)
from cellpulse.errors import InputError
from cellpulse.ids import id_order
from cellpulse.kernels import Array
from cellpulse.parcels import shard_of

FORMAT_VERSION = 1
_NO_DAY = -(2**31)


@dataclass
class Detector:
    """For one kind of observation."""

    # For working days, then days off. The paper's method uses the first alone.
    baselines: Array
    # The paper's: each feature's least and greatest value, NaN until they are known, and its prototypes.
    bounds: Array
    prototypes: Array
    small: SmallClusters

    @classmethod
    def new(cls, features: int) -> "Detector":
        baselines = np.array([new_baseline(features)] * 2)
        return cls(baselines, np.full((2, features), np.nan), new_prototypes(features), SmallClusters.new(features))

    @property
    def rows(self) -> int:
        return int(self.baselines[:, 0, 0].sum())


@dataclass
class Model:
    paper: bool
    zone: str
    # The fingerprint of the pseudonym key that its users' ids were made with.
    key: str
    detectors: dict[str, Detector]
    # The paper's, where cell ids are not numbers: the ids whose ranks stand in.
    towers: Array = field(default_factory=lambda: np.array([], str))
    # The default's: calls by bucket of cells, before `today` and on it.
    tower_counts: Array = field(default_factory=lambda: np.zeros((2, TOWER_BUCKETS + 1), np.int64))
    today: int = _NO_DAY
    # See `shift.next_day`.
    network: Array = field(default_factory=lambda: np.zeros((2, 3)))

    @classmethod
    def new(cls, method: str, zone: str, key: str | None) -> "Model":
        paper = method == "paper"
        sizes = {kind: len(names) + (kind == CALL and not paper) for kind, names in FEATURES.items()}
        return cls(paper, zone, key or "", {kind: Detector.new(size) for kind, size in sizes.items()})

    @property
    def untimed_s(self) -> float:
        return 0.0 if self.paper else float(UNTIMED_S)

    def tower_values(self, cells: pl.Series, *, learn: bool = False) -> Array:
        """For each cell id, and last for no cell. With `learn`, these ids decide between numbers and ranks."""
        if not self.paper:
            return np.append(shard_of(cells, TOWER_BUCKETS) if len(cells) else [], np.nan).astype(np.float32)
        numbers = cells.cast(pl.Float64, strict=False)
        if learn and not numbers.is_finite().fill_null(False).all():
            self.towers = np.array(cells.to_frame("cell").unique().sort(id_order("cell"))["cell"].to_list(), str)
        if len(self.towers):
            numbers = cells.replace_strict(self.towers.tolist(), np.arange(len(self.towers)), default=None)
        return np.append(numbers.cast(pl.Float64).to_numpy(), np.nan)

    def space(self, kind: str, width: float) -> Space:
        """As it stands on the latest day of `count_towers`."""
        if self.paper:
            return PaperSpace(kind, self.detectors[kind].bounds, width)
        return CallSpace(rarities(self.tower_counts[0]), width) if kind == CALL else DaySpace(kind, width)

    def count_towers(self, day: int, counts: Array) -> None:
        """A day's calls tell a cell's rarity from the next day on, so that their order within it does not matter."""
        if day > self.today:
            self.tower_counts, self.today = np.array([self.tower_counts.sum(axis=0), 0 * counts]), day
        self.tower_counts[1] += counts

    def score_calls(self, calls: pl.DataFrame, ids: pl.Series, off: bool, width: float) -> pl.DataFrame:
        """The flags of one day's next calls, in order, learning from them."""
        detector = self.detectors[CALL]
        if not self.paper:
            self.count_towers(calls["day"][0], np.bincount(tower_buckets(calls), minlength=TOWER_BUCKETS + 1))
        space = self.space(CALL, width)
        points = space.points(calls)
        if not self.paper:
            rows, weights = thinned(detector.rows, len(points))
            detector.small.learn(points[rows], weights)
        baseline = detector.baselines[int(off and not self.paper)]
        scores = scan(points, baseline, space.rule, detector.prototypes if self.paper else None)
        who = calls[scores.outliers].select("time", "day", user=pl.lit(ids).gather("user"))
        return flag_rows(CALL, space, points, scores, who)

    def clusters(self, kind: str, max_clusters: int) -> tuple[Array, Array]:
        """Their centres and sizes. The paper's prototypes keep no count of their rows, and each has a size of 1."""
        detector = self.detectors[kind]
        if self.paper:
            centres = detector.prototypes[~np.isnan(detector.prototypes[:, 0])]
            return centres, np.ones(len(centres))
        # The hour's circle bends every cluster of calls.
        return detector.small.read_out(max_clusters, curved=kind == CALL)

    def to_bytes(self) -> bytes:
        arrays = {"format_version": FORMAT_VERSION} | _arrays(self, "detectors")
        for kind, detector in self.detectors.items():
            own = _arrays(detector, "small") | _arrays(detector.small)
            arrays |= {f"{kind}.{name}": value for name, value in own.items()}
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> "Model":
        try:
            saved = np.load(io.BytesIO(content), allow_pickle=False)
            if saved["format_version"] > FORMAT_VERSION:
                raise InputError(f"The model in {name} has format {saved['format_version']}. Upgrade cellpulse.")

            def detector(kind: str) -> Detector:
                small = SmallClusters(*(saved[f"{kind}.{one.name}"] for one in fields(SmallClusters)))
                return Detector(saved[f"{kind}.baselines"], saved[f"{kind}.bounds"], saved[f"{kind}.prototypes"], small)

            plain = {one.name: saved[one.name] for one in fields(cls) if one.name != "detectors"}
            values: dict[str, Any] = {name: value if value.ndim else value.item() for name, value in plain.items()}
            return cls(detectors={kind: detector(kind) for kind in FEATURES}, **values)
        except (ValueError, KeyError, IndexError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{name} is not an anomaly model. Give the restricted/anomaly_model of a run.") from None

    def restarted(self) -> "Model":
        """Ready for rows of any date."""
        self.count_towers(self.today + 1, 0 * self.tower_counts[0])
        self.today = _NO_DAY
        return self


def _arrays(holder: Any, *skipped: str) -> dict[str, Any]:
    return {one.name: getattr(holder, one.name) for one in fields(holder) if one.name not in skipped}
