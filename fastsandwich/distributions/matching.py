"""A fit that matches means: estimate, information and meat all come from one pass."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.identification import lone_directions
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.distributions.distribution import Distribution, Matching, check_unit
from fastsandwich.distributions.exponential import ExponentialFamily
from fastsandwich.distributions.sample import Sample
from fastsandwich.errors import InputError
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.families.statistics import Kind, Statistics
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import CHANGED, observe
from fastsandwich.kernels.fitting.summary import Summary
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.results.estimate import Estimate

_ORDERS = Order(), Order(outer=True)


class _Scores(Scores):
    known = Known.FAMILY

    def __init__(self, summary: Summary, inputs: Inputs):
        order = _ORDERS[summary.outer_products is not None]
        super().__init__(summary.model, inputs, summary, order)  # type: ignore[arg-type]
        self._digest = self.__dict__.pop("fingerprint")

    @cached_property
    def fingerprint(self) -> int:  # type: ignore[override]
        """The other passes' fingerprint would double the time of the fit, so waits for a use."""
        model = Model(self.model.rows, Statistics(Kind.POWERS, 1, -math.inf, math.inf), True)
        if Summary(model, self.threads).fingerprint != self._digest:
            raise InputError(CHANGED)
        return self.sweep(Want.FINGERPRINT).fingerprint


@lone_directions.register
def _(scores: _Scores, units: Labels | None, meat: Floats) -> Floats | None:
    """Every row informs every direction alike, so only an only row is alone in any."""
    return np.sqrt(scores.bread) if scores.n == 1 else None


def summarise(
    family: Distribution, kind: Kind, sample: Sample, base: Family | None = None
) -> tuple[Statistics, Summary]:
    """The sample's statistics, if they are any member's."""
    k = len(family.names)
    at, summary = sample.summarise(kind, k, base)
    if k > 1:
        family.check_varies(summary.least, summary.greatest)
        # The second statistic is never negative for powers, and never positive for the rest.
        second = at.means[1]
        family.check_varies(0, max(second if kind <= Kind.LOGS else -second, 0))
    if kind == Kind.POWERS:
        check_unit(at.spread)
    if k > 2:
        at.add_to_means(
            Sweep(summary.model, sample.threads)(Want.SCORE).score / summary.totals["weight"]
        )
    return at, summary


def _working(at: Statistics, slopes: Any, covariance: Any) -> tuple[Floats, Floats, Floats]:
    """The natural parameters' transform, information and bread, for one unit of weight.

    Two statistics are first made uncorrelated: under long tails, the inverse of their covariance
    would lose the second in the first. Lists are used, as arrays would show in a small fit's time.
    """
    if len(slopes) > 2:
        return slopes @ covariance, covariance, np.linalg.inv(covariance).astype(float)
    first, last = covariance[0][0], covariance[-1][-1]
    if len(slopes) == 1:
        parts = [[[slopes[0][0] * first]], [[first]], [[1 / first]]]
    else:
        at.tilt = tilt = covariance[0][1] / last
        first = max(first - tilt * covariance[0][1], 1e-16 * first)
        transform = [[p * first, (q + tilt * p) * last] for p, q in slopes]
        parts = [transform, [[first, 0], [0, last]], [[1 / first, 0], [0, 1 / last]]]
    return tuple(np.array(parts, float))


def _tabulate(
    matching: Matching, sample: Sample, at: Statistics, estimate: Estimate,
    codes: Array, units: int, base: Floats | None,
) -> Callable[[Floats], Floats]:  # fmt: skip
    """`Scores.tabulate`: a resample's means follow from the units' sums of the statistics."""
    _, w, u = observe(Model(sample.rows, at.copy(), True), ["w", "u"], sample.threads)
    columns = w, u[:, 0] ** 2 / np.where(w > 0, w, 1), *u.T  # u is weighted
    bins, repeats = codes + np.intp(1), 1 if base is None else base
    table = np.array([np.bincount(bins, c * repeats, units + 1)[1:] for c in columns]).T
    variance = table[:, 1].sum() / table[:, 0].sum()

    def changes(counts: Floats) -> Floats:
        sums, params = counts @ table, np.full((len(counts), u.shape[1]), np.nan)
        squares, means = sums[:, 1] / sums[:, 0], sums[:, 2:] / sums[:, :1]
        # A resample far narrower than the sample would lose its spread to cancellation.
        wide = squares - means[:, 0] ** 2 > 1e-3 * (squares + variance)
        for draw, shifts in zip(np.flatnonzero(wide).tolist(), means[wide].tolist(), strict=True):
            (moved := at.copy()).add_to_means(shifts)
            if len(shifts) < 3:  # higher powers stay about the old centre
                moved.standardise()
            with suppress(InputError):
                params[draw] = matching.solve(moved)
        return np.asarray((params - estimate.params) @ estimate.inverse.T)

    return changes


def fit(
    family: Distribution, matching: Matching, sample: Sample, method: str
) -> tuple[Scores, Estimate]:
    law = None  # if the fit is by likelihood, as it is under either method for one listed parameter
    if isinstance(family, ExponentialFamily) and (method == "mle" or len(family.names) == 1):
        law = family
    at, summary = summarise(family, matching.kind, sample, law.base if law else None)
    params = matching.solve(at)
    slopes, covariance = matching.linearise(at, *params)
    k, weight, notes, dispersion = len(params), summary.totals["weight"], [], 1.0
    if not math.isfinite(covariance[-1][-1]):
        covariance, dispersion = np.eye(k), math.nan
        notes = [f"The fitted model lacks moments of order {2 * k}, so has no errors of its own."]
    transform, information, bread = _working(at, slopes, covariance)
    at.set_covariance(information)
    summary.cross_multiply()
    scores = _Scores(summary, sample.inputs)
    scores.information, scores.bread = information * weight, bread / weight
    scores.dispersion = dispersion
    loglik = weight * law.loglik(*params) + summary.totals["constant"] if law else math.nan
    estimate = family.estimate(scores, np.array(params), transform, loglik)
    estimate.dispersion, estimate.law, estimate.notes = dispersion, law, notes

    def refit(frequencies: Floats) -> Floats:
        moved = matching.solve(
            summarise(family, matching.kind, sample.replacing(freq_weights=frequencies))[0]
        )
        return estimate.inverse @ (moved - estimate.params)

    def hessians(rows: Array) -> Floats:
        assert law is not None
        _, w, u = observe(summary.model.over(sample.rows.take(rows)), ["w", "u"], sample.threads)
        entries = law.information(params, (u @ estimate.inverse).T / w)
        return np.array([[-w * entry for entry in row] for row in entries]).transpose(2, 0, 1)

    scores.refit, scores.hessians = refit, hessians if law else None
    scores.tabulate = partial(_tabulate, matching, sample, at, estimate)
    return scores, estimate
