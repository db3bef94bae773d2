"""The solver reaches the maximum that high precision confirms, and in few passes."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from support import DenseFit

import fastsandwich as fs
from fastsandwich.families import resolve
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status

pytestmark = pytest.mark.filterwarnings("ignore::fastsandwich.errors.EstimabilityWarning")


def passes(X, y, family, link=None, **vectors):
    rows = Rows(X, {"y": y, **vectors}, len(y))
    newton = Newton(Model(rows, resolve(family, link).kernel(), True), 1)
    assert newton() == Status.CONVERGED
    return newton.passes


def precisely(X, y, w, power, link, params):
    """The nearest root of the quasi-score, and its HC0 errors, to 40 digits."""
    rows = [mp.matrix([1, *row]) for row in X.tolist()]
    params, k = mp.matrix(params.tolist()), X.shape[1] + 1
    exponent = {"log": None, "identity": 1, "inverse": -1}[link]

    def slope(eta, y):
        mean = eta**exponent if exponent else mp.exp(eta)
        return (y - mean) / mean**power * mean * (exponent / eta if exponent else 1)

    for _ in range(3):
        score, information, meat = mp.zeros(k, 1), mp.zeros(k), mp.zeros(k)
        for row, value, weight in zip(rows, y.tolist(), w.tolist(), strict=True):
            eta, outer = (row.T * params)[0], row * row.T
            u, shifted = weight * slope(eta, value), weight * slope(eta + mp.mpf(1e-25), value)
            score += u * row
            information += (u - shifted) / mp.mpf(1e-25) * outer
            meat += u * u * outer
        mp.cholesky(information)  # raises unless this is a maximum
        bread = information**-1
        params += bread * score
    cov = bread * meat * bread
    return np.array([(params[j], mp.sqrt(cov[j, j])) for j in range(k)], float).T


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("family", "link", "power"),
    [
        ("gaussian", "log", 0),
        (fs.Tweedie(1.5), "log", 1.5),
        ("gamma", "inverse", 2),
        ("gamma", "identity", 2),
        ("inverse_gaussian", "log", 3),
    ],
    ids=str,
)
def test_wild_data_against_high_precision(family, link, power, seed):
    rng = np.random.default_rng(seed)
    X, w = rng.standard_normal((40, 2)), np.exp(2 * rng.standard_normal(40))
    y = np.exp(X[:, 0] + 2 * rng.standard_normal(40))
    fit = fs.fit(X, y, family=family, link=link, weights=w, vcov="HC0")
    with mp.workdps(50):
        params, se = precisely(X, y, w, power, link, fit.params)
    assert_allclose(fit.params, params, rtol=1e-9)
    assert_allclose(np.sqrt(fit.raw_cov.diagonal()), se, rtol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_an_outlier_does_not_hold_the_fit_at_a_lower_maximum(seed):
    """Fitting the far row pins the slope near zero. Giving it up fits the others far better."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(100)
    y = np.exp(1 - x / 2) + 0.3 * rng.standard_normal(100)
    x[0], y[0] = 1000, 4
    fit, rest = fs.fit(x, y, link="log"), DenseFit(x[1:], y[1:], link="log")
    assert_allclose(fit.params, rest.params, rtol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_the_highest_maximum_of_a_gamma_line(seed):
    """With mean b(1 + t x), b has a closed form, so a fine grid in t finds every maximum."""
    rng = np.random.default_rng(seed)
    x = np.r_[-1, 1, rng.uniform(-1, 1, 28)]
    y = rng.gamma(1, size=30) * np.r_[1e-3, 1e-3, np.ones(28)]

    def loglik(mean):
        return -(y / mean + np.log(mean)).sum(axis=-1)

    shape = 1 + np.outer(np.tanh(np.linspace(-8, 8, 4001)), x)
    best = loglik(shape * (y / shape).mean(axis=1, keepdims=True)).max()
    assert (
        best - 1e-9 < loglik(fs.fit(x, y, family="gamma", link="identity").predict()) < best + 1e-3
    )


def test_a_maximum_that_gives_up_most_rows_is_not_taken():
    rng = np.random.default_rng(0)
    x = np.r_[-3, -2.9, rng.uniform(-2, 2, 38)]
    y = np.r_[1e-4, 1e-2, rng.gamma(4, 0.25, 38)]
    fit = fs.fit(x, y, family="inverse_gaussian")
    assert_allclose(fit.scores().sum(axis=0) * fit.model_se, 0, atol=1e-6 * fit.dispersion)
    first = DenseFit(x, y, family="inverse_gaussian")
    assert (fit.predict() > 1e3 * y).sum() <= max(4, (first.mu > 1e3 * y).sum())


def test_a_negative_mean_under_a_log_link_has_no_maximum():
    x, y = np.repeat([0, 1], 4), np.array([2, 3, 1, 2, 1, -2, 0.5, -1])
    with pytest.raises(fs.ConvergenceError, match="no maximum"):
        fs.fit(x, y, link="log")


@pytest.mark.parametrize("family", [fs.Tweedie(1.5), "negative_binomial"], ids=str)
def test_a_zero_whose_mean_underflows_adds_nothing(family):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(200)
    y = rng.poisson(np.exp(1 - x / 2) * rng.gamma(1, size=200))
    x[0], y[0] = 1e5, 0
    fit, rest = (fs.fit(x[i:], y[i:], family=family, vcov="HC0") for i in (0, 1))
    assert_allclose(fit.params, rest.params, rtol=1e-8)
    assert_allclose(fit.se, rest.se, rtol=1e-8)


def test_a_negative_binomial_mean_may_leave_the_range_of_floating_point():
    """One row of tiny weight cannot stop the others, however badly it is then fitted."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(200)
    y = rng.poisson(np.exp(1 - x / 2) * rng.gamma(1, size=200))
    rest = fs.fit(x[1:], y[1:], family="negative_binomial")
    for x[0] in (1e4, -1e4):
        y[0], w = 3, np.r_[1e-16, np.ones(199)]
        fit = fs.fit(x, y, family="negative_binomial", weights=w)
        assert_allclose([*fit.params, fit.theta], [*rest.params, rest.theta], rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_negative_binomial_with_an_outlier(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((150, 2))
    y = rng.poisson(np.exp(X[:, 0] - 2 + 2 * rng.standard_normal(150)))
    y[0] = 10**6

    def cost(p):
        theta, mean = np.exp(p[3]), np.exp(p[0] + X @ p[1:3])
        return -stats.nbinom.logpmf(y, theta, theta / (theta + mean)).sum()

    fit = fs.fit(X, y, family="negative_binomial")
    peer = optimize.minimize(cost, [np.log(y.mean()), 0, 0, -2], method="BFGS")
    assert_allclose(fit.loglik, -cost([*fit.params, np.log(fit.theta)]), rtol=1e-9)
    assert fit.loglik > -peer.fun - 1e-6


@pytest.mark.parametrize("seed", range(30))
def test_separation_among_nearly_collinear_columns(seed):
    """Three events lie on an edge of the rows' hull, in four columns."""
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((20, 4)), np.r_[np.ones(3), np.zeros(17)]
    X[:, 3] = np.r_[np.zeros(3), rng.uniform(0.5, 2, 17)]
    X = X @ rng.standard_normal((4, 4))
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    assert_array_equal(fs.fit(X, y, family="poisson").rows, [0, 1, 2])


def simulated(n=60_000, k=4):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, k))
    return rng, X, np.exp(0.5 * X[:, 0] - 0.3 * X[:, 1])


def test_a_sample_without_overdispersion_does_not_strand_the_fit_at_the_poisson_limit():
    rng, X, mean = simulated()
    y = np.round(3 * mean)
    y[1000:1100] = rng.poisson(200 * rng.gamma(1, size=100))
    assert passes(X, y, "negative_binomial") < 14


def test_one_huge_response_outside_the_sample_costs_few_passes():
    rng, X, mean = simulated()
    y = rng.poisson(mean).astype(float)
    y[3000] = 1e5
    assert passes(X, y, "poisson") < 10


def test_a_code_for_missing_outside_the_sample_costs_few_passes():
    rng, X, mean = simulated()
    y = rng.random(len(X)) < mean / (1 + mean)
    X[3000, 0], y[3000] = 99_999, False
    assert passes(X, y, "binomial") < 10


@pytest.mark.parametrize("link", ["identity", "inverse"])
def test_a_maximum_near_the_edge_of_positive_means(link):
    rng, X, mean = simulated(20_000)
    y, w = mean * rng.gamma(2, size=len(X)), np.exp(2 * rng.standard_normal(len(X)))
    fit = fs.fit(X, y, family="gamma", link=link, weights=w)
    assert_allclose(fit.scores().sum(axis=0) * fit.model_se, 0, atol=1e-6)


def test_a_collinear_column_costs_least_squares_one_pass():
    rng, X, mean = simulated()
    X[:, 3] = X[:, 0] - X[:, 1]
    assert passes(X, mean + rng.standard_normal(len(X)), "gaussian") == 3


def test_a_wide_fit_that_keeps_an_old_hessian_loses_no_digits():
    rng, X, mean = simulated(6000, 120)
    y = rng.random(len(X)) < mean / (1 + mean)
    fit, dense = fs.fit(X, y, family="binomial"), DenseFit(X, y, family="binomial")
    assert_allclose((fit.params - dense.params) / fit.se, 0, atol=1e-9)
    assert_allclose(fit.se, dense.se(), rtol=1e-9)
