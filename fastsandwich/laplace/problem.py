"""A random-intercept problem, set up from the fit without random intercepts."""

import copy
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastsandwich import engine, families
from fastsandwich._types import Array, Floats
from fastsandwich.arguments import choose
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.scores import Order
from fastsandwich.errors import EstimabilityWarning, InputError
from fastsandwich.frame import read_frame
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.laplace.groups import Groups, Point
from fastsandwich.laplace.solver import maximise
from fastsandwich.regression import describe

SD = "sd"  # the last parameter's name


class Problem:
    """The fixed-effects fit checks the data, and settles rank, separation and the working basis.

    It is also the mixed model's maximum at sd = 0, where it supplies the likelihood's constant.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any,
        family: str,
        *,
        intercept: bool,
        trials: Any,
        offset: Any,
        missing: str | None,
        threads: int | None,
        estimator: Estimator | None = None,
    ) -> None:
        self.family = families.resolve(choose("family", family, ("binomial", "poisson")), None)
        poisson = self.family.name == "poisson"
        self.family.check_trials(trials)
        frame = read_frame(X, y, intercept, missing, threads)
        if frame.absorb is not None:
            raise InputError("a mixed model's formula has no bar; name the groups with groups=")
        inputs = frame.inputs
        self.labels = inputs.labels("groups", groups).sorted()
        if estimator is not None and inputs.dropping:
            estimator.bind(inputs)  # a missing cluster label drops its row too
        rows = frame.rows(trials=trials, offset=offset)
        columns, names = frame.columns, frame.names
        model = Model(rows, self.family.kernel(), frame.intercept)
        self.fixed = fixed = engine.maximise(model, inputs, Order(), columns, self.family.y_rule)

        self.codes = self.labels.codes
        if fixed.totals["rows"] < inputs.length:
            self.codes = np.where(fixed.observe()[0], self.codes, np.int32(-1))
        self.groups = Groups(model, self.codes, poisson, inputs.threads)
        if self.groups.count < 2:
            raise InputError("a random intercept needs at least two groups, but there is only one")
        self.estimate = describe(self.family, fixed, names, "observed")
        self.estimate.reader = frame.reader
        self.names = [*names, SD if SD not in names else f"{SD}(group)"]
        self._origin = self._unmixed(model.array("params"))

    def _unmixed(self, centred: Floats) -> Floats:
        mix = self.fixed.model.array("mix")
        return np.asarray(np.linalg.solve(mix.T, centred)[self.fixed.free], float)

    def working(self, coef: Floats, sd: float) -> Floats:
        """The user's parameters in the working basis."""
        model = self.fixed.model
        centred = np.array(coef) if model.intercept else np.append(0.0, coef)
        centred[0] += model.array("centre")[1:] @ centred[1:]
        return np.append(self._unmixed(centred), sd)

    def change(self, point: Point) -> Floats:
        """From the fixed-effects fit to a point's coefficients, in the working basis."""
        return point.params[:-1] - self._origin

    def params(self, point: Point, fixed: Floats | None = None) -> Floats:
        """A point's parameters as the user's: NaN where no estimate exists, unless `fixed` has
        finite values for the fixed-effects fit."""
        fixed = self.estimate.params if fixed is None else fixed
        return np.append(fixed + self.estimate.transform @ self.change(point), point.params[-1])

    @cached_property
    def transform(self) -> Floats:
        """From a change in the working parameters to a change in the user's."""
        rows, columns = self.estimate.transform.shape
        transform = np.zeros((rows + 1, columns + 1))
        transform[:-1, :-1], transform[-1, -1] = self.estimate.transform, 1
        return transform

    @cached_property
    def boundary(self) -> Point:
        """The maximum at sd = 0, which every method shares."""
        return self.groups.evaluate(np.append(self._origin, 0.0), 0)

    def loglik(self, point: Point) -> float:
        """A point's log-likelihood with every constant."""
        return self.estimate.loglik + (point.loglik - self.boundary.loglik)

    def resampled(self, copies: Floats) -> "Problem":
        """The problem with so many copies of each group, each with an intercept of its own."""
        model, threads = self.fixed.model, self.fixed.threads
        counts = np.zeros(self.labels.count + 1, np.int64)  # the last is for unused rows
        counts[self.groups.present] = copies
        repeats = counts[self.codes]
        rows = np.repeat(np.arange(len(repeats), dtype=np.int64), repeats)
        which = np.arange(len(rows)) - (repeats.cumsum() - repeats)[rows]
        codes = ((counts.cumsum() - counts)[self.codes[rows]] + which).astype(np.int32)
        other, drawn = copy.copy(self), Model(model.rows.take(rows), model.family, model.intercept)
        for name in ("boundary", "transform"):
            vars(other).pop(name, None)
        other.fixed = fixed = engine.maximise(drawn, self.fixed.inputs, Order(), [])
        if fixed.totals["rows"] < len(rows):
            codes[~fixed.observe()[0]] = -1
        with warnings.catch_warnings(action="ignore", category=EstimabilityWarning):
            other.estimate = engine.describe(fixed, "", self.estimate.names, 0)
        other.groups = Groups(drawn, codes, self.groups.poisson, threads, rows)
        other._origin = other._unmixed(drawn.array("params"))
        return other

    def refit(self, point: Point, order: int, copies: Floats) -> tuple[Floats, Array]:
        """`Scores.refit` for the fit at `point`."""
        other = self.resampled(copies)
        found = other.params(other.maximise(order), other.estimate.solution)
        change, lost = self.estimate.change_to(replace(other.estimate, solution=found[:-1]))
        change -= self.change(point)
        if point is self.boundary:  # the standard deviation is not among the scores
            return change, lost
        return np.append(change, found[-1] - point.params[-1]), np.append(lost, False)

    def maximise(self, order: int) -> Point:
        """The maximum of the exact likelihood, or of the series of this order."""
        if not self.groups.poisson and self.groups.unanimous():
            raise InputError(
                "every group has only successes or only failures, so the standard deviation is "
                "infinite or, with one trial a group, not identified; use fs.fit with "
                "vcov=fs.Cluster(groups)"
            )
        return maximise(self.groups, self.boundary, order)
