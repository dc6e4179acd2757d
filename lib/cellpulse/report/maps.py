"""Maps on plain axes of longitude and latitude, over the user's own zones. They need no tile server."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import shapely

from cellpulse.kernels import Array
from cellpulse.network.projection import METRES_PER_DEGREE
from cellpulse.report.parts import BLUES, PALETTE, Chart, Spec, numbers, text

# The page holds the zones' borders once, and each map names them by this.
BORDERS = "borders"
_MAX_POINTS, _MAX_PIXELS = 50_000, 500
_HEIGHT = 520


@dataclass(frozen=True)
class Atlas:
    zones: Array | None

    @cached_property
    def shapes(self) -> Array | None:
        """The zones, simplified to what a screen can show."""
        if self.zones is None:
            return None
        extent = np.ptp(shapely.total_bounds(self.zones).reshape(2, 2), axis=0).max()
        for fineness in (2000, 1000, 500, 250):
            simple = shapely.simplify(self.zones, extent / fineness)
            if shapely.get_num_coordinates(simple).sum() <= _MAX_POINTS:
                break
        return shapely.orient_polygons(simple)

    def borders(self) -> Spec:
        look = {"line": {"color": "#8d99a5", "width": 0.6 if self.zones is None or len(self.zones) < 500 else 0.25}}
        return {} if self.shapes is None else path(self.shapes) | look | {"showlegend": False}

    def chart(self, title: str, reading: str, traces: Sequence[Spec], bounds: Array, legend: str) -> Chart:
        west, south, east, north = map(float, bounds)
        margin = 0.06 * max(east - west, north - south, 0.01)
        plain = {"showgrid": False, "zeroline": False, "ticksuffix": "°", "nticks": 5, "tickfont": {"size": 10}}
        stretch = 1 / np.cos(np.radians((south + north) / 2))
        layout = {
            "xaxis": plain | {"range": [west - margin, east + margin]},
            "yaxis": plain | {"range": [south - margin, north + margin], "scaleanchor": "x", "scaleratio": stretch},
            "legend": {"title": {"text": legend, "side": "top"}},
            "hovermode": "closest",
            "showlegend": True,
        }
        return Chart(title, reading, [*traces, *[{"shared": BORDERS}] * (self.zones is not None)], layout, _HEIGHT)

    def shaded(
        self,
        title: str,
        reading: str,
        shapes: Array,
        values: pl.Series,
        unit: str,
        names: Sequence[str] = (),
        scale: pl.Series | None = None,
    ) -> Chart:
        """Classes of equal ratio between the least and the greatest of `scale`, or of the values."""
        amounts, span = (
            values.cast(pl.Float64).to_numpy(),
            (values if scale is None else scale).cast(pl.Float64).to_numpy(),
        )
        span = span[span > 0]
        edges = (
            np.unique([float(f"{edge:.2g}") for edge in np.geomspace(span.min(), span.max(), len(BLUES) + 1)[:-1]])
            if len(span)
            else np.zeros(1)
        )
        shade, traces = np.where(np.isnan(amounts), -1, np.searchsorted(edges[1:], amounts, "right")), []
        for number in np.unique(shade):
            colour = BLUES[number + len(BLUES) - len(edges)] if number >= 0 else "#eceff2"
            above = f" to {edges[number + 1]:,g}" if number + 1 < len(edges) else " and more"
            name = f"{edges[number]:,g}{above}" if number >= 0 else "withheld"
            traces.append(
                path(shapes[shade == number])
                | {"fill": "toself", "fillcolor": colour, "line": {"width": 0}, "name": name}
            )
        told = ["withheld" if value is None else f"{value:,.4g} {unit}" for value in values]
        told = [f"{text(name)}<br>{value}" for name, value in zip(names, told, strict=True)] if names else told
        hover = hovering(shapely.get_coordinates(shapely.point_on_surface(shapes)), told)
        return self.chart(title, reading, [*traces, hover], shapely.total_bounds(shapes[shade >= 0]), unit)

    def classes(
        self, title: str, reading: str, squares: pl.DataFrame, names: Sequence[str], side_m: float, *, whole: bool
    ) -> Chart:
        """Squares with a `lon`, `lat` and `cluster`, as pixels that each take their commonest cluster."""
        lon, lat = squares["lon"].to_numpy(), squares["lat"].to_numpy()
        bounds = np.append(
            np.quantile([lon, lat], 0.002, axis=1, method="lower"),
            np.quantile([lon, lat], 0.998, axis=1, method="higher"),
        )
        shrink = np.cos(np.radians(lat.mean()))
        height = max(
            1.02 * side_m / METRES_PER_DEGREE,
            max((bounds[2] - bounds[0]) * shrink, bounds[3] - bounds[1]) / (_MAX_PIXELS / (1 + whole)),
        )
        inside = squares.filter(
            pl.col("lon").is_between(bounds[0], bounds[2]), pl.col("lat").is_between(bounds[1], bounds[3])
        )
        pixels = inside.group_by(
            row=((pl.col("lat") - bounds[1]) / height).round().cast(pl.Int32),
            column=((pl.col("lon") - bounds[0]) * shrink / height).round().cast(pl.Int32),
        ).agg(pl.col("cluster").replace_strict(names, range(1, len(names) + 1)).mode().max())
        image = np.zeros(pixels.select("row", "column").to_numpy().max(axis=0) + 1, np.uint8)
        image[pixels["row"], pixels["column"]] = pixels["cluster"]
        colours = ["rgba(0,0,0,0)", *(PALETTE[number % len(PALETTE)] for number in range(len(names)))]
        steps = [[(at + end) / len(colours), colour] for at, colour in enumerate(colours) for end in (0, 1)]
        raster = {"type": "heatmap", "z": numbers(image), "zmin": -0.5, "zmax": len(names) + 0.5, "colorscale": steps}
        raster |= {"x0": bounds[0], "dx": height / shrink, "y0": bounds[1], "dy": height, "showscale": False}
        raster["hovertemplate"] = "cluster %{z} (0: no POIs)<extra></extra>"
        keys = [
            {"type": "scatter", "mode": "markers", "x": [None], "y": [None], "name": f"{number} {text(name)}"}
            | {"marker": {"color": colours[number], "symbol": "square", "size": 11}}
            for number, name in enumerate(names, 1)
        ]
        # A legend of long names takes a line for each.
        chart = self.chart(title, reading, [raster, *keys], bounds, "")
        return replace(chart, height=_HEIGHT + 18 * len(names) * (max(map(len, names)) > 22))


def path(shapes: Array) -> Spec:
    """Polygons' rings, or lines, as one trace."""
    parts = shapely.get_parts(shapes)
    strokes = shapely.get_rings(parts) if shapely.get_dimensions(parts).max(initial=0) == 2 else parts
    points, stroke = shapely.get_coordinates(strokes, return_index=True)
    x, y = np.insert(points, np.flatnonzero(np.diff(stroke)) + 1, np.nan, axis=0).T
    return {"type": "scatter", "mode": "lines", "x": numbers(x), "y": numbers(y), "hoverinfo": "skip"}


def hovering(points: Array, texts: Sequence[str]) -> Spec:
    """An unseen line through the points: markers would each be an element of the page."""
    where = {"x": numbers(points[:, 0]), "y": numbers(points[:, 1]), "text": list(texts)}
    return where | {"type": "scatter", "mode": "none", "hoveron": "points", "hoverinfo": "text", "showlegend": False}
