"""A fit that is one of the package's families: the engine starts from the library's estimates."""

from typing import Any

import numpy as np

from fastsandwich import engine, families
from fastsandwich.adapters.origin import Origin
from fastsandwich.covariance import Estimator
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.errors import InputError
from fastsandwich.families import Family, Tweedie
from fastsandwich.frame import Frame
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.regression import describe
from fastsandwich.results.result import Result, assemble

JUDGING = Want.SCORE | Want.HESSIAN | Want.EXPECTED | Want.SPREAD
BY_POWER = {0: "gaussian", 1: "poisson", 2: "gamma", 3: "inverse_gaussian"}


def find_family(variance: str | float | None, link: str | None) -> Family | None:
    """The family with this name, or this power of the mean as its variance, if there is one."""
    if isinstance(variance, float):
        if variance not in BY_POWER:
            return Tweedie(variance) if link == "log" and not 0 < variance < 1 else None
        variance = BY_POWER[int(variance)]
    if variance is None or link not in families.FAMILIES[variance].links:
        return None
    return families.resolve(variance, link)


def _start(model: Model, origin: Origin, frame: Frame, spec: Family) -> str:
    """Put the model at the library's estimates, and judge them."""
    Newton(model, 1).begin(False)  # finds the centre
    params, centre, free = (model.array(name) for name in ("params", "centre", "free"))
    params[:] = 0
    params[free] = origin.params
    blocks = params.reshape(-1, model.k)
    blocks[:, 0] += blocks @ centre
    sums = Sweep(model, frame.inputs.threads)(JUDGING)
    totals, score, information = sums.totals, sums.score, sums.hessian
    if totals["invalid"] or not np.isfinite(sums.spread).all():
        diagnose(model, frame.inputs, frame.columns, spec.y_rule)
    if not totals["rows"]:
        raise InputError("no rows are left to fit: all have zero weight")
    with np.errstate(all="ignore"):
        centred = score.reshape(blocks.shape)
        raw = (centred + centred[:, :1] * centre).ravel()
        # scikit-learn tests the gradient of the columns as given, and glum of the centred ones.
        gradient = min(np.abs(g[free]).max() for g in (score, raw)) / totals["weight"]
        dispersion = totals["squares"] / information[0, 0]
        return origin.judge(
            params[free], score[free], information[free][:, free], dispersion, gradient
        )


def polish_regression(
    origin: Origin,
    frame: Frame,
    spec: Family,
    vectors: dict[str, Any],
    estimator: Estimator,
    names: list[str] | None = None,
) -> Result:
    """`origin.params` has a block per linear predictor, each led by the frame's intercept."""
    estimator = estimator.bind(frame.inputs)
    spec, vectors = spec.read(frame.inputs, frame.y, vectors)
    model = Model(frame.rows(**vectors), spec.kernel(), frame.intercept)
    names = names or spec.names(frame.names)
    if model.array("free").sum() != len(origin.params):
        raise InputError(f"y does not have the classes that {origin.title} was fitted to")
    note = _start(model, origin, frame, spec)
    scores = engine.maximise(
        model, frame.inputs, estimator.order(), frame.columns, spec.y_rule, solved=True
    )
    estimate = describe(spec, scores, names, "observed")
    estimate.reader = frame.reader
    estimate.notes.append(note)
    return assemble(estimate, scores, estimator)
