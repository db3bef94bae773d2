"""A compiled log-likelihood, fitted as a family by the engine."""

import re
from typing import Any

import numpy as np

from fastsandwich import engine
from fastsandwich._types import Floats
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.data.arrays import as_design
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.callback import Callback
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.results.estimate import Estimate

SIGNATURE = "double (double *, double *, double *, double *, void *)"


def read_data(callback: Any, data: Any) -> Floats:
    """A row-major copy, which the result's later passes can rely on."""
    if re.sub(r"const|\s", "", callback.signature) != SIGNATURE.replace(" ", ""):
        raise InputError(
            f"the callback's signature must be {SIGNATURE!r}, for (eta, row, score, hessian, "
            f"user_data); got {callback.signature!r}"
        )
    if data is None:
        raise InputError("a compiled log-likelihood needs data=, with a row for each observation")
    columns, names, length = as_design(data, "data")
    if not length or not names:
        raise InputError("data is empty")
    matrix = np.array(
        np.transpose(columns) if isinstance(columns, list) else columns, float, order="C"
    )
    if not np.isfinite(matrix).all():
        raise InputError(
            f"data must be finite, but row {np.isfinite(matrix).all(1).argmin()} is not"
        )
    return matrix


def fit(
    callback: Any,
    start: Floats,
    data: Floats,
    rows: Rows,
    columns: list[str] | None,
    inputs: Inputs,
    order: Order,
    names: list[str],
) -> tuple[Scores, Estimate]:
    """`columns` are those of the first predictor's design, after its intercept, if it has one."""
    full = columns is not None
    owner = np.maximum(np.arange(len(start)) - (rows.k - 1), 0)  # each parameter's predictor
    scale = np.ones(owner[-1] + 1)
    model = Model(rows, Callback(callback, data, scale, full), True)
    Newton(model, 1).begin(False)  # finds the centre
    params = model.array("params")
    params[:] = start
    params[0] += model.array("centre") @ start[: rows.k]
    spread = np.linspace(0, rows.length - 1, min(rows.length, 2000)).astype(np.int64)
    used, u, h = observe(model.over(rows.take(spread)), ["u", "h"], 1)
    diagonal = np.cumsum(np.arange(1, len(scale) + 1)) - 1
    weight = rows.vectors["weights"][spread].sum() if "weights" in rows.vectors else used.sum()
    curvature = np.abs(h[:, diagonal]).sum(axis=0)
    curvature = np.where(curvature > 0, curvature, np.square(u).sum(axis=0)) / (weight or 1)
    scale[:] = np.where(np.isfinite(curvature) & (curvature > 0), curvature, 1) ** -0.5
    params /= scale[owner]

    scores = engine.maximise(model, inputs, order, columns or [])
    scores.k, scores.known = int(scores.free.sum()), Known.FAMILY
    estimate = engine.describe(scores, "", names, scores.totals["loglik"])
    estimate.params *= scale[owner]
    estimate.transform *= scale[owner, None]
    return scores, estimate
