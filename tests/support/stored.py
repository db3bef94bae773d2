"""One result of each kind. Run this at a release to store them for `test_stored.py`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import fastsandwich as fs

FOLDER = Path(__file__).parent.parent / "data"
i = np.arange(240)
TABLE = pd.DataFrame({"x": np.sin(i / 4) + np.cos(i * i), "firm": i // 12, "year": i % 12})
TABLE["kind"] = np.array(["a", "b", "c"])[i * i % 7 % 3]
TABLE["y"] = TABLE.x + np.sin(TABLE.firm**2) + 2 * np.sin(i**2 / 7)
TABLE["visits"] = np.floor(np.exp(TABLE.y / 2))
X = TABLE[["x", "year"]].to_numpy()


def results():
    """Each result by name, with the new rows that it can predict."""
    firms, spins = fs.Cluster("firm", kind="CR2"), np.sin(np.arange(400) ** 2).reshape(20, 20) > 0
    return {
        "arrays": (fs.fit(X, TABLE.y > 0, family="binomial", link="probit"), X),
        "formula": (fs.fit("y ~ center(x) * kind", TABLE, vcov=firms), TABLE),
        "absorbed": (fs.fit("visits ~ x | firm + year", TABLE, family="poisson"), TABLE),
        "counts": (fs.fit(X, TABLE.visits, family="negative_binomial", vcov=fs.HAC(lags=3)), X),
        "classes": (fs.fit(X, TABLE.kind, family="multinomial"), X),
        "mixed": (fs.fit_mixed(X, TABLE.visits, groups=TABLE.firm, family="poisson"), X),
        "gamma": (fs.fit_distribution(np.exp(TABLE.y), "gamma"), None),
        "own": (fs.m_estimate(lambda mean: X - mean, [0, 0]), None),
        "ising": (fs.ising.fit(spins, boundary="periodic", method=8), None),
        "many": (fs.fit_many(X, TABLE.y, by=TABLE.kind), None),
    }


if __name__ == "__main__":
    stored = {name: result for name, (result, _) in results().items()}
    (FOLDER / f"results-{fs.__version__}.pickle").write_bytes(pickle.dumps(stored, 5))
