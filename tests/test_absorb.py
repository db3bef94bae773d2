"""Absorbed fixed effects, against explicit dummies and fixest."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import splu
from support import load, reference

import fastsandwich as fs

FIXEST = reference("absorb")
MODELS = [
    ("gaussian", None),
    ("gaussian", "log"),
    ("poisson", None),
    ("gamma", "log"),
    ("gamma", "inverse"),
    ("gamma", "identity"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
]


def dummies(*factors):
    return np.hstack([np.equal.outer(f, np.unique(f))[:, i > 0 :] for i, f in enumerate(factors)])


def explicit(X, y, factors, **options):
    """The fit with dummies first, so that it is a regressor that gives way to them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.EstimabilityWarning)
        return fs.fit(np.c_[dummies(*factors), X], y, intercept=False, **options)


def panel(family="gaussian", link=None, n=900, sizes=(20, 7, 4), seed=0):
    rng = np.random.default_rng(seed)
    factors = [rng.integers(size, size=n) for size in sizes]
    effects = sum(rng.normal(size=size)[f] for size, f in zip(sizes, factors, strict=True)) / 4
    X = rng.normal(size=(n, 2)) + effects[:, None] + [10, 0]
    eta = effects + (X - [10, 0]) @ [0.3, -0.2]
    if family == "binomial":
        y = rng.random(n) < 1 / (1 + np.exp(-eta))
    elif family == "poisson":
        y = rng.poisson(np.exp(eta))
    elif family == "gamma":
        y = (3 + eta / 2) * rng.gamma(8, size=n) / 8
    else:
        y = np.exp(eta / 2) + rng.normal(size=n) / 4
    return X, y, factors


@pytest.mark.parametrize("ways", [1, 2, 3])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_matches_dummies(family, link, ways):
    X, y, factors = panel(family, link)
    i, factors = np.arange(len(y)), factors[:ways]
    options = {"family": family, "link": link, "weights": 1 + i % 3, "offset": (i % 5) / 200}
    for bread in "observed", "expected":
        ours = fs.fit(X, y, absorb=factors, vcov="HC0", bread=bread, **options)
        theirs = explicit(X, y, factors, vcov="HC0", bread=bread, **options)
        assert ours.names == ["x0", "x1"]
        assert_allclose(ours.params, theirs.params[-2:], rtol=1e-8)
        assert_allclose(ours.loglik, theirs.loglik, rtol=1e-10)
        assert_allclose(ours.predict(), theirs.predict(), rtol=1e-8)
        kinds = ["HC0", "HC1", "model", fs.Cluster(i % 31, kind="CR0"), fs.Cluster(i % 31)]
        for vcov in kinds + ["HC2", "HC3", "HC4", "HC4m", "HC5"] * (ways == 1):
            assert_allclose(ours.with_vcov(vcov).cov, theirs.with_vcov(vcov).cov[-2:, -2:], 1e-8)


def grunfeld(name):
    data = load("grunfeld")
    i = np.arange(len(data))
    data = data.assign(count=data.invest // 10, w=1 + i % 3, block=i % 7)
    data["shift"] = np.log(data.w) / 4
    return data if name == "panel" else data[((i * i + i // 3) % 5 != 0) & ((i >= 20) | (i == 2))]


def agrees(fit, expected, cluster, second):
    assert fit.nobs == expected["nobs"]
    assert_allclose(fit.params, expected["params"], rtol=1e-6)
    assert_allclose(fit.se, expected["HC1"], rtol=1e-6)
    assert_allclose(fit.with_vcov(fs.Cluster(cluster)).se, expected["nested"], rtol=1e-6)
    assert_allclose(fit.with_vcov(fs.Cluster(second)).se, expected["crossed"], rtol=1e-6)


@pytest.mark.parametrize("name", ["panel", "uneven"])
@pytest.mark.parametrize(
    ("case", "left", "factors", "options"),
    [
        ("one", "invest", "firm", {}),
        ("two", "invest", "firm + year", {}),
        ("weighted", "invest", "firm + year", {"weights": "w"}),
        ("poisson", "count", "firm + year", {"family": "poisson", "offset": "shift"}),
        ("gamma", "invest", "firm + year", {"family": "gamma", "bread": "expected"}),
    ],
)
def test_matches_fixest(name, case, left, factors, options):
    fit = fs.fit(f"{left} ~ value + capital | {factors}", grunfeld(name), **options)
    agrees(fit, FIXEST[name][case], "firm", "block")


def test_logit_drops_constant_levels_as_fixest_does():
    data = load("toenail").assign(
        both=lambda d: d.terbinafine * d.time, visit=lambda d: d.time // 1
    )
    fit = fs.fit("severe ~ time + both | patient", data, family="binomial")
    agrees(fit, FIXEST["toenail"]["logit"], "patient", "visit")
    assert f"no finite effect: {len(data) - fit.nobs:,}." in " ".join(fit.summary().split())
    assert len(fit.rows) == fit.nobs


def test_frequencies_are_repeated_rows_and_no_singletons():
    X, y, (g, h, _) = panel("poisson", n=300)
    g[:2], y[:2] = (100, 101), 2
    f = 1 + np.arange(300) % 3
    repeated = np.repeat(np.arange(300), f)
    ours = fs.fit(X, y, family="poisson", absorb=[g, h], freq_weights=f)
    theirs = fs.fit(X[repeated], y[repeated], family="poisson", absorb=[g[repeated], h[repeated]])
    assert ours.nobs == theirs.nobs == f.sum() - 1
    assert_allclose(ours.cov, theirs.cov, rtol=1e-8)


def test_a_long_chain_of_firms_converges():
    """Each worker links two neighbouring firms, the worst case for alternating projections."""
    rng = np.random.default_rng(1)
    worker = np.repeat(np.arange(300), 4)
    firm = worker + np.tile([0, 0, 1, 1], 300)
    X = rng.normal(size=(1200, 2)) + firm[:, None] / 30
    y = X @ [1, -1] + np.sin(firm / 20) + rng.normal(size=1200)
    ours = fs.fit(X, y, absorb=[worker, firm], vcov="HC0")
    theirs = explicit(X, y, [worker, firm], vcov="HC0")
    assert_allclose(ours.params, theirs.params[-2:], rtol=1e-9)
    assert_allclose(ours.se, theirs.se[-2:], rtol=1e-8)


@pytest.mark.parametrize(("columns", "threads"), [(1, 1), (5, 3), (9, 2)])
def test_a_large_and_poorly_connected_panel_matches_a_direct_solution(columns, threads):
    n, rng = 60_000, np.random.default_rng(3)
    worker, year = np.divmod(np.arange(n), 4)
    firm = (worker // 30 + (rng.random(n) < 0.1)) % 500
    Z, w = rng.normal(size=(n, columns + 1)) + np.sin(firm / 50)[:, None], rng.uniform(1, 3, n)
    blocks = [sparse.csc_array((w**0.5, (np.arange(n), f))) for f in (worker, firm, year)]
    D = sparse.hstack([blocks[0], blocks[1][:, 1:], blocks[2][:, 1:]], format="csc")
    within, solve = Z * w[:, None] ** 0.5, splu((D.T @ D).tocsc(), "NATURAL", 0).solve
    for _ in range(2):
        within -= D @ solve(D.T @ within)
    influence = np.linalg.pinv(within[:, 1:])
    params = influence @ within[:, 0]
    se = np.linalg.norm(influence * (within[:, 0] - within[:, 1:] @ params), axis=1)
    options = {"absorb": [worker, firm, year], "weights": w, "threads": threads}
    fit = fs.fit(Z[:, 1:], Z[:, 0], vcov="HC0", **options)
    assert_allclose(fit.params, params, atol=1e-11)
    assert_allclose(fit.se, se, rtol=1e-9)


def test_labels_that_change_after_the_fit_are_read_again():
    X, y, (g, h, _) = panel()
    fit = fs.fit(X, y, absorb=g, vcov=fs.Cluster(g))
    expected = fit.with_vcov(fs.Cluster(h)).se
    g[:] = h
    assert_allclose(fit.with_vcov(fs.Cluster(g)).se, expected)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_an_absorbed_regressor_is_nan(family):
    X, y, (g, h, _) = panel(family)
    wide = np.c_[X[:, 0], np.sqrt(g) + 1e3 * np.cos(h), np.full(len(y), 0.1), X[:, 1], X.sum(1) + g]
    with pytest.warns(fs.EstimabilityWarning, match="absorbed effects.*x1, x2, x4"):
        fit = fs.fit(wide, y, family=family, absorb=[g, h])
    plain = fs.fit(X, y, family=family, absorb=[g, h])
    assert np.isnan(fit.params[[1, 2, 4]]).all()
    assert_allclose(fit.se[[0, 3]], plain.se, rtol=1e-8)
    moved = wide[:2] + [[0, 0, 0, 0, 0], [0, 1, 0, 0, 0]]
    expected = [plain.predict()[0], np.nan]
    assert_allclose(fit.predict(moved, absorb=[g[:2], h[:2]]), expected, rtol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_separation_through_a_regressor_and_the_effects(family):
    X, y, (g, h, _) = panel(family)
    gone = np.arange(len(y)) % 29 == 0
    y = np.where(gone, 0, y)
    with pytest.warns(fs.EstimabilityWarning, match="Separation: .* for x2 "):
        fit = fs.fit(np.c_[X, gone + g / 7], y, family=family, absorb=[g, h])
    rest = fs.fit(X[~gone], y[~gone], family=family, absorb=[g[~gone], h[~gone]])
    assert fit.nobs == rest.nobs
    assert_allclose(fit.params, [*rest.params, np.nan], rtol=1e-8)
    assert_allclose(fit.se, [*rest.se, np.nan], rtol=1e-8)


def test_separation_through_the_effects_alone():
    """Two blocks, linked only by zeros that all point the same way."""
    X, y, (g, h, _) = panel("poisson", sizes=(10, 6, 2))
    link = (g < 5) & (h >= 3)
    keep = ((g < 5) == (h < 3)) | link
    X, y, g, h, link = X[keep], np.where(link, 0, y)[keep], g[keep], h[keep], link[keep]
    fit = fs.fit(X, y, family="poisson", absorb=[g, h])
    rest = fs.fit(X[~link], y[~link], family="poisson", absorb=[g[~link], h[~link]])
    assert fit.nobs == rest.nobs
    assert_allclose(fit.cov, rest.cov, rtol=1e-8)
    # The blocks' effects cannot be compared, so a row across them has no prediction.
    assert np.isnan(fit.predict(X, absorb=[g, h])).tolist() == link.tolist()


def test_one_treated_firm_has_no_clustered_error():
    X, y, (g, h, _) = panel()
    with pytest.warns(fs.EstimabilityWarning, match="One cluster alone identifies x2"):
        fit = fs.fit(np.c_[X, (g == 3) & (h > 3)], y, absorb=[g, h], vcov=fs.Cluster(g))
    assert np.isnan(fit.se).tolist() == [False, False, True]
    two = fs.fit(np.c_[X, (g < 2) & (h > 3)], y, absorb=[g, h], vcov=fs.Cluster(g))
    assert np.isfinite(two.se).all()


def test_effects_and_predictions():
    X, y, (g, h, _) = panel("poisson")
    firm = np.char.add("firm ", np.char.zfill(g.astype(str), 2))
    table = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "firm": firm, "year": 2000 + h})
    fit = pickle.loads(pickle.dumps(fs.fit("y ~ a + b | firm + year", table, family="poisson")))
    theirs = explicit(X, y, [g, h], family="poisson")
    assert list(fit.effects["firm"].levels) == sorted(set(firm))
    assert_allclose(fit.effects["firm"].values, theirs.params[:20], rtol=1e-8)
    assert_allclose(fit.effects["year"].values, [0, *theirs.params[20:26]], atol=1e-9)
    assert_allclose(fit.predict(table[::-1]), theirs.predict()[::-1], rtol=1e-8)
    with pytest.raises(fs.InputError, match="year has the level 1999"):
        fit.predict(table.assign(year=1999))
    with pytest.raises(fs.InputError, match="need their labels"):
        fit.predict(table[["a", "b"]])
    with pytest.raises(fs.InputError, match="variance of the absorbed effects"):
        fit.predict(table, interval=0.95)


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize("sizes", [(3000, 40, 5), (50_000,), (30_000, 9000)])
def test_units_order_and_threads_change_nothing(sizes, sort):
    X, y, factors = panel("poisson", n=200_000, sizes=sizes)
    fit = fs.fit(X, y, family="poisson", absorb=factors, threads=1)
    order = np.argsort(factors[0]) if sort else np.random.default_rng(2).permutation(len(y))
    moved = (X * [60, 1e-6] + [1.7e9, 0])[order]
    labels = [f[order] * 1000 for f in factors[::-1]]
    other = fs.fit(moved, 1e-3 * y[order], family="poisson", absorb=labels, threads=7)
    assert_allclose(other.se * [60, 1e-6], fit.se, rtol=1e-8)
    nested = factors[0] // 5
    ours, theirs = other.with_vcov(fs.Cluster(nested[order])), fit.with_vcov(fs.Cluster(nested))
    assert_allclose(ours.factor, theirs.factor)


def test_effects_that_dwarf_the_noise():
    X, y, (g, h, _) = panel()
    plain = fs.fit(X, y, absorb=[g, h])
    assert_allclose(fs.fit(X, y + 1e6 * (g + h), absorb=[g, h]).se, plain.se, rtol=1e-7)


def test_bad_input_and_refusals():
    X, y, (g, h, _) = panel()
    lone = np.where(np.arange(len(y)) == 4, 99, g)
    with pytest.raises(fs.InputError, match=r"y is missing \(NaN\) in row 4"):
        fs.fit(X, np.where(lone == 99, np.nan, y), absorb=[lone])
    holed = np.where(lone == 99, np.nan, g)
    with pytest.raises(fs.InputError, match="absorbed factor 'factor1' is missing .* row 4"):
        fs.fit(X, y, absorb=[h, holed])
    assert fs.fit(X, y, absorb=[h, holed], missing="drop").nobs == len(y) - 1
    with pytest.raises(fs.InputError, match="alone in a level"):
        fs.fit(X, y, absorb=np.arange(len(y)))
    with pytest.raises(fs.InputError, match="absorb every regressor"):
        fs.fit(g, y, absorb=g)
    with pytest.raises(fs.InputError, match="HC2 to HC5.*one absorbed factor"):
        fs.fit(X, y, absorb=[g, h], vcov="HC3")


@pytest.mark.parametrize("kind", ["CR2", "CR3"])
@pytest.mark.parametrize("clusters", ["nested", "crossed", "mostly nested", "tiny"])
@pytest.mark.parametrize(("family", "link"), [("gaussian", None), ("binomial", "probit")])
def test_reduced_bias_includes_the_leverage_of_the_effects(family, link, clusters, kind):
    X, y, (g, h, _) = panel(family, link)
    i = np.arange(len(y))
    labels = {
        "nested": g // 2,
        "crossed": h,
        "mostly nested": np.where((i % 23 == 0) & (g > 3), h, g // 2),
        "tiny": i // 3,
    }[clusters]
    options = {"family": family, "link": link, "weights": 1 + i % 3, "freq_weights": 1 + i % 2}
    ours = fs.fit(X, y, absorb=g, vcov=fs.Cluster(labels, kind=kind), **options)
    theirs = explicit(X, y, [g], vcov=fs.Cluster(labels, kind=kind), **options)
    assert_allclose(ours.cov, theirs.cov[-2:, -2:], rtol=1e-7)
    assert_allclose(ours.df, theirs.df[-2:], rtol=1e-7)
    joint = ours.wald(["x0", "x1"]), theirs.wald(theirs.names[-2:])
    assert_allclose(joint[0].df, joint[1].df, rtol=1e-7)
    with pytest.raises(fs.InputError, match="CR2 or CR3 .* one absorbed factor"):
        fs.fit(X, y, absorb=[g, h], vcov=fs.Cluster(labels, kind=kind))
