"""`fit_many`: thousands of small regressions in one parallel call."""

import copy
import warnings
from typing import Any

import numpy as np

from fastsandwich import covariance, families
from fastsandwich._types import Array
from fastsandwich.arguments import choose
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.cluster import Cluster
from fastsandwich.covariance.independent import DISCOUNTS, HC, HC5_STRETCH, ModelBased, OuterProduct
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import (
    ConvergenceError,
    EstimabilityWarning,
    FastSandwichWarning,
    InputError,
    warn,
)
from fastsandwich.kernels.families.family import Family as Kernel
from fastsandwich.kernels.fitting.many import Batch
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status
from fastsandwich.kernels.fitting.variances import Variances
from fastsandwich.many.fits import Fits
from fastsandwich.many.layout import Layout, read_layout
from fastsandwich.regression import fit_rows
from fastsandwich.results.covariance import UNSEEN_SHARE

REASONS = {
    Status.BAD_INPUT: "a value is missing, infinite or out of range",
    Status.NO_ROWS: "no rows",
    Status.SEPARATED: "complete separation",
    Status.NO_START: "did not converge: no valid start",
    Status.NOT_CONVERGED: "did not converge",
}


def fit_many(
    X: Any,
    y: Any,
    /,
    *,
    by: Any = None,
    family: str | families.Family = "gaussian",
    link: str | None = None,
    vcov: str | Estimator = "HC1",
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    bread: str = "observed",
    missing: str | None = None,
    threads: int | None = None,
) -> Fits:
    """Fit one regression per label of `by`, per leading index of a 3-D X, or per column of a 2-D y.

    The other arguments are those of `fit`, whose answer each fit has. `vcov` may be "model",
    "OPG", an HC type, or a `Cluster` of one dimension and kind CR0 or CR1.

    With a 3-D X of shape (fits, n, k), a per-row argument has shape (fits, n), or (n,) if the fits
    share it. With a 2-D y, it has the shape of y, or (n,).

    A fit that fails has NaN for its numbers and the reason in `status`, and one warning counts
    such fits. A bad value fails only its own fit, unless `missing="raise"`.
    """
    spec, estimator = families.resolve(family, link), covariance.resolve(vcov)
    bread = choose("bread", bread, ("observed", "expected"))
    spec.check_trials(trials)
    name = _supported(estimator)
    vectors = {"weights": weights, "freq_weights": freq_weights, "trials": trials, "offset": offset}
    layout = read_layout(X, y, by, spec, estimator, vectors, intercept, missing, threads)
    spec, count = layout.family, len(layout.keys)
    if name in DISCOUNTS and spec.kernel().predictors > 1:
        raise InputError(f"{name} needs a regression with one linear predictor")
    fits = Fits(spec, name, layout.keys, spec.names(layout.frame.names))

    chosen = np.arange(count)
    for kernel in (spec.kernel(), *([spec.limit()] if spec.limit else [])):
        batch = _run(layout, kernel, name, bread, chosen)
        bad = batch.status == Status.BAD_INPUT
        if bad.any() and (bad.all() or missing is not None and missing.lower() == "raise"):
            _refuse(layout, kernel, chosen[bad.argmax()])
        again = _collect(fits, layout, kernel, batch, chosen)
        for fit in chosen[(batch.reports["irregular"] != 0) & ~again]:
            _fit_in_full(fits, layout, estimator, bread, fit)
        chosen = chosen[again]
    _explain_errors(fits)
    if np.isnan(fits.params).any():
        _blank_rebased(fits, layout)
    if (flawed := fits.status != "ok").any():
        first = int(flawed.argmax())
        warn(
            f"{flawed.sum():,} of {count:,} fits failed or lack some estimate, such as that for "
            f"{fits.keys[first]} ({fits.status[first]}); `status` gives each reason",
            EstimabilityWarning,
        )
    return fits


def _supported(estimator: Estimator) -> str:
    """The estimator's name."""
    if isinstance(estimator, HC):
        return estimator.name
    if isinstance(estimator, ModelBased | OuterProduct):
        return "model" if isinstance(estimator, ModelBased) else "OPG"
    name = type(estimator).__name__
    if isinstance(estimator, Cluster):
        name = estimator.kind if len(estimator.labels) == 1 else "multiway clusters"
    if name not in ("CR0", "CR1"):
        raise InputError(
            f"fit_many does not offer {name}; it has model, OPG, HC0 to HC5, HC4m, and CR0 and CR1 "
            "in one dimension. For the others, call fit on each part"
        )
    return name


def _run(layout: Layout, kernel: Kernel, name: str, bread: str, chosen: Array) -> Batch:
    """Threads share out the fits, or if there are too few of those, each fit's rows."""
    threads, workers = layout.frame.inputs.threads, []
    apart = len(chosen) >= threads
    for _ in range(threads if apart else 1):
        model = Model(layout.rows.take(layout.order), kernel, layout.frame.intercept)
        newton = Newton(model, 1 if apart else threads)
        if layout.codes is not None and layout.clusters is not None:
            newton.sweep.order_groups([(layout.codes, int(layout.clusters.max(initial=1)))])
        elif name != "model":
            newton.sweep.order_outer()
        rule = DISCOUNTS.get(name), HC5_STRETCH if name == "HC5" else 0
        workers.append(Variances(newton, bread == "expected", name == "OPG", *rule, UNSEEN_SHARE))
    return Batch(layout.rows, workers, chosen, layout.starts, layout.clusters)()


def _refuse(layout: Layout, kernel: Kernel, fit: int) -> None:
    rows, frame = layout.one(fit).take(None), layout.frame
    frame.inputs.keep = rows.vectors.get("keep")
    diagnose(Model(rows, kernel, True), frame.inputs, frame.columns, layout.family.y_rule)


def _collect(fits: Fits, layout: Layout, kernel: Kernel, batch: Batch, chosen: Array) -> Array:
    """Apply dispersions and factors. Returns which of the fits lie at their family's limit."""
    spec, name, reports, k = layout.family, fits.estimator, batch.reports, layout.rows.k
    params, model, robust = batch.values.transpose(1, 0, 2)
    n, rank, G = batch.totals["count"], reports["rank"], reports["clusters"]
    clustered, full = layout.codes is not None, kernel.predictors * k
    shown = np.flatnonzero((np.arange(full) % k > 0) | layout.frame.intercept)
    status = np.full(len(chosen), "ok", dtype=object)
    again = spec.at_limit(params[:, full:], reports["typical"]) if kernel.ancillary else n < 0

    notes = {"collinear columns": reports["collinear"], "separation": reports["separated"]}
    if spec.limit and not kernel.ancillary:
        notes["Poisson limit"] = n > 0
    for note, mask in notes.items():
        _add(status, mask != 0, note)
    failed = (batch.status != Status.CONVERGED) | clustered & (G < 2) & (reports["irregular"] == 0)
    status[failed] = "only one cluster"
    for code, reason in REASONS.items():
        status[batch.status == code] = reason
    batch.values[failed] = np.nan

    with np.errstate(divide="ignore", invalid="ignore"):
        left = np.where(n > rank, n - rank, np.nan)
        dispersion = batch.totals["pearson"] / left if kernel.dispersed else np.ones(len(n))
        factors = {"model": dispersion, "OPG": dispersion**2, "HC1": n / left}
        factors["CR1"] = G / (G - 1) * (n - 1) / left
        se = np.sqrt(np.maximum(robust * np.reshape(factors.get(name, 1.0), (-1, 1)), 0))
    df = G - 1.0 if clustered else n - rank if spec.exact_df else np.inf
    fits.params[chosen], fits.se[chosen] = params[:, shown], se[:, shown]
    fits.model_se[chosen] = np.sqrt(model[:, shown] * dispersion[:, None])
    fits.df[chosen] = np.where(failed, np.nan, df)[:, None]
    fits.status[chosen], fits.nobs[chosen] = status, np.where(failed, 0, n).round()
    fits.totals[chosen] = batch.totals
    if spec.limit:
        for j, (key, (value, slope)) in enumerate(spec.ancillary(params[:, full:]).items()):
            error = np.where(again, 0, abs(slope)) * se[:, full + j] if kernel.ancillary else np.nan
            for label, values in ((key, value), (f"{key}_se", error)):
                fits.extras.setdefault(label, np.full(len(fits), np.nan))[chosen] = values
    return again


def _add(status: Array, mask: Array, note: str) -> None:
    status[mask] = [note if old == "ok" else f"{old}; {note}" for old in status[mask]]


def _fit_in_full(fits: Fits, layout: Layout, estimator: Estimator, bread: str, fit: int) -> None:
    """For a fit whose meat is singular, or a multinomial with separation."""
    if isinstance(estimator, Cluster) and layout.clusters is not None and layout.codes is not None:
        units = Labels(layout.codes, np.arange(layout.clusters[fit]))
        estimator = Cluster(units, kind=estimator.kind)
    frame = copy.copy(layout.frame)
    frame.inputs = Inputs(layout.rows.length, frame.inputs.threads)
    try:
        with warnings.catch_warnings(action="ignore", category=FastSandwichWarning):
            result = fit_rows(frame, layout.one(fit), layout.family, estimator, bread)
    except (InputError, ConvergenceError) as error:
        fits.status[fit], fits.nobs[fit] = str(error), 0
        for values in (fits.params, fits.se, fits.model_se, fits.df, *fits.extras.values()):
            values[fit] = np.nan
        return
    for name in ("params", "se", "model_se", "df", *fits.extras):
        getattr(fits, name)[fit] = getattr(result, name)


def _explain_errors(fits: Fits) -> None:
    unseen = (np.isnan(fits.se) & ~np.isnan(fits.params)).any(axis=1)
    exhausted = fits.nobs <= np.isfinite(fits.params).sum(axis=1)
    unit = "cluster" if fits.estimator.startswith("CR") else "row"
    _add(fits.status, unseen & exhausted, "no degrees of freedom")
    _add(fits.status, unseen & ~exhausted, f"one {unit} alone identifies a coefficient")


def _blank_rebased(fits: Fits, layout: Layout) -> None:
    """A fit without a category's base level measured the others from another, unlike the rest."""
    terms = np.resize(layout.frame.names, fits.params.shape[1])  # repeated for each class
    fitted = fits.nobs > 0
    for rows, names in layout.frame.reference_levels():
        lacking = layout.lack(rows) & fitted
        _add(fits.status, lacking, "no base level")
        for values in (fits.params, fits.se, fits.model_se):
            values[np.ix_(lacking, np.isin(terms, names))] = np.nan
