"""Beck and Katz's (1995) panel-corrected covariance.

The meat is the sum over pairs of units (i, j) and periods (t, r) of x_it u_ir u_jr x_jt' / c_ij,
where c_ij counts the periods that both have. It is summed so that no matrix is units by units.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.base import Estimator, Meat
from fastsandwich.covariance.hac import refuse_frequencies
from fastsandwich.covariance.scores import Scores
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import encode
from fastsandwich.errors import InputError

BLOCK = 2**21  # values in a temporary matrix
MOST_CELLS = 2**27  # in a grid that is mostly empty


def _inverse_counts(present: Array) -> Iterator[tuple[slice, Floats]]:
    """Blocks of rows of 1/c. A pair with no period in common has nothing to multiply."""
    mask, step = present.astype(float), max(1, BLOCK // len(present))
    for start in range(0, len(mask), step):
        rows = slice(start, start + step)
        yield rows, 1 / np.maximum(mask[rows] @ mask.T, 1)


def _by_unit(x: Floats, u: Floats, present: Array) -> Floats:
    """For long panels. x is (units, periods, k), u is (units, periods, m), the result (m, k)**2."""
    k, m = x.shape[2], u.shape[2]
    total, flat = np.zeros((m, k, m, k)), x.reshape(len(x), -1)
    residuals = np.ascontiguousarray(u.transpose(2, 0, 1))
    for rows, inverse in _inverse_counts(present):
        for a, b in np.ndindex(m, m):
            covariance = (residuals[a, rows] @ residuals[b].T) * inverse
            total[a, :, b] += x[rows].reshape(-1, k).T @ (covariance @ flat).reshape(-1, k)
    return total


def _by_pattern(x: Floats, u: Floats, present: Array, starts: Array) -> Floats:
    """For wide panels. The units from one start to the next have the same periods."""
    (N, T, k), m = x.shape, u.shape[2]
    x, u = x.reshape(N, -1), u.reshape(N, -1)
    sums = np.empty((len(starts), T, T, m, k))
    for pattern, (start, end) in enumerate(zip(starts, [*starts[1:], N], strict=True)):
        sums[pattern] = (u[start:end].T @ x[start:end]).reshape(T, m, T, k).swapaxes(1, 2)
    total, flat = np.zeros((m * k, m * k)), sums.reshape(len(starts), -1)
    for rows, inverse in _inverse_counts(present[starts]):
        total += flat[rows].reshape(-1, m * k).T @ (inverse @ flat).reshape(-1, m * k)
    return total


@dataclass(frozen=True, eq=False)
class PanelCorrected(Estimator):
    """Residuals may be correlated between units in one period, in the same way in every period.

    Each pair's covariance comes from the periods that both have.
    """

    unit: Any
    time: Any

    def bind(self, inputs: Inputs) -> Self:
        unit, time = inputs.labels("unit", self.unit), inputs.labels("time", self.time)
        return replace(self, unit=unit, time=time)

    def _grid(self, scores: Scores) -> Array:
        """The row of each unit and period in use, or -1."""
        rows = np.flatnonzero(scores.observe()[0])
        unit, time = (encode("", labels.codes[rows]) for labels in (self.unit, self.time))
        N, T = len(unit.levels), len(time.levels)
        if T < 2:
            raise InputError("PanelCorrected needs at least two periods, but there is only one")
        if max(10 * len(rows), MOST_CELLS // scores.model.k) < N * T:
            raise InputError(
                f"PanelCorrected needs units that share most periods, but {len(rows):,} rows are "
                f"spread over {N:,} units and {T:,} periods; use DriscollKraay"
            )
        grid = np.full((N, T), -1)
        grid[unit.codes, time.codes] = rows
        if np.count_nonzero(grid >= 0) < len(rows):
            kept = grid[unit.codes, time.codes]
            lost = (kept != rows).argmax()
            raise InputError(f"rows {rows[lost]} and {kept[lost]} have the same unit and time")
        return grid

    def meat(self, scores: Scores) -> Meat:
        if not scores.has_design:
            raise InputError(
                "PanelCorrected needs the design and residuals of a regression; scores alone do "
                "not define it"
            )
        refuse_frequencies("PanelCorrected", scores)
        grid, model = self._grid(scores), scores.model
        N, T = grid.shape
        bits = np.packbits(grid >= 0, axis=1)
        patterns = encode("", bits.view(f"S{bits.shape[1]}")).codes
        order = np.argsort(patterns, kind="stable")
        starts, grid = np.flatnonzero(np.diff(patterns[order], prepend=-1)), grid[order]
        present = grid >= 0
        _, x, u = scores.observe("x", "u", rows=np.where(present, grid, grid.max()).ravel())
        x, u = x.reshape(N, T, -1), u.reshape(N, T, -1)
        x[~present] = u[~present] = 0
        wide = len(starts) * T * model.m <= N
        total = _by_pattern(x, u, present, starts) if wide else _by_unit(x, u, present)
        # An ancillary parameter has the column of ones for its whole design.
        real = np.ones((model.m, model.k), bool)
        real[model.family.predictors :, 1:] = False
        matrix = scores.over_free(total.reshape(real.size, -1)[np.ix_(real.ravel(), real.ravel())])
        return Meat("PanelCorrected", matrix, details={"units": (N,), "periods": (T,)})

    def unseen(self, scores: Scores) -> tuple[()]:
        """None, since a row's variance comes from its unit's other periods."""
        return ()
