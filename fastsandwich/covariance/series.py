"""Series: scores in time order, and the weighted sums of their lagged products.

A period without a row has a score of zero, so a gap is a real lag.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.cells import argsort
from fastsandwich.covariance.convolution import Convolution
from fastsandwich.covariance.scores import Scores
from fastsandwich.covariance.sums import cross_products
from fastsandwich.covariance.windows import Kernel
from fastsandwich.errors import InputError
from fastsandwich.kernels.base.mapping import in_blocks, parallel_map
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe
from fastsandwich.kernels.meats.lags import lagged_products

Weight = Callable[[Floats], Floats]  # of lags

PAIRS_PER_PERIOD = 2000  # as many pairs of rows cost what Fourier transforms cost for one period
MOST_PERIODS = 10**8  # to transform, if most of them are empty
MOST_PAIRS = 10**9  # whose weights are computed one by one


def _order_rows(scores: Scores, ticks: Array, repeat: str) -> Array | None:
    """Rows whose ticks rise strictly, among them all those in use; None if all do already."""
    if (ticks[1:] > ticks[:-1]).all():
        return None
    order = argsort(ticks, scores.threads)
    if np.diff(ticks[order]).all():
        return order
    order = order[scores.observe()[0][order]]
    if not (gaps := np.diff(ticks[order])).all():
        first, second = sorted(order[gaps.argmin() :][:2])
        raise InputError(f"rows {first} and {second} have {repeat}")
    return order


@dataclass(frozen=True, eq=False)
class Series:
    """The scores of `model`, whose rows are in time order."""

    model: Model
    order: Array | None  # of the caller's rows, if the model has changed it
    ticks: Array | None  # for the caller's rows; None for their positions
    outer: Floats  # the sum of the products at lag zero
    count: int  # of the rows in use
    threads: int

    @classmethod
    def of_scores(cls, scores: Scores, ticks: Array | None, repeat: str) -> Self:
        """`repeat` completes the message for two rows with one tick."""
        order = None if ticks is None else _order_rows(scores, ticks, repeat)
        model = scores.model if order is None else scores.model.over(scores.model.rows.take(order))
        return cls(model, order, ticks, scores.outer(), round(scores.n), scores.threads)

    @classmethod
    def of_matrix(cls, matrix: Floats, ticks: Array, count: int, threads: int) -> Self:
        """A row of scores for each of these distinct ticks."""
        order = None if (ticks[1:] > ticks[:-1]).all() else argsort(ticks, threads)
        model = Model(Rows(matrix, {}, len(matrix), order), Family(), False)
        return cls(model, order, ticks, cross_products(matrix, threads), count, threads)

    @cached_property
    def span(self) -> int:
        """No lag is longer."""
        return self.model.rows.length - 1 if self.ticks is None else int(np.ptp(self.ticks))

    def ordered_ticks(self) -> Array:
        """Those of the model's rows, whether in use or not."""
        if self.ticks is None:
            return np.arange(self.model.rows.n)
        return self.ticks if self.order is None else self.ticks[self.order]

    def first_lag(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The sum of s_t s_(t-1)', then the total, the first and the last score."""
        return lagged_products(self.model, self.ticks, 1, None, 0.0, self.threads)

    def long_run(self, kernel: Kernel, bandwidth: float, most: int | None = None) -> Floats:
        """The sum of K((t - u)/bandwidth) s_t s_u' over all pairs, or up to the lag `most`."""
        reach = int(min(kernel.reach(bandwidth), self.span if most is None else most))
        if not reach:
            return self.outer
        if kernel.slope is None:
            lagged = self.lagged(lambda lags: kernel.weight(lags / bandwidth), reach)
        else:
            slope = kernel.slope / bandwidth
            lagged = lagged_products(self.model, self.ticks, reach, None, slope, self.threads)[0]
        return self.outer + (lagged + lagged.T)

    def lagged(self, weight: Weight, reach: int) -> Floats:
        """The sum of weight(t - u) s_t s_u' over 0 < t - u <= reach, by the cheapest way."""
        if reach > PAIRS_PER_PERIOD:
            ticks = self.ordered_ticks()
            pairs = int((np.arange(len(ticks)) - np.searchsorted(ticks, ticks - reach)).sum())
            periods = int(np.minimum(np.diff(ticks), reach + 1).sum()) + 1
            if reach > pairs and pairs <= MOST_PAIRS:
                return self._pair_by_pair(weight, reach)
            if pairs > PAIRS_PER_PERIOD * periods and periods <= max(MOST_PERIODS, 4 * len(ticks)):
                return self._by_fourier(weight, reach)
            if reach > MOST_PERIODS or pairs > PAIRS_PER_PERIOD * MOST_PERIODS:
                raise InputError(
                    f"this kernel would weigh {pairs:,} pairs of rows spread over {periods:,} "
                    "periods; count time in longer periods, or use the Bartlett kernel"
                )
        weights = weight(np.arange(1.0, reach + 1))
        return lagged_products(self.model, self.ticks, reach, weights, 0.0, self.threads)[0]

    def stored(self) -> tuple[Floats, Array]:
        """The scores and ticks of the rows in use."""
        used, values = observe(self.model, ["scores"], self.threads)
        ticks = self.ordered_ticks()
        return (values, ticks) if used.all() else (values.compress(used, axis=0), ticks[used])

    def _pair_by_pair(self, weight: Weight, reach: int) -> Floats:
        """For rows so far apart that a table of the weights would be longer than the work."""
        values, ticks = self.stored()
        total = np.zeros_like(self.outer)
        for offset in range(1, len(ticks)):
            lags = ticks[offset:] - ticks[:-offset]
            if not len(near := np.flatnonzero(lags <= reach)):
                break
            total += (values[near + offset].T * weight(lags[near].astype(float))) @ values[near]
        return total

    def _by_fourier(self, weight: Weight, reach: int) -> Floats:
        values, ticks = self.stored()
        places = np.append(0, np.minimum(np.diff(ticks), reach + 1).cumsum())
        periods = int(places[-1]) + 1
        lags = np.arange(1.0, min(reach + 1, periods))
        weights = in_blocks(lambda block: weight(lags[block]), len(lags), 2**15, self.threads)
        convolve = Convolution(np.concatenate([[0], *weights]), periods)
        where = slice(periods) if periods == len(ticks) else places

        def column(j: int) -> Floats:
            # Not by BLAS, whose threads would spin on through the next transforms.
            return np.asarray(np.einsum("tk,t->k", values, convolve(values[:, j], where)))

        threads = min(self.threads, 1 + periods // 2**13, 1 + MOST_PERIODS // 4 // periods)
        return np.column_stack(parallel_map(column, range(values.shape[1]), threads))

    def prewhiten(self, scale: Floats) -> tuple["Series", Floats]:
        """The residuals of s_t = A s_(t-1) + e_t by least squares, and the inverse of I - A.

        `scale` is the size of each score, against which a direction counts as empty.
        """
        products, _, _, last = self.first_lag()
        units = np.outer(scale, scale)
        spread = (self.outer - np.outer(last, last)) / units
        A = (products / units) @ np.linalg.pinv(spread, 1e-12, hermitian=True)
        if self.count <= len(A) + 1 or np.abs(1 - np.linalg.eigvals(A)).min() < 1e-8:
            raise InputError(
                "prewhitening fails: the scores' autoregression fits exactly or has a unit root"
            )
        recolour = np.linalg.inv(np.eye(len(A)) - A) * np.outer(scale, 1 / scale)
        A *= np.outer(scale, 1 / scale)
        values, ticks = self.stored()
        if len(gaps := np.flatnonzero(np.diff(ticks) > 1)):  # each gap starts with a residual
            values = np.insert(values, gaps + 1, 0, axis=0)
            ticks = np.insert(ticks, gaps + 1, ticks[gaps] + 1)
        step = max(2**17 // len(A) ** 2, 64)
        before = values[:-1:step].copy()  # the last row of the block before, which changes too

        def subtract(block: slice) -> None:
            rows = values[1:][block]
            rows[1:] -= rows[:-1] @ A.T
            rows[0] -= A @ before[block.start // step]

        in_blocks(subtract, len(values) - 1, step, self.threads if len(values) > 2**15 else 1)
        return Series.of_matrix(values[1:], ticks[1:], self.count - 1, self.threads), recolour
