"""A formula on a table in memory, or on one batch of a stream."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastsandwich._types import Array
from fastsandwich.config import thread_count
from fastsandwich.data import tables
from fastsandwich.data.design import (
    as_rows,
    drops_missing,
    incomplete_rows,
    read_vectors,
    rows_in_use,
)
from fastsandwich.data.expansion import Piece, expand
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import encode
from fastsandwich.data.tables import Table
from fastsandwich.errors import DroppedRowsWarning, InputError, warn
from fastsandwich.formulas.encoder import Encoder, Levels
from fastsandwich.formulas.evaluation import Evaluator
from fastsandwich.formulas.parsing import Factor, Formula, parse
from fastsandwich.formulas.transforms import Categorical
from fastsandwich.formulas.values import Categories, Numbers, Value
from fastsandwich.frame import Frame
from fastsandwich.kernels.data.rows import Rows

SOURCE = "the data"


def read_formula(text: str, names: list[str], intercept: bool, absorb: Any) -> Formula:
    """The formula, with what the arguments `intercept` and `absorb` say."""
    formula = parse(text, tuple(names) if "." in text else ())
    if "." in text and formula.absorb:  # a dot does not stand for what is absorbed
        formula = parse(text, tuple(name for name in names if name not in formula.absorb))
    if formula.absorb and absorb is not None:
        raise InputError("give absorbed effects after the formula's bar or as absorb=, not both")
    if not isinstance(intercept, bool | np.bool_):
        raise InputError(f"intercept must be True or False; got {intercept!r}")
    absorbing = bool(formula.absorb) or absorb is not None  # the effects span the intercept
    return replace(formula, intercept=absorbing or bool(intercept) and formula.intercept)


def with_offset(formula: Formula, offset: Any) -> Formula:
    """An offset given by name is remembered, for `predict` to find in new tables."""
    return replace(formula, offset=Factor(offset, False)) if isinstance(offset, str) else formula


def no_rows_left(evaluator: Evaluator, table: Table) -> InputError:
    message = "no rows are left to fit: each has a missing value"
    for name in (name for names in evaluator.columns.values() for name in names.values()):
        if not len(encode(name, table.column(name)).levels):
            return InputError(f"{message}; column {name!r} has no values")
    return InputError(message)


def warn_dropped(count: int, length: int) -> None:
    if 0 < count < length:
        warn(
            f"{count:,} of {length:,} rows have missing values and were left out; "
            "missing='drop' does this silently",
            DroppedRowsWarning,
        )


class FormulaFrame(Frame):
    used: Array | None  # the rows whose levels count, once `vectors` has been called

    def __init__(
        self,
        formula: Formula,
        evaluator: Evaluator,
        table: Table,
        dropping: bool,
        threads: int,
        encoder: Encoder | None = None,
    ) -> None:
        """Without an `encoder`, this table settles the design's columns."""
        self.formula, self.evaluator, self.encoder = formula, evaluator, encoder
        self.intercept, self.warns = formula.intercept, False
        self.inputs = Inputs(
            table.length, threads, dropping=dropping, lookup=table.column, source=SOURCE
        )
        self.inputs.align(SOURCE, table.data)
        self.table = table
        self.y, missing = evaluator.raw(formula.response, table)
        self.y = getattr(self.y, "__wrapped__", self.y)
        if isinstance(self.y, Categorical):
            self.y = self.y.data
        if formula.response.is_code and hasattr(self.y, "iloc"):
            self.y = self.y.array  # its index is no longer the table's
        if missing is not None:
            self.inputs.missing(formula.response.text, missing)
        self.values: dict[Factor, Value] = (
            encoder.evaluate(table, threads)
            if encoder
            else evaluator.values(formula.factors, table, threads)
        )
        self._find_missing()

    @classmethod
    def read(
        cls,
        text: str,
        data: Any,
        intercept: bool,
        missing: str | None,
        threads: int | None,
        absorb: Any = None,
    ) -> Self:
        if not tables.is_table(data):
            raise InputError(
                "here a formula needs a pandas, Polars or Arrow table in memory, or a dictionary "
                f"of columns; got {type(data).__name__}"
            )
        table = Table(data)
        formula = read_formula(text, table.names, intercept, absorb)
        evaluator = Evaluator.over(formula.expressions, table.names, table.length)
        if not table.length:
            raise InputError("the data are empty: they have no rows")
        self = cls(formula, evaluator, table, drops_missing(missing, True), thread_count(threads))
        self.warns, self.absorb = missing is None, list(formula.absorb) or absorb
        return self

    def _find_missing(self) -> None:
        inputs = self.inputs
        pieces: list[tuple[Piece, ...]] = []
        for factor, value in self.values.items():
            if isinstance(value, Numbers):
                pieces += [(p,) for p in value.columns.values() if p.chunks[0].dtype.kind == "f"]
            elif value.labels.incomplete:
                inputs.missing(factor.text, value.labels.codes < 0)
        if pieces and inputs.dropping:  # otherwise the fit's first pass finds them
            inputs.missing(SOURCE, incomplete_rows(expand(pieces), inputs))

    def vectors(self, **vectors: Any) -> dict[str, Array]:
        """As `read_vectors`, with errors that name the table's columns."""
        if self.formula.offset:
            if vectors.get("offset") is not None:
                raise InputError("give the offset in the formula or as offset=, not both")
            vectors["offset"] = self.evaluator.vector(self.formula.offset, self.table)
        for argument, values in vectors.items():
            if isinstance(values, str):
                vectors[argument] = tables.numbers(values, self.table.column(values))
        if "y" not in vectors:
            name = self.formula.response.text
            y = self.y if hasattr(self.y, "__len__") else np.asarray(self.y)
            vectors = {"y": tables.numbers(name, y), **vectors}
        arrays = read_vectors(self.inputs, **vectors)
        self.used = self.inputs.keep
        if any(isinstance(value, Categories) for value in self.values.values()):
            self.used = rows_in_use(arrays, self.used)
        return arrays

    def found(self) -> dict[Factor, Numbers | Levels]:
        """What an encoder needs to know of these rows, once the mask is closed."""
        return {
            factor: Levels.of(factor.text, value, self.used)
            if isinstance(value, Categories)
            else value
            for factor, value in self.values.items()
        }

    def rows(self, **vectors: Any) -> Rows:
        arrays, inputs = self.vectors(**vectors), self.inputs
        if self.encoder is None:
            kept = inputs.length if inputs.keep is None else int(np.count_nonzero(inputs.keep))
            if not kept:
                raise no_rows_left(self.evaluator, self.table)
            if self.used is not None and not self.used.any():
                raise InputError("no rows are left to fit: all are missing or have zero weight")
            formula = with_offset(self.formula, vectors.get("offset"))
            self.encoder = Encoder(formula, self.evaluator, self.found())
            if self.warns:
                warn_dropped(inputs.length - kept, inputs.length)
        self.columns, self.reader = self.encoder.names, self.encoder
        return as_rows(self.encoder.design(self.values, self.used), arrays, inputs.length)

    def reference_levels(self) -> list[tuple[Array, list[str]]]:
        assert self.encoder is not None
        return self.encoder.reference_levels(self.values)
