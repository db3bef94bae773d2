"""Tail areas and quantiles of Student's t, which is the normal at infinite degrees of freedom."""

from numbers import Real

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.errors import InputError


def two_sided_p(statistic: Floats, df: Floats | float) -> Floats:
    from scipy.special import ndtr, stdtr

    tail = -np.abs(statistic)
    return np.asarray(np.where(np.isinf(df), 2 * ndtr(tail), 2 * stdtr(df, tail)))


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"the level must lie between 0 and 1, such as 0.95; got {level!r}")


def critical_value(level: float, df: Floats | float) -> Floats:
    """The half-width, in standard errors, of an interval that covers with probability `level`."""
    from scipy.special import ndtri, stdtrit

    check_level(level)
    tail = (1 - level) / 2
    return np.asarray(-np.where(np.isinf(df), ndtri(tail), stdtrit(df, tail)))
