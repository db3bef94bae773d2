"""Wald tests and the delta method. Both work in the working basis, where units do not matter."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.derivatives import jacobian
from fastsandwich.errors import EstimabilityWarning, InputError, listing, warn
from fastsandwich.results.covariance import Covariance, Degrees, is_unseen
from fastsandwich.results.estimate import Estimate, blank
from fastsandwich.results.restrictions import restrictions
from fastsandwich.results.student import critical_value, two_sided_p


@dataclass(frozen=True)
class WaldTest:
    """`statistic` is Wald's over the number of restrictions, and is F on the two `df`.

    Where the second is infinite, `chi2`, which is Wald's own statistic, gives the same p-value.
    """

    statistic: float
    df: tuple[int, float]
    pvalue: float
    chi2: float


@dataclass(frozen=True)
class Delta:
    """A function of the parameters, with tests that it is zero. Shapes are those of its value."""

    estimate: Any
    se: Any
    statistic: Any
    df: Any
    pvalue: Any
    cov: Floats

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals, with the lower and upper bounds along a last axis."""
        half = critical_value(level, self.df) * self.se
        return np.stack([self.estimate - half, self.estimate + half], axis=-1)


def departures(
    estimate: Estimate, covariance: Covariance, matrix: Floats, right: Floats
) -> tuple[Floats, Floats] | None:
    """Restrictions as working contrasts, and by how much the estimate misses each.

    None, after a warning, if a restriction has no estimate or no error.
    """
    missing = np.isnan(estimate.params)
    params = np.where(missing, 0, estimate.params)
    contrasts = matrix @ estimate.finite_transform
    lacking = matrix[:, missing].any(axis=1)
    if lacking.any() and estimate.null is not None and estimate.solution is not None:
        # A sum can have an estimate though its terms have none.
        null = estimate.null[: len(params)]
        lacking &= (np.abs(matrix @ null) > 1e-9 * (np.abs(matrix) @ np.abs(null))).any(axis=1)
        params = estimate.solution[: len(params)]
    lacking |= matrix[:, estimate.on_boundary].any(axis=1)
    if covariance.unseen is not None:
        lacking |= is_unseen(contrasts, covariance.unseen, estimate.bread)
    if lacking.any() or np.isnan(covariance.working).any():
        blanked = np.isnan(covariance.matrix.diagonal()) & matrix.any(axis=0)
        names = listing(np.compress(blanked, estimate.names))
        warn(f"The test is NaN: there is no estimate or error for {names}.", EstimabilityWarning)
        return None
    return contrasts, matrix @ params - right


def _wald_statistic(contrasts: Floats, gaps: Floats, covariance: Covariance) -> float:
    from scipy.linalg.lapack import dtrtrs

    # Restrictions can be nearly parallel, as on an intercept and a timestamp's slope. They are
    # made orthonormal before they meet the covariance, which would square their condition.
    working = covariance.working
    scale = np.sqrt(np.abs(working.diagonal()))
    scale[scale == 0] = 1
    basis, triangle = np.linalg.qr((contrasts * scale).T)
    values, vectors = np.linalg.eigh(basis.T @ (working / scale / scale[:, None]) @ basis)
    q, rank = len(gaps), np.count_nonzero(values > 1e-11 * max(values[-1], 0))
    if rank < q:
        clusters = covariance.meat.details.get("clusters")
        raise InputError(
            f"cannot test {q} restrictions: their {covariance.meat.name} covariance has rank {rank}"
            + (f", from {min(clusters)} clusters" if clusters else "")
        )
    return float((np.square(dtrtrs(triangle, gaps, trans=1)[0] @ vectors) / values).sum())


def wald(
    estimate: Estimate, covariance: Covariance, degrees: Degrees, hypothesis: Any, value: Any
) -> WaldTest:
    """See `Result.wald`."""
    from scipy.special import chdtrc, fdtrc

    matrix, right = restrictions(hypothesis, value, estimate.names)
    q = len(matrix)
    if (found := departures(estimate, covariance, matrix, right)) is None:
        return WaldTest(math.nan, (q, math.nan), math.nan, math.nan)
    chi2 = _wald_statistic(*found, covariance)
    involved = np.flatnonzero(matrix.any(axis=0))
    df = float(covariance.df[involved[0]] if len(involved) == 1 else degrees(found[0], True)[0])
    statistic = chi2 / q
    if covariance.df_by_contrast:  # Hotelling's T squared, as an F
        if not df > q - 1:
            raise InputError(
                f"cannot test {q} restrictions: the clusters give their {covariance.meat.name} "
                f"covariance {df:.3g} degrees of freedom, too few for rank {q}"
            )
        statistic, df = statistic * (df - q + 1) / df, df - q + 1
    pvalue = chdtrc(q, chi2) if math.isinf(df) else fdtrc(q, df, statistic)
    return WaldTest(statistic, (q, df), float(pvalue), chi2)


def _slopes(function: Callable[[Floats], Any], params: Floats, axes: Floats) -> Floats:
    """The function's derivatives along axes of one standard error each, a row for each value.

    On that scale one step suits nearly every function, which spares a search along each axis.
    """
    step, k = 2.0**-9, axes.shape[1]
    points = params + np.multiply.outer(step * np.array([1, -1, 2, -2, 4, -4]), axes.T)
    with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
        found = [np.array(function(point), float) for point in points.reshape(6 * k, -1)]
        values = np.array(found).reshape(3, 2, k, -1)
        near, middle, far = (values[:, 0] - values[:, 1]) / (12 * step)
        slopes: Floats = 8 * near - middle
        error = np.abs(slopes - (4 * middle - far / 2)) + 1e-16 / step * np.abs(values[0, 0])
        if (error < 1e-9 * np.abs(slopes).max(axis=0)).all():
            return slopes.T
    return jacobian(lambda step: function(params + axes @ step), np.zeros(k)).reshape(-1, k)


def delta(
    estimate: Estimate, covariance: Covariance, degrees: Degrees, function: Callable[[Floats], Any]
) -> Delta:
    """See `Result.delta`."""
    if not callable(function):
        raise InputError(f"delta needs a function of the array of parameters; got {function!r}")
    returned = function(estimate.params.copy())
    value = np.asarray(returned)
    if value.dtype.kind not in "iuf" or not value.size:
        raise InputError(f"the function must return real numbers; got {returned!r}")
    # Steps along the working axes, in standard errors, do not cancel as the user's axes can.
    working, bread = covariance.working, estimate.bread
    scale = np.sqrt(np.fmax(working.diagonal(), 0))
    scale = np.where(scale > 0, scale, np.sqrt(np.square(bread).sum(axis=1)) ** 0.5)
    axes = estimate.finite_transform * scale
    contrasts = _slopes(function, estimate.params, axes) / scale
    lacking: Any = ~np.isfinite(contrasts).all(axis=1)
    if estimate.on_boundary.any():
        lacking |= np.ravel(function(estimate.params + 0.01 * estimate.on_boundary) != value)
    contrasts[lacking] = 0
    if covariance.unseen is not None:
        lacking |= is_unseen(contrasts, covariance.unseen, bread)
    if lacking.any():
        warn(
            "The function has NaN errors: it is not finite near the estimate, or it involves a "
            "coefficient with no estimate or error.",
            EstimabilityWarning,
        )
    cov = contrasts @ working @ contrasts.T
    cov = blank(0.5 * (cov + cov.T), lacking)
    se = np.sqrt(np.maximum(cov.diagonal(), 0)).reshape(value.shape)
    df = degrees(contrasts, False).reshape(value.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = value / se
    parts = value.astype(float), se, statistic, df, two_sided_p(statistic, df)
    point, error, ratio, freedom, pvalue = (part if value.ndim else float(part) for part in parts)
    return Delta(point, error, ratio, freedom, pvalue, cov)
