import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import T

import fastsandwich as fs
from fastsandwich.covariance.base import Estimator, Meat

X = np.column_stack([np.ones(24), T.x])
S = X * (T.y - X @ np.linalg.lstsq(X, T.y, rcond=None)[0])[:, None]


@pytest.mark.parametrize(
    ("vcov", "errors"),
    [
        ("HC0", (0.3051343, 0.1000058)),
        ("HC1", (0.3187024, 0.1044526)),
        (fs.Cluster(T.g, kind="CR0"), (0.4514954, 0.0950613)),
        (fs.Cluster(T.g), (0.5057042, 0.1064748)),
    ],
)
def test_least_squares_scores(vcov, errors):
    cov = fs.sandwich(S, X.T @ X, vcov)
    assert_allclose(np.sqrt(cov.diagonal()), errors, atol=1e-7)
    assert_allclose(fs.meat(S, vcov), X.T @ X @ cov @ X.T @ X, rtol=1e-12)


@pytest.mark.parametrize("k", [1, 2, 4, 7, 8, 9, 20, 37])
@pytest.mark.parametrize("n", [50, 26_003])
def test_any_size_and_layout(n, k):
    rng = np.random.default_rng(k)
    scores, labels = rng.integers(-9, 9, (n, k)).astype(float), rng.integers(17, size=n)
    sums = pd.DataFrame(scores).groupby(labels).sum().to_numpy()
    wide = np.repeat(scores, 2, axis=1)
    layouts = [np.asfortranarray(scores), wide[:, ::2], scores.astype("f4"), pd.DataFrame(scores)]
    for given in (scores, np.hstack([scores, scores])[:, :k], *layouts):
        assert_allclose(fs.meat(given), scores.T @ scores, rtol=0)
        assert_allclose(fs.meat(given, fs.Cluster(labels, kind="CR0")), sums.T @ sums, rtol=0)


@pytest.mark.parametrize("row", [0, 20_000, 29_999])
def test_a_bad_score_in_a_large_matrix_is_named(row):
    scores = np.ones((30_000, 7))
    scores[row, row % 7] = np.nan
    for vcov in ("HC0", fs.Cluster(np.arange(30_000) % 9), fs.HAC(lags=2)):
        with pytest.raises(fs.InputError, match=f"'x{row % 7}' is missing .* row {row}"):
            fs.meat(scores, vcov)


def test_information_need_not_be_symmetric_or_well_scaled():
    A, units = np.array([[3.0, 1.0], [-2.0, 5.0]]), np.array([1e-12, 1e9])
    B = np.linalg.inv(A)
    assert_allclose(fs.sandwich(S, A, "HC0"), B @ S.T @ S @ B.T)
    outer = np.outer(units, units)
    assert_allclose(fs.sandwich(S * units, A * outer, "HC0") * outer, B @ S.T @ S @ B.T)


def test_covariances_without_a_meat():
    assert_allclose(fs.sandwich(S, X.T @ X, "model"), np.linalg.inv(X.T @ X))
    assert_allclose(fs.sandwich(S, X.T @ X, "OPG"), np.linalg.inv(S.T @ S))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fs.meat(S, "model"), "no meat"),
        (lambda: fs.meat(S, "HC3"), "scores alone"),
        (lambda: fs.meat(S[:0]), "empty"),
        (lambda: fs.meat(S[:2], "HC1"), "more rows"),
        (lambda: fs.meat(np.where(T.i[:, None] == 5, np.nan, S)), "row 5"),
        (lambda: fs.meat(np.where(T.i[:, None] == 5, np.inf, S), fs.Cluster(T.g)), "row 5"),
        (lambda: fs.meat(S, fs.Cluster(T.g[1:])), "23 rows, but scores has 24"),
        (lambda: fs.sandwich(S, np.eye(3)), r"shape \(2, 2\)"),
        (lambda: fs.sandwich(S, np.ones((2, 2))), "singular"),
        (lambda: fs.sandwich(S, np.zeros((2, 2))), "singular"),
        (lambda: fs.sandwich(S, np.eye(2) * np.nan), "finite"),
        (lambda: fs.sandwich(S, -X.T @ X, "model"), "minus the summed Hessian"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(fs.InputError, match=message):
        call()


def test_overflow_is_an_error():
    with pytest.raises(fs.InputError, match="overflow"):
        fs.meat(np.full((9000, 20), 1e200))


def test_an_estimator_needs_only_its_meat():
    class Doubled(Estimator):
        def meat(self, scores):
            return Meat("Doubled", scores.outer(), factor=2)

    for fit in (fs.fit(T.X, T.c, family="poisson"), fs.fit_distribution(T.y, "normal")):
        np.testing.assert_allclose(fit.with_vcov(Doubled()).cov, 2 * fit.with_vcov("HC0").cov)
    np.testing.assert_allclose(fs.meat(T.X, Doubled()), 2 * T.X.T @ T.X)
    with pytest.warns(fs.EstimabilityWarning, match="One row alone"):
        fs.fit(np.column_stack([T.x, T.i == 0]), T.y, vcov=Doubled())
