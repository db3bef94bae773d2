import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from support import DenseFit, T, load, reference
from support.cases import MODELS, simulate
from support.dependence import assert_same_matrix, kernel_weights, lag_weights, pair_meat

import fastsandwich as fs

PEERS = reference("dependence")["hac"]
KERNELS = ["bartlett", "parzen", "quadratic_spectral", "tukey_hanning", "truncated"]
MACRO = load("macro")
X, Y = MACRO[["unemp", "tbilrate"]].to_numpy(), MACRO.infl.to_numpy()


def persistent(n, k, seed=0):
    noise = np.random.default_rng(seed).standard_normal((n, k))
    return signal.lfilter([1], [1, -0.6], noise, axis=0)


@pytest.mark.parametrize("case", PEERS)
def test_matches_sandwich(case):
    model, kernel, rule, prewhite = case.split()
    order = np.random.default_rng(0).permutation(len(Y))
    vcov = fs.HAC(kernel, None, 4.5 if rule == "fixed" else rule, prewhite == "TRUE", time=order)
    design = X[order, :0] if model == "mean" else X[order]
    y, family = (Y > 4, "binomial") if model == "logit" else (Y, "gaussian")
    fit = fs.fit(design, y[order], family=family, vcov=vcov)
    assert_allclose(fit.bandwidth, PEERS[case]["bandwidth"], rtol=1e-9)
    assert_same_matrix(fit.raw_cov, PEERS[case]["cov"])


def test_matches_statsmodels():
    import statsmodels.api as sm

    options = {"maxlags": 6, "use_correction": True}
    peer = sm.OLS(Y, sm.add_constant(X)).fit(cov_type="HAC", cov_kwds=options)
    assert_same_matrix(fs.fit(X, Y, vcov=fs.HAC(lags=6)).cov, peer.cov_params())


@pytest.mark.parametrize(
    ("time", "errors"), [(T.i, (0.4085945, 0.0855861)), (T.i + 10 * T.g, (0.3846368, 0.0929920))]
)
def test_gaps_are_real_lags(time, errors):
    order = np.random.default_rng(1).permutation(24)
    fit = fs.fit(T.X[order], T.y[order]).with_vcov(fs.HAC(lags=2, time=time[order]), adjust=1)
    assert_allclose(fit.se, errors, atol=1e-7)


@pytest.mark.parametrize("kernel", ["bartlett", "parzen", "tukey_hanning", "truncated"])
def test_no_lags_is_hc1(kernel):
    assert_allclose(fs.fit(X, Y, vcov=fs.HAC(kernel, lags=0)).cov, fs.fit(X, Y).cov)


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_every_family_with_dropped_rows(family, link):
    x, y = simulate(400, 3, family, link)
    weights = np.arange(400) % 5 / 2
    options = {"family": family, "link": link}
    dense = DenseFit(x, y, weights=weights * (np.arange(400) % 11 > 0), **options)
    x[::11, 1] = np.nan
    fit = fs.fit(x, y, weights=weights, missing="drop", vcov=fs.HAC(lags=5), **options)
    meat = pair_meat(dense.scores, lag_weights(dense.rows, "bartlett", 6))
    assert_same_matrix(fit.cov, dense.bread @ meat @ dense.bread, 1e-8)


def test_separated_rows_leave_gaps():
    design, y = np.column_stack([T.x, T.g == 2]), T.c * (T.g != 2)
    with pytest.warns(fs.EstimabilityWarning):
        fit = fs.fit(design, y, family="poisson", vcov=fs.HAC(lags=3))
    kept = T.g != 2
    rest = fs.fit(T.X[kept], y[kept], family="poisson", vcov=fs.HAC(lags=3, time=T.i[kept]))
    assert_allclose(fit.se[:2], rest.se, rtol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("spread", "bandwidth", "k"),
    [(1, 3.5, 1), (1, 200, 9), (3, 7, 17), (4, 2200, 3), (500, 2e4, 2), (10**12, 5e13, 2)],
)
def test_any_spacing_and_bandwidth(kernel, spread, bandwidth, k):
    rng = np.random.default_rng(k)
    scores, time = persistent(700, k), rng.choice(700 * spread, 700, replace=False) - 50
    meat = fs.meat(scores, fs.HAC(kernel, bandwidth=bandwidth, time=time))
    assert_same_matrix(meat, pair_meat(scores, lag_weights(time, kernel, bandwidth)), 1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [9.5, 300, 30_000])
@pytest.mark.parametrize("gaps", [False, True])
def test_long_series_on_several_threads(kernel, bandwidth, gaps):
    scores = persistent(60_000, 3)
    used = np.random.default_rng(2).random(len(scores)) > 0.2 * gaps
    used[25_000:29_990] = not gaps
    scores[~used] = 0
    n, lags = used.sum(), np.arange(-59_999, 60_000)
    weights = kernel_weights(lags / bandwidth, kernel)
    expected = scores.T @ signal.fftconvolve(scores, weights[:, None], "same", axes=0) * n / (n - 3)
    vcov = fs.HAC(kernel, bandwidth=bandwidth, time=np.flatnonzero(used))
    for threads in (1, 3):
        assert_same_matrix(fs.meat(scores[used], vcov, threads=threads), expected)


def test_workers_start_inside_a_run_of_dropped_rows():
    data = persistent(60_000, 3)
    weights = np.abs(np.arange(60_000) - 30_000) > 700
    for vcov in (fs.HAC(lags=2000), fs.HAC("parzen", lags=900), fs.HAC()):
        fit = fs.fit(data[:, 1:], data[:, 0], weights=weights, vcov=vcov, threads=4)
        vcov = fs.HAC(vcov.kernel, vcov.lags, time=np.flatnonzero(weights))
        rest = fs.fit(data[weights, 1:], data[weights, 0], vcov=vcov, threads=1)
        assert_same_matrix(fit.cov, rest.cov)


def test_prewhitening_fills_gaps_with_zeros():
    scores = persistent(300, 2)
    used = np.arange(300) % 10 < 7
    used[-1] = True
    filled = scores * used[:, None]
    meat = fs.meat(scores[used], fs.HAC(lags=4, prewhite=True, time=np.flatnonzero(used)))
    A = np.linalg.lstsq(filled[:-1], filled[1:], rcond=None)[0]
    residuals = (filled[1:] - filled[:-1] @ A) @ np.linalg.inv(np.eye(2) - A)
    expected = residuals.T @ lag_weights(np.arange(299), "bartlett", 5) @ residuals
    assert_same_matrix(meat, expected * used.sum() / (used.sum() - 2))


@pytest.mark.parametrize(("family", "y"), [("gaussian", Y), ("binomial", Y > 4)])
def test_auto_bandwidth_is_andrews_on_standardised_scores(family, y):
    scores = DenseFit(X - X.mean(axis=0), y, family=family).scores[:, 1:]
    expected = fs.meat(scores / scores.std(axis=0), fs.HAC(bandwidth="andrews"))
    bandwidth = fs.fit(X, y, family=family, vcov=fs.HAC()).bandwidth
    assert_allclose(fs.meat(scores / scores.std(axis=0), fs.HAC(bandwidth=bandwidth)), expected)
    assert_allclose(fs.meat(scores, fs.HAC()), fs.meat(scores, fs.HAC(bandwidth=bandwidth)))


@pytest.mark.parametrize("prewhite", [False, True])
def test_auto_bandwidth_has_no_units(prewhite):
    vcov = fs.HAC(prewhite=prewhite)
    fit, moved = fs.fit(X, Y, vcov=vcov), fs.fit(X * (1e6, 1e-3) + (1.7e9, 0), 7 * Y, vcov=vcov)
    assert_allclose(moved.bandwidth, fit.bandwidth, rtol=1e-9)
    assert_allclose(moved.se[1:] * (1e6, 1e-3), 7 * fit.se[1:], rtol=1e-9)


@pytest.mark.parametrize("rule", ["auto", "andrews", "newey_west"])
def test_a_constant_column_counts_as_the_intercept(rule):
    vcov = fs.HAC("parzen", bandwidth=rule)
    own = fs.fit(np.column_stack([X, np.ones(len(X))]), Y, intercept=False, vcov=vcov)
    assert_allclose(own.bandwidth, fs.fit(X, Y, vcov=vcov).bandwidth, rtol=1e-9)


def test_rules_see_the_callers_columns_when_they_are_nearly_collinear():
    design = np.column_stack([X[:, 0], X[:, 0] + 1e-3 * X[:, 1]])
    scores = DenseFit(design, Y).scores[:, 1:]
    bandwidth = fs.fit(design, Y, vcov=fs.HAC(bandwidth="andrews")).bandwidth
    expected = fs.meat(scores, fs.HAC(bandwidth="andrews"))
    assert_allclose(fs.meat(scores, fs.HAC(bandwidth=bandwidth)), expected, rtol=1e-8)


@pytest.mark.parametrize("prewhite", [False, True])
def test_a_dummy_for_one_period_has_no_error(prewhite):
    design = np.column_stack([X, np.arange(len(X)) == 50])
    with pytest.warns(fs.EstimabilityWarning, match="x2"):
        fit = fs.fit(design, Y, vcov=fs.HAC(lags=3, prewhite=prewhite))
    kept = design[:, 2] == 0
    rest = fs.fit(X, Y, weights=kept, vcov=fs.HAC(lags=3, prewhite=prewhite))
    assert np.isnan(fit.se[3])
    assert_allclose(fit.se[:3] / fit.factor**0.5, rest.se / rest.factor**0.5, rtol=1e-8)


@pytest.mark.parametrize("prewhite", [False, True])
def test_rules_count_in_the_spacing_of_the_times(prewhite):
    fit = fs.fit(X, Y, vcov=fs.HAC(prewhite=prewhite))
    in_seconds = fit.with_vcov(fs.HAC(prewhite=prewhite, time=86_400 * np.arange(len(Y)) + 7))
    assert_allclose(in_seconds.cov, fit.cov)
    assert_allclose(in_seconds.bandwidth, 86_400 * fit.bandwidth)


def test_a_repeated_time_counts_only_in_rows_in_use():
    time, weights = np.where(T.i == 5, 4, T.i), T.i != 5
    fit = fs.fit(T.X, T.y, weights=weights, vcov=fs.HAC(lags=2, time=time))
    assert_allclose(fit.se, fit.with_vcov(fs.HAC(lags=2)).se)
    with pytest.raises(fs.InputError, match="rows 4 and 5 have the same time"):
        fs.fit(T.X, T.y, vcov=fs.HAC(lags=2, time=time))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gauss"}, "quadratic_spectral"),
        ({"lags": -1}, "whole number"),
        ({"lags": 1.5}, "whole number"),
        ({"lags": 2, "bandwidth": 3}, "not both"),
        ({"bandwidth": 0}, "positive"),
        ({"bandwidth": np.nan}, "positive"),
        ({"bandwidth": "best"}, "andrews"),
        ({"kernel": "truncated", "bandwidth": "newey_west"}, "has no 'newey_west'"),
        ({"prewhite": 2}, "True or False"),
        ({"kernel": "truncated", "lags": 23}, "one cluster"),
        ({"time": T.i[1:]}, "23 rows"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fit(T.X, T.y, vcov=fs.HAC(**options))


def test_what_has_no_meaning_or_is_out_of_reach_is_refused():
    with pytest.raises(fs.InputError, match="freq_weights"):
        fs.fit(T.X, T.y, freq_weights=T.w, vcov=fs.HAC(lags=1))
    with pytest.raises(fs.InputError, match="too few rows"):
        fs.meat([1.0, -2.0, 1.0], fs.HAC())
    with pytest.raises(fs.InputError, match="unit root"):
        fs.meat(np.ones(9), fs.HAC(lags=1, prewhite=True))
    time = np.arange(10**5) ** 2
    with pytest.raises(fs.InputError, match="longer periods"):
        fs.meat(np.ones(10**5), fs.HAC("quadratic_spectral", lags=5, time=time))


@pytest.mark.parametrize("kernel", ["bartlett", "quadratic_spectral"])
def test_a_trend_cannot_drive_the_default_errors_to_zero(kernel):
    y = np.arange(100) + np.random.default_rng(0).standard_normal(100) / 10
    with pytest.warns(fs.FastSandwichWarning, match="longer than the series"):
        fit = fs.fit(np.empty((100, 0)), y, vcov=fs.HAC(kernel))
    assert fit.bandwidth == 100
    assert fit.se > 3 * fit.model_se
