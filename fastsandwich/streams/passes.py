"""One pass of a model over a stream: the kernel's sweep on each batch, added up."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.scores import Order
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.tables import Table
from fastsandwich.errors import InputError
from fastsandwich.families import Family
from fastsandwich.formulas.frame import FormulaFrame
from fastsandwich.formulas.values import Numbers
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family as Kernel
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.streams.cells import CellSums, Keys, cross, unite
from fastsandwich.streams.plan import Plan

_STATE = ("params", "centre", "mix", "directions", "mixed", "free", "separated")


@dataclass(frozen=True)
class Sums:
    additive: Floats
    maxima: Floats
    fingerprint: int
    checksum: int  # of the numbers read, whatever their order
    dropped: int  # rows, for missing values
    cells: CellSums | None

    def __add__(self, other: "Sums") -> "Sums":
        a, b = self.cells, other.cells
        return Sums(
            self.additive + other.additive,
            np.maximum(self.maxima, other.maxima),
            (self.fingerprint + other.fingerprint) % 2**64,
            (self.checksum + other.checksum) % 2**64,
            self.dropped + other.dropped,
            a + b if a and b else a or b,
        )

    def fill(self, sweep: Sweep, want: int) -> Sweep:
        """Leave the sweep as if it had made the pass. What was not wanted stays as it was."""
        hessian = sweep.hessian.copy()
        sweep.additive_sums[:], sweep.fingerprint = self.additive, self.fingerprint
        if not want & (Want.HESSIAN | Want.GRAM):
            sweep.hessian[:] = hessian
        sweep.maxima[:] = self.maxima if want & Want.SPREAD else np.fmax(sweep.maxima, self.maxima)
        return sweep


@dataclass(frozen=True)
class Pass:
    """The job. It holds the model's state but no compiled object, so it can travel."""

    plan: Plan
    spec: Family
    at_limit: bool
    state: dict[str, Array]
    typical: float
    want: int
    order: Order  # without groupings
    checked: bool = False  # make a checksum
    labels: tuple[str, ...] = ()  # the columns to make cells of
    units: tuple[Keys, Array] | None = None  # every cell, and the unit whose tag it gets

    @classmethod
    def of(
        cls, plan: Plan, spec: Family, at_limit: bool, model: Model, want: int, order: Order
    ) -> Self:
        state = {name: model.array(name).copy() for name in _STATE}
        return cls(plan, spec, at_limit, state, model.typical, want, replace(order, groupings=()))

    def __call__(self, table: Table, origin: int, threads: int) -> Sums:
        # Such a pass notices any NaN by itself, which spares complete data a search for them.
        if self.plan.dropping and not self.plan.incomplete and self.want & Want.SPREAD:
            with suppress(InputError):
                return self._sweep(replace(self.plan, dropping=False), table, origin, threads)
        return self._sweep(self.plan, table, origin, threads)

    def _sweep(self, plan: Plan, table: Table, origin: int, threads: int) -> Sums:
        frame, rows, coded = plan.rows(table, threads)
        rows.origin, inputs = origin, frame.inputs
        model = Model(rows, kernel(self.spec, self.at_limit), frame.intercept)
        model.typical, model.separations = self.typical, len(self.state["directions"])
        for name, values in self.state.items():
            model.array(name)[...] = values
        sweep = self.order.place(Sweep(model, threads))
        dropped = 0 if inputs.keep is None else table.length - int(np.count_nonzero(inputs.keep))
        keys = None
        if self.labels and dropped < table.length:
            labels = [coded.get(c) or inputs.labels(f"column {c!r}", c) for c in self.labels]
            codes, keys = cross(labels)
            if self.units:
                codes, keys = self._tags(keys, *self.units)[codes], None
            sweep.order_groups([(codes, len(keys[0]) if keys else 1)])
        sweep(self.want)
        if sweep.totals["invalid"] or not sweep.maxima.max() <= 1e140:
            diagnose(model, inputs, frame.columns, self.spec.y_rule, frame.formula.response.text)
        cells, checksum = None, _checksum(frame, rows) if self.checked else 0
        if keys and (used := sweep.group_sums(0)[:, -1] > 0).any():
            cells = CellSums(((tuple(key[used] for key in keys), sweep.group_sums(0)[used]),))
        return Sums(
            sweep.additive_sums.copy(),
            sweep.maxima.copy(),
            sweep.fingerprint,
            checksum,
            dropped,
            cells,
        )

    @staticmethod
    def _tags(own: Keys, every: Keys, units: Array) -> Array:
        (known, asked), united = unite([every, own])
        table = np.zeros(len(united[0]), np.int32)
        table[known] = units
        return table[asked]


def _checksum(frame: FormulaFrame, rows: Rows) -> int:
    numbers = (value for value in frame.values.values() if isinstance(value, Numbers))
    arrays = [
        chunk for value in numbers for piece in value.columns.values() for chunk in piece.chunks
    ]
    arrays += [values for name, values in rows.vectors.items() if name != "keep"]
    # As floats, since integers turn into them in a batch that has a null or is not aligned.
    return sum(int(np.asarray(a, float).view(np.uint64).sum()) for a in arrays) % 2**64


def kernel(spec: Family, at_limit: bool) -> Kernel:
    return spec.limit() if at_limit and spec.limit else spec.kernel()
