"""Formulas, files and Dask. `--scale 10` makes the Parquet file 100M rows, which take 9 GB."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from contestants import Peer
from synthetic import count, design, labels, response

import fastsandwich as fs
from fastsandwich.config import thread_count

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

NUMBERS = [f"x{j}" for j in range(10)]
FORMULA = f"y ~ {' + '.join(NUMBERS)}"
CLUSTERED = {"family": "binomial", "vcov": fs.Cluster("g")}


def pyfixest_errors(formula, table):
    import pyfixest

    return pyfixest.feglm(formula, table, family="logit", vcov="hetero").se().to_numpy()


@pytest.mark.parametrize(
    ("n", "kind"), [(2_000_000, "text"), (2_000_000, "category"), (1000, "text")]
)
def test_logit_by_formula(race, scaled, n, kind):
    X = design(n := scaled(n, 1000), 8)
    region = pd.Series(np.array([f"r{j:02}" for j in range(12)])[labels(n, 12)])
    table = pd.DataFrame(X, columns=NUMBERS[:8]).assign(
        region=region.astype(kind) if kind == "category" else region, y=response(X, "binomial")
    )
    formula = f"y ~ {' + '.join(NUMBERS[:8])} + region"
    race(
        f"logit by formula, {count(n)} rows, 8 numbers and 12 levels as {kind}",
        lambda: fs.fit(formula, table, family="binomial").se,
        target=10 if n > 1000 else None,
        peers={"pyfixest": Peer(lambda: pyfixest_errors(formula, table), needs="pyfixest")},
        rtol=1e-4,
    )


@pytest.mark.parametrize("levels", [200, 1000])
def test_many_levels(race, scaled, levels):
    X = design(n := scaled(200_000, 20_000), 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(
        kind=pd.Categorical(labels(n, levels)), y=response(X, "poisson")
    )

    def glum():
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
        model.fit(table[["a", "b", "kind"]], table.y, store_covariance_matrix=True)
        return np.sqrt(model.covariance_matrix_.diagonal()[1:3])

    race(
        f"Poisson by formula, {count(n)} rows, {levels} dummies",
        lambda: fs.fit("y ~ a + b + kind", table, family="poisson").se[1:3],
        peers={"glum": Peer(glum, needs="glum")},
        rtol=1e-3,
    )


def chunks(n):
    """Tables of up to a million rows, from one population."""
    X = design(min(n, 1_000_000), 10, order="F")
    for seed, start in enumerate(range(0, n, len(X))):
        rng = np.random.default_rng(seed)
        X, g = np.roll(X, 1, axis=0), labels(len(X), 10_000, seed=seed)
        eta = (X[:, :4] - X[:, :4].mean(axis=0)) @ (0.3 / X[:, :4].std(axis=0)) + 0.3 * np.sin(g)
        columns = {**dict(zip(NUMBERS, X.T, strict=True)), "g": g}
        yield pa.table(columns | {"y": rng.logistic(size=len(X)) < eta})[: n - start]


@pytest.fixture(scope="module")
def parquet(request, tmp_path_factory):
    n = max(20_000, round(10_000_000 * request.config.getoption("--scale")))
    path = tmp_path_factory.mktemp("tables") / "logit.parquet"
    with pq.ParquetWriter(path, next(chunks(100)).schema) as writer:
        for table in chunks(n):
            writer.write_table(table)
    yield path, n
    path.unlink()


def read_once(path):
    for _ in pq.ParquetFile(path, pre_buffer=False).iter_batches():
        pass


def test_parquet(race, parquet):
    path, n = parquet
    race(
        f"clustered logit from Parquet, {count(n)} × 10",
        lambda: fs.fit(FORMULA, path, **CLUSTERED).se,
        baselines={"read once": lambda: read_once(path)},
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_parquet_memory(report, parquet):
    path, n = parquet
    code = (
        "import sys, fastsandwich as fs\n"
        "fs.fit(*sys.argv[1:], family='binomial', vcov=fs.Cluster('g'))\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", code, FORMULA, path]))
    report(f"clustered logit from Parquet, {count(n)} × 10", f"peak memory {peak / 1024:.0f} MB")


def pyfixest_clustered(path):
    import pyfixest

    table = pd.read_csv(path).astype({"y": float})
    return pyfixest.feglm(FORMULA, table, family="logit", vcov={"CRV1": "g"}).se().to_numpy()


def test_csv(race, scaled, tmp_path):
    from pyarrow import csv

    path, n = tmp_path / "logit.csv", scaled(1_000_000, 20_000)
    csv.write_csv(pa.concat_tables(chunks(n)), path)
    race(
        f"clustered logit from CSV, {count(n)} × 10",
        lambda: fs.fit(FORMULA, path, **CLUSTERED).se,
        peers={"pandas and pyfixest": Peer(lambda: pyfixest_clustered(path), needs="pyfixest")},
        baselines={"pandas.read_csv": lambda: fs.fit(FORMULA, pd.read_csv(path), **CLUSTERED).se},
        rtol=1e-4,
    )


def test_command(race):
    """From the start of Python to the printed errors, so mostly imports."""
    path = Path(__file__).parent.parent / "examples" / "data" / "randhie.csv"
    formula = "visits ~ coinsurance + age + female"
    script = (
        "import json, sys, pandas, statsmodels.formula.api as smf\n"
        "table = pandas.read_csv(sys.argv[1])\n"
        "options = {'cov_type': 'cluster', 'cov_kwds': {'groups': table.person}}\n"
        "print(json.dumps({'se': list(smf.ols(sys.argv[2], table).fit(**options).bse)}))"
    )

    def run(*arguments):
        return json.loads(subprocess.check_output([sys.executable, *arguments]))["se"]

    race(
        "the command, clustered least squares on 20k rows",
        lambda: run("-m", "fastsandwich", "fit", path, formula, "--cluster", "person", "--json"),
        peers={"statsmodels": Peer(lambda: run("-c", script, path, formula), needs="statsmodels")},
    )


@pytest.mark.parametrize("persisted", [False, True])
def test_dask(race, parquet, persisted):
    distributed, dd = pytest.importorskip("distributed"), pytest.importorskip("dask.dataframe")
    path, n = parquet
    if persisted and n > 20_000_000:
        pytest.skip("too large to hold")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=thread_count(), **options):
        frame = dd.read_parquet(path, split_row_groups=True)
        if persisted:
            distributed.wait(frame := frame.persist())
        race(
            f"clustered logit on Dask, {count(n)} × 10, {'persisted' if persisted else 'Parquet'}",
            lambda: fs.fit(FORMULA, frame, **CLUSTERED).se,
            baselines={"one process": lambda: fs.fit(FORMULA, path, **CLUSTERED).se},
            rtol=1e-9,
        )
