"""The per-row arguments of one fit, held to one length, one row order and one missing mask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data.arrays import as_vector, library
from fastsandwich.data.labels import Labels, encode
from fastsandwich.errors import InputError, warn


class Indexes:
    """Rows are matched by position, so pandas indexes that disagree are a mistake."""

    _first: tuple[str, Any] | None = None

    def align(self, name: str, values: Any) -> None:
        if type(values) is np.ndarray or library(values) != "pandas" or not hasattr(values, "iloc"):
            return
        if self._first is None:
            self._first = name, values.index
        elif not values.index.equals(self._first[1]):
            raise InputError(
                f"the index of {name} differs from that of {self._first[0]}; "
                "align them with .reindex, or pass .to_numpy() to match rows by position"
            )


class Inputs(Indexes):
    """Takes in each per-row argument. `lookup` turns a column name into its values.

    While `dropping`, a missing value clears its row in `keep`. Otherwise it is an error, unless
    the row was dropped before.
    """

    def __init__(
        self,
        length: int,
        threads: int,
        *,
        dropping: bool = False,
        lookup: Callable[[str], Any] | None = None,
        source: str = "X",
    ) -> None:
        self.length, self.threads, self.dropping = length, threads, dropping
        self.lookup, self.source = lookup, source
        self.keep: Array | None = None
        self._coded: list[tuple[Any, Labels]] | None = None

    def column(self, name: str, values: Any) -> Any:
        """`values`, or the column that it names, once it is known to line up with the rest."""
        if isinstance(values, str):
            if self.lookup is None:
                raise InputError(
                    f"{name}={values!r} names a column, which needs a formula and a table; "
                    "with arrays, pass the values"
                )
            values = self.lookup(values)
        try:
            length = len(values)
        except TypeError:
            raise InputError(f"{name} must have one value per row; got {values!r}") from None
        if length != self.length:
            raise InputError(f"{name} has {length} rows, but {self.source} has {self.length}")
        self.align(name, values)
        return values

    def numbers(self, name: str, values: Any, *, check: bool = True) -> Array:
        """A real vector. `check=False` leaves bad values for the pass over the rows to find."""
        array = as_vector(name, self.column(name, values))
        if array.dtype.kind == "f" and (check or self.dropping):
            self.missing(name, np.isnan(array))
        if check and (row := self.first(np.isinf(array))) is not None:
            raise InputError(f"{name} must be finite, but row {row} is {array[row]}")
        return array

    @contextmanager
    def sharing_labels(self) -> Iterator[None]:
        """Within one call, a vector that is given twice cannot have changed, and is coded once."""
        self._coded = []
        try:
            yield
        finally:
            self._coded = None

    def labels(self, name: str, values: Any) -> Labels:
        column = self.column(name, values)
        key = getattr(values, "array", values) if hasattr(values, "iloc") else values  # pandas'
        for earlier, labels in self._coded or ():
            if (
                earlier is key
                or isinstance(key, str)
                and isinstance(earlier, str)
                and earlier == key
            ):
                return labels
        labels = encode(name, column, self.threads)
        if self._coded is not None:
            self._coded.append((key, labels))
        if labels.stored.dtype.kind == "f" and _may_be_rounded(labels.stored):
            warn(
                f"{name} holds floats so large that different integers round to the same one; "
                "if these are identifiers, read them as integers or text"
            )
        if labels.incomplete:
            self.missing(name, labels.codes < 0)
        return labels

    def missing(self, name: str, mask: Array) -> None:
        """Drop or refuse the rows in `mask`."""
        if (row := self.first(mask)) is None:
            return
        if not self.dropping:
            raise missing_value(name, row)
        self.keep = ~mask if self.keep is None else self.keep & ~mask

    def first(self, mask: Array) -> int | None:
        """The first row in `mask` that has not been dropped."""
        mask = mask if self.keep is None else mask & self.keep
        return int(mask.argmax()) if mask.any() else None


def _may_be_rounded(levels: Array) -> bool:
    largest = float(max(levels.max(initial=0), -levels.min(initial=0)))
    return 2.0 ** (np.finfo(levels.dtype).nmant + 1) < largest <= 2.0**64


def missing_value(name: str, row: int) -> InputError:
    return InputError(
        f"{name} is missing (NaN) in row {row}; fit with missing='drop' to leave such rows out"
    )
