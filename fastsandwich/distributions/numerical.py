"""Maximum likelihood for a `scipy.stats` family.

Numerical derivatives take hundreds of evaluations of the density. The sample is therefore
condensed to the nodes of piecewise polynomials, which give each value's score from theirs.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.distributions.ascent import Means, ascend
from fastsandwich.distributions.distribution import Chart
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily, bend
from fastsandwich.errors import InputError
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.families.interpolant import ORDER, Interpolant
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.results.estimate import Estimate

_MOST_PANELS = 20_000
_LAST_PASS = int(Want.FINAL | Want.FINGERPRINT)
_CHEBYSHEV = np.cos(np.pi * np.arange(0.5, ORDER) / ORDER)
_TO_POWERS = np.linalg.inv(np.vander(_CHEBYSHEV, increasing=True))  # from values at those nodes


@dataclass
class _Condensed:
    """Nodes, a row for each panel of a kernel that holds any of the sample."""

    kernel: Interpolant
    sample: Sample
    nodes: Floats

    def __post_init__(self) -> None:
        self.sums = self.kernel.power_sums(self.sample.rows, self.sample.threads)
        self.occupied = self.sums[:, 0] > 0
        self.exact = self.nodes.shape[1] == 1
        self.nodes = self.nodes[self.occupied].ravel()
        self.to_powers = np.eye(1) if self.exact else _TO_POWERS

    def maximise(
        self, family: ScipyFamily, chart: Chart, start: Floats, sums: Floats
    ) -> tuple[Floats, Means, bool]:
        """With each node's score as the `rest` of the means. `sums` are the kernel's."""
        shares = (sums[self.occupied] @ self.to_powers).ravel() / sums[:, 0].sum()

        def means(eta: Floats) -> Means:
            loglik, u, h = family.terms(chart, eta, self.nodes)
            return Means(float(shares @ loglik), shares @ u, h.T @ shares, u)

        with np.errstate(all="ignore"):
            return ascend(family, chart, means, start, means(start))

    def interpolates(self, at: Means) -> bool:
        """Hand the scores to the kernel. Their last Chebyshev coefficient shows its error."""
        values = at.rest.reshape(-1, len(self.to_powers), len(at.score))
        table = np.zeros((len(self.occupied), *values.shape[1:]))
        table[self.occupied] = powers = self.to_powers @ values
        self.kernel.set_scores(table)
        size = np.abs(values).min(axis=1) + np.sqrt(np.abs(at.information.diagonal()))
        return self.exact or bool((np.abs(powers[:, -1]) < 2 ** (ORDER - 2) * 2e-7 * size).all())


def _condensations(family: ScipyFamily, sample: Sample) -> Iterator[_Condensed]:
    """Ever finer panels. The last has a panel for each distinct value."""
    k, (low, high), (least, greatest) = len(family.names), family.support, sample.values[2:]
    if family.discrete:
        if (count := round(greatest - least) + 1) < _MOST_PANELS:
            kernel = Interpolant(k, low, high, least, 0)
            kernel.set_panels(0, 1, count)
            yield _Condensed(kernel, sample, least + np.arange(count, dtype=float)[:, None])
            return
    elif low < least < greatest < high:
        (lower, _, upper), scale = sample.quartiles, family.scale_of(sample)
        kernel = Interpolant(k, *scale)
        first, lower, upper, last = map(kernel.straighten, (least, lower, upper, greatest))
        for fineness in 4, 20, 200:
            panels = fineness * (last - first) / min(upper - lower or 1, 2)
            if (
                not 0
                < panels
                < (_MOST_PANELS if fineness == 4 else min(_MOST_PANELS, sample.rows.n / 4))
            ):
                break
            width = (last - first) / (count := math.ceil(panels))
            kernel.set_panels(first + width / 2, width, count)
            t = first + width * (np.arange(0.5, count)[:, None] + _CHEBYSHEV / 2)
            yield _Condensed(kernel, sample, bend(t, *scale))
    used, x = observe(Model(sample.rows, Family(), True), ["y"], sample.threads)
    nodes, x[used] = np.unique(x[used], return_inverse=True)
    kernel = Interpolant(k, low, high, 0, 0)
    kernel.set_panels(0, 1, len(nodes))
    yield _Condensed(kernel, sample.replacing(y=x), nodes[:, None])


class Climb(NamedTuple):
    chart: Chart
    eta: Floats
    at: Means
    found: bool
    condensed: _Condensed


def maximise(family: ScipyFamily, sample: Sample) -> Climb:
    """A maximum counts only if no earlier climb rose higher on its way to a boundary."""
    best = None
    for start in family.starts(sample):
        climb = _climb(family, sample, start)
        if (best := best if best and climb.at.loglik < best.at.loglik else climb).found:
            break
    assert best is not None
    with np.errstate(all="ignore"):
        family.check_regular(params := best.chart.params(best.eta))
    if not best.found:
        raise family.no_maximum(params)
    return best


def _climb(family: ScipyFamily, sample: Sample, start: Floats) -> Climb:
    chart, (_, _, least, greatest) = Chart(family, start), sample.values
    eta, found = chart.origin, True
    if not np.isfinite(family.loglik_at(chart, eta[None], np.array([least, greatest]))).all():
        raise InputError(
            f"SciPy's log density for {family.name} is not finite at the least or greatest x, "
            f"{least:g} and {greatest:g}"
        )
    for condensed in _condensations(family, sample):
        if not found and condensed.exact and len(sample.thinned[0]) < len(condensed.nodes):
            # Spare a large sample the long climb that ends in a refusal.
            if not (rough := _climb(family, Sample.of(*sample.thinned), start)).found:
                return rough
            eta = rough.eta
        with np.errstate(all="ignore"):
            reached, at, found = condensed.maximise(family, chart, eta, condensed.sums)
            accurate, params = condensed.interpolates(at), chart.params(reached)
        suspects = [params] if found else [params, start]  # a failed climb may end anywhere
        if not (family.discrete or any(family.is_smooth(point, sample) for point in suspects)):
            raise InputError(
                f"{family.name}'s log density is not smooth: it has a corner that moves with the "
                'parameters, so there is no Hessian for a sandwich; use method="moments"'
            )
        if accurate:
            break
        eta = reached if found else eta
    return Climb(chart, reached, at, found, condensed)


def fit(family: ScipyFamily, sample: Sample, order: Order) -> tuple[Scores, Estimate]:
    x, loc = sample.rows.vectors["y"], family.fixed.get("loc", 0)
    if family.discrete and (x.dtype.kind == "f" or loc % 1) and sample.values:
        used, y = observe(Model(sample.rows, Family(), True), ["y"], sample.threads)
        if (broken := used & (y - loc != np.floor(y - loc))).any():
            row = broken.argmax()
            raise InputError(
                f"x must be whole numbers for {family.name}, but row {row} is {y[row]}"
            )
    chart, eta, at, _, condensed = maximise(family, sample)
    model = Model(condensed.sample.rows, condensed.kernel, True)
    scores = Scores(
        model, sample.inputs, order.place(Sweep(model, sample.threads))(_LAST_PASS), order
    )
    weight = scores.totals["weight"]
    scores.known, scores.information = Known.LIKELIHOOD, weight * at.information
    scores.bread = np.linalg.inv(scores.information).astype(float)
    (x, shares), loglik = sample.thinned, at.loglik
    if len(x) == scores.totals["rows"]:  # the last few digits cost little
        loglik = family.loglik_at(chart, eta[None], x)[0] @ shares
    params, transform, loglik = chart.params(eta), chart.jacobian(eta), loglik * weight
    estimate = Estimate("", list(family.names), params, transform, scores.bread, scores.n, loglik)

    def refit(frequencies: Floats) -> Floats:
        rows = condensed.sample.replacing(freq_weights=frequencies).rows
        sums = condensed.kernel.power_sums(rows, sample.threads)
        reached, _, found = condensed.maximise(family, chart, eta, sums)
        return reached - eta if found else eta * np.nan

    def hessians(rows: Array) -> Floats:
        _, y, w = scores.observe("y", "w", rows=rows)
        y = y if condensed.sample is sample else condensed.nodes[y.astype(np.intp)]
        _, u, h = family.terms(chart, eta, y)
        linear = estimate.inverse.T @ h @ estimate.inverse
        return np.asarray(w[:, None, None] * (chart.curvature(eta, u) - linear))

    scores.refit, scores.straighten = refit, estimate.straightener(chart, eta)
    scores.hessians = hessians
    return scores, estimate
