"""Keyed pseudonyms. The key travels only inside the tasks' own code, never in a plan or a Spark setting."""

import hashlib
from dataclasses import dataclass, field

import polars as pl

from cellpulse.errors import InputError, WorkspaceError
from cellpulse.files import Files
from cellpulse.ingest.values import on_distinct
from cellpulse.settings import Settings

MIN_KEY_BYTES = 16
_PSEUDONYM_BYTES = 12


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes = field(repr=False)

    def rename(self, ids: pl.Series) -> pl.Series:
        """Each id as 24 hexadecimal digits of its keyed BLAKE2b hash."""
        keyed = hashlib.blake2b(key=self.key, digest_size=_PSEUDONYM_BYTES)

        def pseudonym(text: str) -> str:
            digest = keyed.copy()
            digest.update(text.encode())
            return digest.hexdigest()

        return on_distinct(
            ids, lambda distinct: pl.DataFrame({ids.name: map(pseudonym, distinct)}, {ids.name: pl.String})
        )[ids.name]

    @property
    def fingerprint(self) -> str:
        """Tells one key from another. No id has a line break, so it is nobody's pseudonym."""
        return self.rename(pl.Series("id", ["\n"])).item()


def read_pseudonyms(files: Files, settings: Settings) -> Pseudonyms | None:
    if not (path := settings.pseudonyms.key_file):
        return None
    # Editors add a byte order mark or a last line break, and the key must stay the same.
    secret = files.read(files.one(path).path).removeprefix(b"\xef\xbb\xbf").strip()
    if len(secret) < MIN_KEY_BYTES:
        raise InputError(f"The key in {path} is under {MIN_KEY_BYTES} bytes. Make one with `openssl rand -hex 32`.")
    return Pseudonyms(hashlib.blake2b(secret).digest())


def refuse_other_key(workspace: str, fingerprint: str | None, pseudonyms: Pseudonyms | None) -> None:
    if (fingerprint or None) == (pseudonyms and pseudonyms.fingerprint):
        return
    if not fingerprint:
        raise WorkspaceError(f"{workspace} holds ids that are not pseudonyms. Use a new --out for --pseudonym-key.")
    trouble = "were made with another key" if pseudonyms else "are pseudonyms"
    raise WorkspaceError(f"The ids in {workspace} {trouble}. Give their key with --pseudonym-key, or use a new --out.")
