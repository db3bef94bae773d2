"""Whether inference from an approximate likelihood is valid (after Ogden, 2017).

At the maximum of the approximation the exact score equals the score error d, so one Newton step
with the information J says how far the exact estimate lies: J⁻¹d, or √(dᵀJ⁻¹d) standard errors.
The approximation must also get J about right, or the standard errors themselves are wrong.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich._types import Floats
from fastsandwich.arguments import confidence, positive, reals
from fastsandwich.errors import InputError

THRESHOLD = 0.29  # keeps the coverage of every 95% interval above 94%
RATIO_LIMIT = 1.15  # errors too small by this factor leave a 95% interval covering 91%
LINEAR_LIMIT = 1.0  # beyond this shift one Newton step no longer predicts the exact estimate


@dataclass(frozen=True, eq=False, repr=False)
class Validity:
    """How far an approximation moves the estimates. Errors are exact minus approximate.

    Attributes:
        shift: Δ, the largest shift of any linear combination, in standard errors.
        shifts: each parameter's signed shift, in its standard errors.
        correction: the same shifts in the parameters' units.
        coverage: the probability that each parameter's nominal interval covers the truth.
        ratio: the largest factor by which a standard error is too small; 1 unless the exact
            information is known. From 1.15 the approximation is invalid whatever its shift.
        level: the nominal coverage.
        threshold: the `shift` from which the approximation is invalid.
        names: the parameters' names.
        df: the number of parameters in the joint region.
    """

    shift: float
    shifts: Floats
    correction: Floats
    coverage: Floats
    ratio: float
    level: float
    threshold: float
    names: tuple[str, ...]
    df: int

    @property
    def valid(self) -> bool:
        """Whether the approximate likelihood may be used as if it were exact."""
        return self.shift < self.threshold and self.ratio < RATIO_LIMIT

    @property
    def joint_coverage(self) -> float:
        """The coverage of the confidence region for all parameters, if the model is right.

        It takes `ratio` to hold in every direction.
        """
        from scipy.special import chdtri, chndtr

        critical, shift = chdtri(self.df, 1 - self.level), min(self.shift / self.ratio, 1e3)
        return float(chndtr(critical / self.ratio**2, self.df, shift**2))

    @property
    def verdict(self) -> str:
        """The conclusion, in words."""
        size = f"the approximation shifts the estimates by {self.shift:.3g} standard errors"
        if self.valid:
            return f"Valid: {size} (limit {self.threshold:g})."
        verdict = f"Invalid: {size} (limit {self.threshold:g})."
        if self.ratio >= RATIO_LIMIT:
            verdict += (
                f" Its standard errors are too small by a factor of {self.ratio:.3g} "
                f"(limit {RATIO_LIMIT:g})."
            )
        if self.shift > LINEAR_LIMIT:
            verdict += " A shift above 1 is only a rough guide: refit, do not correct by it."
        return verdict

    def table(self, estimates: Floats | None = None) -> str:
        """The shift and coverage of each parameter, beside any `estimates`."""
        columns = {
            "exact - approx": [f"{step:.4g}" for step in self.correction],
            "in SEs": [f"{shift:.3f}" for shift in self.shifts],
            f"{100 * self.level:g}% covers": [f"{coverage:.1%}" for coverage in self.coverage],
        }
        if estimates is not None:
            columns = {"estimate": [f"{value:.6g}" for value in estimates], **columns}
        width = max(map(len, self.names))
        return "\n".join(
            name.ljust(width) + "".join(cell.rjust(16) for cell in cells)
            for name, *cells in [("", *columns), *zip(self.names, *columns.values(), strict=True)]
        )

    def __repr__(self) -> str:
        return f"{self.table()}\n{self.verdict}"


def positive_definite(matrix: Floats) -> bool:
    """Whether a symmetric matrix is, by more than rounding, whatever the parameters' units."""
    if not (matrix.diagonal() > 0).all():
        return False
    scale = np.sqrt(matrix.diagonal())
    try:
        return bool(np.linalg.cholesky(matrix / scale / scale[:, None]).diagonal().min() > 5e-8)
    except np.linalg.LinAlgError:
        return False


def _inverse_root(name: str, value: ArrayLike, k: int) -> Floats:
    """R with RᵀR equal to the inverse of `value`, which must be symmetric positive definite."""
    matrix = np.atleast_2d(reals(name, value))
    if matrix.shape != (k, k):
        raise InputError(f"{name} must have shape ({k}, {k}) like score_error; got {matrix.shape}")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-4 * scale * scale[:, None]).any():  # finite differences pass
        raise InputError(f"{name} must be symmetric")
    matrix = (matrix + matrix.T) / 2
    if not positive_definite(matrix):
        raise InputError(f"{name} must be positive definite, as it is at an interior maximum")
    root: Floats = np.linalg.inv(np.linalg.cholesky(matrix / scale / scale[:, None])) / scale
    return root


def validity(
    score_error: ArrayLike,
    information: ArrayLike,
    *,
    threshold: float = THRESHOLD,
    level: float = 0.95,
    exact_information: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    transform: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> Validity:
    """Turn the error in an approximate score into shifts, coverage and a verdict.

    Args:
        score_error: the exact score minus the approximate one at the estimate, summed with signs
            over all the data; shape (k,), or a number.
        information: minus the Hessian of the total log-likelihood; (k, k), or a number.
        threshold: the shift, in standard errors, from which the approximation is invalid.
        level: the nominal coverage of the intervals.
        exact_information: the variance of the score, if the approximation errs only in a
            normalising constant. It gives `ratio`, and `coverage` then allows for that.
        cov: the estimate's true covariance (a sandwich) if the model may be wrong too. It changes
            only `coverage`, which stays that of the intervals from `information`.
        transform: report these linear combinations of the parameters, one a row, in their place.
        names: the parameters' names, for printing.
    """
    from statistics import NormalDist

    d = np.atleast_1d(reals("score_error", score_error))
    if d.ndim != 1 or not d.size:
        raise InputError(f"score_error must have one entry a parameter; got shape {d.shape}")
    threshold, level = positive("threshold", threshold, infinite=True), confidence(level)
    rows = np.eye(d.size) if transform is None else np.atleast_2d(np.asarray(transform, float))
    if rows.shape[1:] != d.shape:
        raise InputError(f"transform must have one column a parameter; got shape {rows.shape}")
    names = [f"x{j}" for j in range(len(rows))] if names is None else names
    if len(names) != len(rows):
        raise InputError(f"names has {len(names)} entries for {len(rows)} parameters")

    root = _inverse_root("information", information, d.size)
    whitened = root @ d
    correction = rows @ root.T @ whitened
    se = spread = np.linalg.norm(rows @ root.T, axis=1)
    ratio = 1.0
    if exact_information is not None:
        noise = root @ np.linalg.inv(_inverse_root("exact_information", exact_information, d.size))
        ratio = float(np.linalg.norm(noise, 2))
        spread = np.linalg.norm(rows @ root.T @ noise, axis=1)
    if cov is not None:
        spread = np.linalg.norm(rows @ np.linalg.inv(_inverse_root("cov", cov, d.size)), axis=1)
    # Both tails are on the far side of the shift, so that a tiny coverage keeps its digits.
    reach = NormalDist().inv_cdf((1 + level) / 2) * se
    near, far = (np.abs(correction) + [-reach, reach]) / (math.sqrt(2) * spread)
    coverage = [(math.erfc(a) - math.erfc(b)) / 2 for a, b in zip(near, far, strict=True)]
    return Validity(
        shift=math.hypot(*whitened),
        shifts=correction / se,
        correction=correction,
        coverage=np.array(coverage),
        ratio=ratio,
        level=level,
        threshold=threshold,
        names=tuple(map(str, names)),
        df=d.size,
    )
