"""Weighted least squares on the absorbed factors, for every column at once."""

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.errors import ConvergenceError
from fastsandwich.kernels.absorb.schur import Schur


def _dots(a: Floats, b: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->j", a, b)
    return products


def project(schur: Schur, right: Floats, scale: Floats, forcing: float, null: Floats) -> Floats:
    """Solve D'W D x = right: exactly for the first factor, by conjugate gradients for the rest.

    A column stops once its residual is `forcing` times the first one, or 1e-12 of the root of
    `scale`, its weighted sum of squares. The last column has no right side and starts from
    `null`, so it ends as a change in the effects that no row can see.
    """
    groups = len(schur.inverse)
    diagonal, weights = schur.weigh()
    solution = np.zeros_like(right)
    first, x = right[:groups], solution[groups:]
    if len(x):
        # A level whose groups never leave it is already absorbed by them.
        inverse = 1 / np.where(diagonal > 1e-14 * np.abs(weights), diagonal, np.inf)[:, None]
        x[:, -1] = null[groups:]
        floor = 1e-24 * np.append(scale[:-1], weights @ np.square(null[groups:]))
        _conjugate_gradients(
            schur, x, right[groups:] - schur.times(x, first), inverse, floor, forcing
        )
    schur.back_substitute(x, first, solution)
    return solution


def _conjugate_gradients(
    schur: Schur, x: Floats, residual: Floats, inverse: Floats, floor: Floats, forcing: float
) -> None:
    direction = residual * inverse
    size = _dots(residual, direction)
    goal = np.maximum(floor, forcing**2 * size)
    active = size > goal
    # Exact arithmetic would need at most one iteration per level.
    for _ in range(1000 + 10 * len(x)):
        if not active.any():
            return
        product = schur.times(direction)
        curvature = _dots(direction, product)
        if (active & ~(curvature > 0)).any():
            break
        step = np.divide(size, curvature, out=np.zeros_like(size), where=active)
        x += step * direction
        residual -= step * product
        np.multiply(residual, inverse, out=product)
        size, previous = _dots(residual, product), size
        active &= size > goal
        direction *= np.divide(size, previous, out=np.zeros_like(size), where=active)
        direction += product
    raise ConvergenceError(
        "the absorbed effects did not converge: the factors are too weakly connected for the "
        "weights of their rows"
    )
