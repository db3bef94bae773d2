"""Any other fit: its scores and Hessian are computed in Python, and only the meat is compiled."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastsandwich import derivatives, engine
from fastsandwich._types import Floats
from fastsandwich.adapters.origin import Origin, root_of_inverse
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.sums import cross_products
from fastsandwich.custom.equations import Equations
from fastsandwich.custom.solver import Solver
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.result import Result, assemble

WRONG_HESSIAN = (
    "The model's Hessian is not the derivative of its summed scores, so that derivative was "
    "found numerically."
)


@dataclass(frozen=True)
class Likelihood:
    """Functions of the parameters. `rows` are the scores of one copy of each row."""

    rows: Callable[[Floats], Floats]
    hessian: Callable[[Floats], Floats] | None
    loglik: Callable[[Floats], float] = lambda _: math.nan
    dispersion: Callable[[Floats], float] = lambda _: 1.0
    frequencies: Floats | None = None
    weight: float | None = None  # the sum that the library divides its gradient by

    def total(self, rows: Floats) -> Floats:
        copies = np.ones(len(rows)) if self.frequencies is None else self.frequencies
        return copies @ rows

    def slopes(self, theta: Floats, steps: Floats) -> Floats:
        """Minus the derivative of the summed scores along each column of `steps`."""
        return -derivatives.summed_jacobian(
            lambda d: self.rows(theta + steps @ d), np.zeros(steps.shape[1]), self.frequencies
        )

    def refit(self, theta: Floats, names: list[str], frequencies: Floats) -> Floats:
        """How far the estimates move when the rows have these frequencies."""
        used = frequencies > 0
        solver = Solver(
            Equations(self.rows, None, None, frequencies[used], used, len(used)), theta, names
        )
        solver.solve()
        return np.asarray(solver.estimate - theta)


def _information(
    model: Likelihood, theta: Floats, rows: Floats, threads: int, trusted: bool | None
) -> tuple[Floats, bool]:
    """Minus the Hessian, and whether it is the model's own. That is tested unless `trusted` says.

    Some of statsmodels' are averages, or leave out blocks.
    """
    k = len(theta)
    if model.hessian is not None and trusted is not False:
        given = -np.asarray(model.hessian(theta.copy()), float).reshape(k, k)
        given = (given + given.T) / 2
        if trusted:
            return given, True
        if np.isfinite(given).all() and (root := root_of_inverse(given)).shape == (k, k):
            size = math.sqrt(np.square(rows @ root).sum() / k) or 1.0  # of a standard error
            line = 1e-3 * size * root @ np.sqrt(np.arange(1, k + 1) / k)
            drop = model.total(model.rows(theta - line) - model.rows(theta + line)) / 2
            if np.abs((drop - given @ line) @ root).max() < 1e-7 * size:
                return given, True
    outer = cross_products(rows, threads)
    if (steps := root_of_inverse(outer / len(rows))).shape != (k, k):
        steps = np.diag(np.where(theta == 0, 1, np.abs(theta)))
    found = model.slopes(theta, steps) @ np.linalg.inv(steps)
    return (found + found.T) / 2, False


def polish_equations(
    origin: Origin, model: Likelihood, names: list[str], inputs: Inputs, estimator: Estimator
) -> Result:
    """Judge the library's estimates, then take Newton steps for as long as they shrink."""
    estimator = estimator.bind(inputs)
    theta, k, previous = origin.params, len(origin.params), math.inf
    notes: list[str] = []
    trusted = None
    while True:
        with np.errstate(all="ignore"):
            rows = np.asarray(model.rows(theta.copy()), float)
            if rows.shape != (inputs.length, k) or not np.isfinite(rows).all():
                raise InputError(
                    f"the scores of {origin.title} are not a finite matrix of shape "
                    f"({inputs.length}, {k}): the data or an estimate is out of range"
                )
            information, trusted = _information(model, theta, rows, inputs.threads, trusted)
        score, root = model.total(rows), root_of_inverse(np.nan_to_num(information))
        outer = cross_products(rows, inputs.threads, model.frequencies)
        dispersion = float(((outer @ root) * root).sum()) / k
        if not notes:
            gradient = np.abs(score).max() / (model.weight or len(rows))
            notes.append(origin.judge(theta, score, information, dispersion, gradient))
        if root.shape != (k, k):
            raise InputError(
                f"the Hessian of {origin.title} is singular or indefinite: a parameter is not "
                "identified or is on a boundary, or this is no maximum"
            )
        decrement = np.square(score @ root).sum()
        step = root @ (score @ root)
        if not 1e-18 * dispersion < decrement < previous / 4:
            break
        theta, previous = theta + step, decrement
    if decrement > 1e-6 * dispersion and np.abs(step).max() > 1e-12 * np.abs(theta).max():
        raise InputError(
            f"Newton's method does not converge from the estimates of {origin.title}: a parameter "
            "may be on a boundary, or have no finite estimate"
        )
    if not trusted and model.hessian is not None:
        notes.append(WRONG_HESSIAN)
    scores = engine.given_scores(rows, names, inputs, estimator.order(), model.frequencies)
    scores.information, scores.bread = information, root @ root.T
    scores.dispersion = model.dispersion(theta.copy())
    scores.refit = partial(model.refit, theta, names)
    estimate = Estimate(
        origin.title,
        names,
        theta.copy(),
        np.eye(k),
        scores.bread,
        scores.n,
        float(model.loglik(theta.copy())),
        scores.dispersion,
        notes=notes,
    )
    return assemble(estimate, scores, estimator)
