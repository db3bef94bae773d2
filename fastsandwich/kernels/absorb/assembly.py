"""The Schur complement as a sparse matrix, for the panels that need many products with it."""

import numpy as np

from fastsandwich._types import Array, Floats


def sparse_complement(
    starts: Array, levels: Array, weights: Floats, inverse: Floats, count: int
) -> tuple[Array, Array, Floats] | None:
    """Its row starts, columns and values, or None if they would cost as much as the rows do.

    The arguments are the rows as `sort_by_first` gives them, their weights, the inverse of each
    group's weight, and the number of levels.
    """
    from scipy import sparse

    (rows, others), columns = levels.shape, levels.ravel()
    if levels.size >= 2**31:
        return None
    values, ends = weights.repeat(others), np.arange(0, levels.size + 1, others, dtype=np.int32)
    cells = sparse.csr_array((values, columns, starts * others), (len(inverse), count), copy=True)
    cells.sum_duplicates()
    sizes = np.diff(cells.indptr)
    if np.square(sizes, dtype=float).sum() > 32 * levels.size:
        return None
    by_level = cells.T.tocsr()
    cells.data *= inverse.repeat(sizes)
    weighted = sparse.csr_array((values, columns, ends), (rows, count))
    dummies = sparse.csr_array((np.ones(levels.size), columns, ends), (rows, count))
    S = weighted.T.tocsr() @ dummies - by_level @ cells
    if S.nnz > levels.size:
        return None
    return S.indptr.astype(np.int32), S.indices.astype(np.int32), S.data
