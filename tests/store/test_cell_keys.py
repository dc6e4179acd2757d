import polars as pl
import pyproj
from hypothesis import given
from hypothesis import strategies as st

from cellpulse.store.cell_keys import cell_key, extended, split_keys


@given(st.floats(-90, 90), st.floats(-180, 180), st.sampled_from([None, "A"]), st.sampled_from([20, 100, 1000]))
def test_a_point_snaps_to_within_its_grid_square(lat, lon, cell, grid_m):
    key = pl.select(cell_key(pl.lit(cell, pl.String), pl.lit(lat), pl.lit(lon), grid_m)).to_series()
    its_cell, north, east = split_keys(key, grid_m).row(0)
    assert its_cell == cell
    assert pyproj.Geod(ellps="WGS84").inv(lon, lat, east, north)[2] < 0.85 * grid_m


def test_codes_never_change():
    assert extended(pl.Series(["b", "d"]), pl.Series(["d", "c", "a", "c"])).to_list() == ["b", "d", "a", "c"]
