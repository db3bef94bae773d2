"""Absorbed fixed effects, with clustered errors."""

import numpy as np
import pytest
from contestants import Peer, R
from synthetic import count, design, labels, response, shape

import fastsandwich as fs


def peers(X, y, factors, family, rtol):
    """Clustered by the first factor, each peer at its default tolerance."""
    names = [f"f{i}" for i in range(len(factors))]
    formula = f"y ~ {' + '.join(f'x{j}' for j in range(X.shape[1]))} | {' + '.join(names)}"
    columns = {"y": y, **{f"x{j}": x for j, x in enumerate(X.T)}}
    columns |= dict(zip(names, factors, strict=True))
    call = "feols" if family == "gaussian" else "fepois"

    def pyfixest():
        import pandas as pd
        import pyfixest as pf

        table = pd.DataFrame(columns, copy=False)
        return getattr(pf, call)(formula, table, vcov={"CRV1": "f0"}, lean=True).se().to_numpy()

    setup = f"d <- data.frame({', '.join(columns)})"
    setup += "".join(f"; d${name} <- as.integer({name})" for name in names)
    code = f"se({call}({formula}, d, cluster = ~f0, nthreads = threads, notes = FALSE))"
    return {
        "fixest": R(code, needs="fixest", setup=setup, rtol=rtol, **columns),
        "pyfixest": Peer(pyfixest, needs="pyfixest", rtol=rtol, slow=len(factors) > 2),
    }


def run(race, name, X, y, factors, family, target, rtol=1e-4):
    race(
        name,
        lambda: fs.fit(X, y, family=family, absorb=factors, vcov=fs.Cluster(factors[0])).se,
        target=target,
        peers=peers(X, y, factors, family, rtol),
    )


@pytest.mark.parametrize(("family", "target"), [("gaussian", 4), ("poisson", 8)])
def test_two_factors(family, target, race, scaled):
    X = design(scaled(2_400_000), 6)
    firms = scaled(60_000)
    factors = [labels(len(X), firms), labels(len(X), 300, seed=1)]
    y = response(X, family, clusters=factors[0])
    title = "least squares" if family == "gaussian" else "Poisson"
    run(race, f"{title}, {shape(X)}, {count(firms)} × 300 absorbed", X, y, factors, family, target)


UNTUNED = {  # rows, columns and levels
    "one column": (2_400_000, 1, (60_000, 300)),
    "50 columns": (600_000, 50, (20_000, 100)),
    "a million levels": (4_000_000, 6, (1_000_000,)),
    "two large factors": (2_400_000, 6, (300_000, 100_000)),
    "four factors": (2_400_000, 6, (60_000, 5000, 300, 12)),
}


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("case", UNTUNED)
def test_other_shapes(case, order, race, scaled):
    rows, columns, (first, *others) = UNTUNED[case]
    X, rng = design(scaled(rows), columns), np.random.default_rng(0)
    sizes = [scaled(size) if size > 1000 else size for size in (first, *others)]
    factors = [rng.integers(size, size=len(X)) for size in sizes]
    if order == "sorted":
        factors[0].sort()
    name = f"least squares, {shape(X)}, {' × '.join(map(count, sizes))} absorbed, {order}"
    run(race, name, X, response(X, clusters=factors[0]), factors, "gaussian", 3, rtol=3e-2)


def test_workers_who_rarely_move(race, scaled):
    """Each year 2% of workers change firm, nearly always to one of the 20 nearest."""
    workers, firms, years = scaled(100_000), scaled(10_000), 10
    rng = np.random.default_rng(0)
    hops = rng.integers(-10, 11, (workers, years))
    hops = np.where(rng.random(hops.shape) < 0.02, rng.integers(firms, size=hops.shape), hops)
    hops *= rng.random(hops.shape) < 0.02
    firm = (rng.integers(firms, size=(workers, 1)) + hops.cumsum(axis=1)).ravel() % firms
    worker, year = np.divmod(np.arange(workers * years), years)
    X = design(len(firm), 6)
    X[:, 0] += X[:, 0].std() * rng.normal(size=firms)[firm]
    y = response(X, clusters=firm)
    name = f"least squares, {shape(X)}, workers, firms and years absorbed"
    run(race, name, X, y, [worker, firm, year], "gaussian", 2, rtol=1e-3)
