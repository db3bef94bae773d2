"""Which rows are separated, settled exactly by a few least-squares fits of any size.

A separation is a predictor z that moves some rows to their side and no other row at all. Give the
candidates the loss max(0, 1 - side z)**2 and the other rows z**2, and minimise by Newton's method
(Han's algorithm for linear inequalities). If the loss reaches zero, z separates every candidate.
If not, the residuals are orthogonal to every predictor, so no separation moves a candidate that has
one. Those are struck off, and the search goes on with the rest.
"""

import math
from functools import partial

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.absorption import Absorption
from fastsandwich.absorb.factors import Sample
from fastsandwich.engine import fail
from fastsandwich.kernels.families import glm
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Status
from fastsandwich.kernels.fitting.observe import observe

MOST_FITS = 500
NO_VECTORS = dict.fromkeys(["weights", "freq_weights", "trials", "offset"])


def separated_rows(fit: Absorption, sample: Sample, weight: float) -> Array | None:
    """A mask of all that can be separated of the rows below this working weight, if any can.

    The search starts from wherever the fit's iteration has got to.
    """
    if math.isnan(fit.model.family.floor):
        return None
    sides = sample.sides()
    if weight < math.inf and sides.any():
        sides *= observe(fit.model, ["expected"], sample.threads)[1][:, 0] < weight
    if not len(candidates := np.flatnonzero(sides)):
        return None
    rest, side = sample.used & (sides == 0), sides[candidates]
    z = _predictor(fit, sample) / 8  # rows that are far out in a tail start beyond the margin
    if not np.abs(z).max() < 1e4:
        z[:] = 0
    for _ in range(MOST_FITS):
        margin = side * z[candidates]
        if margin.min() > 1e7 * np.abs(z * rest).max() + 1e-12 * np.abs(margin).max():
            return np.asarray(sample.used & ~rest)
        active, rows, residual = margin < 1 + 1e-9, rest.copy(), -z
        rows[candidates] = active
        residual[candidates] += side
        step = _predictor(_least_squares(fit.plain, sample, residual, rows), sample)
        change = side * step[candidates]
        short, curvature = (1 - margin - change) * active, float(np.square(step * rows).sum())
        # Residuals of one sign are a proof, whatever becomes of the inactive rows.
        noise = max(-short.min(), 1e-13 * np.abs(z * rows).max(), 1e-13)
        if short.max() > 1e6 * noise:
            stay = short <= max(1e-3 * short.max(), 1e6 * noise)
            if not stay.any():
                break
            rest[candidates[~stay]] = True
            candidates, side = candidates[stay], side[stay]
            margin, change, active = margin[stay], change[stay], active[stay]
        elif curvature < 1e-24:
            break
        z += _step_length(curvature, margin[~active] - 1, change[~active]) * step
    return None


def _predictor(fit: Absorption, sample: Sample) -> Floats:
    """For the whole sample, without the offset."""
    rows = fit.model.rows.replace(keep=sample.used, **NO_VECTORS)
    return observe(fit.model.over(rows), ["eta"], sample.threads)[1][:, 0]


def _least_squares(plain: Model, sample: Sample, y: Floats, rows: Array) -> Absorption:
    squares = Model(plain.rows.replace(y=y, **NO_VECTORS), glm.Gaussian(), False)
    fit = Absorption(squares, sample.factors, rows, sample.threads)
    fit.start(False, partial(fail, Status.BAD_INPUT))
    return fit


def _step_length(curvature: float, room: Floats, change: Floats) -> float:
    """Minimise curvature (1 - t)**2 plus the loss of the inactive rows that use up their room."""
    length = 1.0
    while (over := room + length * change < 0).any():
        room, change = room[over], change[over]
        shorter = float((curvature - room @ change) / (curvature + change @ change))
        if not shorter < length:
            break
        length = shorter
    return length
