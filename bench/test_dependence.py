"""Covariances over time and space, resampling, and a caller's own scores. Fits are included."""

import time
import tracemalloc

import numpy as np
import pytest
from contestants import Peer, R, read_once
from synthetic import count, design, labels, response, shape

import fastsandwich as fs


def regression(n, k=9, family="gaussian", **options):
    X = design(n, k)
    return X, response(X, family, **options)


def across_the_us(n):
    rng = np.random.default_rng(4)
    return rng.uniform(25, 49, n), rng.uniform(-125, -67, n)


def statsmodels_errors(X, y, cov_type, **options):
    import statsmodels.api as sm

    return sm.OLS(y, sm.add_constant(X)).fit(cov_type=cov_type, cov_kwds=options).bse


def fixest(vcov, **data):
    """Errors of y on X, where `vcov` may name the other arrays."""
    columns = ", ".join(name for name in data if name != "X")
    setup = f"""
        table <- data.frame(X, {columns})
        model <- reformulate(paste0("X", seq_len(ncol(X))), "y")
    """
    return R(f"se(feols(model, table, vcov = {vcov}))", needs="fixest", setup=setup, **data)


@pytest.mark.parametrize("order", ["C", "F"])
def test_meat(race, scaled, order):
    S = np.asarray(design(scaled(5_000_000), 20), order=order)
    race(
        f"meat, {shape(S)}, order {order}",
        lambda: fs.meat(S),
        target=2,
        peers={"NumPy": lambda: S.T @ S},
        baselines={"read S": read_once(S)},
    )


@pytest.mark.parametrize("groups", [500, 50_000])
def test_clustered_meat(race, scaled, groups):
    S = design(scaled(5_000_000), 20)
    g = labels(len(S), groups)

    def statsmodels():
        from statsmodels.stats.sandwich_covariance import cov_cluster

        return cov_cluster((S, np.eye(20)), g)

    race(
        f"meat, {shape(S)}, {count(groups)} clusters",
        lambda: fs.meat(S, fs.Cluster(g)),
        target=10,
        peers={"statsmodels": Peer(statsmodels, needs="statsmodels.api")},
    )


@pytest.mark.parametrize(("n", "lags", "target"), [(1_300_000, 60, 15), (2000, 8, None)])
def test_newey_west(race, scaled, n, lags, target):
    X, y = regression(scaled(n, 500))
    race(
        f"Newey-West, {shape(X)}, {lags} lags",
        lambda: fs.fit(X, y, vcov=fs.HAC(lags=lags)).se,
        target=target,
        peers={
            "statsmodels": Peer(
                lambda: statsmodels_errors(X, y, "HAC", maxlags=lags, use_correction=True),
                needs="statsmodels.api",
            )
        },
    )


@pytest.mark.parametrize(
    ("kernel", "theirs", "n"),
    [("parzen", "Parzen", 300_000), ("quadratic_spectral", "Quadratic Spectral", 10_000)],
)
def test_prewhitened_with_andrews_bandwidth(race, scaled, kernel, theirs, n):
    X, y = regression(scaled(n, 500))
    race(
        f"HAC, {kernel}, prewhitened, Andrews, {shape(X)}",
        lambda: fs.fit(X, y, vcov=fs.HAC(kernel, bandwidth="andrews", prewhite=True)).se,
        peers={
            "sandwich": R(
                f"sqrt(diag(kernHAC(lm(y ~ X), kernel = '{theirs}')))",
                needs="sandwich",
                rtol=1e-5,  # it leaves out weights below 1e-7
                X=X,
                y=y,
            )
        },
    )


def test_driscoll_kraay(race, scaled):
    X, y = regression(scaled(5000) * 200)
    year = np.arange(len(y)) % 200
    race(
        f"Driscoll-Kraay, {shape(X)}, 200 periods",
        lambda: fs.fit(X, y, vcov=fs.DriscollKraay(year, 4)).se,
        peers={"fixest": fixest("DK(4) ~ year", X=X, y=y, year=year)},
    )


def test_panel_hac(race, scaled):
    X, y = regression(scaled(5000) * 200)
    firm, year = np.divmod(np.arange(len(y)), 200)
    factor = 200 / 199 * (len(y) - 1) / len(y)  # fixest's, over ours
    race(
        f"panel HAC, {shape(X)}, 200 periods",
        lambda: fs.fit(X, y, vcov=fs.PanelHAC(firm, year, 4)).se * factor**0.5,
        peers={"fixest": fixest("NW(4) ~ firm + year", X=X, y=y, firm=firm, year=year)},
    )


def test_panel_corrected(race, scaled):
    X, y = regression(scaled(100, 10) * 40)
    firm, year = np.divmod(np.arange(len(y)), 40)
    code = "sqrt(diag(vcovPC(lm(y ~ X), firm, year, pairwise = TRUE, kronecker = FALSE)))"
    race(
        f"panel-corrected, {shape(X)}, 40 periods",
        lambda: fs.fit(X, y, vcov=fs.PanelCorrected(firm, year)).se,
        peers={"sandwich": R(code, needs="sandwich", X=X, y=y, firm=firm, year=year)},
    )


@pytest.mark.parametrize(("n", "target"), [(170_000, 8), (3000, None)])
def test_conley(race, scaled, n, target):
    X, y = regression(scaled(n, 500))
    lat, lon = across_the_us(len(y))
    vcov = "conley(80 * 6376 / 6371, distance = 'spherical')"  # its Earth is 5 km larger
    race(
        f"Conley, {shape(X)}, 80 km",
        lambda: fs.fit(X, y, vcov=fs.Conley(lat, lon, 80)).se,
        target=target,
        peers={"fixest": fixest(vcov, X=X, y=y, lat=lat, lon=lon)},
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("kind", ["bootstrap", "row bootstrap", "jackknife"])
def test_resampling(race, scaled, kind, family):
    g = labels(scaled(20_000, 2000), 100)
    X, y = regression(len(g), family=family, clusters=g)
    model = "lm(y ~ X)" if family == "gaussian" else "glm(y ~ X, binomial)"
    vcov, theirs, rtol = {
        "bootstrap": (fs.Bootstrap(g, 200, 0), f"vcovBS({model}, g, R = 200)", 0.3),
        "row bootstrap": (fs.Bootstrap(None, 200, 0), f"vcovBS({model}, R = 200)", 0.3),
        "jackknife": (fs.Jackknife(g), f"vcovJK({model}, g, center = 'estimate')", 1e-5),
    }[kind]
    peer = R(f"sqrt(diag({theirs}))", needs="sandwich", setup="set.seed(0)", X=X, y=y, g=g)
    race(
        f"{kind}, {family}, {shape(X)}, {getattr(vcov, 'draws', 100)} refits",
        lambda: fs.fit(X, y, family=family, vcov=vcov).se,
        peers={"sandwich": peer},
        rtol=rtol,  # the bootstraps draw differently
    )


@pytest.mark.parametrize(
    ("name", "n", "vcov"),
    [
        ("Newey-West, 60 lags", 1_300_000, lambda n: fs.HAC(lags=60)),
        ("quadratic spectral", 400_000, lambda n: fs.HAC("quadratic_spectral", lags=60)),
        ("Conley, 80 km", 170_000, lambda n: fs.Conley(*across_the_us(n), 80)),
    ],
)
def test_ten_times_the_rows(report, scaled, name, n, vcov):
    """For Conley, that is a hundred times the pairs."""
    figures = []
    for size in (scaled(n, 1000), 10 * scaled(n, 1000)):
        (X, y), estimator, seconds = regression(size), vcov(size), []
        for _ in range(2):
            start = time.perf_counter()
            fs.fit(X, y, vcov=estimator)
            seconds.append(time.perf_counter() - start)
        tracemalloc.start()
        assert np.isfinite(fs.fit(X, y, vcov=estimator).se).all()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        figures.append(f"{count(size)} rows: {min(seconds):.3g} s, {peak / 1e6:.3g} MB")
    report(f"{name}, scaling", "; ".join(figures))
