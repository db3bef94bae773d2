"""What a factor evaluated to, as columns of numbers or as categories."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data import tables
from fastsandwich.data.arrays import library
from fastsandwich.data.expansion import Piece
from fastsandwich.data.labels import Labels, encode
from fastsandwich.data.tables import Table
from fastsandwich.errors import InputError
from fastsandwich.formulas.transforms import Categorical


@dataclass
class Numbers:
    """A numeric factor's columns, by name."""

    columns: dict[str, Piece]
    redundant: str | None = None  # the column to leave out, if they sum to one


@dataclass
class Categories:
    labels: Labels
    order: list[Any] | None = None  # of the levels, where the data or the formula chose one
    inferred: bool = False  # from text, which nobody declared to be categorical
    contrasts: Any = None
    fixed: bool = False  # the formula lists the levels


Value = Numbers | Categories


def as_vector(name: str, values: Any, missing: Array | None, length: int) -> Array:
    """One number a row, and NaN in the rows `missing`."""
    if isinstance(values := _checked(name, values, length), dict):
        raise InputError(f"{name} must give one value per row")
    return _masked(Piece([tables.numbers(name, values)]), missing).chunks[0]


def as_value(
    name: str,
    values: Any,
    missing: Array | None,
    table: Table,
    column: str | None,
    threads: int,
    labels: bool,
) -> Value:
    """`column` is the table's, if the values are one as it stands. `labels` asks for categories."""
    about = getattr(values, "__formulaic_metadata__", None)
    values = getattr(values, "__wrapped__", values)
    declared = values if isinstance(values, Categorical) else None
    values = _checked(name, declared.data if declared else values, table.length)
    if isinstance(values, dict):
        return _several(name, values, about, missing)
    explicit = labels or declared or about is not None and about.kind.value == "categorical"
    kind = "category" if explicit else tables.kind(values)
    if kind == "other":
        dtype = getattr(values, "dtype", None) or values.type
        raise InputError(f"{name} has type {dtype}; convert it to numbers, or write C({name})")
    if kind == "number":
        return Numbers({name: _masked(tables.numeric_piece(name, values), missing)})
    coded = encode(name, values, threads)
    if kind == "text" and tables.all_numbers(coded.levels):
        return Numbers({name: _masked(Piece([tables.numbers(name, coded)]), missing)})
    if missing is not None:
        coded = replace(coded, codes=np.where(missing, np.int32(-1), coded.codes), incomplete=True)
    contrasts = declared and declared.contrasts
    if declared and declared.levels is not None:
        return Categories(coded, list(declared.levels), contrasts=contrasts, fixed=True)
    order = column and table.declared_order(column) or _categories(values)
    # To Arrow and Parquet, a dictionary is often just a way to store text.
    stored = library(values) == "pyarrow" and not (explicit or order)
    inferred = not tables.all_numbers(coded.levels[:1]) if stored else kind == "text"
    return Categories(coded, order, inferred, contrasts)


def _categories(values: Any) -> list[Any] | None:
    """The levels of a pandas categorical or a Polars enum."""
    dtype = getattr(values, "dtype", None)
    if (
        library(values) == "pandas"
        and hasattr(dtype, "categories")
        or type(dtype).__name__ == "Enum"
    ):
        return list(values.dtype.categories)
    return None


def _checked(name: str, values: Any, length: int) -> Any:
    """An expression's result as one vector, or a dictionary of them."""
    if hasattr(values, "columns"):
        values = {key: values[key] for key in values.columns}
    elif not isinstance(values, dict) and library(values) in ("", "numpy"):
        values = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        values = dict(enumerate(values.T)) if values.ndim == 2 else values
    if isinstance(values, dict):
        values = {key: v for key, v in values.items() if not str(key).startswith("__")}
    for vector in values.values() if isinstance(values, dict) else [values]:
        if getattr(vector, "ndim", 1) != 1 or len(vector) != length:
            raise InputError(f"{name} must give one value per row")
    return values


def _several(name: str, values: dict[Any, Any], about: Any, missing: Array | None) -> Numbers:
    """The columns of a polynomial, a spline or the like."""
    keys = about and about.column_names or values
    pieces = (Piece([tables.numbers(name, np.asarray(vector))]) for vector in values.values())
    columns = {
        f"{name}[{k}]": _masked(piece, missing) for k, piece in zip(keys, pieces, strict=True)
    }
    spans = about is not None and about.spans_intercept
    return Numbers(columns, f"{name}[{about.drop_field}]" if spans else None)


def _masked(piece: Piece, missing: Array | None) -> Piece:
    return piece if missing is None else Piece([np.where(missing, np.nan, piece.chunks[0])])
