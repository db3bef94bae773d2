"""What must not change a fit: row order, units, threads, instruction set and process."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DenseFit
from support.cases import ESTIMATORS, MODELS, simulate

import fastsandwich as fs
from fastsandwich import kernels

every_model = pytest.mark.parametrize(("family", "link"), MODELS)
LARGE = 150_001  # rows enough to use threads and to start from a subsample


def answers(X, y, clusters, estimators=ESTIMATORS, **options):
    """The estimates, then each estimator's errors."""
    fit = fs.fit(X, y, **options)
    vcovs = [fs.Cluster(clusters, kind=name) if "CR" in name else name for name in estimators]
    return np.array([fit.params, *(fit.with_vcov(vcov).se for vcov in vcovs)])


def assert_same(actual, expected, tolerance):
    """Estimates near zero are measured against their errors."""
    scale = np.maximum(abs(expected), expected[1])
    assert_allclose(actual / scale, expected / scale, rtol=0, atol=tolerance)


def problem(n, k, family, link):
    return *simulate(n, k, family, link), np.random.default_rng(1).integers(n // 10, size=n)


@pytest.mark.parametrize("k", [*range(1, 18), 31, 32, 33, 70, 210])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_width_matches_the_dense_fit(k, intercept):
    X, y, g = problem(509 + 10 * k, k, "poisson", "log")
    options = {"family": "poisson", "intercept": intercept}
    dense, kinds = DenseFit(X, y, **options), ["model", "HC1", "HC3", "CR1"]
    expected = np.array([dense.params, *(dense.se(kind, g) for kind in kinds)])
    assert_same(answers(X, y, g, kinds, **options), expected, 1e-9)


@every_model
def test_row_order(family, link):
    X, y, g = problem(777, 5, family, link)
    order, model = np.argsort(y + X[:, 0] / 100), {"family": family, "link": link}
    assert_same(answers(X[order], y[order], g[order], **model), answers(X, y, g, **model), 1e-9)


@every_model
def test_units_and_origins_of_columns(family, link):
    X, y, g = problem(777, 4, family, link)
    X = np.round(X * 1024) / 1024  # so that moving the origin loses nothing
    units, model = np.array([2.0**-40, -60, 2.0**50, 1]), {"family": family, "link": link}
    moved = answers((X + [0, 3e7, 0, -1e6]) * units, y, g, **model)[:, 1:] * abs(units)
    moved[0] *= np.sign(units)
    assert_same(moved, answers(X, y, g, **model)[:, 1:], 1e-9)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
@pytest.mark.parametrize(("family", "link"), [m for m in MODELS if m[0] in ("gaussian", "gamma")])
def test_units_of_the_response(family, link, unit):
    X, y, g = problem(777, 4, family, link)
    model, power = {"family": family, "link": link}, {"identity": 1, "log": 0, "inverse": -1}[link]
    scaled = answers(X, y * unit, g, **model) / unit**power
    assert_same(scaled[:, 1:], answers(X, y, g, **model)[:, 1:], 1e-9)


@every_model
def test_frequencies_equal_repeated_rows(family, link):
    X, y, g = problem(400, 4, family, link)
    copies, model = np.arange(400) % 4, {"family": family, "link": link}
    repeated = (np.repeat(values, copies, axis=0) for values in (X, y, g))
    assert_same(answers(X, y, g, freq_weights=copies, **model), answers(*repeated, **model), 1e-9)


@every_model
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_the_scale_of_weights_changes_no_sandwich(family, link, unit):
    X, y, g = problem(400, 4, family, link)
    w, model = np.arange(400) % 4 / 3, {"family": family, "link": link}
    scaled, plain = (answers(X, y, g, ESTIMATORS[2:], weights=w * u, **model) for u in (unit, 1))
    assert_same(scaled, plain, 1e-9)


@pytest.mark.parametrize(("family", "link"), [MODELS[0], MODELS[2], MODELS[3], MODELS[5]])
def test_thread_counts_agree_and_a_rerun_is_bit_identical(family, link):
    X, y, g = problem(LARGE, 6, family, link)
    model, kinds = {"family": family, "link": link}, ["model", "HC1", "HC3", "CR1"]
    serial, dense = answers(X, y, g, kinds, threads=1, **model), DenseFit(X, y, **model)
    assert_same(serial, np.array([dense.params, *(dense.se(kind, g) for kind in kinds)]), 1e-9)
    for threads in 2, 5:
        parallel = answers(X, y, g, kinds, threads=threads, **model)
        assert_same(parallel, serial, 1e-12)
        assert_array_equal(answers(X, y, g, kinds, threads=threads, **model), parallel)


CHILD = """
import pickle, sys, fastsandwich as fs
fits = [fs.fit(X, y, **options) for X, y, options in pickle.load(sys.stdin.buffer)]
pickle.dump((fs.kernels.INSTRUCTION_SET, [[fit.params, fit.se] for fit in fits]), sys.stdout.buffer)
"""


@pytest.mark.parametrize("name", kernels.AVAILABLE)
def test_each_instruction_set(name):
    calls = []
    for k, (family, link) in zip([1, 2, 3, 5, 8, 13, 21, 6, 7], MODELS, strict=True):
        X, y, g = problem(1501, k, family, link)
        for layout, vcov in (X, "HC3"), (X.astype("f4", "F"), fs.Cluster(g)):
            calls.append((layout, y, {"family": family, "link": link, "vcov": vcov}))
    output = subprocess.check_output(
        [sys.executable, "-c", CHILD],
        input=pickle.dumps(calls),
        env=os.environ | {"FASTSANDWICH_ISA": name},
    )
    ran, results = pickle.loads(output)
    assert ran == name
    for (X, y, options), result in zip(calls, results, strict=True):
        fit = fs.fit(X, y, **options)
        assert_same(np.array(result), np.array([fit.params, fit.se]), 1e-11)


def large_fit(seed):
    X, y = simulate(LARGE, 4, "binomial", "logit", seed=seed)
    return fs.fit(X, y, family="binomial", threads=2).se


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_in_a_forked_child_finishes():
    parent = large_fit(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(large_fit, [0]).get(timeout=60), parent, rtol=1e-12)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_its_parents_result():
    X, y = simulate(LARGE, 4, "binomial", "logit", seed=0)
    fit = fs.fit(X, y, family="binomial", threads=2)
    vcovs = "HC3", fs.Cluster(np.arange(LARGE) % 50, kind="CR2")
    expected = [fit.with_vcov(vcov).se for vcov in vcovs]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_allclose([fit.with_vcov(vcov).se for vcov in vcovs], expected, 1e-12)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_fits_from_several_python_threads():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(large_fit, range(6)))
    assert_array_equal(together, [large_fit(seed) for seed in range(6)])


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, fastsandwich; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"scipy.stats", "scipy.special", "scipy.linalg", "pandas", "matplotlib"}
