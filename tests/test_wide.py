"""Designs wide enough for panels, strips and threads, and the matrix steps at awkward sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsandwich as fs
from fastsandwich.kernels.base.symmetric import inverse_root, is_definite, sandwich

SIZES = [1, 2, 3, 7, 16, 17, 31, 32, 33, 48, 49, 65, 130, 531]


def definite(size, seed=0):
    root = np.random.default_rng([seed, size]).standard_normal((size, 2 * size + 3))
    return root @ root.T


def assert_close(actual, expected, tolerance=1e-11):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("size", SIZES)
def test_a_root_is_the_inverse_of_choleskys(size, threads):
    matrix = definite(size)
    assert_close(inverse_root(matrix, threads), np.linalg.inv(np.linalg.cholesky(matrix)))


@pytest.mark.parametrize("size", SIZES)
def test_definiteness_turns_at_the_least_eigenvalue(size):
    matrix = definite(size)
    least = np.linalg.eigvalsh(matrix)[0] * np.eye(size)
    assert is_definite(matrix - 0.999 * least, 2)
    assert not is_definite(matrix - 1.001 * least, 2)
    with pytest.raises(np.linalg.LinAlgError):
        inverse_root(matrix - 1.001 * least)


@pytest.mark.parametrize("share", [1, 0.02])
@pytest.mark.parametrize("size", SIZES)
def test_a_sandwich_of_any_shape(size, share):
    rng, inner = np.random.default_rng(size), definite(size)
    for rows in (1, size, size + 5, size // 2 + 1):
        outer = rng.standard_normal((size, rows)).T * (rng.random((rows, size)) < share)
        result = sandwich(outer, inner, 3)
        assert_close(result, outer @ inner @ outer.T)
        assert (result == result.T).all()


@pytest.mark.filterwarnings("ignore::fastsandwich.EstimabilityWarning")
@pytest.mark.parametrize("vcov", ["HC0", "HC3", "CR0"])
@pytest.mark.parametrize("k", [*range(1, 14), 30, 33, 64, 122, 123, 257])
def test_weighted_least_squares_at_every_width(k, vcov):
    """One column repeats two others, so the panels hold a column that is left out."""
    rng, n = np.random.default_rng(k), 2500
    X = rng.standard_normal((n, k)) + rng.standard_normal((n, 1)) + 3
    y, w, groups = rng.standard_normal(n), rng.uniform(0.5, 2, n), rng.integers(1200, size=n)
    Z = np.column_stack([np.ones(n), X])
    bread = np.linalg.inv(Z.T @ (Z * w[:, None]))
    params = bread @ Z.T @ (w * y)
    scores = Z * (w * (y - Z @ params))[:, None]
    if vcov == "HC3":
        scores /= 1 - (w * (Z @ bread * Z).sum(axis=1))[:, None]
    if vcov == "CR0":
        scores = np.array([np.bincount(groups, column) for column in scores.T]).T
    given = fs.Cluster(groups, kind="CR0") if vcov == "CR0" else vcov

    copy = k // 2 + 1
    for design, kept in (
        (X, np.arange(k + 1)),
        (np.insert(X, copy, X[:, 0] + X[:, copy - 1], 1), np.delete(np.arange(k + 2), copy + 1)),
    ):
        result = fs.fit(design, y, weights=w, vcov=given, threads=3)
        assert_close(result.params[kept], params, 1e-9)
        assert_close(result.cov[np.ix_(kept, kept)], bread @ scores.T @ scores @ bread, 1e-9)


@pytest.mark.parametrize("groups", [50, 20_000, 60_000])
def test_more_threads_than_keep_a_table(groups):
    rng, n = np.random.default_rng(groups), 120_001
    X, y, labels = rng.random((n, 6)), rng.poisson(2, n), rng.integers(groups, size=n)
    result = fs.fit(X, y, family="poisson", vcov=fs.Cluster(labels, kind="CR0"), threads=24)
    Z = np.column_stack([np.ones(n), X])
    mean = np.exp(Z @ result.params)
    sums = np.array([np.bincount(labels, column * (y - mean)) for column in Z.T])
    bread = np.linalg.inv(Z.T @ (Z * mean[:, None]))
    assert_close(result.cov, bread @ sums @ sums.T @ bread, 1e-8)
