"""White's information-matrix test, with its variance taken from the fitted model.

If the model is right, each row's squared score has the mean that its Hessian gives. The test sums
the differences against some functions of the row, the indicators. Estimating the variance of those
sums from the same differences, as the outer-product form does, makes the test reject far too often.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Scores
from fastsandwich.errors import InputError
from fastsandwich.families import Family, resolve
from fastsandwich.families.multinomial import Multinomial
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.results.estimate import Estimate

_CHUNK = 2**16  # numbers in one run of rows: it stays in cache, and is read by one thread
_ROWS_PER_INDICATOR = 10
_HEAVIEST = 4  # how far the remainder's variance may exceed the model's without counting against it


@dataclass(frozen=True)
class InformationTest:
    """A chi-squared test that the model is right. All NaN if there is none, with the `reason`."""

    statistic: float = math.nan
    df: float = math.nan
    pvalue: float = math.nan
    reason: str = ""


def chunks(scores: Scores, width: int, *names: str) -> Iterator[list[Floats]]:
    """Runs of the rows in use, a row along the last axis, for work `width` numbers wide."""
    scores.permit("it")
    length, step = scores.model.rows.length, min(max(512, _CHUNK // width), 4096)
    for first in range(0, length, step):
        used, *values = scores.observe(*names, rows=np.arange(first, min(first + step, length)))
        if used.any():
            yield [(value if used.all() else value[used]).T for value in values]


def information_test(estimate: Estimate, scores: Scores) -> InformationTest:
    """Raises `InputError` where the test does not exist."""
    family, law = estimate.family, estimate.law
    if law is not None:
        if law.name not in ("poisson", "bernoulli", "binomial"):
            return _distribution(law.frozen(estimate.params), scores)
        family = resolve("poisson" if law.name == "poisson" else "binomial")
    if family is None or not scores.has_design:
        raise InputError("it needs a regression, or a listed distribution fitted by likelihood")
    if scores.k != scores.free[: scores.model.family.predictors * scores.model.k].sum():
        raise InputError("it does not allow for absorbed effects")
    if not scores.dispersion > 0 or scores.n <= scores.k + 1:
        raise InputError("too few degrees of freedom are left, or the fit is perfect")
    if isinstance(family, Multinomial) and len(family.classes) > 2:
        return _multinomial(scores)
    return _regression(resolve("binomial") if family.link == "logit" else family, estimate, scores)


def _chi_squared(
    sums: Floats, variance: Floats, absorbed: Floats, drift: Floats | None = None
) -> InformationTest:
    """`absorbed` is the part of the variance that estimating the parameters takes away. `drift` is
    the direction in which an error in the dispersion moves the sums, so it is not tested."""
    from scipy.special import chdtrc

    if not np.isfinite(variance).all():
        raise InputError("its variance overflows; rescale y")
    scale = 1 / np.sqrt(np.where(variance.diagonal() > 0, variance.diagonal(), np.inf))
    values, vectors = np.linalg.eigh((variance - absorbed) * np.outer(scale, scale))
    whiten = (vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])).T * scale
    z, df = whiten @ sums, len(whiten) - (drift is not None)
    if df < 1:
        raise InputError("the model is saturated, so it implies nothing that could be tested")
    if drift is not None:
        drift = whiten @ drift
        z -= drift * (drift @ z) / (drift @ drift)
    return InformationTest(float(z @ z), df, float(chdtrc(df, z @ z)))


def _indicators(x: Floats, z: Floats, eta: Floats, n: float) -> Floats:
    """The richest set that the size of the problem allows. z is x, whitened."""
    k, most = len(z), n / _ROWS_PER_INDICATOR
    if k <= 2 or k <= 6 and k * (k + 1) / 2 <= most:
        return np.vstack([z[j] * z[: j + 1] for j in range(k)])
    parts = [x[0], eta, eta * eta, np.einsum("ji,ji->i", z, z)]
    if k + 3 <= most:
        parts.append(z)
    if k <= 30 and 2 * k + 2 <= most:
        parts.append(np.square(x[1:]))
    return np.vstack(parts)


def _regression(family: Family, estimate: Estimate, scores: Scores) -> InformationTest:
    """With e a standardised residual, e**2 - 1 is skewness * e plus a remainder that is
    uncorrelated with e. The variance function gives the skewness and the remainder's variance."""
    k, phi = scores.model.k, scores.dispersion
    root = scores.leverage_root[:k][scores.free[:k]]
    has_theta = scores.model.family.ancillary > 0
    fractions = family.name == "binomial" and math.isnan(estimate.loglik)
    totals: list[Any] = [0] * 7
    centre = None
    for x, eta, u, W, w, f in chunks(scores, 3 * k + 8, "x", "eta", "u", "expected", "w", "f"):
        eta, u, W = eta[0], u[0] / math.sqrt(phi), W[0]
        centre = eta.mean() if centre is None else centre
        z = root @ x
        c = _indicators(x, z, eta - centre, scores.n)
        mean = family.mean(eta) if estimate.law is None else np.full(len(eta), estimate.params[0])
        slope, bend = family.variance_slopes(mean, estimate.extras)
        skewness, excess = slope * np.sqrt(phi / w), np.maximum(2 + phi * bend / w, 0)
        leverage, e = W * np.einsum("ji,ji->i", z, z), u / np.sqrt(np.maximum(W, 1e-300))
        # Undamped, the few rows of most leverage would give the sums heavy tails.
        c /= 1 + leverage * (scores.n / scores.k)
        weight, skewed = f * W, f * W * W * skewness**2
        differences = f * u * u - weight * (1 - 0.5 * excess * leverage)  # fitting shrinks e
        excess = np.ones(len(e)) if fractions else excess
        scaled = c * (W * np.sqrt(f * excess)) if excess.any() else c[:, :0]
        tilted = c * np.sqrt(skewed) if skewness.any() else c[:, :0]
        parts = [
            c @ differences,
            c @ (weight * W / w if has_theta else weight),
            scaled @ scaled.T,
            tilted @ tilted.T,
            c @ (z * (weight * np.sqrt(W) * skewness)).T if tilted.size else np.zeros((len(c), 1)),
            f @ np.square(e * (e - skewness) - 1),
            f @ excess,
        ]
        totals = [total + part for total, part in zip(totals, parts, strict=True)]
    sums, drift, remainder, skew, cross, observed, implied = totals
    free = scores.model.family.dispersed or has_theta
    if free or fractions:
        # Least squares claims nothing of the tails. Elsewhere one wild y must not mask the rest.
        remainder *= min(observed / implied, _HEAVIEST if skew.any() else math.inf)
    elif family.name == "poisson" and len(sums) > 1:
        # With the model's tails alone, one large count rejects a true model too often. With the
        # residuals' alone, overdispersion hides itself.
        remainder *= math.sqrt(min(observed / implied, _HEAVIEST))
    return _chi_squared(sums, remainder + skew, cross @ cross.T, drift if free else None)


def _multinomial(scores: Scores) -> InformationTest:
    """For one class, u**2 - h is (1 - 2p) u, so its variances follow from the Hessian."""
    model = scores.model
    if "weights" in model.rows.vectors:
        raise InputError("weights have no meaning within the multinomial likelihood")
    k, m = model.k, model.m
    a, b = np.indices((m, m))
    pairs = np.maximum(a, b) * (np.maximum(a, b) + 1) // 2 + np.minimum(a, b)
    every = m * k <= min(30, scores.n / _ROWS_PER_INDICATOR)
    q = k if every else 2
    moments = sum(((x * f) @ x.T for x, f in chunks(scores, k, "x", "f")), np.zeros((k, k)))
    mean = moments[0, :, None] / moments[0, 0]
    spread = moments.diagonal() / moments[0, 0]
    spread = np.where(spread > (1 + 1e-9) * mean[:, 0] ** 2, spread - mean[:, 0] ** 2, np.inf)
    sums, variance, cross = np.zeros((m, q)), np.zeros((m, m, q, q)), np.zeros((m, m, q, k))
    for x, y, u, h, f in chunks(scores, k + m * (m + 2 * q), "x", "y", "u", "h", "f"):
        c = np.square(x - mean, order="C")
        c = np.vstack([x[0], c[1:] if every else (1 / spread) @ c])
        tilted = c * (1 - 2 * ((y == np.arange(1, m + 1)[:, None]) - u))[:, None]
        sums += np.einsum("aji,ai->aj", tilted, u * f)
        for label in range(m):
            weighted = tilted[label] * (h[pairs[label]] * f)[:, None]
            variance[label] += weighted @ tilted.transpose(0, 2, 1)
            cross[label] += weighted @ x.T
    slopes = cross.transpose(0, 2, 1, 3).reshape(m * q, -1)[:, scores.free]
    square = variance.transpose(0, 2, 1, 3).reshape(m * q, -1)
    return _chi_squared(sums.ravel(), square, slopes @ scores.bread @ slopes.T)


def _nodes(law: Any) -> tuple[Floats, Floats]:
    """Points and weights for expectations under a frozen distribution."""
    if hasattr(law, "pmf") and (top := law.isf(1e-14)) < 1e5:
        counts = np.arange(top + 1)
        return counts, law.pmf(counts)
    tails = 1 / (1 + np.exp(np.arange(0.1, 32, 0.2)))  # the midpoint rule in the log odds
    return np.r_[law.ppf(tails), law.isf(tails)], np.tile(0.2 * tails * (1 - tails), 2)


def _distribution(law: Any, scores: Scores) -> InformationTest:
    """Every element of the information matrix. For the normal, this is Jarque and Bera's test."""
    model = scores.model
    a, b = np.tril_indices(model.m)
    sums, squares = np.zeros(len(a)), 0.0
    for u, h, w, f in chunks(scores, 16, "u", "h", "w", "f"):
        sums += (u[a] * u[b] / w - h) @ f
        squares += float((w * w) @ f)
    y, weights = _nodes(law)
    y = np.clip(y, model.family.low, model.family.high)
    _, u, h = observe(model.over(Rows([], {"y": y}, len(y))), ["u", "h"], 1)
    d = u[:, a] * u[:, b] - h
    cross = (d.T * weights) @ u
    absorbed = cross @ np.linalg.solve((u.T * weights) @ u, cross.T)
    return _chi_squared(sums, squares * (d.T * weights) @ d, squares * absorbed)
