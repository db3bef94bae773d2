"""The likelihood, its approximation by strips and the pseudo-likelihood, from counts of sites."""

from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.ising.partition import MAX_WIDTH, by_strips, jets

# Each kind of site, as `kernels.ising.neighbourhoods` numbers them.
SPIN = np.repeat([-1.0, 1.0], 9)
NEIGHBOURS = np.tile(np.arange(-4.0, 5.0), 2)

# Where `partition.jets` keeps the moments of the edge sum and the spin sum.
MEANS, COVARIANCES = np.array([1, 3]), np.array([[2, 4], [4, 5]])

QUICK_WIDTH = {False: 14, True: 9}  # of a transfer matrix, by whether it is periodic


class Point(NamedTuple):
    """A log-likelihood at some parameters: beta, then perhaps the field."""

    params: Floats
    loglik: float
    scores: Floats  # a row for each lattice
    information: Floats


@dataclass(frozen=True)
class Lattices:
    """What the fits need of a stack."""

    rows: int
    cols: int
    periodic: bool
    sites: Array  # (lattices, kinds)
    pairs: Array  # (kinds, kinds), of neighbouring sites
    threads: int

    def sums(self) -> Floats:
        """Each lattice's edge sum and spin sum."""
        loops = (self.rows == 1) * self.cols + (self.cols == 1) * self.rows if self.periodic else 0
        sums: Floats = self.sites @ np.column_stack([SPIN * NEIGHBOURS / 2, SPIN]) + (loops, 0)
        return sums

    def moments(self, height: int, params: Floats) -> Floats:
        """`partition.jets` for a strip of that many rows."""
        field, count = (params[1], 6) if len(params) == 2 else (0.0, 3)
        return jets(
            height, self.cols, params[:1], field, self.periodic, count, self.threads
        ).ravel()

    def likelihood(self, strip: int, params: Floats) -> Point:
        """Exact if `strip` is the number of rows."""
        k, count = len(params), len(self.sites)
        z = by_strips(lambda height: self.moments(height, params), self.rows, strip)
        sums = self.sums()[:, :k]
        loglik = float(sums.sum(axis=0) @ params - count * z[0])
        return Point(params, loglik, sums - z[MEANS[:k]], count * z[COVARIANCES[:k, :k]])

    def strip_error(self, strip: int, params: Floats) -> tuple[Floats, Floats, bool]:
        """The exact score less the strips', the exact information, and whether both are exact.

        Where the exact constant is out of reach, the widest affordable strips stand in for it, and
        their changes from one width to the next are continued as a geometric series.
        """
        k, count = len(params), len(self.sites)
        moments = cache(partial(self.moments, params=params))

        def mean(width: int) -> Floats:
            return by_strips(moments, self.rows, width).take(MEANS[:k])

        widest = min(max(strip + 2, QUICK_WIDTH[self.periodic]), MAX_WIDTH[self.periodic])
        exact = (self.periodic and k == 1) or min(self.rows, self.cols) <= widest
        best = by_strips(moments, self.rows, self.rows if exact else widest)
        reference = best[MEANS[:k]]
        if not exact:
            last, earlier = reference - mean(widest - 1), mean(widest - 1) - mean(widest - 2)
            ratio = min(float(np.linalg.norm(last) / (np.linalg.norm(earlier) + 1e-300)), 0.9)
            reference = reference + last * min(ratio / (1 - ratio), self.rows - widest)
        return count * (mean(strip) - reference), count * best[COVARIANCES[:k, :k]], exact

    def pseudo_likelihood(self, params: Floats) -> Point:
        """Besag's product of each spin's probability given its neighbours."""
        design, margin, residual = _conditionals(params)
        counts = self.sites.sum(axis=0)
        weights = counts * np.abs(residual) * (2 - np.abs(residual))
        loglik = float(-counts @ np.logaddexp(0, -margin))
        scores = self.sites @ (residual[:, None] * design)
        return Point(params, loglik, scores, (design.T * weights) @ design)

    def site_products(self, params: Floats) -> tuple[Floats, Floats]:
        """The sum of the sites' squared pseudo-scores, and of the products between neighbours.

        A site's score has mean zero given all the other spins, and involves only its neighbours.
        So the scores of sites that are not neighbours are uncorrelated, even at the critical point.
        """
        design, _, residual = _conditionals(params)
        scores = residual[:, None] * design
        own = (scores.T * self.sites.sum(axis=0)) @ scores
        return own, scores.T @ (self.pairs + self.pairs.T) @ scores


def _conditionals(params: Floats) -> tuple[Floats, Floats, Floats]:
    """For each kind of site: its regressors, the log odds of its spin, and its residual."""
    design = np.column_stack([NEIGHBOURS, np.ones_like(SPIN)])[:, : len(params)]
    margin = 2 * SPIN * (design @ params)
    return design, margin, 2 * SPIN * np.exp(-np.logaddexp(0, margin))
