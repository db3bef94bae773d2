"""`meat` and `sandwich`: covariances from scores that another library computed."""

import math
from typing import Any, cast

import numpy as np

from fastsandwich import engine
from fastsandwich._types import Floats
from fastsandwich.config import thread_count
from fastsandwich.covariance import Estimator, resolve
from fastsandwich.covariance.independent import ModelBased, OuterProduct
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.covariance.sums import FINAL
from fastsandwich.data.arrays import as_design, as_numbers
from fastsandwich.data.design import as_rows
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep
from fastsandwich.kernels.meats.matrix_sums import MatrixSums
from fastsandwich.results.covariance import covariance
from fastsandwich.results.estimate import Estimate


def _summed(design: Any, inputs: Inputs, order: Order) -> Scores | None:
    """Scores that are used once need no fingerprint, and a bad value shows in their sums."""
    model = Model(as_rows(design, {}, inputs.length), Family(), False)
    plain = isinstance(design, np.ndarray) and design.dtype == float and design.flags.c_contiguous
    if plain and design.size > 10**5 and design.shape[1] <= 64:
        groupings = [(labels.codes, labels.count) for labels in order.groupings]
        sums = cast(Sweep, MatrixSums(design, order.outer, groupings, inputs.threads))
    else:
        sums = order.place(Sweep(model, inputs.threads))(FINAL)
    with np.errstate(all="ignore"):
        scores = Scores(model, inputs, sums, order)
    scores.known = Known.LIKELIHOOD
    meat = scores.outer() if order.outer else scores.group_sums(order.groupings[0])[0].outer
    return scores if np.isfinite(meat).all() else None


def _read(matrix: Any, vcov: Estimator, threads: int | None) -> tuple[Scores, Estimator, list[str]]:
    """The scores, the bound estimator and the columns' names."""
    design, names, length = as_design(matrix, "scores")
    if not length or not names:
        raise InputError(f"scores is empty: it has {length} rows and {len(names)} columns")
    inputs = Inputs(length, thread_count(threads), source="scores")
    inputs.align("scores", matrix)
    bound = vcov.bind(inputs)
    order = bound.order()
    given = _summed(design, inputs, order) if order.outer or order.groupings else None
    return given or engine.given_scores(design, names, inputs, order), bound, names


def _read_information(information: Any, k: int) -> tuple[Floats, Floats]:
    """The information as a matrix, and its inverse."""
    matrix = np.atleast_2d(as_numbers("information", information)).astype(float)
    if matrix.shape != (k, k):
        raise InputError(
            f"information must have shape ({k}, {k}), as scores has {k} columns; got {matrix.shape}"
        )
    if not np.isfinite(matrix).all():
        raise InputError("information must be finite")
    from scipy.linalg.lapack import dgeequb

    # Rows and columns are scaled first, so that the parameters' units cannot look like singularity.
    root = np.sqrt(np.abs(matrix.diagonal()))
    units = np.outer(root, root) if root.all() else np.ones((k, k))
    rows, columns, *_, has_zeros = dgeequb(matrix / units)
    scale = np.outer(rows, columns) / units
    if has_zeros or np.linalg.matrix_rank(matrix * scale) < k:
        raise InputError(
            "information is singular: some combination of parameters is not identified"
        )
    return matrix, np.linalg.inv(matrix * scale) * scale.T


def _finite(matrix: Floats) -> Floats:
    if np.isinf(matrix).any():
        raise InputError("the scores are so large that their squares overflow; rescale them")
    return matrix


def meat(scores: Any, vcov: str | Estimator = "HC0", *, threads: int | None = None) -> Floats:
    """The (k, k) meat of an (n, k) matrix of scores, as a sum, with the estimator's factor.

    The scores are read in place, and are not centred. `vcov` is any estimator that scores alone
    define: "HC0", "HC1", `Cluster` (CR0, CR1), `HAC`, `DriscollKraay`, `PanelHAC` or `Conley`.
    """
    estimator = resolve(vcov)
    if isinstance(estimator, ModelBased | OuterProduct):
        raise InputError(f"vcov={vcov!r} is a covariance with no meat; use fs.sandwich")
    given, bound, _ = _read(scores, estimator, threads)
    found = bound.meat(given)
    if math.isnan(found.factor):
        raise InputError(
            f"the factor of {found.name} needs more rows of scores than columns, but there are "
            f"{given.n:.0f} and {given.k}"
        )
    return _finite(found.factor * found.matrix)


def sandwich(
    scores: Any, information: Any, vcov: str | Estimator = "HC1", *, threads: int | None = None
) -> Floats:
    """The covariance B M B' of estimates whose (n, k) scores are given; M is as in `meat`.

    `information` is minus the summed Hessian, and B its inverse. For estimating equations it is
    minus the summed Jacobian, a row per equation, and need not be symmetric. "model" gives B.
    """
    given, bound, names = _read(scores, resolve(vcov), threads)
    given.information, given.bread = _read_information(information, given.k)
    if isinstance(bound, ModelBased) and not (given.bread.diagonal() > 0).all():
        raise InputError("information gives a negative variance: pass minus the summed Hessian")
    k = given.k
    estimate = Estimate("", names, np.zeros(k), np.eye(k), given.bread, given.n, math.nan)
    found = covariance(estimate, given, bound)
    _finite(found.meat.matrix)
    return found.matrix
