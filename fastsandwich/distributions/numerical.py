"""Maximum likelihood for a `scipy.stats` family, on a condensed sample."""

import math
from dataclasses import dataclass

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.distributions.ascent import Means, ascend
from fastsandwich.distributions.condensed import Condensed, condensations
from fastsandwich.distributions.distribution import Chart
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily
from fastsandwich.distributions.starts import starts
from fastsandwich.errors import InputError
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.results.estimate import Estimate

_LAST_PASS = int(Want.FINAL | Want.FINGERPRINT)


@dataclass
class Climb:
    """From `eta` to where it ends. The `rest` of its means is each node's score and Hessian."""

    family: ScipyFamily
    chart: Chart
    eta: Floats
    condensed: Condensed
    shares: Floats

    def __post_init__(self) -> None:
        self.eta, self.at, self.found = ascend(
            self.family, self.chart, self.means, self.eta, self.means(self.eta)
        )
        self.params = self.chart.params(self.eta)

    def means(self, eta: Floats, axes: Floats | None = None, reach: float = 1) -> Means:
        loglik, u, h = self.family.terms(self.chart, eta, self.condensed.nodes, axes, reach)
        return Means(float(self.shares @ loglik), self.shares @ u, h.T @ self.shares, (u, h))

    def _sandwich(self, at: Means) -> tuple[Floats, Floats, Floats]:
        """The bread, each node's influence, and roughly its covariance."""
        influence = at.rest[0] @ (bread := np.linalg.inv(at.information).astype(float))
        return bread, influence, influence.T * np.abs(self.shares) @ influence

    def is_interpolated(self) -> bool:
        (u, h), within = self.at.rest, self.condensed.interpolates
        roots = np.sqrt(np.abs(self.at.information.diagonal()))
        if not (close := within(u, roots, 2e-7)) or not self.found:
            return close
        # An influence is a difference of scores, and a corner shows most in the Hessian.
        _, influence, cov = self._sandwich(self.at)
        return within(influence, cov.diagonal() ** 0.5, 2e-6) and within(
            h, np.outer(roots, roots), 1e-5
        )

    def sharpen(self) -> None:
        """Where the sandwich magnifies rounding, find steps on which its errors agree.

        A ridge is differentiated along its own axes, and a faint curvature with longer steps.
        """
        (bread, _, cov), H = self._sandwich(self.at), self.at.information
        sizes = self.family.sizes(self.chart, self.eta)
        noise = np.sqrt(H.diagonal() + sizes**-2)
        if (np.abs(bread) @ noise * (np.abs(cov) @ noise) < 1e3 * cov.diagonal()).all():
            return
        axes = np.linalg.inv(np.linalg.cholesky(H + np.diag(sizes**-2)))
        trials = [self.means(self.eta, axes, reach) for reach in (1, 2, 4, 8, 16)]
        errors = np.log([self._sandwich(at)[2].diagonal() for at in trials]) / 2
        gaps = np.nan_to_num(np.abs(np.diff(errors, axis=0)).max(axis=1), nan=math.inf)
        if gaps.min() > 1e-3:
            raise InputError(
                f"SciPy's log density for {self.family.name} has too few digits for this sample's "
                "standard errors: an outlier is too far out, or a parameter is all but redundant"
            )
        self.at = trials[gaps.argmin()]


@np.errstate(all="ignore")
def maximise(family: ScipyFamily, sample: Sample) -> Climb:
    """A maximum counts only if no earlier climb rose higher on its way to a boundary."""
    best = None
    for start in starts(family, sample):
        climb = _climb(family, sample, start)
        if (best := best if best and climb.at.loglik < best.at.loglik else climb).found:
            break
    assert best is not None
    family.check_regular(best.params)
    if not best.found:
        family.check_vanishing(best.params, sample)
        raise family.no_maximum(best.params)
    return best


def _climb(family: ScipyFamily, sample: Sample, start: Floats) -> Climb:
    chart, (_, _, least, greatest) = Chart(family, start), sample.values
    eta, found = chart.origin, True
    if not np.isfinite(family.loglik_at(chart, eta[None], np.array([least, greatest]))).all():
        raise InputError(
            f"SciPy's log density for {family.name} is not finite at the least or greatest x, "
            f"{least:g} and {greatest:g}"
        )
    for condensed in condensations(family, sample):
        if not found and condensed.exact and len(condensed.nodes) > 2 * len(sample.thinned[0]):
            # Spare a large sample the long climb that ends in a refusal. It may be the extremes'.
            x, weights = sample.thinned
            few = Sample.of(
                np.r_[least, x, greatest], np.pad(weights, 1, constant_values=0.5 / sample.rows.n)
            )
            if not (rough := _climb(family, few, start)).found:
                return rough
            eta = rough.eta
        climb = Climb(family, chart, eta, condensed, condensed.shares)
        found = climb.found
        suspects = [climb.params] if found else [climb.params, start]  # a failure may end anywhere
        if not (family.discrete or any(family.is_smooth(point, sample) for point in suspects)):
            if found and family.is_smooth(start, sample):
                climb.sharpen()  # or the roughness is only rounding
            raise InputError(
                f"{family.name}'s log density is not smooth: it has a corner that moves with the "
                'parameters, so there is no Hessian for a sandwich; use method="moments"'
            )
        if climb.is_interpolated():
            break
        eta = climb.eta if found else eta
    return climb


@np.errstate(all="ignore")
def fit(family: ScipyFamily, sample: Sample, order: Order) -> tuple[Scores, Estimate]:
    x, loc = sample.rows.vectors["y"], family.fixed.get("loc", 0)
    if family.discrete and (x.dtype.kind == "f" or loc % 1) and sample.values:
        used, y = sample.read("y")
        if (broken := used & (y - loc != np.floor(y - loc))).any():
            row = broken.argmax()
            raise InputError(
                f"x must be whole numbers for {family.name}, but row {row} is {y[row]}"
            )
    climb = maximise(family, sample)
    climb.sharpen()
    chart, eta, at, condensed = climb.chart, climb.eta, climb.at, climb.condensed
    condensed.set_scores(at.rest[0])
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
    estimate = family.estimate(scores, climb.params, chart.jacobian(eta), loglik * weight)

    @np.errstate(all="ignore")
    def refit(frequencies: Floats) -> Floats:
        rows = condensed.sample.replacing(freq_weights=frequencies).rows
        shares = condensed.share_out(condensed.kernel.power_sums(rows, sample.threads))
        again = Climb(family, chart, eta, condensed, shares)
        return again.eta - eta if again.found else eta * np.nan

    def hessians(rows: Array) -> Floats:
        _, y, w = scores.observe("y", "w", rows=rows)
        y = y if condensed.sample is sample else condensed.nodes[y.astype(np.intp)]
        _, u, h = family.terms(chart, eta, y)
        linear = estimate.inverse.T @ h @ estimate.inverse
        return np.asarray(w[:, None, None] * (chart.curvature(eta, u) - linear))

    scores.refit, scores.straighten = refit, estimate.straightener(chart, eta)
    scores.hessians = hessians
    return scores, estimate
