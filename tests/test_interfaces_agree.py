"""Random formulas on random tables, through every interface, against arrays from formulaic."""

import os
import warnings

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastsandwich as fs

TERMS = ["x", "z", "n", "flag", "a", "b", "C(k)", "log(z)", "I(x**2)", "I(n * n)", "I(a == 'q')"]
LABELS = [
    lambda g: g - 3,
    lambda g: g / 10 - 1,
    lambda g: g + 2**60,
    lambda g: np.char.add("a firm named ", g.astype(str)),
    lambda g: pd.to_datetime(g, unit="D"),
]


def problem(rng):
    n = rng.integers(300, 900)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, n),
            "n": rng.integers(-20, 100, n).astype(rng.choice(["i1", "i4", "i8"])),
            "flag": rng.random(n) < 0.4,
            "a": rng.choice(["q", "é, ü", "a longer name"], n),
            "b": pd.Categorical(rng.choice(["u", "v"], n)),
            "k": rng.choice([10, 2, 33], n),
            "g": LABELS[rng.integers(len(LABELS))](rng.integers(40, size=n)),
            "w": rng.integers(0, 9, n) / 2,
            "y": rng.poisson(2, n),
        }
    ).convert_dtypes()
    for name in rng.choice(table.columns, rng.integers(4), replace=False):
        table[name] = table[name].mask(rng.random(n) < 0.05)
    if rng.random() < 0.6:  # so that batches differ in their levels, and some have no values
        table = table.sort_values(rng.choice(table.columns))
    terms = [":".join(rng.choice(TERMS[:8], 2, replace=False)) for _ in range(rng.integers(2))]
    terms += list(rng.choice(TERMS, rng.integers(1, 4), replace=False))
    return table, " + ".join([rng.choice(["1", "1", "0"]), *terms])


def sources(table, rng, folder):
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    batches = arrow.to_batches(rng.integers(10, 200))
    yield from (table, arrow.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(arrow))
    yield from (pa.Table.from_batches(batches), batches, arrow.to_pydict())
    yield [pl.from_arrow(batch) for batch in batches]
    for suffix in ("parquet", "csv"):
        for j, rows in enumerate(np.array_split(np.arange(len(table)), 3)):
            part = table.iloc[rows][rng.permutation(table.columns)]
            getattr(part, f"to_{suffix}")(folder / f"{j}.{suffix}", index=False)
        yield f"{folder}/*.{suffix}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("FASTSANDWICH_SEEDS", 4))))
def test_every_interface_gives_the_fit_to_arrays(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("fastsandwich.streams.source.BATCH", 128)
    rng = np.random.default_rng(seed)
    table, right = problem(rng)
    family = rng.choice(["gaussian", "poisson"])
    used = [*formulaic.Formula(right).required_variables & {*table}, "y", "w", "g"]
    kept = table.dropna(subset=used).loc[lambda rows: rows.w > 0]
    plain = {"x": float, "z": float, "n": float, "flag": float, "k": "int64", "a": object}
    design = kept.astype({name: kind for name, kind in plain.items() if name in used})
    X = formulaic.model_matrix(right, design)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.EstimabilityWarning)
        expected = fs.fit(
            np.asarray(X, float),
            kept.y.to_numpy(float),
            family=family,
            intercept=False,
            weights=kept.w.to_numpy(float),
            vcov=fs.Cluster(pd.factorize(kept.g)[0]),
        )
        options = {"family": family, "weights": "w", "vcov": fs.Cluster("g"), "missing": "drop"}
        for data in sources(table, rng, tmp_path):
            fit = fs.fit(f"y ~ {right}", data, **options)
            assert (fit.names, fit.nobs) == (list(X.columns), len(kept))
            assert fit.clusters == expected.clusters
            assert_allclose(fit.params, expected.params, rtol=1e-7, atol=1e-10)
            assert_allclose(fit.se, expected.se, rtol=1e-7)
