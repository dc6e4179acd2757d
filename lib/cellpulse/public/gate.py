"""The disclosure gate. Steps describe their figures; only `release` turns them into files for `public/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from cellpulse.public.formats import GEOMETRY, to_csv, to_geojson
from cellpulse.settings import DisclosureSettings

SUBSCRIBERS = "subscribers"


@dataclass(frozen=True)
class Figures:
    """A table for `public/`. A column that is not named here does not get out.

    `counts` and `values` give, for each figure, the column that holds the distinct subscribers behind it.
    """

    table: pl.DataFrame
    # What a row is about: a zone, an hour, a feature. Labels must describe no person.
    labels: Sequence[str]
    counts: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    # Shares, ratios and scaled counts. They see only what passed, so they cannot give an exact count away.
    derived: Mapping[str, pl.Expr] = field(default_factory=dict)
    # True if the rows exist whatever the data says, as zones do. Other rows are listed only if a figure passed.
    every_row: bool = False
    # For figures that rest on no subscriber's data, or on data that the user has declared fit to publish.
    exempt: bool = False
    only_map: bool = False
    # Significant digits of the values. Sums of events get few, or they would be exact counts.
    digits: int = 4


def resting_on(*figures: str, behind: str = SUBSCRIBERS) -> dict[str, str]:
    return dict.fromkeys(figures, behind)


def release(name: str, figures: Figures, rules: DisclosureSettings) -> dict[str, bytes]:
    """The files for `public/`: a table, and a map if the rows have a geometry."""
    table = screen(figures, rules)
    files = {f"{name}.geojson": to_geojson(table.drop_nulls(GEOMETRY))} if GEOMETRY in table else {}
    return files if figures.only_map else files | {f"{name}.csv": to_csv(table.drop(GEOMETRY, strict=False))}


def screen(figures: Figures, rules: DisclosureSettings) -> pl.DataFrame:
    """The labels and the figures that may be published, counts rounded and the rest cut to a few digits."""

    def passed(figure: pl.Expr, behind: str) -> pl.Expr:
        return figure if figures.exempt else pl.when(pl.col(behind) > rules.threshold).then(figure)

    counts = {
        name: pl.col(name) if figures.exempt else passed(_rounded(pl.col(name), rules), behind)
        for name, behind in figures.counts.items()
    }
    values = {name: passed(pl.col(name), behind) for name, behind in figures.values.items()}
    table = _shortened(
        figures.table.select(*figures.labels, **counts, **values), values, 6 if figures.exempt else figures.digits
    )
    if not figures.every_row:
        table = table.filter(pl.any_horizontal(pl.col(*counts, *values).is_not_null()))
    for name, expression in figures.derived.items():
        table = table.with_columns(expression.alias(name))
    return _shortened(table, figures.derived, 4)


def _shortened(table: pl.DataFrame, names: Iterable[str], digits: int) -> pl.DataFrame:
    inexact = (pl.col(name) for name in names if table.schema[name].is_float())
    return table.with_columns(pl.when(x.is_finite()).then(x.round_sig_figs(digits).round(15)) for x in inexact)


def _rounded(count: pl.Expr, rules: DisclosureSettings) -> pl.Expr:
    """To the nearest multiple, but never down to a value that would have been withheld."""
    step = rules.rounding
    nearest = (count / step + 0.5).floor().cast(pl.Int64) * step
    return pl.when(count > rules.threshold).then(nearest.clip(lower_bound=(rules.threshold // step + 1) * step))
