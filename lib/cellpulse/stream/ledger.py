"""What the stream has stored. Each micro-batch's flags and the state after it are swapped in as one change.

Spark may hand over a micro-batch twice. The state names the last one that counted, so each counts once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import BaseModel

from cellpulse.anomalies.model import Model
from cellpulse.errors import WorkspaceError
from cellpulse.store.manifest import KnownSource
from cellpulse.workspace import Change, Table, Workspace

FOLDER = "stream"
FLAGS, REJECTED, PATTERNS = (f"restricted/live_{name}" for name in ("outliers", "rejected", "patterns"))
MEMORIES, OPEN_DAYS = f"{FOLDER}/users", f"{FOLDER}/open_days"
_STATE, _MODEL = f"{FOLDER}/state.json", f"{FOLDER}/model.npz"
FORMAT_VERSION = 1


class State(BaseModel):
    format_version: int = FORMAT_VERSION
    source: str
    batch: int = -1
    commits: int = 0
    # The latest local time, and the last day that is closed.
    latest: int | None = None
    closed: int | None = None
    # The recorded events of each open day.
    open_days: dict[int, int] = {}
    sources: list[KnownSource] = []
    counts: dict[str, int] = {}


@dataclass
class Entry:
    change: Change
    number: int
    removed: list[str] = field(default_factory=list)

    def add(self, folder: str, rows: Table) -> None:
        self.change.put_file(f"{folder}/part-{self.number:010d}.parquet", rows)


@dataclass
class Ledger:
    workspace: Workspace

    def read(self) -> tuple[State, Model] | None:
        if not (content := self.workspace.read_file(_STATE)):
            return None
        state = State.model_validate_json(content)
        if state.format_version > FORMAT_VERSION:
            raise WorkspaceError(
                f"The stream in {self.workspace} has format {state.format_version}. Upgrade cellpulse."
            )
        return state, Model.from_bytes(self.workspace.read_file(_MODEL) or b"", f"{self.workspace}/{_MODEL}")

    @contextmanager
    def entry(self, state: State, model: Model) -> Iterator[Entry]:
        """Commits what the block adds, with the state and the model as it leaves them."""
        with self.workspace.change() as change:
            state.commits += 1
            entry = Entry(change, state.commits)
            yield entry
            change.put(_MODEL, model.to_bytes())
            change.put(_STATE, state.model_dump_json().encode())
            self.workspace.commit(change, entry.removed)
