"""Replaces several files and folders as one change: they are staged, a journal is written, and then they move."""

import json
from collections.abc import Iterable

from cellpulse.files import Files

_JOURNAL = "journal.json"


def swap(files: Files, staging: str, root: str, written: Iterable[str], removed: Iterable[str]) -> None:
    """Move the `written` paths from `staging` to `root`, in order, after deleting the `removed` ones there."""
    files.write(f"{staging}/draft.json", json.dumps({"written": list(written), "removed": list(removed)}).encode())
    files.move(f"{staging}/draft.json", f"{staging}/{_JOURNAL}")
    settle(files, staging, root)


def settle(files: Files, staging: str, root: str) -> None:
    """Finish a change whose journal was written, and drop one that got no further than staging."""
    if files.exists(f"{staging}/{_JOURNAL}"):
        journal = json.loads(files.read(f"{staging}/{_JOURNAL}"))
        for path in journal["removed"]:
            files.delete(f"{root}/{path}")
        for path in journal["written"]:
            if files.exists(f"{staging}/{path}"):
                files.delete(f"{root}/{path}")
                files.make_private_folder(f"{root}/{path}".rpartition("/")[0])
                files.move(f"{staging}/{path}", f"{root}/{path}")
        files.delete(f"{staging}/{_JOURNAL}")
    files.delete(staging)
