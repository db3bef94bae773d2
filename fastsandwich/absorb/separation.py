"""Separation that Newton's steps did not reveal, settled exactly by a linear programme."""

import numpy as np

from fastsandwich._types import Array
from fastsandwich.absorb.factors import Sample
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe

MOST_ENTRIES = 200_000  # of the design with its effects, which the solver takes in seconds


def separated_rows(plain: Model, sample: Sample) -> Array | None:
    """The most rows that one direction fits ever better while it moves no other, if any."""
    from scipy import optimize, sparse

    rows = np.flatnonzero(sample.used)
    side = 1.0 * (sample.flags[rows] & 2 == 0) - (sample.flags[rows] & 1 == 0)
    n, edge = len(rows), np.flatnonzero(side)
    if not len(edge) or n * (plain.k + len(sample.factors)) > MOST_ENTRIES:
        return None
    x = observe(plain.over(plain.rows.take(rows)), ["x"], 1)[1]
    effects = [
        sparse.csr_array((np.ones(n), (np.arange(n), f.codes[rows]))) for f in sample.factors
    ]
    # Each row at an edge moves its way by the sum of two slacks, of which the first counts up to 1.
    slack = sparse.csr_array((-side[edge], (edge, np.arange(len(edge)))), (n, len(edge)))
    A = sparse.hstack(
        [sparse.csr_array(x / (np.abs(x).max(axis=0) + 1e-300)), *effects, slack, slack]
    )
    counts = [A.shape[1] - 2 * len(edge), len(edge), len(edge)]
    bounds = np.repeat([(-np.inf, np.inf), (0, 1), (0, np.inf)], counts, axis=0)
    found = optimize.linprog(np.repeat([0, -1, 0], counts), A_eq=A, b_eq=np.zeros(n), bounds=bounds)
    gone = np.zeros_like(sample.used)
    if found.success:
        gone[rows[edge]] = found.x[counts[0] : -len(edge)] > 0.5
    return gone if gone.any() else None
