"""From a kernel model to its scores and estimate: the steps that every likelihood fit shares."""

import math
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.design import as_rows
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import (
    ConvergenceError,
    EstimabilityWarning,
    InputError,
    SeparationError,
    warn,
)
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.results.estimate import Estimate, listing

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


def ancillary(model: Model) -> Floats:
    """The parameters that are not coefficients of the design."""
    return model.array("params")[model.family.predictors * model.k :]


def _coefficients(model: Model) -> int:
    """How many of the parameters that a result shows are estimated."""
    hidden = model.family.ancillary if model.family.predictors else 0
    return int(np.count_nonzero(model.array("free"))) - hidden


def use_expected_bread(scores: Scores) -> None:
    """Ancillary parameters keep their observed information, since theirs has no closed form."""
    information, k = scores.expected_information.copy(), _coefficients(scores.model)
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
    return kind(model, inputs, sweep, order)


def _uncentre(model: Model, centred: Floats) -> Floats:
    """Columns of parameters in the centred basis, as the user's parameters. Overwrites them."""
    k, full = model.k, model.family.predictors
    if not model.intercept:
        return np.delete(centred, np.arange(full) * k, axis=0)
    for first in range(0, full * k, k):
        centred[first] -= model.array("centre").dot(centred[first : first + k])
    return centred


def dropped_note(count: int) -> str:
    return f"Rows left out for missing values: {count:,}."


def describe(scores: Scores, title: str, names: list[str], loglik: float) -> Estimate:
    """The estimate in the user's basis, with a warning for any that does not exist.

    Parameters beyond `names` stay in the bread and the meat, and show nowhere else.
    """
    model, k = scores.model, scores.model.k
    basis = np.eye(model.size, model.size + 1)  # each working parameter, then the solution
    for first in range(0, model.family.predictors * k, k):
        basis[first : first + k, first : first + k] = model.array("mix").T
    basis[:, -1] = model.array("params")
    user = _uncentre(model, basis.copy())[: len(names)]
    solution, transform = user[:, -1], user[:, :-1].compress(scores.free, 1)
    estimate = Estimate(
        title, names, solution.copy(), transform, scores.bread, scores.n, loglik, scores.dispersion
    )
    estimate.solution, estimate.intercept = solution, model.intercept
    estimate.has_offset = "offset" in model.rows.vectors
    if (keep := scores.inputs.keep) is not None:
        estimate.notes.append(dropped_note(len(keep) - keep.sum()))
    if len(names) > _coefficients(model) and not scores.free.all():
        _blank_unidentified(estimate, scores, basis[:, :-1])
    return estimate


def _null_vectors(model: Model, centred: Floats) -> Floats:
    """In the user's basis, with an intercept that cancels to rounding made exactly zero."""
    null = _uncentre(model, centred.copy())
    if model.intercept:
        for first in range(0, model.family.predictors * model.k, model.k):
            terms = np.abs(model.array("centre")) @ np.abs(centred[first : first + model.k])
            null[first, np.abs(null[first]) < 1e-9 * terms] = 0
    return null


def _joint_null_vectors(estimate: Estimate, scores: Scores, directions: Floats) -> Floats:
    """With several predictors: each separated parameter's direction, less what the rest absorb."""
    separated, gram = scores.model.array("separated"), scores.sweep(Want.GRAM).hessian
    slopes = np.linalg.solve(scores.over_free(gram), estimate.transform.T).T
    null: Floats = directions - slopes @ gram[scores.free][:, separated]
    variances = (slopes * estimate.transform).sum(axis=1)
    null[np.square(null) < 1e-16 * np.outer(variances, gram.diagonal()[separated])] = 0
    return null


def _blank_unidentified(estimate: Estimate, scores: Scores, basis: Floats) -> None:
    model, names = scores.model, np.array(estimate.names, dtype=object)
    present = np.ones(model.size, dtype=bool)
    present[: model.family.predictors * model.k : model.k] = model.intercept
    present[np.cumsum(present) > len(names)] = False
    separated, free = model.array("separated")[present], model.array("free")[present]
    directions = _null_vectors(model, basis[:, present])[: len(names)]
    if model.family.predictors > 1 and separated.any():
        directions[:, separated] = _joint_null_vectors(estimate, scores, directions[:, separated])
    estimate.kept, estimate.null = free, directions[:, ~free]
    moved, collinear = directions != 0, ~free & ~separated
    notes = []
    if collinear.any():
        others = "earlier columns" + (" or the absorbed effects" if model.rows.effects else "")
        note = f"Collinear with {others}, so dropped and NaN: {listing(names[collinear])}."
        if model.intercept and (collinear & moved[0] & (moved.sum(axis=0) == 2)).any():
            note += " If X has its own constant column, pass intercept=False."
        notes.append(note)
    if separated.any():
        separated = moved[:, separated].any(axis=1)
        notes.append(
            f"Separation: no finite estimate exists for {listing(names[separated])} (NaN). The "
            "rows that are fitted perfectly in the limit were dropped."
        )
    estimate.params[collinear | separated] = np.nan
    for note in notes:
        warn(note, EstimabilityWarning)
    estimate.notes += notes
