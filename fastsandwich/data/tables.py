"""Named columns of a pandas, Polars or Arrow table, and what kind of values each holds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from difflib import get_close_matches
from numbers import Number
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.arrays import as_vector, chunked, column_labels, library, unwrapped
from fastsandwich.data.expansion import Piece
from fastsandwich.data.inputs import Indexes
from fastsandwich.data.labels import Labels, encode
from fastsandwich.data.text import TextError, is_decimal, worst_text
from fastsandwich.errors import InputError


def is_table(data: Any) -> bool:
    """Whether `data` is a table in memory."""
    if isinstance(data, Mapping):
        return True
    source = library(data)
    if source == "numpy":
        return data.dtype.names is not None
    return bool(source) and hasattr(type(data), "columns") and hasattr(data, "__len__")


def unknown_column(name: str, names: Sequence[str]) -> InputError:
    folded = {known.casefold().strip(): known for known in names}
    if close := get_close_matches(name.casefold(), folded, 1):
        hint = f"did you mean {folded[close[0]]!r}?"
    else:
        hint = f"the columns are {', '.join(map(repr, names[:20]))}{' ...' * (len(names) > 20)}"
    return InputError(f"the data have no column {name!r}; {hint}")


def _is_single(values: Any) -> bool:
    scalar = isinstance(values, str | bytes) or getattr(values, "ndim", None) == 0
    return scalar or not isinstance(values, Sized)


def _length(values: Any) -> int:
    return 1 if _is_single(values) else len(values)


def _as_array(values: Any) -> Array:
    """Beside a NaN, NumPy would round large integers; beside words, make a word of it."""
    array = np.atleast_1d(values)
    rounded = array.dtype.kind == "f" and (np.abs(array) >= 2**53).any()
    return np.array(values, object, ndmin=1) if rounded or array.dtype.kind == "U" else array


class Table:
    """A view of the caller's table. Columns come in the table's own library's type."""

    def __init__(self, data: Any) -> None:
        self.data, self._loose = data, isinstance(data, Mapping)
        if (keys := column_labels(data)) is None:
            keys = list(data if self._loose else data.dtype.names)
        self.names = [str(key) for key in keys]
        self._keys, self._counts = dict(zip(self.names, keys, strict=True)), Counter(self.names)
        self.length = max(map(_length, data.values()), default=0) if self._loose else len(data)
        self._indexes = Indexes()

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def column(self, name: str) -> Any:
        if name not in self._keys:
            raise unknown_column(name, self.names)
        if self._counts[name] > 1:
            raise InputError(f"the data have more than one column named {name!r}")
        values = self.data[self._keys[name]]
        if self._loose:  # nothing has held a dictionary's columns to one length or order
            values = values if library(values) and not _is_single(values) else _as_array(values)
            if len(values) != self.length:
                raise InputError(
                    f"column {name!r} has {len(values)} rows, but others {self.length}"
                )
            self._indexes.align(f"column {name!r}", values)
        return values

    def declared_order(self, name: str) -> list[Any] | None:
        """An Arrow dictionary's values, where their order was chosen and is not an accident."""
        if library(self.data) != "pyarrow" or kind(values := self.column(name)) != "category":
            return None
        described = (self.data.schema.pandas_metadata or {}).get("columns", ())
        from_pandas = any(
            c["name"] == name and c["pandas_type"] == "categorical" for c in described
        )
        if not (values.type.ordered or from_pandas):
            return None
        chunks = getattr(values, "chunks", [values])
        return common_order(chunk.dictionary.to_pylist() for chunk in chunks)


def common_order(orders: Iterable[list[Any] | None]) -> list[Any] | None:
    """The longest of several orders of levels, if the others agree with it."""
    orders = list(orders)
    known = [order for order in orders if order is not None]
    if not known or len(known) < len(orders):
        return None
    longest = max(known, key=len)
    for order in known:
        rest = iter(longest)
        if order != longest and not all(level in rest for level in order):
            return None
    return longest


def _only_numbers(objects: Array) -> bool:
    """Apart from missing values. Text is known by its first rows."""
    return all(
        issubclass(held, Number | np.bool_ | None) or held.__name__ == "NAType"
        for rows in (objects[:16], objects)
        for held in set(map(type, rows.flat))
    )


def kind(values: Any) -> str:
    """One of "number", "text" (any other Python objects too), "category" and "other"."""
    source = library(values := unwrapped(values))
    if source == "pyarrow":
        from pyarrow import types as t

        numbers = (t.is_floating, t.is_integer, t.is_boolean, t.is_decimal, t.is_null)
        tests = {
            "number": numbers,
            "text": (t.is_string, t.is_large_string, t.is_string_view),
            "category": (t.is_dictionary,),
        }
        return next(
            (k for k, any_of in tests.items() if any(f(values.type) for f in any_of)), "other"
        )
    dtype = values.dtype
    if source == "polars":
        if dtype.is_numeric():
            return "number"
        known = {"Boolean": "number", "Null": "number", "String": "text", "Object": "text"}
        known |= {"Categorical": "category", "Enum": "category"}
        return known.get(type(dtype).__name__, "other")
    if dtype.name == "category":
        return "category"
    if dtype.kind == "O" and source == "numpy" and _only_numbers(values):
        return "number"
    return "number" if dtype.kind in "biuf" else "text" if dtype.kind in "OUST" else "other"


def all_numbers(levels: Array) -> bool:
    """Whether a column of objects is a column of numbers after all."""
    return all(isinstance(level, Number | np.bool_) for level in levels)


def numbers(name: str, values: Any) -> Array:
    """A column as a real vector. The error for text names a value."""
    if isinstance(values, Labels) or kind(values) in ("text", "category"):
        labels = encode(f"column {name!r}", values)
        if not all_numbers(labels.levels):
            text = worst_text(labels.levels)
            binary = len(labels.levels) == 2 and not any(map(is_decimal, map(str, labels.levels)))
            raise TextError.of(name, text, f"; I({name} == {text!r}) is 0 or 1" if binary else "")
        return np.append(labels.levels.astype(float), np.nan)[labels.codes]
    return as_vector(f"column {name!r}", values)


def numeric_piece(name: str, values: Any) -> Piece:
    """As `numbers`, but a large float64 column in chunks stays where it is."""
    return chunked(values) or Piece([numbers(name, values)])


def as_series(name: str, values: Any, wide: bool) -> Any:
    """A column as a pandas series, in a type that will not overflow: floats, if `wide`."""
    import pandas as pd

    source, held = library(values), kind(values)
    if held == "number":
        array = numbers(name, values)
        if array.dtype.kind != "b":
            exact = array.dtype.kind in "iu" and array.dtype != np.uint64 and not wide
            array = array.astype(np.int64 if exact else float, copy=False)
        return pd.Series(array, copy=False, name=name)
    if source == "pandas":
        return values.reset_index(drop=True)
    if source == "pyarrow" and held != "category":
        return values.to_pandas(date_as_object=False)
    if held != "other" or isinstance(values, np.ma.MaskedArray):
        labels = encode(name, values)
        return pd.Series(pd.Series(labels.levels).array.take(labels.codes, allow_fill=True))
    series, zone = pd.Series(np.asarray(values)), getattr(values.dtype, "time_zone", None)
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series
