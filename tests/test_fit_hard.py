"""Data that is hard on a solver, both small and large enough to start from a subsample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DenseFit, T
from support.cases import simulate

import fastsandwich as fs
from fastsandwich.families import resolve
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status

LOGIT, POISSON = {"family": "binomial"}, {"family": "poisson"}
PROBIT, CLOGLOG = LOGIT | {"link": "probit"}, LOGIT | {"link": "cloglog"}
both_sizes = pytest.mark.parametrize("n", [400, 120_000])


def sorted_by_response(rng, X):
    y = rng.logistic(size=len(X)) < X[:, 0]
    return X[np.argsort(y)], np.sort(y), LOGIT


def trend(rng, X):
    X[:, 0] = np.linspace(0, 1, len(X))
    return X, rng.poisson(np.exp(25 * X[:, 0] - 15)), POISSON


def rare_events(rng, X):
    return X, np.isin(np.arange(len(X)), [301, 302, 305, 311, 330]), LOGIT


def rare_dummy(rng, X):
    y = rng.poisson(0.5, len(X))
    X[:, 1], X[301:305, 1], y[301:305] = 0, 1, [900, 0, 2000, 400]
    return X, y, POISSON


def rare_dummy_for_rare_events(rng, X):
    y = rng.random(len(X)) < 10 / len(X)
    X[:, 1], X[301:305, 1], y[301:305] = 0, 1, [1, 0, 1, 1]
    return X, y, CLOGLOG


def heavy_tailed_column(rng, X):
    X[:, 0] = rng.standard_cauchy(len(X))
    return X, rng.standard_normal(len(X)) < X[:, 0], PROBIT


def one_wild_value(rng, X):
    y = rng.logistic(size=len(X)) < X[:, 0]
    X[301, 0], y[301] = 1e5, False
    return X, y, LOGIT


def heavy_tailed_counts(rng, X):
    return X, np.floor(np.exp(X[:, 0] + 4 * rng.standard_normal(len(X)))), POISSON


def heavy_tailed_costs(rng, X):
    return X, np.exp(X[:, 0] + 4 * rng.standard_normal(len(X))), {"family": "gamma"}


def huge_counts(rng, X):
    return X, rng.poisson(np.exp(25 + X[:, 0]) * rng.gamma(2, size=len(X))), POISSON


def huge_offset(rng, X):
    return X, rng.poisson(2, len(X)), POISSON | {"offset": 500 + X[:, 0] ** 2}


def varied_offset(rng, X):
    offset = 8 * rng.standard_normal(len(X))
    return X, rng.logistic(size=len(X)) < X[:, 0] + offset, LOGIT | {"offset": offset + 40}


def uneven_weights(rng, X):
    weights = np.exp(3 * rng.standard_normal(len(X)))
    return X, rng.logistic(size=len(X)) < X[:, 0], LOGIT | {"weights": weights}


def nearly_separated(rng, X):
    y, middle = X[:, 0] > 0, np.argsort(abs(X[:, 0]))[:12]
    y[middle] = np.arange(12) % 2
    return X, y, LOGIT


def nearly_collinear(rng, X):
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    return X, rng.poisson(np.exp(X[:, 0] / 2)), POISSON


def nearly_perfect(rng, X):
    return X, 1000 + X[:, 0] + 1e-4 * rng.standard_normal(len(X)), {}


def mean_near_zero(rng, X):
    X[:, 0] = rng.random(len(X))
    y = (0.001 + X[:, 0]) * rng.gamma(3, size=len(X))
    return X[:, :1], y, {"family": "gamma", "link": "identity"}


def negative_values_under_a_log_link(rng, X):
    return X, np.exp(X[:, 0] - 1) + rng.standard_normal(len(X)), {"link": "log"}


HARD = [
    sorted_by_response,
    trend,
    rare_events,
    rare_dummy,
    rare_dummy_for_rare_events,
    heavy_tailed_column,
    one_wild_value,
    heavy_tailed_counts,
    heavy_tailed_costs,
    huge_counts,
    huge_offset,
    varied_offset,
    uneven_weights,
    nearly_separated,
    nearly_collinear,
    nearly_perfect,
    mean_near_zero,
    negative_values_under_a_log_link,
]


@both_sizes
@pytest.mark.parametrize("make", HARD)
def test_hard_data_matches_the_dense_fit(make, n):
    rng = np.random.default_rng(0)
    X, y, options = make(rng, rng.standard_normal((n, 2)))
    fit, dense = fs.fit(X, y, **options), DenseFit(X, y, **options)
    assert fit.nobs == n
    assert_allclose((fit.params - dense.params) / fit.se, 0, atol=1e-6)
    # The dense sandwich is formed from each row's influence, which keeps its digits.
    influence = dense.scores @ dense.bread
    assert_allclose(fit.se, np.sqrt((influence**2).sum(axis=0) * n / (n - dense.k)), rtol=1e-8)


@both_sizes
@pytest.mark.parametrize("options", [LOGIT, PROBIT, CLOGLOG, POISSON], ids=str)
@pytest.mark.parametrize("rows", [slice(301, 302), slice(301, 304), slice(None, None, 2)], ids=str)
def test_separation_of_few_or_many_rows(n, options, rows):
    X, y = simulate(
        n, 3, options["family"], options.get("link", "log" if options == POISSON else "logit")
    )
    X[:, 2], X[rows, 2], y[rows] = 0, 1, 0
    with pytest.warns(fs.FastSandwichWarning, match="x2"):
        fit = fs.fit(X, y, **options)
    kept = X[:, 2] == 0
    dense = DenseFit(X[kept, :2], y[kept], **options)
    assert_array_equal(fit.rows, np.flatnonzero(kept))
    assert_allclose(fit.params, [*dense.params, np.nan], rtol=1e-8)
    assert_allclose(fit.se, [*dense.se(), np.nan], rtol=1e-8)


@both_sizes
@pytest.mark.parametrize("options", [LOGIT, PROBIT, CLOGLOG], ids=str)
def test_complete_separation_by_a_thin_margin(n, options):
    X = np.random.default_rng(0).standard_normal((n, 3))
    with pytest.raises(fs.InputError, match="(?i)complete separation"):
        fs.fit(X, X @ [1, -2, 0.5] > 0.3, **options)


@both_sizes
@pytest.mark.filterwarnings("ignore::fastsandwich.FastSandwichWarning")
@pytest.mark.parametrize(
    ("options", "mean"),
    [
        ({}, lambda eta: eta),
        ({"link": "log"}, np.exp),
        ({"family": "gamma"}, np.exp),
        (POISSON, np.exp),
        (LOGIT, lambda eta: 1 / (1 + np.exp(-eta))),
    ],
)
@pytest.mark.parametrize("params", [(0.3, 0.7, -0.2), (0, 0, 0)])
def test_a_perfect_fit(n, options, mean, params):
    X = np.random.default_rng(0).standard_normal((n, 2))
    fit = fs.fit(X, mean(params[0] + X @ params[1:]), **options)
    assert_allclose(fit.params, params, atol=1e-12)
    assert_allclose(fit.se, 0, atol=1e-12)


@both_sizes
@pytest.mark.parametrize("options", [LOGIT, PROBIT, CLOGLOG], ids=str)
@pytest.mark.parametrize("code", [99_999, 999_999_999])
def test_a_code_for_missing_that_the_model_predicts_adds_nothing(n, options, code):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 2))
    y = rng.logistic(size=n) < X[:, 0]
    X[0, 0], y[0] = code, True
    fit, rest = fs.fit(X, y, vcov="HC0", **options), DenseFit(X[1:], y[1:], **options)
    assert_allclose(fit.params, rest.params, rtol=1e-8)
    assert_allclose(fit.se, rest.se("HC0"), rtol=1e-8)


def test_a_start_that_overflows_is_replaced():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal(300), rng.poisson(2, 300)
    options = POISSON | {"offset": -x, "weights": np.r_[1e-12, np.ones(299)]}
    x[0], y[0] = 1e4, 0
    fit = fs.fit(x, y, **options)
    assert_allclose(fit.scores().sum(axis=0) * fit.model_se, 0, atol=1e-7)


def test_a_row_of_nearly_full_leverage_spoils_only_its_own_coefficient():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 2)), rng.standard_normal(100)
    X[0, 0] = 1e6
    with pytest.warns(fs.FastSandwichWarning, match="identifies x0,? so"):
        fit = fs.fit(X, y)
    assert_allclose(fit.se[[0, 2]], DenseFit(X, y).se()[[0, 2]], rtol=1e-7)


@pytest.mark.parametrize("link", ["identity", "inverse"])
def test_an_offset_that_makes_the_usual_starts_impossible(link):
    rng = np.random.default_rng(0)
    x, offset = rng.standard_normal(300), np.r_[-30, np.zeros(299)]
    fit = fs.fit(x, rng.gamma(3, size=300), family="gamma", link=link, offset=offset)
    assert (fit.params[0] + fit.params[1] * x + offset > 0).all()
    assert_allclose(fit.scores().sum(axis=0) * fit.model_se, 0, atol=1e-7)


@pytest.mark.parametrize(
    ("x", "y", "w"),
    [(1, 1e-160, 1), (1, 1e-200, 1), (1, 1, 1e-170), (1e-130,) * 3, (1e130, 1e130, 1)],
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_units_whose_squares_cannot_be_held_are_refused(x, y, w, family):
    with pytest.raises(fs.InputError, match="rescale"):
        fs.fit(T.x * x, T.c * y, weights=T.w * w, family=family)


@pytest.mark.parametrize(("x", "w"), [(1e-130, 1e-70), (1e130, 1e70)])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_a_column_whose_weighted_squares_cannot_be_held_is_refused(x, w, family):
    with pytest.raises(fs.InputError, match="rescale"):
        fs.fit(T.x * x, T.c % 3, weights=T.w * w, family=family)


@pytest.mark.parametrize("options", [LOGIT, POISSON], ids=str)
def test_rare_levels_do_not_spoil_the_start_from_a_subsample(options):
    rng = np.random.default_rng(0)
    level = rng.zipf(1.7, 200_000) % 30
    X, y = level[:, None] == np.arange(1, 30), rng.random(len(level)) < 0.05
    newton = Newton(
        Model(Rows(X, {"y": y}, len(y)), resolve(**options, link=None).kernel(), True), 1
    )
    assert newton() == Status.CONVERGED
    assert newton.passes < 9
