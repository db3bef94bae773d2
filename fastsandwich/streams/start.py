"""Starting values from a sample held in memory, since each pass over a stream is dear."""

from dataclasses import dataclass

import numpy as np

from fastsandwich import engine
from fastsandwich._types import Array, Floats
from fastsandwich.data.tables import Table
from fastsandwich.families import Family
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family as Identity
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.streams.plan import Plan
from fastsandwich.streams.source import SAMPLED_PARTS

MOST_VALUES = 1 << 22  # in the sample's design
MOST_ROWS = 1 << 14  # from one batch


@dataclass(frozen=True)
class Sample:
    """The design, under the name "x", and the vectors of some rows of each batch."""

    pieces: tuple[dict[str, Array], ...]
    halvings: int = 0

    def _halved(self, halvings: int) -> tuple[dict[str, Array], ...]:
        if (step := 1 << halvings - self.halvings) == 1:
            return self.pieces
        return tuple({name: v[::step].copy() for name, v in p.items()} for p in self.pieces)

    def __add__(self, other: "Sample") -> "Sample":
        halvings = max(self.halvings, other.halvings)
        both = Sample(self._halved(halvings) + other._halved(halvings), halvings)
        if len(both.pieces) > 64:
            both = Sample((both.joined(),), halvings)
        if sum(piece["x"].size for piece in both.pieces) <= MOST_VALUES:
            return both
        return Sample(both._halved(halvings + 1), halvings + 1)

    def joined(self) -> dict[str, Array]:
        return {name: np.concatenate([p[name] for p in self.pieces]) for name in self.pieces[0]}


def draw(plan: Plan, table: Table, origin: int, threads: int) -> Sample:
    """The job that samples a batch."""
    rows = plan.rows(table, threads)[1]
    vectors = dict(rows.vectors)
    order = np.flatnonzero(vectors.pop("keep")) if "keep" in vectors else np.arange(rows.length)
    if len(order) > (most := min(MOST_VALUES // SAMPLED_PARTS // rows.k, MOST_ROWS)):
        # One from each stratum, so that the sample cannot fall into step with periodic data.
        strata = np.arange(most) + np.random.default_rng(origin).random(most)
        order = order[(strata * ((len(order) - 1) / most)).astype(np.int64)]
    chosen = type(rows)(rows.design, {}, rows.length, order)
    x = observe(Model(chosen, Identity(), False), ["x"], threads)[1]
    return Sample(({"x": x, **{name: values[order] for name, values in vectors.items()}},))


@dataclass(frozen=True)
class Start:
    centre: Floats | float = 0.0
    typical: float = 1.0
    params: Floats | None = None  # None if the sample has no estimate
    mean_square: float = 0.0  # of the sample's scores
    rows: int = 0


def fit_sample(spec: Family, intercept: bool, threads: int, sample: Sample | None) -> Start:
    if sample is None or not len((vectors := sample.joined())["x"]):
        return Start()
    x = vectors.pop("x")
    model = Model(Rows(x[:, 1:], vectors, len(x)), spec.kernel(), intercept)
    newton = Newton(model, threads)
    status = newton()
    if status == Status.BAD_INPUT:  # the first pass will name the value
        return Start()
    centre, totals = model.array("centre").copy(), newton.sweep.totals
    if status != Status.CONVERGED or model.array("separated").any():
        return Start(centre, model.typical)
    if spec.limit and spec.at_limit(ancillary := engine.ancillary(model), model.typical):
        ancillary[:] = 0  # the limit is a stationary point for any data
    params = model.array("params").copy()
    return Start(centre, model.typical, params, totals["squares"] / totals["count"], len(x))
