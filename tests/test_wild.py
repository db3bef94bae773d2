import pickle
import warnings
from itertools import product

import numpy as np
import pytest
from support import DenseFit, T
from support.cases import MODELS, simulate
from support.clusters import refitted_wild

import fastsandwich as fs

POINTS = {"rademacher": [-1, 1], "webb": [s * np.sqrt(v / 2) for s in (-1, 1) for v in (1, 2, 3)]}


@pytest.mark.parametrize("scale", [1, 7, 100, 1e-100, 1e100])
@pytest.mark.parametrize("x", [T.x, 1.7e9 + 60 * T.x])
def test_ties_count(scale, x):
    test = fs.fit(x, scale * T.y, vcov=fs.Cluster(T.g)).wild_test("x0")
    assert test.statistic == pytest.approx(4.3433775, abs=1e-7)
    assert (test.pvalue, test.draws, test.enumerated, test.df) == (2 / 64, 64, True, 5)


def test_ties_count_at_a_huge_t():
    for y in (T.y + 1e5 * T.x, T.y + 1e10):
        assert fs.fit(T.x, y, vcov=fs.Cluster(T.g)).wild_test("x0").pvalue == 2 / 64


@pytest.mark.parametrize(("weights", "G"), [("rademacher", 10), ("webb", 4)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("errors", [0, 0.7, 2])
def test_matches_real_refits(weights, G, weighted, errors):
    rng = np.random.default_rng(G)
    X, y = simulate(90, 4)
    codes, options = rng.integers(G + weighted, size=90), {}
    if weighted:
        options = {"weights": rng.random(90) * (codes != 2), "offset": rng.random(90)}
        options["freq_weights"] = rng.integers(1, 3, 90)
    dense, contrast = DenseFit(X, y, **options), np.array([0, 1, -2, 0, 0])
    se = np.sqrt(contrast @ dense.cov("CR1", codes) @ contrast)
    value = contrast @ dense.params - errors * se
    fit = fs.fit(X, y, vcov=fs.Cluster(codes), **options)
    test = fit.wild_test("x0 - 2*x1", value, weights=weights)
    assert test.statistic == pytest.approx(errors, abs=1e-9)
    patterns = np.array(list(product(POINTS[weights], repeat=G)))
    assert test.pvalue == (refitted_wild(dense, codes, contrast, value, patterns) if errors else 1)


def test_rows_are_the_units_without_clusters():
    x, y, copies = T.x[:7], T.y[:7], T.w[:7] % 2 + 1
    fit, dense = fs.fit(x, y, freq_weights=copies), DenseFit(x, y, freq_weights=copies)
    repeated = DenseFit(x[dense.rows], y[dense.rows])
    patterns = np.array(list(product([-1, 1], repeat=dense.n)))
    expected = refitted_wild(repeated, np.arange(dense.n), np.array([0, 1]), 0.3, patterns)
    test = fit.wild_test("x0", 0.3)
    assert test.pvalue == expected
    assert test.statistic == pytest.approx((fit.params[1] - 0.3) / fit.se[1])


@pytest.mark.parametrize(("family", "link"), MODELS[1:])
@pytest.mark.parametrize("errors", [1.5, -8])
def test_score_bootstrap_flips_the_restricted_scores(family, link, errors):
    X, y = simulate(300, 3, family, link)
    codes = np.arange(300) % 9
    fit = fs.fit(X, y, family=family, link=link, vcov=fs.Cluster(codes))
    value = fit.params[3] - errors * fit.model_se[3]
    null = DenseFit(X[:, :2], y, family=family, link=link, offset=value * X[:, 2])
    design = np.column_stack([null.X, X[:, 2]])
    inverse = np.linalg.inv(design.T * null.observed @ design)
    parts = np.bincount(codes, null.u * (design @ inverse[3] / inverse[3, 3]))
    draws = np.array(list(product([-1, 1], repeat=9))) @ parts
    test = fit.wild_test("x2", value)
    assert test.statistic == pytest.approx(parts.sum() / np.linalg.norm(parts), rel=1e-6)
    assert test.pvalue == np.mean(np.abs(draws) >= abs(parts.sum()) * (1 - 1e-9))


@pytest.mark.parametrize(("weights", "G"), [("rademacher", 17), ("webb", 7)])
def test_random_draws_approach_the_enumeration(weights, G):
    X, y = simulate(200, 2)
    fit = fs.fit(X, y, vcov=fs.Cluster(np.arange(200) % G))
    options = {"name": "x0", "value": fit.params[1] + fit.se[1], "weights": weights}
    exact, drawn = (
        fit.wild_test(**options, draws=10**6),
        fit.wild_test(**options, draws=40_000, seed=1),
    )
    assert (exact.enumerated, drawn.enumerated, drawn.draws) == (True, False, 40_000)
    assert drawn.pvalue == pytest.approx(exact.pvalue, abs=0.01)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_many_clusters_give_the_t_test_on_any_threads(family):
    X, y = simulate(30_000, 3, "poisson", "log")
    vcov, found = fs.Cluster(np.arange(30_000) % 2501), set()
    for threads in (1, 3):
        fit = fs.fit(X, y, family=family, vcov=vcov, threads=threads)
        value = fit.params[1] + fit.se[1]
        found.add(fit.wild_test("x0", value, seed=5).pvalue)
    (pvalue,) = found
    assert pvalue == pytest.approx(fit.wald("x0", value).pvalue, abs=0.02)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("G", [9, 40])
def test_the_interval_ends_where_the_test_starts_to_reject(family, G):
    X, y = simulate(400, 2, "poisson", "log")
    fit = fs.fit(X, y, family=family, vcov=fs.Cluster(np.arange(400) % G))
    test = fit.wild_test("2*x0", 0.1, 999, seed=1, interval=0.9)
    assert test.pvalue == fit.wild_test("2*x0", 0.1, 999, seed=1).pvalue
    for bound, outwards in zip(test.interval, fit.se[1] * np.array([-1e-4, 1e-4]), strict=True):
        inside, outside = (
            fit.wild_test("2*x0", bound + s * outwards, 999, seed=1) for s in (-1, 1)
        )
        assert outside.pvalue <= 0.1 < inside.pvalue


def test_too_few_patterns_reject_nothing():
    fit = fs.fit(T.X, T.y, vcov=fs.Cluster(T.h))
    assert fit.wild_test("x0", interval=0.95).interval == (-np.inf, np.inf)


def test_one_treated_cluster_cannot_be_tested():
    with pytest.warns(fs.EstimabilityWarning):
        fit = fs.fit(np.column_stack([T.x, T.g == 0]), T.y, vcov=fs.Cluster(T.g))
    with pytest.warns(fs.EstimabilityWarning, match="x1"):
        assert np.isnan(fit.wild_test("x1").pvalue)
    assert fit.wild_test("x0").statistic == pytest.approx(fit.statistics[1])


def test_bad_input_is_named():
    fit = fs.fit(T.X, T.y, vcov=fs.Cluster(T.g))
    for result, options, message in [
        (fit, {"name": "x1"}, "no coefficient"),
        (fit, {"name": "x0, Intercept"}, "one restriction"),
        (fit, {"weights": "mammen"}, "'rademacher', 'webb'"),
        (fit, {"draws": 0}, "draws"),
        (fit, {"value": np.nan}, "finite"),
        (fit, {"seed": -1}, "seed"),
        (fit, {"interval": 95}, "level"),
        (fs.fit(T.X, T.y, freq_weights=T.w * 10**9), {}, "repeated rows"),
        (fit.with_vcov("model"), {}, "cluster or row"),
        (fit.with_vcov(fs.Cluster(T.g, T.i // 2)), {}, "multiway"),
        (pickle.loads(pickle.dumps(fit)), {}, "pickled"),
        (fs.fit_distribution(T.y, "normal"), {"name": "mean"}, "regression"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            result.wild_test(**{"name": "x0", **options})


@pytest.mark.parametrize("absorbed", ["firm", "year", "firm year", "firm region year", "year site"])
@pytest.mark.parametrize("weighted", [False, True])
def test_absorbed_effects_are_refitted_like_dummies(absorbed, weighted):
    rng = np.random.default_rng(0)
    X, y = simulate(300, 2)
    firm = rng.integers(30, size=300)
    factors = {"firm": firm, "region": firm % 10}
    factors |= {"year": rng.integers(6, size=300), "site": rng.integers(14, size=300)}
    factors = [factors[name] for name in absorbed.split()]
    dummies = np.column_stack([X, *(f[:, None] == np.unique(f)[1:] for f in factors)])
    options = {"vcov": fs.Cluster(firm % 10)}
    if weighted:
        options |= {"weights": rng.random(300), "freq_weights": rng.integers(3, size=300)}
    fit = fs.fit(X, y, absorb=factors, **options)
    with warnings.catch_warnings(action="ignore", category=fs.EstimabilityWarning):
        expected = fs.fit(dummies, y, **options)
    for value in fit.params[0] + fit.se[0] * np.array([0.5, 1, 2]):
        assert fit.wild_test("x0", value).pvalue == expected.wild_test("x0", value).pvalue


def test_absorbed_effects_with_rows_as_the_units():
    x, y, h, copies = T.x[:9], T.y[:9], T.h[:9] % 3, 1 + (T.i[:9] < 2)
    fit = fs.fit(x, y, absorb=h, freq_weights=copies)
    expected = fs.fit(np.column_stack([x, h == 1, h == 2]), y, freq_weights=copies)
    assert fit.wild_test("x0", 0.3).pvalue == expected.wild_test("x0", 0.3).pvalue
    with pytest.raises(fs.InputError, match="dummies"):
        fs.fit(T.x, T.c, family="poisson", absorb=T.h).wild_test("x0")


@pytest.mark.parametrize("family", ["negative_binomial", "multinomial", fs.Tweedie(1.5)])
def test_other_families_agree_with_their_wald_test(family):
    X, y = simulate(8000, 2, "poisson", "log")
    y = y.clip(max=2) if family == "multinomial" else y
    fit = fs.fit(X, y, family=family, vcov=fs.Cluster(np.arange(8000) % 400))
    name, value = fit.names[-1], fit.params[-1] - 1.2 * fit.se[-1]
    test = fit.wild_test(name, value, seed=0)
    assert test.statistic == pytest.approx(1.2, abs=0.03)
    assert test.pvalue == pytest.approx(fit.wald(name, value).pvalue, abs=0.02)


@pytest.mark.parametrize(("family", "link"), MODELS[2:])
def test_a_distant_value_is_rejected(family, link):
    X, y = simulate(300, 3, family, link)
    fit = fs.fit(X, y, family=family, link=link, vcov=fs.Cluster(np.arange(300) % 12))
    assert fit.wild_test("x1", 5).pvalue == 2 / 2**12
