"""Numerical derivatives that choose their own steps.

A five-point rule is applied at steps h and 2h, which takes six evaluations. The disagreement of
the two measures truncation and rounding error together, and the step moves until it is small, so
the parameters need no known scale. A point where the function is not finite, or raises
`ValueError` or `ArithmeticError`, is outside its domain, and the rule turns one-sided.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich._types import Floats

Function: TypeAlias = Callable[[Floats], ArrayLike]

_TOLERANCE = 1e-8
_UNCONVINCING = 1e-3  # a relative error above this says nothing about how the error scales
_FIRST_STEP = -10  # steps are powers of two, so x + h is exact; they are held as exponents
_EPSILON = float(np.finfo(float).eps)
_CENTRAL = ((1, -1, 2, -2), (4, -4))
_FORWARD = ((1, 2, 3, 4), (6, 8))
_BACKWARD = ((-1, -2, -3, -4), (-6, -8))


def jacobian(function: Function, x: ArrayLike) -> Floats:
    """The derivatives of `function` at x, along a new last axis.

    Each output gets a step that suits it, so outputs may have any units.
    """
    point = _Point(function, x, lambda value: value.reshape(1, -1))
    columns = [point.along(j).derivative(1)[0] for j in range(point.x.size)]
    return np.stack(columns, axis=-1).reshape(*point.shape, -1)


def scores(loglik: Function, x: ArrayLike) -> Floats:
    """The (n, k) derivatives of n log-likelihood terms."""
    point = _Point(loglik, x, lambda value: value.reshape(-1, 1))
    return np.hstack([point.along(j).derivative(1) for j in range(point.x.size)])


def summed_jacobian(psi: Function, x: ArrayLike, weights: Floats | None = None) -> Floats:
    """The (m, k) Jacobian of the weighted column sums of an (n, m) `psi`, such as scores.

    Rows show the scale of a column where its sum, being zero at an estimate, does not.
    """
    point = _Point(psi, x, lambda value: value.reshape(len(value), -1))
    columns = [_total(point.along(j).derivative(1), weights) for j in range(point.x.size)]
    return np.stack(columns, axis=-1)


def hessian(loglik: Function, x: ArrayLike, weights: Floats | None = None) -> Floats:
    """The (k, k) Hessian of the weighted sum of `loglik`'s terms, in about 3k(k + 1) calls."""
    point = _Point(loglik, x, lambda value: value.reshape(-1, 1))
    k = point.x.size
    result = np.empty((k, k))
    steps, bends = np.empty(k), np.empty(k)
    for j in range(k):
        probe = point.along(j).search(2, 0)
        result[j, j] = _total(probe.derivative, weights)[0]
        steps[j] = math.ldexp(probe.side, probe.exponent)
        bends[j] = probe.signal[0] if probe.error[0] < _UNCONVINCING else 0
    for i, j in combinations(range(k), 2):
        direction = np.zeros(k)
        direction[[i, j]] = steps[[i, j]]
        if bends[i] and bends[j]:  # neither parameter's curvature may swamp the other's
            excess = round(math.log2(bends[i] / bends[j]) / 2)
            direction[i if excess > 0 else j] *= 2.0 ** -abs(excess)
        both = _total(_Line(point, direction, [0]).derivative(2), weights)[0]
        apart = result[i, i] * direction[i] ** 2 + result[j, j] * direction[j] ** 2
        result[i, j] = result[j, i] = (both - apart) / (2 * direction[i] * direction[j])
    return result


def _total(rows: Floats, weights: Floats | None) -> Floats:
    return np.asarray(rows.sum(axis=0) if weights is None else weights @ rows)


@cache
def _rule(near: tuple[int, ...], far: tuple[int, ...]) -> Floats:
    """Weights on f(x + node * h) - f(x) for h f' and h**2 f'', indexed [derivative, part, node].

    The parts are the estimate, and the disagreements between h and 2h of the five-point and the
    three-point rules.
    """
    nodes = near + far

    def weights(used: list[int]) -> Floats:
        taylor = [[t**p / math.factorial(p) for p in range(1, len(used) + 1)] for t in used]
        full = np.zeros((2, len(nodes)))
        full[:, [nodes.index(t) for t in used]] = np.linalg.inv(taylor)[:2]
        return full

    gaps = [weights([*used]) - weights([2 * t for t in used]) for used in (near, near[:2])]
    return np.stack([weights([*nodes]), *gaps], axis=1)


class _Point:
    """A function around x. `arrange` puts outputs that share a scale in one column."""

    def __init__(self, function: Function, x: ArrayLike, arrange: Callable[[Floats], Floats]):
        self.function, self.arrange = function, arrange
        self.x = np.array(x, dtype=float).ravel()
        value = np.array(function(self.x.copy()), dtype=float)
        self.shape, self.value = value.shape, arrange(value)
        self.undefined = ~np.isfinite(self.value)
        self.size = np.abs(np.where(self.undefined, 0, self.value)).sum(axis=0)

    def change(self, step: Floats) -> Floats | None:
        """f(x + step) - f(x), or None outside the domain."""
        try:
            value = np.asarray(self.function(self.x + step), dtype=float)
        except (ValueError, ArithmeticError):
            return None
        change = self.arrange(value) - self.value
        change[self.undefined] = 0
        return change if np.isfinite(change).all() else None

    def along(self, j: int) -> "_Line":
        """Steps start in proportion to x[j]. If it is zero but for rounding, 1 may do better."""
        own = math.frexp(self.x[j])[1] - 1 if self.x[j] else 0
        starts = [own, 0] if own < 0 else [own]
        direction = (np.arange(self.x.size) == j).astype(float)
        return _Line(self, direction, [start + _FIRST_STEP for start in starts])


class _Probe(NamedTuple):
    """What one step gave; the last three have an entry for each column."""

    exponent: int
    side: int
    derivative: Floats
    signal: Floats  # the size of the differences that the derivative comes from
    error: Floats  # relative to the signal
    rough_error: Floats  # of the three-point rule


class _Line:
    """The search for steps along one direction."""

    def __init__(self, point: _Point, direction: Floats, starts: list[int]):
        self.point, self.direction, self.starts = point, direction, starts
        self.probes: dict[int, _Probe] = {}
        moving = direction != 0
        finest = np.spacing(np.abs(point.x[moving])) / np.abs(direction[moving])
        self.finest = max(math.frexp(finest.max())[1] - 1, -1000)

    def derivative(self, order: int) -> Floats:
        own = [self.search(order, c) for c in range(self.point.value.shape[1])]
        # With one step for all, errors cancel where nearly collinear outputs do.
        enough = [max(10 * probe.error[c], _TOLERANCE) for c, probe in enumerate(own)]
        for probe in own:
            if (probe.error <= enough).all():
                return probe.derivative
        return np.stack([probe.derivative[:, c] for c, probe in enumerate(own)], axis=1)

    def search(self, order: int, column: int) -> _Probe:
        """The probe with the least error in `column`, after bracketing the best step."""

        def best() -> _Probe:
            return min(self.probes.values(), key=lambda probe: probe.error[column])

        for exponent in self.starts:
            low, high = self.finest - 1, 900
            for _ in range(12):
                if self.probes and best().error[column] < _TOLERANCE:
                    return best()
                if exponent not in self.probes:
                    with np.errstate(all="ignore"):
                        self.probes[exponent] = self._probe(order, exponent)
                move = self._move(order, self.probes[exponent], best(), column)
                low, high = (exponent, high) if move > 0 else (low, exponent)
                if move == 0 or high - low <= 2:
                    break
                exponent = exponent + move if low < exponent + move < high else (low + high) // 2
        return best()

    def _move(self, order: int, probe: _Probe, best: _Probe, column: int) -> int:
        """How many doublings of the step should bring the error under the tolerance."""
        error, signal = probe.error[column], probe.signal[column]
        if signal == 0:  # constant, or the step is lost in rounding
            return 20 if probe.exponent < 0 else 0
        if signal < 1e-11 * self.point.size[column]:
            return 20 // order
        if not error < _UNCONVINCING:  # a step that is too long makes large differences
            return 4 if signal < 1e-7 * self.point.size[column] and probe is best else -6
        excess = math.log2(max(error / _TOLERANCE, 1))
        worsened = probe.exponent > best.exponent and best.signal[column] > 0
        if worsened or error < 0.1 * probe.rough_error[column]:  # truncation, of order h**4
            return -1 - math.ceil(excess / 4)
        return math.ceil((excess + 4) / order)

    def _probe(self, order: int, exponent: int) -> _Probe:
        point, step = self.point, math.ldexp(1, exponent)
        seen: dict[int, Floats | None] = {}

        def inside(node: int) -> bool:
            if node not in seen:
                seen[node] = point.change(node * step * self.direction)
            return seen[node] is not None

        for near, far in _CENTRAL, _FORWARD, _BACKWARD:
            if all(map(inside, near + far)):
                break
        else:
            failed = np.full_like(point.size, np.inf)
            return _Probe(exponent, 1, point.value * np.nan, failed, failed, failed)
        changes = np.array([seen[node] for node in near + far])
        parts = np.tensordot(_rule(near, far), changes, axes=1)
        derivative = parts[order - 1, 0] / step / step ** (order - 1)
        derivative[point.undefined] = np.nan
        # A first derivative may be zero at a good step, so the second vouches for it too.
        signal, error, rough = np.abs(parts[order - 1 :]).sum(axis=(0, 2))
        error = np.where(signal > 0, (error + _EPSILON * point.size) / signal, _UNCONVINCING)
        side = near[0]
        return _Probe(exponent, side, derivative, signal, error, rough / signal)
