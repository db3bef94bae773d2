"""`mle` and `m_estimate`, in Python and compiled."""

import ctypes
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import LowLevelCallable
from scipy.special import expit
from support import T, load, own_models, reference

import fastsandwich as fs

PEERS = reference("custom")


@pytest.mark.parametrize("name", ["weighted_mean", "ratio"])
def test_stacked_equations_match_delicatessen(name):
    psi, start = getattr(own_models, name)()
    fit = fs.m_estimate(psi, start, vcov="HC0")
    assert_allclose(fit.params, PEERS[name]["params"], rtol=1e-8)
    assert_allclose(fit.cov, PEERS[name]["cov"], rtol=1e-6)
    assert_allclose(fit.bread @ fit.meat @ fit.bread.T, fit.cov, rtol=1e-6)
    assert_allclose(fit.scores(), psi(fit.params), atol=1e-6)
    assert not np.allclose(fit.bread, fit.bread.T)
    assert "model se" not in str(pickle.loads(pickle.dumps(fit)))
    with pytest.raises(fs.InputError, match="needs a likelihood"):
        fit.with_vcov("model")


def test_tobit_matches_r():
    fit, R = fs.mle(*own_models.tobit(), vcov="HC0"), PEERS["tobit"]
    assert_allclose([*fit.params, fit.loglik], R["params"] + R["loglik"], rtol=1e-7)
    assert_allclose(fit.se, R["HC0"], rtol=1e-6)
    assert_allclose(fit.model_se, R["model"], rtol=1e-6)
    clustered = fit.with_vcov(fs.Cluster(load("grunfeld").firm, kind="CR0"))
    assert_allclose(clustered.se, R["CR0"], rtol=1e-6)


class Logit:
    """Columns in units from 1e-6 to 1e6, one of them a calendar year."""

    def __init__(self, n):
        rng = np.random.default_rng(n)
        z = rng.normal(size=(n, 3))
        self.y = 1.0 * (rng.random(n) < expit(z @ [0.8, -0.5, 0.3] + z[:, 0] ** 2 / 3))
        self.Z = z * [1e-6, 1e6, 5] + [0, 3e6, 2015]
        self.X = np.c_[np.ones(n), self.Z]

    def loglik(self, b):
        return self.y * (self.X @ b) - np.logaddexp(0, self.X @ b)

    def score(self, b):
        return self.X * (self.y - expit(self.X @ b))[:, None]

    def hessian(self, b):
        p = expit(self.X @ b)
        return -(self.X.T * (p * (1 - p))) @ self.X


@pytest.mark.parametrize("n", [200, 30_000])
@pytest.mark.parametrize("given", ["loglik", "score", "hessian", "psi", "jacobian"])
def test_badly_scaled_parameters(given, n):
    m, start = Logit(n), np.zeros(4)
    fit = {
        "loglik": lambda: fs.mle(m.loglik, start),
        "score": lambda: fs.mle(m.loglik, start, score=m.score),
        "hessian": lambda: fs.mle(m.loglik, start, score=m.score, hessian=m.hessian),
        "psi": lambda: fs.m_estimate(m.score, start),
        "jacobian": lambda: fs.m_estimate(m.score, start, jacobian=m.hessian),
    }[given]()
    built_in = fs.fit(m.Z, m.y, family="binomial")
    assert_allclose(fit.params, built_in.params, rtol=1e-7)
    assert_allclose(fit.se, built_in.se, rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("given", [False, True])
def test_large_counts_on_columns_far_from_zero(seed, given):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(40, 2))
    y, X = rng.poisson(np.exp(8 + z @ [0.4, -0.2])), np.c_[np.ones(40), z + 1e5]
    score = (lambda b: X * (y - np.exp(X @ b))[:, None]) if given else None
    fit = fs.mle(lambda b: y * (X @ b) - np.exp(X @ b), np.zeros(3), score=score)
    assert_allclose(fit.se, fs.fit(X[:, 1:], y, family="poisson").se, rtol=1e-6)


def test_weights_and_other_covariances():
    m = Logit(200)
    i = np.arange(200)
    weights = 1e-3 * (i % 4)
    built_in = fs.fit(m.Z, m.y, family="binomial", weights=weights)
    fits = (
        fs.mle(m.loglik, np.zeros(4), score=m.score, hessian=m.hessian, weights=weights),
        fs.m_estimate(m.score, np.zeros(4), weights=weights),
    )
    assert_allclose([fits[0].loglik, *fits[0].model_se], [built_in.loglik, *built_in.model_se])
    for vcov in "HC1", fs.Cluster(i % 17, i % 13), fs.HAC(lags=3), fs.Jackknife(i % 9):
        for fit in fits:
            assert fit.nobs == 150
            assert_allclose(fit.with_vcov(vcov).se, built_in.with_vcov(vcov).se, rtol=1e-6)


def test_a_parameter_with_a_boundary_and_a_distant_start():
    def loglik(theta):
        return -np.log(theta[1]) - 0.5 * ((T.y * 1e-4 - theta[0]) / theta[1]) ** 2

    fit = fs.mle(loglik, [1, 1], names=["mean", "sd"], vcov="model")
    assert_allclose(fit.params * 1e4, [T.y.mean(), T.y.std()], rtol=1e-8)
    assert_allclose(fit.se * 1e4, T.y.std() / np.sqrt([24, 48]), rtol=1e-6)


def test_instruments_in_other_units_than_the_regressors():
    X, Z = np.c_[np.ones(24), T.x], np.c_[np.full(24, -1e8), 1e-8 * (T.x + T.h)]
    fit = fs.m_estimate(lambda b: Z * (T.y - X @ b)[:, None], [0, 0], vcov="HC0")
    influence = np.linalg.solve(Z.T @ X, Z.T)
    residuals = T.y - X @ influence @ T.y
    assert_allclose(fit.cov, (influence * residuals**2) @ influence.T, rtol=1e-7)


@pytest.mark.parametrize("model", ["loglik", "score"])
@pytest.mark.parametrize("fault", ["separated", "collinear"])
def test_an_estimate_that_does_not_exist_is_never_returned(model, fault):
    m = Logit(200)
    m.X[:, 3] = (m.y == 0) & (np.arange(200) < 20) if fault == "separated" else 3 * m.X[:, 2]
    with pytest.raises(fs.ConvergenceError):
        (fs.mle if model == "loglik" else fs.m_estimate)(getattr(m, model), np.zeros(4))


@pytest.mark.parametrize("given", ["hessian", "jacobian"])
def test_a_supplied_matrix_that_has_lost_its_digits_is_not_used(given):
    m = Logit(200)
    m.X[:, 3] += 1e7
    fit = (
        fs.mle(m.loglik, np.zeros(4), score=m.score, hessian=m.hessian)
        if given == "hessian"
        else fs.m_estimate(m.score, np.zeros(4), jacobian=m.hessian)
    )
    assert_allclose(fit.se, fs.fit(m.X[:, 1:], m.y, family="binomial").se, rtol=1e-5)


@pytest.mark.parametrize("model", ["loglik", "score"])
@pytest.mark.parametrize("fault", ["separated", "collinear"])
def test_a_refit_that_loses_a_coefficient_keeps_the_others(model, fault):
    m, groups = Logit(200), np.arange(200) % 10
    # Without group 0, the rare column is all zero, or picks out only failures.
    rare = (groups == 0) | (groups == 1) & (m.y == 0) & (fault == "separated")
    m.X[:, 3] = rare & (np.arange(200) < 120)
    own = (fs.mle if model == "loglik" else fs.m_estimate)(getattr(m, model), np.zeros(4))
    built_in = fs.fit(m.X[:, 1:], m.y, family="binomial")
    for vcov in fs.Jackknife(groups), fs.Bootstrap(groups, draws=12, seed=0):
        with pytest.warns(fs.EstimabilityWarning, match="theta3"):
            se = own.with_vcov(vcov).se
        with pytest.warns(fs.EstimabilityWarning):
            expected = built_in.with_vcov(vcov).se
        assert_allclose(se[:3], expected[:3], rtol=1e-5)
        if fault == "separated":
            assert_allclose(se, expected, rtol=1e-5)


def test_mistakes_are_named():
    m = Logit(200)
    with pytest.raises(fs.InputError, match=r"shape \(n,\); got \(\)"):
        fs.mle(lambda b: m.loglik(b).sum(), np.zeros(4))
    with pytest.raises(fs.InputError, match="transpose"):
        fs.m_estimate(lambda b: m.score(b).T, np.zeros(4))
    with pytest.raises(fs.InputError, match="not finite at the start, in row 0"):
        fs.mle(lambda b: np.log(b[0] * m.y), [-1])
    with pytest.raises(fs.InputError, match="HC3 needs the design"):
        fs.mle(m.loglik, np.zeros(4), score=m.score, vcov="HC3")
    with pytest.raises(fs.InputError, match="score does not agree"):
        fs.mle(m.loglik, np.zeros(4), score=lambda b: 2 * m.score(b))
    with pytest.raises(fs.InputError, match="derivative does not agree"):
        fs.m_estimate(m.score, np.zeros(4), jacobian=lambda b: 1.2 * m.hessian(b))


VECTOR = ctypes.POINTER(ctypes.c_double)
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, VECTOR, VECTOR, VECTOR, VECTOR, ctypes.c_void_p)


def normal(eta, row, score, hessian, user_data):
    """With the mean and the log of the standard deviation as predictors."""
    precision = math.exp(-2 * max(eta[1], -300))
    r = row[0] - eta[0]
    score[0], score[1] = r * precision, r * r * precision - 1
    hessian[0], hessian[3] = -precision, -2 * r * r * precision
    hessian[1] = hessian[2] = -2 * r * precision
    return -eta[1] - 0.5 * r * r * precision


def test_a_compiled_function_with_and_without_a_design():
    callback, y = LowLevelCallable(CALLBACK(normal)), 1e3 * T.y
    plain = fs.mle(callback, [0, 7], data=y, vcov="model")
    assert_allclose(plain.params, [y.mean(), np.log(y.std())], rtol=1e-9)
    assert_allclose(plain.se, np.array([y.std(), 0.5**0.5]) / 24**0.5, rtol=1e-8)
    fit = fs.mle(callback, [0, 0, 7], data=y, X=T.X + 50, weights=T.w, vcov="HC0")
    squares = fs.fit(T.X + 50, y, weights=T.w, vcov="HC0")
    assert fit.names == ["Intercept", "x0", "theta2"]
    assert_allclose(fit.params[:2], squares.params, rtol=1e-9)
    assert_allclose(fit.cov[:2, :2], squares.cov, rtol=1e-8)


def test_a_numba_function_runs_in_the_parallel_pass():
    numba = pytest.importorskip("numba")
    vector = numba.types.CPointer(numba.float64)

    @numba.cfunc(numba.float64(vector, vector, vector, vector, numba.types.voidptr))
    def logit(eta, row, score, hessian, user_data):
        p = 1 / (1 + math.exp(-eta[0]))
        score[0], hessian[0] = row[0] - p, -p * (1 - p)
        return math.log(p if row[0] else 1 - p)

    m = Logit(60_000)
    fit = fs.mle(LowLevelCallable(logit.ctypes), np.zeros(4), data=m.y, X=m.Z, threads=2)
    built_in = fs.fit(m.Z, m.y, family="binomial")
    assert_allclose([fit.loglik, *fit.se], [built_in.loglik, *built_in.se], rtol=1e-8)


def test_a_wrong_signature_is_refused():
    wrong = LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs))
    with pytest.raises(fs.InputError, match="signature must be"):
        fs.mle(wrong, [0], data=T.y)
