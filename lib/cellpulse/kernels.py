"""What every Numba kernel shares: the compiling decorator, and groups given by offsets."""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function, **options: Any) -> Function:
    """Compile with Numba, cached on disk where that works.

    It does not work from a zipped package or with no writable folder, which are usual on executors.
    The cache notices changes in one file only, so a kernel calls only kernels of its own file.
    """
    compiled = numba.njit(function, error_model="numpy", **options)
    if os.path.isfile(inspect.getfile(function)) and hasattr(compiled, "enable_caching"):
        with suppress(RuntimeError):
            compiled.enable_caching()
    return compiled


def simd(function: Function) -> Function:
    """`jit`, free to reorder arithmetic so that loops run on several values at once. Not for NaN or infinity."""
    return jit(function, fastmath=True)


def offsets_of(sizes: Array) -> Array:
    """Where each group starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners(offsets: Array) -> Array:
    """The group of each item."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranks_within(sizes: Array) -> Array:
    """The position of each item in its group."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes)


def run_starts(*keys: Array) -> Array:
    """True where any key differs from the item before."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


@jit
def renumbered(offsets: Array, codes: Array, code_count: int) -> tuple[Array, Array, Array]:
    """Each item as an index into its group's distinct codes; and those codes, ascending, as bounds into one list."""
    own, distinct = np.empty(len(codes), np.int32), np.empty(len(codes), np.int32)
    bounds, number_of = np.zeros(len(offsets), np.int64), np.full(code_count, -1, np.int32)
    for group in range(len(offsets) - 1):
        start = end = bounds[group]
        for item in range(offsets[group], offsets[group + 1]):
            if number_of[codes[item]] < 0:
                number_of[codes[item]], distinct[end] = 0, codes[item]
                end += 1
        distinct[start:end].sort()
        for index in range(start, end):
            number_of[distinct[index]] = index - start
        for item in range(offsets[group], offsets[group + 1]):
            own[item] = number_of[codes[item]]
        for index in range(start, end):
            number_of[distinct[index]] = -1
        bounds[group + 1] = end
    return own, bounds, distinct[: bounds[-1]]
