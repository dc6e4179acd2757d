"""Reads zones: polygons in any format and CRS that GDAL knows, as valid shapes in longitude and latitude."""

import os
import tempfile
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyproj
import shapely

from cellpulse.errors import InputError
from cellpulse.files import Files, Location
from cellpulse.ids import id_order
from cellpulse.ingest import values
from cellpulse.ingest.columns import fold
from cellpulse.kernels import Array, run_starts
from cellpulse.network.projection import METRES_PER_DEGREE
from cellpulse.settings import ZoneSettings

MAX_ZONES = 500_000
_USUAL_NAMES = {
    "zone": "zone zone_id zone_code tile_id geoid code id square_id cell_id cell name",
    "name": "name zone_name label",
    "population": "population pop residents inhabitants",
}
_SIDECARS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_POLYGONAL = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
# A straight edge in a projection is curved in degrees, so long ones are cut into pieces of this many units.
_LONGEST_EDGE = 2000


@dataclass(frozen=True)
class Zones:
    """`table` has `zone`, `name` and `population`, in the order of ids."""

    table: pl.DataFrame
    shapes: Array
    # True if they straddle the antimeridian: `shapes` then have longitudes from 0 to 360.
    eastward: bool = False
    repaired: int = 0

    def __len__(self) -> int:
        return len(self.shapes)

    @cached_property
    def centroids(self) -> Array:
        """Longitude and latitude."""
        return shapely.get_coordinates(shapely.centroid(self.shapes))

    @cached_property
    def areas_km2(self) -> Array:
        return shapely.area(self.shapes) * np.cos(np.radians(self.centroids[:, 1])) * (METRES_PER_DEGREE / 1000) ** 2

    @property
    def population(self) -> Array | None:
        """NaN where a zone has none."""
        return self.table["population"].to_numpy() if self.table["population"].count() else None


def zone_files(files: Files, path: Location) -> list[str]:
    """The file, and those that belong to a shapefile."""
    main = files.one(path).path
    folder, _, name = main.rpartition("/")
    stem, extension = os.path.splitext(name)
    others = [
        n for n in files.names(f"{folder}/") if n != name and n.lower() in [(stem + e).lower() for e in _SIDECARS]
    ]
    return [main, *(f"{folder}/{other}" for other in others if extension.lower() == ".shp")]


def read_zones(files: Files, path: Location, settings: ZoneSettings) -> Zones:
    fields, shapes, crs = _read_layer(files, path, settings)
    table = _attributes(fields, path, settings)
    flat = ~np.isin(shapely.get_type_id(shapes), [*_POLYGONAL, shapely.GeometryType.GEOMETRYCOLLECTION])
    if flat.any():
        raise InputError(
            f"In {path}, the zone {table['zone'][int(flat.argmax())]!r} has no polygon. Zones must be areas."
        )
    repaired = int((~shapely.is_valid(shapes)).sum())
    shapes = _in_degrees(shapes, settings.crs or crs, path)
    west, _, east, _ = shapely.total_bounds(shapes)
    eastward = east - west > 180 and np.ptp(shapely.get_coordinates(shapes)[:, 0] % 360) < 180
    if eastward:
        shapes = shapely.transform(shapes, lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
    table, shapes = _merge_parts(table, _valid(shapes))
    if (empty := shapely.area(shapes) == 0).any():
        raise InputError(f"In {path}, the zone {table['zone'][int(empty.argmax())]!r} has no area.")
    return Zones(table, shapes, bool(eastward), repaired)


def _read_layer(files: Files, path: Location, settings: ZoneSettings) -> tuple[pl.DataFrame, Array, str | None]:
    import pyogrio  # Only the driver needs it.

    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # GDAL warns of what it mends, such as an unclosed ring.
        warnings.simplefilter("ignore")
        local = [files.copy_to(file, Path(scratch)) for file in zone_files(files, path)]
        try:
            layers = [name for name, kind in pyogrio.list_layers(local[0]) if kind]
            if not layers:
                raise InputError(f"{path} has no shapes. Give polygons as GeoJSON, GeoPackage or a shapefile.")
            if settings.layer not in layers and (settings.layer or len(layers) > 1):
                raise InputError(f"{path} has the layers {', '.join(layers)}. Choose one with --set zones.layer=NAME.")
            about, rows = pyogrio.raw.read_arrow(
                local[0], layer=settings.layer or layers[0], max_features=MAX_ZONES + 1
            )
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            cause = str(error).replace(f"{scratch}/", "").partition(";")[0].rstrip(".")
            raise InputError(f"Cannot read {path} as GeoJSON, GeoPackage or a shapefile: {cause}.") from None
    if not 0 < len(rows) <= MAX_ZONES:
        raise InputError(f"{path} must hold from 1 to {MAX_ZONES:,} zones.")
    column = about["geometry_name"] or "wkb_geometry"
    shapes = shapely.force_2d(shapely.from_wkb(rows[column].to_pylist(), on_invalid="fix"))
    return pl.DataFrame(rows.drop_columns(column)), shapes, about["crs"]


def _attributes(fields: pl.DataFrame, path: Location, settings: ZoneSettings) -> pl.DataFrame:
    by_fold, columns = {fold(name): name for name in fields.columns}, {}
    for field, usual in _USUAL_NAMES.items():
        chosen = getattr(settings.columns, field)
        name = next(
            (by_fold[fold(name)] for name in (usual.split() if chosen is None else [chosen]) if fold(name) in by_fold),
            None,
        )
        if name is None and (chosen or field == "zone"):
            raise InputError(
                f"{path} has no {chosen or field} column. Its columns are: {', '.join(fields.columns)[:400]}. "
                f"Name it with --set zones.columns.{field}=NAME."
            )
        columns[field] = fields[name] if name else pl.repeat(None, len(fields), dtype=pl.String, eager=True)
    zone = values.label(columns["zone"])
    if zone.has_nulls():
        raise InputError(f"In {path}, feature {zone.is_null().arg_true()[0] + 1} has no {columns['zone'].name}.")
    population = _population(columns["population"], path)
    return pl.DataFrame({"zone": zone, "name": columns["name"].cast(pl.String), "population": population})


def _population(given: pl.Series, path: Location) -> pl.Series:
    texts = values.text(given)
    # People come whole, so a mark before three digits is for thousands.
    digits = texts if given.dtype.is_numeric() else texts.str.replace_all(r"[\s',.](\d{3})\b", "$1")
    people = values.within(values.number(digits), 0, 1e10)
    if len(bad := texts.filter(people.is_null()).drop_nulls()):
        raise InputError(f"In {path}, {bad[0]!r} is not a population. Mend it, or use --set zones.columns.population=")
    return people


def _in_degrees(shapes: Array, crs: str | None, path: Location) -> Array:
    try:
        source = pyproj.CRS(crs or "EPSG:4326")
        transformer = pyproj.Transformer.from_crs(source, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(f"The CRS of {path} is unknown. Name it, as in --set zones.crs=EPSG:3763.") from None
    if source.is_projected:
        shapes = shapely.segmentize(_valid(shapes), _LONGEST_EDGE)
    shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    if not (np.abs(shapely.get_coordinates(shapes)) <= [360, 90]).all():
        raise InputError(
            f"The coordinates of {path} are not in {source.name}. Name their CRS, as in --set zones.crs=EPSG:3763."
        )
    return shapes


def _valid(shapes: Array) -> Array:
    mended = shapes.copy()
    broken = ~shapely.is_valid(shapes)
    mended[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    mixed = ~np.isin(shapely.get_type_id(mended), _POLYGONAL)
    mended[mixed] = shapely.buffer(mended[mixed], 0)
    return mended


def _merge_parts(table: pl.DataFrame, shapes: Array) -> tuple[pl.DataFrame, Array]:
    """Features with one id are one zone, as islands are. A population that they all repeat counts once."""
    rows = table.with_row_index("row").sort(*id_order("zone"), "row")
    groups = np.split(shapes[rows["row"].to_numpy()], np.flatnonzero(run_starts(rows["zone"].to_numpy()))[1:])
    merged = np.array([parts[0] if len(parts) == 1 else shapely.union_all(parts) for parts in groups])
    people = pl.col("population")
    population = pl.when(people.drop_nulls().n_unique() > 1).then(people.sum()).otherwise(people.max())
    return rows.group_by("zone", maintain_order=True).agg(pl.col("name").min(), population=population), merged
