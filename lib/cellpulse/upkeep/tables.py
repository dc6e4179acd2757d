"""Finds the tables of individuals in a workspace, and takes rows out of them file by file."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame

from cellpulse.stream.ledger import FOLDER
from cellpulse.workspace import Workspace


def table_folders(workspace: Workspace, top: str) -> Iterator[str]:
    """The folders of Parquet files under `top`, by their paths in the workspace."""
    names = [name for name in workspace.names(top) if not name.startswith(("_", "."))]
    if any(name.endswith(".parquet") for name in names):
        yield top
    for name in names:
        if "." not in name and name != "checkpoint":
            yield from table_folders(workspace, f"{top}/{name}")


def rewrite_matching(
    workspace: Workspace,
    folders: Iterable[str],
    matches: Callable[[DataFrame], Column | None],
    mend: Callable[[DataFrame, Column], DataFrame] = lambda rows, hit: rows.where(~hit),
) -> int:
    """Mend the files that have a matching row, all in one change. Returns how many there were."""
    with workspace.change() as change:
        for folder in folders:
            table = workspace.read_folders([folder])
            if (hit := matches(table)) is not None:
                hit = hit.eqNullSafe(True)
                for (name,) in table.where(hit).select("_metadata.file_name").distinct().collect():
                    path = f"{folder}/{unquote(name)}"
                    change.put_file(path, mend(workspace.read_folders([path]), hit))
        workspace.commit(change)
        return len(change.paths)


@contextmanager
def stream_stopped(workspace: Workspace) -> Iterator[None]:
    """Waits for a running stream to be stopped, and keeps it from starting."""
    if not workspace.has_file(FOLDER):
        yield
        return
    with workspace.with_own_lock(FOLDER).locked():
        yield
