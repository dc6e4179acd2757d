"""CSV that a spreadsheet opens safely, and GeoJSON."""

import io

import polars as pl
import shapely

# A column of WKB, in longitude and latitude.
GEOMETRY = "geometry"
# A spreadsheet would run such a value. One more apostrophe in front keeps it text, and can be taken off again.
_FORMULA = r"^'*\s*([=+@\t\r]|-.*[^\d.])"
# About 10 cm.
_DEGREE_DIGITS = 6


def to_csv(table: pl.DataFrame) -> bytes:
    texts = (pl.col(name) for name, dtype in table.schema.items() if dtype == pl.String)
    text = table.with_columns(
        pl.when(text.str.contains(_FORMULA)).then("'" + text).otherwise(text).name.keep() for text in texts
    ).write_csv(datetime_format="%Y-%m-%d %H:%M")
    # Excel takes a file with no byte order mark for the machine's code page.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def from_csv(content: bytes, texts: tuple[str, ...]) -> pl.DataFrame:
    """What `to_csv` wrote. The columns named in `texts` stay text, whatever they look like."""
    table = pl.read_csv(content, infer_schema=False)
    numbers = (
        column.cast(pl.Float64, strict=False)
        for column in table
        if column.name not in texts and column.cast(pl.Float64, strict=False).count() == column.count()
    )
    table = table.with_columns(numbers)
    escaped = (pl.col(name) for name, dtype in table.schema.items() if dtype == pl.String)
    return table.with_columns(
        pl.when(text.str.contains(_FORMULA)).then(text.str.strip_prefix("'")).otherwise(text) for text in escaped
    )


def to_geojson(table: pl.DataFrame) -> bytes:
    layer = io.BytesIO()
    layer.write(b'{"type":"FeatureCollection","features":[\n')
    for number, rows in enumerate(table.iter_slices(20_000)):
        layer.write(b",\n" * bool(number) + _features(rows))
    layer.write(b"\n]}\n")
    return layer.getvalue()


def _features(table: pl.DataFrame) -> bytes:
    shapes = shapely.orient_polygons(shapely.from_wkb(table[GEOMETRY].to_numpy()))
    outlines = shapely.to_geojson(shapely.transform(shapes, lambda points: points.round(_DEGREE_DIGITS)))
    properties = table.drop(GEOMETRY).to_struct().struct.json_encode()
    return ",\n".join(
        f'{{"type":"Feature","properties":{values},"geometry":{outline}}}'
        for values, outline in zip(properties, outlines, strict=True)
    ).encode()
