"""The inverse Gaussian, Tweedie and negative binomial families."""

import pickle
from functools import partial

import mpmath as mp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from support import T, load, reference

import fastsandwich as fs
from fastsandwich.families import resolve
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families import negative_binomial as kernel
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe

PEOPLE, PEERS = load("randhie"), reference("families")
X = PEOPLE[["coinsurance", "age", "diseases"]].to_numpy(float)
WEIGHTS, OFFSET = 1 / PEOPLE.family_size.to_numpy(), PEOPLE.year.to_numpy() / 50
VISITS, SPENDING = PEOPLE.visits.to_numpy(), PEOPLE.spending.to_numpy()
CASES = {
    "inverse_gaussian": ("inverse_gaussian", 1 + np.log1p(SPENDING)),
    "tweedie": (fs.Tweedie(1.6), SPENDING),
    "negative_binomial": ("negative_binomial", VISITS),
}


def negative_binomial(X, y, **options):
    return fs.fit(X, y, family="negative_binomial", **options)


@pytest.mark.parametrize("name", CASES)
def test_expected_bread_equals_sandwich(name):
    (family, y), peer = CASES[name], PEERS[name]
    fit = fs.fit(X, y, family=family, weights=WEIGHTS, offset=OFFSET, bread="expected")
    assert_allclose(fit.params, peer["params"], rtol=1e-7)
    for vcov, se in peer["se"].items():
        estimator = fs.Cluster(PEOPLE.person) if vcov == "CR1" else vcov
        assert_allclose(fit.with_vcov(estimator).se, se, rtol=1e-7, err_msg=vcov)
    assert_allclose(fit.loglik, np.nan if name == "tweedie" else peer["loglik"], rtol=1e-10)


@pytest.mark.parametrize("power", [-0.5, 0, 1, 1.01, 1.5, 2, 2.5, 3])
@pytest.mark.filterwarnings("ignore")
def test_tweedie_equals_statsmodels(power):
    y = np.log1p(SPENDING) + (power >= 2)
    fit = fs.fit(X, y, family=fs.Tweedie(power), weights=WEIGHTS, offset=OFFSET, vcov="HC0")
    family = sm.families.Tweedie(var_power=power)
    peer = sm.GLM(y, sm.add_constant(X), family, var_weights=WEIGHTS, offset=OFFSET)
    params = peer.fit(tol=1e-13, tol_criterion="params").params
    bread, scores = np.linalg.inv(-peer.hessian(params, 1.0)), peer.score_obs(params, 1.0)
    assert_allclose(fit.params, params, rtol=1e-8)
    assert_allclose(fit.cov, bread @ scores.T @ scores @ bread, rtol=1e-8)
    assert_allclose(fit.dispersion, peer.estimate_scale(peer.predict(params)), rtol=1e-9)


@pytest.mark.parametrize("family", ["inverse_gaussian", fs.Tweedie(1.3), fs.Tweedie(4.5)])
def test_power_derivatives(family):
    power, eta = getattr(family, "power", 3), np.array([-40, -3.3, -1e-9, 0.4, 2.6, 50])
    for y in (1e-6, 2.3, 1e9):
        _, u, h, expected = resolve(family).derivatives(np.full(len(eta), y), eta)
        with mp.workdps(100):
            a, b = 1 - mp.mpf(power), 2 - mp.mpf(power)

            def loglik(eta, y=y, a=a, b=b):
                return y * mp.exp(a * eta) / a - mp.exp(b * eta) / b

            assert_allclose(u, [float(mp.diff(loglik, e)) for e in eta], rtol=1e-12)
            assert_allclose(h, [-float(mp.diff(loglik, e, 2)) for e in eta], rtol=1e-12)
        assert_allclose(expected, np.exp((2 - power) * eta), rtol=1e-12)


@pytest.mark.parametrize("family", ["inverse_gaussian", fs.Tweedie(1.5), fs.Tweedie(2.5)])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_units_of_y_move_only_the_intercept(family, unit):
    plain, scaled = (fs.fit(T.X, (T.c + 1) * factor, family=family) for factor in (1, unit))
    assert_allclose(scaled.params - plain.params, [np.log(unit), 0], atol=1e-9)
    assert_allclose(scaled.se, plain.se, rtol=1e-8)


def test_inverse_gaussian_loglik_is_scipys():
    y = T.c + 1
    fit = fs.fit(T.X, y, family="inverse_gaussian")
    mean = y - fit.residuals()
    dispersion = np.mean((y - mean) ** 2 / (mean**2 * y))
    density = stats.invgauss(mean * dispersion, scale=1 / dispersion)
    assert_allclose(fit.loglik, density.logpdf(y).sum(), rtol=1e-12)


@pytest.mark.parametrize("power", [0.5, np.nan, np.inf, "1.5", None])
def test_impossible_powers_are_refused(power):
    with pytest.raises(fs.InputError, match="power"):
        fs.Tweedie(power)


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        (fs.Tweedie(1.5), T.c - 1, "not be negative"),
        (fs.Tweedie(2), T.c, "be positive"),
        ("inverse_gaussian", T.c, "be positive"),
        ("negative_binomial", T.c - 1, "not be negative"),
        ("tweedie", T.c, r"fs\.Tweedie\(power\)"),
    ],
)
def test_bad_input_is_named(family, y, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fit(T.X, y, family=family)


@pytest.mark.parametrize("alpha", [1e-14, 1e-7, 0.003, 0.099, 0.11, 2, 4000])
def test_negative_binomial_derivatives(alpha):
    t = (np.arcsinh(np.sqrt(alpha)) - kernel.START) / kernel.SCALE

    def loglik(y, eta, t):
        theta = mp.sinh(kernel.START + kernel.SCALE * t) ** -2
        gammas = mp.loggamma(y + theta) - mp.loggamma(theta) - y * mp.log(theta)
        saturated = y * mp.log(y) - y if y else 0
        return gammas + y * eta - (y + theta) * mp.log1p(mp.exp(eta) / theta) - saturated

    small = [(0, -30), (0, 1.5), (1, -9), (3, 1.0), (12, 30)]  # these are read from a table
    for rows in (small, [(2.5, 0.1), (700, 6.5), (1e9, 20.7), (1e9, 3)]):
        y, eta = np.array(rows).T
        rows_in = Rows([], {"y": y, "offset": eta}, len(y))
        model = Model(rows_in, kernel.NegativeBinomial(), False)
        model.array("params")[-1] = t
        _, value, u, h = observe(model, ["loglik", "u", "h"], 1)
        with mp.workdps(70):
            exact = [
                [
                    float(mp.diff(partial(loglik, mp.mpf(y)), (e, t), order))
                    for order in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
                ]
                for y, e in rows
            ]
        rtol = 1e-11 + 4e-16 / np.sqrt(alpha)  # the angle's own rounding
        assert_allclose(np.column_stack([value, u, -h]), exact, rtol=rtol, atol=1e-13)


def test_negative_binomial_equals_fixest():
    peer, fit = PEERS["fenegbin"], negative_binomial(X, VISITS, offset=OFFSET)
    assert_allclose([*fit.params, fit.theta], [*peer["params"], peer["theta"]], rtol=1e-7)
    assert_allclose(fit.se, peer["HC1"], rtol=1e-7)
    assert_allclose(fit.with_vcov(fs.Cluster(PEOPLE.person)).se, peer["CR1"], rtol=1e-7)


def test_theta_equals_glm_nb():
    options = {"weights": WEIGHTS, "offset": OFFSET, "bread": "expected", "vcov": "model"}
    fit, peer = negative_binomial(X, VISITS, **options), PEERS["negative_binomial"]
    assert_allclose(fit.theta, peer["theta"], rtol=1e-8)
    assert_allclose(fit.theta_se, peer["theta_se"], rtol=1e-4)  # MASS takes it a step early


def test_the_joint_sandwich_equals_statsmodels():
    fit = negative_binomial(X, VISITS, vcov="HC0")
    peer = sm.NegativeBinomial(VISITS, sm.add_constant(X))
    joint = np.append(fit.params, 1 / fit.theta)
    peer._transparams = False
    scores, bread = peer.score_obs(joint), np.linalg.inv(-peer.hessian(joint))
    assert_allclose(bread @ peer.score(joint), 0, atol=1e-10)
    assert_allclose(fit.loglik, peer.loglike(joint), rtol=1e-12)
    outer = scores.T @ scores
    covariances = {"HC0": bread @ outer @ bread, "model": bread, "OPG": np.linalg.inv(outer)}
    for vcov, cov in covariances.items():
        other = fit.with_vcov(vcov)
        assert_allclose(other.cov, cov[:4, :4], rtol=1e-5)  # its scores are numerical
        assert_allclose(other.theta_se, np.sqrt(cov[4, 4]) * fit.theta**2, rtol=1e-5)


def test_predictions():
    fit, Z = negative_binomial(X, VISITS), sm.add_constant(X)
    half = stats.norm.ppf(0.95) * np.sqrt(np.einsum("ia,ab,ib->i", Z, fit.cov, Z))
    bounds = np.exp((Z @ fit.params)[:, None] + np.outer(half, [0, -1, 1]))
    assert_allclose(fit.predict(interval=0.9), bounds, rtol=1e-9)
    assert_allclose(fit.predict(X, interval=0.9), bounds, rtol=1e-9)
    mean = bounds[:, 0]
    pearson = (VISITS - mean) / np.sqrt(mean + mean**2 / fit.theta)
    assert_allclose(fit.residuals("pearson"), pearson, rtol=1e-9)


def test_theta_is_hidden_from_the_coefficients():
    fit = negative_binomial(X, VISITS, vcov="HC0")
    scores = fit.scores()
    assert fit.names == ["Intercept", "x0", "x1", "x2"] and scores.shape == (len(X), 4)
    assert_allclose(fit.bread @ fit.meat @ fit.bread, fit.cov, rtol=1e-9)
    assert_allclose(fs.sandwich(scores, -fit.hessians().sum(axis=0), "HC0"), fit.cov, rtol=1e-9)
    assert fit.with_vcov("HC1").factor == pytest.approx(len(X) / (len(X) - 4))
    assert pickle.loads(pickle.dumps(fit)).theta_se == fit.theta_se == fit.to_dict()["theta_se"]
    assert f"theta {fit.theta:.4f}" in fit.summary()


@pytest.mark.parametrize("vcov", ["HC1", "HC3", "OPG", "model"])
def test_no_overdispersion_gives_the_poisson_limit(vcov):
    y = 3 + T.i % 2
    with pytest.warns(fs.FastSandwichWarning, match="Poisson limit"):
        fit = negative_binomial(T.X, y, vcov=vcov)
    poisson = fs.fit(T.X, y, family="poisson", vcov=vcov)
    assert fit.theta == np.inf and np.isnan(fit.theta_se) and "Poisson limit" in fit.summary()
    assert_allclose([*fit.params, fit.loglik], [*poisson.params, poisson.loglik])
    assert_allclose(fit.cov, poisson.cov)


def test_a_variance_exactly_equal_to_the_mean_is_the_limit():
    with pytest.warns(fs.FastSandwichWarning, match="Poisson limit"):
        assert negative_binomial(np.empty((20, 0)), [0, 2] * 10).theta == np.inf


@pytest.mark.parametrize("level", [0.05, 3, 1e3, 1e7])
@pytest.mark.parametrize("theta", [0.02, 1, 300, np.inf])
@pytest.mark.filterwarnings("ignore:The counts show no")
def test_the_maximum_is_found_at_any_level_and_dispersion(level, theta):
    rng = np.random.default_rng(5)
    x = rng.standard_normal(1500)
    mean = level * np.exp(x / 2) * (rng.gamma(theta, 1 / theta, len(x)) if theta < np.inf else 1)
    y = rng.poisson(mean)
    fit = negative_binomial(x, y)
    mean = y - fit.residuals()
    best = np.round(fit.theta, 6)
    for rival in [best * 0.9, best * 1.1, 0.1, 10, 1e4]:
        if rival < 1e8:
            assert stats.nbinom.logpmf(y, rival, rival / (rival + mean)).sum() < fit.loglik
    assert_allclose(fit.scores().sum(axis=0) * fit.model_se, 0, atol=1e-7)


@pytest.mark.parametrize("family", ["negative_binomial", fs.Tweedie(1.5)])
def test_separation_and_collinearity(family):
    dummy = np.arange(len(X)) < 50
    y = np.where(dummy, 0, VISITS)
    with pytest.warns(fs.EstimabilityWarning) as caught:
        fit = fs.fit(np.column_stack([X, dummy, 2 * X[:, 1] + 1]), y, family=family)
    rest = fs.fit(X[50:], y[50:], family=family)
    assert len(caught) == 2 and fit.nobs == rest.nobs
    assert_allclose(fit.params, [*rest.params, np.nan, np.nan], rtol=1e-8)
    assert_allclose(fit.se, [*rest.se, np.nan, np.nan], rtol=1e-8)
    assert_allclose(getattr(fit, "theta_se", 0), getattr(rest, "theta_se", 0), rtol=1e-8)
    with pytest.raises(fs.SeparationError):
        fs.fit(X, 0 * y, family=family)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("intercept", [True, False])
def test_frequencies_equal_repeated_rows(name, intercept):
    (family, y), copies = CASES[name], 20 * (PEOPLE.site.to_numpy() % 4)
    options = {"family": family, "intercept": intercept, "vcov": "HC3"}
    short = fs.fit(X, y, freq_weights=copies, **options)
    long = fs.fit(X.repeat(copies, axis=0), y.repeat(copies), **options)
    assert_allclose([*short.params, short.loglik], [*long.params, long.loglik], rtol=1e-8)
    assert_allclose(short.cov, long.cov, rtol=1e-7)
