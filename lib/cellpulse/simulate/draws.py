"""Random numbers that are a pure function of a seed, a name and a key.

Any task can so work out any person or call on its own, and the result does not depend on the partitioning.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cellpulse.kernels import Array


def mix(first: Array, second: Array | int) -> Array:
    """A 64-bit key from two, by the SplitMix64 finaliser."""
    bits = first.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(second).astype(np.uint64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@dataclass(frozen=True)
class Draws:
    seed: int

    def bits(self, name: str, key: Array) -> Array:
        return mix(key, self.seed << 32 | zlib.crc32(name.encode()))

    def uniform(self, name: str, key: Array) -> Array:
        return ((self.bits(name, key) >> np.uint64(12)).astype(np.int64) + 0.5) / 2**52

    def normal(self, name: str, key: Array) -> Array:
        return ndtri(self.uniform(name, key))

    def choice(self, name: str, key: Array, weights: Array) -> Array:
        return np.searchsorted(np.cumsum(weights)[:-1], self.uniform(name, key) * weights.sum())

    def scatter(self, name: str, key: Array) -> Array:
        """Standard normal offsets in x and y."""
        return np.stack([self.normal(f"{name} x", key), self.normal(f"{name} y", key)], axis=-1)

    def step(self, name: str, key: Array, median: float, sigma: float) -> Array:
        """Offsets in any direction, of log-normal length."""
        angle, length = (
            2 * np.pi * self.uniform(f"{name} angle", key),
            median * np.exp(sigma * self.normal(name, key)),
        )
        return np.stack([length * np.cos(angle), length * np.sin(angle)], axis=-1)
