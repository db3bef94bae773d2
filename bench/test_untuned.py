"""The public calls on awkward data and through each interface, beside peers that are cheap to run.

A ratio that falls here, and not in the other files, points to the reading of one kind of input.
"""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from contestants import Peer
from regression_peers import regression_peers, tuned_numpy
from synthetic import count, design, labels, response, shape

import fastsandwich as fs

pytestmark = pytest.mark.filterwarnings("ignore::fastsandwich.EstimabilityWarning")
ROWS = 500_000


@pytest.fixture(autouse=True)
def few_repeats(monkeypatch):
    monkeypatch.setattr("contestants.BUDGET", 0.15)


@cache
def sample(n, family="gaussian"):
    X = design(n, 10)
    return X, response(X, family)


def in_chunks(X):
    return pl.concat([pl.DataFrame(part) for part in np.array_split(X, 10)], rechunk=False)


LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "int32": lambda X: (10 * X).astype(np.int32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).convert_dtypes(),
    "chunked Polars": in_chunks,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(race, scaled, layout):
    X, y = sample(scaled(ROWS))
    held = LAYOUTS[layout](X)
    race(
        f"least squares, {shape(X)}, {layout}",
        lambda: fs.fit(held, y).se,
        peers={"NumPy": tuned_numpy(np.asarray(held, float), y, "gaussian", "HC1")},
    )


def awkward(trait, X, y):
    rng, X = np.random.default_rng(5), X.copy()
    match trait:
        case "sorted by y":
            order = np.argsort(y, kind="stable")
            return X[order], y[order]
        case "rare events":
            return X, y * (rng.random(len(y)) < 0.002)
        case "rare dummy":
            X[:, 2] = np.arange(len(y)) < 40
        case "cubic":
            X[:, 7:] = rng.uniform(10, 20, (len(y), 1)) ** [1, 2, 3]
        case "heavy tails":
            X[:, 0] = rng.standard_t(1.5, len(y))
    return X, y


@pytest.mark.parametrize(
    "trait", ["sorted by y", "rare events", "rare dummy", "cubic", "heavy tails"]
)
def test_logit(race, scaled, trait):
    X, y = awkward(trait, *sample(scaled(ROWS), "binomial"))
    race(
        f"logit, {shape(X)}, {trait}",
        lambda: fs.fit(X, y, family="binomial").se,
        peers={"NumPy": tuned_numpy(X, y, "binomial", "HC1")},
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("k", [1, 50, 100, 200, 500, 1000, 2000])
def test_width(race, scaled, k, family):
    least = (3 if family == "gaussian" else 12) * k  # a logit with fewer rows may be separated
    X = design(scaled(min(ROWS, 5_000_000 // k), least), k)
    problem = X, response(X, family), family, "HC1"
    race(
        f"{'least squares' if family == 'gaussian' else 'logit'}, {shape(X)}",
        lambda: fs.fit(*problem[:2], family=family).se,
        target=3,
        peers={name: peer for name, peer in regression_peers(*problem).items() if name != "fixest"},
        baselines={"tuned NumPy": tuned_numpy(*problem)},
    )


def test_missing(race, scaled):
    X, y = sample(scaled(ROWS))
    holed = np.where(np.random.default_rng(6).random(X.shape) < 0.01, np.nan, X)

    def numpy():
        kept = ~np.isnan(holed).any(axis=1)
        peer = tuned_numpy(holed[kept], y[kept], "gaussian", "HC1")
        return peer.call(peer.setup())

    race(
        f"least squares, {shape(X)}, a tenth of the rows missing",
        lambda: fs.fit(holed, y, missing="drop").se,
        peers={"NumPy": numpy},
    )


def words(codes):
    return np.array([f"firm-{code:08d}" for code in range(codes.max() + 1)], object)[codes]


HOLDERS = {
    "sparse integers": lambda codes: codes * 1_000_003,
    "floats": lambda codes: codes / 4,
    "objects": words,
    "NumPy strings": lambda codes: words(codes).astype(str),
    "Arrow strings": lambda codes: pa.array(words(codes)),
    "Polars strings": lambda codes: pl.Series(pa.array(words(codes))),
}


@pytest.mark.parametrize("groups", [1000, ROWS // 2])
@pytest.mark.parametrize("holder", HOLDERS)
def test_labels(race, scaled, holder, groups):
    X, y = sample(scaled(ROWS))
    held = HOLDERS[holder](labels(len(y), scaled(groups, 50)))
    series = held.to_pandas() if hasattr(held, "to_pandas") else held

    def numpy(Z):
        return tuned_numpy(X, y, "gaussian", "CR1", pd.factorize(series)[0]).call(Z)

    race(
        f"least squares, {shape(X)}, {count(scaled(groups, 50))} clusters as {holder}",
        lambda: fs.fit(X, y, vcov=fs.Cluster(held)).se,
        peers={"pandas and NumPy": Peer(numpy, setup=tuned_numpy(X, y, "gaussian", "CR1").setup)},
    )


@pytest.mark.parametrize("method", ["with_vcov", "scores", "predict", "interval", "summary"])
def test_method(race, scaled, method):
    X, y = sample(scaled(ROWS))
    result = fs.fit(X, y, vcov="model")

    def fitted():
        import statsmodels.api as sm

        return sm.OLS(y, sm.add_constant(X)).fit()

    def fresh(fit):  # its results remember what they have computed
        return type(fit._results)(fit.model, fit.params, fit.normalized_cov_params)

    ours, theirs = {
        "with_vcov": (lambda: result.with_vcov("HC3").se, lambda fit: fresh(fit).HC3_se),
        "scores": (result.scores, lambda fit: fit.model.exog * fresh(fit).resid[:, None]),
        "predict": (lambda: result.predict(X), lambda fit: fit.predict(fit.model.exog)),
        "interval": (
            lambda: result.predict(X, interval=0.95)[:, 1:],
            lambda fit: fit.get_prediction(fit.model.exog).conf_int(),
        ),
        "summary": (lambda: not str(result.summary()), lambda fit: not str(fresh(fit).summary())),
    }[method]
    race(
        f"{method} after least squares, {shape(X)}",
        ours,
        peers={"statsmodels": Peer(theirs, needs="statsmodels.api", setup=fitted)},
        atol=1e-9,
    )


@pytest.mark.parametrize("formula", ["y ~ a * b + kind", "y ~ a + b | firm + year"])
def test_small_formula(race, formula):
    X = design(1000, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(
        y=response(X),
        kind=words(labels(1000, 5)),
        firm=labels(1000, 40, seed=1),
        year=labels(1000, 10, seed=2),
    )

    def pyfixest():
        import pyfixest as pf

        return pf.feols(formula, table, vcov={"CRV1": "firm"}).coef()[["a", "b"]]

    def ours():
        result = fs.fit(formula, table, vcov=fs.Cluster("firm"))
        return result.params[[result.names.index(name) for name in "ab"]]

    peer = Peer(lambda _: pyfixest(), needs="pyfixest", setup=pyfixest)
    race(f"{formula}, 1000 rows", ours, peers={"pyfixest": peer}, rtol=1e-5)
