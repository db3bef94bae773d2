"""Checks of the arguments that are not per-row data. Each returns the value in its plain type."""

import math
import sys
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich._types import Floats
from fastsandwich.errors import InputError

LARGEST = sys.float_info.max


def _number(value: Any) -> float:
    """A Python number, or NaN for anything else, which then fails every comparison."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    value = value[()] if isinstance(value, np.ndarray) else value  # one without axes is a number
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def choose(argument: str, value: object, options: Iterable[str]) -> str:
    """Return the option that `value` spells in any letter case, or list the valid ones."""
    if isinstance(value, str):
        lower = value.lower()
        for option in options:
            if option.lower() == lower:
                return option
    raise InputError(f"{argument} must be one of {', '.join(map(repr, options))}; got {value!r}")


def whole(name: str, value: Any, low: int, high: float = LARGEST) -> int:
    """A whole number from `low` to `high`."""
    if not (low <= _number(value) <= high and value == int(value)):
        limits = f", {low} or more" if high == LARGEST else f" from {low} to {high:,.0f}"
        raise InputError(f"{name} must be a whole number{limits}; got {value!r}")
    return int(value)


def positive(name: str, value: Any, *, infinite: bool = False) -> float:
    """A number above zero."""
    if not (0 < (number := _number(value)) <= LARGEST or (infinite and number == math.inf)):
        raise InputError(f"{name} must be a positive number; got {value!r}")
    return float(value)


def confidence(level: Any, name: str = "the level") -> float:
    """The nominal coverage of an interval."""
    if not 0 < _number(level) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95; got {level!r}")
    return float(level)


def reals(name: str, value: ArrayLike) -> Floats:
    """An array of finite numbers, which may be the caller's own."""
    try:
        array = np.asarray(value)
        casting: Any = "unsafe" if array.dtype == object else "same_kind"
        array = array.astype(float, casting=casting, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numeric, with real numbers: {error}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite")
    return array


def real(name: str, value: Any) -> float:
    """One finite number."""
    if abs(_number(value)) <= LARGEST:
        return float(value)
    if (array := reals(name, value)).ndim:
        raise InputError(f"{name} must be one number; got shape {array.shape}")
    return float(array)


def generator(seed: Any) -> "np.random.Generator":
    """NumPy's generator for a seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be a whole number or a generator: {error}") from None
