"""The error of Laplace's approximation for one binomial cluster."""

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich._types import Floats
from fastsandwich.arguments import reals, whole
from fastsandwich.config import thread_count
from fastsandwich.errors import InputError
from fastsandwich.kernels.laplace import laplace_error

EXACT = -1  # the kernels' order for quadrature; 0 is Laplace's approximation
MAX_SD = 1000.0  # the quadrature's cost grows with the standard deviation
MAX_TRIALS = 1e15
MAX_ETA = 1e6


def series_order(name: str, order: object) -> int:
    """Check an order of the series."""
    return whole(name, order, 0, laplace_error.HIGHEST_ORDER)


def _evaluate(
    y: ArrayLike, m: ArrayLike, theta: ArrayLike, eta: ArrayLike, order: int | None
) -> Floats:
    """The error and its derivative, stacked on a new first axis."""
    code = EXACT if order is None else series_order("order", order)
    given = [reals(*pair) for pair in (("y", y), ("m", m), ("theta", theta), ("eta", eta))]
    try:
        shape = np.broadcast(*given).shape
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in given)
        raise InputError(f"y, m, theta and eta do not broadcast together: {shapes}") from None
    inputs, outputs = np.empty((4, *shape)), np.empty((2, *shape))
    for i, array in enumerate(given):
        inputs[i] = array
    y, m, theta, eta = inputs.reshape(4, -1)
    if ((y < 0) | (y > m) | (m > MAX_TRIALS)).any():
        raise InputError(f"y must lie between 0 and m, and m be at most {MAX_TRIALS:g}")
    if ((theta < 0) | (theta > MAX_SD)).any():
        raise InputError(f"theta is a standard deviation, and must lie between 0 and {MAX_SD:g}")
    if (np.abs(eta) > MAX_ETA).any():
        raise InputError(f"eta is a log odds, and must be at most {MAX_ETA:g} in size")
    laplace_error.evaluate(inputs, outputs, y.size, theta.max(initial=0), code, thread_count())
    return outputs


def error(
    y: ArrayLike, m: ArrayLike, theta: ArrayLike, eta: ArrayLike = 0, order: int | None = None
) -> Floats:
    """ε, a cluster's exact log-likelihood minus Laplace's approximation to it.

    The cluster has y ~ Binomial(m, expit(eta + b)) with b ~ N(0, theta²). The arguments broadcast.

    Args:
        y: successes.
        m: trials.
        theta: the random intercept's standard deviation.
        eta: the fixed part of the log odds.
        order: sum this many terms of the Shun-McCullagh series instead of computing ε exactly.
            The series diverges in the end, so a higher order need not be closer.
    """
    value: Floats = _evaluate(y, m, theta, eta, order)[0]
    return value


def score_error(
    y: ArrayLike, m: ArrayLike, theta: ArrayLike, eta: ArrayLike = 0, order: int | None = None
) -> Floats:
    """dε/dθ, a cluster's exact score for theta minus Laplace's. The arguments are `error`'s."""
    value: Floats = _evaluate(y, m, theta, eta, order)[1]
    return value
