"""The scores of a fit with absorbed effects, which count as parameters and have leverage."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.factors import Sample
from fastsandwich.absorb.solver import PASS, Absorption
from fastsandwich.covariance.identification import alone_by_tags, lone_directions
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.labels import Labels
from fastsandwich.engine import fail
from fastsandwich.errors import InputError
from fastsandwich.kernels.absorb import levels
from fastsandwich.kernels.families import glm
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Status
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.fitting.sweep import Sweep, Want


class AbsorbedScores(Scores):
    def __init__(self, *arguments: Any, absorption: Absorption) -> None:
        super().__init__(*arguments)
        self.absorption, self.sample = absorption, absorption.sample
        self.k += 1 + sum(count - 1 for count in self.sample.counts)

    def nested(self, clusters: Labels) -> list[bool]:
        """For each factor, whether every level lies within one cluster."""
        return [
            levels.nested(factor.codes, factor.count, clusters.codes, self.sample.used)
            for factor in self.sample.factors
        ]

    def parameters_across(self, clusterings: Sequence[Labels]) -> int:
        inside = np.any([self.nested(clusters) for clusters in clusterings], axis=0)
        return self.k - int(np.dot(inside, np.subtract(self.sample.counts, 1)))

    def require_one_factor(self, purpose: str) -> None:
        if len(self.sample.factors) > 1:
            raise InputError(
                f"{purpose} needs the effects' leverage, which is exact only for one absorbed "
                "factor; enter the smaller factors as dummies, or use HC1 or CR1"
            )

    @cached_property
    def under_expected_weights(self) -> Model:
        """The model with its effects projected out under the weights that define leverage."""
        if self.model.family.canonical:
            return self.model
        other = Absorption(self.absorption.plain, self.sample, self.threads)
        other.table[:] = self.absorption.table
        for name in ("params", "centre", "variance", "mix", "mixed", "free"):
            other.model.array(name)[:] = self.model.array(name)
        other.model.array("mixed")[:] = False
        other.use_expected_weights()
        other.model.array("mixed")[:] = self.model.array("mixed")
        return other.model

    @cached_property
    def leverage_root(self) -> Floats:
        """This also hands the whole leverage, the level's share included, to the kernels."""
        self.require_one_factor("Each of HC2 to HC5")
        model = self.under_expected_weights
        information = Sweep(model, self.threads)(PASS | Want.EXPECTED).hessian
        root = self.root_of(self.over_free(information))
        used, hat, weight, f = observe(model, ["leverage", "expected", "f"], self.threads, root)
        weight, level = weight[used, 0], self.sample.factors[0].codes[used]
        hat[used] += weight / np.bincount(level, weight * f[used])[level]
        self.absorption.effects.set_leverage(hat)
        return root


def _spans_twice(scores: AbsorbedScores, design: Model, units: Labels | None, free: Any) -> bool:
    """Whether a few rows from each of two halves of the units already identify every column."""
    rows = design.rows
    count = min(rows.length, 4093 + 20 * design.k)
    picked = np.arange(count, dtype=np.int64) * (rows.length - 1) // max(count - 1, 1)
    half = (np.arange(len(picked)) if units is None else units.codes[picked]) % 2 == 0
    for chosen in (picked[half], picked[~half]):
        gram = Sweep(design.over(rows.take(chosen)), 1)(Want.GRAM).hessian[np.ix_(free, free)]
        scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        if not np.linalg.eigvalsh(gram / scale / scale[:, None]).min() > 1e-9:
            return False
    return True


def _suspects(scores: AbsorbedScores, units: Labels | None, meat: Floats) -> list[Array]:
    """Masks of the units that hold much of the information where the meat is far too small."""
    root = np.linalg.inv(np.linalg.cholesky(scores.information)).T
    values, vectors = np.linalg.eigh(root.T @ meat @ root)
    small = values < 0.25 * scores.totals["squares"] / scores.absorption.sweep.hessian[0, 0]
    # With few rows the rest of the meat can hide a lone direction, and looking costs little.
    few = scores.totals["rows"] <= 300
    small |= few
    if not small.any():
        return []
    _, eta, weight, f = scores.observe("eta", "expected", "f")
    steps = (root @ vectors[:, small][:, : None if few else 4]).T
    squares = sum((scores.moved(step).observe("eta")[1] - eta)[:, 0] ** 2 for step in steps)
    codes = np.arange(len(f)) if units is None else np.maximum(units.codes, 0)
    copies = f == 1 if units is None else f  # a repeated row is never alone
    shares = np.bincount(codes, squares * weight[:, 0] * copies)
    return [codes == unit for unit in np.flatnonzero(shares > (0.1 if few else 0.4))]


def _lost_without(scores: AbsorbedScores, unit: Array) -> Floats:
    """Columns: the working directions that the effects absorb in the rows outside one unit."""
    rows, free, family = scores.model.rows, scores.free, glm.Gaussian()
    vectors = {"y": np.zeros(rows.length, bool), "keep": scores.sample.used & ~unit}
    plain = Model(type(rows)(rows.design, vectors, rows.length), family, False)
    sample = Sample(plain.rows, family, scores.sample.factors)
    if not sample.counts[0]:
        return np.eye(len(scores.bread))
    rest = Absorption(plain, sample, scores.threads)
    rest.start(False, partial(fail, Status.BAD_INPUT))
    lost = rest.combinations[free & ~rest.free][:, free]
    return np.linalg.solve(scores.model.array("mix")[np.ix_(free, free)].T, lost.T).astype(float)


@lone_directions.register
def _(scores: AbsorbedScores, units: Labels | None, meat: Floats) -> Floats | None:
    """Taking out year effects spreads a lone treated firm over all firms, so look at X too."""
    found = [lone_directions.dispatch(Scores)(scores, units, meat)]
    design = Model(scores.absorption.plain.rows, Family(), True)
    for name in ("centre", "mix", "mixed"):
        design.array(name)[:] = scores.model.array(name)
    free = scores.free | (np.arange(design.k) == 0)
    if not _spans_twice(scores, design, units, free):
        order = Order(groupings=() if units is None else (units,))
        plain, first, second = (
            order.place(Sweep(design, scores.threads))(Want.HESSIAN | tag).hessian[
                np.ix_(free, free)
            ]
            for tag in (0, Want.TAG, Want.TAG_SQUARED)
        )
        if (lone := alone_by_tags(np.eye(len(plain)), plain, first, second)) is not None:
            found.append(lone[1:])
    # With one untreated firm, the lone column is the regressor less some of the year effects.
    found += [_lost_without(scores, unit) for unit in _suspects(scores, units, meat)]
    if not (directions := [columns for columns in found if columns is not None and columns.size]):
        return None
    lone = np.hstack(directions)
    return np.asarray(lone / np.sqrt(np.einsum("iq,ij,jq->q", lone, scores.information, lone)))
