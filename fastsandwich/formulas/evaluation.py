"""The values of a formula's factors on one table."""

import ast
import builtins
import importlib
import pickle
import sys
from collections import ChainMap
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data import tables
from fastsandwich.data.arrays import library
from fastsandwich.data.expansion import Piece
from fastsandwich.data.labels import Labels, encode
from fastsandwich.data.tables import Table
from fastsandwich.data.text import refuse_spoilt_numbers
from fastsandwich.errors import InputError
from fastsandwich.formulas.parsing import Factor, syntax
from fastsandwich.formulas.transforms import Categorical, functions

_HANDLES_MISSING = {
    "fillna",
    "isna",
    "isnull",
    "notna",
    "notnull",
    "isnan",
    "isfinite",
    "nan_to_num",
}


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


def _words(tree: ast.expr) -> set[str]:
    """The identifiers, attributes and operators in an expression."""
    return {
        getattr(node, "id", None) or getattr(node, "attr", None) or type(node).__name__
        for node in ast.walk(tree)
    }


def columns_of(factor: Factor, columns: Container[str]) -> dict[str, str]:
    """The columns that a factor reads, by their identifiers. A function is never a column."""
    if not factor.is_code:
        return {factor.text: factor.text}
    tree, names = syntax(factor.text)
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    read = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in called]
    return {alias: names[alias] for alias in read if names[alias] in columns}


def _caller() -> Mapping[str, Any]:
    """The variables where the user called the package."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "fastsandwich":
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)


def _as_series(name: str, values: Any, wide: bool) -> Any:
    """A column as expressions see it: a pandas series, in a type that will not overflow."""
    import pandas as pd

    if tables.kind(values) == "number":
        array = tables.numbers(name, values)
        if array.dtype.kind != "b":
            exact = array.dtype.kind in "iu" and array.dtype != np.uint64 and not wide
            array = array.astype(np.int64 if exact else float, copy=False)
        return pd.Series(array, copy=False, name=name)
    if library(values) == "pandas":
        return values.reset_index(drop=True)
    if library(values) != "pyarrow":
        return pd.Series(np.asarray(values))
    coded = tables.kind(values) == "category"
    return (values.cast(values.type.value_type) if coded else values).to_pandas()


def _unknown_name(name: str, code: str, columns: list[str]) -> InputError:
    if f"{name}(" in code:
        instead = {"factor": "; write C()", "cbind": "; give the successes, and trials="}
        return InputError(f"{code} calls the unknown function {name!r}{instead.get(name, '')}")
    if dotted := [c for c in columns if c.startswith(f"{name}.") and c in code]:
        return InputError(f"within {code}, write the column's name in backticks: `{dotted[0]}`")
    return tables.unknown_column(name, columns)


def _has_rows(value: Any, length: int) -> bool:
    return isinstance(shape := getattr(value, "shape", None), tuple) and shape[:1] == (length,)


class _ModuleName:
    """Gives a pickle a module by its name."""

    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


@dataclass
class Evaluator:
    """Holds what expressions need besides columns, so that new rows are treated as the first."""

    columns: dict[Factor, dict[str, str]]
    context: dict[str, Any]  # the caller's functions and constants
    state: dict[Factor, dict[str, Any]] = field(default_factory=dict)  # means, knots ...

    @classmethod
    def over(cls, factors: Iterable[Factor], names: list[str], length: int = -1) -> "Evaluator":
        """Resolve every name: as a column, a formula's function, or a variable of the caller's."""
        self, known = cls({}, {}), set(names)
        for factor in factors:
            self.columns[factor] = columns = columns_of(factor, known)
            if not factor.is_code:
                if factor.text not in known:
                    raise tables.unknown_column(factor.text, names)
                continue
            for alias, name in syntax(factor.text)[1].items():
                if alias in columns or name in functions():
                    continue
                caller = _caller()
                value = caller.get(name)
                # Per-row values belong in the table, where new rows can have their own.
                if name in caller and not _has_rows(value, length):
                    self.context[alias] = value
                elif not hasattr(builtins, name):
                    raise _unknown_name(name, factor.text, names)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Without the caller's functions that cannot be pickled."""
        context = {}
        for name, value in self.context.items():
            value = _ModuleName(value) if isinstance(value, ModuleType) else value
            try:
                pickle.dumps(value)
            except (pickle.PicklingError, AttributeError, TypeError):
                continue
            context[name] = value
        return {**self.__dict__, "context": context}

    def raw(self, factor: Factor, table: Table) -> tuple[Any, Array | None]:
        """What the factor evaluates to, and the rows where a column that it reads is missing."""
        if not factor.is_code:
            return table.column(factor.text), None
        from formulaic.utils.stateful_transforms import stateful_eval

        tree, columns = syntax(factor.text)[0], self.columns[factor]
        words, missing = _words(tree), None
        values = {alias: table.column(name) for alias, name in columns.items()}
        if _wrapped(factor) not in values:
            wide = bool(words & {"Pow", "Mult", "power", "square", "poly"})
            values = {a: _as_series(columns[a], column, wide) for a, column in values.items()}
            # A comparison would quietly turn a missing value into False.
            if values and not words & _HANDLES_MISSING:
                missing = np.logical_or.reduce([v.isna().to_numpy() for v in values.values()])
        scope = {**functions(), **self.context}
        # A column may have a function's name, as in scale(scale).
        code = _rename(factor.text, frozenset(values.keys() & scope.keys()))
        scope |= {alias + "_" * (alias in scope): column for alias, column in values.items()}
        try:
            with np.errstate(all="ignore"):
                result = stateful_eval(code, scope, None, self.state.setdefault(factor, {}), None)
        except Exception as error:
            for alias, column in values.items():
                if tables.kind(column) == "text":
                    refuse_spoilt_numbers(columns[alias], encode("", column).levels)
            raise InputError(
                f"cannot evaluate {factor.text}: {type(error).__name__}: {error}"
            ) from error
        return result, missing if missing is not None and missing.any() else None

    def vector(self, factor: Factor, table: Table) -> Array:
        """A factor that must be one number a row."""
        values, missing = self.raw(factor, table)
        if isinstance(values := _checked(factor.text, values, table.length), dict):
            raise InputError(f"{factor.text} must give one value per row")
        return _masked(Piece([tables.numbers(factor.text, values)]), missing).chunks[0]

    def __call__(self, factor: Factor, table: Table, threads: int, labels: bool = False) -> Value:
        """`labels` takes the values as categories, whatever their type."""
        values, missing = self.raw(factor, table)
        name, declared = factor.text, None
        about = getattr(values, "__formulaic_metadata__", None)
        values = getattr(values, "__wrapped__", values)
        if isinstance(values, Categorical):
            declared, values = values, values.data
        if factor.is_code:
            values = _checked(name, values, table.length)
        if isinstance(values, dict):
            return _several(name, values, about, missing)
        kind = tables.kind(values)
        explicit = labels or declared or about is not None and about.kind.value == "categorical"
        if explicit:
            kind = "category"
        if kind == "other":
            dtype = getattr(values, "dtype", None) or values.type
            raise InputError(f"{name} has type {dtype}; convert it to numbers, or write C({name})")
        if kind == "number":
            return Numbers({name: _masked(tables.numeric_piece(name, values), missing)})
        coded = encode(name, values, threads)
        if kind == "text" and tables.all_numbers(coded.levels):
            return Numbers({name: _masked(Piece([tables.numbers(name, values)]), missing)})
        if missing is not None:
            coded = Labels(np.where(missing, np.int32(-1), coded.codes), coded.levels, False, True)
        value = Categories(
            coded, inferred=kind == "text", contrasts=declared and declared.contrasts
        )
        if declared and declared.levels is not None:
            value.order, value.fixed = list(declared.levels), True
        elif column := self.columns[factor].get(_wrapped(factor) or name):
            value.order = table.declared_order(column)
        value.order = value.order or _categories(values)
        if library(values) == "pyarrow" and not (explicit or value.order):
            # To Arrow and Parquet, a dictionary is often just a way to store text.
            value.inferred = not tables.all_numbers(coded.levels[:1])
        return value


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


def _wrapped(factor: Factor) -> str | None:
    """The identifier in `C(identifier, ...)`."""
    match syntax(factor.text)[0] if factor.is_code else None:
        case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=name), *_]):
            return name
    return None


def _rename(text: str, clashing: frozenset[str]) -> str:
    """The expression with plain identifiers, and an underscore after the clashing columns."""
    tree = ast.parse(ast.unparse(syntax(text)[0]))
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in clashing and node not in called:
            node.id += "_"
    return ast.unparse(tree)


def _checked(name: str, values: Any, length: int) -> Any:
    """An expression's result as one vector, or a dictionary of them."""
    if hasattr(values, "columns"):
        values = {key: values[key] for key in values.columns}
    elif not isinstance(values, dict) and library(values) in ("", "numpy"):
        values = np.asarray(values)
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
