"""Arrays, series and numeric frames as NumPy views that the kernels read in place."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.expansion import Piece, expand
from fastsandwich.errors import InputError

SMALL = 1 << 16  # values of a frame, which take less time to copy than its columns to list
WIDEST = 10_000  # columns; the sums of a pass are several matrices of their number squared


@dataclass(frozen=True)
class Compressed:
    """A sparse matrix by rows. Both index arrays have the same type, int32 or int64."""

    starts: Array
    columns: Array
    values: Array
    width: int


def library(values: object) -> str:
    """The package that `values` comes from, found without importing any."""
    for kind in type(values).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("numpy", "pandas", "polars", "pyarrow"):
            return package
    return ""


def unwrapped(values: Any) -> Any:
    """The NumPy or Arrow array that holds a pandas column's values, where there is one."""
    if library(values) != "pandas" or not hasattr(values, "dtype"):
        return values
    if isinstance(values.dtype, np.dtype):
        return values.to_numpy()
    if str(getattr(values.dtype, "storage", "")).startswith("pyarrow"):
        return getattr(values, "array", values).__arrow_array__()
    return values


def column_labels(table: Any) -> list[Any] | None:
    """The labels of a pandas, Polars or Arrow table's columns; None for anything else."""
    source = library(table)
    if source in ("", "numpy") or not hasattr(type(table), "columns"):
        return None
    return list(table.column_names if source == "pyarrow" else table.columns)


def _column_to_numpy(name: str, column: Any) -> Any:
    """A pandas, Polars or Arrow column. It is converted to floats if it has nulls."""
    source = library(column := unwrapped(column))
    if source == "pyarrow":
        from pyarrow import types

        boxed = types.is_decimal(column.type) or column.type == "bool" and column.null_count
        return column.cast("double") if boxed else column
    dtype = column.dtype
    if source == "polars" and (dtype.is_numeric() or dtype.to_python() is bool):
        boxed = dtype.is_decimal() or column.null_count()
        return (column.cast(float) if boxed else column).to_numpy()
    if source == "pandas" and dtype.kind in "biuf":
        return (
            column.to_numpy(float, na_value=np.nan)
            if column.isna().any()
            else column.to_numpy(dtype.type)
        )
    if source != "numpy":
        raise InputError(f"{name} must be numeric, but has type {dtype}")
    return column


def _objects_to_floats(name: str, array: Array) -> Array:
    if {*map(type, array.flat)} <= {float, int, bool, np.float64, np.int64, np.bool_, type(None)}:
        return array.astype(np.float64)
    numbers = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        try:
            if isinstance(value, str | bytes):
                raise TypeError
            numbers[index] = np.nan if value is None or library(value) == "pandas" else value
        except (TypeError, ValueError):
            row = index[0] if index else 0
            raise InputError(f"{name} must be numeric, but row {row} holds {value!r}") from None
    return numbers


def as_numbers(name: str, values: Any) -> Array:
    """A real array, copied only if the kernels cannot read its type. Missing values become NaN."""
    if type(values) is not np.ndarray:
        if library(values) not in ("", "numpy") and not hasattr(type(values), "columns"):
            values = _column_to_numpy(name, values)
        elif getattr(values, "mask", None) is not None and isinstance(values, np.ndarray):
            values = np.ma.filled(values.astype(float), np.nan)
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise InputError(f"{name} is not a rectangular array of numbers") from error
    array: Array = values
    dtype = array.dtype
    if dtype.kind == "O":
        return _objects_to_floats(name, array)
    if dtype.kind not in "biuf":
        raise InputError(f"{name} must be real and numeric, but has type {dtype}")
    if dtype.char in "eg" or not (dtype.isnative and array.flags.aligned):
        return array.astype(np.float64)
    return array


def as_vector(name: str, values: Any) -> Array:
    """As `as_numbers`, for one value per row."""
    array = as_numbers(name, values)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must have one value per row, but has shape {array.shape}")
    return array


def chunked(values: Any) -> Piece | None:
    """A large float64 column of Arrow or Polars, if it is in chunks that can be read in place."""
    source = library(values := unwrapped(values))
    chunks: list[Any] = []
    if source == "pyarrow" and values.type == "double" and not values.null_count:
        chunks = getattr(values, "chunks", [])
    elif source == "polars" and str(values.dtype) == "Float64" and not values.null_count():
        chunks = values.get_chunks() if values.n_chunks() > 1 else []
    if not 1 < len(chunks) <= len(values) // 1024:
        return None
    arrays = [as_vector("a chunk", chunk.to_numpy()) for chunk in chunks if len(chunk)]
    return Piece(arrays, np.cumsum([0, *map(len, arrays)], dtype=np.int64))


def _compress(name: str, X: Any) -> Compressed:
    from scipy.sparse import csr_array

    matrix = csr_array(X.reshape(-1, 1) if X.ndim == 1 else X)  # shares a CSR matrix's arrays
    try:
        matrix.check_format()
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}") from error
    starts, columns = map(np.ascontiguousarray, (matrix.indptr, matrix.indices))
    values = np.ascontiguousarray(as_numbers(name, matrix.data), dtype=float)
    return Compressed(starts, columns, values, matrix.shape[1])


def _frame_columns(X: Any, labels: list[Any], name: str, chunks: bool) -> Any:
    if library(X) != "pandas":
        columns = [X[label] for label in labels]
    elif X.size <= SMALL and all(isinstance(t, np.dtype) and t.kind in "biuf" for t in X.dtypes):
        return list(as_numbers(name, X.to_numpy(float)).T)
    else:
        columns = [column for _, column in X.items()]
    pieces = (
        chunks and chunked(column) or Piece([as_vector(f"{name} column {str(label)!r}", column)])
        for label, column in zip(labels, columns, strict=True)
    )
    return expand([(piece,) for piece in pieces])


def as_design(X: Any, name: str = "X", chunks: bool = False) -> tuple[Any, list[str], int]:
    """A matrix, a frame's columns or a `Compressed`, with the names and the number of rows.

    With `chunks`, a frame whose columns are in chunks gives an `Expansion`, and is not copied.
    """
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and shape[1] > WIDEST:
        raise InputError(
            f"{name} has {shape[1]:,} columns, over the limit of {WIDEST:,}; rows are "
            "observations, and a factor with many levels belongs in absorb="
        )
    if hasattr(type(X), "tocsr"):
        compressed = _compress(name, X)
        return compressed, [f"x{j}" for j in range(compressed.width)], shape[0]
    if type(X) is not np.ndarray and (labels := column_labels(X)) is not None:
        names = [str(label) for label in labels]
        if len(set(names)) < len(names):
            repeated = next(label for label in names if names.count(label) > 1)
            raise InputError(f"{name} has more than one column named {repeated!r}")
        return _frame_columns(X, labels, name, chunks), names, len(X)
    matrix = as_numbers(name, X)
    if matrix.ndim == 1:
        label = getattr(X, "name", None)
        return [matrix], [str(label) if label else "x0"], len(matrix)
    if matrix.ndim != 2:
        raise InputError(f"{name} must have 1 or 2 dimensions, but has shape {matrix.shape}")
    return matrix, [f"x{j}" for j in range(matrix.shape[1])], len(matrix)
