"""A result's per-observation values, for the rows in use."""

from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.arguments import choose
from fastsandwich.covariance.scores import Scores
from fastsandwich.errors import InputError
from fastsandwich.families.multinomial import Multinomial
from fastsandwich.kernels.base.mapping import in_blocks
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.results.estimate import Estimate

BLOCK = 2**15  # values in an array that NumPy works on while it is in cache


def in_use(scores: Scores, *names: str, basis: Floats | None = None) -> list[Array]:
    """The mask of the rows in use, then their values, from a pass that checks the data."""
    root = scores.leverage_root if "leverage" in names else None
    used, *values = observe(scores.model, names, scores.threads, root, basis, scores.fingerprint)
    if scores.totals["rows"] < len(used):
        values = [value.compress(used, axis=0) for value in values]
    return [used, *values]


def hessians(estimate: Estimate, scores: Scores, rows: Any) -> Floats:
    if not scores.has_design and scores.hessians is None:
        raise InputError("this model supplied only its summed Hessian, not one per observation")
    chosen = np.flatnonzero(in_use(scores)[0])
    try:
        chosen = chosen if rows is None else np.atleast_1d(chosen[rows])
    except IndexError as error:
        raise InputError(f"rows must index the {len(chosen)} rows in use: {error}") from error
    if scores.hessians is not None:
        return scores.hessians(chosen)
    total = np.empty((len(chosen), len(estimate.params), len(estimate.params)))

    def fill(block: slice) -> None:
        model = scores.model.over(scores.model.rows.take(chosen[block]))
        _fill_hessians(estimate, model, total[block])

    chosen = np.ascontiguousarray(chosen, np.int64)
    in_blocks(fill, len(chosen), 16 * BLOCK // len(estimate.params) ** 2, scores.threads)
    return total


def _fill_hessians(estimate: Estimate, model: Model, out: Floats) -> None:
    _, x, u, h = observe(model, ["x", "u", "h"], 1)
    free, predictors = model.array("free"), range(model.m)
    # Per predictor, its derivative in each of the user's parameters.
    widths = [model.k] * model.family.predictors + [1] * model.family.ancillary
    owner = np.repeat(predictors, widths)
    column = np.arange(model.size) - np.searchsorted(owner, owner)
    slopes = [
        x[:, column[free & (owner == a)]] @ estimate.inverse[owner[free] == a] for a in predictors
    ]
    for a in predictors:
        weighted = sum(
            -h[:, max(a, b) * (max(a, b) + 1) // 2 + min(a, b), None] * slopes[b]
            for b in predictors
        )
        if a:
            out += np.einsum("ni,nj->nij", slopes[a], weighted)
        else:
            np.einsum("ni,nj->nij", slopes[a], weighted, out=out)
    if estimate.chart is not None:
        out += estimate.chart.curvature(model.array("params"), u)


def class_probabilities(family: Multinomial, scores: Scores) -> tuple[Floats, Floats, Floats]:
    """Each row's fitted probabilities, residuals and weight."""
    _, y, u, w = in_use(scores, "y", "u", "w")
    return *family.fitted(y, u / w[:, None]), w


def residuals(estimate: Estimate, scores: Scores, kind: str) -> Floats:
    kind = choose("kind", kind, ("response", "pearson"))
    if (family := estimate.family) is None:
        raise InputError("only a regression has residuals")
    if isinstance(family, Multinomial):
        p, response, w = class_probabilities(family, scores)
        variance = np.maximum(p * (1 - p), 1e-300)
        return response if kind == "response" else response * np.sqrt(w[:, None] / variance)
    pearson = ("u", "expected") if kind == "pearson" else ()
    _, y, *columns = in_use(scores, "y", "eta", *pearson)

    def subtract(block: slice) -> None:
        eta, *rest = (column[block, 0] for column in columns)
        y[block] -= family.mean(eta)
        if rest:
            u, expected = rest
            np.copysign(u / np.sqrt(np.maximum(expected, 1e-300)), y[block], out=y[block])

    in_blocks(subtract, len(y), BLOCK, scores.threads)
    return y
