"""Reads a user's own table of flows between zones."""

import polars as pl

from cellpulse.errors import InputError
from cellpulse.files import Paths
from cellpulse.ingest import values
from cellpulse.ingest.checked import Findings
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.tables import TableRead, amount, read_table
from cellpulse.settings.inputs import FlowFormat
from cellpulse.workspace import Workspace
from cellpulse.zones.polygons import Zones

_ENDS = ("origin", "destination")


def read_flows(workspace: Workspace, paths: Paths, form: FlowFormat, zones: Zones) -> TableRead:
    """A row for each pair of the zones; rows of one pair are summed."""
    read = read_table(workspace, paths, form, _columns)
    ids = zones.table["zone"]
    known = pl.all_horizontal(pl.col(_ENDS).is_in(ids.implode()))
    strangers = pl.concat([read.table[end] for end in _ENDS]).unique().sort()
    strangers = strangers.filter(~strangers.is_in(ids.implode()))
    unpadded = strangers.filter(strangers.str.strip_chars_start("0").is_in(ids.str.strip_chars_start("0").implode()))
    inside, notes = read.table.filter(known), read.notes
    if len(unpadded):
        raise InputError(
            f"The flows name a zone {unpadded[0]!r}, which the zones spell with other leading zeros. "
            "A spreadsheet may have dropped them; save the ids as text."
        )
    if 2 * inside.height < read.table.height:
        raise InputError(
            f"Most flows name zones such as {strangers[0]!r}, and the zones have ids such as {ids[0]!r}. "
            "Choose the zones' id with --set zones.columns.zone=NAME."
        )
    if len(strangers):
        notes.append(
            f"Rows left out for an unknown zone: {read.table.height - inside.height:,}, such as {strangers[0]!r}."
        )
    return TableRead(inside.sort(pl.all()).group_by(_ENDS, maintain_order=True).sum(), notes)


def _columns(batch: Batch, findings: Findings) -> pl.DataFrame:
    columns = {end: values.label(batch[end]) for end in _ENDS} | {"commuters": amount(batch, findings, "commuters")}
    for name, column in columns.items():
        findings.reject(f"no {name}", column.is_null())
    return pl.DataFrame(columns)
