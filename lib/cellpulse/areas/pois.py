"""Reads points of interest: from OpenStreetMap, or from a table of points with a category."""

import re
import tempfile
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from cellpulse.areas.categories import ACTIVITIES, Categories
from cellpulse.errors import InputError
from cellpulse.files import Location
from cellpulse.ingest import values
from cellpulse.ingest.checked import Findings
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.tables import read_table
from cellpulse.kernels import Array
from cellpulse.settings.inputs import PoiFormat
from cellpulse.workspace import Workspace

_OSM = re.compile(r"(?i)\.(pbf|osm|osm\.gz|osm\.bz2)$")


@dataclass(frozen=True)
class Pois:
    """Points and polygons in longitude and latitude, each with its activities as a bit mask."""

    shapes: Array
    masks: Array
    notes: Sequence[str] = ()


def read_pois(workspace: Workspace, path: Location, form: PoiFormat, categories: Categories) -> Pois:
    if _OSM.search(str(path)):
        with tempfile.TemporaryDirectory() as scratch:
            local = workspace.files.copy_to(workspace.files.one(path).path, Path(scratch))
            try:
                pois = _from_osm(local, categories)
            except RuntimeError as error:
                raise InputError(f"Cannot read {path} as OpenStreetMap data: {error}.") from None
    else:
        read = read_table(workspace, path, form, _columns)
        pois = pois_of_table(read.table, categories, read.notes)
    if not len(pois.masks):
        raise InputError(
            f"{path} has no point of interest of a known kind. A category is an OpenStreetMap tag such as "
            f"amenity=cafe, or one of {', '.join(ACTIVITIES)}; --categories changes the list."
        )
    return pois


def _from_osm(file: Path, categories: Categories) -> Pois:
    import osmium  # Only the driver needs it.

    if file.suffix.lower() != ".pbf":
        # Editors and Overpass save XML in any order, and outlines can only be built from sorted objects.
        merged, file_in_order = osmium.MergeInputReader(), file.with_name("sorted.pbf")
        merged.add_file(str(file))
        with osmium.SimpleWriter(str(file_in_order)) as writer:
            merged.apply(writer)
        file = file_in_order
    wanted, factory = osmium.filter.KeyFilter(*categories.masks), osmium.geom.WKBFactory()
    lon_lat, point_masks, outlines, outline_masks = array("d"), array("H"), [], array("H")
    for item in osmium.FileProcessor(str(file)).with_areas(wanted).with_filter(wanted):
        # A closed way, like a multipolygon, comes again as an area.
        if isinstance(item, osmium.osm.Relation) or (
            isinstance(item, osmium.osm.Way) and item.is_closed() and item.tags.get("area") != "no"
        ):
            continue
        if not (mask := categories.of_tags((key, value) for key in categories.masks if (value := item.tags.get(key)))):
            continue
        if isinstance(item, osmium.osm.Area):
            if item.num_rings()[0]:
                outlines.append(bytes.fromhex(factory.create_multipolygon(item)))
                outline_masks.append(mask)
        elif isinstance(item, osmium.osm.Node | osmium.osm.Way):
            # An extract's edge cuts ways, and leaves them nodes with no position.
            nodes = [item] if isinstance(item, osmium.osm.Node) else item.nodes
            if known := [(node.location.lon, node.location.lat) for node in nodes if node.location.valid()]:
                lon_lat.extend(known[len(known) // 2])
                point_masks.append(mask)
    shapes = [shapely.points(np.array(lon_lat).reshape(-1, 2)), shapely.from_wkb(np.array(outlines, object))]
    return Pois(np.concatenate(shapes), np.array(point_masks + outline_masks))


def pois_of_table(table: pl.DataFrame, categories: Categories, notes: Sequence[str] = ()) -> Pois:
    kinds = table["category"].unique()
    masks = table["category"].replace_strict(
        kinds, [categories.of_text(kind) for kind in kinds], return_dtype=pl.UInt16
    )
    known = table.filter(masks > 0)
    if len(unknown := table["category"].filter(masks == 0)):
        notes = [
            *notes,
            f"POIs left out for an unknown category: {len(unknown):,}, such as {unknown.mode().sort()[0]!r}.",
        ]
    return Pois(np.asarray(shapely.points(known["lon"], known["lat"])), masks.filter(masks > 0).to_numpy(), notes)


def _columns(batch: Batch, findings: Findings) -> pl.DataFrame:
    lat, lon = values.coordinates(values.text(batch["lat"]), values.text(batch["lon"]))
    category = values.text(batch["category"])
    findings.reject("impossible position", lat.is_null())
    findings.reject("no category", category.is_null())
    return pl.DataFrame({"lat": lat, "lon": lon, "category": category})
