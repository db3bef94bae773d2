"""Small random designs full of collinearity, separation and rare levels."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from support.degenerate import existing_estimates

import fastsandwich as fs

MODELS = [("gaussian", "identity"), ("poisson", "log")]
MODELS += [("binomial", link) for link in ("logit", "probit", "cloglog")]


def draw(seed):
    rng = np.random.default_rng(seed)
    family, link = MODELS[seed % len(MODELS)]
    n = rng.integers(15, 70)
    clusters = rng.integers(rng.integers(3, 15), size=n)
    columns = [rng.standard_normal(n)]
    for _ in range(rng.integers(1, 6)):
        a, b = rng.integers(len(columns), size=2)
        choices = [
            rng.standard_normal(n),
            rng.integers(-2, 3, n),
            rng.random(n) < rng.choice([0.05, 0.15, 0.5, 0.9]),
            rng.random(n) < 0.1,
            np.arange(n) == rng.integers(n),
            clusters == clusters[rng.integers(n)],
            columns[a] - 2 * columns[b] + rng.integers(2),
            columns[a] * (rng.random(n) < 0.15),
        ]
        columns.append(choices[rng.integers(len(choices))].astype(float))
    X = np.column_stack(columns)
    eta = np.clip(
        X @ rng.standard_normal(len(columns)) * rng.choice([0.2, 1]) - rng.random(), -5, 4
    )
    y = {
        "gaussian": eta + rng.standard_normal(n),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.logistic(size=n) < eta,
    }[family].astype(float)
    return X, y, family, link, str(rng.choice(["model", "HC1", "HC3", "CR1"])), clusters


def check(X, y, family, link, vcov, clusters):
    expected = existing_estimates(np.c_[np.ones(len(y)), X], y, family, link, vcov, clusters)
    options = {"family": family, "link": link}
    options["vcov"] = fs.Cluster(clusters) if vcov == "CR1" else vcov
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fs.FastSandwichWarning)
        try:
            fit = fs.fit(X, y, **options)
        except fs.InputError:
            assert expected is None or np.isnan(expected[2]).all()
            return
    assert expected is not None
    rows, params, se = expected
    assert_array_equal(fit.rows, rows)
    assert_allclose(fit.params, params, rtol=1e-7, atol=1e-8)
    assert_allclose(fit.se, se, rtol=1e-6, atol=1e-7)
    text = " ".join(str(warning.message) for warning in caught)
    assert all(name in text for name in np.array(fit.names)[np.isnan(se)])
    assert np.isnan(se).any() or not caught


@pytest.mark.parametrize("seed", range(200))
def test_exactly_the_estimates_that_exist_are_reported(seed):
    check(*draw(seed))


@pytest.mark.filterwarnings("ignore::fastsandwich.errors.EstimabilityWarning")
@pytest.mark.parametrize("seed", range(40))
def test_separation_that_a_subsample_start_would_hide(seed):
    """In sorted rows a sample misses whole cells, and puts them far out in a tail."""
    rng = np.random.default_rng(seed)
    n, copies, link = 100, 300, ["logit", "cloglog"][seed % 2]
    factors = [rng.choice(8, n, p=rng.dirichlet(np.ones(8))) for _ in range(2)]
    X = np.column_stack([levels[:, None] == np.arange(1, 8) for levels in factors]).astype(float)
    y = (rng.logistic(size=n) < X @ rng.standard_normal(14)).astype(float)
    rows, params, _ = existing_estimates(np.c_[np.ones(n), X], y, "binomial", link, "model", y)
    fit = fs.fit(np.repeat(X, copies, axis=0), np.repeat(y, copies), family="binomial", link=link)
    assert fit.nobs == copies * len(rows)
    assert_allclose(fit.params, params, rtol=1e-7, atol=1e-8)


@pytest.mark.filterwarnings("ignore::fastsandwich.errors.EstimabilityWarning")
@pytest.mark.parametrize("seed", [104, 119, 314])
def test_a_step_does_not_leave_a_rare_level_stranded_in_a_tail(seed):
    X, y, family, link, *_ = draw(seed)
    offset = 3 * np.random.default_rng(seed).standard_normal(2 * len(y))[len(y) :] + 5
    rows, params, _ = existing_estimates(np.c_[np.ones(len(y)), X], y, family, link, "model", y)
    fit = fs.fit(X, y, family=family, link=link, offset=offset, vcov="model")
    assert_array_equal(fit.rows, rows)
    assert_array_equal(np.isnan(fit.params), np.isnan(params))
    assert_allclose(np.nan_to_num(fit.scores().sum(axis=0) * fit.se), 0, atol=1e-7)


def test_a_lone_row_is_found_when_residuals_are_near_the_rounding_of_y():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(100), np.arange(100) == 7])
    for _ in range(10):
        with pytest.warns(fs.FastSandwichWarning, match="x1"):
            fit = fs.fit(X, 1e9 + X[:, 0] + 1e-3 * rng.standard_normal(100))
        assert_array_equal(np.isnan(fit.se), [False, False, True])


@pytest.mark.filterwarnings("ignore::fastsandwich.errors.EstimabilityWarning")
@pytest.mark.parametrize("vcov", ["HC1", fs.Cluster(np.arange(60) // 4)], ids=["row", "cluster"])
def test_a_lone_unit_is_found_wherever_the_last_step_lands(vcov):
    rng = np.random.default_rng(0)
    for _ in range(300):
        X = np.column_stack([rng.standard_normal(60), np.arange(60) == rng.integers(60)])
        fit = fs.fit(X, 1 + rng.poisson(2, 60), family="poisson", vcov=vcov)
        assert_array_equal(np.isnan(fit.se), [False, False, True])


@pytest.mark.parametrize("seed", [11, 17, 23, 28, 29])
def test_repeated_separation_blanks_only_what_the_kept_rows_do_not_identify(seed):
    rng, n = np.random.default_rng(seed), (40, 80, 200)[seed % 3]
    a, b, x = rng.integers(n // 5, size=n), rng.integers(n // 6, size=n), rng.normal(size=n)
    X = np.column_stack([x, a[:, None] == np.unique(a)[1:], b[:, None] == np.unique(b)[1:]])
    eta, link = x - 2 + rng.normal(size=n)[a], ("logit", "probit", "cloglog", "log")[seed % 4]
    y = rng.poisson(np.exp(eta)) if link == "log" else rng.logistic(eta) > 0
    with pytest.warns(fs.EstimabilityWarning, match="Separation"):
        family = "poisson" if link == "log" else "binomial"
        fit = fs.fit(X, y, family=family, link=link, vcov="model")
    null = null_space(np.column_stack([np.ones(n), X])[fit.rows])
    assert (np.isnan(fit.params) == (np.abs(null).sum(axis=1) > 1e-8)).all()
