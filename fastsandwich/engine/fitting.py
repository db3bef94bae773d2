"""From a kernel model, or scores that the caller computed, to `Scores` with their bread."""

import math
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.data.design import as_rows
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.engine.description import coefficient_count
from fastsandwich.errors import ConvergenceError, InputError, SeparationError
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status
from fastsandwich.kernels.fitting.sweep import Sweep, Want

FAILURES: dict[Status, tuple[type[Exception], str]] = {
    Status.BAD_INPUT: (InputError, "a value is missing, infinite or out of range"),
    Status.NO_ROWS: (InputError, "no rows are left to fit: all are missing or have zero weight"),
    Status.SEPARATED: (
        SeparationError,
        "complete separation: the model predicts every y perfectly in the limit, so no maximum "
        "likelihood estimate exists",
    ),
    Status.NO_START: (
        ConvergenceError,
        "no starting values give a finite likelihood; rescale y or the weights, or change link",
    ),
    Status.NOT_CONVERGED: (
        ConvergenceError,
        "the fit did not converge; the likelihood may have no maximum at finite parameters",
    ),
}


def fail(status: Status) -> NoReturn:
    error, message = FAILURES[status]
    raise error(message)


def maximise(
    model: Model,
    inputs: Inputs,
    order: Order,
    columns: Sequence[str],
    y_rule: str = "",
    *,
    solved: bool = False,
    kind: Callable[[Model, Inputs, Sweep, Order], Scores] = Scores,
) -> Scores:
    """Fit a model in memory. `columns` and `y_rule` word the errors about its data.

    If its parameters are thought to be `solved` already, the first pass may be the last.
    """
    newton = Newton(model, inputs.threads)
    order.place(newton.sweep)
    if solved:
        newton.begin(True)
        newton.sweep.want |= Want.FINAL | Want.FINGERPRINT
        status = Status.RUNNING
        while status == Status.RUNNING:
            newton.sweep(newton.sweep.want)
            status = newton.next()
    else:
        status = newton()
    if status == Status.BAD_INPUT:
        diagnose(model, inputs, columns, y_rule)
    check(status)
    return conclude(kind(model, inputs, newton.sweep, order), newton)


def check(status: Status) -> None:
    if status != Status.CONVERGED:
        fail(status)


def conclude(scores: Scores, newton: Newton) -> Scores:
    """Give the scores of a converged fit their information, bread and dispersion."""
    model = scores.model
    scores.k -= model.family.ancillary if model.family.predictors else 0
    if not scores.k:
        raise InputError("no coefficient can be estimated: every column is zero in the rows used")
    scores.information, scores.bread = scores.over_free(newton.sweep.hessian), newton.bread()
    if model.family.dispersed:
        left = scores.n - scores.k
        scores.dispersion = scores.totals["pearson"] / left if left > 0 else math.nan
    return scores


def use_expected_bread(scores: Scores) -> None:
    """Ancillary parameters keep their observed information, since theirs has no closed form."""
    information, k = scores.expected_information.copy(), coefficient_count(scores.model)
    information[k:, k:] = scores.information[k:, k:]
    scores.information, scores.bread = information, np.linalg.inv(information).astype(float)


def given_scores(
    design: object,
    columns: Sequence[str],
    inputs: Inputs,
    order: Order,
    frequencies: object = None,
    kind: Callable[[Model, Inputs, Sweep, Order], Scores] = Scores,
) -> Scores:
    """Scores that the caller computed, as from `as_design`. Set their information and bread."""
    vectors = {} if inputs.keep is None else {"keep": inputs.keep}
    if frequencies is not None:
        vectors["freq_weights"] = inputs.numbers("freq_weights", frequencies)
    model = Model(as_rows(design, vectors, inputs.length), Family(), False)
    sweep = order.place(Sweep(model, inputs.threads))(Want.FINAL | Want.FINGERPRINT | Want.SCORE)
    if sweep.totals["invalid"] or not np.isfinite(sweep.score).all():
        diagnose(model, inputs, columns)
    scores = kind(model, inputs, sweep, order)
    scores.known = Known.LIKELIHOOD
    return scores
