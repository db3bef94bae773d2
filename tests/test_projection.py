"""Limits of wrong models, and Fisher information, against closed forms and SciPy's integrals."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import fastsandwich as fs

MEMBERS = {
    "normal": ([1.5, 2.0], stats.norm),
    "exponential": ([0.3], lambda rate: stats.expon(scale=1 / rate)),
    "poisson": ([4.2], stats.poisson),
    "bernoulli": ([0.3], stats.bernoulli),
    "binomial": ([0.3], lambda p: stats.binom(10, p)),
    "gamma": ([2.5, 3.0], lambda a, s: stats.gamma(a, scale=s)),
    "weibull": ([1.7, 3.0], lambda k, s: stats.weibull_min(k, scale=s)),
    "lognormal": ([0.4, 0.6], lambda m, s: stats.lognorm(s, scale=np.exp(m))),
    "beta": ([0.7, 3.0], stats.beta),
    "student_t": ([3.5, -1.0, 2.0], stats.t),
    "negative_binomial": ([4.0, 1.5], lambda m, t: stats.nbinom(t, t / (m + t))),
    "gumbel_r": ([1.0, 2.0], stats.gumbel_r),
    "skewnorm": ([3.0, 1.0, 2.0], stats.skewnorm),
    "geom": ([0.2], stats.geom),
}


def unlisted(family):
    """A copy of a SciPy family, which is fitted without any kernel of its own."""
    return type(family)(a=family.a, b=family.b, name=family.name)


def information(name, params):
    return fs.fisher_information(name, params, trials=10 if name == "binomial" else None)


@pytest.mark.parametrize("name", MEMBERS)
def test_information_is_the_curvature_of_the_divergence(name):
    params, member = MEMBERS[name]
    matrix = information(name, params)
    for h in 3e-4 * np.random.default_rng(0).normal(size=(6, len(params))) * params:
        both = sum(fs.kl_divergence(member(*params), member(*(params + s * h))) for s in (1, -1))
        assert both == pytest.approx(h @ matrix @ h, rel=1e-5)


def test_information_in_closed_form():
    assert_allclose(information("normal", {"sd": 1e-9, "mean": 1e9}), np.diag([1e18, 2e18]))
    assert_allclose(information("binomial", 0.3), [[10 / 0.21]])
    exact = [[special.polygamma(1, 50), 1 / 3], [1 / 3, 50 / 9]]
    assert_allclose(information("gamma", [50, 3]), exact, rtol=1e-12)
    numerical = fs.fisher_information(unlisted(stats.gamma), [50, 3], fixed={"loc": 0})
    assert_allclose(numerical, exact, rtol=1e-7)
    assert_allclose(information("cauchy", [7, 2]), np.eye(2) / 8, atol=1e-8)


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize("name", MEMBERS)
def test_a_right_model_is_its_own_limit(name, method):
    params, member = MEMBERS[name]
    if (name, method) == ("student_t", "moments"):
        with pytest.raises(fs.InputError, match="do not identify"):
            fs.project(member(*params), name, method)
        return
    limit = fs.project(member(*params), name, method)
    assert_allclose(limit.params, params, rtol=1e-7)
    assert limit.kl < 1e-12
    assert_allclose(limit.naive_coverage, 0.95, rtol=1e-7)
    assert_allclose(limit.cov, limit.model_cov, rtol=1e-6, atol=1e-8)
    if method == "mle" or len(params) == 1:
        assert_allclose(limit.cov @ information(name, params), np.eye(len(params)), atol=1e-6)


@pytest.mark.parametrize(("name", "params"), [("gamma", [0.01, 1]), ("beta", [0.2, 0.2])])
def test_mass_closer_to_an_end_than_floating_point_reaches(name, params):
    limit = fs.project(MEMBERS[name][1](*params), name)
    assert_allclose(limit.cov, np.linalg.inv(information(name, params)), rtol=1e-6)


@pytest.mark.parametrize("method", ["mle", "moments"])
def test_poisson_on_overdispersed_counts(method):
    limit = fs.project(stats.nbinom(4, 0.5), "poisson", method)
    assert_allclose([*limit.params, *limit.cov[0], *limit.model_cov[0]], [4, 8, 4], rtol=1e-10)
    assert_allclose(limit.naive_coverage, 0.834223727104296, rtol=1e-10)
    k = np.arange(150)
    assert_allclose(limit.kl, stats.entropy(stats.nbinom.pmf(k, 4, 0.5), stats.poisson.pmf(k, 4)))
    assert "83.4%" in repr(limit)


@pytest.mark.parametrize("sigma", [0.01, 1, 3])
def test_exponential_on_lognormal(sigma):
    truth = stats.lognorm(sigma, scale=1e-6)
    limit, rate = fs.project(truth, "exponential"), 1 / truth.mean()
    assert_allclose(limit.params, rate, rtol=1e-10)
    assert_allclose(limit.cov, rate**2 * math.expm1(sigma**2), rtol=1e-9)
    assert_allclose(limit.kl, 1 - math.log(rate) - truth.entropy(), rtol=1e-9)


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize(
    ("truth", "mean", "variance", "third", "fourth"),
    [
        (stats.t(4.1), 0, 4.1 / 2.1, 0, 3 * 4.1**2 / 0.21),
        (stats.expon(1e6), 1e6 + 1, 1, 2, 9),
        (stats.poisson(3), 3, 3, 3, 30),
        ([(0.5, stats.norm(-1e3)), (0.5, stats.norm(1e3))], 0, 1e6 + 1, 0, 1e12 + 6e6 + 3),
    ],
)
def test_normal_finds_the_mean_and_variance(truth, mean, variance, third, fourth, method):
    limit, sd = fs.project(truth, "normal", method), math.sqrt(variance)
    assert_allclose(limit.params, [mean, sd], rtol=1e-9, atol=1e-9 * sd)
    cross = third / (2 * sd)
    exact = [[variance, cross], [cross, (fourth - variance**2) / (4 * variance)]]
    assert_allclose(limit.cov, exact, rtol=1e-7, atol=1e-9 * variance)
    assert_allclose(limit.model_cov, np.diag([variance, variance / 2]), atol=1e-8 * variance)


def test_the_two_methods_have_different_limits():
    truth = stats.lognorm(0.8)
    shape = optimize.brentq(lambda a: math.log(a) - special.digamma(a) - 0.32, 0.1, 10, xtol=1e-14)
    likelihood, moments = fs.project(truth, "gamma"), fs.project(truth, "gamma", "moments")
    assert_allclose(likelihood.params, [shape, truth.mean() / shape], rtol=1e-9)
    assert_allclose(moments.params[0], 1 / math.expm1(0.64), rtol=1e-9)
    assert likelihood.kl < moments.kl
    # The sandwich of the raw moments, whose Jacobian is that of (a s, a (a + 1) s**2).
    (a, s), m = moments.params, [math.exp(0.32 * j * j) for j in range(5)]
    G = np.linalg.inv([[s, a], [(2 * a + 1) * s**2, 2 * a * (a + 1) * s]])
    V = [[m[i + j] - m[i] * m[j] for j in (1, 2)] for i in (1, 2)]
    assert_allclose(moments.cov, G @ V @ G.T, rtol=1e-8)


def test_weibull_on_lognormal_has_a_closed_form():
    limit = fs.project(stats.lognorm(2), "weibull")
    assert_allclose(limit.params, [1 / 2, math.e], rtol=1e-9)


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize(
    ("name", "family", "truth"),
    [
        ("weibull", stats.weibull_min, stats.gamma(3)),
        ("gamma", stats.gamma, stats.weibull_min(2, scale=1e4)),
    ],
)
def test_kernels_agree_with_numerical_derivatives(name, family, truth, method):
    ours, theirs = (
        fs.project(truth, name, method),
        fs.project(truth, unlisted(family), method, fixed={"loc": 0}),
    )
    for field in "params", "cov", "model_cov", "kl":
        assert_allclose(getattr(ours, field), getattr(theirs, field), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("student_t", [(0.9, stats.norm()), (0.1, stats.norm(3, 4))]),
        ("student_t", stats.cauchy(5, 1e-3)),
        ("negative_binomial", [(0.3, stats.poisson(0)), (0.7, stats.poisson(9))]),
        ("beta", stats.triang(0.2)),
        ("weibull", stats.lomax(3)),
        ("gumbel_r", stats.gamma(3)),
    ],
)
def test_the_limit_minimises_the_divergence(name, truth):
    limit, member = fs.project(truth, name), MEMBERS[name][1]
    H = np.linalg.inv(limit.model_cov)
    for h in 1e-3 * np.random.default_rng(1).normal(size=(3, len(H))) * np.diag(H) ** -0.5:
        rises = [
            fs.kl_divergence(truth, member(*(limit.params + s * h))) - limit.kl for s in (1, -1)
        ]
        assert_allclose(rises, h @ H @ h / 2, rtol=1e-2)
        assert_allclose(sum(rises), h @ H @ h, rtol=1e-4)


@pytest.mark.parametrize(
    ("truth", "name", "method", "message"),
    [
        (stats.cauchy(), "normal", "mle", "lacks a moment"),
        (stats.t(4), "normal", "mle", "lacks a moment"),
        (stats.t(4), "normal", "moments", "lacks a moment"),
        (stats.cauchy(), "normal", "moments", "lacks a moment"),
        (stats.pareto(2), "exponential", "mle", "lacks a moment"),
        (stats.pareto(0.5), "gamma", "mle", "lacks a moment"),
        (stats.pareto(3), "gamma", "moments", "lacks a moment"),
        (stats.pareto(3), "weibull", "mle", "lacks a moment"),
        (stats.zipf(2.5), "poisson", "mle", "lacks a moment"),
        (stats.cauchy(), "logistic", "mle", "lacks a moment"),
        (stats.t(9), "gumbel_r", "mle", "lacks a moment"),
        (stats.norm(50), "gamma", "mle", "outside"),
        (stats.poisson(2), "bernoulli", "mle", "outside"),
        (stats.poisson(2), "lognormal", "mle", "end of"),
        (stats.poisson(2), "binomial", "mle", "trials"),
        (stats.poisson(2), "negative_binomial", "mle", "theta is infinite"),
        (stats.binom(9, 0.3), "negative_binomial", "moments", "theta is infinite"),
        (stats.uniform(), "student_t", "mle", "df is infinite"),
        (stats.norm(), "student_t", "mle", "boundary"),
        (stats.bernoulli(0), "bernoulli", "mle", "boundary"),
        (stats.randint(3, 4), "normal", "moments", "boundary"),
        (stats.norm(), "uniform", "mle", "support"),
        (stats.logistic(), "t", "moments", "do not identify"),
        (stats.norm(), "laplace", "mle", "smooth"),
        (stats.norm(), "nromal", "mle", "one of"),
        (stats.norm(), "normal", "mom", "one of"),
    ],
)
def test_refusals(truth, name, method, message):
    with pytest.raises(fs.InputError, match=message):
        fs.project(truth, name, method)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("normal", [0], "a number for each"),
        ("normal", [0, -1], "sd must"),
        ("bernoulli", 1, "p must"),
        ("binomial", 0.5, "trials"),
        ("uniform", [0, 1], "support"),
        ("binom", [3, 0.5], "whole number"),
    ],
)
def test_information_refusals(name, params, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fisher_information(name, params)
