"""A random-intercept likelihood over rows that are laid out for vector arithmetic.

Groups of about the same size form a batch, with one group in each lane of a vector, so that every
step from the mode to the information is vectorised however small the groups are. A large group is
a batch by itself and fills all the lanes. A slot is one vector of a batch's rows.
"""

from dataclasses import dataclass

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.laplace import mixed, mixed_pack

LANES = mixed.VECTOR
LARGE = 512  # rows from which a group has a batch to itself
BLOCK = 256  # the least slots worth handing to a thread


@dataclass(frozen=True)
class Point:
    """The likelihood at `params`: the free coefficients in the working basis, then the sd.

    The last three arrays are in batch order, which `Groups.unpack` undoes.
    """

    params: Floats
    loglik: float  # without the terms that are free of the parameters
    score: Floats
    information: Floats
    scores: Floats
    modes: Floats
    variances: Floats  # of each group's total response, at its mode

    @property
    def finite(self) -> bool:
        """Whether nothing overflowed."""
        return bool(np.isfinite(self.loglik) and np.isfinite(self.information).all())


def _starts(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64, copy=False)


def _aligned(*shape: int) -> Floats:
    """Vectors that straddle cache lines load at half the speed."""
    size = int(np.prod(shape))
    memory = np.empty(size + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + size].reshape(shape)


class Groups:
    """The rows of `model` grouped by `codes`, which are negative for rows that are not in use.

    With `rows`, the codes belong to that list of the model's rows, in which a row may recur.
    """

    def __init__(
        self, model: Model, codes: Array, poisson: bool, threads: int, rows: Array | None = None
    ) -> None:
        sizes = np.bincount(codes + 1)[1:]
        self.present = np.flatnonzero(sizes)  # the codes that have rows
        self.count, self.poisson = len(self.present), poisson
        self.k = int(model.array("free").sum())
        ranked = np.argsort(LARGE - np.minimum(sizes, LARGE).astype(np.int16), kind="stable")
        spread = int(np.count_nonzero(sizes >= LARGE))
        large, small = ranked[:spread], ranked[spread : self.count]
        first_slot = _starts(np.concatenate([-(-sizes[large] // LANES), sizes[small[::LANES]]]))

        place = np.zeros(len(sizes), np.int64)
        place[large] = LANES * np.arange(spread)
        place[small] = LANES * spread + np.arange(len(small))
        batch, lane = np.divmod(place, LANES)
        self._batch, self._lane = batch[self.present], lane[self.present]
        self._own = np.zeros((len(first_slot) - 1, LANES))
        self._own[self._batch, self._lane] = 1

        order = np.full(LANES * first_slot[-1], -1, np.int64)
        mixed_pack.deal(codes, LANES * first_slot[batch] + lane, LANES * first_slot[spread], order)
        real = order >= 0
        np.copyto(order, order[0], where=~real)
        order = order if rows is None else rows[order]
        self._data = _aligned(first_slot[-1], self.k + 3, LANES)
        workers = min(threads, 1 + first_slot[-1] // (4 * BLOCK))
        mixed_pack.pack(model.over(model.rows.take(order)), real, self._data, workers)
        self._first_slot, self._spread = first_slot, spread

        # The blocks depend on the data alone, so the sums do not depend on the threads.
        cost = first_slot + 4 * np.arange(len(first_slot))
        blocks = min(1 + cost[-1] // BLOCK, max(16, min(512, 2**22 // (self.k + 1) ** 2)))
        cuts = np.searchsorted(cost, np.linspace(0, cost[-1], blocks + 1))
        first_batch = np.flatnonzero(np.bincount(cuts)).astype(np.int64)
        self._blocks = len(first_batch) - 1
        trials = self._data[:, 1]
        binary = "trials" not in model.rows.vectors or bool(((trials == 0) | (trials == 1)).all())
        self._pass = mixed.Pass(
            self._data, first_slot, first_batch, self._own, spread, poisson, binary, threads
        )

    def evaluate(self, params: Floats, order: int, near: Point | None = None) -> Point:
        """One pass, with the series of this order or exactly. The modes start from `near`'s."""
        width, batches = self.k + 1, len(self._own)
        modes = np.zeros((batches, LANES)) if near is None else near.modes.copy()
        variances, scores = np.empty((batches, LANES)), _aligned(batches, width, LANES)
        totals = np.zeros((self._blocks, width * width + width + 1))
        self._pass.run(params, order, modes, variances, scores, totals)
        with np.errstate(all="ignore"):  # a trial step may overflow; the solver then shortens it
            total = totals.sum(axis=0)
            lower = total[: width * width].reshape(width, width)
            information = lower + lower.T - np.diag(lower.diagonal())
        score = total[width * width : -1]
        return Point(params, float(total[-1]), score, information, scores, modes, variances)

    def unpack(self, values: Floats) -> Floats:
        """One of a point's arrays, with a row for each of `present`."""
        return values[self._batch, ..., self._lane]

    def unanimous(self) -> bool:
        """Whether every group of a binomial model has only successes or only failures."""
        for stop in (min(len(self._own), 16), len(self._own)):  # the first few nearly always tell
            counts = self._data[: self._first_slot[stop], :2]
            sums = np.add.reduceat(counts, self._first_slot[:stop])
            sums[: self._spread] = sums[: self._spread].sum(axis=2, keepdims=True)
            if ((sums[:, 0] > 0) & (sums[:, 0] < sums[:, 1])).any():
                return False
        return True
