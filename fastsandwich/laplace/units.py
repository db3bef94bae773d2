"""Groups as the observations that the covariance estimators see."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.base import Meat
from fastsandwich.covariance.identification import lone_directions
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels, encode
from fastsandwich.errors import InputError
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep
from fastsandwich.laplace.problem import Problem


class GroupInputs(Inputs):
    """Takes per-row arguments that are constant within groups, and gives one value a group."""

    def __init__(self, problem: Problem) -> None:
        self._rows, self._codes = problem.fixed.inputs, problem.codes
        self._present, self._levels = problem.groups.present, problem.labels.levels
        super().__init__(len(self._present), self._rows.threads)

    def _collapse(self, name: str, values: Array) -> Array:
        table = np.zeros(len(self._levels) + 1, values.dtype)  # the last takes the unused rows
        table[self._codes] = values
        if (differs := (table[self._codes] != values) & (self._codes >= 0)).any():
            group = self._levels[self._codes[differs.argmax()]]
            raise InputError(
                f"{name} varies within group {group}; groups are a mixed model's observations, "
                "so each must lie inside one cluster"
            )
        return table[self._present]

    def numbers(self, name: str, values: Any, *, check: bool = True) -> Array:
        return self._collapse(name, self._rows.numbers(name, values, check=check))

    def labels(self, name: str, values: Any) -> Labels:
        by_row = self._rows.labels(name, values)
        used = encode(name, self._collapse(name, by_row.codes))
        return Labels(used.codes, by_row.levels[used.levels], by_row.ordered and used.ordered)

    def by_row(self, units: Labels | None) -> Labels:
        """Each row's label, from its group's; None stands for the groups themselves."""
        if units is None:
            return Labels(self._codes, self._levels)
        table = np.full(len(self._levels) + 1, -1, np.int32)
        table[self._present] = units.codes
        return Labels(table[self._codes], units.levels)


class GroupScores(Scores):
    """One score a group.

    `fixed` is the fit without random intercepts, which knows the rows, and `change` leads from its
    working coefficients to the mixed model's.
    """

    inputs: GroupInputs
    unit = "group"

    def __init__(
        self, fixed: Scores, change: Floats, model: Model, inputs: Inputs, last: Sweep, order: Order
    ) -> None:
        super().__init__(model, inputs, last, order)
        self.fixed, self._change = fixed, change
        self.k = 1  # as in n - k, which makes the small-sample factor G/(G - 1)

    def verify(self, order: Order | None = None) -> None:
        self.fixed.verify()

    def by_row(self) -> Scores:
        """The regression at the mixed model's coefficients, with random intercepts of zero."""
        rows = copy(self.fixed)
        rows.model = model = rows.model.over(rows.model.rows)
        model.array("params")[:] += self._change @ model.array("mix")[rows.free]
        return rows

    def amend(self, meat: Meat) -> Meat:
        if meat.name == "model":
            return meat
        parameters = self.fixed.k + 1
        if self.n <= parameters:
            raise InputError(
                f"{meat.name} errors need more groups than parameters, but there are {self.n:.0f} "
                f'groups and {parameters} parameters; use vcov="model"'
            )
        formula = meat.formula.replace(" (n-1)/(n-k)", "").replace("n/(n-k)", "G/(G-1)")
        df = self.n - 1 if meat.df is None and (meat.refitted or not meat.direct) else meat.df
        return replace(meat, formula=formula, df=df)


@lone_directions.register
def _(scores: GroupScores, units: Labels | None, meat: Floats) -> Floats | None:
    """They depend on the design alone, and never involve the standard deviation."""
    k = scores.fixed.k
    found = lone_directions(scores.fixed, scores.inputs.by_row(units), meat[:k, :k])
    return None if found is None else np.pad(found, ((0, len(meat) - k), (0, 0)))
