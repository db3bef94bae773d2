"""From a fitted model to the `Estimate` in the user's basis, with NaN where none exists."""

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Scores
from fastsandwich.errors import EstimabilityWarning, listing, warn
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Want
from fastsandwich.results.estimate import Estimate


def ancillary(model: Model) -> Floats:
    """The parameters that are not coefficients of the design."""
    return model.array("params")[model.family.predictors * model.k :]


def coefficient_count(model: Model) -> int:
    """How many of the parameters that a result shows are estimated."""
    hidden = model.family.ancillary if model.family.predictors else 0
    return int(np.count_nonzero(model.array("free"))) - hidden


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
    if len(names) > coefficient_count(model) and not scores.free.all():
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
