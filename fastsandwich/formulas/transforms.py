"""The functions that a formula may call: formulaic's, some replaced by our own."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fastsandwich._types import Floats


@dataclass(frozen=True)
class Categorical:
    """`C(values, contrasts, levels=)`. The values stay as they are, to be coded in one pass."""

    data: Any
    contrasts: Any = None
    levels: Any = None


@dataclass(frozen=True)
class Moments:
    """Of the values that are not missing. They add up across batches."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # about the mean

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        if not np.isfinite(total := values.sum()):
            total = (values := values[np.isfinite(values)]).sum()
        if not len(values):
            return cls()
        gaps = values - (mean := float(total / len(values)))
        return cls(len(values), mean, float(np.square(gaps, out=gaps).sum()))

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + gap * gap * self.count * share
        return Moments(count, self.mean + gap * share, squares)


def _scale(
    data: Any, center: Any = True, scale: Any = True, ddof: float = 1, _state: Any = None
) -> Floats:
    """As in R and formulaic, but one missing value does not spoil the other rows."""
    values = np.asarray(data, dtype=float)
    if values.ndim != 1:
        raise ValueError("it takes one column at a time")
    if "moments" not in _state:
        _state["moments"] = Moments.of(values)
    moments = _state["moments"]
    shift = moments.mean if center is True else float(center)
    if scale is True:
        squares = moments.squares + moments.count * (moments.mean - shift) ** 2
        scale = np.sqrt(squares / max(moments.count - ddof, 1))
    scaled: Floats = values - shift
    if scale:
        scaled /= scale
    return scaled


def _center(data: Any, _state: Any = None) -> Floats:
    return _scale(data, scale=False, _state=_state)


def _standardize(
    data: Any, center: Any = True, rescale: Any = True, ddof: float = 0, _state: Any = None
) -> Floats:
    return _scale(data, center, rescale, ddof, _state)


MOMENT_TRANSFORMS = {"center": _center, "scale": _scale, "standardize": _standardize}


@cache
def functions() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS, stateful_transform

    own = {name: stateful_transform(function) for name, function in MOMENT_TRANSFORMS.items()}
    # formulaic's exp10 is x**10.
    own["exp10"] = lambda x: 10.0**x
    return {**TRANSFORMS, **own, "C": Categorical, "sqrt": np.sqrt, "offset": TRANSFORMS["I"]}
