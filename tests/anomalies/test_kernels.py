import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from cellpulse.anomalies.clusters import SmallClusters, assign, thinned
from cellpulse.anomalies.density import Rule, merged, moments_of, new_baseline, new_prototypes, scan
from cellpulse.anomalies.patterns import mark_unusual
from cellpulse.anomalies.shift import MEMORY, advance, next_day
from cellpulse.anomalies.spaces import TOWER_BUCKETS, CallSpace
from cellpulse.clock import Calendar
from cellpulse.settings import AnomalySettings, CalendarSettings
from support import DATA, needs_data


def test_the_first_day_of_neither_baseline_is_called_unusual():
    friday_on = pl.date_range(date(2024, 3, 1), date(2024, 3, 10), eager=True)
    by_day = pl.DataFrame({"kind": "call", "day": friday_on, "flags": [190, 190, 70, 70, 190, 70, 70, 70, 190, 70]})
    marked = mark_unusual(by_day, Calendar("UTC", CalendarSettings()))
    assert marked.filter("unusual")["day"].dt.day().to_list() == [5, 9]


def plain_scan(points):
    """Equation 4 over all the rows so far, and the paper's rule for prototypes."""
    densities, outliers, prototypes = [], [], []
    for row, point in enumerate(points):
        so_far = points[: row + 1]
        densities.append(1 / (1 + ((so_far - point) ** 2).sum(axis=1).mean()))
        from_mean, variance = ((so_far - so_far.mean(axis=0)) ** 2).sum(axis=1), so_far.var(axis=0).sum()
        if densities[-1] < np.mean(densities) - 2 * np.std(densities):
            outliers.append(row)
        elif all(from_mean[row] < from_mean[old] for old in prototypes):
            prototypes = [old for old in prototypes if ((points[old] - point) ** 2).sum() >= variance / 4] + [row]
    return densities, outliers, prototypes


def known(prototypes):
    return prototypes[~np.isnan(prototypes[:, 0])]


@given(st.integers(0, 1000), st.integers(3, 120), st.integers(1, 5), st.integers(0, 120))
def test_the_scan_is_the_definition_wherever_it_is_cut(seed, rows, features, cut):
    points = np.random.default_rng(seed).beta(1, 5, (rows, features))
    # The first two rows are equally far from their mean, and rounding would decide.
    points[1] = points[0] = points[0].round(1) // 0.25 * 0.25
    densities, outliers, prototypes = plain_scan(points)
    baseline, found = new_baseline(features), new_prototypes(features)
    first, second = (scan(part, baseline, Rule(2), found) for part in (points[:cut], points[cut:]))
    assert [*first.density, *second.density] == pytest.approx(densities)
    assert [*first.outliers, *(second.outliers + cut)] == outliers
    assert known(found).tolist() == points[prototypes].tolist()
    assert merged(moments_of(points[:cut]), moments_of(points[cut:]))[:, :-1] == pytest.approx(baseline[:, :-1])


@needs_data
def test_vasts_expected_results():
    calls = pl.read_csv(DATA / "vast2008" / "CellPhoneCallRecords.csv")
    day, hour = (calls["Datetime"].str.slice(at, 2).cast(int).to_numpy() for at in (6, 9))
    days = np.zeros((4000, 24))
    np.add.at(days, ((day - 1) * 400 + calls["From"].to_numpy(), hour), calls["Duration(seconds)"].to_numpy())
    tables = {
        "day_1h": days,
        "day_6h": days.reshape(-1, 4, 6).sum(axis=2),
        "call": np.column_stack([hour, calls["Duration(seconds)"], calls["Cell Tower"]]),
    }
    for kind, expected in json.loads((DATA / "vast2008" / "expected.json").read_text()).items():
        points = (tables[kind] - tables[kind].min(axis=0)) / np.ptp(tables[kind], axis=0)
        prototypes = new_prototypes(points.shape[1])
        scores = scan(points, new_baseline(points.shape[1]), Rule(3), prototypes)
        assert scores.density.sum() == pytest.approx(expected["density_sum"], abs=1e-6)
        assert scores.outliers.tolist() == expected["outlier_rows"]
        assert known(prototypes).tolist() == points[expected["prototype_rows"]].tolist()
        assert np.bincount(assign(points, known(prototypes))[0]).tolist() == expected["cluster_sizes"]


def as_calls(hour, duration):
    table = pl.DataFrame({"hour": hour % 24, "duration": duration, "tower": 0.0}).cast(pl.Float32)
    return CallSpace(np.zeros(TOWER_BUCKETS + 1), 3).points(table)


def test_one_huge_value_hides_nothing_and_midnight_is_no_edge():
    random = np.random.default_rng(0)
    hour, duration = random.normal(23.5, 0.5, 3000), random.lognormal(4, 0.25, 3000)
    duration[500], duration[2000], hour[2500] = 1e12, 3000, 12
    scores = scan(as_calls(hour, duration), new_baseline(4), CallSpace(None, 3).rule)
    assert {500, 2000, 2500} <= set(scores.outliers)
    assert len(scores.outliers) < 60


def clustered(points, curved=False):
    small, (rows, weights) = SmallClusters.new(points.shape[1]), thinned(0, len(points))
    small.learn(points[rows], weights)
    centres, sizes = small.read_out(12, curved=curved)
    assert sizes.sum() == pytest.approx(len(points), rel=0.02)
    return assign(points, centres)[0]


@pytest.mark.parametrize("features", [4, 24])
@pytest.mark.parametrize("in_turn", [False, True])
def test_planted_clusters_are_found_also_when_they_come_one_after_another(features, in_turn):
    random = np.random.default_rng(features)
    for count in range(2, 9):
        truth = random.choice(count, 20_000, p=(shares := random.uniform(1, 4, count)) / shares.sum())
        truth = np.sort(truth) if in_turn else truth
        points = random.uniform(0, 5, (count, features))[truth] + random.normal(0, 0.25, (len(truth), features))
        assert adjusted_rand_score(truth, clustered(points)) > 0.95


@pytest.mark.parametrize("size", [1, 40, 2000, 50_000])
def test_one_blob_is_at_most_two_clusters(size):
    random = np.random.default_rng(size)
    blobs = [
        random.normal(size=(size, 4)),
        random.normal(size=(size, 24)) @ random.normal(size=(24, 24)),
        random.uniform(size=(size, 2)),
        np.ones((size, 4)),
    ]
    assert max(clustered(blob).max() + 1 for blob in blobs) <= 2
    assert clustered(as_calls(random.normal(14, 2, size), random.lognormal(4, 1, size)), curved=True).max() < 2


def shifts(counts):
    """The flagged users and days, from counts by day, direction and user. Day 0 is a Monday."""
    memory, network, ids = np.zeros((len(MEMORY), counts.shape[2])), np.zeros((2, 3)), pl.Series(range(counts.shape[2]))
    days = (next_day(network, day, 0, day % 7 > 4, counts[day].sum()) for day in range(len(counts)))
    flags = pl.concat(
        advance(
            memory, np.vstack([counts[day.number], np.ones(len(ids))]), day, ids, AnomalySettings().shift_deviations
        )
        for day in days
    )
    return flags.select(pl.col("user").cast(int), "day").rows()


def test_shifts_are_found_but_weekends_moods_and_a_busy_new_year_are_not():
    random, days, users = np.random.default_rng(0), 35, 3000
    weekend = np.where((np.arange(days) % 7 > 4)[:, None, None], random.choice([0, 0.7, 2], users), 1)
    rates = random.lognormal(1.2, 0.8, users) * weekend * random.gamma(5, 1 / 5, (days, 1, users)) * np.ones((2, 1))
    rates[23] *= 2.5
    rates[17:, 0, :50] += 60
    rates[:, :, 50:100] = 6 * (np.arange(days) < 17)[:, None, None]
    rates[:, :, 100:150] = 6 * (np.arange(days) >= 17)[:, None, None]
    flagged = shifts(random.poisson(rates))
    for first in (0, 50, 100):
        assert len({user for user, day in flagged if first <= user < first + 50 and 17 <= day < 21}) >= 45
    false = np.bincount([day for user, day in flagged if user >= 150], minlength=days) / (users - 150)
    assert false.mean() < 0.005
