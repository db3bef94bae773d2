"""Directions that one row or cluster alone identifies.

That unit's score along such a direction is zero by construction, so a sandwich reports almost no
variance there. The meat is then singular, and only then are the rows read again.
"""

from functools import singledispatch

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.covariance.sums import EXPECTED_HESSIAN
from fastsandwich.data.labels import Labels
from fastsandwich.kernels.base.symmetric import inverse_root, sandwich
from fastsandwich.kernels.fitting.conclusions import singular_below
from fastsandwich.kernels.fitting.sweep import Want


def _null_space(scores: Scores, meat: Floats) -> Floats | None:
    information = scores.information
    if scores.n <= scores.k:  # the residuals are rounding noise, whatever their rank
        return np.eye(len(meat))
    squares, threads = scores.totals["squares"], scores.threads
    floor = singular_below(scores.model, meat, information, scores.bread, squares, threads)
    if floor is None:
        return None
    root = inverse_root(information, threads)
    values, vectors = np.linalg.eigh(sandwich(root, meat, threads))
    null: Floats = root.T @ vectors[:, values <= 2 * floor]
    return null


@singledispatch
def lone_directions(scores: Scores, units: Labels | None, meat: Floats) -> Floats | None:
    """Columns that span those directions, or None. `units` is None for rows."""
    if not scores.has_design or (null := _null_space(scores, meat)) is None or not null.size:
        return None
    order = Order(groupings=() if units is None else (units,))
    # The fit's own information will not do: it was summed before the last, tiny step.
    plain, first, second = (
        scores.over_free(scores.sweep(EXPECTED_HESSIAN | tag, order).hessian)
        for tag in (0, Want.TAG, Want.TAG_SQUARED)
    )
    try:
        return alone_by_tags(null, plain, first, second)
    except np.linalg.LinAlgError:  # only rows whose weights have vanished inform them
        return null


def alone_by_tags(null: Floats, plain: Floats, first: Floats, second: Floats) -> Floats | None:
    """The lone directions in the span of `null`, from the information times powers of the tags.

    Each unit has a different tag. Weigh the tags by each unit's share of the information along a
    direction: they have no variance exactly if one unit has it all.
    """
    null = null @ inverse_root(null.T @ plain @ null).T
    first, second = null.T @ first @ null, null.T @ second @ null
    means, vectors = np.linalg.eigh(first)
    variances = np.einsum("ij,ij->j", vectors, second @ vectors) - means**2
    directions = null @ vectors
    # Where long columns cancel, their rounding stays.
    alone = variances < 1e-10 + 1e-13 * (plain.diagonal() @ directions**2)
    return directions[:, alone] if alone.any() else None
