"""Runs our functions on Spark's Python workers, without the fixed cost that a worker would pay for each task."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeVar
from zipimport import zipimporter

Batch = TypeVar("Batch")


def task(run: Callable[[Iterable[Batch]], Iterator[Batch]]) -> Callable[[Iterable[Batch]], Iterator[Batch]]:
    """For every function given to `mapInPandas` or `mapInArrow`. It saves about 0.2 s a task."""

    def run_lightly(batches: Iterable[Batch]) -> Iterator[Batch]:
        _settle(len(sys.modules))
        return run(batches)

    return run_lightly


@lru_cache(maxsize=1)
def _settle(_modules: int) -> None:
    """Done again whenever more modules have been imported."""
    # Before a task, PySpark has each of these read its archive's index again. An import makes new ones if it must.
    for path in [path for path, finder in sys.path_importer_cache.items() if isinstance(finder, zipimporter)]:
        del sys.path_importer_cache[path]
    # After a task it collects garbage, which would walk all the libraries' objects.
    gc.collect()
    gc.freeze()
