"""Named columns of a pandas, Polars or Arrow table, and what kind of values each holds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Number
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.arrays import as_vector, chunked, library
from fastsandwich.data.expansion import Piece
from fastsandwich.data.labels import encode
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


class Table:
    """A view of the caller's table. Columns come in the table's own library's type."""

    def __init__(self, data: Any) -> None:
        source = library(data)
        if source == "pyarrow":
            keys = data.column_names
        elif source == "numpy":
            keys = data.dtype.names
        else:
            keys = list(data.columns if source else data)
        self.data, self.names = data, [str(key) for key in keys]
        self._keys, self._counts = dict(zip(self.names, keys, strict=True)), Counter(self.names)
        self.length = len(data) if source else max(map(np.size, data.values()), default=0)

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def column(self, name: str) -> Any:
        if name not in self._keys:
            raise unknown_column(name, self.names)
        if self._counts[name] > 1:
            raise InputError(f"the data have more than one column named {name!r}")
        values = self.data[self._keys[name]]
        if not library(values):
            array = np.atleast_1d(values)  # which would turn a NaN among words into a word
            values = np.array(values, object, ndmin=1) if array.dtype.kind == "U" else array
        if type(values) is np.ndarray and values.shape[:1] != (self.length,):
            raise InputError(f"column {name!r} has {values.size} rows, but others {self.length}")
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


def kind(values: Any) -> str:
    """One of "number", "text" (any Python objects too), "category" and "other"."""
    source = library(values)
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
    return "number" if dtype.kind in "biuf" else "text" if dtype.kind in "OUST" else "other"


def all_numbers(levels: Array) -> bool:
    """Whether a column of objects is a column of numbers after all."""
    return all(isinstance(level, Number | np.bool_) for level in levels)


def numbers(name: str, values: Any) -> Array:
    """A column as a real vector. The error for text names a value."""
    if kind(values) in ("text", "category"):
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
