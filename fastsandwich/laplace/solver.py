"""Newton's method for a random-intercept model.

It steps in φ = log(sd² + noise), where noise is the sampling variance of a typical group's
intercept. A normal model's likelihood is concave in φ, and sd = 0 is an ordinary lower bound.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.errors import ConvergenceError
from fastsandwich.laplace.cluster import EXACT
from fastsandwich.laplace.groups import Groups, Point
from fastsandwich.validity import positive_definite

RUNAWAY = 200.0  # an sd on the link scale that no data support
WIDE = 12.0  # one beyond which the likelihood is nearly flat
RUNG = 1.6  # the ratio of the sds at which the profile likelihood is searched
ITERATIONS = 100
HALVINGS = 40


def _solve_uphill(information: Floats, right: Floats) -> Floats:
    """Solve with the eigenvalues made positive, since an approximation need not be concave."""
    scale = 1 / np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-300))[:, None]
    if positive_definite(information):  # the usual case, and eigh would wake BLAS's threads
        return scale * np.linalg.solve(scale * information * scale.T, scale * right)
    values, vectors = np.linalg.eigh(scale * information * scale.T)
    vectors *= scale
    solution: Floats = vectors / np.maximum(np.abs(values), 1e-15) @ (vectors.T @ right)
    return solution


def _newton_step(point: Point, noise: float) -> tuple[Floats, Floats, float, float]:
    """The coefficients' step at fixed φ and their slope in φ; φ's step; the squared decrement."""
    sd, score, information = point.params[-1], point.score, point.information
    rate = (sd * sd + noise) / (2 * sd)  # of sd in φ
    cross = information[:-1, -1] * rate
    step, slope = _solve_uphill(information[:-1, :-1], np.array([score[:-1], -cross]).T).T
    gradient = score[-1] * rate - cross @ step
    curvature = information[-1, -1] * rate**2 - score[-1] * rate * (1 - rate / sd) + cross @ slope
    change = gradient / max(curvature, abs(gradient) / 1.5, 1e-300)
    return step, slope, change, score[:-1] @ step + gradient * change


def _start(groups: Groups, boundary: Point, variances: Floats) -> Floats:
    """A moment estimate of the sd, from the excess variance of the groups' totals."""
    excess = -boundary.information[-1, -1] / np.square(variances).sum()
    excess = max(excess, 1e-3 / variances.mean())
    if groups.poisson:
        return np.append(boundary.params[:-1], math.sqrt(math.log1p(excess)))
    variance = min(excess * (1 + excess), 9)
    # Averaging over the random intercept flattens a logistic curve by about this factor.
    return np.append(boundary.params[:-1] * math.sqrt(1 + 0.3 * variance), math.sqrt(variance))


def _failure(order: int, what: str) -> ConvergenceError:
    if order == EXACT:
        return ConvergenceError(what)
    return ConvergenceError(f'{what}. The approximation may be at fault: use method="exact"')


def _climb(groups: Groups, boundary: Point, start: Floats, order: int, noise: float) -> Point:
    """The maximum uphill from `start`, or `boundary` itself."""
    boundary_peaks = boundary.information[-1, -1] >= 0
    point = groups.evaluate(start, order)
    if not point.finite:
        raise _failure(order, "the likelihood overflows at the starting values")
    previous = math.inf
    for _ in range(ITERATIONS):
        coefficients, variance = point.params[:-1], point.params[-1] ** 2
        step, slope, change, decrement = _newton_step(point, noise)
        slack = 1e-13 * abs(point.loglik) + 1e-10 * groups.count  # rounding and quadrature
        if variance + (variance + noise) * math.expm1(change) < variance / 100:
            if variance < 1e-9 * noise or (boundary_peaks and boundary.loglik >= point.loglik):
                return boundary
            change, decrement = math.log1p(-0.99 * variance / (variance + noise)), math.inf
        # A flat likelihood has a small decrement too, while the sd runs off in long steps.
        converged = abs(change) < 1e-4 and (
            decrement < 1e-14 * groups.count or previous / 4 < decrement < 1e-6
        )
        for _ in range(HALVINGS):
            sd = math.sqrt(variance + (variance + noise) * math.expm1(change))
            params = np.append(coefficients + step + slope * change, sd)
            if converged:
                point = replace(point, params=params, loglik=point.loglik + decrement / 2)
                return boundary if boundary_peaks and boundary.loglik >= point.loglik else point
            trial = groups.evaluate(params, order, point)
            if trial.finite and trial.loglik >= point.loglik - slack:
                break
            step, change = step / 2, change / 2
        else:
            raise _failure(order, "no step raises the likelihood")
        point, previous = trial, decrement
        if sd > RUNAWAY:
            break
    if point.params[-1] > WIDE:  # the last of the rise may be too slight to follow to RUNAWAY
        raise _failure(
            order,
            "the likelihood keeps rising as the standard deviation grows, as it does when the "
            "regressors predict the responses perfectly within the groups",
        )
    raise _failure(order, f"the fit did not converge in {ITERATIONS} iterations")


def _rising_starts(groups: Groups, best: Point, variances: Floats) -> Iterator[Floats]:
    """Walk the exact profile likelihood up from `best`'s sd; yield a point below each peak."""
    point, coefficients, peak, noise = best, best.params[:-1], None, 1 / variances.mean()
    sd = max(min(math.sqrt(max(1 / variances.max(), noise / 64)), 0.25), RUNG * best.params[-1])
    # Only groups much larger than the rest dig a deep valley between two peaks.
    larger = int(np.count_nonzero(variances > 10 * np.sort(variances)[groups.count // 4]))
    floor = best.loglik - 20 - min(10 * larger, groups.count / 2)
    while sd < WIDE and point.loglik > floor:
        for _attempt in range(4):
            point = groups.evaluate(np.append(coefficients, sd), EXACT, point)
            if not point.finite:
                return
            step, _, change, _ = _newton_step(point, noise)
            coefficients = coefficients + step
            if step @ point.score[:-1] < 0.1 + groups.count / 1000:
                break
        if change > 0 or point.loglik > best.loglik:
            peak = np.append(coefficients, sd)
        elif peak is not None:
            yield peak
            peak = None
        sd *= RUNG
    if peak is not None:
        yield peak


def _outvoted(groups: Groups, best: Point, variances: Floats) -> bool:
    """Whether large groups that agree hold the sd down, while the small ones pull it up."""
    if variances.max() < 5 * variances.mean():
        return False
    pull = groups.unpack(best.scores[:, -1])[variances < variances.mean()]
    return bool(pull.sum() > 2 * math.sqrt(np.square(pull).sum()))


def maximise(groups: Groups, boundary: Point, order: int) -> Point:
    """The maximum of the likelihood of this order. `boundary` is the maximum at sd = 0."""
    variances = groups.unpack(boundary.variances)
    noise, best = 1 / variances.mean(), boundary
    if boundary.information[-1, -1] < 0:
        best = _climb(groups, boundary, _start(groups, boundary, variances), order, noise)
    if best is boundary or _outvoted(groups, best, variances):
        for start in _rising_starts(groups, best, variances):
            other = _climb(groups, boundary, start, order, noise)
            best = other if other.loglik > best.loglik else best
    return best
