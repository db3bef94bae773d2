"""`fit_distribution`: a distribution fitted to a sample."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fastsandwich import covariance, engine
from fastsandwich.arguments import choose
from fastsandwich.config import thread_count
from fastsandwich.covariance import Estimator
from fastsandwich.data.arrays import as_vector
from fastsandwich.data.design import drops_missing, read_rows
from fastsandwich.data.inputs import Inputs
from fastsandwich.distributions import matching, numerical
from fastsandwich.distributions.catalogue import resolve
from fastsandwich.distributions.iterated import Iterated
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily
from fastsandwich.errors import InputError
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
    family.check_trials(trials)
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
    if (matched := family.matching(method, sample)) is not None:
        scores, estimate = matching.fit(family, matched, sample, method)
    elif isinstance(family, Iterated):
        scores, estimate = family.fit(sample, estimator.order())
    else:
        assert isinstance(family, ScipyFamily)
        scores, estimate = numerical.fit(family, sample, estimator.order())
    estimate.title = (
        f"{family.name.replace('_', ' ').capitalize()} distribution, by {_METHODS[method]}"
    )
    if inputs.keep is not None:
        estimate.notes.insert(0, engine.dropped_note(len(inputs.keep) - inputs.keep.sum()))
    return assemble(estimate, scores, estimator)
