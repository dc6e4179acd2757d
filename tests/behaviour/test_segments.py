import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from cellpulse import api
from cellpulse.behaviour.catalogue import FEATURES
from cellpulse.behaviour.correlation import correlations
from cellpulse.behaviour.subtractive import find_centres, potentials
from cellpulse.behaviour.summaries import compression, importance
from cellpulse.settings import SegmentSettings
from support import settings_with


def as_features(spark, values):
    table = pd.DataFrame(values, columns=FEATURES[: values.shape[1]])
    return spark.createDataFrame(table.assign(user=[f"{row:06d}" for row in range(len(table))]))


def planted(groups, size, seed, separation=1.0):
    random = np.random.default_rng(seed)
    group = random.choice(groups, size, p=(shares := random.uniform(1, 2.5, groups)) / shares.sum())
    points = random.normal(size=(groups, 50))[group] * separation + random.normal(size=(size, 50))
    return points * random.uniform(0.1, 100, 50), group


@pytest.mark.parametrize("groups", range(1, 9))
def test_planted_groups_are_recovered_with_the_defaults(spark, groups):
    points, truth = planted(groups, 1500, seed=groups)
    features = as_features(spark, points)
    model = api.fit_segments(features, settings_with())
    found, _ = model.score(model.standardised(pd.DataFrame(points, columns=FEATURES), None))
    assert len(model.centres) == groups
    assert adjusted_rand_score(truth, found) > 0.97


def test_pca_is_numpys_eigendecomposition_at_any_partitioning(spark):
    random = np.random.default_rng(1)
    values = random.normal(size=(600, 12)) @ random.normal(size=(12, 12)) + 1000
    features = as_features(spark, np.column_stack([values, np.full(600, 0.1)]))
    model = api.fit_segments(features, settings_with())
    assert model == api.fit_segments(features.repartition(5), settings_with())
    assert (model.left_out[FEATURES[12]], model.left_out[FEATURES[13]]) == ("constant", "not in the input")
    variances, vectors = (result[..., ::-1] for result in np.linalg.eigh(np.corrcoef(values.T)))
    assert model.variances == pytest.approx(variances)
    assert np.abs(np.array(model.components) @ vectors) == pytest.approx(np.eye(12), abs=1e-6)
    kept = np.cumsum(variances) / 12
    assert compression(model)["dimensions"].to_list() == [(kept < share).sum() + 1 for share in (0.99, 0.98, 0.95)]
    weights = np.abs(vectors * variances).max(axis=1)
    ranking = dict(importance(model, np.array(model.centres)).select("feature", "by_pca").rows())
    assert [ranking[name] for name in FEATURES[:12]] == pytest.approx(weights / weights.max())
    scores = api.assign_segments(features, model).orderBy("user").toPandas()
    assert np.abs(scores["pc1"]).tolist() == pytest.approx(np.abs(stats.zscore(values, ddof=1) @ vectors[:, 0]))


def plain_centres(points, radius):
    squared = cdist(points, points, "sqeuclidean")
    potential = np.exp(-4 * squared / radius**2).sum(axis=1)
    first, centres = potential.max(), []
    while (ratio := potential[best := potential.argmax()] / first) >= 0.15:
        if ratio > 0.5 or np.sqrt(squared[best, centres].min()) / radius + ratio >= 1:
            centres.append(best)
            potential -= potential[best] * np.exp(-4 * squared[best] / (1.5 * radius) ** 2)
        else:
            potential[best] = 0
    return centres


@pytest.mark.parametrize("radius", [1.5, 2.5, 5])
def test_subtractive_clustering_is_chius(radius):
    random = np.random.default_rng(2)
    points = random.normal(size=(1300, 3)) + random.integers(0, 2, (1300, 3)) * [3, 2, 0]
    exact = np.exp(-4 * cdist(points, points, "sqeuclidean") / radius**2).sum(axis=1)
    assert potentials(points, radius) == pytest.approx(exact, rel=1e-4)
    assert find_centres(points, radius, SegmentSettings()) == plain_centres(points, radius)


def test_correlations_and_their_tests_are_scipys_on_the_rows_that_have_both():
    random = np.random.default_rng(3)
    a = random.normal(2, 1, 80)
    values = np.column_stack([a, a + random.normal(0, 3, 80), np.abs(a), np.full(80, 0.1)])
    values[:9, 1] = np.nan
    table = correlations(values, ["events", "contacts", "x_mean_km", "mast_count"])
    positive = (values[:, :2] > 0).all(axis=1)
    for scale, pair in (("plain", values[9:, :2]), ("log", np.log(values[positive, :2]))):
        row = table.filter(scale=scale, feature_b="contacts").row(0, named=True)
        assert (row["r"], row["p_value"], row["subscribers"]) == pytest.approx((*stats.pearsonr(*pair.T), len(pair)))
    assert table.select("scale", "feature_b").rows() == [
        ("plain", "contacts"),
        ("plain", "x_mean_km"),
        ("plain", "x_mean_km"),
        ("log", "contacts"),
    ]
