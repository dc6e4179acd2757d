"""From masts' activity to clusters': curves, typical bands and events (the paper's section 5)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from cellpulse.areas.activity import DAY_KINDS, Activity, day_kinds
from cellpulse.areas.bands import exceptional_runs, paper_band, robust_band
from cellpulse.clock import HOUR_MS, Calendar, to_instant, weekday
from cellpulse.kernels import Array
from cellpulse.settings import AreaSettings

EVERYWHERE = "everywhere"
_EVENTS = pl.Schema(
    {"cluster": pl.String(), "start": pl.Datetime("ms"), "end": pl.Datetime("ms"), "hours": pl.Int64()}
    | {"direction": pl.String(), "ratio": pl.Float64(), "peak_deviations": pl.Float64(), "holiday": pl.String()}
    | {"subscribers": pl.Float64()}
)
# Of summed activity: an hour is missing if cells that usually give this share of the cluster's have no row for it.
_ABSENT_SHARE = 0.25


@dataclass(frozen=True)
class Rhythms:
    """`weights` has a row for each mast and a column for each of `names`. The last is EVERYWHERE, a column of ones.

    Each table has `subscribers`: a lower bound on the distinct subscribers behind the row, null for summed activity.
    """

    activity: Activity
    weights: Array
    names: list[str]
    calendar: Calendar
    settings: AreaSettings

    @cached_property
    def amounts(self) -> Array:
        """By cluster, day and hour. NaN where the whole network has no data."""
        amounts = (self.activity.amounts.T @ self.weights).T
        return np.where(amounts[-1] > 0, amounts, np.nan).reshape(len(self.names), -1, 24)

    @cached_property
    def holidays(self) -> pl.Series:
        return self.calendar.holiday_names(self.activity.days)

    def daily(self) -> pl.DataFrame:
        """The mean activity of each day of the week, Monday being 0, and its share of the week's."""
        days, witnesses = weekday(self.activity.days), self._witnesses("days")
        mean = np.nansum(self._typical(days, 7), axis=2)
        behind = np.stack([witnesses[:, days == day].max(axis=1, initial=0) for day in range(7)], axis=1)
        table = self._long({"weekday": np.arange(7)}, activity=mean, subscribers=behind)
        table = table.filter(pl.col("weekday").is_in(np.unique(days[self._ordinary]).tolist()))
        return table.with_columns(share=(pl.col("activity") / pl.col("activity").sum().over("cluster")).fill_nan(None))

    def curves(self) -> pl.DataFrame:
        """The mean activity in each hour of each kind of day, and its share of that day's."""
        mean = self._typical(day_kinds(self.activity.days, self.calendar), len(DAY_KINDS))
        hours = {"day": np.repeat(DAY_KINDS, 24), "hour": np.tile(np.arange(24), len(DAY_KINDS))}
        table = self._long(hours, activity=mean, subscribers=self._witnesses("curves")).drop_nulls("activity")
        share = pl.col("activity") / pl.col("activity").sum().over("cluster", "day")
        return table.with_columns(share=share.fill_nan(None))

    def hourly(self) -> pl.DataFrame:
        """Each local hour's activity, with its typical band."""
        is_holiday, width, bands = self.holidays.is_not_null().to_numpy(), self.settings.band_deviations, []
        for amounts, grain in zip(self._comparable(), self._grains(), strict=True):
            paper = self.settings.method == "paper"
            bands.append(
                paper_band(amounts, is_holiday, width) if paper else robust_band(amounts, is_holiday, width, grain)
            )
        columns = {
            name: np.array([getattr(band, name) for band in bands]) for name in ("expected", "low", "high", "score")
        }
        hours = {"time": pl.Series(self._hours * HOUR_MS).cast(pl.Datetime("ms"))}
        return self._long(hours, activity=self.amounts, **columns, subscribers=self._witnesses("hours"))

    def events(self, hourly: pl.DataFrame) -> pl.DataFrame:
        """Exceptional hours, merged. `end` is the hour after the last, and `ratio` is to the expected activity."""
        min_hours, rows = 1 if self.settings.method == "paper" else self.settings.min_event_hours, []
        for (name,), own in hourly.group_by("cluster", maintain_order=True):
            for run in exceptional_runs(own["score"].to_numpy(), self.settings.band_deviations, min_hours):
                hours = own[run]
                peak = hours["score"][hours["score"].abs().arg_max() or 0]
                ratio = hours.select(pl.sum("activity") / pl.sum("expected")).item()
                names = (
                    self.holidays[run.start // 24 : (run.stop - 1) // 24 + 1].drop_nulls().unique(maintain_order=True)
                )
                times = ((self._hours[0] + edge) * HOUR_MS for edge in (run.start, run.stop))
                about = ("above" if peak > 0 else "below", ratio, peak, "; ".join(names) or None)
                rows.append((name, *map(int, times), len(hours), *about, hours["subscribers"].min()))
        return pl.DataFrame(rows, _EVENTS, orient="row").sort("start", maintain_order=True)

    @cached_property
    def _hours(self) -> Array:
        return 24 * self.activity.first_day + np.arange(self.activity.amounts.shape[1])

    @cached_property
    def _ordinary(self) -> Array:
        """Days that are not holidays, and do not lack most of the hours that others have."""
        hours = np.isfinite(self.amounts[-1]).sum(axis=1)
        return self.holidays.is_null().to_numpy() & (hours > np.median(hours[hours > 0]) / 2)

    def _typical(self, group: Array, groups: int) -> Array:
        """By cluster, group of days and hour."""
        member = (self._ordinary & (group == np.arange(groups)[:, None])).astype(float)
        # A quiet hour of a small network has no events, and is still an hour.
        present = np.isfinite(self.amounts[-1]) | (self.activity.witnesses is not None)
        with np.errstate(invalid="ignore"):
            return member @ np.nan_to_num(self.amounts) / (member @ present)

    def _comparable(self) -> Array:
        """Without the hours that a clock change doubles or skips, and those that summed activity lacks."""
        edges = to_instant(pl.Series(np.append(self._hours, self._hours[-1] + 1) * HOUR_MS), self.calendar.zone)
        whole = np.broadcast_to(np.diff(edges) == HOUR_MS, (len(self.names), len(self._hours)))
        if self.activity.witnesses is None:
            amounts = self.activity.amounts
            present = csr_array((np.ones(amounts.nnz), amounts.indices, amounts.indptr), amounts.shape)
            usual = self.weights * amounts.sum(axis=1)[:, None]
            whole = whole & ((present.T @ usual) >= (1 - _ABSENT_SHARE) * usual.sum(axis=0)).T
        return np.where(whole.reshape(self.amounts.shape), self.amounts, np.nan)

    def _grains(self) -> Array:
        totals = self.activity.amounts.sum(axis=1) * (self.activity.witnesses is not None)
        return totals @ self.weights**2 / np.maximum(totals @ self.weights, 1e-300)

    def _witnesses(self, span: str) -> Array:
        """Kish's effective number: the count of subscribers, less where a few of them carry most of the weight."""
        if self.activity.witnesses is None:
            columns = {"hours": len(self._hours), "days": len(self.activity.days), "curves": 24 * len(DAY_KINDS)}[span]
            return np.full((len(self.names), columns), np.nan)
        people = getattr(self.activity.witnesses, span).T
        return np.floor(((people @ self.weights) ** 2 / np.maximum(people @ self.weights**2, 1e-300)).T + 1e-9)

    def _long(self, labels: Mapping[str, Array | pl.Series], **figures: Array) -> pl.DataFrame:
        """A row for each cluster and label."""
        table = pl.DataFrame({"cluster": self.names}).join(
            pl.DataFrame(labels), how="cross", maintain_order="left_right"
        )
        return table.with_columns(pl.Series(name, values.ravel(), nan_to_null=True) for name, values in figures.items())


def distances_from_average(curves: pl.DataFrame) -> pl.DataFrame:
    """For each cluster and kind of day, the Euclidean distance of its curve of shares from the whole network's."""
    average = curves.filter(cluster=EVERYWHERE).select("day", "hour", average="share")
    gaps = curves.drop_nulls("share").join(average, on=["day", "hour"], maintain_order="left")
    distance = ((pl.col("share") - pl.col("average")) ** 2).sum().sqrt()
    return gaps.group_by("cluster", "day", maintain_order=True).agg(pl.max("subscribers"), distance=distance)
