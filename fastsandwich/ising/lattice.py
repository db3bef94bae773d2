"""The lattice's constants, and the checks on the arguments that describe it."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich.arguments import choose, reals, whole

BETA_C = math.asinh(1) / 2
"""The critical coupling, log(1 + √2)/2."""

MAX_SIDE = 10**6


def decay_rate(beta: ArrayLike) -> Any:
    """The rate a at which the error of strips of k rows falls, as exp(-a k), without a field.

    It is acosh(sinh 2β + 1/sinh 2β - 1): zero at the critical point, and infinite at β = 0.
    """
    strength = np.abs(reals("beta", beta))
    # The same number, in a form that neither overflows nor cancels near the critical point.
    with np.errstate(divide="ignore"):
        return np.abs(2 * strength + np.log(np.tanh(strength)))[()]


def edge_count(rows: int, cols: int, periodic: bool) -> int:
    """On a torus each site joins its right and lower neighbours, even if they coincide."""
    return 2 * rows * cols - (0 if periodic else rows + cols)


def is_periodic(boundary: str) -> bool:
    """Whether `boundary` names a torus."""
    return choose("boundary", boundary, ("periodic", "free")) == "periodic"


def side(name: str, value: Any, least: int = 1) -> int:
    """The length of a lattice's side."""
    return whole(name, value, least, MAX_SIDE)
