"""Predictions, with intervals for the mean."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.arguments import choose
from fastsandwich.config import thread_count
from fastsandwich.covariance.scores import Scores
from fastsandwich.data.design import as_rows
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.families.multinomial import Multinomial
from fastsandwich.kernels.base.mapping import in_blocks
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting import forms
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.results.covariance import UNSEEN_SHARE, Covariance, Degrees
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.observations import BLOCK, class_probabilities, in_use
from fastsandwich.results.student import critical_value


def _root(matrix: Floats) -> Floats:
    """R with R R' = matrix, which may be singular and in any units."""
    if not np.isfinite(matrix).all():
        return np.full((len(matrix), 1), np.nan)
    scale = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    root: Floats = scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    return root


class Design:
    """Rows, read in place, as functions of a regression's parameters."""

    def __init__(self, estimate: Estimate, rows: Rows, predictors: int, threads: int) -> None:
        self.estimate, self.predictors, self.threads = estimate, predictors, threads
        self.model = Model(rows, Family(), False)

    def _forms(self, columns: Floats) -> Floats:
        """Columns of the user's parameters, as (column, predictor, column of the design)."""
        m, k = self.predictors, self.model.k
        width = k - (not self.estimate.intercept)
        blocks = np.zeros((columns.shape[1], m, k))
        blocks[:, :, k - width :] = columns[: m * width].T.reshape(-1, m, width)
        return blocks

    def times(self, columns: Floats) -> Floats:
        """The linear predictors under each column of parameters: (row, column, predictor)."""
        values = forms.linear(
            self.model, self._forms(columns).reshape(-1, self.model.k), self.threads
        )
        return values.reshape(len(values), columns.shape[1], self.predictors)

    def covariance(self, root: Floats) -> Floats:
        """Of each row's linear predictors, if root root' is that of the working parameters."""
        return forms.quadratic(
            self.model, self._forms(self.estimate.transform @ root), self.threads
        )

    def variance(self, root: Floats) -> Floats:
        """The trace of `covariance`."""
        variance: Floats = np.einsum("ijj->i", self.covariance(root))
        return variance

    def undetermined(self, null: Floats) -> Array:
        """The rows that change along a direction which the fit's rows could not see."""
        estimate = self.estimate
        # The change is measured against the spread of the centred columns that it combines.
        columns = np.nan_to_num(estimate.inverse)
        if estimate.intercept:
            columns[: self.predictors * self.model.k : self.model.k] = 0
        lengths = np.sqrt(np.abs(columns * np.linalg.solve(estimate.bread, columns)).sum(axis=0))
        slack = 1e-6 * np.sqrt(self.variance(_root(estimate.bread)))
        mask = np.zeros(len(slack), dtype=bool)
        for direction in null.T:
            change = np.abs(self.times(direction[:, None])[:, 0]).max(axis=1)
            size = np.abs(direction)
            mask |= change > slack * size.dot(lengths) + 1e-12 * size.sum()
        return mask


def _new_rows(
    estimate: Estimate, new: Any, offset: Any, absorb: Any, m: int
) -> tuple[Design, Floats]:
    if estimate.reader is None or estimate.solution is None:
        raise InputError("this result cannot predict for new data")
    columns, length, offset = estimate.reader(new, offset)
    if offset is None and estimate.has_offset:
        raise InputError("the fit had an offset, so new data need one too; offset=0 leaves it out")
    inputs = Inputs(length, thread_count(), source="new")
    design = Design(estimate, as_rows(columns, {}, length), m, inputs.threads)
    eta = design.times(estimate.solution[:, None])[:, 0]
    if offset is not None:
        inputs.align("new", new)
        constant = np.ndim(offset) == 0 and not isinstance(offset, str)
        offset = inputs.numbers(
            "offset", np.full(length, offset) if constant else offset, check=False
        )
        if (row := inputs.first(~np.isfinite(offset))) is not None:
            raise InputError(f"offset is missing or infinite in row {row}")
        eta[:, 0] += offset
    if estimate.absorbed is not None:
        changes = design.times(estimate.absorbed.null)[:, :, 0]
        eta[:, 0] += estimate.absorbed.for_rows(new, absorb, changes, inputs)
    elif estimate.null is not None:
        eta[design.undetermined(estimate.null)] = np.nan
    return design, eta


def _by_blocks(function: Callable[..., Floats], threads: int, *arrays: Floats) -> Floats:
    """function(*arrays), for a function that treats each row alone."""
    if (length := len(arrays[0])) <= BLOCK:
        return function(*arrays)
    out = np.empty((length, *function(*(array[:1] for array in arrays)).shape[1:]))

    def fill(block: slice) -> None:
        out[block] = function(*(array[block] for array in arrays))

    in_blocks(fill, length, BLOCK, threads)
    return out


def _link_interval(eta: Floats, covariance: Floats, critical: Floats) -> Floats:
    half = critical[:, None] * np.sqrt(np.einsum("ijj->ij", covariance))
    bounds = np.stack([eta, eta - half, eta + half], axis=-1)
    return bounds[:, 0] if eta.shape[1] == 1 else bounds


def predict(
    estimate: Estimate,
    covariance: Covariance,
    degrees: Degrees,
    scores: Scores | None,
    new: Any,
    offset: Any,
    absorb: Any,
    scale: str,
    level: float | None,
) -> Floats:
    """See `Result.predict`. `scores` are needed only without `new`."""
    on_link = choose("scale", scale, ("response", "link")) == "link"
    if (family := estimate.family) is None:
        raise InputError("only a regression can predict")
    if absorb is not None and (estimate.absorbed is None or new is None):
        raise InputError("absorb is for new data, after a fit that absorbed effects")
    if level is not None and estimate.absorbed is not None:
        raise InputError("an interval needs the variance of the absorbed effects, which is unknown")
    m = family.kernel().predictors
    used: Any = slice(None)
    if isinstance(family, Multinomial):
        if offset is not None:
            raise InputError("the multinomial family takes no offset")
        if new is None and scores and scores.model.separations and not (on_link or level):
            return class_probabilities(family, scores)[0]
    if new is not None or scores is None:
        design, eta = _new_rows(estimate, new, offset, absorb, m)
    elif offset is not None:
        raise InputError("offset is for new data; the fit's own rows keep their offset")
    else:
        design = Design(estimate, scores.model.rows, m, scores.threads)
        used, eta = in_use(scores, "eta")
        used, eta = slice(None) if len(eta) == len(used) else used, eta[:, :m]
        if m > 1 and scores.model.separations and estimate.null is not None:
            eta[design.undetermined(estimate.null)[used]] = np.nan  # some class is ruled out
    if level is None:
        eta = eta[:, 0] if m == 1 else eta
        if on_link or family.link == "identity":
            return np.ascontiguousarray(eta)
        return _by_blocks(family.mean, design.threads, eta)
    critical = critical_value(level, covariance.df.min())
    if covariance.df_by_contrast and len(eta):
        df = degrees(design.times(estimate.transform)[used, :, 0], False)
        critical = _by_blocks(partial(critical_value, level), design.threads, df)
    spread = design.covariance(_root(covariance.working))[used]
    if covariance.unseen is not None:
        unseen, whole = (design.variance(r) for r in (covariance.unseen, _root(estimate.bread)))
        spread[(unseen > UNSEEN_SHARE * whole)[used]] = np.nan
    interval = _link_interval if on_link else family.interval
    return _by_blocks(interval, design.threads, eta, spread, np.broadcast_to(critical, len(eta)))
