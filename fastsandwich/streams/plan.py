"""Plan: how a batch becomes the kernels' rows, and the passes that settle it for the whole data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastsandwich.data import tables
from fastsandwich.data.expansion import Piece
from fastsandwich.data.labels import Labels
from fastsandwich.data.tables import Table
from fastsandwich.errors import InputError
from fastsandwich.formulas.encoder import Encoder, Levels, positions
from fastsandwich.formulas.evaluation import Evaluator
from fastsandwich.formulas.frame import FormulaFrame, no_rows_left, with_offset
from fastsandwich.formulas.parsing import Factor, Formula
from fastsandwich.formulas.values import Categories, Numbers
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.streams.rowwise import needs_moments, require_rowwise
from fastsandwich.streams.source import Source

_CLASSES = Factor("", False)  # stands for the response among the factors


@dataclass(frozen=True)
class Plan:
    formula: Formula
    evaluator: Evaluator
    vectors: dict[str, str]  # the columns of weights and the like
    labels: tuple[str, ...]  # columns whose missing values drop a row too
    dropping: bool
    classes: list[Any] | None = None  # of a response that is labels
    encoder: Encoder | None = None
    incomplete: bool = False  # a pass has met missing values

    @property
    def columns(self) -> list[str]:
        """Those that every pass reads."""
        read = [name for names in self.evaluator.columns.values() for name in names.values()]
        return list(dict.fromkeys([*read, *self.vectors.values(), *self.labels]))

    def _frame(self, table: Table, threads: int) -> tuple[FormulaFrame, dict[str, Labels]]:
        frame = FormulaFrame(
            self.formula, self.evaluator, table, self.dropping, threads, self.encoder
        )
        return frame, {name: frame.inputs.labels(f"column {name!r}", name) for name in self.labels}

    def _response(self, frame: FormulaFrame) -> Categories:
        value = self.evaluator(self.formula.response, frame.table, 1, labels=True)
        assert isinstance(value, Categories)
        frame.inputs.labels(self.formula.response.text, value.labels)
        return value

    def rows(self, table: Table, threads: int) -> tuple[FormulaFrame, Rows, dict[str, Labels]]:
        frame, labels = self._frame(table, threads)
        if self.classes is None:
            return frame, frame.rows(**self.vectors), labels
        y = self._response(frame).labels
        # A class that is not among the fit's belongs to rows that are not in use.
        where = positions("y", y, self.classes, np.zeros(table.length, bool))
        return frame, frame.rows(y=np.append(where, 0).clip(0)[y.codes], **self.vectors), labels

    def find(self, table: Table, origin: int, threads: int) -> "Found | None":
        """The job that finds the factors' kinds and levels, in the rows that stay."""
        frame, _ = self._frame(table, threads)
        response = None if self.classes is None else self._response(frame)
        vectors = frame.vectors(
            **self.vectors, **({"y": response.labels.codes} if response else {})
        )
        if "keep" in vectors and not vectors["keep"].any():
            return None
        found = Found(frame.found())
        for factor, value in found.items():
            if isinstance(value, Numbers):
                found[factor] = replace(value, columns=dict.fromkeys(value.columns, Piece([])))
        if response:
            masks = [vectors[v] != 0 for v in ("keep", "weights", "freq_weights") if v in vectors]
            used = np.logical_and.reduce(masks) if masks else None
            found[_CLASSES] = Levels.of(self.formula.response.text, response, used)
        return found


class Found(dict[Factor, Numbers | Levels]):
    def __add__(self, other: "Found") -> "Found":
        total = Found(self)
        for factor, value in other.items():
            if isinstance(own := self[factor], Levels) and isinstance(value, Levels):
                total[factor] = own + value
            elif type(own) is not type(value):
                text = own if isinstance(own, Levels) else value
                assert isinstance(text, Levels)
                tables.numbers(factor.text, np.array(list(text.found), dtype=object))
                raise InputError(f"{factor.text} is categorical in some batches, but not in others")
        return total


class _States(dict[tuple[Factor, str], Any]):
    """The moments behind each call of `center` or `scale`."""

    def __add__(self, other: "_States") -> "_States":
        return _States({key: self[key] + moments for key, moments in other.items()})


def _moments(evaluator: Evaluator, table: Table, origin: int, threads: int) -> _States:
    fresh = replace(evaluator, state={})
    for factor in filter(needs_moments, evaluator.columns):
        fresh.raw(factor, table)
    return _States(
        {
            (f, call): s["moments"]
            for f, calls in fresh.state.items()
            for call, s in calls.items()
            if s
        }
    )


def _no_rows_left(evaluator: Evaluator, table: Table, origin: int, threads: int) -> InputError:
    return no_rows_left(evaluator, table)


def settle(plan: Plan, source: Source) -> Plan:
    """The plan with its encoder. Only categories, `center` and `scale` cost a pass."""
    evaluator = plan.evaluator
    for factor in evaluator.columns:
        require_rowwise(factor, evaluator)
    source.prepare(plan.columns)
    if scaled := list(filter(needs_moments, evaluator.columns)):
        columns = list(dict.fromkeys(c for f in scaled for c in evaluator.columns[f].values()))
        states = source.run(partial(_moments, evaluator), columns, "means") or {}
        for (factor, call), moments in states.items():
            evaluator.state.setdefault(factor, {})[call] = {"moments": moments}
    found = source.run(plan.find, plan.columns, "columns", "head")
    if found is None or any(isinstance(value, Levels) for value in found.values()):
        found = source.run(plan.find, plan.columns, "levels")
    if found is None:
        error = source.run(partial(_no_rows_left, evaluator), plan.columns, "checking", "head")
        raise error or InputError("no rows are left to fit: the data are empty or incomplete")
    classes = None if plan.classes is None else found.pop(_CLASSES).arranged()
    encoder = Encoder(with_offset(plan.formula, plan.vectors.get("offset")), evaluator, found)
    return replace(plan, classes=classes, encoder=encoder)
