"""SciPy sparse designs give the dense answer."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastsandwich as fs

RNG = np.random.default_rng(0)
X = RNG.integers(1, 9, (700, 6)) * (RNG.random((700, 6)) < 0.2)
Y = RNG.poisson(np.exp(X @ np.linspace(-0.1, 0.1, 6)))
G = np.arange(700) % 23


def wide_indices(matrix):
    matrix = sparse.csr_array(matrix.astype(float))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def with_duplicates(matrix):
    half = sparse.csr_array(matrix / 2)
    parts = np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr
    return sparse.csr_array(parts, shape=matrix.shape)


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, wide_indices, with_duplicates]
)
def test_equals_dense(form):
    for options in {"vcov": "HC3"}, {"vcov": fs.Cluster(G, kind="CR2")}, {"absorb": G}:
        ours, dense = (fs.fit(x, Y, family="poisson", **options) for x in (form(X), X))
        assert_allclose(ours.cov, dense.cov, rtol=1e-10, atol=1e-16)
    ours, dense = (fs.fit(x, Y) for x in (form(X), X))
    assert_allclose(ours.predict(form(X[:9])), dense.predict(X[:9]), rtol=1e-12)
    assert_allclose(fs.meat(form(X)), X.T @ X, rtol=1e-13)
    many = fs.fit_many(form(X), Y, by=G % 3)
    assert_allclose(many.se, fs.fit_many(X, Y, by=G % 3).se, rtol=1e-10)


def test_missing_values_and_limits():
    holed = X.astype(float)
    holed[5, 2] = np.nan
    with pytest.raises(fs.InputError, match="'x2' is missing .* row 5"):
        fs.fit(sparse.csr_array(holed), Y)
    assert fs.fit(sparse.csr_array(holed), Y, missing="drop").nobs == 699
    with pytest.raises(fs.InputError, match="1,000,000 columns, over the limit"):
        fs.fit(sparse.csr_array((700, 10**6)), Y)


def test_is_never_dense():
    n, k = 40_000, 100
    design = sparse.csr_array((np.ones(n), np.arange(n) % k, np.arange(n + 1)))
    y = np.sin(np.arange(n))
    tracemalloc.start()
    fit = fs.fit(design, y, intercept=False, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(fit.params, y.reshape(-1, k).mean(axis=0), atol=1e-14)
    assert peak < 8 * n * k / 10


@pytest.mark.parametrize("n", [1000, 1060, 1100])  # last tiles of several lengths
@pytest.mark.parametrize("levels", [45, 130])
def test_mostly_zero_rows_beside_full_ones(n, levels):
    rng = np.random.default_rng(n)
    X = np.eye(levels)[np.arange(n) % levels, 1:] * rng.normal(size=(n, 1))
    X = np.column_stack([X, rng.normal(size=(n, 2))])
    X[[128, 300]] = rng.normal(size=(2, levels + 1))
    y, w = rng.normal(size=n), rng.uniform(1, 2, n)
    Z = np.column_stack([np.ones(n), X])
    bread = np.linalg.inv(Z.T * w @ Z)
    scores = Z.T * w * (y - Z @ bread @ Z.T @ (w * y))
    fit = fs.fit(X, y, weights=w, vcov="HC0")
    assert_allclose(fit.cov, bread @ scores @ scores.T @ bread, rtol=1e-8, atol=1e-12)
