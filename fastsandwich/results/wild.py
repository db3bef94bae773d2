"""The wild cluster bootstrap, which after a pass or two needs only sums by cluster.

Under the null hypothesis, let n_g be cluster g's part in the tested contrast and v_g its random
weight. A draw's estimate is sum(v n). For least squares its refit moves the coefficients by
w = B sum(v s), and leaves cluster g with v_g n_g - m_g . w, where m_g is the contrast's column of
that cluster's information. Squares of these expand into three more sums over clusters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.absorb.scores import AbsorbedScores
from fastsandwich.absorb.wild import effect_terms
from fastsandwich.arguments import choose, confidence, generator, whole
from fastsandwich.covariance.cluster import Cluster
from fastsandwich.covariance.independent import HC
from fastsandwich.covariance.scores import Scores
from fastsandwich.covariance.sums import cross_products
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.kernels.base.mapping import in_blocks
from fastsandwich.kernels.meats.wild import draw_sums
from fastsandwich.results.constrained import constrained
from fastsandwich.results.covariance import Covariance
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.inference import departures
from fastsandwich.results.restrictions import restrictions

_WEIGHTS = {
    "rademacher": np.array([1.0, -1.0]),
    "webb": np.sqrt([1, 0.5, 1.5, 1, 0.5, 1.5]) * [1, 1, 1, -1, -1, -1],
}
_MOST_COPIES = 10**8  # numbers in the scores of repeated rows, each of which gets its own weight


@dataclass(frozen=True)
class WildTest:
    """`pvalue` is the share of the `draws` with a t at least as far from zero as `statistic`.

    If `enumerated`, the draws were all the patterns of weights. `df`, the number of clusters less
    one, plays no part in the p-value. `interval` holds the bounds, if a level was given.
    """

    statistic: float
    df: float
    pvalue: float
    draws: int
    enumerated: bool
    interval: tuple[float, float] | None = None


class _Null(NamedTuple):
    """The fit under one null hypothesis: the data's t without a factor, and by cluster n, B s, m.

    The score bootstrap does not refit its draws, so the last two have no columns.
    """

    t: float
    parts: Floats
    moves: Floats
    slopes: Floats


def _unit_scores(scores: Scores, estimator: Cluster | HC) -> Floats:
    """A row for each independent unit that is in use."""
    if isinstance(estimator, Cluster):
        (groups,) = scores.group_sums(estimator.labels[0])
        scores.release()
        return groups.sums.compress(groups.sizes > 0, axis=0)
    _, rows, copies = scores.observe("scores", "f")
    if scores.n == scores.totals["rows"] == len(rows):
        return rows
    if (scores.n - len(rows)) * rows.shape[1] > _MOST_COPIES:
        raise InputError(
            f"wild_test would draw a weight for each of {scores.n:,.0f} repeated rows; with so "
            "many, wald is as accurate"
        )
    return np.repeat(rows, copies.astype(np.int64), axis=0)


def _least_squares(
    scores: Scores, estimator: Cluster | HC, contrast: Floats
) -> Callable[[float], _Null]:
    """The null fit, as a function of the estimate's excess over the hypothesis."""
    along, fitted = scores.bread @ contrast, _unit_scores(scores, estimator)
    # Scores are linear in the step. This one changes the residuals by their own size.
    length = scores.dispersion * math.sqrt(scores.n)
    slopes = _unit_scores(scores.moved(-length * along), estimator)
    slopes -= fitted
    slopes /= length

    def null(gap: float) -> _Null:
        distance = gap / (contrast @ along)
        moves, pulls = (fitted + distance * slopes) @ scores.bread, slopes
        parts = moves @ contrast
        if isinstance(scores, AbsorbedScores):
            clusters = estimator.labels[0] if isinstance(estimator, Cluster) else None
            if effects := effect_terms(scores, clusters, -distance * along, -length * along):
                moves = np.hstack([moves, effects[0] / length])
                pulls = np.hstack([slopes, effects[1]])
        return _Null(gap / float(np.linalg.norm(fitted @ along)), parts, moves, pulls)

    return null


def _score_bootstrap(
    scores: Scores, estimator: Cluster | HC, contrast: Floats, gap: float
) -> _Null:
    moved, along = constrained(scores, contrast, -gap)
    parts = _unit_scores(moved, estimator) @ along
    nothing = np.empty((len(parts), 0))
    return _Null(float(parts.sum() / np.linalg.norm(parts)), parts, nothing, nothing)


def _pvalue(null: _Null, points: Floats, key: int | None, draws: int, threads: int) -> float:
    """The share of the draws with a t as large as the data's."""
    parts, moves, slopes = map(np.ascontiguousarray, null[1:])
    # The data are the draw with every weight 1. It must tie with itself, whatever the rounding.
    left = parts - slopes @ moves.sum(axis=0)
    threshold = max(abs(parts.sum()) / float(np.linalg.norm(left)) - 1e-10, 0) ** 2
    k, squares = moves.shape[1], cross_products(slopes, threads)
    # Threads share out the clusters if they are many, and otherwise the draws.
    across, within = (1, threads) if len(parts) > 256 * threads else (threads, 1)

    def count(block: slice) -> int:
        sums = draw_sums(
            parts, moves, slopes, points, key, block.start, block.stop - block.start, within
        )
        w, cross = sums[2 : 2 + k], sums[2 + k :]
        variance = sums[0] + np.einsum("ji,ji->i", w, squares @ w - 2 * cross)
        variance = (1 - 1e-9) * variance - 1e-13 * sums[0]
        return int(np.count_nonzero(sums[1] ** 2 >= threshold * variance))

    return sum(in_blocks(count, draws, min(2500, 2**21 // (k + 1)), across)) / draws


def _first_rejected(pvalue: Callable[[float], float], size: float, step: float) -> float:
    """The gap at which the test starts to reject, on the side of `step`; infinite if none does."""
    from scipy.optimize import brentq

    @cache
    def margin(gap: float) -> float:
        try:
            return pvalue(gap) - size - 1e-12
        except ConvergenceError:  # the model cannot reach this value
            return -size

    for doublings in range(20):
        if margin(far := step * 2**doublings) < 0:
            return float(brentq(margin, far / 2 if doublings else 0, far, xtol=1e-6 * abs(step)))
    return math.copysign(math.inf, step)


def _units(estimate: Estimate, covariance: Covariance, scores: Scores) -> Cluster | HC:
    estimator = covariance.estimator
    if estimate.family is None or not scores.has_design:
        raise InputError("wild_test refits under the null hypothesis, so it needs a regression")
    if isinstance(scores, AbsorbedScores) and not scores.model.family.linear:
        raise InputError(
            "wild_test can absorb effects only for least squares; enter them as dummies"
        )
    if not isinstance(estimator, Cluster | HC):
        raise InputError(
            f"wild_test draws a weight for each cluster or row, which {covariance.meat.name} "
            "errors do not define; call it on with_vcov(fs.Cluster(labels)) or with_vcov('HC1')"
        )
    if isinstance(estimator, Cluster) and len(estimator.labels) > 1:
        raise InputError(
            "wild_test draws a weight for each cluster, and multiway clusters overlap; call it on "
            "with_vcov(fs.Cluster(labels)), usually for the labels with the fewest clusters"
        )
    return estimator


def wild_test(
    estimate: Estimate,
    covariance: Covariance,
    scores: Scores,
    name: Any,
    value: float,
    draws: int,
    weights: str,
    seed: Any,
    level: float | None,
) -> WildTest:
    """See `Result.wild_test`."""
    weights = choose("weights", weights, _WEIGHTS)
    draws, rng = whole("draws", draws, 1, 10**9), generator(seed)
    if level is not None:
        confidence(level)
    estimator = _units(estimate, covariance, scores)
    matrix, right = restrictions(name, value, estimate.names)
    if len(matrix) > 1:
        raise InputError(f"wild_test takes one restriction, but got {len(matrix)}; use wald")
    bounds = None if level is None else (math.nan, math.nan)
    if (found := departures(estimate, covariance, matrix, right)) is None:
        return WildTest(math.nan, math.nan, math.nan, 0, False, bounds)
    contrast, gap = found[0][0], float(found[1][0])
    # In model-based standard errors, so that no square can overflow.
    unit = math.sqrt(contrast @ scores.bread @ contrast) * math.sqrt(scores.dispersion)
    if not unit > 0:
        raise InputError("wild_test needs residuals, but the fit is perfect")
    scores.verify(estimator.order())
    linear, points = scores.model.family.linear, _WEIGHTS[weights]
    arguments = scores, estimator, contrast / unit
    null = _least_squares(*arguments) if linear else partial(_score_bootstrap, *arguments)
    tested = null(gap / unit)
    G, n, meat, factor = len(tested.parts), scores.n, covariance.meat, 1.0
    if linear:
        plain = meat.name in ("CR0", "CR1", "HC0", "HC1")
        factor = meat.factor if plain else G / (G - 1) * (n - 1) / (n - scores.k)
    patterns = len(points) ** min(G, 64)
    key = None if patterns <= draws else int(rng.integers(2**64, dtype=np.uint64))
    draws = min(patterns, int(draws))
    pvalue = partial(_pvalue, points=points, key=key, draws=draws, threads=scores.threads)
    if level is not None:
        step = 2 * (math.sqrt(max(contrast @ covariance.working @ contrast, 0)) / unit or 1)
        lower, upper = (
            float(right[0]) + gap - unit * _first_rejected(lambda g: pvalue(null(g)), 1 - level, s)
            for s in (step, -step)
        )
        bounds = lower, upper
    statistic = tested.t / math.sqrt(factor)
    return WildTest(statistic, G - 1.0, pvalue(tested), draws, key is None, bounds)
