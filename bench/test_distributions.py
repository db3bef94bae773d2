"""Distributions fitted with sandwich errors, beside peers that mostly give only the estimates."""

import numpy as np
import pytest
from contestants import Peer, R
from scipy import stats
from scipy.special import polygamma, psi

import fastsandwich as fs

TRUTHS = {
    "normal": lambda rng, n: rng.gamma(3, size=n),
    "exponential": lambda rng, n: rng.lognormal(size=n),
    "poisson": lambda rng, n: rng.negative_binomial(2, 0.3, n),
    "bernoulli": lambda rng, n: rng.binomial(1, 0.3, n),
    "binomial": lambda rng, n: rng.binomial(10, rng.beta(2, 3, n)),
    "gamma": lambda rng, n: rng.lognormal(0, 0.8, n),
    "weibull": lambda rng, n: rng.gamma(2.5, size=n),
    "lognormal": lambda rng, n: rng.gamma(2, size=n),
    "beta": lambda rng, n: rng.triangular(0, 0.2, 1, n),
    "student_t": lambda rng, n: rng.laplace(2, 3, n),
    "negative_binomial": lambda rng, n: rng.poisson(rng.lognormal(1, 0.7, n)),
    "logistic": lambda rng, n: rng.standard_t(5, n),
    "skewnorm": lambda rng, n: rng.gamma(12, size=n),
}
SLOW = {"student_t": 10, "negative_binomial": 4, "logistic": 10, "skewnorm": 40}  # fewer values


def count_model(name, x, **options):
    import statsmodels.api as sm

    return getattr(sm, name)(x, np.ones(len(x)), **options).fit(disp=0, cov_type="HC0").params


def negative_binomial(x):
    log_mean, alpha = count_model("NegativeBinomial", x)
    return np.exp(log_mean), 1 / alpha


def lognormal(x):
    sdlog, _, median = stats.lognorm.fit(x, floc=0)
    return np.log(median), sdlog


def peers(name, x):
    def scipy(call):
        return {"scipy": Peer(call, rtol=1e-3)}

    def statsmodels(call):
        return {"statsmodels": Peer(call, needs="statsmodels.api", rtol=1e-3)}

    def binomial(trials):
        import statsmodels.api as sm

        model = sm.GLM(np.c_[x, trials - x], np.ones(len(x)), family=sm.families.Binomial())
        return model.fit(cov_type="HC0").predict([1])

    return {
        "normal": scipy(lambda: stats.norm.fit(x)),
        "exponential": scipy(lambda: 1 / stats.expon.fit(x, floc=0)[1]),
        "poisson": statsmodels(lambda: np.exp(count_model("Poisson", x)))
        | {"MASS": R('fitdistr(x, "Poisson")$estimate', needs="MASS", x=x)},
        "bernoulli": statsmodels(lambda: 1 / (1 + np.exp(-count_model("Logit", x)))),
        "binomial": statsmodels(lambda: binomial(10)),
        "gamma": scipy(lambda: stats.gamma.fit(x, floc=0)[::2]),
        "weibull": scipy(lambda: stats.weibull_min.fit(x, floc=0)[::2]),
        "lognormal": scipy(lambda: lognormal(x)),
        "beta": scipy(lambda: stats.beta.fit(x, floc=0, fscale=1)[:2]),
        "student_t": scipy(lambda: stats.t.fit(x)),
        "negative_binomial": statsmodels(lambda: negative_binomial(x)),
        "logistic": scipy(lambda: stats.logistic.fit(x)),
        "skewnorm": scipy(lambda: stats.skewnorm.fit(x)),
    }[name]


@pytest.mark.parametrize("size", ["large", "small"])
@pytest.mark.parametrize("name", TRUTHS)
def test_maximum_likelihood(race, scaled, name, size):
    n = scaled(2_000_000 // SLOW.get(name, 1), 1000) if size == "large" else 1000
    x = TRUTHS[name](np.random.default_rng(0), n)
    options = {"trials": 10} if name == "binomial" else {}
    race(
        f"{name} distribution, {n:,} values",
        lambda: fs.fit_distribution(x, name, **options).params,
        target=30 if (name, size) == ("weibull", "large") else None,
        peers=peers(name, x),
    )


def sandwich(x, params, scores, information):
    """What a user would write around SciPy's estimate: params, then HC0 errors."""
    u, bread = np.array(scores(x, *params)), np.linalg.inv(information(*params)) / len(x)
    return np.r_[params, np.sqrt(np.diag(bread @ (u @ u.T) @ bread))]


def beta_scores(x, a, b):
    return np.log(x) - (psi(a) - psi(a + b)), np.log1p(-x) - (psi(b) - psi(a + b))


def normal_scores(x, mean, sd):
    z = (x - mean) / sd
    return z / sd, (z * z - 1) / sd


def normal_information(mean, sd):
    return np.diag([1, 2]) / sd**2


SANDWICHES = {
    "normal": lambda x: sandwich(x, stats.norm.fit(x), normal_scores, normal_information),
    "lognormal": lambda x: sandwich(np.log(x), lognormal(x), normal_scores, normal_information),
    "exponential": lambda x: sandwich(
        x, [1 / stats.expon.fit(x, floc=0)[1]], lambda x, r: [1 / r - x], lambda r: [[r**-2]]
    ),
    "poisson": lambda x: sandwich(x, [x.mean()], lambda x, m: [x / m - 1], lambda m: [[1 / m]]),
    "gamma": lambda x: sandwich(
        x,
        stats.gamma.fit(x, floc=0)[::2],
        lambda x, a, s: [np.log(x) - (np.log(s) + psi(a)), x / s**2 - a / s],
        lambda a, s: [[polygamma(1, a), 1 / s], [1 / s, a / s**2]],
    ),
    "beta": lambda x: sandwich(
        x,
        stats.beta.fit(x, floc=0, fscale=1)[:2],
        beta_scores,
        lambda a, b: np.diag(polygamma(1, [a, b])) - polygamma(1, a + b),
    ),
}


@pytest.mark.parametrize("size", ["large", "small"])
@pytest.mark.parametrize("name", SANDWICHES)
def test_with_errors(race, scaled, name, size):
    x = TRUTHS[name](np.random.default_rng(0), scaled(2_000_000) if size == "large" else 1000)

    def ours():
        result = fs.fit_distribution(x, name, vcov="HC0")
        return np.concatenate([result.params, result.se])

    race(
        f"{name} distribution with errors, {len(x):,} values",
        ours,
        peers={"scipy and numpy": Peer(lambda: SANDWICHES[name](x), rtol=1e-3)},
    )


def test_moments(race, scaled):
    x = TRUTHS["gamma"](np.random.default_rng(0), scaled(2_000_000))
    race(
        f"gamma distribution by moments, {len(x):,} values",
        lambda: fs.fit_distribution(x, "gamma", method="moments").params,
        peers={"scipy": Peer(lambda: stats.gamma.fit(x, floc=0, method="MM")[::2], rtol=1e-3)},
    )


def test_divergence(race):
    g, f = stats.t(5), stats.logistic()
    race(
        "KL divergence by quadrature",
        lambda: fs.kl_divergence(g, f),
        peers={"scipy": lambda: g.expect(lambda x: g.logpdf(x) - f.logpdf(x))},
    )
