"""Covariance: the bread around a meat, with any repair, and NaN where no error exists."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.arguments import positive
from fastsandwich.covariance.base import Estimator, Meat, Refitted
from fastsandwich.covariance.identification import lone_directions
from fastsandwich.covariance.repair import negative_part
from fastsandwich.covariance.scores import Scores
from fastsandwich.errors import EstimabilityWarning, InputError, listing, warn
from fastsandwich.kernels.base.symmetric import sandwich
from fastsandwich.results.estimate import Estimate, blank

UNSEEN_SHARE = 1e-8  # above the share of 1e-9 to which those directions are known

Adjust: TypeAlias = float | Callable[[int], float] | None
# The degrees of freedom of each row of working contrasts or, if joint, of them all.
Degrees: TypeAlias = Callable[[Floats, bool], Floats]


@dataclass(frozen=True)
class Covariance:
    meat: Meat
    working: Floats  # with the factor, and repaired
    raw: Floats  # of `params`, before the repair, and before errors that do not exist became NaN
    matrix: Floats
    df: Floats
    notes: tuple[str, ...] = ()
    unseen: Floats | None = None  # columns: working directions that one unit alone identifies
    estimator: Estimator | None = None  # bound to the rows, so a pickle leaves it out

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"estimator": None}

    @property
    def df_by_contrast(self) -> bool:
        return isinstance(self.meat.df, np.ndarray)


def model_based(estimate: Estimate) -> Covariance:
    """The covariance that would hold if the model were right. It needs no rows."""
    working = estimate.dispersion * estimate.bread
    matrix = estimate.present(working)
    degrees = np.full(len(matrix), float(estimate.df))
    return Covariance(Meat("model", working, direct=True), working, matrix, matrix, degrees)


def _unseen(scores: Scores, estimator: Estimator) -> tuple[Floats | None, str]:
    """The directions that one unit alone identifies, and what that unit is."""
    found, unit = [], ""
    for units, meat in estimator.unseen(scores):
        if (directions := lone_directions(scores, units, meat)) is not None:
            found.append(directions)
            unit = scores.unit if units is None else "cluster"
    return np.hstack(found) if found else None, unit


def _join(columns: Floats | None, more: Floats) -> Floats:
    return more if columns is None else np.hstack([columns, more])


def is_unseen(contrasts: Floats, unseen: Floats, bread: Floats) -> Array:
    """Which rows of working contrasts have a share of their variance along `unseen`."""
    whole = (contrasts.dot(bread) * contrasts).sum(axis=1)
    mask: Array = np.square(contrasts @ unseen).sum(axis=1) > UNSEEN_SHARE * whole
    return mask


def _adjusted(meat: Meat, adjust: float | Callable[[int], float]) -> Meat:
    """The meat with the caller's factor in place of all of its own."""
    if not callable(adjust):
        plain: Any = sum(term for term, _ in meat.terms) if meat.terms else meat.matrix
        return replace(meat, matrix=plain, factor=positive("adjust", adjust), formula="given")
    if "clusters" not in meat.details:
        raise InputError(f"{meat.name} has no clusters, so adjust must be a number")
    if len(meat.terms) <= 1:
        return _adjusted(meat, adjust(min(meat.details["clusters"])))
    matrix: Any = sum(positive("adjust(G)", adjust(G)) * term for term, G in meat.terms)
    return replace(meat, matrix=matrix, factor=1.0, formula="given for each term, then")


def _report_refits(
    estimate: Estimate, report: Refitted, blanked: Array
) -> tuple[list[str], Floats]:
    """Notes, and a working direction for each further coefficient that has no error."""
    names, notes = np.array(estimate.names, dtype=object), []
    free = np.arange(len(names)) if estimate.kept is None else np.flatnonzero(estimate.kept)
    lost, undefined = np.zeros(len(names), np.int64), np.zeros(len(names), bool)
    lost[free], undefined[free] = report.lost[: len(free)], report.undefined[: len(free)]
    lost[blanked] = undefined[blanked] = 0
    if report.failed:
        notes.append(
            f"{report.failed:,} of {report.refits:,} refits failed, by separation or for want of a "
            "maximum. They were left out, so the standard errors may be too small."
        )
    for mask, outcome in (
        (undefined, "standard errors are NaN"),
        ((lost > 0) & ~undefined, "standard errors come from the other refits"),
    ):
        if mask.any():
            notes.append(
                f"In up to {lost[mask].max():,} of {report.refits:,} refits, no estimate exists "
                f"for {listing(names[mask])}: their {outcome}."
            )
    errors = np.sqrt(np.abs(estimate.present(estimate.bread).diagonal()[undefined]))
    if not undefined.any():
        return notes, np.empty((0, 0))
    inverse = estimate.inverse if estimate.equations is None else np.linalg.inv(estimate.transform)
    return notes, inverse[:, undefined] * errors


def _report_repair(
    estimate: Estimate, meat: Meat, raw: Floats, matrix: Floats
) -> tuple[Floats, str]:
    """The repaired matrix, with NaN where an error of zero would claim certainty, and a note."""
    note = (
        f"The {meat.name} covariance had negative eigenvalues, which were set to zero; raw_cov "
        "holds it as it was."
    )
    if (emptied := matrix.diagonal() < -1e-10 * np.minimum(raw.diagonal(), 0)).any():
        names = listing(np.compress(emptied, estimate.names))
        note += f" That leaves no variance for {names}, so the standard errors are NaN."
    return blank(matrix, emptied), note


def covariance(
    estimate: Estimate,
    scores: Scores,
    estimator: Estimator,
    adjust: Adjust = None,
    df: float | None = None,
) -> Covariance:
    """Put the bread around a bound estimator's meat."""
    bread, contrasts, mask = estimate.bread, estimate.transform, None
    try:
        unseen, unit = _unseen(scores, estimator)
        if unseen is not None:
            mask = is_unseen(contrasts, unseen, bread)
            contrasts = contrasts[~mask]
        meat = scores.amend(estimator.meat_for(scores, contrasts))
    finally:
        scores.release()
    if meat.blind is not None:
        unseen, unit = _join(unseen, meat.blind[0]), meat.blind[1]
        mask = is_unseen(estimate.transform, unseen, bread)
    if adjust is not None:
        meat = _adjusted(meat, adjust)
    if df is not None:
        meat = replace(meat, df=positive("df", df, infinite=True))
    working = meat.matrix if meat.direct else sandwich(bread, meat.matrix, scores.threads)
    working = meat.factor * working
    raw = matrix = estimate.present(working)
    notes = []
    repair = None if meat.semidefinite else negative_part(working, bread, scores, unseen)
    if repair is not None:
        working = working - repair
        meat = replace(meat, matrix=working / meat.factor, direct=True)
        matrix = estimate.present(working)
    if mask is not None and mask.any():
        matrix = blank(matrix, mask)
        notes.append(
            f"One {unit} alone identifies {listing(np.compress(mask, estimate.names))}, so no "
            f"sandwich can see the variance: the {meat.name} standard errors are NaN."
        )
    elif math.isnan(working[0, 0]):
        notes.append("No degrees of freedom are left, so the standard errors are NaN.")
    if meat.refitted is not None:
        more, undefined = _report_refits(estimate, meat.refitted, np.isnan(matrix.diagonal()))
        notes += more
        if undefined.size:
            unseen = _join(unseen, undefined)
            matrix = blank(matrix, is_unseen(estimate.transform, undefined, bread))
    for note in notes:
        warn(note, EstimabilityWarning)
    if repair is not None:
        matrix, note = _report_repair(estimate, meat, raw, matrix)
        notes.append(note)
        warn(note)
    degrees = np.full(len(raw), np.nan)
    if mask is not None and isinstance(meat.df, np.ndarray):
        degrees[~mask] = meat.df
    else:
        degrees[:] = estimate.df if meat.df is None else meat.df
    return Covariance(meat, working, raw, matrix, degrees, tuple(notes), unseen, estimator)
