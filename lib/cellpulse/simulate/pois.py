"""Points of interest in a simulated country: each town has a centre, an industrial quarter, a campus and suburbs."""

import numpy as np
import polars as pl

from cellpulse.simulate.country import Country

# For each quarter: its share of a town's POIs, its distance from the centre and its spread in town radii, its kinds.
_QUARTERS = (
    (0.3, 0.0, 0.12, "restaurant cafe bar cinema shop shop shop pharmacy office hotel museum"),
    (0.15, 0.7, 0.1, "industrial warehouse office fuel"),
    (0.07, 0.5, 0.05, "university library school hospital cafe"),
    (0.06, 0.9, 0.08, "pitch stadium park playground"),
    (0.42, 0.0, 0.8, "apartments house house house school supermarket bus_stop bus_stop park doctors"),
)
_POIS_PER_MAST = 25


def town_pois(country: Country) -> bytes:
    """CSV of `lat`, `lon` and `category`."""
    random, towns, tables = np.random.default_rng([country.settings.seed, 1]), len(country.town_xy), []
    for share, distance, spread, kinds in _QUARTERS:
        angle = random.uniform(0, 2 * np.pi, towns)
        town = random.choice(towns, int(share * _POIS_PER_MAST * len(country.mast_xy)) + 1, p=country.town_share)
        offset = distance * np.column_stack([np.cos(angle), np.sin(angle)])[town] + random.normal(
            0, spread, (len(town), 2)
        )
        lat, lon = country.projection.to_degrees(country.town_xy[town] + offset * country.town_radius[town, None])
        tables.append(pl.DataFrame({"lat": lat, "lon": lon, "category": random.choice(kinds.split(), len(town))}))
    return pl.concat(tables).write_csv(float_precision=6).encode()
