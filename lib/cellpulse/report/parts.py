"""What a page is made of, and Plotly's charts as plain data."""

import base64
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

Spec = dict[str, Any]
# Okabe and Ito's colours, then Tol's, which all stay apart for the colour-blind.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#332288", "#999933", "#882255", "#44AA99", "#F0E442", "#000000"),
)
BLUE, ORANGE, RED, GREY, INK = PALETTE[0], PALETTE[1], PALETTE[5], "#9aa3ad", "#1f2933"
BLUES = ("#d6e9f5", "#a6cee6", "#6baed6", "#3987c0", "#1561a9", "#083b7c")
DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f7f7f7"], [0.75, "#f4a582"], [1, "#b2182b"]]
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_DASHES = ("solid", "dash", "dot")


@dataclass(frozen=True)
class Chart:
    title: str
    reading: str
    traces: Sequence[Spec]
    layout: Spec
    height: int = 320
    wide: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    reading: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    # How many columns, from the left, hold words and not numbers.
    words: int = 1
    wide: bool = False


@dataclass
class Section:
    name: str
    title: str
    # Each step that it draws on, with the command that runs it.
    steps: dict[str, str]
    findings: list[str] = field(default_factory=list)
    # Why something is missing from it.
    notes: list[str] = field(default_factory=list)
    parts: list[Chart | Table] = field(default_factory=list)

    def cards(self) -> list[Chart | Table]:
        """The parts for two columns: one that would stand alone in its row takes both."""
        cards = []
        for wide, run in groupby(self.parts, lambda part: part.wide):
            *others, last = run
            cards += [*others, replace(last, wide=wide or len(others) % 2 == 0)]
        return cards


def numbers(values: Any) -> Spec:
    """An array in Plotly's compact form. Null becomes a gap."""
    array = values.cast(pl.Float64).to_numpy() if isinstance(values, pl.Series) else np.asarray(values)
    array = np.ascontiguousarray(array, "u1" if array.dtype == np.uint8 else "<f4")
    kind = "u1" if array.dtype == np.uint8 else "f4"
    return {
        "dtype": kind,
        "bdata": base64.b64encode(array.tobytes()).decode(),
        "shape": ",".join(map(str, array.shape)),
    }


def text(value: object) -> str:
    """Plotly reads tags and templates in text, and users' names must not be read so."""
    return html.escape(str(value), quote=False).replace("%{", "%\u200b{")


def line(name: str, x: Any, y: Any, style: int | str, form: str = ",.3~r", **more: Any) -> Spec:
    """`style` is a place in the palette, or a colour."""
    colour = PALETTE[style % len(PALETTE)] if isinstance(style, int) else style
    dash = _DASHES[style // 6 % 3] if isinstance(style, int) else "solid"
    look = {"color": colour, "dash": more.pop("dash", dash), "width": more.pop("width", 2)}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": _short(name),
        "x": list(x),
        "y": numbers(y),
        "line": look,
        "yhoverformat": form,
    } | more


def bars(name: str, labels: Any, values: Any, colour: Any = BLUE, form: str = ",.3~r", *, flat: bool = False) -> Spec:
    along, across = ("y", "x") if flat else ("x", "y")
    trace = {
        "type": "bar",
        "name": text(name),
        along: [*map(_short, labels)],
        across: numbers(values),
        f"{across}hoverformat": form,
    }
    return trace | {"marker": {"color": colour}, "orientation": "h" if flat else "v"}


def _short(label: object) -> str:
    """The names of mixed land uses would leave a narrow chart no room."""
    name = text(label)
    return re.sub(r"(\w{5})\w{2,}", r"\1.", name) if len(name) > 22 and " + " in name else name


def axes(x: str, y: str, **more: Spec | str | bool) -> Spec:
    """`more` holds other parts of the layout; those for the axes are merged."""
    layout: Spec = {"xaxis": {"title": {"text": x}}, "yaxis": {"title": {"text": y}}}
    return layout | {
        key: layout[key] | value if isinstance(value, dict) and key in layout else value for key, value in more.items()
    }


def log_axis(values: Any) -> Spec:
    """With about as many round ticks as fit."""
    low, high = np.log10([np.min(np.asarray(values)), np.max(np.asarray(values))])
    steps = (1,) if high - low > 2.5 else (1, 2, 5) if high - low > 0.8 else (1, 1.5, 2, 3, 4, 5, 7)
    ticks = [step * 10.0**power for power in range(int(np.floor(low)), int(high) + 2) for step in steps]
    return {"type": "log", "tickvals": ticks, "tickformat": ",~r"}


def ranking(title: str, reading: str, labels: Any, values: Any, unit: str, **x_axis: Any) -> Chart:
    layout = axes(unit, "", xaxis=x_axis, yaxis={"autorange": "reversed", "type": "category", "dtick": 1})
    form = x_axis.get("tickformat", ",.3~r")
    return Chart(
        title, reading, [bars("", labels, values, form=form, flat=True)], layout, 80 + 20 * max(len(values), 5)
    )


def count(value: float | None) -> str:
    return "withheld" if value is None else f"{value:,.0f}"


def figure(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
