"""A design and its per-row vectors as the kernels' rows."""

import math
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.arguments import choose
from fastsandwich.config import thread_count
from fastsandwich.data.arrays import Compressed, as_design
from fastsandwich.data.expansion import Expansion
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.kernels.data.expanded import ExpandedRows
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.data.sparse import SparseRows
from fastsandwich.kernels.fitting.scan import rows_beyond

_READERS: dict[type, type[Rows]] = {Expansion: ExpandedRows, Compressed: SparseRows}


def as_rows(design: Any, vectors: dict[str, Array], length: int) -> Rows:
    """The kind of `Rows` that reads this design."""
    return _READERS.get(type(design), Rows)(design, vectors, length)


def drops_missing(missing: str | None, default: bool = False) -> bool:
    return default if missing is None else choose("missing", missing, ("raise", "drop")) == "drop"


def incomplete_rows(design: Any, inputs: Inputs) -> Array:
    return rows_beyond(as_rows(design, {}, inputs.length), inputs.threads, math.inf)


def read_design(X: Any, missing: str | None, threads: int | None) -> tuple[Any, list[str], Inputs]:
    """The design, its columns' names, and the `Inputs` that the per-row arguments go through."""
    dropping = drops_missing(missing)
    design, columns, length = as_design(X, chunks=True)
    if not length:
        raise InputError("X is empty: it has no rows")
    inputs = Inputs(length, thread_count(threads), dropping=dropping)
    inputs.align("X", X)
    if dropping:
        inputs.missing("X", incomplete_rows(design, inputs))
    return design, columns, inputs


def read_vectors(inputs: Inputs, **vectors: Any) -> dict[str, Array]:
    """Take in the kernel's per-row vectors. This closes the missing mask, so it comes last."""
    arrays = {
        name: inputs.numbers(name, values, check=False)
        for name, values in vectors.items()
        if values is not None or name == "y"
    }
    inputs.dropping = False
    if inputs.keep is not None:
        arrays["keep"] = inputs.keep
    return arrays


def read_rows(design: Any, inputs: Inputs, **vectors: Any) -> Rows:
    """The design with its vectors, as `read_vectors` takes them in."""
    return as_rows(design, read_vectors(inputs, **vectors), inputs.length)


def coefficient_names(columns: list[str], intercept: bool) -> list[str]:
    if not isinstance(intercept, bool | np.bool_):
        raise InputError(f"intercept must be True or False; got {intercept!r}")
    if not intercept and not columns:
        raise InputError("there is nothing to fit: there are no columns and no intercept")
    return ["Intercept", *columns] if intercept else columns


def rows_in_use(vectors: dict[str, Array], keep: Array | None) -> Array | None:
    """`keep` without the rows that count for nothing. None stands for every row."""
    for name in ("weights", "freq_weights", "trials"):
        if name in vectors and not vectors[name].all():
            keep = vectors[name] != 0 if keep is None else keep & (vectors[name] != 0)
    return keep
