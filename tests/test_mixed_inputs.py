"""What `fit_mixed` shares with `fit`: labels, missing values, rank, separation and covariances."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support.mixed import simulate

import fastsandwich as fs
from fastsandwich.errors import EstimabilityWarning, SeparationError

X, y, OPTIONS = simulate([6] * 40, "poisson", sd=0.7)
GROUPS, OFFSET = OPTIONS["groups"], OPTIONS["offset"]


def fit(X=X, y=y, **more):
    return fs.fit_mixed(X, y, **{**OPTIONS, **more})


def fit_rows(keep, **more):
    return fit(X[keep], y[keep], groups=GROUPS[keep], offset=OFFSET[keep], **more)


def assert_same(result, expected, at=slice(None)):
    assert_allclose(result.params[at], expected.params, rtol=1e-7)
    assert_allclose(result.se[at], expected.se, rtol=1e-6)
    assert result.loglik == pytest.approx(expected.loglik)
    assert result.nobs == expected.nobs


def test_the_result():
    result = fit()
    assert type(result) is type(fs.fit(X, y))
    assert result.names == ["Intercept", "x0", "x1", "sd"] and result.nobs == 240
    assert np.isnan(result.pvalues[-1])
    assert result.conf_int()[-1].prod() == pytest.approx(result.params[-1] ** 2)
    assert result.factor == 40 / 39 and "G/(G-1)" in str(result)
    assert not result.boundary and result.validity is None
    assert np.isinf(result.with_vcov("model").df).all()
    copy = pickle.loads(pickle.dumps(result))
    assert_array_equal(copy.random_effects.mode, result.random_effects.mode)


def test_labels_of_any_type_and_rows_in_any_order():
    names = np.array([f"g{99 - g}" for g in GROUPS], dtype=object)
    result, expected = fit(groups=names), fit_rows(np.argsort(GROUPS))
    assert_same(result, expected)
    assert_same(fit(groups=GROUPS + 2**60), expected)
    assert list(result.random_effects.groups) == sorted(set(names))
    assert_allclose(result.random_effects.mode[::-1], expected.random_effects.mode, atol=1e-7)


def test_units_and_a_constant_of_the_callers():
    expected = fit()
    result = fit(X * [60, 1e-7] + [1.7e9, 0])
    assert_allclose(result.params[1:] * [60, 1e-7, 1], expected.params[1:], rtol=1e-6)
    assert_allclose(result.se[1:] * [60, 1e-7, 1], expected.se[1:], rtol=1e-6)
    assert_same(fit(np.column_stack([np.ones(240), X]), intercept=False), expected)


def test_trials_equal_their_rows():
    X, y, options = simulate([3] * 30, trials=4)
    trials = options.pop("trials")
    row = np.repeat(np.arange(90), trials)
    binary = np.concatenate([np.arange(m) < k for k, m in zip(y, trials, strict=True)])
    long = {**options, "groups": options["groups"][row], "offset": options["offset"][row]}
    counted, expanded = (
        fs.fit_mixed(X, y, trials=trials, **options),
        fs.fit_mixed(X[row], binary, **long),
    )
    assert_allclose(counted.params, expanded.params, rtol=1e-7)
    assert_allclose(counted.cov, expanded.cov, rtol=1e-5)


def test_missing_values_share_one_mask():
    holed, clusters = X.copy(), (GROUPS // 2).astype(float)
    holed[GROUPS == 3, 0] = np.nan
    groups = np.where(np.arange(240) == 7, np.nan, GROUPS)
    clusters[11] = np.nan
    with pytest.raises(fs.InputError, match="groups is missing"):
        fit(groups=groups)
    keep = ~np.isnan(holed[:, 0] + groups + clusters)
    result = fit(holed, groups=groups, vcov=fs.Cluster(clusters), missing="drop")
    assert_same(result, fit_rows(keep, vcov=fs.Cluster(clusters[keep])))
    assert_array_equal(result.rows, np.flatnonzero(keep))
    assert len(result.random_effects.groups) == 39


def test_coarser_clusters():
    result = fit()
    assert_allclose(result.with_vcov(fs.Cluster(GROUPS)).cov, result.cov)
    sums = result.scores().reshape(10, 4, -1).sum(axis=1)
    expected = result.bread @ sums.T @ sums @ result.bread * 10 / 9
    for clustered in (fit(vcov=fs.Cluster(GROUPS // 4)), result.with_vcov(fs.Cluster(GROUPS // 4))):
        assert_allclose(clustered.cov, expected)
        assert_array_equal(clustered.df, 9)
    with pytest.raises(fs.InputError, match="varies within group"):
        result.with_vcov(fs.Cluster(np.arange(240) % 7))


@pytest.mark.parametrize("groups", [GROUPS, np.argsort(np.argsort(fit().residuals())) % 6])
def test_predictions_are_for_a_random_intercept_of_zero(groups):
    result = fit(groups=groups)
    design = np.column_stack([np.ones(240), X])
    eta = design @ result.params[:-1] + OFFSET
    se = np.sqrt(np.einsum("ij,jk,ik->i", design, result.cov[:-1, :-1], design))
    half = stats.t.ppf(0.95, result.df[0]) * se
    expected = np.exp(np.column_stack([eta, eta - half, eta + half]))
    assert_allclose(result.predict(interval=0.9), expected)
    assert_allclose(result.predict(X, offset=OFFSET, interval=0.9), expected)
    assert_allclose(result.residuals(), y - np.exp(eta))


def test_collinearity():
    with pytest.warns(EstimabilityWarning, match="Collinear.*x2"):
        result = fit(np.column_stack([X, 2 * X[:, 0] + 1]))
    assert np.isnan(result.params[3]) and np.isnan(result.se[3])
    assert_same(result, fit(), [0, 1, 2, 4])
    assert_allclose(result.predict(), fit().predict(), rtol=1e-7)
    new = result.predict(np.array([[1, 0, 3], [1, 0, 4]]), offset=0)
    assert_allclose(new, [np.exp(result.params[:2].sum()), np.nan])


@pytest.mark.parametrize("method", ["exact", "laplace"])
def test_separation(method):
    dummy = (GROUPS < 3) | (np.arange(240) < 10)
    with pytest.warns(EstimabilityWarning, match="Separation.*x2"):
        result = fit(np.column_stack([X, dummy]), np.where(dummy, 0, y), method=method)
    assert np.isnan(result.params[3])
    assert_same(result, fit_rows(~dummy, method=method), [0, 1, 2, 4])
    with pytest.raises(SeparationError):
        fit(y=X[:, 0] > 0, family="binomial")


def test_a_coefficient_that_one_group_alone_identifies():
    with pytest.warns(EstimabilityWarning, match="alone identifies x2"):
        result = fit(np.column_stack([X, GROUPS[y.argmax()] == GROUPS]))
    assert_array_equal(np.isnan(result.se), [False, False, False, True, False])
    assert np.isfinite(result.params).all() and np.isfinite(result.model_se).all()


def test_too_few_groups_for_a_sandwich():
    with pytest.raises(fs.InputError, match='vcov="model"'):
        fit(groups=GROUPS % 4)
    result = fit(groups=GROUPS % 4, vcov="model")
    assert np.isfinite(result.se[:-1]).all()
    with pytest.raises(fs.InputError, match='vcov="model"'):
        result.with_vcov("HC1")


def test_a_standard_deviation_that_is_infinite():
    with pytest.raises(fs.InputError, match="only successes or only failures"):
        fit(y=GROUPS % 2, family="binomial")
    thresholds = np.random.default_rng(0).normal(size=40)[GROUPS]
    with pytest.raises(fs.ConvergenceError, match="keeps rising"):
        fit(y=X[:, 0] > thresholds, family="binomial")


def test_a_likelihood_that_rises_ever_more_slowly_is_named():
    groups = [0, 1, 2, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 7, 8, 9]
    x = np.array([202, -90, -25, 40, -38, 133, -89, -40, -73, 12, -167, -84, -12, -80, -169, -36])
    y = np.isin(np.arange(16), [1, 4, 8, 13, 14])
    with pytest.raises(fs.ConvergenceError, match="keeps rising"):
        fs.fit_mixed(x[:, None], y, groups=groups, family="binomial", vcov="model")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"family": "gaussian"}, "'binomial', 'poisson'"),
        ({"method": "agq"}, "exact"),
        ({"method": -1}, "whole number"),
        ({"method": True}, "whole number"),
        ({"trials": np.ones(240)}, "binomial"),
        ({"groups": GROUPS[1:]}, "239 rows"),
        ({"groups": np.zeros(240)}, "two groups"),
        ({"y": -y}, "y must"),
        ({"vcov": "HC3"}, "HC3"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(fs.InputError, match=cause):
        fit(**options)
