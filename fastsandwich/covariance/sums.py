"""Sums: passes over a model's scores, which are made a tile at a time and never stored."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.cells import cell_outer, crossed, fits_table
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep, Want

# As plain integers, since arithmetic on enums would show in the time of a small fit.
FINAL, FINGERPRINT = int(Want.FINAL), int(Want.FINGERPRINT)
EXPECTED_HESSIAN = int(Want.HESSIAN | Want.EXPECTED)


@dataclass(frozen=True)
class Order:
    """The sums of scores that a pass is to make."""

    outer: bool = False
    groupings: Sequence[Labels] = ()
    root: Floats | None = None  # with `discount`, the rule for leverage in `outer`
    discount: Sequence[float] = (0, 0, 0, 0)

    def place(self, sweep: Sweep) -> Sweep:
        if self.outer:
            sweep.order_outer(self.root, self.discount)
        if self.groupings:
            sweep.order_groups([(labels.codes, labels.count) for labels in self.groupings])
        return sweep


@dataclass(frozen=True)
class GroupSums:
    """Scores summed by group. A group with no rows in use has a row of zeros."""

    sums: Floats
    sizes: Floats
    count: int  # of the groups with rows
    outer: Floats  # the sums' cross-products


def cross_products(matrix: Array, threads: int, weights: Array | None = None) -> Floats:
    """matrix' diag(weights) matrix, for weights that are not negative."""
    if matrix.size <= 4096 and weights is None and matrix.dtype == np.float64:
        return np.dot(matrix.T, matrix)  # type: ignore[no-any-return]
    rows = Rows(matrix, {} if weights is None else {"weights": weights}, len(matrix))
    return Sweep(Model(rows, Family(), False), threads)(Want.GRAM).hessian[1:, 1:].copy()


class Sums:
    """What most meats are made of: `outer`, `group_sums` and `cluster_outers`.

    They are over the free parameters, in the model's working basis.
    """

    def __init__(self, model: Model, inputs: Inputs, last: Sweep, order: Order) -> None:
        """`last` is a FINAL pass over the model with a fingerprint, which filled `order`."""
        self.model, self.inputs, self.threads = model, inputs, inputs.threads
        self.totals, self.fingerprint = last.totals, last.fingerprint
        self.free = model.array("free")
        self.n = self.totals["count"]
        self.k = int(np.count_nonzero(self.free))  # as in n - k
        self._outer: Floats | None = None
        self._groups: dict[Labels, GroupSums] = {}
        self._cells: dict[tuple[Labels, ...], tuple[Floats, int]] = {}
        self._keep(last, order)

    def sweep(self, want: int, order: Order | None = None) -> Sweep:
        """One pass over the rows. The sums below are all made here."""
        return (order or Order()).place(Sweep(self.model, self.threads))(want)

    def over_free(self, matrix: Floats) -> Floats:
        """A copy of a matrix over all the model's parameters, cut to the free ones."""
        if self.free.all():
            return matrix.copy()
        return matrix.compress(self.free, 0).compress(self.free, 1)

    def outer(self) -> Floats:
        """The sum of the scores' outer products."""
        if self._outer is None:
            self._outer = self.sweep(FINAL, Order(outer=True)).outer_products.copy()
        return self._outer

    def group_sums(self, *groupings: Labels) -> list[GroupSums]:
        """The sums for each grouping, from one pass. They are kept until `release`."""
        if missing := [labels for labels in groupings if labels not in self._groups]:
            order = Order(groupings=missing)
            self._keep(self.sweep(FINAL, order), order)
        return [self._groups[labels] for labels in groupings]

    def cluster_outers(self, *clusterings: tuple[Labels, ...]) -> list[tuple[Floats, int]]:
        """For each tuple of labels, the CR0 meat over the cells that they form, and their number.

        This is all that CR0 and CR1 need, in any number of ways. It is kept until `release`.
        """
        if missing := [ways for ways in clusterings if ways not in self._cells]:
            few = {ways: crossed(ways) for ways in missing if fits_table(ways)}
            for ways, groups in zip(few, self.group_sums(*few.values()), strict=True):
                self._cells[ways] = groups.outer, groups.count
            rows = int(self.totals["rows"])
            for ways in missing:
                if ways not in few:
                    self._cells[ways] = cell_outer(self.model, ways, self.threads, self.outer, rows)
        return [self._cells[ways] for ways in clusterings]

    def _keep(self, sweep: Sweep, order: Order) -> None:
        if order.outer:
            self._outer = sweep.outer_products.copy()
        for way, labels in enumerate(order.groupings):
            table = sweep.group_sums(way)
            sums, sizes = table[:, :-1], table[:, -1]
            count = int(np.count_nonzero(sizes))
            self._groups[labels] = GroupSums(sums, sizes, count, cross_products(sums, self.threads))

    def release(self) -> None:
        """Free the tables that one covariance needed."""
        self._groups, self._cells = {}, {}

    def moved(self, step: Floats) -> Self:
        """These rows at other parameters. Only `sweep`, `observe` and the sums follow them."""
        other = copy.copy(self)
        other.model = model = self.model.over(self.model.rows)
        other._outer = None
        other.release()
        change = np.zeros(model.size)
        change[self.free] = step
        blocks = change[: model.family.predictors * model.k].reshape(-1, model.k)
        blocks[:] = blocks @ model.array("mix")
        model.array("params")[:] += change
        return other
