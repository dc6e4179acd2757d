"""What a workspace remembers of each kind of file, so that the next one needs no settings and is not ambiguous."""

from collections.abc import Mapping, Sequence
from typing import Any

from cellpulse.config import dotted, nested
from cellpulse.ingest.columns import fold
from cellpulse.ingest.layout import Layout
from cellpulse.settings.inputs import FileFormat
from cellpulse.store.manifest import KnownSource


def describe(layout: Layout, readings: Mapping[str, str]) -> KnownSource:
    settings = chosen_settings(layout.form)
    if layout.form.names:
        settings["separator"] = layout.separator
    return KnownSource(section=layout.form.section, names=_names(layout), settings=settings, readings=readings)


def chosen_settings(form: FileFormat) -> dict[str, Any]:
    return dict(dotted(form.model_dump(mode="json", exclude_defaults=True)))


def with_remembered(form: FileFormat, source: KnownSource) -> FileFormat:
    """The source's settings, overridden by those given now."""
    given = dict(dotted(form.model_dump(mode="json", exclude_unset=True)))
    return type(form).model_validate(nested(source.settings | given))


def likeness(layout: Layout, source: KnownSource) -> int:
    """2 for the same columns in any order or case, 1 if some were only added or only dropped, else 0."""
    ours, theirs = set(_names(layout)), set(source.names)
    if source.section != layout.form.section:
        return 0
    return (ours <= theirs) + (ours >= theirs)


def recalled_readings(layout: Layout, known: Sequence[KnownSource]) -> dict[str, str]:
    alike = [source for source in known if likeness(layout, source)]
    return dict(max(alike, key=lambda source: likeness(layout, source)).readings) if alike else {}


def remember(learnt: Sequence[KnownSource], known: Sequence[KnownSource]) -> list[KnownSource]:
    """The newest first, and one for each set of columns."""
    kinds: dict[tuple[str, ...], KnownSource] = {}
    for source in [*learnt, *known]:
        kinds.setdefault((source.section, *source.names), source)
    return list(kinds.values())


def _names(layout: Layout) -> list[str]:
    return sorted({fold(name) for name in layout.names} - {""})
