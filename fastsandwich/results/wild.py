"""The wild cluster bootstrap, which after a pass or two needs only sums by cluster.

Under the null hypothesis, let n_g be cluster g's part in the tested contrast and v_g its random
weight. A draw's estimate is sum(v n). For least squares its refit moves the coefficients by
w = B sum(v s), and leaves cluster g with v_g n_g - m_g . w, where m_g is the contrast's column of
that cluster's information. Squares of these expand into three more sums over clusters.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.scores import AbsorbedScores
from fastsandwich.absorb.wild import effect_terms
from fastsandwich.covariance.cluster import Cluster
from fastsandwich.covariance.independent import HC
from fastsandwich.covariance.scores import Scores
from fastsandwich.covariance.sums import cross_products
from fastsandwich.errors import InputError, choose
from fastsandwich.kernels.meats.wild import add_draws
from fastsandwich.results.constrained import constrained
from fastsandwich.results.covariance import Covariance
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.inference import departures
from fastsandwich.results.restrictions import restrictions

# The values that a weight takes, and how many clusters' weights fit in one random byte.
_WEIGHTS = {
    "rademacher": (np.array([1.0, -1.0]), 8),
    "webb": (np.sqrt([1, 0.5, 1.5, 1, 0.5, 1.5]) * [1, 1, 1, -1, -1, -1], 3),
}
_DRAWS_AT_ONCE, _BUNDLES_AT_ONCE = 2**14, 128


@dataclass(frozen=True)
class WildTest:
    """`pvalue` is the share of the `draws` with a t at least as far from zero as `statistic`.

    If `enumerated`, the draws were all the patterns of weights. `df`, the number of clusters less
    one, plays no part in the p-value.
    """

    statistic: float
    df: float
    pvalue: float
    draws: int
    enumerated: bool


def _unit_scores(scores: Scores, estimator: Cluster | HC) -> Floats:
    """A row for each independent unit that is in use."""
    if isinstance(estimator, Cluster):
        (groups,) = scores.group_sums(estimator.labels[0])
        scores.release()
        return groups.sums[groups.sizes > 0]
    _, rows, copies = scores.observe("scores", "f")
    return np.repeat(rows, copies.astype(np.int64), axis=0)


def _least_squares(
    scores: Scores, estimator: Cluster | HC, contrast: Floats, gap: float
) -> tuple[Any, Floats, tuple[Floats, Floats]]:
    """The data's t without a factor, and by cluster n, then B s and m."""
    along, fitted = scores.bread @ contrast, _unit_scores(scores, estimator)
    # Scores are linear in the step. This one changes the residuals by their own size.
    length, distance = scores.dispersion * math.sqrt(scores.n), gap / (contrast @ along)
    slopes = (_unit_scores(scores.moved(-length * along), estimator) - fitted) / length
    restricted = fitted + distance * slopes
    moves = restricted @ scores.bread
    if isinstance(scores, AbsorbedScores):
        clusters = estimator.labels[0] if isinstance(estimator, Cluster) else None
        if effects := effect_terms(scores, clusters, -distance * along, -length * along):
            moves, slopes = np.hstack([moves, effects[0] / length]), np.hstack([slopes, effects[1]])
    return gap / np.linalg.norm(fitted @ along), restricted @ along, (moves, slopes)


@dataclass(frozen=True)
class _Plan:
    weights: str
    draws: int
    generator: np.random.Generator | None  # None enumerates

    def picks(self, patterns: int, bundles: int, first: int, count: int) -> Array:
        """Each bundle's pattern of weights, in `count` draws from the draw `first` on."""
        if self.generator is None:
            places = patterns ** np.arange(bundles)[:, None]
            return (np.arange(first, first + count) // places % patterns).astype(np.uint8)
        if patterns < 256:
            return self.generator.integers(patterns, size=(bundles, count), dtype=np.uint8)
        words = self.generator.integers(2**64, size=bundles * count // 8 + 1, dtype=np.uint64)
        return words.view(np.uint8)[: bundles * count].reshape(bundles, count)


def _plan(weights: str, draws: int, generator: np.random.Generator, units: int) -> _Plan:
    patterns = len(_WEIGHTS[weights][0]) ** min(units, 64)
    return _Plan(weights, patterns, None) if patterns <= draws else _Plan(weights, draws, generator)


def _count_extreme(
    parts: Floats, refit: tuple[Floats, Floats] | None, plan: _Plan, threads: int
) -> int:
    """How many draws have a t as large as the data's. `parts` is n, and `refit` B s and m."""
    # The data are the draw with every weight 1. It must tie with itself, whatever the rounding.
    left = parts - refit[1] @ refit[0].sum(axis=0) if refit else parts
    threshold = max(abs(parts.sum()) / float(np.linalg.norm(left)) - 1e-10, 0) ** 2
    points, size = _WEIGHTS[plan.weights]
    k = refit[0].shape[1] if refit else 0
    width, span = -(-(2 + 2 * k) // 8) * 8, size * _BUNDLES_AT_ONCE
    squares = cross_products(refit[1], threads) if refit else np.zeros((0, 0))
    patterns, count = len(points) ** size, 0
    at_once = min(_DRAWS_AT_ONCE, 256 * _DRAWS_AT_ONCE // width)
    for first in range(0, plan.draws, at_once):
        sums = np.zeros((min(at_once, plan.draws - first), width))
        for start in range(0, len(parts), span):
            n = parts[start : start + span, None]
            columns = [n * n, n]
            if refit:
                columns += [refit[0][start : start + span], n * refit[1][start : start + span]]
            bundles = -(-len(n) // size)
            terms = np.zeros((bundles * size, len(points), width))
            terms[: len(n), :, : 2 + 2 * k] = np.hstack(columns)[:, None] * points[:, None]
            terms[:, :, 0] *= points
            picks = plan.picks(patterns, bundles, first, len(sums))
            add_draws(terms.reshape(bundles, size, len(points), width), picks, sums, threads)
        w, cross = sums[:, 2 : 2 + k], sums[:, 2 + k : 2 + 2 * k]
        variance = sums[:, 0] + np.einsum("ij,ij->i", w, w @ squares - 2 * cross)
        variance = (1 - 1e-9) * variance - 1e-13 * sums[:, 0]
        count += int(np.count_nonzero(sums[:, 1] ** 2 >= threshold * variance))
    return count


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
) -> WildTest:
    """See `Result.wild_test`."""
    weights = choose("weights", weights, _WEIGHTS)
    if not isinstance(draws, Integral) or not 1 <= draws <= 10**9:
        raise InputError(f"draws must be a whole number from 1 to 1e9; got {draws!r}")
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be a whole number or a Generator: {error}") from error
    estimator = _units(estimate, covariance, scores)
    matrix, right = restrictions(name, value, estimate.names)
    if len(matrix) > 1:
        raise InputError(f"wild_test takes one restriction, but got {len(matrix)}; use wald")
    if (found := departures(estimate, covariance, matrix, right)) is None:
        return WildTest(math.nan, math.nan, math.nan, 0, False)
    contrast, gap = found[0][0], float(found[1][0])
    # In model-based standard errors, so that no square can overflow.
    unit = math.sqrt(contrast @ scores.bread @ contrast) * math.sqrt(scores.dispersion)
    if not unit > 0:
        raise InputError("wild_test needs residuals, but the fit is perfect")
    contrast, gap, refit = contrast / unit, gap / unit, None
    if scores.model.family.linear:
        t, parts, refit = _least_squares(scores, estimator, contrast, gap)
        G, n = len(parts), scores.n
        plain = covariance.meat.name in ("CR0", "CR1", "HC0", "HC1")
        factor = covariance.meat.factor if plain else G / (G - 1) * (n - 1) / (n - scores.k)
    else:
        moved, along = constrained(scores, contrast, -gap)
        parts = _unit_scores(moved, estimator) @ along
        t, factor = parts.sum() / np.linalg.norm(parts), 1.0
    plan = _plan(weights, int(draws), generator, len(parts))
    share = _count_extreme(parts, refit, plan, scores.threads) / plan.draws
    statistic = float(t) / math.sqrt(factor)
    return WildTest(statistic, len(parts) - 1.0, share, plan.draws, plan.generator is None)
