"""Two derivatives of log densities, from one call for all the points of a seven-point rule.

Unlike a user's function in `derivatives`, a density has parameters of known size, can be evaluated
for many of them at once, and can be evaluated again for just the values that need a shorter step.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from fastsandwich._types import Array, Floats

_NODES = np.array([1.0, -1, 2, -2, 3, -3])
_TOLERANCE = 2e-10
_CELLS = 2**17  # in one call


@cache
def _rules(k: int) -> tuple[Floats, Floats, Array, Array]:
    """The moves, the weights, and the two axes of each direction.

    The weights give two derivatives, their changes from five points to seven, and from three.
    """
    taylor = np.cumprod(_NODES[:, None] / np.arange(1, 7), axis=1)
    three, five, seven = (
        np.pad(np.linalg.inv(taylor[:m, :m])[:2], [(0, 0), (0, 6 - m)]) for m in (2, 4, 6)
    )
    i, j = np.hstack([np.diag_indices(k), np.triu_indices(k, 1)])
    directions = np.maximum(np.eye(k)[i], np.eye(k)[j])
    moves = np.vstack([np.zeros(k), *(directions[:, None] * _NODES[:, None])])
    return moves, np.vstack([seven, seven - five, five - three]), i, j


def differentiate(
    loglik: Callable[[Floats, Floats], Floats], x: Floats, k: int, reach: float
) -> tuple[Floats, Floats, Floats]:
    """Each x's value, gradient and Hessian at a move of zero.

    `loglik(moves, x)` has a row for each row of moves. A move of 1 along any of k axes is long.
    Every step is `reach` times the usual one, which trades rounding for truncation.
    """
    moves, weights, i, j = _rules(k)
    if len(x) > 1 and len(x) * len(moves) > _CELLS:
        halves = (differentiate(loglik, half, k, reach) for half in np.array_split(x, 2))
        value, first, second = map(np.concatenate, zip(*halves, strict=True))
        return value, first, second
    steps, rows, least = np.full(k, reach / 128), np.arange(len(x)), np.full(len(x), np.inf)
    first, second = np.full((len(x), k), np.nan), np.full((len(x), k, k), np.nan)
    with np.errstate(all="ignore"):
        for attempt in range(12):
            values = loglik(moves * steps, x[rows])
            value = value if attempt else values[0]
            parts = weights @ (values[1:] - values[0]).reshape(len(i), 6, len(rows))
            # What the values' own rounding explains is no reason for a shorter step.
            size = np.maximum(np.abs(parts) - 4e-15 * np.abs(values[0]), 0)
            size /= (steps[i] * steps[j])[:, None, None]
            size[:k, 1::2] += size[:k, ::2] * steps[:, None, None]
            signal = np.sqrt(size[:k, 1] + 1e-3)
            fine, rough = size[:, 3] / (signal[i] * signal[j]), size[:, 5] / (signal[i] * signal[j])
            # The error falls alike from three points to five and to seven. Chance can shrink one.
            errors = np.maximum(fine * np.fmin(fine / rough, 1), rough * rough * rough)
            errors = np.where(np.isnan(errors), np.inf, errors / reach**6)
            error = errors.max(axis=0)
            # But it counts against a step, or one so short as to see nothing would be the best.
            total = error + 2e-16 * np.abs(values[0]) / (steps.min() * signal.max(axis=0)) ** 2
            better = total < least[rows]
            bends = parts[:, 1]
            bends[k:] = (bends[k:] - bends[i[k:]] - bends[j[k:]]) / 2
            bends /= (steps[i] * steps[j])[:, None]
            kept = rows[better]
            least[kept], first[kept] = total[better], parts[:k, 0].T[better] / steps
            second[kept[:, None], i, j] = second[kept[:, None], j, i] = bends.T[better]
            # A shorter step that does worse has met rounding, unless both were far too long.
            again = (error > _TOLERANCE) & (better | (least[rows] > 1e-5)) & np.isfinite(values[0])
            if not again.any():
                break
            long = (errors[:k, again] > _TOLERANCE).any(axis=1)
            rows, steps = rows[again], np.where(long | ~long.any(), steps / 8, steps)
    return value, first, second
