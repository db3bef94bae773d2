"""The error of the reduced-dependence approximation on a square torus without a field.

The error is computed exactly. It falls like exp(-a k) for a = `decay_rate(beta)`, which is half
the rate in the published bound, so no bound is used here.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich._types import Array, Floats
from fastsandwich.arguments import real, reals, whole
from fastsandwich.config import thread_count
from fastsandwich.errors import InputError
from fastsandwich.ising.lattice import BETA_C, side
from fastsandwich.ising.partition import log_z
from fastsandwich.kernels.ising import kaufman
from fastsandwich.validity import RATIO_LIMIT, THRESHOLD, Validity, validity


def error(m: int, k: ArrayLike, beta: ArrayLike) -> Any:
    """The exact log-likelihood of an m × m torus minus its approximation by strips of k rows.

    It does not depend on the data, and keeps its relative accuracy however small it is.
    `k` and `beta` broadcast.
    """
    return _errors(m, k, beta)[..., 0][()]


def score_error(m: int, k: ArrayLike, beta: ArrayLike) -> Any:
    """The derivative of `error` in beta."""
    return _errors(m, k, beta)[..., 1][()]


def check(m: int, k: int, beta: float, lattices: int = 1) -> Validity:
    """Whether strips of k rows give valid inference for beta from that many m × m tori."""
    m, beta, lattices = side("m", m, 2), real("beta", beta), _lattice_count(lattices)
    k = whole("k", k, 2, m)
    information = log_z(m, m, beta, derivative=2, strip=k)
    if not information > 0:
        raise InputError(
            f"strips of {k} rows give no positive information at beta = {beta:g}, so their "
            "likelihood has no maximum there; use wider strips or the exact likelihood"
        )
    exact = log_z(m, m, beta, derivative=2)
    return validity(
        lattices * score_error(m, k, beta),
        lattices * information,
        exact_information=lattices * exact if exact > 0 else None,
        names=["beta"],
    )


def min_strip(m: int, beta: float, lattices: int = 1) -> int:
    """The least k for which `check` passes at k rows and at every greater width.

    The score error can change sign, so a narrower strip may pass by luck.
    """
    m, beta, lattices = side("m", m, 2), real("beta", beta), _lattice_count(lattices)
    # The corrections' curvature is smooth, but its terms cancel at zero and the critical point.
    margin = 1e-8 / math.sqrt(m)
    strength = BETA_C - margin if abs(abs(beta) - BETA_C) < margin else max(abs(beta), 1e-8)
    beside = math.copysign(strength, beta)
    information = log_z(m, m, beside, derivative=2)
    top, count = m, 4
    while top > 1:
        k = np.arange(top, max(top - count, 1), -1)
        errors = _error_run(m, k, beta)
        curvature = (errors if beside == beta else _error_run(m, k, beside))[:, 2]
        strips = np.maximum(information + curvature, 0)
        invalid = np.abs(errors[:, 1]) > THRESHOLD * np.sqrt(strips / lattices)
        invalid |= information > RATIO_LIMIT**2 * strips
        if invalid.any():
            return int(k[invalid.argmax()]) + 1
        top, count = top - count, min(8 * count, 2**16)
    return 2


def _lattice_count(lattices: int) -> int:
    return whole("lattices", lattices, 1, 10**18)


def _errors(m: int, k: ArrayLike, beta: ArrayLike) -> Floats:
    m, heights, betas = side("m", m, 2), np.asarray(k), reals("beta", beta)
    if heights.dtype.kind not in "iu" or ((heights < 2) | (heights > m)).any():
        raise InputError(f"k must be an integer from 2 to m = {m}, or an array of them; got {k!r}")
    try:
        heights, betas = np.broadcast_arrays(heights.astype(np.intp), betas)
    except ValueError:
        raise InputError(
            f"k and beta must broadcast; got shapes {heights.shape} and {betas.shape}"
        ) from None
    shape, heights, betas = heights.shape, heights.ravel(), betas.ravel()
    widths = np.concatenate([heights, heights - 1, np.full_like(heights, m)])
    wide, narrow, square = _corrections(widths, m, np.tile(betas, 3)).reshape(3, -1, 3)
    errors = _combine(m, heights, wide, narrow, square)
    errors[betas == 0, 0] = 0
    return errors.reshape(*shape, 3)


def _error_run(m: int, k: Array, beta: float) -> Floats:
    """`_errors` for descending consecutive k, which share their corrections."""
    widths = np.concatenate([[m], k, k[-1:] - 1]).astype(np.intp)
    corrections = _corrections(widths, m, np.full(widths.size, beta))
    return _combine(m, k, corrections[1:-1], corrections[2:], corrections[:1])


def _combine(m: int, k: Array, wide: Floats, narrow: Floats, square: Floats) -> Floats:
    # The curvature overflows for a beta next to zero, where it is not wanted.
    with np.errstate(invalid="ignore"):
        errors: Floats = (wide - square) + (m - k)[:, None] * (wide - narrow)
    return errors


def _corrections(widths: Array, m: int, beta: Floats) -> Floats:
    """log Z of each widths × m torus, less a bulk term that cancels exactly from the error."""
    out = np.empty((beta.size, 3))
    ordered = beta < -BETA_C
    kaufman.corrections(widths, m, np.where(ordered, -beta, beta), out, thread_count())
    out[ordered, 1] *= -1
    # An odd side frustrates an ordered antiferromagnet, at a cost large enough to subtract.
    for i in np.flatnonzero(ordered & ((widths | m) % 2 == 1)):
        out[i] += np.subtract(
            kaufman.log_z_at(widths[i], m, beta[i]),
            np.multiply(kaufman.log_z_at(widths[i], m, -beta[i]), (1, -1, 1)),
        )
    return out
