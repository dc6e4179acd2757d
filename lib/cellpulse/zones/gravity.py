"""Gravity models of commuting: the paper's least squares (its Table 4), and Poisson models that keep zero flows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl
import pyproj
from scipy.special import ndtr

from cellpulse.kernels import Array
from cellpulse.settings import CommutingSettings
from cellpulse.zones.poisson import Pairs, PoissonFit, balance, fit_poisson
from cellpulse.zones.polygons import Zones

# The Poisson models hold a few matrices of all origins by all destinations.
MAX_POISSON_PAIRS = 100_000_000
ALL = "all"
TERMS = pl.Schema(
    dict.fromkeys(("model", "regime", "term"), pl.String())
    | dict.fromkeys(("estimate", "std_error", "p_value", "r2", "common_part"), pl.Float64())
    | {"pairs": pl.Int64(), "commuters": pl.Float64()}
)
PREDICTIONS = pl.Schema(
    dict.fromkeys(("model", "origin", "destination"), pl.String())
    | dict.fromkeys(("distance_km", "commuters", "predicted"), pl.Float64())
)
PREDICTED_MODELS = ("doubly_constrained_power", "singly_constrained_power", "paper_power", "paper_exponential")
# A zone inside another may share its centroid.
_MIN_KM = 0.05
_DECAYS = {"power": np.log, "exponential": np.positive}
_GEOD = pyproj.Geod(ellps="WGS84")


@dataclass(frozen=True)
class Fit:
    model: str
    regime: str
    # The estimate, standard error and p-value of each term.
    terms: dict[str, tuple[float, float, float]]
    # The commuters of each pair that the estimates rest on.
    behind: Array
    # Which of the observed pairs it covers, and what it predicts for them and for all its pairs together.
    pairs: Array
    predicted: Array
    predicted_total: float
    r2: float | None = None


@dataclass(frozen=True)
class Gravity:
    """`terms` has a row for each term of each model, and `predictions` one for each model and observed pair."""

    terms: pl.DataFrame
    predictions: pl.DataFrame


def fit_gravity(flows: pl.DataFrame, zones: Zones, settings: CommutingSettings) -> Gravity:
    """Fit every model to `origin`, `destination` and `commuters`. Flows within a zone count only in its totals.

    If `flows` says how many are `clear` of the borders, the doubly constrained decay is that of those alone.
    """
    ids = zones.table["zone"]
    ends = pl.col("origin", "destination").replace_strict(ids, np.arange(len(ids)), return_dtype=pl.Int64)
    flows = flows.filter(pl.col("commuters") > 0).with_columns(ends).sort("origin", "destination")
    origin, destination, commuters = (flows[name].to_numpy() for name in ("origin", "destination", "commuters"))
    homes, workplaces = (np.bincount(end, commuters, len(zones)) for end in (origin, destination))
    between = origin != destination
    pairs = Pairs(origin[between], destination[between], commuters[between].astype(np.float64))
    clear = flows["clear"].to_numpy()[between].astype(np.float64) if "clear" in flows else None
    km = distances_km(zones.centroids[pairs.origin], zones.centroids[pairs.destination])
    masses = {"": {"homes": homes, "workplaces": workplaces}}
    if zones.population is not None:
        masses["_population"] = dict.fromkeys(("origin_population", "destination_population"), zones.population)
    attraction = ("workplaces", workplaces) if zones.population is None else ("population", zones.population)
    terms, predictions = [], [pl.DataFrame(schema=PREDICTIONS)]
    for fit in (*_poisson_fits(pairs, clear, zones, *attraction), *_paper_fits(pairs, km, masses, settings)):
        observed = pairs.commuters[fit.pairs]
        common = 2 * np.minimum(observed, fit.predicted).sum() / (observed.sum() + fit.predicted_total)
        about = (fit.r2, common, len(fit.behind), fit.behind.sum())
        terms += [(fit.model, fit.regime, term, *figures, *about) for term, figures in fit.terms.items()]
        if fit.model in PREDICTED_MODELS:
            columns = (ids.gather(pairs.origin[fit.pairs]), ids.gather(pairs.destination[fit.pairs]))
            columns_of_fit = (fit.model, *columns, km[fit.pairs], observed, fit.predicted)
            predictions.append(pl.DataFrame(dict(zip(PREDICTIONS, columns_of_fit, strict=True))))
    return Gravity(pl.DataFrame(terms, TERMS, orient="row"), pl.concat(predictions))


def distances_km(start: Array, end: Array) -> Array:
    """Geodesics between rows of longitude and latitude."""
    return np.maximum(np.asarray(_GEOD.inv(*start.T, *end.T)[2]) / 1000, _MIN_KM)


def _paper_fits(
    pairs: Pairs, km: Array, masses: dict[str, dict[str, Array]], settings: CommutingSettings
) -> Iterator[Fit]:
    from statsmodels.regression.linear_model import OLS  # Slow to import.

    split = settings.regime_split_km
    for suffix, mass in masses.items():
        at_origin, at_destination = mass.values()
        sizes = np.column_stack([at_origin[pairs.origin], at_destination[pairs.destination]])
        for decay, cost in _DECAYS.items():
            for regime, inside in ((f"under {split:g} km", km < split), (f"{split:g} km and more", km >= split)):
                used = np.flatnonzero(inside & (sizes > 0).all(axis=1))
                design = np.column_stack([np.ones(len(used)), np.log(sizes[used]), cost(km[used])])
                logs = np.log(pairs.commuters[used])
                if len(used) <= design.shape[1] or np.linalg.matrix_rank(design) < design.shape[1] or not np.ptp(logs):
                    continue
                fit = OLS(logs, design).fit()
                figures = zip(fit.params, fit.bse, fit.pvalues, strict=True)
                terms = dict(zip(("intercept", *mass, "distance"), figures, strict=True))
                predicted = np.exp(fit.fittedvalues)
                model, behind = f"paper_{decay}{suffix}", pairs.commuters[used]
                yield Fit(model, regime, terms, behind, used, predicted, predicted.sum(), fit.rsquared)


def _poisson_fits(pairs: Pairs, clear: Array | None, zones: Zones, mass_name: str, mass: Array) -> Iterator[Fit]:
    origins = np.unique(pairs.origin)
    destinations = np.union1d(pairs.destination, np.flatnonzero(mass > 0))
    if not 0 < len(origins) * len(destinations) <= MAX_POISSON_PAIRS:
        return
    km = _distance_matrix(zones.centroids, origins, destinations)

    def matrix(commuters: Array, decay: str, columns: Array | None = None) -> tuple[Pairs, Array, Array]:
        """The pairs that have any of these commuters, with the costs and the cells between zones of their matrix."""
        used = commuters > 0
        rows, row = np.unique(pairs.origin[used], return_inverse=True)
        columns = np.unique(pairs.destination[used]) if columns is None else columns
        costs = km[np.ix_(np.searchsorted(origins, rows), np.searchsorted(destinations, columns))]
        own = Pairs(row, np.searchsorted(columns, pairs.destination[used]), commuters[used])
        return own, _DECAYS[decay](costs, out=costs), rows[:, None] != columns

    def doubly(kind: str, decay: str, commuters: Array) -> Iterator[Fit]:
        if not commuters.any() or not (fit := fit_poisson(*matrix(commuters, decay), None)):
            return
        is_all = np.array_equal(commuters, pairs.commuters)
        predicted = fit.predicted if is_all else balance(*matrix(pairs.commuters, decay), fit.estimates[0])
        if predicted is not None:
            every, terms = np.arange(len(commuters)), _terms(fit, "distance")
            yield Fit(f"{kind}_{decay}", ALL, terms, commuters[commuters > 0], every, predicted, pairs.commuters.sum())

    def singly(kind: str, decay: str) -> Iterator[Fit]:
        if not len(used := np.flatnonzero(mass[pairs.destination] > 0)):
            return
        columns = np.flatnonzero(mass > 0)
        own, costs, allowed = matrix(pairs.commuters * (mass[pairs.destination] > 0), decay, columns)
        if kind.endswith("nonzero"):
            allowed[:] = False
            allowed[own.origin, own.destination] = True
        if fit := fit_poisson(own, costs, allowed, np.log(mass[columns])):
            terms = _terms(fit, mass_name, "distance")
            yield Fit(f"{kind}_{decay}", ALL, terms, own.commuters, used, fit.predicted, own.commuters.sum())

    # A home or job that is placed a little wrong makes a false flow between neighbours, and steepens the decay.
    # Leaving out those near a border thins each origin and destination by a factor, which this model absorbs.
    samples = {"": pairs.commuters} if clear is None else {"": clear, "_all": pairs.commuters}
    for (suffix, commuters), decay in product(samples.items(), _DECAYS):
        yield from doubly(f"doubly_constrained{suffix}", decay, commuters)
    for kind, decay in product(("singly_constrained", "singly_constrained_nonzero"), _DECAYS):
        yield from singly(kind, decay)


def _terms(fit: PoissonFit, *names: str) -> dict[str, tuple[float, float, float]]:
    p_values = 2 * ndtr(-np.abs(fit.estimates / fit.errors))
    return dict(zip(names, zip(fit.estimates, fit.errors, p_values, strict=True), strict=True))


def _distance_matrix(centroids: Array, origins: Array, destinations: Array) -> Array:
    """Lambert's correction of the great circle: within 10 m of the geodesic, at a tenth of its cost."""
    lon = np.radians(centroids[:, 0])
    lat = np.arctan((1 - _GEOD.f) * np.tan(np.radians(centroids[:, 1])))
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    matrix, ends = np.empty((len(origins), len(destinations))), points[destinations]
    for row, start in zip(matrix, points[origins], strict=True):
        # The squared sine and cosine of half the angle between the two.
        sine = np.clip(((ends - start) ** 2).sum(axis=1) / 4, 1e-30, 1 - 1e-15)
        angle, full = 2 * np.arcsin(np.sqrt(sine)), 2 * np.sqrt(sine * (1 - sine))
        along = (angle - full) * (ends[:, 2] + start[2]) ** 2 / (4 * (1 - sine))
        across = (angle + full) * (ends[:, 2] - start[2]) ** 2 / (4 * sine)
        row[:] = _GEOD.a / 1000 * (angle - _GEOD.f / 2 * (along + across))
    return np.maximum(matrix, _MIN_KM, out=matrix)
