"""From a fitted model to the `Estimate` in the user's basis, with NaN where none exists."""

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Scores
from fastsandwich.errors import EstimabilityWarning, listing, warn
from fastsandwich.kernels.fitting.conclusions import user_basis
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


def _shown(model: Model, values: Floats) -> Floats:
    """Without the rows of the intercepts, if the model has none."""
    if model.intercept:
        return values
    return np.delete(values, np.arange(model.family.predictors) * model.k, axis=0)


def dropped_note(count: int) -> str:
    return f"Rows left out for missing values: {count:,}."


def describe(scores: Scores, title: str, names: list[str], loglik: float) -> Estimate:
    """The estimate in the user's basis, with a warning for any that does not exist.

    Parameters beyond `names` stay in the bread and the meat, and show nowhere else.
    """
    model, shown = scores.model, slice(len(names))
    solution, transform = (_shown(model, part)[shown] for part in user_basis(model))
    slopes = transform if scores.free.all() else transform.compress(scores.free, 1)
    estimate = Estimate(
        title, names, solution.copy(), slopes, scores.bread, scores.n, loglik, scores.dispersion
    )
    estimate.solution, estimate.intercept = solution, model.intercept
    estimate.has_offset = "offset" in model.rows.vectors
    if (keep := scores.inputs.keep) is not None:
        estimate.notes.append(dropped_note(len(keep) - keep.sum()))
    if len(names) > coefficient_count(model) and not scores.free.all():
        _blank_unidentified(estimate, scores)
    return estimate


def _directions(model: Model) -> Floats:
    """Each working parameter in the user's basis. An intercept that cancels to rounding is zero."""
    k, directions = model.k, user_basis(model)[1]
    terms = np.abs(model.array("mix") * model.array("centre")).sum(axis=1)
    for first in range(0, model.family.predictors * k, k):
        slopes = directions[first, first : first + k]
        slopes[np.abs(slopes) < 1e-9 * terms] = 0
    return _shown(model, directions)


def _joint_null_vectors(estimate: Estimate, scores: Scores, directions: Floats) -> Floats:
    """With several predictors: each separated parameter's direction, less what the rest absorb."""
    separated, gram = scores.model.array("separated"), scores.sweep(Want.GRAM).hessian
    slopes = np.linalg.solve(scores.over_free(gram), estimate.transform.T).T
    null: Floats = directions - slopes @ gram[scores.free][:, separated]
    variances = (slopes * estimate.transform).sum(axis=1)
    null[np.square(null) < 1e-16 * np.outer(variances, gram.diagonal()[separated])] = 0
    return null


def _blank_unidentified(estimate: Estimate, scores: Scores) -> None:
    model, names = scores.model, np.array(estimate.names, dtype=object)
    present = np.ones(model.size, dtype=bool)
    present[: model.family.predictors * model.k : model.k] = model.intercept
    present[np.cumsum(present) > len(names)] = False
    separated, free = model.array("separated")[present], model.array("free")[present]
    directions = _directions(model)[: len(names), present]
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
