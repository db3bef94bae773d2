"""Tail areas and quantiles of Student's t, which is the normal at infinite degrees of freedom."""

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.arguments import confidence


def two_sided_p(statistic: Floats, df: Floats | float) -> Floats:
    from scipy.special import ndtr, stdtr

    tail = -np.abs(statistic)
    return np.asarray(np.where(np.isinf(df), 2 * ndtr(tail), 2 * stdtr(df, tail)))


def critical_value(level: float, df: Floats | float) -> Floats:
    """The half-width, in standard errors, of an interval that covers with probability `level`."""
    from scipy.special import ndtri, stdtrit

    tail = (1 - confidence(level)) / 2
    return np.asarray(-np.where(np.isinf(df), ndtri(tail), stdtrit(df, tail)))
