"""Frame: the two leading arguments of a fit, (X, y) or (formula, table), as the kernels' rows."""

from abc import ABC, abstractmethod
from typing import Any

from fastsandwich._types import Array
from fastsandwich.data.columns import Columns, Reader
from fastsandwich.data.design import coefficient_names, read_design, read_rows
from fastsandwich.data.expansion import Expansion
from fastsandwich.data.inputs import Inputs
from fastsandwich.kernels.data.rows import Rows


class Frame(ABC):
    """Pass labels through `inputs` first, then call `rows`.

    Which levels a formula's categories have depends on the rows that stay, so `columns`, `names`
    and `reader` are known only after `rows`.
    """

    inputs: Inputs
    y: Any  # as given: it may be labels
    intercept: bool
    absorb: Any = None  # the caller's argument, or the column names after a formula's bar
    columns: list[str]
    reader: Reader  # of new data

    @property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return coefficient_names(self.columns, self.intercept)

    @abstractmethod
    def rows(self, **vectors: Any) -> Rows:
        """Take in the kernel's per-row vectors, and close the missing mask. `y=` replaces y."""

    def reference_levels(self) -> list[tuple[Array, list[str]]]:
        """For each category: a mask of its base level's rows, and the names measured from it."""
        return []


class ArrayFrame(Frame):
    def __init__(
        self, X: Any, y: Any, intercept: bool, missing: str | None, threads: int | None, absorb: Any
    ) -> None:
        self.design, self.columns, self.inputs = read_design(X, missing, threads)
        self.y, self.intercept, self.absorb = y, intercept, absorb
        named = isinstance(self.design, list | Expansion) and self.columns != ["x0"]
        self.reader = Columns(self.columns, named)

    def rows(self, **vectors: Any) -> Rows:
        return read_rows(self.design, self.inputs, **{"y": self.y, **vectors})


def read_frame(
    X: Any, y: Any, intercept: bool, missing: str | None, threads: int | None, absorb: Any = None
) -> Frame:
    """X is a design and y the response, or X is a formula and y the table."""
    if not isinstance(X, str):
        return ArrayFrame(X, y, intercept, missing, threads, absorb)
    from fastsandwich.formulas.frame import FormulaFrame

    return FormulaFrame.read(X, y, intercept, missing, threads, absorb)
