"""Lone units and separation beside absorbed effects, in small panels and large."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.problems import separated

import fastsandwich as fs

pytestmark = pytest.mark.filterwarnings("ignore::fastsandwich.EstimabilityWarning")


def firms_and_years(n):
    """Firm 0 has a third of the rows. With few levels, dummies can check a large panel."""
    rng = np.random.default_rng(n)
    firm, year = (rng.random(n) ** 3 * 30).astype(int), rng.integers(8, size=n)
    x = rng.normal(size=n)
    return firm, year, x, rng.poisson(np.exp(1 + x / 4 + np.sin(firm) / 2 + year / 10))


REGRESSORS = {  # each with whether one firm alone identifies it
    "one treated": (lambda firm, year: (firm == 3) & (year > 3), True),
    "two treated": (lambda firm, year: (firm > 27) & (year > 3), False),
    "one small control": (lambda firm, year: (firm != 29) & (year > 3), True),
    "one large control": (lambda firm, year: (firm != 0) & (year > 3), True),
    "two controls": (lambda firm, year: (firm < 28) & (year > 3), False),
    "hidden by effects": (lambda firm, year: (firm == 9) * year + np.sqrt(firm) - year**2, True),
    "dwarfed by effects": (lambda firm, year: 1e6 * (firm == 9) + np.sin(firm * year), False),
}


@pytest.mark.parametrize("n", [1500, 40_000])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("case", REGRESSORS)
def test_a_cluster_that_is_lone_with_the_effects(case, family, n):
    firm, year, x, y = firms_and_years(n)
    regressor, lone = REGRESSORS[case]
    X, options = np.c_[x, regressor(firm, year)], {"vcov": fs.Cluster(firm, kind="CR0")}
    fit = fs.fit(X, y, family=family, absorb=[firm, year], **options)
    assert np.isnan(fit.se).tolist() == [False, lone]
    dummies = np.c_[np.equal.outer(firm, range(1, 30)), np.equal.outer(year, range(1, 8))]
    assert_allclose(fit.se, fs.fit(np.c_[dummies, X], y, family=family, **options).se[-2:], 1e-7)


@pytest.mark.parametrize("n", [1500, 40_000])
def test_a_lone_cluster_with_a_tiny_share_of_the_information(n):
    """Three rows of a level are treated, in three clusters. All its others are in a fourth."""
    firm, year, x, y = firms_and_years(n)
    treated = np.isin(np.arange(n), np.flatnonzero(firm == 0)[:3])
    cluster = np.where(treated, treated.cumsum(), firm)
    fit = fs.fit(np.c_[x, treated], y, absorb=[firm, year], vcov=fs.Cluster(cluster))
    assert np.isnan(fit.se).tolist() == [False, True]
    assert np.isfinite(fit.with_vcov("HC1").se).all()


@pytest.mark.parametrize("n", [1500, 40_000])
@pytest.mark.parametrize("copies", [1, 2])
def test_a_row_that_is_lone_with_the_effects(copies, n):
    firm, year, x, y = firms_and_years(n)
    row = np.arange(n) == np.argmax(year == 2)
    X = np.c_[x, (year == 2) & ~row]
    fit = fs.fit(X, y, absorb=[firm, year], freq_weights=np.where(row, copies, 1))
    assert np.isnan(fit.se).tolist() == [False, copies == 1]


@pytest.mark.parametrize("n", [1500, 40_000])
def test_a_trend_for_each_firm(n):
    firm, year, x, y = firms_and_years(n)
    X = np.c_[
        x, (firm < 2) & (year == 5), np.equal.outer(firm, range(1, 30)) * (2000 + year[:, None])
    ]
    fit = fs.fit(X, y, absorb=[firm, year], vcov=fs.Cluster(firm))
    assert np.isnan(fit.se).tolist() == [False] * 2 + [True] * 29


@pytest.mark.parametrize("n", [1500, 40_000])
def test_a_direction_that_is_nearly_a_sum_of_lone_ones(n):
    """Three trends all but add up to their level's effect, and the last spans two clusters."""
    firm, year, x, y = firms_and_years(n)
    cluster = np.where(np.arange(n) == np.argmax(firm == 5), 0, firm)
    X = np.c_[x, np.equal.outer(firm, [3, 4, 5]) * (2000 + year[:, None])]
    fit = fs.fit(X, y, absorb=firm // 3, vcov=fs.Cluster(cluster))
    assert np.isnan(fit.se).tolist() == [False, True, True, False]


@pytest.mark.parametrize("seed", range(6))
def test_dummies_find_a_lone_cluster_in_a_column_far_from_zero(seed):
    firm, year, x, y = firms_and_years(9000 + seed)
    dummies = np.c_[np.equal.outer(firm, range(30)), np.equal.outer(year, range(1, 8))]
    X = np.c_[dummies, x, 0.01 + 0.001 * ((firm != 3) & (year > 3))]
    fit = fs.fit(X, y, intercept=False, vcov=fs.Cluster(firm))
    assert np.isnan(fit.se[-2:]).tolist() == [False, True]


def sparse_panel(seed, family, n=120):
    """Few rows a level, so that combinations of effects and regressors separate many."""
    rng = np.random.default_rng(seed)
    factors = [rng.integers(size, size=n) for size in (n // 6, n // 8, n // 12)]
    X = rng.normal(size=(n, 2))
    eta = 2 * X[:, 0] + sum(rng.normal(size=n)[f] for f in factors)
    y = rng.poisson(np.exp(eta - 1)) if family == "poisson" else rng.logistic(size=n) < eta / 3
    return X, 1.0 * y, factors


def rows_with_a_maximum(X, y, factors, family):
    """By a linear programme, and then without singletons."""
    D = np.column_stack([X, *(np.equal.outer(f, np.unique(f)) for f in factors)])
    used = ~separated(D, 1.0 * (family == "binomial") * (y == 1) - (y == 0))
    while (alone := used & np.any([np.bincount(f, used)[f] == 1 for f in factors], axis=0)).any():
        used &= ~alone
    return used


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "log"), ("binomial", "logit"), ("binomial", "cloglog")]
)
@pytest.mark.parametrize("seed", range(12))
def test_separated_rows_are_those_of_a_linear_programme(seed, family, link):
    X, y, factors = sparse_panel(seed, family)
    used = rows_with_a_maximum(X, y, factors, family)
    if used.any():
        fit = fs.fit(X, y, family=family, link=link, absorb=factors)
        assert fit.rows.tolist() == np.flatnonzero(used).tolist()
    else:
        with pytest.raises(fs.InputError):
            fs.fit(X, y, family=family, link=link, absorb=factors)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_separation_in_a_large_panel_is_that_of_its_parts(family):
    """Twelve sparse panels, each with its own levels, beside a large one that fixes the slopes."""
    n, rng = 50_000, np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    y = rng.poisson(np.exp(X[:, 0])) if family == "poisson" else rng.logistic(size=n) < X[:, 0]
    parts = [(X, y, [rng.integers(size, size=n) for size in (50, 20, 5)], np.ones(n, bool))]
    for seed in range(12):
        X, y, factors = sparse_panel(seed, family)
        used = rows_with_a_maximum(X[:, :0], y, factors, family)
        parts.append((X, y, [f + 100 * (seed + 1) for f in factors], used))
    X, y, factors, used = zip(*parts, strict=True)
    X, y, factors, used = np.vstack(X), np.hstack(y), np.hstack(factors), np.hstack(used)
    # A regressor that separates, by very unequal amounts, only with another and the effects.
    gone = (y == 0) & (np.arange(len(y)) % 997 == 0) & (np.arange(len(y)) < n)
    hidden = gone * rng.lognormal(sigma=2, size=len(y)) + X[:, 1] + np.sin(factors[1])
    fit = fs.fit(np.c_[X, hidden], y, family=family, absorb=list(factors))
    used &= ~gone
    rest = fs.fit(X[used], y[used], family=family, absorb=list(factors[:, used]))
    assert fit.rows.tolist() == np.flatnonzero(used).tolist()
    assert np.isnan(fit.params).tolist() == [False, True, True]
    assert_allclose([fit.params[0], fit.se[0]], [rest.params[0], rest.se[0]], rtol=1e-7)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_levels_far_out_in_the_tails_change_nothing(link):
    """Each added level has a 0 and a 1 that x orders by a wide gap, so it has a finite effect."""
    firm, year, x, _ = firms_and_years(3000)
    y = np.random.default_rng(0).logistic(size=3000) < x
    gaps = np.repeat(np.linspace(30, 300, 50), 2) * np.tile([-1, 1.7], 50)
    labels = [np.r_[firm, 100 + np.arange(100) // 2], np.r_[year, np.arange(100) % 7]]
    wide = fs.fit(np.r_[x, gaps], np.r_[y, gaps > 0], family="binomial", link=link, absorb=labels)
    fit = fs.fit(x, y, family="binomial", link=link, absorb=[firm, year])
    assert wide.nobs == fit.nobs + 100
    assert_allclose(wide.params, fit.params, rtol=1e-8)
    assert_allclose(wide.with_vcov("HC0").se, fit.with_vcov("HC0").se, rtol=1e-8)


def test_the_effect_of_a_level_with_tiny_responses():
    firm, _, x, y = firms_and_years(1500)
    fit = fs.fit(x, y * np.where(firm == 2, 1e-40, 1), family="poisson", absorb=firm)
    own = y[firm == 2].sum() / np.exp(fit.params[0] * x[firm == 2]).sum()
    assert_allclose(fit.effects["factor0"].values[2], np.log(1e-40 * own), rtol=1e-10)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_long_chain_of_singletons_is_dropped(order):
    firm, year, x, y = firms_and_years(1500)
    link = np.arange(200_000)
    labels = [np.r_[firm, 100 + link // 2][order], np.r_[year, 7 + (link + 1) // 2][order]]
    fit = fs.fit(np.r_[x, link][order], np.r_[y, link][order], absorb=labels)
    assert fit.nobs == 1500
    assert_allclose(fit.se, fs.fit(x, y, absorb=[firm, year]).se, rtol=1e-8)


def test_large_levels_that_few_rows_connect():
    """The rounding of their sums is then larger than the tolerance of the iteration."""
    firm, year, x, y = firms_and_years(100_000)
    region = np.where(np.arange(len(y)) % 20_011 == 0, year, firm % 12)
    weights = np.full(len(y), 0.1)
    fit = fs.fit(x + firm, y, absorb=[firm, region], weights=weights, vcov="HC0")
    dummies = np.c_[np.equal.outer(firm, range(1, 30)), np.equal.outer(region, range(1, 12))]
    assert_allclose(fit.se, fs.fit(np.c_[dummies, x], y, vcov="HC0").se[-1], rtol=1e-8)
