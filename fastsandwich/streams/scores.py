"""StreamScores: what the covariance estimators need, from passes over a stream.

An estimator with labels is bound to the table of cells, not to the rows, so it runs unchanged.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.cluster import Cluster
from fastsandwich.covariance.independent import HC, ModelBased, OuterProduct
from fastsandwich.covariance.panel import DriscollKraay
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.covariance.sums import FINAL, GroupSums, cross_products
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError, NeedsMemoryError
from fastsandwich.families import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.streams.cells import Keys, cross
from fastsandwich.streams.passes import Pass, Sums
from fastsandwich.streams.plan import Plan
from fastsandwich.streams.source import CHANGED, Extent, Source


def with_columns(estimator: Estimator, source: Source) -> tuple[Estimator, tuple[str, ...]]:
    """The estimator with a column's name for each vector of labels, and those names."""
    if isinstance(estimator, HC | ModelBased | OuterProduct):
        return estimator, ()
    if isinstance(estimator, DriscollKraay):
        time = source.name_of("time", estimator.time)
        return replace(estimator, time=time), (time,)
    if isinstance(estimator, Cluster) and estimator.kind in ("CR0", "CR1"):
        names = [source.name_of("a cluster label", labels) for labels in estimator.labels]
        return Cluster(*names, kind=estimator.kind), tuple(dict.fromkeys(names))
    name = estimator.kind if isinstance(estimator, Cluster) else type(estimator).__name__
    raise NeedsMemoryError(
        f"{name} needs the data in memory; files, batches and Dask allow 'model', 'OPG', every HC "
        "type, Cluster with CR0 or CR1, and DriscollKraay"
    )


@dataclass
class Stream:
    source: Source
    plan: Plan
    spec: Family
    at_limit: bool = False  # the family's limiting kernel has taken over
    checksum: int | None = None  # of the first pass

    def sums(
        self,
        model: Model,
        want: int,
        order: Order,
        title: str,
        labels: tuple[str, ...] = (),
        units: tuple[Keys, Array] | None = None,
        extent: Extent = "all",
    ) -> Sums:
        job = Pass.of(self.plan, self.spec, self.at_limit, model, want, order)
        columns = list(dict.fromkeys([*self.plan.columns, *labels]))
        job = replace(job, checked=not self.source.guarded, labels=labels, units=units)
        sums: Sums = self.source.run(job, columns, title, extent)
        if extent == "all":
            if self.checksum not in (None, sums.checksum):
                raise InputError(CHANGED)
            self.checksum = sums.checksum
        return sums


class StreamScores(Scores):
    """`model` holds the fitted state over no rows."""

    def __init__(
        self, stream: Stream, model: Model, last: Sweep, order: Order, sums: Sums, labels: Any
    ) -> None:
        """`sums` are those of the last pass, with cells by the columns `labels`."""
        length = stream.source.length or 0
        super().__init__(model, Inputs(length, stream.source.threads), last, order)
        self.stream = stream
        self._labels: tuple[str, ...] = labels
        self._table = sums.cells.merged() if sums.cells else None

    def verify(self, order: Order | None = None) -> None:
        """Each pass checks for itself."""

    def permit(self, purpose: str) -> None:
        if purpose != "with_vcov":
            raise NeedsMemoryError(
                f"{purpose} needs the rows in memory, but this fit read them a batch at a time"
            )

    def _pass(self, want: int, order: Order, *cells: Any) -> Sums:
        want |= Want.FINGERPRINT
        sums = self.stream.sums(self.model, want, order, "covariance", *cells)
        if sums.fingerprint != self.fingerprint:
            raise InputError(CHANGED)
        return sums

    def bind(self, estimator: Estimator) -> Estimator:
        estimator, labels = with_columns(estimator, self.stream.source)
        if not labels:
            return estimator
        if self._table is None or labels != self._labels:
            cells = self._pass(FINAL, Order(), labels).cells
            assert cells is not None
            self._labels, self._table = labels, cells.merged()
        keys, table = self._table
        lookup = dict(zip(labels, keys, strict=True)).__getitem__
        return estimator.bind(Inputs(len(table), self.threads, lookup=lookup))

    def release(self) -> None:
        super().release()
        self._table = None

    def sweep(self, want: int, order: Order | None = None) -> Sweep:
        order, cells = order or Order(), []
        if order.groupings:  # for tags; sums by group come from the cells
            assert self._table is not None and not want & FINAL
            cells = [self._labels, (self._table[0], order.groupings[0].codes)]
        return self._pass(want, order, *cells).fill(Sweep(self.model, 1), want)

    def _sum_cells(self, codes: Array, groups: int) -> GroupSums:
        from scipy.sparse import csc_array

        assert self._table is not None
        count = len(codes)
        adder = csc_array((np.ones(count), codes, np.arange(count + 1)), shape=(groups, count))
        table = adder @ self._table[1]
        sums, sizes = table[:, :-1], table[:, -1]
        return GroupSums(
            sums, sizes, int(np.count_nonzero(sizes)), cross_products(sums, self.threads)
        )

    def group_sums(self, *groupings: Labels) -> list[GroupSums]:
        for labels in groupings:
            if labels not in self._groups:
                self._groups[labels] = self._sum_cells(labels.codes, len(labels.levels))
        return [self._groups[labels] for labels in groupings]

    def cluster_outers(self, *clusterings: tuple[Labels, ...]) -> list[tuple[Floats, int]]:
        found = []
        for ways in clusterings:
            codes, keys = cross(ways)
            groups = self._sum_cells(codes, len(keys[0])) if ways[1:] else self.group_sums(*ways)[0]
            found.append((groups.outer, groups.count))
        return found
