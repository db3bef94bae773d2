"""`fit`: regression by maximum likelihood."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from fastsandwich import covariance, engine, families
from fastsandwich._types import Array, Floats
from fastsandwich.absorb import fitting as absorbed
from fastsandwich.absorb.factors import read_factors
from fastsandwich.arguments import choose
from fastsandwich.config import thread_count
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.design import coefficient_names
from fastsandwich.data.labels import Labels
from fastsandwich.errors import EstimabilityWarning, warn
from fastsandwich.families import Family
from fastsandwich.frame import Frame, read_frame
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.result import Result, assemble
from fastsandwich.streams import is_stream


def describe(spec: Family, scores: Scores, names: list[str], bread: str) -> Estimate:
    """The estimate of a converged regression, with the bread that was asked for."""
    model, title = scores.model, spec.title
    if not model.family.canonical:
        title += f", {bread} information"
        if bread == "expected":
            engine.use_expected_bread(scores)
    estimate = engine.describe(scores, title, names, spec.loglik(scores.totals))
    estimate.family, estimate.extras = spec, spec.extras()
    if spec.exact_df:
        estimate.df = scores.n - scores.k
    if spec.limit:
        found = spec.ancillary(engine.ancillary(model))
        units = np.eye(len(scores.bread))[-len(found) :]
        for (name, (value, slope)), unit in zip(found.items(), units, strict=True):
            estimate.extras[name], estimate.gradients[name] = float(value), slope * unit
        if not model.family.ancillary:
            warn(spec.limit_note, EstimabilityWarning)
            estimate.notes.append(spec.limit_note)
    return estimate


def fit(
    X: Any,
    y: Any,
    /,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    vcov: str | Estimator = "HC1",
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    bread: str = "observed",
    absorb: Any = None,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Fit a regression by maximum likelihood, with errors that hold if the model is wrong.

    Parameters
    ----------
    X, y
        A real array or a numeric data frame, read in place, and the response. Or a formula such
        as "y ~ x + region" and a table; every per-row argument may then be a column's name.
        In the table's place may stand a path or glob of Parquet or CSV files, a re-iterable of
        Arrow batches or a Dask frame, and X and y may be Dask arrays. These are never held whole.
    family, link
        "gaussian" (identity, log), "binomial" (logit, probit, cloglog), "poisson" (log),
        "gamma" (log, inverse, identity), "inverse_gaussian" (log), `Tweedie(power)`,
        "negative_binomial" or "multinomial". The first link is the default.
    vcov
        "model", "OPG", "HC0" to "HC5", "HC4m", or a value such as `Cluster(labels)`.
    intercept
        Whether to put a coefficient named "Intercept" first.
    weights, freq_weights
        Sampling or precision weights, and whole numbers of copies of each row.
    trials
        For the binomial family; y then counts successes.
    offset
        Added to the linear predictor.
    bread
        "observed" or "expected" information.
    absorb
        Labels, or a list of them, whose levels each get an effect. There is then no intercept.
    missing
        "raise" or "drop", for missing values in any per-row argument. By default arrays raise,
        and formulas drop the rows with a warning.
    threads
        The most threads to use. By default, what OpenMP and the container allow.
    progress
        Whether to show a bar on standard error for each pass over files, batches or partitions.
    """
    spec, estimator = families.resolve(family, link), covariance.resolve(vcov)
    bread = choose("bread", bread, ("observed", "expected"))
    spec.check_trials(trials)
    vectors = {"weights": weights, "freq_weights": freq_weights, "trials": trials, "offset": offset}
    if is_stream(X, y):
        from fastsandwich.streams.fitting import fit_stream

        options = intercept, absorb, missing, thread_count(threads), progress
        fitted = fit_stream(X, y, spec, estimator, vectors, *options)
        return fitted.result(describe(fitted.spec, fitted.scores, fitted.names, bread))
    frame = read_frame(X, y, intercept, missing, threads, absorb)
    if frame.absorb is None:
        factors, estimator = None, estimator.bind(frame.inputs)
    else:
        with frame.inputs.sharing_labels():  # clusters are often an absorbed factor
            factors = read_factors(frame.absorb, frame.inputs)
            estimator = estimator.bind(frame.inputs)
    spec, vectors = spec.read(frame.inputs, frame.y, vectors)
    rows = frame.rows(**vectors)
    if factors:
        return _fit_absorbed(frame, rows, spec, estimator, bread, factors)
    return fit_rows(frame, rows, spec, estimator, bread)


def _fit_absorbed(
    frame: Frame,
    rows: Rows,
    spec: Family,
    estimator: Estimator,
    bread: str,
    factors: dict[str, Labels],
) -> Result:
    names = coefficient_names(frame.columns, intercept=False)
    plain, order = Model(rows, spec.kernel(), False), estimator.order()
    scores = absorbed.maximise(
        plain, frame.inputs, order, frame.columns, spec.y_rule, factors, bread == "expected"
    )
    estimate = describe(spec, scores, names, bread)
    estimate.reader = frame.reader
    absorbed.add_effects(estimate, scores)
    return assemble(estimate, scores, estimator)


def _maximise(frame: Frame, rows: Rows, spec: Family, order: Order) -> Scores:
    for kernel in (spec.kernel(), *([spec.limit()] if spec.limit else [])):
        model = Model(rows, kernel, frame.intercept)
        scores = engine.maximise(model, frame.inputs, order, frame.columns, spec.y_rule)
        if not (kernel.ancillary and spec.at_limit(engine.ancillary(model), model.typical)):
            break
    return scores


def _refit(
    frame: Frame, rows: Rows, spec: Family, full: Estimate, frequencies: Floats
) -> tuple[Floats, Array]:
    """`Scores.refit`, by the whole fit."""
    counted = rows.replace(freq_weights=frequencies)
    with warnings.catch_warnings(action="ignore", category=EstimabilityWarning):
        other = engine.describe(_maximise(frame, counted, spec, Order()), "", full.names, 0)
    return full.change_to(other)


def fit_rows(frame: Frame, rows: Rows, spec: Family, estimator: Estimator, bread: str) -> Result:
    """Fit some or all of a frame's rows, once every argument has been read."""
    names = spec.names(frame.names)
    scores = _maximise(frame, rows, spec, estimator.order())
    estimate = describe(spec, scores, names, bread)
    estimate.reader = frame.reader
    # A resample may leave the family's limit, or separate some classes and not others.
    if type(scores.model.family) is spec.limit or scores.model.family.predictors > 1:
        scores.refit = partial(_refit, frame, rows, spec, estimate)
    return assemble(estimate, scores, estimator)
