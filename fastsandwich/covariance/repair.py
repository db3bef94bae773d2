"""The part of an indefinite covariance that has negative variance, found free of units."""

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Scores
from fastsandwich.kernels.base.symmetric import is_definite


def _metric_root(bread: Floats, scores: Scores) -> Floats:
    """L with L L' the bread. Estimating equations have no such L; their HC0 serves instead."""
    scale = np.sqrt(np.abs(bread.diagonal()))
    if (np.abs(bread - bread.T) <= 1e-6 * scale * scale[:, None]).all():
        try:
            return np.linalg.cholesky(bread).astype(float)
        except np.linalg.LinAlgError:
            pass
    outer = scores.outer()
    return bread @ np.linalg.cholesky(outer + 1e-12 * np.diag(outer.diagonal() + 1e-290))


def negative_part(
    matrix: Floats, bread: Floats, scores: Scores, unseen: Floats | None = None
) -> Floats | None:
    """What to subtract to zero the negative eigenvalues where the bread is the identity, or None.

    Contrasts that involve the directions `unseen` get no error, so they do not call for a repair.
    """
    if not np.isfinite(matrix).all() or is_definite(matrix, scores.threads):
        return None
    root = _metric_root(bread, scores)
    white = np.linalg.solve(root, np.linalg.solve(root, matrix).T)
    rounding = 1e-10 * np.abs(white).max()
    if unseen is not None:
        basis, lengths, _ = np.linalg.svd(np.linalg.solve(root, unseen))
        seen = basis[:, np.count_nonzero(lengths > 1e-6 * lengths[0]) :]
        white, root = seen.T @ white @ seen, root @ seen
    values, vectors = np.linalg.eigh(white)
    if not (values < -rounding).any():
        return None
    directions = root @ vectors
    part: Floats = (directions * np.minimum(values, 0)) @ directions.T
    return part
