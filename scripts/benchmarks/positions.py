"""Checks the paper's positions against SciPy's Nelder-Mead, and measures the error of using only neighbourhoods."""

from itertools import pairwise

import click
import numpy as np

import oracles
from cellpulse.clock import Calendar
from cellpulse.kernels import run_starts
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii, neighbourhoods
from cellpulse.places.paper import detect
from cellpulse.places.paper_position import most_likely_positions
from cellpulse.settings import Settings, SimulateSettings
from cellpulse.simulate.calls import simulate_events
from cellpulse.simulate.country import build_country
from cellpulse.simulate.people import build_people

# In log-likelihood per event.
TOLERANCE = 1e-4


@click.command(help=__doc__)
@click.option("--users", default=2_000, show_default=True)
@click.option("--masts", default=3_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(users: int, masts: int, seed: int) -> None:
    settings, country = Settings(), build_country(SimulateSettings(users=users, masts=masts, seed=seed))
    events = simulate_events(build_people(country, np.arange(users)), Calendar("UTC", settings.calendar))
    offsets = np.append(np.flatnonzero(run_starts(events["user"].to_numpy())), events.height)
    mast = (events["cell"].cast(int) // 10 - 1).to_numpy().astype(np.int32)
    xy, beta = country.mast_xy, settings.places.paper.path_loss_exponent
    reach = settings.network.neighbourhood_radii * delaunay_radii(
        xy, delaunay_edges(xy, settings.network.hull_edge_ratio)
    )
    around, discs, everything = (neighbourhoods(xy, reach), oracles.discs(xy, reach), [np.arange(masts)] * masts)
    _, _, bounds, used, counts = detect(offsets, mast, *around, settings.places.min_place_share)
    positions, centroids = most_likely_positions(bounds, used, counts, xy, *around, beta)
    gains, errors, shifts = [], [], []
    for position, (start, end) in zip(positions, pairwise(bounds), strict=True):
        place = dict(zip(used[start:end], counts[start:end], strict=True))
        ours, theirs = (
            oracles.log_likelihood(x, place, xy, discs) for x in (position, oracles.nelder_mead(place, xy, discs))
        )
        gains.append((ours - theirs) / sum(place.values()))
        near, exact = (
            np.exp(oracles.log_likelihood(position, {used[start]: 1}, xy, rivals)) for rivals in (discs, everything)
        )
        errors.append(near - exact)
        if start % 10 == 0:
            shifts.append(np.linalg.norm(oracles.nelder_mead(place, xy, everything, start=position) - position))
    gain = np.array(gains)
    print(f"{len(gain):,} places of {users:,} simulated users, {masts:,} masts")
    print(f"as likely as Nelder-Mead's, within {TOLERANCE} an event: {np.mean(gain > -TOLERANCE):.2%}")
    print(f"more likely by over that: {np.mean(gain > TOLERANCE):.2%}")
    print("                                               median     95%     max")
    for title, values, form in (
        ("distance from the centroid, m", np.linalg.norm(positions - centroids, axis=1), "8.0f"),
        ("neighbourhood's error in P(main mast), points", 100 * np.array(errors), "8.3f"),
        (f"move when all masts count, m ({len(shifts)} places)", shifts, "8.1f"),
    ):
        print(f"{title:45}" + "".join(format(value, form) for value in np.percentile(values, [50, 95, 100])))


if __name__ == "__main__":
    main()
