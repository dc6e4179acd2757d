"""One writer at a time on a folder. The others wait their turn."""

import fcntl
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from py4j.protocol import Py4JError, Py4JJavaError

from cellpulse.errors import WorkspaceError
from cellpulse.files import Files, shown
from cellpulse.progress import log

# A lease is renewed this often, and taken over when it has not been for this long.
RENEW_S, ABANDONED_S = 5.0, 60.0
Confirm = Callable[[], None]


@contextmanager
def hold(files: Files, folder: str) -> Iterator[Confirm]:
    """Yields a function that raises if the lock has been lost, to call before each commit."""
    with _file_lock(files, folder) if folder.startswith("file:") else _lease(files, folder) as confirm:
        yield confirm


@contextmanager
def _file_lock(files: Files, folder: str) -> Iterator[Confirm]:
    """The operating system frees it however the process ends. A folder that was made for nothing goes again."""
    path, is_new = Path(shown(folder), ".lock"), not files.exists(folder)
    while True:
        files.make_private_folder(folder)
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _say_waiting(folder)
                fcntl.flock(file, fcntl.LOCK_EX)
            # The last holder removed the file that this one was waiting on.
            if not (path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno()))):
                continue
            try:
                yield lambda: None
            finally:
                path.unlink(missing_ok=True)
                if is_new:
                    with suppress(OSError):
                        path.parent.rmdir()
            return


@contextmanager
def _lease(files: Files, folder: str) -> Iterator[Confirm]:
    """A file that only one writer can create. Waiters time its renewals by their own clock."""
    lease, pulse, token = f"{folder}/.lock", f"{folder}/.lock-pulse", uuid.uuid4().bytes
    seen, since = None, time.monotonic()
    files.make_private_folder(folder)
    while not files.create(lease, token):
        if seen is None:
            _say_waiting(folder)
        if (state := (_content(files, lease), _content(files, pulse))) != seen:
            seen, since = state, time.monotonic()
        elif time.monotonic() - since > ABANDONED_S:
            files.delete(lease)
        time.sleep(RENEW_S / 5)
    done = threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_S):
            with suppress(Py4JError):
                files.write(pulse, uuid.uuid4().bytes)

    def confirm() -> None:
        if _content(files, lease) != token:
            raise WorkspaceError(f"Another command took over {folder} while this one stalled. Run this again.")

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        done.set()
        renewer.join()
        if _content(files, lease) == token:
            files.delete(lease)


def _content(files: Files, path: str) -> bytes:
    try:
        return files.read(path)
    except Py4JJavaError:
        return b""


def _say_waiting(folder: str) -> None:
    log.info("Waiting for another command on %s ...", shown(folder))
