"""Maximum likelihood for a `scipy.stats` family.

Numerical derivatives take hundreds of evaluations of the density. A large sample is therefore
condensed to a few thousand nodes, and each value's score is interpolated from theirs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsandwich import derivatives, engine
from fastsandwich._types import Array, Floats
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.distributions.ascent import Means, ascend
from fastsandwich.distributions.distribution import Chart
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily, bend, straighten
from fastsandwich.errors import InputError
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.results.estimate import Estimate

_NODES = 1500


def fit(family: ScipyFamily, sample: Sample, order: Order) -> tuple[Scores, Estimate]:
    family.check_regular(family.grid[0])
    used, x, w, f = observe(sample.model, ["y", "w", "f"], sample.threads)
    if family.discrete and (broken := used & ((x - family.fixed.get("loc", 0)) % 1 > 0)).any():
        row = broken.argmax()
        raise InputError(f"x must be whole numbers for {family.name}, but row {row} is {x[row]}")
    chart = Chart(family, family.start(sample))
    family.check_smooth(chart.params(chart.origin))
    if not np.isfinite(family.loglik_at(chart, chart.origin, np.array(sample.values[2:]))).all():
        raise InputError(
            f"SciPy's log density for {family.name} is not finite at the least or greatest x, "
            f"{sample.values.low:g} and {sample.values.high:g}"
        )
    inside = slice(None) if used.all() else used
    eta = chart.origin
    for nodes, spread in _condensed(family, sample, x[inside]):
        eta, at = _maximise(family, chart, eta, nodes, spread.T @ (w * f)[inside])
        # A cubic's error is 3/128 of the fourth difference.
        size = np.abs(at.rest[2:-2]) + np.sqrt(at.information.diagonal())
        if (np.abs(np.diff(at.rest, 4, axis=0)) < 1e-6 * size).all():
            break
    weighted, total = np.zeros((len(used), len(eta))), np.sum(w * f)
    weighted[inside] = w[inside, None] * (spread @ at.rest)
    sample.inputs.keep = None if used.all() else used
    frequencies = sample.rows.vectors.get("freq_weights")
    scores = engine.given_scores(weighted, family.names, sample.inputs, order, frequencies)
    scores.information = total * at.information
    scores.bread = np.linalg.inv(scores.information).astype(float)
    params, transform, loglik = chart.params(eta), chart.jacobian(eta), total * at.loglik
    estimate = Estimate("", list(family.names), params, transform, scores.bread, scores.n, loglik)

    def refit(counts: Floats) -> Floats:
        return _maximise(family, chart, eta, nodes, spread.T @ (w * counts)[inside])[0] - eta

    def hessians(rows: Array) -> Floats:
        _, u, h = family.terms(chart, eta, x[rows])
        linear = estimate.inverse.T @ h @ estimate.inverse
        return np.asarray(w[rows, None, None] * (chart.curvature(eta, u) - linear))

    scores.refit, scores.straighten = refit, estimate.straightener(chart, eta)
    scores.hessians = hessians
    return scores, estimate


def _maximise(
    family: ScipyFamily, chart: Chart, start: Floats, nodes: Floats, weights: Floats
) -> tuple[Floats, Means]:
    """The maximum, with each node's score as the `rest` of its means."""
    shares, zero = weights / weights.sum(), 0 * start

    def means(eta: Floats) -> Means:
        loglik = family.local(chart, eta, nodes)
        u, hessian = derivatives.scores(loglik, zero), derivatives.hessian(loglik, zero, shares)
        return Means(float(shares @ loglik(zero)), shares @ u, -hessian, u)

    with np.errstate(all="ignore"):
        return ascend(family, chart, means, start, means(start))


def _condensed(family: ScipyFamily, sample: Sample, x: Floats) -> Iterator[tuple[Floats, Any]]:
    """Nodes, with the sparse matrix that spreads values at them to x. The last are x's own."""
    from scipy.sparse import csr_array

    n, (low, high) = len(x), family.support
    if not family.discrete and n > 4 * _NODES and low < x.min() and x.max() < high:
        lower, median, upper = sample.quantiles(0.25, 0.5, 0.75)
        scale = low, high, median, upper - lower or np.sqrt(sample.values.variance)
        t = straighten(x, *scale)
        first, step = t.min(), np.ptp(t) / (_NODES - 1)
        t = (t - first) / step
        left = np.clip(t.astype(np.intp) - 1, 0, _NODES - 4)
        t -= left
        a, b = t * (t - 1), (t - 2) * (t - 3)
        lagrange = np.column_stack([(1 - t) * b / 6, t * b / 2, a * (3 - t) / 2, a * (t - 2) / 6])
        columns = left[:, None] + np.arange(4)
        matrix = csr_array((lagrange.ravel(), columns.ravel(), np.arange(0, 4 * n + 1, 4)))
        yield bend(first + step * np.arange(_NODES), *scale), matrix
    nodes, which = np.unique(x, return_inverse=True)
    yield nodes, csr_array((np.ones(n), which, np.arange(n + 1)))
