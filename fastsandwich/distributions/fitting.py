"""`fit_distribution`: a distribution fitted to a sample."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastsandwich import covariance, engine
from fastsandwich._types import Floats
from fastsandwich.config import thread_count
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.data.arrays import as_vector
from fastsandwich.data.design import drops_missing, read_rows
from fastsandwich.data.inputs import Inputs
from fastsandwich.distributions import moments, numerical
from fastsandwich.distributions.distribution import Distribution
from fastsandwich.distributions.listed import Listed
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily, resolve
from fastsandwich.errors import ConvergenceError, InputError, choose
from fastsandwich.kernels.families.densities import Moments
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.result import Result, assemble

_METHODS = {"mle": "maximum likelihood", "moments": "the method of moments"}


def fit_distribution(
    x: Any,
    distribution: Any,
    *,
    method: str = "mle",
    vcov: str | Estimator = "HC1",
    weights: Any = None,
    freq_weights: Any = None,
    trials: Any = None,
    fixed: Mapping[str, float] | None = None,
    missing: str | None = None,
    threads: int | None = None,
) -> Result:
    """Fit a distribution to a sample, with errors that hold if it is the wrong one.

    Parameters
    ----------
    x
        The sample: a real vector, read in place.
    distribution
        "normal" (mean, sd), "exponential" (rate), "poisson" (rate), "bernoulli" (p), "binomial"
        (p), "gamma" (shape, scale), "weibull" (shape, scale), "lognormal" (meanlog, sdlog),
        "beta" (a, b), "student_t" (df, loc, scale), "negative_binomial" (mean, theta), or any
        other `scipy.stats` family or its name (its shapes, then loc and scale if continuous).
    method
        "mle", or "moments" to match the first k raw moments.
    vcov
        "model", "OPG", "HC0", "HC1", or a value such as `Cluster(labels)`.
    weights, freq_weights
        Sampling weights, and whole numbers of copies of each value.
    trials
        For "binomial": one number, or one for each value.
    fixed
        Parameters of a `scipy.stats` family to hold at given values, such as {"loc": 0}.
    missing
        "raise" (the default) or "drop", for missing values in any per-row argument.
    threads
        The most threads to use. By default, what OpenMP and the container allow.
    """
    family, method = resolve(distribution, fixed), choose("method", method, _METHODS)
    if (trials is None) == (family.name == "binomial"):
        raise InputError(
            '"binomial" needs trials=' if trials is None else 'trials applies only to "binomial"'
        )
    if method == "moments":
        family.check_identified()
    dropping = drops_missing(missing)
    values = as_vector("x", x)
    if not len(values):
        raise InputError("x is empty")
    inputs = Inputs(len(values), thread_count(threads), dropping=dropping, source="x")
    inputs.align("x", x)
    estimator = covariance.resolve(vcov).bind(inputs)
    if isinstance(trials, Real):
        trials = np.broadcast_to(float(trials), len(values))
    rows = read_rows(
        [], inputs, y=values, weights=weights, freq_weights=freq_weights, trials=trials
    )
    sample = Sample(rows, inputs, *family.admissible(method))

    # One listed parameter is a function of the mean under either method.
    if isinstance(family, Listed) and (method == "mle" or len(family.names) == 1):
        scores, estimate = _likelihood(family, sample, estimator.order())
    elif method == "moments":
        scores, estimate = _moments(family, sample, estimator.order())
    else:
        assert isinstance(family, ScipyFamily)
        scores, estimate = numerical.fit(family, sample, estimator.order())
    estimate.title = (
        f"{family.name.replace('_', ' ').capitalize()} distribution, by {_METHODS[method]}"
    )
    estimate.positive = np.array([link in ("log", "logit") for link in family.links])
    if "logit" in family.links:
        estimate.bounded = np.array(family.links) == "logit"
    return assemble(estimate, scores, estimator)


def _run(model: Model, sample: Sample, order: Order, solved: bool) -> Scores:
    scores = engine.maximise(model, sample.inputs, order, [], solved=solved)
    scores.k, scores.known = model.size, Known.FAMILY
    return scores


def _likelihood(
    family: Listed, sample: Sample, order: Order, start: Floats | None = None
) -> tuple[Scores, Estimate]:
    chart = family.chart(family.start(sample) if start is None else start)
    model = Model(sample.rows, family.family(chart.centre, chart.spread), True)
    eta = model.array("params")
    eta[:] = chart.origin
    try:
        scores = _run(model, sample, order, family.exact)
    except ConvergenceError:
        if not np.abs(eta - chart.origin).max() > 15:
            raise
        scores = None
    with np.errstate(all="ignore"):
        family.check_regular(chart.params(eta))
        if scores is None or not scores.free.all():
            raise family.no_maximum(chart.params(eta))
    loglik = scores.totals["loglik"] + scores.totals["constant"]
    better = family.better_start(sample, loglik / scores.totals["weight"])
    if start is None and better is not None:
        return _likelihood(family, sample, order, better)
    estimate = engine.describe(scores, "", list(family.names), loglik)
    estimate.law = family
    estimate.params, estimate.transform = chart.params(eta), chart.jacobian(eta)
    estimate.chart, straighten = chart, estimate.straightener(chart, eta)

    def interior(changes: Floats) -> Floats:
        """A refit that ends on a boundary has failed."""
        with np.errstate(all="ignore"):
            failed = family.at_limit(chart.params(eta + changes))
        return np.where(failed[:, None], np.nan, straighten(changes))

    scores.straighten = interior
    return scores, estimate


@dataclass
class _MomentChart:
    """From the means of the powers of (x - mean) / sd to the parameters that have them."""

    family: Distribution
    anchor: Floats
    mean: float
    sd: float

    def params(self, eta: Floats) -> Floats:
        return np.apply_along_axis(self._solve, -1, eta)

    def _solve(self, means: Floats) -> Floats:
        try:
            return moments.solve(self.family, [self.anchor], self.mean, self.sd, means)[0]
        except InputError:
            return np.full(len(means), np.nan)

    def curvature(self, eta: Floats, scores: Floats) -> Floats:
        """None, since the weights of the moment conditions count as fixed."""
        return np.zeros((1, 1, 1))


def _moments(family: Distribution, sample: Sample, order: Order) -> tuple[Scores, Estimate]:
    k, (mean, variance, _, _) = len(family.names), sample.values
    if k > 1:
        family.check_spread(sample.values)
    sd, means = math.sqrt(variance) or 1, np.array([0.0, 1, 0, 3][:k])

    def fit(precision: Floats, order: Order) -> Scores:
        model = Model(sample.rows, Moments(mean, sd, precision), True)
        model.array("params")[:] = means
        scores = _run(model, sample, order, solved=True)
        means[:] = model.array("params")
        return scores

    if k > 2:
        fit(np.eye(k), Order())
    params, slopes = moments.solve(family, family.candidates(sample), mean, sd, means)
    spread = moments.model_covariance(family, params, mean, sd)
    has_errors = np.isfinite(spread).all()
    scores = fit(np.linalg.inv(spread).astype(float) if has_errors else np.eye(k), order)
    if not has_errors:
        scores.dispersion = math.nan
    estimate = engine.describe(scores, "", list(family.names), math.nan)
    estimate.params, estimate.transform = params, slopes
    estimate.chart = _MomentChart(family, params, mean, sd)
    scores.straighten = estimate.straightener(estimate.chart, means)
    if not has_errors:
        estimate.notes.append(
            f"The fitted model lacks moments of order {2 * k}, so has no errors of its own."
        )
    return scores, estimate
