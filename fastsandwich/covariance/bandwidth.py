"""Automatic bandwidths for HAC estimators. Each looks at chosen combinations of the scores."""

import math

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Known, Scores
from fastsandwich.covariance.series import Series
from fastsandwich.covariance.windows import BARTLETT, Kernel
from fastsandwich.errors import InputError, warn
from fastsandwich.kernels.fitting.sweep import Want

RULES = ("auto", "andrews", "newey_west")


def _slopes(scores: Scores, centred: bool) -> Floats:
    """Rows that turn working scores into those of the user's columns, less any constant one."""
    model = scores.model
    if scores.known < Known.REGRESSION:
        return np.eye(len(scores.outer()))
    free = scores.free[: model.k]
    columns = np.linalg.inv(model.array("mix")[np.ix_(free, free)])  # in terms of working ones
    shift = model.array("centre")[free]
    if free[0] and model.family.linear:
        means = columns @ scores.information[0] / scores.information[0, 0]
        constant = np.arange(len(columns)) == 0
    else:
        gram = scores.sweep(Want.GRAM).hessian[: model.k, : model.k]
        moments = gram[np.ix_(free, free)] / gram[0, 0]
        means = columns @ gram[0, free] / gram[0, 0]
        constant = ((columns @ moments) * columns).sum(axis=1) <= (1 + 1e-12) * means**2
        if free[0]:
            constant[1:] = False
    if constant.any() and not constant.all():
        first = constant.argmax()
        ones = columns[first] / means[first]
        columns = np.delete(columns + np.outer(-means if centred else shift, ones), first, axis=0)
    if model.m == 1:
        return columns
    blocks = np.kron(np.eye(model.family.predictors), columns)
    slopes = np.zeros((len(blocks) + model.family.ancillary, len(scores.outer())))
    slopes[: len(blocks), : blocks.shape[1]] = blocks
    slopes[len(blocks) :, blocks.shape[1] :] = np.eye(model.family.ancillary)
    return slopes


def _andrews(series: Series, rows: Floats, order: int, standardise: bool) -> float:
    """alpha of Andrews (1991), from an AR(1) with an intercept for each combination."""
    products, total, first, last = series.first_lag()

    def squares(left: Floats, matrix: Floats) -> Floats:
        return np.asarray(((left @ matrix) * left).sum(axis=1))

    # A score that is zero apart from rounding says nothing.
    rows = rows[squares(rows, series.outer) > 1e-12 * squares(abs(rows), abs(series.outer))]
    whole, total, first, last = squares(rows, series.outer), rows @ total, rows @ first, rows @ last
    pairs = series.count - 1
    before = whole - last**2 - (total - last) ** 2 / pairs
    after = whole - first**2 - (total - first) ** 2 / pairs
    joint = squares(rows, products) - (total - first) * (total - last) / pairs
    varies = before > 1e-12 * whole
    if not varies.any():
        return 0.0
    rho = joint[varies] / before[varies]
    variance = after[varies] - rho * joint[varies]
    variance /= (whole - total**2 / series.count)[varies] if standardise else whole.max()
    share = variance**2 / (1 - rho) ** 4
    curvature = 2 * rho / ((1 - rho) * (1 + rho if order == 1 else 1 - rho))
    return float(share @ curvature**2 / share.sum())


def _newey_west(series: Series, rows: Floats, order: int, lags: int) -> float:
    """alpha of Newey and West (1994), from the autocovariances of the combinations' sum."""
    summed = rows.sum(axis=0)
    level = summed @ (series.outer + 2 * series.lagged(np.ones_like, lags)) @ summed
    moment = 2 * summed @ series.lagged(lambda lag: lag**order, lags) @ summed
    return float((moment / level) ** 2) if moment else 0.0


def choose_bandwidth(rule: str, kernel: Kernel, series: Series, scores: Scores) -> float:
    """`series` holds the scores, or one residual fewer if they were prewhitened."""
    if series.count < 4:
        raise InputError("too few rows to choose a bandwidth from; give lags or a bandwidth")
    rows, power = _slopes(scores, centred=rule == "auto"), 1 / (2 * kernel.order + 1)
    with np.errstate(all="ignore"):
        if rule == "newey_west":
            assert kernel.pilot_rate is not None
            lags = (4 if series.count == scores.n else 3) * (scores.n / 100) ** kernel.pilot_rate
            size = scores.n * _newey_west(series, rows, kernel.order, int(lags))
        else:
            size = series.count * _andrews(series, rows, kernel.order, rule == "auto")
    if not math.isfinite(size):
        raise InputError(
            f"the {rule!r} bandwidth does not exist, since the scores follow an exact trend or "
            "cycle; give lags or a bandwidth"
        )
    bandwidth = float(kernel.constant * size**power)
    # The scores sum to zero, so past the series' length a wider kernel only shrinks the errors.
    if bandwidth > series.span + 1:
        warn(
            f"The {rule!r} bandwidth, {bandwidth:.4g}, is longer than the series"
            + (", so it was cut to that length" if rule == "auto" else "")
            + ". The scores look like a trend or a random walk, for which HAC errors are too small."
        )
        bandwidth = series.span + 1.0 if rule == "auto" else bandwidth
    return math.floor(bandwidth) + 1.0 if rule == "newey_west" and kernel is BARTLETT else bandwidth
