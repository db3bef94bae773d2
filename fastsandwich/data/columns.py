"""New data laid out like the design of a fit."""

from dataclasses import dataclass
from typing import Any, Protocol

from fastsandwich._types import Array
from fastsandwich.data.arrays import as_design, as_vector, column_labels
from fastsandwich.errors import InputError


class Reader(Protocol):
    """Turns the arguments of `predict` into a design without its intercept, the number of rows,
    and the offset if there is one. It is pickled with the result, so it holds no rows."""

    def __call__(self, new: Any, offset: Any) -> tuple[Any, int, Any]: ...


@dataclass(frozen=True)
class Columns:
    """The reader for a fit to an array or frame. Frames are matched by name, arrays by position."""

    names: list[str]
    named: bool  # the names are the user's own

    def __call__(self, new: Any, offset: Any) -> tuple[Array | list[Array], int, Any]:
        given = list(new) if isinstance(new, dict) else column_labels(new) if self.named else None
        if given is not None and self.names:
            labels = {str(label): label for label in given}
            if absent := [name for name in self.names if name not in labels]:
                raise InputError(f"new lacks the fit's columns {', '.join(map(repr, absent))}")
            columns = [as_vector(f"new column {c!r}", new[labels[c]]) for c in self.names]
            if len({len(column) for column in columns}) > 1:
                raise InputError("the columns of new differ in length")
            return columns, len(columns[0]), offset
        design, names, length = as_design(new, "new")
        if len(names) != len(self.names):
            raise InputError(
                f"new must have the {len(self.names)} columns of X, without the intercept, but "
                f"has {len(names)}; a single row has the shape (1, {len(self.names)})"
            )
        return design, length, offset
