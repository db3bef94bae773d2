"""Labels of any type as dense integer codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.arrays import library
from fastsandwich.errors import InputError
from fastsandwich.kernels.data.hashing import code_bytes, code_objects
from fastsandwich.kernels.data.labels import code_range


@dataclass(frozen=True, eq=False)
class Labels:
    """`levels[codes[i]]` is row i's label. Every level occurs; a missing label has the code -1."""

    codes: Array
    stored: Any  # the levels; a table's strings and categories are converted only on use
    ordered: bool = False  # the levels are in sorted or category order
    incomplete: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def count(self) -> int:
        """The number of levels."""
        return len(self.stored)

    @cached_property
    def levels(self) -> Array:
        source = library(self.stored)
        if source == "polars":  # whose __array__ would pad strings to one width
            return np.asarray(self.stored.to_numpy())
        return np.asarray(self.stored.astype(object) if source == "pandas" else self.stored)

    def sorted(self) -> "Labels":
        """The same labels, with the levels in sorted or category order."""
        return self if self.ordered else self.select(self.ranking(), ordered=True)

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

    def select(self, kept: Array, *, ordered: bool) -> "Labels":
        """Keep the levels at the positions `kept`, in that order; the others become missing."""
        renumber = np.full(self.count + 1, -1, np.int32)
        renumber[kept] = np.arange(len(kept))
        incomplete = self.incomplete or len(kept) < self.count
        return Labels(renumber[self.codes], self.levels[kept], ordered, incomplete)


def _code(keys: Array, threads: int) -> tuple[Array, Array, bool]:
    """Codes, a row for each, and whether they rise with the keys."""
    kind = keys.dtype.kind
    if kind in "OT":
        return *code_objects(np.ascontiguousarray(keys, dtype=object)), False
    if kind in "biumM":
        keys = np.ascontiguousarray(keys, dtype=np.int64)
        if coded := code_range(keys, threads):
            return *coded, kind != "u" or keys[coded[1][0]] >= 0
    elif kind in "fc":
        keys = np.add(keys, 0.0, dtype=complex if kind == "c" else float)  # -0.0 becomes 0.0
    return *code_bytes(np.ascontiguousarray(keys), threads), False


def _is_present(value: Any) -> bool:
    if type(value) is str:
        return True
    same = value is not None and value == value  # false for NaN and NaT; pandas' NA gives NA
    return isinstance(same, bool | np.bool_) and bool(same)


def _from_numpy(name: str, values: Any, threads: int) -> Labels:
    array = np.asarray(values) if hasattr(values, "dtype") else np.fromiter(values, object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must have one label per row, but has shape {array.shape}")
    if isinstance(values, np.ndarray) and getattr(values, "mask", None) is not None:
        array = np.where(np.ma.getmaskarray(values).ravel(), np.array(None), array.astype(object))
    codes, witness, ordered = _code(array, threads)
    return Labels(codes, array[witness], ordered)


def _from_pandas(name: str, values: Any, threads: int) -> Labels:
    if isinstance(values.dtype, np.dtype):
        return _from_numpy(name, values.to_numpy(), threads)
    array = getattr(values, "array", values)
    if getattr(array.dtype, "storage", None) == "pyarrow" and array.dtype.type is str:
        return _from_arrow(name, array.__arrow_array__(), threads)
    categorical = hasattr(array, "categories")
    codes, witness, ordered = _code(array.codes if categorical else array.factorize()[0], threads)
    levels = array.take(witness)
    if categorical and not levels.isna().any():
        return Labels(codes, levels, ordered)
    return Labels(codes, np.asarray(levels.astype(object)), ordered and categorical)


def _from_polars(name: str, values: Any, threads: int) -> Labels:
    import polars as pl

    if values.dtype.is_float() or values.dtype == pl.Object:
        return _from_numpy(name, values.to_numpy(), threads)
    if values.dtype == pl.String:
        codes, witness = code_bytes(values.hash().to_numpy(), threads)
        levels = values.gather(witness)
        if levels.gather(codes.view(np.uint32)).equals(values):  # no two strings share a hash
            return Labels(codes, levels.to_numpy() if levels.null_count() else levels)
    keys = values.to_physical()
    if keys.null_count() or not keys.dtype.is_integer():
        keys = keys.rank("dense").fill_null(0)
    codes, witness, ordered = _code(keys.to_numpy(), threads)
    levels = values.gather(witness)
    if values.dtype in (pl.Categorical, pl.Enum) and not levels.null_count():
        return Labels(codes, levels, ordered and values.dtype == pl.Enum)
    lossy = levels.null_count() or getattr(values.dtype, "time_zone", None)  # in NumPy's types
    as_objects = np.fromiter(levels, object) if lossy else levels.to_numpy()
    return Labels(codes, as_objects, ordered and values.dtype not in (pl.String, pl.Categorical))


def _from_arrow_text(values: Any, threads: int) -> Labels:
    """Large strings lie end to end, with int64 offsets."""
    if hasattr(values, "chunks"):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    _, ends, text = values.buffers()
    offsets = np.frombuffer(ends, np.int64, len(values) + 1, 8 * values.offset)
    codes, witness = code_bytes(np.frombuffer(text or b"", np.uint8), threads, offsets)
    if values.null_count:
        codes, witness, _ = _code(np.where(values.is_null(), -1, codes), threads)
    levels = values.take(witness)
    return Labels(codes, np.asarray(levels) if levels.null_count else levels)


def _from_arrow(name: str, values: Any, threads: int) -> Labels:
    from pyarrow import types

    kind = values.type
    dated = types.is_date(kind) or types.is_timestamp(kind) and not kind.tz
    if dated or kind == "double" or types.is_integer(kind) and not values.null_count:
        return _from_numpy(name, np.asarray(values), threads)
    if len(values) and (types.is_string(kind) or types.is_large_string(kind)):
        return _from_arrow_text(values.cast("large_string"), threads)
    coded = values.dictionary_encode()
    coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
    codes, witness, _ = _code(coded.indices.cast("int64").fill_null(-1).to_numpy(), threads)
    levels = coded.take(witness).dictionary_decode()
    text = levels.type in ("string", "large_string") and not levels.null_count
    return Labels(codes, levels if text else np.fromiter(levels.to_pylist(), object))


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def encode(name: str, values: Any, threads: int = 1) -> Labels:
    """Code a vector of labels. None, NaN, NaT and nulls are missing, never one more level."""
    if isinstance(values, Labels):
        return values
    if hasattr(values, "columns"):
        raise InputError(f"{name} must be one vector of labels, not a table")
    try:
        labels = _READERS.get(library(values), _from_numpy)(name, values, threads)
    except TypeError as error:
        raise InputError(f"{name} must hold hashable labels: {error}") from error
    if library(labels.stored) != "numpy":
        return labels
    levels = labels.levels
    kind = levels.dtype.kind
    if kind in "biuSU" or kind == "O" and {*map(type, levels)} <= {str, int}:
        return labels
    present = levels == levels if kind != "O" else list(map(_is_present, levels))
    kept = np.flatnonzero(present)
    return labels if len(kept) == len(levels) else labels.select(kept, ordered=labels.ordered)
