"""Name the bad value that a pass has met. The pass only counts them, so as to stay fast."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.inputs import Inputs, missing_value
from fastsandwich.errors import InputError
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.fitting.scan import rows_beyond


def _rules(rows: Rows, family: Family, y_rule: str) -> Iterator[tuple[str, Array, str]]:
    """(argument, rows that break the rule, the rule)."""
    vectors = rows.vectors
    for name, values in vectors.items():
        yield name, ~np.isfinite(values), "be finite"
    for name in ("weights", "freq_weights", "trials"):
        if name in vectors:
            yield name, vectors[name] < 0, "not be negative"
    if "freq_weights" in vectors:
        counts = vectors["freq_weights"].astype(float)
        rule = "be whole numbers below 1e15 (use weights= for others)"
        yield "freq_weights", (counts != np.floor(counts)) | (counts > 1e15), rule
    if "trials" in vectors:
        y = vectors["y"]
        yield "y", (y < 0) | (y > vectors["trials"]), "lie between 0 and trials"
    elif "y" in vectors:
        y = vectors["y"].astype(float)
        yield "y", (y < family.low) | (y > family.high), y_rule


def diagnose(
    model: Model, inputs: Inputs, names: Sequence[str], y_rule: str = "", y_name: str = "y"
) -> NoReturn:
    """Raise the error for the first bad value. `names` are those of the design's columns."""
    rows = model.rows
    if (row := inputs.first(rows_beyond(rows, inputs.threads, 1e140))) is not None:
        one = type(rows)(rows.design, {}, rows.length, np.array([row], np.int64))
        values = observe(Model(one, Family(), False), ["x"], 1)[1][0, 1:]
        column = int(np.argmin(np.abs(values) <= 1e140))
        name = f"{inputs.source} column {names[column]!r}"
        if np.isnan(values[column]):
            raise missing_value(name, row)
        rule = "finite" if np.isinf(values[column]) else "below 1e140 in magnitude"
        raise InputError(f"{name} must be {rule}, but row {row} is {values[column]}")
    for name, mask, rule in _rules(rows, model.family, y_rule):
        if (row := inputs.first(mask)) is not None:
            value, name = rows.vectors[name][row], y_name if name == "y" else name
            if np.isnan(value):
                raise missing_value(name, row)
            raise InputError(f"{name} must {rule}, but row {row} is {value}")
    raise InputError(
        f"the units of {inputs.source}, {y_name} or the weights are so extreme that squared scores "
        "would leave the range of floating point; rescale them"
    )
