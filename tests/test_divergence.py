"""KL divergences against closed forms and high-precision integrals."""

import math

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import fastsandwich as fs
from fastsandwich.distributions.divergence import numerical_divergence
from fastsandwich.distributions.laws import components

EULER = np.euler_gamma
LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def test_published_values():
    binomials = stats.binom(10, 0.3), stats.binom(10, 0.5)
    assert fs.kl_divergence(*binomials) == pytest.approx(0.822828785050518, rel=1e-13)
    normals = stats.norm(1, 2), stats.norm(scale=3)
    assert fs.kl_divergence(*normals) == pytest.approx(0.183242885885942, rel=1e-13)


@pytest.mark.parametrize(
    ("g", "f"),
    [
        (stats.norm(1, 2), stats.norm(0, 3)),
        (stats.norm(1e9, 1e-3), stats.norm(1e9 + 1, 5)),
        (stats.norm(0, 1e6), stats.norm(3, 1e-4)),
        (stats.norm(0, 1e-60), stats.norm(1e-60, 2e-60)),
        (stats.bernoulli(0.2), stats.binom(1, 0.7)),
        (stats.bernoulli(0), stats.bernoulli(0.7)),
        (stats.binom(10**6, 0.3), stats.binom(10**6, 0.31)),
        (stats.poisson(3), stats.poisson(5)),
        (stats.poisson(0), stats.poisson(5)),
        (stats.poisson(1e-9), stats.poisson(1)),
        (stats.poisson(1e6), stats.poisson(1.01e6)),
        (stats.expon(scale=2), stats.expon(scale=1e-5)),
        (stats.gamma(0.01), stats.gamma(2, scale=3)),
        (stats.gamma(0.001), stats.expon()),
        (stats.gamma(1e5, 7, 2), stats.chi2(2.1e5, 7)),
        (stats.beta(2, 3), stats.beta(0.5, 7)),
        (stats.beta(0.1, 0.1), stats.beta(2, 2)),
        (stats.beta(1, 0.01), stats.uniform()),
        (stats.beta(1e5, 2e5), stats.beta(3, 1)),
        (stats.uniform(3, 2), stats.beta(0.3, 4, 3, 2)),
    ],
)
def test_closed_forms_and_quadrature_agree(g, f):
    with np.errstate(all="ignore"):
        numerical = numerical_divergence(components(g), components(f))
    assert fs.kl_divergence(g, f) == pytest.approx(numerical, rel=1e-8)


def zipf_entropy(a):
    return float(mpmath.log(mpmath.zeta(a)) - a * mpmath.zeta(a, derivative=1) / mpmath.zeta(a))


def mean_absolute_t(df):
    return math.sqrt(df / math.pi) * special.gamma((df - 1) / 2) / special.gamma(df / 2)


@pytest.mark.parametrize(
    ("g", "f", "exact"),
    [
        (stats.cauchy(0, 1), stats.cauchy(3, 2), math.log(18 / 8)),
        (stats.cauchy(1e12, 1e-3), stats.cauchy(0, 1), math.log(1e24 / 4e-3)),
        (stats.laplace(0, 1), stats.laplace(2, 3), math.log(3) + (math.exp(-2) + 2) / 3 - 1),
        (stats.lognorm(5), stats.lognorm(1, scale=math.e), 12.5 - math.log(5)),
        (stats.lognorm(3), stats.expon(), math.exp(4.5) - stats.lognorm(3).entropy()),
        (stats.norm(0, 10), stats.gumbel_r(), math.exp(50) - stats.norm(0, 10).entropy()),
        (stats.norm(1000, 1), stats.laplace(), 1000 + math.log(2) - stats.norm().entropy()),
        (
            stats.t(1.1),
            stats.laplace(),
            mean_absolute_t(1.1) + math.log(2) - stats.t(1.1).entropy(),
        ),
        (stats.t(2.01), stats.norm(), 100.5 + LOG_ROOT_2PI - stats.t(2.01).entropy()),
        (stats.pareto(2.5), stats.norm(), 2.5 + LOG_ROOT_2PI - stats.pareto(2.5).entropy()),
        (stats.pareto(0.01), stats.pareto(3), math.log(0.01 / 3) + 299),
        (stats.uniform(0.1, 0.2), stats.uniform(0, 0.3), math.log(1.5)),
        (stats.uniform(50, 1), stats.norm(), (51**3 - 50**3) / 6 + LOG_ROOT_2PI),
        (stats.triang(0.3), stats.uniform(), math.log(2) - 0.5),
        (stats.dgamma(0.5), stats.laplace(), fs.kl_divergence(stats.gamma(0.5), stats.expon())),
        (stats.weibull_min(0.2), stats.expon(), math.log(0.2) + 4 * EULER + 120 - 1),
        (
            stats.geom(1e-9),
            stats.geom(2e-9),
            math.log(0.5) + (1e9 - 1) * math.log1p(1e-9 / (1 - 2e-9)),
        ),
        (
            stats.zipf(2.5),
            stats.geom(0.5),
            stats.zipf(2.5).mean() * math.log(2) - zipf_entropy(2.5),
        ),
        (stats.randint(0, 10**7), stats.randint(-5, 10**8), math.log((1e8 + 5) / 1e7)),
        (stats.bernoulli(0), stats.randint(0, 1), 0),
        (
            stats.rv_discrete(values=([0, 7], [0.5, 0.5])),
            stats.poisson(1),
            1 + math.log(5040 / 4) / 2,
        ),
        (stats.t(3), stats.t(3), 0),
    ],
)
def test_quadrature_wherever_the_mass_lies(g, f, exact):
    assert fs.kl_divergence(g, f) == pytest.approx(exact, rel=1e-8, abs=1e-14)


@pytest.mark.parametrize(
    ("g", "f"),
    [
        (stats.norm(), stats.expon()),
        (stats.norm(), stats.uniform(-100, 200)),
        (stats.expon(), stats.expon(1e-9)),
        (stats.uniform(0, 1.000001), stats.beta(2, 2)),
        (stats.cauchy(), stats.norm()),
        (stats.cauchy(), stats.laplace()),
        (stats.t(2), stats.norm()),
        (stats.pareto(1), stats.expon()),
        (stats.pareto(5), stats.weibull_min(5)),
        (stats.laplace(), stats.gumbel_r()),
        (stats.expon(), stats.invgamma(2)),
        (stats.expon(), stats.levy()),
        (stats.poisson(1), stats.binom(500, 0.002)),
        (stats.poisson(1), stats.poisson(0)),
        (stats.binom(11, 0.3), stats.binom(10, 0.3)),
        (stats.bernoulli(0.5), stats.bernoulli(1)),
        (stats.zipf(2), stats.geom(0.5)),
        (stats.zipf(1.01), stats.poisson(2)),
        (stats.poisson(3), stats.norm()),
        (stats.norm(), stats.poisson(3)),
        (stats.uniform(0, 3), [(0.5, stats.uniform(0, 1)), (0.5, stats.uniform(1.000001, 2))]),
        ([0.5, 0.5], [1, 0]),
    ],
)
def test_infinite(g, f):
    assert fs.kl_divergence(g, f) == math.inf


def test_nearly_equal_laws_keep_their_digits():
    h = 2.0**-30
    for g, f, information in [
        (stats.norm(0, 1), stats.norm(0, 1 + h), 2),
        (stats.poisson(4), stats.poisson(4 + h), 1 / 4),
        (stats.bernoulli(0.25), stats.bernoulli(0.25 + h), 16 / 3),
        (stats.gamma(1), stats.gamma(1 + h), math.pi**2 / 6),
        (stats.beta(1, 1), stats.beta(1 + h, 1), 1),
    ]:
        assert fs.kl_divergence(g, f) / h**2 == pytest.approx(information / 2, rel=1e-8)


def test_mixtures():
    far = [(0.25, stats.norm(-1e6, 1e-2)), (0.75, stats.norm(1e6, 3))]
    swapped = [(0.5, stats.norm(-1e6, 1e-2)), (0.5, stats.norm(1e6, 3))]
    exact = 0.25 * math.log(0.5) + 0.75 * math.log(1.5)
    assert fs.kl_divergence(far, swapped) == pytest.approx(exact, rel=1e-7)
    zero = stats.randint(0, 1)
    inflated = [[(p, zero), (1 - p, stats.expon())] for p in (0.25, 0.5)]
    assert fs.kl_divergence(*inflated) == pytest.approx(exact, rel=1e-10)

    def density(x):
        return 0.3 * mpmath.npdf(x, -1, 0.5) + 0.7 * mpmath.npdf(x, 2, 1)

    exact = mpmath.quad(
        lambda x: density(x) * mpmath.log(density(x) / mpmath.npdf(x)), range(-9, 14)
    )
    laws = [[(0.3, stats.norm(-1, 0.5)), (0.7, stats.norm(2))]]
    if hasattr(stats, "Mixture"):
        members = [stats.Normal(mu=-1, sigma=0.5), stats.Normal(mu=2, sigma=1)]
        laws.append(stats.Mixture(members, weights=[0.3, 0.7]))
    for law in laws:
        assert fs.kl_divergence(law, stats.norm()) == pytest.approx(float(exact), rel=1e-10)


def test_histograms_match_their_probability_vectors():
    rng = np.random.default_rng(0)
    q, p = rng.random((2, 30))
    q[[0, 11, 29]] = p[[0, 11]] = 0
    edges = np.sort(rng.normal(size=31))
    g, f = (stats.rv_histogram((counts, edges), density=False) for counts in (q, p))
    exact = stats.entropy(q, p)
    assert fs.kl_divergence(q / q.sum(), p / p.sum()) == pytest.approx(exact, rel=1e-13)
    assert fs.kl_divergence(g, f) == pytest.approx(exact, rel=1e-8)
    assert fs.kl_divergence(f, g) == math.inf


def test_multivariate_normal():
    rng = np.random.default_rng(1)
    (A, B), (m1, m0) = rng.normal(size=(2, 3, 6)), rng.normal(size=(2, 3))
    S1, S0 = A @ A.T, B @ B.T
    P, d = np.linalg.inv(S0), m1 - m0
    exact = (np.trace(P @ S1) - 3 + d @ P @ d - np.log(np.linalg.det(P @ S1))) / 2
    for T in np.eye(3), rng.normal(size=(5, 3)):  # embedded in five dimensions, both are singular
        g, f = (
            stats.multivariate_normal(T @ m, T @ S @ T.T, allow_singular=True)
            for m, S in [(m1, S1), (m0, S0)]
        )
        assert fs.kl_divergence(g, f) == pytest.approx(exact, rel=1e-10)
    assert fs.kl_divergence(g, stats.multivariate_normal(np.zeros(5))) == math.inf
    assert fs.kl_divergence(stats.multivariate_normal(1, 4), stats.norm(0, 3)) == pytest.approx(
        0.183242885885942
    )


@pytest.mark.parametrize(
    ("g", "f", "message"),
    [
        ([0.5, 0.6], [0.5, 0.5], "sum to 1"),
        ([1.5, -0.5], [0.5, 0.5], "non-negative"),
        ([np.nan, 1], [0.5, 0.5], "g must be finite"),
        ([1], [0.5, 0.5], "same shape"),
        ([0.5, 0.5], stats.norm(), "both"),
        (stats.gamma, stats.norm(), "needs its parameters"),
        (stats.norm(0, -1), stats.norm(), "invalid"),
        (stats.norm([0, 1]), stats.norm(), "arrays"),
        ("normal", stats.norm(), "frozen"),
        ([(0.5, stats.norm())], stats.norm(), "sum to 1"),
        ([stats.norm()], stats.norm(), "pairs"),
        (stats.multivariate_normal([0, 0]), stats.norm(), "dimensions"),
    ],
)
def test_bad_input(g, f, message):
    with pytest.raises(fs.InputError, match=message):
        fs.kl_divergence(g, f)
