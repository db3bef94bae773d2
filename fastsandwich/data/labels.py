"""Labels of any type as dense integer codes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.arrays import library, unwrapped
from fastsandwich.errors import InputError, warn
from fastsandwich.kernels.data.hashing import code_keys, code_objects
from fastsandwich.kernels.data.labels import code_range, renumber
from fastsandwich.kernels.data.strings import Strings


@dataclass(frozen=True, eq=False)
class Labels:
    """`levels[codes[i]]` is row i's label. Every level occurs; a missing label has the code -1."""

    codes: Array
    stored: Array  # the levels, or what `convert` makes them from
    ordered: bool = False  # the levels are in sorted or category order
    incomplete: bool = False
    convert: Callable[[Array], Array] | None = None  # most fits never look at the levels

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def count(self) -> int:
        """The number of levels."""
        return len(self.stored)

    @cached_property
    def levels(self) -> Array:
        return self.convert(self.stored) if self.convert else self.stored

    def sorted(self, threads: int = 1) -> "Labels":
        """The same labels, with the levels in sorted or category order."""
        return self if self.ordered else self.select(self.ranking(), threads, ordered=True)

    def ranking(self) -> Array:
        """The positions of the levels, in sorted or category order."""
        if self.ordered:
            return np.arange(self.count)
        try:
            if self.levels.dtype == object:  # Python compares its own objects twice as fast
                key = self.levels.tolist().__getitem__
                return np.array(sorted(range(self.count), key=key), np.intp)
            return np.argsort(self.levels, kind="stable")
        except TypeError:  # of mixed types
            return np.argsort(self.levels.astype(str), kind="stable")

    def select(self, kept: Array, threads: int = 1, *, ordered: bool) -> "Labels":
        """Keep the levels at the positions `kept`, in that order; the others become missing."""
        table = np.full(self.count, -1, np.int32)
        table[kept] = np.arange(len(kept), dtype=np.int32)
        incomplete = self.incomplete or len(kept) < self.count
        codes = renumber(np.ascontiguousarray(self.codes, np.int32), table, threads)
        return Labels(codes, self.stored[kept], ordered, incomplete, self.convert)

    def without(self, missing: Array, threads: int) -> "Labels":
        """These labels, with the levels in the mask `missing` taken for missing."""
        if not missing.any():
            return self
        return self.select(np.flatnonzero(~missing), threads, ordered=self.ordered)


def _is_missing(value: Any) -> bool:
    same = value is not None and value == value  # false for NaN and NaT; pandas' NA gives NA
    return not (isinstance(same, bool | np.bool_) and same)


def _warn_of_twins(levels: Array) -> None:
    """pandas leaves such a column when it types a large file piece by piece."""
    words = {level for level in levels if type(level) is str}
    twins = (level for level in levels if isinstance(level, Integral) and str(level) in words)
    if (twin := next(twins, None)) is not None:
        warn(
            f"the number {twin} and the text '{twin}' count as two labels; if they are one, give "
            "the column one type"
        )


def _from_objects(values: Array, threads: int) -> Labels:
    """Text is coded on every thread; anything else needs Python's own equality."""
    if str in map(type, values[:: len(values) // 64 + 1]) and (
        coded := Strings(values).code(threads)
    ):
        codes, first, others = coded
        if all(map(_is_missing, values[first[others]])):
            return Labels(codes, values[first]).without(others, threads)
    codes, first = code_objects(values.tolist(), threads)
    labels = Labels(codes, levels := values[first])
    if str in (types := set(map(type, levels))) and len(types) > 1:
        _warn_of_twins(levels)
    if types <= {str, int}:
        return labels
    return labels.without(np.fromiter(map(_is_missing, levels), bool), threads)


def _from_array(values: Array, threads: int) -> Labels:
    dtype = values.dtype if values.dtype.isnative else values.dtype.newbyteorder()
    values, kind = np.require(values, dtype, ["C", "A"]), dtype.kind
    if kind in "SU" and (coded := Strings(values).code(threads)):
        return Labels(coded[0], values[coded[1]])
    if kind == "f" and values.itemsize <= 8:
        keys = values.astype(float, copy=False)
    elif kind == "b" or kind == "u" and values.itemsize < 8:
        keys = values.astype(f"i{2 * values.itemsize}")
    elif kind in "iumM":
        keys = values.view(f"i{values.itemsize}")
    else:
        return _from_objects(values.astype(object, copy=False), threads)
    if kind != "f" and (ranged := code_range(keys, threads)):
        ordered = kind != "u" or ranged[1][0] >= 0
        labels = Labels(ranged[0], ranged[1].astype(dtype, copy=False), ordered)
    else:
        codes, first = code_keys(keys, threads)
        labels = Labels(codes, values[first])
    return labels.without(np.isnan(labels.stored), threads) if kind in "fmM" else labels


def _from_masked(values: Array, missing: Array, threads: int) -> Labels:
    """A value that does occur stands in for those that are missing."""
    if not missing.any():
        return _from_array(values, threads)
    if missing.all():
        return Labels(np.full(len(values), -1, np.int32), values[:0], True, True)
    filled, row = values.copy(), missing.argmin()
    np.copyto(filled, values[row : row + 1], where=missing)
    labels = _from_array(filled, threads)
    np.copyto(labels.codes, -1, where=missing)
    return replace(labels, incomplete=True)


def _from_keys(keys: Array, convert: Callable[[Array], Array], threads: int) -> Labels:
    """Keys that are positions in a list of categories, or -1 for none."""
    labels = _from_array(keys, threads).sorted(threads)
    labels = labels.without(labels.stored < 0, threads)
    return replace(labels, convert=convert)


def _from_levels(codes: Array, levels: Any, missing: Any, threads: int) -> Labels:
    """`levels` are a pandas array or a Polars series."""
    labels = Labels(codes, np.arange(len(levels)), convert=lambda kept: _objects(levels[kept]))
    return labels.without(np.asarray(missing), threads)


def _from_text(values: Any, threads: int) -> Labels:
    """Arrow's or Polars' strings."""
    strings = Strings(values)
    if not (coded := strings.code(threads)):
        return _from_objects(strings.decode(np.arange(len(values), dtype=np.int64)), threads)
    return Labels(*coded[:2], convert=strings.decode).without(coded[2], threads)


def _from_pandas(values: Any, threads: int) -> Labels:
    array = getattr(values, "array", values)
    if array.dtype.kind in "biuf":  # with a mask
        return _from_masked(array.to_numpy(array.dtype.type, na_value=0), array.isna(), threads)
    if hasattr(array, "categories"):
        keys, levels = array.codes, array.categories
    elif hasattr(array, "asi8"):  # periods, or times in a zone
        codes, first = code_keys(np.ascontiguousarray(array.asi8), threads)
        return _from_levels(codes, levels := array.take(first), levels.isna(), threads)
    else:
        return _from_array(np.asarray(array, object), threads)
    return _from_keys(keys, lambda kept: np.asarray(levels.take(kept).astype(object)), threads)


def _from_polars(values: Any, threads: int) -> Labels:
    import polars as pl

    dtype = values.dtype
    if dtype == pl.String:
        return _from_text(values, threads)
    if dtype == pl.Enum:
        keys = values.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return _from_keys(keys, lambda kept: dtype.categories.gather(kept).to_numpy(), threads)
    if dtype == pl.Categorical or getattr(dtype, "time_zone", None):
        keys = values.to_physical().cast(pl.Int64).fill_null(-(2**63))
        codes, first = code_keys(keys.to_numpy(), threads)
        return _from_levels(codes, levels := values.gather(first), levels.is_null(), threads)
    if dtype.is_integer() and "128" not in str(dtype) or dtype == pl.Boolean:
        filled = values.fill_null(strategy="zero")
        return _from_masked(filled.to_numpy(), values.is_null().to_numpy(), threads)
    plain = dtype.is_float() or dtype in (pl.Date, pl.Datetime, pl.Duration)
    return _from_array(values.to_numpy() if plain else _objects(values.to_list()), threads)


def _from_dictionary(values: Any, threads: int) -> Labels:
    """A dictionary may hold nulls, and the same value twice."""
    values = values.combine_chunks()
    words = _from_arrow(values.dictionary, threads)
    keys = values.indices.cast("int32").fill_null(-1).to_numpy()
    if words.ordered or words.count < len(values.dictionary):
        keys = np.append(words.codes, np.int32(-1))[keys]
    labels = _from_keys(keys, lambda kept: words.levels[kept], threads)
    return replace(labels, ordered=words.ordered)


def _from_arrow(values: Any, threads: int) -> Labels:
    import pyarrow as pa

    values = values if hasattr(values, "chunks") else pa.chunked_array([values])
    kind, types = values.type, pa.types
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return _from_text(values, threads)
    if types.is_dictionary(kind):
        return _from_dictionary(values, threads)
    if (types.is_integer(kind) or types.is_boolean(kind)) and values.null_count:
        filled = values.fill_null(pa.scalar(0).cast(kind))
        return _from_masked(np.asarray(filled), np.asarray(values.is_null()), threads)
    if getattr(kind, "tz", None):  # which NumPy would lose
        labels = _from_array(np.asarray(values), threads)
        return replace(
            labels, convert=lambda times: _objects(pa.array(times).cast(kind).to_pylist())
        )
    return _from_array(np.asarray(values), threads)


def _objects(values: Any) -> Array:
    return np.fromiter(values, object)


def _from_numpy(name: str, values: Any, threads: int) -> Labels:
    array = np.asarray(values) if hasattr(values, "dtype") else _objects(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must have one label per row, but has shape {array.shape}")
    if isinstance(values, np.ndarray) and getattr(values, "mask", None) is not None:
        return _from_masked(array, np.ma.getmaskarray(values).ravel(), threads)
    return _from_array(array, threads)


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def require_one_type(levels: Iterable[Any]) -> None:
    """Given a label from each batch: 12 in one would not be matched with "12" in another."""
    kinds = {}
    for level in levels:
        kind = (
            Number
            if isinstance(level, Number | np.bool_)
            else str
            if isinstance(level, str)
            else type(level)
        )
        kinds[kind, getattr(level, "tzinfo", None) is None] = level
    if len(kinds) > 1:
        one, other, *_ = kinds.values()
        raise InputError(
            f"a column has labels such as {one!r} in one batch or file and {other!r} in another; "
            "give it one type in all of them"
        )


def encode(name: str, values: Any, threads: int = 1) -> Labels:
    """Code a vector of labels. None, NaN, NaT and nulls are missing, never one more level."""
    if isinstance(values, Labels):
        return values
    if hasattr(values, "columns"):
        raise InputError(f"{name} must be one vector of labels, not a table")
    try:
        if reader := _READERS.get(library(values := unwrapped(values))):
            return reader(values, threads)
        return _from_numpy(name, values, threads)
    except TypeError as error:
        raise InputError(f"{name} must hold hashable labels: {error}") from error
