import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import DenseFit, T
from support.cases import MODELS, simulate
from support.dependence import Recorded, assert_same_matrix, jackknife

import fastsandwich as fs
from fastsandwich.covariance.refitting import Refitter


@pytest.mark.parametrize(
    ("y", "options", "errors"),
    [
        (T.y, {}, (0.5055588, 0.1111392)),
        (T.b, {"family": "binomial"}, (0.779164, 0.1165605)),
        (T.c, {"family": "poisson", "offset": np.log(10 * T.w)}, (0.1703475, 0.0717493)),
    ],
)
def test_known_jackknives(y, options, errors):
    fit = fs.fit(T.X, y, vcov=fs.Jackknife(T.g), **options)
    assert_allclose(fit.se, errors, atol=5e-7)
    assert (fit.estimator, fit.clusters, fit.df[0], fit.factor) == ("Jackknife", (6,), 5, 5 / 6)


@pytest.mark.parametrize(("family", "link"), MODELS)
@pytest.mark.parametrize("clustered", [False, True])
def test_refits_keep_family_weights_and_offset(family, link, clustered):
    x, y = simulate(45, 2, family, link, seed=3)
    i = np.arange(45)
    labels, copies = (i * 5 % 9 if clustered else None), 1 + i % 2
    options = {
        "family": family,
        "link": link,
        "weights": (i % 9 > 0) * (2 + i % 3),
        "offset": i / 99,
    }

    def refit(frequencies):
        return DenseFit(x, y, freq_weights=frequencies, **options).params

    fit, drawn = fs.fit(x, y, freq_weights=copies, **options), []
    boot = fit.with_vcov(Recorded(labels, 12, 1, drawn))
    assert_same_matrix(boot.cov, np.cov([refit(f) for f in drawn], rowvar=False), 1e-8)
    used = np.repeat(i, copies * (i % 9 > 0))
    drops = [copies * (labels == g) for g in set(labels[used])] if clustered else np.eye(45)[used]
    changes = np.array([refit(copies - drop) for drop in drops]) - fit.params
    expected = changes.T @ changes * (len(drops) - 1) / len(drops)
    assert_same_matrix(fit.with_vcov(fs.Jackknife(labels)).cov, expected, 1e-8)


@pytest.mark.parametrize("family", ["negative_binomial", "multinomial"])
def test_families_with_several_predictors(family):
    x, y = simulate(400, 2, "poisson", "log")
    y, labels = np.minimum(y, 2) if family == "multinomial" else y, np.arange(400) % 8

    def refit(frequencies):
        return fs.fit(x, y, family=family, freq_weights=frequencies).params

    fit, drawn = fs.fit(x, y, family=family, vcov=fs.Jackknife(labels)), []
    assert_same_matrix(fit.cov, jackknife(refit, labels), 1e-7)
    boot = fit.with_vcov(Recorded(None, 10, 0, drawn))
    assert_same_matrix(boot.cov, np.cov([refit(f) for f in drawn], rowvar=False), 1e-7)


@pytest.mark.parametrize(
    ("distribution", "options"),
    [("normal", {}), ("gamma", {}), ("gamma", {"method": "moments"}), (stats.logistic, {})],
)
def test_distributions_are_resampled_in_their_own_parameters(distribution, options):
    x, labels = np.random.default_rng(0).gamma(3, size=60), np.arange(60) % 5

    def refit(kept):
        return fs.fit_distribution(x[kept], distribution, **options).params

    fit = fs.fit_distribution(x, distribution, vcov=fs.Jackknife(labels), **options)
    assert_same_matrix(fit.cov, jackknife(refit, labels), 1e-6)


def test_formulas_and_ill_conditioned_columns():
    import pandas as pd

    table = pd.DataFrame({"t": 2015 + T.x, "c": T.c, "g": T.g, "h": T.h % 2 == 0})
    for family in ("gaussian", "poisson"):
        for vcov in (fs.Jackknife("g"), fs.Bootstrap("g", 30, seed=2)):
            fit = fs.fit("c ~ h + t + I(t**2)", table, family=family, vcov=vcov)
            plain = fs.fit("c ~ h + t + I(t**2)", table.assign(t=T.x), family=family, vcov=vcov)
            assert_allclose(fit.se[[1, 3]], plain.se[[1, 3]], rtol=1e-7)


def test_large_least_squares_refits_in_place():
    x, y = simulate(40_000, 12)
    drawn, design = [], np.column_stack([np.ones(len(x)), x])
    fit = fs.fit(x, y, vcov=Recorded(None, 3, 0, drawn))
    refits = [np.linalg.solve(design.T * f @ design, design.T @ (f * y)) for f in drawn]
    assert_same_matrix(fit.cov, np.cov(refits, rowvar=False))


@pytest.mark.parametrize("copies", [None, 1 + T.i % 3])
def test_draws_are_multinomial(copies):
    drawn = []
    fit = fs.fit(T.X[:, :0], T.y, freq_weights=copies, vcov=Recorded(None, 20_000, 5, drawn))
    shares = np.ones(24) / 24 if copies is None else copies / 48
    assert (np.sum(drawn, axis=1) == fit.nobs).all()
    assert_allclose(np.mean(drawn, axis=0), fit.nobs * shares, rtol=0.03)
    expected = fit.nobs * (np.diag(shares) - np.outer(shares, shares))
    assert_same_matrix(np.cov(drawn, rowvar=False), expected, 0.05)
    assert_allclose(fit.se, fit.with_vcov("HC0").se, rtol=0.02)  # equal in the limit, for a mean


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_seed_fixes_the_answer(family):
    x, y = simulate(3000, 3, "poisson", "log")
    labels = np.arange(3000) * 7 % 40

    def cov(labels, seed, threads=2):
        vcov = fs.Bootstrap(labels, 50, seed)
        return fs.fit(x, y, family=family, vcov=vcov, threads=threads).cov

    for units in (None, labels):
        assert (cov(units, 1, 1) == cov(units, 1, 5)).all()
        assert (cov(units, np.random.default_rng(1)) == cov(units, 1)).all()
        assert not np.allclose(cov(units, 1), cov(units, 2), rtol=1e-3, atol=0)
    assert_allclose(cov((-labels).astype(str), 1), cov(labels, 1), rtol=1e-10)


def test_dropped_rows_and_columns_are_as_if_absent():
    x = np.column_stack([T.x, 2 * T.x + 1, T.i >= 20])
    x[3, 0], y, kept = np.nan, T.c * (T.i < 20), (T.i < 20) & (T.i != 3)
    for make in (fs.Jackknife, lambda labels: fs.Bootstrap(labels, 40, seed=0)):
        for labels, rest in ((None, None), (T.g, T.g[kept])):
            with pytest.warns(fs.EstimabilityWarning) as caught:
                fit = fs.fit(x, y, family="poisson", vcov=make(labels), missing="drop")
            assert len(caught) == 2
            alone = fs.fit(T.X[kept], y[kept], family="poisson", vcov=make(rest))
            assert_allclose(fit.se, [*alone.se, np.nan, np.nan], rtol=1e-8)


def test_failed_refits_are_counted_and_left_out():
    y, drawn, refits = (T.x > 0) != np.isin(T.i, (0, 5)), [], []
    with pytest.warns(fs.EstimabilityWarning, match="of 60 refits failed"):
        fit = fs.fit(T.X, y, family="binomial", vcov=Recorded(None, 60, 0, drawn))
    for f in drawn:
        ones, zeros = T.x[y & (f > 0)], T.x[~y & (f > 0)]
        if ones.min() < zeros.max():
            refits.append(DenseFit(T.X, y, family="binomial", freq_weights=f).params)
    assert fit.to_dict()["failed"] == 60 - len(refits) > 0
    assert_same_matrix(fit.cov, np.cov(refits, rowvar=False), 1e-7)
    assert "refits failed" in str(pickle.loads(pickle.dumps(fit)))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_rare_dummy_does_not_cost_the_others_their_draws(family):
    x, drawn = np.column_stack([T.x, T.i < 2]), []
    with pytest.warns(fs.EstimabilityWarning, match="x1: their standard errors come from"):
        fit = fs.fit(x, T.c + 1, family=family, vcov=Recorded(None, 50, 0, drawn))
    refits = [
        DenseFit(x, T.c + 1, family=family, freq_weights=f).params
        if f[:2].any()
        else [*DenseFit(T.X, T.c + 1, family=family, freq_weights=f).params, np.nan]
        for f in drawn
    ]
    assert_allclose(fit.se, np.nanstd(refits, axis=0, ddof=1), rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_cluster_dummies_have_no_errors_but_the_slope_has(family):
    def refit(kept):
        dummies = np.equal.outer(T.g[kept], np.unique(T.g[kept])[1:])
        return DenseFit(np.column_stack([T.x[kept], dummies]), T.c[kept], family=family).params[1:2]

    x = np.column_stack([T.x, np.equal.outer(T.g, np.arange(1, 6))])
    for vcov in (fs.Bootstrap(T.g, 30, seed=0), fs.Jackknife(T.g)):
        with pytest.warns(fs.EstimabilityWarning, match="alone identifies") as caught:
            fit = fs.fit(x, T.c, family=family, vcov=vcov)
        assert len(caught) == 1
        assert np.flatnonzero(np.isfinite(fit.se)).tolist() == [1]
    assert_allclose(fit.cov[1, 1], jackknife(refit, T.g)[0, 0], rtol=1e-8)


def test_a_coefficient_that_one_omission_separates_has_no_jackknife_error():
    x, y = np.column_stack([T.x, T.i < 2]), np.where(T.i < 2, T.i, T.b)
    with pytest.warns(fs.EstimabilityWarning, match="x1: their standard errors are NaN"):
        fit = fs.fit(x, y, family="binomial", vcov=fs.Jackknife())
    assert np.isnan(fit.se).tolist() == [False, False, True]


@pytest.mark.filterwarnings("ignore::fastsandwich.EstimabilityWarning")
@pytest.mark.parametrize("seed", range(4))
def test_negative_binomial_refits_cross_the_poisson_limit_both_ways(seed):
    rng, drawn = np.random.default_rng(seed), []
    x = rng.standard_normal(60)
    y = rng.poisson(np.exp(2 + x))
    fit = fs.fit(x, y, family="negative_binomial", vcov=Recorded(None, 40, 0, drawn))
    refits = [fs.fit(x, y, family="negative_binomial", freq_weights=f) for f in drawn]
    assert_same_matrix(fit.cov, np.cov([refit.params for refit in refits], rowvar=False), 1e-7)


@pytest.mark.filterwarnings("ignore::fastsandwich.EstimabilityWarning")
def test_a_separated_class_does_not_cost_the_others_their_draws():
    rng, drawn = np.random.default_rng(0), []
    x, y = np.column_stack([rng.standard_normal(150), np.arange(150) < 7]), np.arange(150) % 3
    fit = fs.fit(x, y, family="multinomial", vcov=Recorded(None, 60, 0, drawn))
    refits = [fs.fit(x, y, family="multinomial", freq_weights=f).params for f in drawn]
    assert np.isnan(refits).any()
    assert fit.to_dict()["failed"] == 0
    assert_allclose(fit.se, np.nanstd(refits, axis=0, ddof=1), rtol=1e-7)


@pytest.mark.filterwarnings("ignore::fastsandwich.EstimabilityWarning")
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_mixed_refit_that_loses_a_coefficient_serves_the_others(family):
    rng, groups, drawn = np.random.default_rng(1), np.arange(300) % 30, []
    x = np.column_stack([groups < 2, 5 + rng.standard_normal(300)])
    y = rng.poisson(np.exp(rng.standard_normal(30)[groups])) * (groups > 0)
    y = np.minimum(y, 1) if family == "binomial" else y
    fit = fs.fit_mixed(x, y, groups=groups, family=family, vcov=Recorded(None, 30, 0, drawn))
    refits = []
    for copies in drawn:
        rows = (np.repeat(np.arange(30), copies.astype(int))[:, None] + 30 * np.arange(10)).ravel()
        options = {"groups": np.arange(300) // 10, "family": family}
        refits.append(fs.fit_mixed(x[rows], y[rows], **options).params)
    assert np.isnan(refits).any()
    assert_allclose(fit.se, np.nanstd(refits, axis=0, ddof=1), rtol=1e-5)


def test_a_refit_without_the_reference_level_loses_every_contrast():
    x, y = np.equal.outer(np.minimum(T.i // 2, 1 + T.i % 2), [1, 2]), 4 + T.i % 3
    with pytest.warns(fs.EstimabilityWarning) as caught:
        fs.fit(x, y, family="negative_binomial", vcov=fs.Bootstrap(draws=40, seed=0))
    assert "no estimate exists for Intercept, x0, x1" in str(caught[-1].message)


def test_a_model_fitted_in_python_supplies_its_own_refit():
    scores = fs.fit(T.X[:, :0], T.y)._scores
    scores.refit = lambda f: np.array([np.average(T.y, weights=f) - T.y.mean()]) / (f[0] or np.nan)
    changes = Refitter("Jackknife", scores, None)([1.0 - np.eye(24)])
    assert changes.succeeded.tolist() == [False] + [True] * 23
    assert_allclose(changes.working[:, 0], (T.y.mean() - T.y[1:]) / 23)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fs.Bootstrap(draws=1), "draws"),
        (lambda: fs.Bootstrap(draws=9.5), "draws"),
        (lambda: fs.Bootstrap(seed=-1), "seed"),
        (lambda: fs.Bootstrap(seed="x"), "seed"),
        (lambda: fs.meat(T.X, fs.Bootstrap()), "needs to refit"),
        (lambda: fs.sandwich(T.X, 1, fs.Jackknife(T.g)), "needs to refit"),
        (lambda: fs.fit(T.X, T.y, vcov=fs.Bootstrap(T.g * 0)), "two clusters"),
        (lambda: fs.fit(T.X, T.y, vcov=fs.Jackknife(T.g * 0)), "two clusters"),
        (
            lambda: fs.fit(*simulate(400_000, 1), link="log", vcov=fs.Jackknife()),
            "past its limit",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fs.InputError, match=message):
        call()
