"""Poisson gravity models that keep each origin's total, and perhaps each destination's too.

With `cost` the distance or its logarithm, `T_ij = O_i * exp(beta * cost_ij + b_j) / sum_k exp(beta * cost_ik + b_k)`.
Singly constrained, `b_j = alpha * log(mass_j)`. Doubly constrained, each `b_j` is free. Newton's method finds the
maximum likelihood, its steps by conjugate gradients, so that nothing larger than the flow matrix is built.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cellpulse.kernels import Array

_MAX_STEPS = 60
# In log likelihood.
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Pairs:
    origin: Array
    destination: Array
    commuters: Array


@dataclass(frozen=True)
class PoissonFit:
    # Alpha, if there is a mass, then beta.
    estimates: Array
    errors: Array
    # For the pairs that were given.
    predicted: Array


def fit_poisson(pairs: Pairs, cost: Array, allowed: Array, log_mass: Array | None) -> PoissonFit | None:
    """Fit on the `allowed` cells of the matrix; each row, and each column without a mass, must have a flow.

    None if no finite estimate exists, as when everyone goes to the nearest zone.
    """
    model = _Model(pairs, cost, allowed, log_mass)
    start = np.log(model.arrivals / model.arrivals.mean()) if log_mass is None else [0.0]
    if (theta := _maximise(model, np.append(start, 0.0))) is None:
        return None
    _, curvature, diagonal = model.derivatives()
    reported = [-1] if log_mass is None else [0, 1]
    variances = np.array(
        [_solve(curvature, diagonal, np.eye(1, len(theta), at % len(theta))[0], 1e-8)[at] for at in reported]
    )
    if not (variances > 0).all() or variances[-1] * model.cost_variance > 1e2:
        return None
    return PoissonFit(theta[reported], np.sqrt(variances), model.fitted[pairs.origin, pairs.destination])


def balance(pairs: Pairs, cost: Array, allowed: Array, beta: float) -> Array | None:
    """What the doubly constrained model with this `beta` predicts for the pairs, keeping their totals."""
    model = _Model(pairs, cost, allowed, None, beta_is_free=False)
    if _maximise(model, np.append(np.log(model.arrivals / model.arrivals.mean()), beta)) is None:
        return None
    return np.asarray(model.fitted[pairs.origin, pairs.destination])


def _maximise(model: "_Model", theta: Array) -> Array | None:
    likelihood = model.evaluate(theta)
    for _ in range(_MAX_STEPS):
        gradient, curvature, diagonal = model.derivatives()
        step = _solve(curvature, diagonal, gradient, 1e-3)
        if not np.isfinite(step).all():
            return None
        if gradient @ step < _TOLERANCE * 2:
            return theta
        for share in 0.5 ** np.arange(30):
            if (better := model.evaluate(theta + share * step)) >= likelihood - 1e-13 * abs(likelihood):
                theta, likelihood = theta + share * step, better
                break
        else:
            return None
    return None


class _Model:
    def __init__(
        self, pairs: Pairs, cost: Array, allowed: Array, log_mass: Array | None, *, beta_is_free: bool = True
    ) -> None:
        self.pairs, self.cost, self.allowed, self.log_mass = pairs, cost, allowed, log_mass
        self.beta_is_free = beta_is_free
        self.departures = np.bincount(pairs.origin, pairs.commuters, cost.shape[0])
        self.arrivals = np.bincount(pairs.destination, pairs.commuters, cost.shape[1])
        self.total_cost = pairs.commuters @ cost[pairs.origin, pairs.destination]
        self.cost_variance = float(cost[0].var())
        self.fitted = np.empty(cost.shape)

    def evaluate(self, theta: Array) -> float:
        """The log likelihood. It leaves the predicted matrix in `fitted`."""
        fitted, pull = self.fitted, self._pull(theta)
        np.multiply(self.cost, theta[-1], out=fitted)
        fitted += pull
        np.copyto(fitted, -np.inf, where=~self.allowed)
        top = fitted.max(axis=1)
        fitted -= top[:, None]
        sums = np.exp(fitted, out=fitted).sum(axis=1)
        fitted *= (self.departures / sums)[:, None]
        return float(theta[-1] * self.total_cost + self.arrivals @ pull - self.departures @ (top + np.log(sums)))

    def derivatives(self) -> tuple[Array, LinearOperator, Array]:
        """The gradient, the information matrix and its diagonal, at the last point evaluated."""
        fitted, cost, departures = self.fitted, self.cost, self.departures
        arrivals = fitted.sum(axis=0)
        slope, cross, spread = 0.0, np.zeros(len(arrivals)), 1.0
        if self.beta_is_free:
            mean_cost = np.einsum("ij,ij->i", fitted, cost) / departures
            slope = self.total_cost - departures @ mean_cost
            cross = np.einsum("ij,ij->j", fitted, cost) - mean_cost @ fitted
            spread = np.einsum("ij,ij,ij->", fitted, cost, cost) - departures @ mean_cost**2

        def times(change: Array) -> Array:
            pull = self._pull(change)
            by_zone = arrivals * pull - (fitted @ pull / departures) @ fitted + cross * change[-1]
            return self._parameters(by_zone, cross @ pull + spread * change[-1])

        gradient = self._parameters(self.arrivals - arrivals, slope)
        diagonal = np.append(arrivals if self.log_mass is None else times(np.array([1.0, 0.0]))[0], spread)
        return gradient, LinearOperator((len(gradient),) * 2, times, dtype=np.float64), diagonal

    def _pull(self, theta: Array) -> Array:
        return theta[:-1] if self.log_mass is None else theta[0] * self.log_mass

    def _parameters(self, by_zone: Array, for_cost: float) -> Array:
        return np.append(by_zone if self.log_mass is None else by_zone @ self.log_mass, for_cost)


def _solve(matrix: LinearOperator, diagonal: Array, right: Array, tolerance: float) -> Array:
    """A constant added to every `b_j` changes nothing, so the matrix is singular; a tiny ridge holds it still."""
    ridged = LinearOperator(matrix.shape, lambda x: matrix @ x + 1e-10 * diagonal * x, dtype=np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        scaling = LinearOperator(matrix.shape, lambda x: x / diagonal, dtype=np.float64)
        return cg(ridged, right, rtol=tolerance, M=scaling, maxiter=1000)[0]
