"""The simulated land: its towns, its masts, and which cell a phone hears best."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from cellpulse.kernels import Array
from cellpulse.network.projection import Projection
from cellpulse.settings import SimulateSettings
from cellpulse.simulate.draws import Draws, mix
from cellpulse.zones.polygons import Zones

SECTORS = 3
_MASTS_PER_TOWN = 25
_RURAL_MAST_SHARE = 0.3
_MIN_MAST_SPACING_M = 150
_MASTS_HEARD, _CELLS_HEARD = 10, 8
_ANTENNA_HEIGHT_M = 30
_BACK_LOBE_DB = 20
_SPOTS = 200_000


@dataclass(frozen=True)
class Country:
    settings: SimulateSettings
    half_size: Array
    town_xy: Array
    town_share: Array
    town_radius: Array
    mast_xy: Array
    mast_power_db: Array
    mast_rotation: Array
    projection: Projection
    # Where the towns are given zones: for each, the spots inside it that homes and jobs are drawn from.
    town_spots: Array | None = None

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.mast_xy)

    def cells(self) -> pd.DataFrame:
        """The cell table that an operator would hand over: it does not give the masts' power."""
        lat, lon = self.projection.to_degrees(self.mast_xy)
        azimuth = self._azimuths(np.arange(len(lat)))
        ahead = np.stack([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))], axis=-1) * 100
        table = pd.DataFrame({"lat": lat.repeat(SECTORS), "lon": lon.repeat(SECTORS)})
        true_azimuth = self.projection.bearings(self.mast_xy.repeat(SECTORS, axis=0), ahead.reshape(-1, 2))
        table = table.assign(azimuth=true_azimuth.round() % 360, beamwidth=self.settings.beamwidth).round(6)
        table.insert(0, "cell", cell_id(np.arange(len(table))))
        return table

    def heard_at(self, xy: Array, key: Array, draws: Draws) -> tuple[Array, Array]:
        """The strongest cells at each spot and their mean signal: power, path loss, sector and lasting shadowing."""
        distance, mast = self._tree.query(xy, k=range(1, min(_MASTS_HEARD, len(self.mast_xy)) + 1))
        offset = xy[:, None] - self.mast_xy[mast]
        bearing = np.degrees(np.arctan2(offset[..., 0], offset[..., 1]))
        off_axis = (bearing[..., None] - self._azimuths(mast) + 180) % 360 - 180
        shadowing = self.settings.shadowing_db * draws.normal("shadowing", mix(key[:, None], mast))
        path_loss = 10 * self.settings.path_loss_exponent * np.log10(np.hypot(distance, _ANTENNA_HEIGHT_M))
        sector_loss = np.minimum(12 * (off_axis / self.settings.beamwidth) ** 2, _BACK_LOBE_DB)
        level = ((self.mast_power_db[mast] + shadowing - path_loss)[..., None] - sector_loss).reshape(len(xy), -1)
        best = np.argsort(-level, axis=1, kind="stable")[:, :_CELLS_HEARD]
        cell = np.take_along_axis(mast, best // SECTORS, axis=1) * SECTORS + best % SECTORS
        return cell, 10 ** (np.take_along_axis(level, best, axis=1) / 10)

    def _azimuths(self, mast: Array) -> Array:
        return self.mast_rotation[mast][..., None] + np.arange(SECTORS) * 360 / SECTORS


def cell_id(cell: Array) -> Array:
    return (cell // SECTORS + 1) * 10 + cell % SECTORS + 1


def build_country(settings: SimulateSettings) -> Country:
    """Twice as long as wide, with towns whose sizes follow Zipf's law and masts that crowd in them."""
    random, masts = np.random.default_rng(settings.seed), settings.masts
    half_size = np.sqrt(masts * settings.km2_per_mast * np.array([0.5, 2])) * 500
    towns = max(3, masts // _MASTS_PER_TOWN)
    share = 1 / np.arange(1, towns + 1)
    share /= share.sum()
    town_xy = random.uniform(-0.9, 0.9, (towns, 2)) * half_size
    mast_share = share**0.8 / (share**0.8).sum()
    radius = 110 * np.sqrt(settings.km2_per_mast * mast_share * masts)

    def draw_sites() -> Array:
        town = random.choice(towns, masts, p=mast_share)
        urban = town_xy[town] + random.normal(size=(masts, 2)) * radius[town, None]
        rural = random.uniform(-1, 1, (masts, 2)) * half_size
        return np.where(random.random((masts, 1)) < _RURAL_MAST_SHARE, rural, urban)

    network = _masts(draw_sites, min(_MIN_MAST_SPACING_M, radius.min() / 4), settings, random)
    return Country(settings, half_size, town_xy, share, radius, *network, Projection(*settings.centre))


def country_of_zones(settings: SimulateSettings, zones: Zones) -> Country:
    """Each zone is a town, as large as its population. People and masts thin out from its centroid to its border."""
    random, masts = np.random.default_rng(settings.seed), settings.masts
    projection = Projection.centred_on(zones.centroids[:, 1], zones.centroids[:, 0])
    shapes = projection.shapes_to_metres(zones.shapes)
    centres, radius = projection.to_metres(*zones.centroids.T[::-1]), np.sqrt(shapely.area(shapes)) / 4
    people = np.ones(len(zones)) if zones.population is None else np.nan_to_num(zones.population)
    count = max(_SPOTS // len(zones), 20)
    spots = np.array([_spots_in(*zone, count, random) for zone in zip(shapes, centres, radius, strict=True)])

    def draw_sites() -> Array:
        town = random.choice(len(zones), masts, p=people**0.8 / (people**0.8).sum())
        return spots[town, random.integers(count, size=masts)] + random.normal(size=(masts, 2)) * radius[town, None] / 4

    network = _masts(draw_sites, min(_MIN_MAST_SPACING_M, radius.min() / 4), settings, random)
    half_size = np.abs(shapely.total_bounds(shapes).reshape(2, 2)).max(axis=0)
    return Country(settings, half_size, centres, people / people.sum(), radius, *network, projection, spots)


def _spots_in(shape: shapely.Geometry, centre: Array, radius: float, count: int, random: np.random.Generator) -> Array:
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(shape))
    corners, areas = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], shapely.area(triangles)
    chosen = corners[random.choice(len(areas), 10 * count, p=areas / areas.sum())]
    even = np.einsum("pc,pca->pa", random.dirichlet(np.ones(3), len(chosen)), chosen)
    weight = np.exp(-((even - centre) ** 2).sum(axis=1) / (2 * radius**2)) + 1e-9
    return random.choice(even, count, replace=False, p=weight / weight.sum())


def _masts(
    draw_sites: Callable[[], Array], spacing: float, settings: SimulateSettings, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Their positions, power and rotation."""
    xy, masts = np.empty((0, 2)), settings.masts
    while len(xy) < masts:
        xy = np.concatenate([xy, draw_sites()])
        xy = np.delete(xy, KDTree(xy).query_pairs(spacing, output_type="ndarray")[:, 1], axis=0)[:masts]
    return xy, random.normal(0, settings.power_db, masts), random.uniform(0, 120, masts)
