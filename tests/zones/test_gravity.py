import numpy as np
import polars as pl
import pytest
import shapely
import statsmodels.api as sm

from cellpulse import api
from cellpulse.errors import InputError
from cellpulse.settings import CommutingSettings
from cellpulse.zones.gravity import _distance_matrix, distances_km
from support import DATA, geojson, needs_data, settings_with


def planted(size, seed, commuters):
    random = np.random.default_rng(seed)
    centres = random.uniform([-9, 37], [-6, 42], (size, 2))
    population = random.lognormal(9, 1, size)
    table = pl.DataFrame({"zone": [f"z{n:02d}" for n in range(size)], "name": None, "population": population})
    zones = api.Zones(table, shapely.buffer(shapely.points(centres), 0.01))
    origin, destination = np.nonzero(~np.eye(size, dtype=bool))
    km = distances_km(centres[origin], centres[destination])
    mean = population[origin] * population[destination] ** 0.8 / km**2
    ends = {"origin": table["zone"][origin], "destination": table["zone"][destination]}
    return zones, pl.DataFrame(ends | {"commuters": random.poisson(mean * commuters / mean.sum()), "km": km})


def term(fitted, model, name):
    return fitted.terms.filter(model=model, term=name).row(0, named=True)


@pytest.mark.parametrize("seed", range(3))
def test_poisson_models_are_those_of_a_glm_with_fixed_effects(seed):
    zones, flows = planted(20, seed, 30_000)
    fitted = api.fit_gravity(flows, zones, CommutingSettings())
    mass = np.log(flows["destination"].replace_strict(zones.table["zone"], zones.table["population"]))
    origins, destinations = flows["origin"].to_dummies(), flows["destination"].to_dummies(drop_first=True)
    for decay, cost in (("power", np.log(flows["km"])), ("exponential", flows["km"])):
        for model, others in (("doubly_constrained", destinations), ("singly_constrained", mass)):
            design = np.column_stack([origins, others, cost])
            exact = sm.GLM(flows["commuters"].to_numpy(), design, sm.families.Poisson()).fit()
            found = term(fitted, f"{model}_{decay}", "distance")
            assert (found["estimate"], found["std_error"]) == pytest.approx((exact.params[-1], exact.bse[-1]), 1e-3)
            assert found["common_part"] == pytest.approx(
                np.minimum(exact.mu, flows["commuters"]).sum() / exact.mu.sum(), 1e-3
            )


def test_the_decay_is_that_of_the_clear_commuters_and_the_totals_are_everyones():
    zones, true = planted(20, 3, 30_000)
    flows = true.with_columns(pl.col("commuters") + 200 * (pl.col("km") < 60), clear="commuters")
    fitted, alone = (api.fit_gravity(table, zones, CommutingSettings()) for table in (flows, true))
    found, wanted = (term(fit, "doubly_constrained_power", "distance") for fit in (fitted, alone))
    assert all(found[name] == wanted[name] for name in ("estimate", "std_error", "pairs", "commuters"))
    assert term(fitted, "doubly_constrained_all_power", "distance")["estimate"] < found["estimate"] - 0.1
    design = np.column_stack([flows["origin"].to_dummies(), flows["destination"].to_dummies(drop_first=True)])
    offset = found["estimate"] * np.log(flows["km"].to_numpy())
    exact = sm.GLM(flows["commuters"].to_numpy(), design, sm.families.Poisson(), offset=offset).fit().mu
    predicted = fitted.predictions.filter(model="doubly_constrained_power")["predicted"]
    assert predicted.to_list() == pytest.approx(exact[flows["commuters"] > 0], rel=1e-3)


def test_on_sparse_flows_the_poisson_fit_finds_the_exponent_and_the_papers_does_not():
    zones, flows = planted(90, 7, 5000)
    fitted = api.fit_gravity(flows, zones, CommutingSettings())
    assert term(fitted, "doubly_constrained_power", "distance")["estimate"] == pytest.approx(-2, abs=0.06)
    assert term(fitted, "paper_power", "distance")["estimate"] > -1.7


@pytest.mark.parametrize("pairs", [[], [(0, 0)], [(0, 1)], [(0, 1), (1, 0)], [(0, 1), (2, 3), (3, 2)]])
def test_flows_that_cannot_tell_a_decay_give_no_doubly_constrained_fit(pairs):
    zones, _ = planted(4, 0, 1)
    rows = [(f"z0{origin}", f"z0{destination}", 40) for origin, destination in pairs]
    flows = pl.DataFrame(rows, {"origin": pl.String, "destination": pl.String, "commuters": pl.Int64}, orient="row")
    assert api.fit_gravity(flows, zones, CommutingSettings()).terms.filter(model="doubly_constrained_power").is_empty()


def test_the_distance_matrix_is_geodesic():
    points, every = np.random.default_rng(0).uniform([170, -60], [200, -20], (30, 2)), np.arange(30)
    exact = distances_km(points.repeat(30, axis=0), np.tile(points, (30, 1)))
    assert _distance_matrix(points, every, every).ravel() == pytest.approx(exact, abs=0.01)


def test_a_flow_table_is_read_as_a_spreadsheet_saves_it(site):
    zones = site.file(geojson({name: shapely.box(n, 0, n + 1, 1) for n, name in enumerate(["01", "NA"])}), "z.geojson")
    text = "\ufeffCommuting\r\nFrom;To;Flow\r\n01;NA;1.200,0\r\n01;NA;34\r\nNA;01;5\r\nNA;99;7\r\nTotal;;1246\r\n"
    said = api.gravity(site.workspace, settings_with(), site.file(text), zones)
    assert said[0] == "Flows: 1,239 commuters in 2 pairs of zones."
    assert "'no destination': 1" in said[1]
    assert "unknown zone: 1, such as '99'" in said[2]
    with pytest.raises(InputError, match="leading zeros"):
        api.gravity(site.workspace, settings_with(), site.file("origin,destination,commuters\n1,NA,5\n"), zones)


@needs_data
def test_new_york(site):
    folder = DATA / "new_york"
    api.gravity(site.workspace, settings_with(), folder / "*.csv", folder / "NY_counties_2011.geojson")
    table = pl.read_csv(site.out / "public" / "gravity.csv").filter(pl.col("term") != "intercept")
    for model, regime, estimates, common in (
        ("paper_power", "under 150 km", [0.393, 0.666, -3.33], 0.28),
        ("paper_power", "150 km and more", [0.463, 0.312, -0.90], 0.62),
        ("singly_constrained_nonzero_power", "all", [0.647, -2.00], 0.53),
        ("doubly_constrained_power", "all", [-2.84], 0.78),
    ):
        rows = table.filter(model=model, regime=regime)
        assert [*rows["estimate"], rows["common_part"][0]] == pytest.approx([*estimates, common], abs=0.005)
    assert site.table("gravity").filter(model="paper_power")["pairs"].unique().sort().to_list() == [929, 963]
