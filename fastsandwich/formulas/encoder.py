"""Encoder: which columns a formula makes, settled once and then applied to any rows."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.config import thread_count
from fastsandwich.data import tables
from fastsandwich.data.expansion import Expansion, Piece, expand
from fastsandwich.data.labels import Labels, require_one_type
from fastsandwich.data.tables import Table
from fastsandwich.data.text import refuse_spoilt_numbers
from fastsandwich.errors import InputError
from fastsandwich.formulas.evaluation import Evaluator
from fastsandwich.formulas.parsing import Factor, Formula, structure
from fastsandwich.formulas.values import Categories, Numbers, Value

MOST_COLUMNS = 2000  # that categories may make; a pass costs their square


def too_many(name: str, count: int, what: str) -> InputError:
    return InputError(
        f"{name} has {count:,} {what}, too many for a coefficient each; if it names groups, absorb "
        "it after a bar ('y ~ x | group') or cluster by it"
    )


@dataclass
class Levels:
    """The levels of a categorical factor in the rows in use. They add up across batches."""

    name: str
    found: dict[Any, None]  # a set that keeps its order
    rows: int
    order: list[Any] | None
    inferred: bool
    contrasts: Any
    fixed: bool

    @classmethod
    def of(cls, name: str, value: Categories, keep: Array | None) -> "Levels":
        labels = value.labels
        levels, rows = labels.levels, len(labels)
        if keep is not None:
            levels, rows = levels[_occurring(labels, keep)], int(np.count_nonzero(keep))
        found = dict.fromkeys(as_keys(levels[: MOST_COLUMNS + 1]))
        self = cls(name, found, rows, value.order, value.inferred, value.contrasts, value.fixed)
        self._limit(levels)
        return self

    def __add__(self, other: "Levels") -> "Levels":
        if not self.inferred:
            require_one_type(next(iter(own.found)) for own in (self, other) if own.found)
        found, order = self.found | other.found, tables.common_order([self.order, other.order])
        self._limit(list(found))
        return replace(self, found=found, rows=self.rows + other.rows, order=order)

    def _limit(self, levels: list[Any] | Array) -> None:
        if len(levels) > MOST_COLUMNS:
            if self.inferred:
                refuse_spoilt_numbers(self.name, levels, codes=False)
            raise too_many(self.name, len(levels), "levels or more")

    def arranged(self) -> list[Any]:
        """In the declared order, or sorted."""
        found = list(self.found)
        if self.inferred:
            refuse_spoilt_numbers(self.name, found)
            if len(found) > max(20, 0.9 * self.rows):
                raise too_many(self.name, len(found), f"levels in {self.rows:,} rows")
        if self.order is not None and self.fixed:
            return self.order
        declared = [level for level in self.order or () if level in self.found]
        if len(declared) == len(found):
            return declared
        try:
            return sorted(found)
        except TypeError:  # of mixed types
            return sorted(found, key=str)


def _occurring(labels: Labels, keep: Array) -> Array:
    """A mask of the levels in the rows kept. The first rows usually have them all."""
    for rows in (slice(1 << 15), slice(None)):
        if (found := np.bincount(labels.codes[rows][keep[rows]], minlength=labels.count) > 0).all():
            break
    return found


def as_keys(levels: Array) -> list[Any]:
    """Python values, which compare equal whichever library they came from."""
    if levels.dtype.kind not in "mM":
        return list(levels.tolist())
    coarse = levels.astype(f"{levels.dtype.kind}8[us]")  # as fine as Python's times go
    return [
        time.item() if time == exact else exact for time, exact in zip(coarse, levels, strict=True)
    ]


def positions(name: str, labels: Labels, levels: list[Any], keep: Array | None) -> Array:
    """Where each of the labels' levels stands in `levels`; -1 if only dropped rows have it."""
    index = {level: j for j, level in enumerate(levels)}
    keys = as_keys(labels.levels)
    found = np.array([index.get(key, -1) for key in keys], dtype=np.int32)
    if (found < 0).any():
        unseen = np.append(found < 0, False)[labels.codes]
        if (unseen := unseen if keep is None else unseen & keep).any():
            known = ", ".join(map(repr, levels[:10])) + " ..." * (len(levels) > 10)
            level = keys[labels.codes[unseen.argmax()]]
            raise InputError(f"{name} has the unseen level {level!r}; the fit's levels are {known}")
    return found


def _contrast(name: str, levels: list[Any], contrasts: Any, reduced: bool) -> dict[str, Any]:
    """Each column's name, with the level that it indicates or its value at every level."""
    if contrasts is None or not levels:
        prefix = "T." * reduced
        return {f"{name}[{prefix}{level}]": j for j, level in enumerate(levels) if j or not reduced}
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    try:
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
        matrix = contrasts.get_coding_matrix(levels, reduced_rank=reduced)
        pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot apply the contrasts of {name}: {error}") from error
    return {pattern.format(name=name, field=key): v.to_numpy(float) for key, v in matrix.items()}


class Encoder:
    """It holds levels, contrasts and the transforms' state, but no rows."""

    def __init__(
        self,
        formula: Formula,
        evaluator: Evaluator,
        found: Mapping[Factor, Numbers | Levels],
    ) -> None:
        self.formula, self.evaluator = formula, evaluator
        self.levels = {f: v.arranged() for f, v in found.items() if isinstance(v, Levels)}
        spanning = [f for f, v in found.items() if isinstance(v, Levels) or v.redundant]
        self.products = structure(formula.terms, frozenset(spanning), formula.intercept)
        self.codings: dict[tuple[Factor, bool], dict[str, int | Floats | None]] = {}
        for factor, reduced in {part for product in self.products for part in product}:
            if isinstance(value := found[factor], Levels):
                coding = _contrast(factor.text, self.levels[factor], value.contrasts, reduced)
            else:
                coding = {
                    key: None for key in value.columns if not reduced or key != value.redundant
                }
            self.codings[factor, reduced] = coding
        self._check_size()
        self.names = [":".join(names) for names in self._cross(self.codings)]
        if len(set(self.names)) < len(self.names):
            name = next(name for name in self.names if self.names.count(name) > 1)
            raise InputError(f"the formula makes more than one column named {name!r}")

    def _check_size(self) -> None:
        widths = {
            product: math.prod(len(self.codings[part]) for part in product)
            for product in self.products
            if any(factor in self.levels for factor, _ in product)
        }
        if sum(widths.values()) > MOST_COLUMNS:
            widest = max(widths, key=widths.__getitem__)
            raise too_many(":".join(f.text for f, _ in widest), widths[widest], "columns")

    def _cross(self, parts: Mapping[tuple[Factor, bool], Any]) -> list[tuple[Any, ...]]:
        """For each column of the design, an item of each of its parts. The first varies fastest."""
        return [
            items[::-1]
            for product in self.products
            for items in itertools.product(*(parts[part] for part in reversed(product)))
        ]

    def evaluate(self, table: Table, threads: int) -> dict[Factor, Value]:
        """The factors on other rows than those that settled the columns."""
        values = self.evaluator.values(self.formula.factors, table, threads, self.levels)
        for factor, value in values.items():
            if isinstance(value, Categories) and factor not in self.levels:
                numbers = tables.numbers(factor.text, value.labels)
                values[factor] = Numbers({factor.text: Piece([numbers])})
        return values

    def design(
        self, values: Mapping[Factor, Value], keep: Array | None = None
    ) -> Expansion | list[Array]:
        pieces: dict[tuple[Factor, bool], list[Piece]] = {}
        for (factor, reduced), coding in self.codings.items():
            value = values[factor]
            if isinstance(value, Numbers):
                pieces[factor, reduced] = [value.columns[name] for name in coding]
                continue
            # The codes stay as they are; the contrasts are put in their order.
            where = positions(factor.text, value.labels, self.levels[factor], keep)
            code, codes = {j: c for c, j in enumerate(where.tolist())}, [value.labels.codes]
            pieces[factor, reduced] = [
                Piece(codes, contrast=column[where])
                if isinstance(column, np.ndarray)
                else Piece(codes, level=code.get(column, -1))
                for column in coding.values()
            ]
        return expand(self._cross(pieces))

    def reference_levels(self, values: Mapping[Factor, Value]) -> list[tuple[Array, list[str]]]:
        """See `Frame.reference_levels`."""
        found = []
        owners = self._cross({part: [part] * len(coding) for part, coding in self.codings.items()})
        for (factor, reduced), coding in self.codings.items():
            if not reduced or not isinstance(value := values[factor], Categories):
                continue
            base = np.ones(len(self.levels[factor]), bool)
            for column in coding.values():
                base[np.flatnonzero(column) if isinstance(column, np.ndarray) else column] = False
            if not base.any():  # as with sum contrasts
                continue
            keys = set(itertools.compress(self.levels[factor], base))
            rows = np.array([key in keys for key in as_keys(value.labels.levels)] + [False])
            others = {frozenset(p) - {(factor, True)} for p in owners if (factor, True) in p}
            named = zip(["Intercept", *self.names], [(), *owners], strict=True)
            names = [name for name, p in named if frozenset(p) - {(factor, True)} in others]
            found.append((rows[value.labels.codes], names))
        return found

    def __call__(self, new: Any, offset: Any) -> tuple[Expansion | list[Array], int, Any]:
        """Read the arguments of `predict`. An offset that the fit took by name is found again."""
        if not tables.is_table(new):
            raise InputError(
                f"a fit by formula predicts from a table with its columns; got {type(new).__name__}"
            )
        table, own = Table(new), self.formula.offset
        if isinstance(offset, str):
            offset = tables.numbers(offset, table.column(offset))
        elif offset is None and own and (own.is_code or own.text in table):
            offset = self.evaluator.vector(own, table)
        return self.design(self.evaluate(table, thread_count())), table.length, offset
