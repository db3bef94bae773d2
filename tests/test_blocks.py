"""Sizes at which work is cut into blocks for the threads, against formulas that need no blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import spatial, stats
from support import DenseFit
from support.cases import simulate
from support.dependence import Recorded, assert_same_matrix, kernel_weights

import fastsandwich as fs
from fastsandwich.covariance.cells import argsort
from fastsandwich.kernels.base.mapping import in_blocks

N = 70_001


@pytest.fixture(scope="module", params=[False, True], ids=["whole", "with gaps"])
def pair(request):
    X, y = simulate(N, 3, "poisson", "log")
    weights = 1.0 * (np.arange(N) % 1000 >= 200) if request.param else None
    options = {"family": "poisson", "weights": weights}
    return fs.fit(X, y, threads=3, **options), DenseFit(X, y, **options)


def test_rows(pair):
    fit, dense = pair
    assert_allclose(fit.predict(), dense.mu)
    assert_allclose(fit.predict(np.ascontiguousarray(dense.X[:, 1:])), dense.mu)
    assert_allclose(fit.residuals("pearson"), dense.u / np.sqrt(dense.mu), atol=1e-9)
    assert_allclose(fit.hessians(), -np.einsum("i,ia,ib->iab", dense.mu, dense.X, dense.X), 0, 1e-3)
    half = stats.norm.ppf(0.95) * np.sqrt((dense.X @ dense.cov() * dense.X).sum(axis=1))
    assert_allclose(fit.predict(interval=0.9)[:, 2], np.exp(dense.eta + half))


@pytest.mark.parametrize("kernel", ["parzen", "quadratic_spectral"])
def test_a_prewhitened_series_in_any_order(pair, kernel):
    (fit, dense), time = pair, np.random.default_rng(0).permutation(N)
    series = np.zeros((N, dense.k))
    series[time[dense.rows]] = dense.scores
    series = series[time[dense.rows].min() : time[dense.rows].max() + 1]
    A = np.linalg.lstsq(series[:-1], series[1:], rcond=None)[0]
    white = (series[1:] - series[:-1] @ A) @ np.linalg.inv(np.eye(dense.k) - A)
    lags = np.fft.fftfreq(2**18, 2**-18)
    spectrum = np.fft.fft(white, len(lags), axis=0)
    meat = (spectrum.conj().T * np.fft.fft(kernel_weights(lags / 9, kernel))) @ spectrum / len(lags)
    found = fit.with_vcov(fs.HAC(kernel, bandwidth=9, prewhite=True, time=time), adjust=1)
    assert_same_matrix(found.meat, meat.real, 1e-8)


def test_cr2_on_single_rows_is_hc2(pair):
    fit, dense = pair
    found = fit.with_vcov(fs.Cluster(np.arange(N), kind="CR2"))
    assert_same_matrix(found.cov, dense.cov("HC2"), 1e-8)
    design, h = np.sqrt(dense.mu)[:, None] * dense.X, dense.leverage
    basis, squares = np.linalg.qr(design)[0], (design @ dense.bread[1]) ** 2 / (1 - h)
    variance = np.square(basis.T * squares @ basis).sum() + squares**2 @ (1 - 2 * h)
    assert found.df[1] == pytest.approx((squares @ (1 - h)) ** 2 / variance, rel=1e-8)


def test_conley():
    rng = np.random.default_rng(0)
    scores, (lat, lon) = rng.standard_normal((N, 2)), rng.uniform(0, 30, (2, N))
    north, east = np.radians([lat, lon])
    points = np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )
    i, j = spatial.KDTree(points).query_pairs(2 * np.sin(30 / 6371 / 2), output_type="ndarray").T
    meat = scores.T @ scores + scores[i].T @ scores[j] + scores[j].T @ scores[i]
    assert_same_matrix(fs.meat(scores, fs.Conley(lat, lon, 30), threads=3), meat * N / (N - 2))


def test_a_clustered_bootstrap_of_least_squares():
    (X, y), drawn = simulate(N, 2), []
    fit = fs.fit(X, y, vcov=Recorded(np.arange(N) % 20, 3, 0, drawn), threads=3)
    refits = [fs.fit(X, y, freq_weights=f).params for f in drawn]
    assert_same_matrix(fit.cov, np.cov(refits, rowvar=False))


@pytest.mark.parametrize("top", [1, 3000, 2**31, 2**62])
def test_argsort(top):
    keys = np.random.default_rng(0).integers(top, size=5000)
    assert (argsort(keys, 2) == keys.argsort(kind="stable")).all()


def test_blocks_keep_their_order_the_error_state_and_exceptions():
    with np.errstate(divide="ignore"):
        assert in_blocks(lambda b: (b.stop, np.log(0.0)), 5, 2, 2) == [
            (s, -np.inf) for s in (2, 4, 5)
        ]
    with pytest.raises(ZeroDivisionError):
        in_blocks(lambda block: 1 / (block.start - 7), 99, 1, 2)


@pytest.mark.parametrize("method", ["scores", "residuals", "leverage", "predict", "hessians"])
def test_every_method_notices_changed_data(method):
    X, y = simulate(300, 2)
    fit = fs.fit(X, y)
    X[200, 1] += 1
    with pytest.raises(fs.InputError, match="changed"):
        getattr(fit, method)()
