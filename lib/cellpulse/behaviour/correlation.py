"""Correlations between features, of their values and of their logarithms (the paper's section 2.3)."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import stdtr

from cellpulse.behaviour.catalogue import SIGNED
from cellpulse.kernels import Array


def correlations(values: Array, names: Sequence[str]) -> pl.DataFrame:
    """A row for each pair of columns and scale: Pearson's `r` over the `subscribers` who have both, and its t-test."""
    logarithms = np.log(np.where((values > 0) & ~np.isin(names, SIGNED), values, np.nan))
    first, second = np.triu_indices(len(names), 1)
    tables = []
    for scale, matrix in (("plain", values), ("log", logarithms)):
        count, r = (result[first, second] for result in _pearson(matrix))
        with np.errstate(divide="ignore", invalid="ignore"):
            t = r * np.sqrt((count - 2) / (1 - r**2))
        pairs = {"feature_a": np.take(names, first), "feature_b": np.take(names, second), "scale": scale}
        tests = {"r": r, "t": t, "p_value": 2 * stdtr(count - 2, -np.abs(t)), "subscribers": count.astype(np.int64)}
        tables.append(pl.DataFrame(pairs | tests)[np.flatnonzero(np.isfinite(r) & (count > 2))])
    return pl.concat(tables)


def _pearson(values: Array) -> tuple[Array, Array]:
    known = np.isfinite(values)
    mean = np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    centred, present = np.where(known, values - mean, 0), known.astype(np.float64)
    count, sums, squares = present.T @ present, centred.T @ present, (centred**2).T @ present
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = squares - sums**2 / count
        # A column may be constant on the rows that it shares with another.
        spread[spread <= 1e-12 * squares + 1e-24 * count * mean[:, None] ** 2] = np.nan
        return count, np.clip((centred.T @ centred - sums * sums.T / count) / np.sqrt(spread * spread.T), -1, 1)
