import numpy as np
import polars as pl
import pyproj
import pytest

from cellpulse.network.masts import merge_antennas
from cellpulse.network.projection import Projection


def test_three_sectors_make_one_mast_named_after_the_first():
    antennas = pl.DataFrame({"cell": ["9", "10", "11", "12"], "lat": [39.0, 38.5, 39.0, 39.00001], "lon": [-9.0] * 4})
    masts = merge_antennas(antennas, 5)
    assert masts.of_antenna.tolist() == [0, 1, 0, 0]
    assert masts.names.to_list() == ["9", "10"]
    assert masts.projection.to_degrees(masts.xy)[0] == pytest.approx([39.000005, 38.5], abs=1e-7)


@pytest.mark.parametrize(("lat", "lon"), [(-17.0, 180.0), (-34.0, 18.0), (78.0, 15.0), (0.0, 0.0)])
def test_distances_hold_anywhere_on_earth(lat, lon):
    random = np.random.default_rng(0)
    north, east = lat + random.uniform(-2, 2, 50), (lon + random.uniform(-2, 2, 50) + 180) % 360 - 180
    projection = Projection.centred_on(north, east)
    xy = projection.to_metres(north, east)
    geodesic = pyproj.Geod(ellps="WGS84").inv(east[1:], north[1:], east[:-1], north[:-1])[2]
    assert np.linalg.norm(np.diff(xy, axis=0), axis=1) == pytest.approx(geodesic, rel=1e-3)
    assert np.array(projection.to_degrees(xy)) == pytest.approx(np.array([north, east]))
