"""`fit_distribution` against SciPy's densities, differentiated numerically, and closed forms."""

import contextlib
import pickle
from functools import partial

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from test_projection import MEMBERS, unlisted

import fastsandwich as fs
from fastsandwich import derivatives
from fastsandwich.distributions.catalogue import resolve

N = 400
LISTED = list(MEMBERS)[:11]
# No model is right for its data, so that the meat differs from the information.
TRUTHS = {
    "normal": stats.gamma(3),
    "exponential": stats.lognorm(1),
    "poisson": stats.nbinom(2, 0.3),
    "bernoulli": stats.bernoulli(0.3),
    "binomial": stats.betabinom(10, 2, 3),
    "gamma": stats.lognorm(0.8),
    "weibull": stats.lognorm(0.8),
    "lognormal": stats.gamma(2),
    "beta": stats.triang(0.2),
    "student_t": stats.laplace(2, 3),
    "negative_binomial": stats.betanbinom(5, 6, 4),
    "gumbel_r": stats.gamma(3),
    "skewnorm": stats.gamma(12),
    "geom": stats.nbinom(2, 0.3, loc=1),
}


def sample(name, n=N):
    return TRUTHS[name].rvs(n, random_state=np.random.default_rng(1))


def fit(x, name, **options):
    return fs.fit_distribution(x, name, **({"trials": 10} if name == "binomial" else {}), **options)


def loglik(name, x):
    def terms(params):
        law = MEMBERS[name][1](*params)
        return law.logpmf(x) if hasattr(law.dist, "pmf") else law.logpdf(x)

    return terms


def assert_covariance(got, expected, tolerance=1e-6):
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(got / scale, expected / scale, atol=tolerance, rtol=0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", MEMBERS)
def test_maximum_likelihood(name, weighted):
    x = sample(name)
    w = np.random.default_rng(2).uniform(0.2, 3, N) if weighted else np.ones(N)
    result, terms = fit(x, name, weights=w if weighted else None), loglik(name, x)
    k, groups = len(result.params), np.arange(N) % 25
    scores = w[:, None] * derivatives.scores(terms, result.params)
    B = np.linalg.inv(-derivatives.hessian(terms, result.params, w))
    assert np.abs(B @ scores.sum(axis=0) / result.se).max() < 1e-6
    assert result.loglik == pytest.approx(w @ terms(result.params), rel=1e-12)
    assert_allclose(result.scores(), scores, atol=1e-7 * np.abs(scores).max())
    hessians = result.hessians()
    for mix in np.random.default_rng(3).normal(size=(2, N)):
        mixed = derivatives.hessian(terms, result.params, w * mix)
        assert_allclose(hessians.T @ mix, mixed, atol=1e-7 * np.abs(hessians).max())
    sums = np.array([scores[groups == g].sum(axis=0) for g in range(25)])
    assert_covariance(result.cov, N / (N - k) * B @ scores.T @ scores @ B)
    for vcov, expected in [
        ("model", B),
        ("OPG", np.linalg.inv(scores.T @ scores)),
        (fs.Cluster(groups), 25 / 24 * (N - 1) / (N - k) * B @ sums.T @ sums @ B),
    ]:
        assert_covariance(result.with_vcov(vcov).cov, expected)
    assert_allclose(pickle.loads(pickle.dumps(result)).conf_int(), result.conf_int())


@pytest.mark.parametrize("name", [name for name in MEMBERS if name != "student_t"])
def test_moments(name):
    x, w = sample(name), np.random.default_rng(2).uniform(0.2, 3, N)
    result = fit(x, name, method="moments", weights=w, vcov="HC0")
    orders = range(1, len(result.params) + 1)

    def raw(params):
        return np.array([MEMBERS[name][1](*params).moment(j) for j in orders])

    powers = np.column_stack([x**j for j in orders])
    assert_allclose(raw(result.params), w @ powers / w.sum(), rtol=1e-9)
    psi = w[:, None] * (powers - raw(result.params))
    B = np.linalg.inv(w.sum() * derivatives.jacobian(raw, result.params))
    assert_covariance(result.cov, B @ psi.T @ psi @ B.T)
    own = fs.project(MEMBERS[name][1](*result.params), name, "moments")
    assert_covariance(result.with_vcov("model").cov, own.cov / w.sum())
    assert_allclose(result.model_se, result.with_vcov("model").se)


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize("name", [*LISTED, "gumbel_r"])
def test_frequencies_repeat_rows_and_missing_rows_drop(name, method):
    if (name, method) == ("student_t", "moments"):
        return
    x, counts = sample(name).astype(float), np.arange(N) % 4
    repeated = fit(np.repeat(x, counts), name, method=method)
    x[::4] = np.nan
    result = fit(x, name, method=method, freq_weights=counts, missing="drop")
    assert result.nobs == repeated.nobs
    assert_allclose(result.params, repeated.params, rtol=1e-7)
    assert_covariance(result.cov, repeated.cov)


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize("name", LISTED)
def test_large_sorted_samples_reach_the_projection(name, method):
    if (name, method) in [("student_t", "moments"), ("negative_binomial", "moments")]:
        return
    n = 200_000
    result = fit(np.sort(sample(name, n)), name, method=method)
    limit = fs.project(TRUTHS[name], name, method)
    assert np.abs((result.params - limit.params) / np.sqrt(np.diag(limit.cov) / n)).max() < 4
    assert_allclose(n * result.model_se**2, np.diag(limit.model_cov), rtol=0.15)


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize("unit", [1e-100, 1e-7, 1e100])
@pytest.mark.parametrize(
    ("name", "powers"),
    [
        ("normal", [1, 1]),
        ("exponential", [-1]),
        ("gamma", [0, 1]),
        ("weibull", [0, 1]),
        ("student_t", [0, 1, 1]),
        ("gumbel_r", [1, 1]),
    ],
)
def test_units_do_not_matter(name, powers, unit, method):
    if (name, method) == ("student_t", "moments"):
        return
    plain, scaled = (fit(sample(name) * u, name, method=method) for u in (1, unit))
    assert_allclose(scaled.params, plain.params * unit ** np.array(powers), rtol=1e-7)
    assert_allclose(scaled.se, plain.se * unit ** np.array(powers), rtol=1e-6)


@pytest.mark.parametrize("name", ["normal", "student_t", "gumbel_r"])
def test_timestamps(name):
    x = np.round(60 * sample(name))
    assert_allclose(fit(x + 1.7e9, name).se, fit(x, name).se, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("gamma", [0.02, 1]),
        ("gamma", [1e9, 1]),
        ("weibull", [0.05, 1]),
        ("weibull", [1e5, 3]),
        ("beta", [0.05, 2]),
        ("beta", [1e6, 3e6]),
        ("beta", [2, 1e9]),
        ("student_t", [0.3, 5, 2]),
        ("student_t", [25, 5, 2]),
        ("negative_binomial", [1e7, 0.05]),
        ("negative_binomial", [1e6, 1e5]),
        ("negative_binomial", [0.02, 0.05]),
    ],
)
@pytest.mark.parametrize("n", [3000, 50_000])
def test_extreme_parameters(name, params, n):
    result = fit(MEMBERS[name][1](*params).rvs(n, random_state=3), name)
    assert np.abs((result.params - params) / result.se).max() < 4
    expected = np.linalg.inv(n * fs.fisher_information(name, result.params))
    assert_allclose(result.model_se, np.sqrt(np.diag(expected)), rtol=0.25)


@pytest.mark.parametrize("name", ["normal", "gamma", "weibull", "student_t", "negative_binomial"])
def test_one_wild_value_among_many(name):
    x = sample(name, 60_000).astype(float)
    x[31_234] = 1e12
    result = fit(x, name)
    assert np.abs(result.bread @ result.scores().sum(axis=0) / result.model_se).max() < 1e-5


@pytest.mark.parametrize(
    ("family", "fixed", "x"),
    [
        (stats.gumbel_r, {}, np.r_[sample("normal", 9000), -1e6]),
        (stats.cauchy, {}, stats.cauchy.rvs(size=9000, random_state=0)),
        (stats.cauchy, {}, np.r_[sample("normal", 5000), 1e4 + sample("normal", 4000)]),
        (stats.fisk, {"loc": 0}, sample("gamma", 9000)),
        (stats.fisk, {"loc": 0}, sample("gamma", 900) ** 1e-3),
        (stats.gennorm, {}, stats.gennorm(3).rvs(9000, random_state=0)),
        (stats.weibull_max, {"loc": 0}, -sample("gamma", 9000)),
        (unlisted(stats.beta), {"loc": 0, "scale": 1}, sample("beta", 9000)),
    ],
)
def test_a_condensed_sample_gives_the_exact_scores(family, fixed, x):
    result = fs.fit_distribution(x, family, fixed=fixed, vcov="HC0")

    def terms(params):
        return family.logpdf(x, **dict(zip(result.names, params, strict=True)), **fixed)

    scores = derivatives.scores(terms, result.params)
    B = np.linalg.inv(-derivatives.hessian(terms, result.params))
    assert np.abs(B @ scores.sum(axis=0) / result.se).max() < 1e-5
    assert_covariance(result.cov, B @ scores.T @ scores @ B)
    assert result.loglik == pytest.approx(terms(result.params).sum(), rel=1e-9)


@pytest.mark.parametrize("n", [12, 300])
@pytest.mark.parametrize("name", ["gamma", "weibull", "lognormal", "beta"])
def test_converges_at_any_spread_and_tail(name, n):
    rng = np.random.default_rng(n)
    for spread in np.geomspace(1e-6, 3, 40):
        x = np.exp(np.clip(3 * rng.normal() + spread * rng.standard_t(2, n), -200, 30))
        result = fit(x / (1 + x) if name == "beta" else x, name)
        assert np.abs(result.bread @ result.scores().sum(axis=0) / result.model_se).max() < 1e-5


def test_student_t_finds_the_higher_of_two_peaks():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300) + 25 * (np.arange(300) % 10 < 3)
    assert stats.kurtosis(x) < 0  # so the normal limit is a local maximum
    np.testing.assert_allclose(
        fit(x, "student_t").params, stats.t.fit(x, 1, loc=0, scale=1), atol=1e-3
    )


def test_student_t_never_stops_below_its_normal_limit():
    rng = np.random.default_rng(0)
    for gap in np.geomspace(3, 30, 60):
        x = rng.normal(size=40) + gap * (np.arange(40) < 14)
        with contextlib.suppress(fs.InputError):
            assert fit(x, "student_t").loglik > fit(x, "normal").loglik


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize("name", ["poisson", "gamma", "negative_binomial", "gumbel_r"])
def test_the_jackknife_refits(name, method):
    x, groups, w = sample(name), np.arange(N) % 6, np.arange(N) % 5
    result = fit(x, name, method=method, weights=w, vcov=fs.Jackknife(groups))
    refits = [fit(x, name, method=method, weights=w * (groups != g)).params for g in range(6)]
    changes = refits - result.params
    assert_covariance(result.cov, 5 / 6 * changes.T @ changes)


@pytest.mark.parametrize("wild", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("name", ["normal", "exponential", "lognormal", "gamma", "beta"])
def test_refits_from_sums_equal_whole_fits(name, clustered, wild):
    """Without the wild value, what is left of the spread is below the sums' rounding."""
    x, f, w = 0.3 + sample("beta", 12) / (1e9 if wild else 2), np.arange(12) % 3, np.arange(1, 13)
    x[1], groups = 0.9, np.arange(12) // (3 if clustered else 1)
    vcov = fs.Jackknife(groups if clustered else None)
    result = fit(x, name, weights=w, freq_weights=f, vcov=vcov)
    units = np.arange(4) if clustered else np.repeat(groups, f)
    left = (f - (groups == g) * (f if clustered else 1) for g in units)
    changes = [fit(x, name, weights=w, freq_weights=rest).params for rest in left] - result.params
    expected = (1 - 1 / len(units)) * changes.T @ changes
    k = 1 if wild and name == "gamma" else 2  # a shape that moves by 1e18 swamps the scale
    assert_covariance(result.cov[:k, :k], expected[:k, :k], 1e-7)


@pytest.mark.parametrize(
    ("name", "x"), [("negative_binomial", [2, 3, 4] * 5 + [12]), ("student_t", [*range(15), 40])]
)
def test_a_refit_on_the_boundary_is_reported(name, x):
    with pytest.warns(fs.EstimabilityWarning, match="1 of 16"):
        fs.fit_distribution(x, name, vcov=fs.Jackknife())


def test_names_intervals_and_input_types():
    x = sample("poisson")
    result = fs.fit_distribution(pd.Series(x, dtype="Int32"), "Normal")
    assert result.names == ["mean", "sd"]
    assert_allclose(result.params, [x.mean(), x.std()])
    assert np.isnan(result.pvalues).tolist() == [False, True]
    assert_allclose(np.prod(result.conf_int()[1]), x.var())
    assert "Normal distribution" in str(result)
    nearly_all = fs.fit_distribution([True] * 19 + [False], "bernoulli")
    assert 0.5 < nearly_all.conf_int()[0, 0] < 0.95 < nearly_all.conf_int()[0, 1] < 1


def test_binomial_with_varying_trials():
    trials = np.arange(N) % 9 + 1
    x = np.random.default_rng(0).binomial(trials, 0.4)
    result = fs.fit_distribution(x, "binomial", trials=trials, vcov="HC0")
    p = x.sum() / trials.sum()
    assert_allclose(
        [*result.params, *result.se], [p, np.linalg.norm(x - p * trials) / trials.sum()]
    )
    assert result.loglik == pytest.approx(stats.binom.logpmf(x, trials, p).sum())


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize(
    ("name", "family", "fixed"),
    [
        ("normal", stats.norm, {}),
        ("lognormal", stats.lognorm, {"loc": 0}),
        ("exponential", stats.expon, {"loc": 0}),
        ("poisson", stats.poisson, {}),
        ("bernoulli", stats.bernoulli, {"loc": 0}),
        ("gamma", stats.gamma, {"loc": 0}),
        ("gamma", stats.gamma, {"loc": -1}),
        ("beta", stats.beta, {"loc": 0, "scale": 1}),
        ("weibull", stats.weibull_min, {"loc": 0}),
        ("student_t", stats.t, {}),
    ],
)
def test_a_scipy_family_with_a_kernel_keeps_its_own_parameters(name, family, fixed, method):
    if (name, method) == ("student_t", "moments"):
        return
    options = {"fixed": fixed, "method": method, "weights": 1 + np.arange(N) % 3}
    fast, slow = (
        fs.fit_distribution(sample(name), f, **options) for f in (family, unlisted(family))
    )
    assert fast.names == slow.names
    assert_allclose(fast.conf_int(), slow.conf_int(), rtol=1e-6)
    assert_allclose(fast.model_se, slow.model_se, rtol=1e-6)
    if method == "mle":
        assert fast.loglik == pytest.approx(slow.loglik, rel=1e-11)
        assert_allclose(fast.hessians(), slow.hessians(), atol=1e-7 * np.abs(slow.hessians()).max())


@pytest.mark.parametrize(
    ("family", "shapes", "n", "seed"),
    [("gengamma", (20, 2), 400, 4), ("gengamma", (4.4, -3.1), 5000, 0), ("burr", (10, 25), 400, 3)],
)
def test_narrow_ridges_and_shapes_of_either_sign(family, shapes, n, seed):
    law = getattr(stats, family)
    x = law.rvs(*shapes, size=n, random_state=seed)
    result = fs.fit_distribution(x, law, fixed={"loc": 0})
    assert result.loglik > law.logpdf(x, *shapes).sum()
    scores = derivatives.scores(lambda p: law.logpdf(x, *p[:2], scale=p[2]), result.params)
    assert np.abs(result.bread @ scores.sum(axis=0) / result.se).max() < 1e-4


@pytest.mark.parametrize("name", ["normal", "lognormal", "gamma", "beta"])
@pytest.mark.parametrize("method", ["mle", "moments"])
def test_the_order_of_rows_does_not_matter(name, method):
    """The first centre comes from the middle rows, which here are nothing like the rest."""
    x, w = 0.7 + 1e-5 * sample("beta", 1024), np.ones(1024)
    x[512:640], w[512:640] = np.geomspace(1e-30, 1e-20, 128), 1e-14
    first, second = (
        fit(np.roll(x, s), name, weights=np.roll(w, s), method=method) for s in (0, 300)
    )
    assert_allclose([*first.params, *first.se], [*second.params, *second.se], rtol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_a_shape_that_sinks_into_rounding_is_no_estimate(seed):
    x = stats.rayleigh.rvs(size=600, random_state=seed) ** 1.3  # too long a tail for any b > 0
    with pytest.raises(fs.InputError, match="boundary"):
        fs.fit_distribution(x, stats.rice, fixed={"loc": 0})


def test_a_far_outlier_with_a_tiny_weight():
    x, w = np.r_[1e13, sample("normal")], np.r_[1e-11, np.ones(N)]
    result = fit(x, "logistic", weights=w, vcov="HC0")
    z = (x - result.params[0]) / result.params[1]
    t, slope = np.tanh(z / 2), 0.5 / np.cosh(np.minimum(z, 700) / 2) ** 2
    cross = w @ (t + z * slope)
    H = [[w @ slope, cross], [cross, w @ (2 * z * t + z * z * slope - 1)]]
    influence = result.params[1] * np.linalg.solve(H, w * [t, z * t - 1])
    assert_covariance(result.cov, influence @ influence.T)


def assert_exact_errors(family, log_density, x, w, tolerance, **fixed):
    """Against mpmath's derivatives. Each of the few distinct x stands for a weight w."""
    result = fs.fit_distribution(x, family, weights=w, fixed=fixed, vcov="HC0")
    unit = np.eye(len(result.params), dtype=int)

    def derivative(orders):
        at = [mpmath.mpf(p) for p in result.params]
        terms = (mpmath.diff(partial(log_density, mpmath.mpf(v)), at, orders.tolist()) for v in x)
        return [weight * term for weight, term in zip(w, terms, strict=True)]

    with mpmath.workdps(30):
        H = mpmath.matrix([[sum(derivative(a + b)) for a in unit] for b in unit])
        influence = np.array((H**-1 * mpmath.matrix([derivative(a) for a in unit])).tolist(), float)
    assert np.abs(influence.sum(axis=1) / result.se).max() < 1e-4
    assert_allclose(result.se, np.linalg.norm(influence, axis=1), rtol=tolerance)


def test_errors_that_magnify_rounding():
    def gumbel(x, loc, scale):
        return (loc - x) / scale - mpmath.exp((loc - x) / scale) - mpmath.log(scale)

    def inverse_gaussian(x, mu, scale):
        return mpmath.log(scale) / 2 - (x / scale / mu - 1) ** 2 * scale / x / 2

    x, w = np.r_[4.5e12, np.linspace(-2, 3, 30)], np.r_[2e-6, np.ones(30)]
    assert_exact_errors(stats.gumbel_r, gumbel, x, w, 1e-4)
    x, w = np.r_[2e-8, np.linspace(0.3, 3, 30)], np.ones(31)
    assert_exact_errors(stats.invgauss, inverse_gaussian, x, w, 1e-4, loc=0)


def test_a_support_that_ends_just_beyond_the_sample():
    def pearson3(x, skew, loc, scale):
        z, shape = 2 / skew * ((x - loc) / scale + 2 / skew), 4 / skew**2
        return mpmath.log(2 / skew / scale * z ** (shape - 1) / mpmath.gamma(shape)) - z

    edges = np.r_[0, np.geomspace(1e-4, 0.1, 20), np.linspace(0.13, 1, 30)]
    x = stats.gamma(1.06).ppf((edges[1:] + edges[:-1]) / 2)
    assert_exact_errors(stats.pearson3, pearson3, x, np.diff(edges), 1e-5)


def test_a_corner_at_the_edge_of_a_panel():
    """The Hessian jumps at the location. The extremes put a panel's edge just beyond it."""
    x = stats.skewcauchy(0.5).ppf(np.arange(0.5, 2000) / 2000)
    x = np.r_[x, np.linspace(-0.01, 0.01, 300)]
    low, median, high = np.quantile(x, [0.25, 0.5, 0.75], method="hazen")
    for gap in 2e-4, -2e-4, 0, 0:
        result = fs.fit_distribution(x, stats.skewcauchy, vcov="model")
        assert_covariance(result.cov, np.linalg.inv(-result.hessians().sum(axis=0)), 1e-5)
        edge = np.arcsinh(2 * (result.params[1] - median) / (high - low)) + gap
        x[[0, 1999]] = median + (high - low) / 2 * np.sinh([edge - 9, edge + 9])


def test_values_next_to_a_pole_of_the_hessian():
    family, z = resolve(stats.gennorm, None), np.geomspace(3e-7, 1e-4, 60)
    chart = family.chart(np.array([1.3, 0, 0.85]))
    _, _, h = family.terms(chart, chart.origin, 0.85 * z)
    assert_allclose(h[:, 1, 1], 1.3 * 0.3 * z**-0.7, rtol=1e-3)


def test_a_narrow_peak_is_no_corner():
    def cauchy(x, loc, scale):
        return mpmath.log(scale / (scale**2 + (x - loc) ** 2))

    x = np.linspace(-2, 2, 30) + 1e6 * (np.arange(30) % 5 < 2)
    assert_exact_errors(stats.cauchy, cauchy, x, np.ones(30), 1e-6)


@pytest.mark.parametrize(
    ("family", "outlier"), [("hypsecant", 1e7), ("hypsecant", -1e7), ("invweibull", 1e-12)]
)
def test_an_underflowing_density_is_named(family, outlier):
    fixed = {"loc": 0} if family == "invweibull" else {}
    with pytest.raises(fs.InputError, match=f"SciPy's density for {family} underflows"):
        fs.fit_distribution(np.r_[outlier, sample("gamma", 6000)], family, fixed=fixed)


def test_a_maximum_that_rounding_made_is_refused():
    """The likelihood rises towards K = 0, where SciPy's density loses its digits."""
    x = stats.exponnorm.rvs(1.5, size=40, random_state=np.random.default_rng(19))
    with pytest.raises(fs.InputError, match="redundant"):
        fs.fit_distribution(x, stats.exponnorm)


def test_moments_of_a_model_with_huge_kurtosis():
    x, w = np.array([1.0, 2, 3, 1e9]), np.array([1, 1, 1, 1e-7])
    result = fit(x, "lognormal", method="moments", weights=w, vcov="HC0")
    # meanlog is 2 log m1 - log(m2) / 2, and sdlog**2 is log m2 - 2 log m1.
    a, b = (w * (x**j / np.average(x**j, weights=w) - 1) / w.sum() for j in (1, 2))
    exact = np.linalg.norm([2 * a - b / 2, (b - 2 * a) / (2 * result.params[1])], axis=1)
    assert_allclose(result.se, exact, rtol=1e-7)


@pytest.mark.parametrize("name", ["normal", "poisson", "gamma", "weibull", "gumbel_r"])
@pytest.mark.parametrize("change", ["value", "swap", "weight"])
def test_changed_data_are_noticed(name, change):
    x, w = sample(name, 70_000).astype(float), np.ones(70_000) if change == "weight" else None
    x[[5, 13]] = 1, 2
    result = fit(x, name, weights=w)
    if change == "weight":
        w[69_999] = 2
    else:
        x[[5, 13]] = (2, 1) if change == "swap" else (1, np.nextafter(2, 3))
    with pytest.raises(fs.InputError, match="changed"):
        result.scores()


@pytest.mark.parametrize("name", ["normal", "lognormal", "gamma", "beta", "bernoulli"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_is_found_in_a_long_sample(name, bad):
    x = sample("beta", 70_000)
    x[50_001] = bad
    with pytest.raises(fs.InputError, match="row 50001"):
        fit(x, name)


@pytest.mark.parametrize("method", ["mle", "moments"])
@pytest.mark.parametrize(
    ("x", "name", "message"),
    [
        ([2.5] * 9, "normal", "boundary.*same"),
        ([2.5], "gamma", "boundary.*same"),
        ([0.1] * 999, "weibull", "boundary.*same"),
        ([3, 3], "lognormal", "boundary.*same"),
        ([0.3, 0.3], "beta", "boundary.*same"),
        ([0.3, 0.3], "gumbel_r", "boundary.*same"),
        ([0, 0, 0], "poisson", "boundary.*zero"),
        ([0, 0, 0], "exponential", "boundary.*zero"),
        ([1, 1, 1], "bernoulli", "boundary.*succeeds"),
        ([0, 0, 0], "binomial", "boundary.*fails"),
        ([2, 3, 4, 3], "negative_binomial", "theta is infinite"),
        ([], "normal", "empty"),
        ([1, np.nan], "lognormal", "x is missing.*row 1"),
        ([1, np.inf], "normal", "x must be finite"),
        ([1, -1, 2], "gamma", "x must.*row 1"),
        ([1, -1, 2], "poisson", "x must.*row 1"),
        ([0, 1, 2], "bernoulli", "x must.*row 2"),
        ([0, 11], "binomial", "x must.*trials"),
        ([0.5, 1.5], "beta", "x must.*row 1"),
        ([3, 0, 2], "geom", "x must.*row 1"),
        ([[1, 2], [3, 4]], "normal", "one value per row"),
        (["a", "b"], "normal", "numeric"),
        ([1, 2], "gauss", "one of"),
        ([1, 2], stats.norm(), "not frozen"),
        ([1, 2], "binom", "whole number"),
    ],
)
def test_refusals(x, name, message, method):
    with pytest.raises(fs.InputError, match=message):
        fit(x, name, method=method)


@pytest.mark.parametrize(
    ("x", "name", "options", "message"),
    [
        (sample("gamma"), stats.uniform, {}, "support of uniform depends on loc and scale"),
        (sample("gamma"), stats.gamma, {}, 'fixed={"loc": 0}'),
        (sample("gamma"), stats.pareto, {"fixed": {"loc": 0}}, "depends on scale"),
        (sample("gamma"), stats.genextreme, {}, "support"),
        (sample("gamma"), stats.laplace, {}, "not smooth"),
        (stats.dweibull(1.5).rvs(600, random_state=0), stats.dweibull, {}, "not smooth"),
        (1e200 * sample("gamma"), "gamma", {}, "rescale"),
        (1e-200 * sample("gamma"), "exponential", {}, "rescale"),
        (sample("gamma"), "normal", {"weights": np.full(N, 1e200)}, "rescale"),
        (sample("gamma"), "gumbel_r", {"fixed": [1]}, "fixed must map"),
        (np.linspace(0, 1, 50), "student_t", {}, "df is infinite"),
        (np.linspace(0, 1, 50_000), "student_t", {}, "df is infinite"),
        (np.linspace(0, 1, 50), stats.t, {}, "boundary"),
        (np.arange(40) ** 2, stats.skewnorm, {}, "boundary"),
        ([1] * 30, "geom", {}, "boundary"),
        ([1, 2.5, 4], "geom", {}, "whole numbers.*row 1"),
        ([0] * 40 + [-3, 1, 2, 8], "student_t", {}, "boundary"),
        (sample("student_t"), "student_t", {"method": "moments"}, "do not identify"),
        (sample("student_t"), stats.cauchy, {"method": "moments"}, "do not identify"),
        ([0, 1, 2], "weibull", {}, "x must be positive"),
        ([0, 1, 1], "beta", {"method": "moments"}, "0 or 1"),
        ([1, 2], "poisson", {"trials": 3}, "only"),
        ([1, 2], "binomial", {}, "needs trials"),
        ([1, 2], "normal", {"weights": [0, 0]}, "no rows"),
        ([1, 2], "normal", {"weights": [1, -1]}, "negative"),
        ([1, 2, 4], "normal", {"vcov": "HC3"}, "scores alone"),
    ],
)
def test_refusals_with_options(x, name, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fit_distribution(x, name, **options)
