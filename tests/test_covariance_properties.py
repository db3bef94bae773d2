"""Random problems against the dense formulas, with the limits that choose a path set at random."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import DenseFit, dependence
from support.clusters import Reduced, multiway_meat

import fastsandwich as fs

pytestmark = pytest.mark.filterwarnings("ignore::fastsandwich.FastSandwichWarning")

LOW_LIMITS = {
    "series.PAIRS_PER_PERIOD": 3,
    "cells._LARGEST_TABLE": 3,
    "reduction._BATCH": 64,
    "reduction._MOMENTS": 700,
    "panel_corrected.BLOCK": 50,
}
MODELS = [("gaussian", None), ("poisson", None), ("binomial", "probit"), ("gamma", "log")]


class Case:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.n = n = self.pick(100, 128, 129, 257)
        k, (family, link) = self.pick(1, 3, 8), self.pick(*MODELS)
        X, y = rng.normal(2, 1, (n, k)) * 10.0 ** rng.integers(-2, 3, k), rng.random(n)
        options = {"family": family, "link": link, "bread": self.pick("observed", "expected")}
        options["freq_weights"] = rng.integers(1, 3, n) if seed % 3 == 0 else None
        weights, missing = self.pick(np.ones(n), rng.gamma(2, size=n)), rng.random(n) < seed % 2 / 9
        self.dense = DenseFit(X, y, weights=weights * ~missing, **options)
        X[missing, 0] = np.nan
        self.fit = fs.fit(X, y, weights=weights, missing="drop", **options)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def labels(self):
        n, rng = self.n, self.rng
        return self.pick(rng.integers(12, size=n), rng.zipf(1.5, n), np.arange(n) // 2)

    def check(self, vcov, meat):
        bread, scale = self.dense.bread, self.dense.se()
        error = self.fit.with_vcov(vcov).raw_cov - bread @ meat @ bread
        assert np.abs(error / scale / scale[:, None]).max() < 1e-7


@pytest.fixture(params=range(24))
def case(request, monkeypatch):
    case = Case(request.param)
    for name, limit in LOW_LIMITS.items():
        if case.pick(False, True):
            monkeypatch.setattr(f"fastsandwich.covariance.{name}", limit)
    return case


def test_clusters(case):
    ways = [case.labels() for _ in range(case.pick(1, 2, 3))]
    case.check(fs.Cluster(*ways, kind="CR0"), multiway_meat(case.dense, ways))
    found, dense = case.fit.with_vcov(fs.Cluster(ways[0], kind="CR2")), Reduced(case.dense, ways[0])
    dependence.assert_same_matrix(found.raw_cov, dense.cov, 1e-7)
    assert_allclose(found.df[-1], dense.df(np.eye(case.dense.k)[-1]), rtol=1e-6)


def test_time_and_space(case):
    n, rng, rows, scores = case.n, case.rng, case.dense.rows, case.dense.scores
    lat, lon = rng.uniform(case.pick(-90, 85), 90, n), rng.uniform(0, 360, n)
    distances = dependence.distances(lat[rows], lon[rows])
    cutoff = 1.001 * np.quantile(distances, case.pick(0.1, 0.7))
    weights = np.maximum(1 - distances / cutoff, 0)
    case.check(fs.Conley(lat, lon, cutoff, "bartlett"), dependence.pair_meat(scores, weights))
    if len(set(rows)) < len(rows):  # copies of a row cannot share a time
        return
    time = rng.choice(n * case.pick(1, 2, 10_000), n, replace=False)
    kernel = case.pick("bartlett", "parzen", "quadratic_spectral", "tukey_hanning", "truncated")
    bandwidth = case.pick(0.5, 7.5, 0.3 * np.ptp(time))
    weights = dependence.lag_weights(time[rows], kernel, bandwidth)
    case.check(fs.HAC(kernel, None, bandwidth, time=time), dependence.pair_meat(scores, weights))
    unit, time = np.divmod(rng.choice(case.pick(n, 2 * n), n, replace=False), case.pick(8, 25))
    weights = dependence.lag_weights(time[rows], "bartlett", 3) * (unit[rows] == unit[rows, None])
    case.check(fs.PanelHAC(unit, time, 2), dependence.pair_meat(scores, weights))
    meat = dependence.panel_corrected(case.dense.X, case.dense.u, unit[rows], time[rows])
    case.check(fs.PanelCorrected(unit, time), meat)
