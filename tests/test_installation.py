"""What an installed package must do with NumPy and SciPy alone."""

import importlib
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import fastsandwich as fs

PACKAGE = Path(fs.__file__).parent


def test_a_clustered_logit_agrees_with_the_formulas():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(50_000, 3)), rng.integers(0, 100, 50_000)
    y = rng.logistic(size=len(X)) < X[:, 0]
    fit = fs.fit(X, y, family="binomial", vcov=fs.Cluster(groups, kind="CR0"), threads=2)
    design = np.column_stack([np.ones(len(X)), X])
    p = 1 / (1 + np.exp(-design @ fit.params))
    bread = np.linalg.inv(design.T * (p * (1 - p)) @ design)
    sums = np.column_stack([np.bincount(groups, column * (y - p)) for column in design.T])
    assert_allclose(sums.sum(axis=0), 0, atol=1e-7)
    assert_allclose(fit.cov, bread @ sums.T @ sums @ bread, rtol=1e-7)
    assert "100 clusters" in fit.summary()


def test_every_compiled_module_imports_and_has_a_stub():
    patterns = ("*.pyx", "*.so", "*.pyd")
    files = [path for pattern in patterns for path in (PACKAGE / "kernels").rglob(pattern)]
    names = {path.name.partition(".")[0] for path in files}
    stubs = [path.relative_to(PACKAGE.parent) for path in (PACKAGE / "kernels").rglob("*.pyi")]
    assert names == {path.stem for path in stubs}
    for path in stubs:
        importlib.import_module(".".join(path.with_suffix("").parts))
    assert (PACKAGE / "py.typed").exists()
    assert Path(fs.get_include(), "fastsandwich", "__init__.pxd").exists()
