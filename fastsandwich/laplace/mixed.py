"""`fit_mixed`: binomial and Poisson regression with a random intercept."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastsandwich import covariance, engine
from fastsandwich._types import Array, Floats
from fastsandwich.covariance import Estimator
from fastsandwich.errors import ApproximationWarning, ConvergenceError, InputError, warn
from fastsandwich.laplace.cluster import EXACT, series_order
from fastsandwich.laplace.diagnosis import at_estimates
from fastsandwich.laplace.groups import Point
from fastsandwich.laplace.problem import Problem
from fastsandwich.laplace.units import GroupInputs, GroupScores
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.result import Result, assemble
from fastsandwich.validity import positive_definite


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The predicted random intercepts, on the link scale.

    Attributes:
        groups: the labels of the groups with rows in use, in sorted or category order.
        mode: each intercept's most probable value, given its group's data.
        sd: its uncertainty, from the curvature there; the parameters are taken as known.
    """

    groups: Array
    mode: Floats
    sd: Floats


def _order(method: str | int) -> int:
    if not isinstance(method, str):
        return series_order('method, unless "exact" or "laplace",', method)
    if method.lower() not in ("exact", "laplace"):
        raise InputError(f'method must be "exact", "laplace" or a series order; got {method!r}')
    return EXACT if method.lower() == "exact" else 0


def _describe(problem: Problem, point: Point, order: int, bread: Floats) -> Estimate:
    fixed, groups, sd = problem.estimate, problem.groups, point.params[-1]
    how = {EXACT: "exact likelihood", 0: "Laplace approximation"}.get(order)
    title = f"{problem.family.name.capitalize()} regression with a random intercept"
    estimate = replace(
        fixed,
        title=f"{title}, {how or f'Laplace series of order {order}'}",
        names=problem.names,
        params=problem.params(point),
        solution=problem.params(point, fixed.solution),
        null=None if fixed.null is None else np.pad(fixed.null, ((0, 1), (0, 0))),
        transform=problem.transform[:, : len(bread)].copy(),
        bread=bread,
        loglik=problem.loglik(point),
        positive=np.arange(len(problem.names)) == len(fixed.names),
        notes=[f"Groups: {groups.count:,}.", *fixed.notes],
    )
    if fixed.kept is not None or sd == 0:
        kept = np.ones(len(fixed.names), bool) if fixed.kept is None else fixed.kept
        estimate.kept = np.append(kept, sd > 0)
    if sd == 0:
        estimate.transform[-1] = np.nan
        estimate.notes.append(
            "Boundary fit: the standard deviation is 0, so it has no error, and the coefficients "
            "are those without a random intercept."
        )
    effects = RandomEffects(
        problem.labels.levels[groups.present],
        groups.unpack(point.modes),
        sd / np.sqrt(1 + sd * sd * groups.unpack(point.variances)),
    )
    estimate.extras = {"random_effects": effects, "boundary": bool(sd == 0), "validity": None}
    if order != EXACT:
        estimate.extras["validity"] = check = at_estimates(problem, point)
        estimate.notes.append(check.verdict)
        if not check.valid:
            warn(
                f"{check.verdict} A 95% interval covers as little as "
                f'{np.nanmin(check.coverage):.0%} of the time. Use method="exact".',
                ApproximationWarning,
            )
    return estimate


def fit_mixed(
    X: Any,
    y: Any,
    /,
    *,
    groups: Any,
    family: str,
    method: str | int = "exact",
    vcov: str | Estimator = "HC1",
    intercept: bool = True,
    trials: Any = None,
    offset: Any = None,
    missing: str | None = None,
    threads: int | None = None,
) -> Result:
    """Fit a logit or Poisson regression with a normal random intercept for each group.

    The last parameter is that intercept's standard deviation. The result also has
    `random_effects`, `boundary` (whether the standard deviation is 0) and, for an approximate
    method, `validity`.

    Args:
        X, y, intercept, trials, offset, missing, threads: as for `fit`.
        groups: each row's label, of any type and in any order.
        family: "binomial" or "poisson".
        method: "exact", "laplace", or the order of the series that corrects Laplace's
            approximation. An approximate fit checks itself, and warns if it is invalid.
        vcov: groups are the independent observations, so "HC1" is their sandwich times
            G/(G - 1). `Cluster(labels)` takes one label a row, constant within each group.
    """
    order, estimator = _order(method), covariance.resolve(vcov)
    problem = Problem(
        X,
        y,
        groups,
        family,
        intercept=intercept,
        trials=trials,
        offset=offset,
        missing=missing,
        threads=threads,
        estimator=estimator,
    )
    inputs = GroupInputs(problem)
    estimator = estimator.bind(inputs)
    point = problem.maximise(order)
    width = len(point.params) - (point is problem.boundary)
    information = point.information[:width, :width]
    if not positive_definite(information):
        raise ConvergenceError("the likelihood is flat at its maximum: the model is not identified")

    by_group = problem.groups.unpack(point.scores)[:, :width]
    kind = partial(GroupScores, problem.fixed, problem.change(point))
    scores = engine.given_scores(by_group, problem.names, inputs, estimator.order(), kind=kind)
    scores.information, scores.bread = information, np.linalg.inv(information).astype(float)
    scores.refit = partial(problem.refit, point, order)
    estimate = _describe(problem, point, order, scores.bread)
    return assemble(estimate, scores, estimator)
