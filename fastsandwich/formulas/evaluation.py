"""A formula's expressions, run on one table."""

import ast
import builtins
import importlib
import pickle
import sys
from collections import ChainMap
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.data import tables
from fastsandwich.data.labels import encode
from fastsandwich.data.tables import Table
from fastsandwich.data.text import refuse_spoilt_numbers
from fastsandwich.errors import InputError
from fastsandwich.formulas.parsing import Factor, syntax
from fastsandwich.formulas.transforms import functions
from fastsandwich.formulas.values import Value, as_value, as_vector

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


@lru_cache(maxsize=1024)
def _words(code: str) -> set[str]:
    """The identifiers, attributes and operators in an expression."""
    return {
        getattr(node, "id", None) or getattr(node, "attr", None) or type(node).__name__
        for node in ast.walk(syntax(code)[0])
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

        columns, words, missing = self.columns[factor], _words(factor.text), None
        values = {alias: table.column(name) for alias, name in columns.items()}
        if _wrapped(factor) not in values:
            wide = bool(words & {"Pow", "Mult", "power", "square", "poly"})
            values = {a: tables.as_series(columns[a], column, wide) for a, column in values.items()}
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
        return as_vector(factor.text, *self.raw(factor, table), table.length)

    def __call__(self, factor: Factor, table: Table, threads: int, labels: bool = False) -> Value:
        """`labels` takes the values as categories, whatever their type."""
        column = self.columns[factor].get(_wrapped(factor) or factor.text)
        return as_value(factor.text, *self.raw(factor, table), table, column, threads, labels)

    def values(
        self, factors: list[Factor], table: Table, threads: int, labels: Container[Factor] = ()
    ) -> dict[Factor, Value]:
        return {f: self(f, table, threads, f in labels) for f in factors}


def _wrapped(factor: Factor) -> str | None:
    """The identifier in `C(identifier, ...)`."""
    match syntax(factor.text)[0] if factor.is_code else None:
        case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=name), *_]):
            return name
    return None


@lru_cache(maxsize=1024)
def _rename(text: str, clashing: frozenset[str]) -> str:
    """The expression with plain identifiers, and an underscore after the clashing columns."""
    tree = ast.parse(ast.unparse(syntax(text)[0]))
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in clashing and node not in called:
            node.id += "_"
    return ast.unparse(tree)
