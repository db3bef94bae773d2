"""A sample condensed to the nodes of piecewise polynomials.

Numerical derivatives take hundreds of evaluations of a density, so are found only at the nodes.
The polynomials give each value's score from theirs.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily, bend
from fastsandwich.kernels.families.interpolant import ORDER, Interpolant

_MOST_PANELS = 20_000
# Chebyshev's extrema include a panel's ends, so that no corner can hide beyond the outer nodes.
_NODES = np.cos(np.linspace(0, np.pi, ORDER))
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))
_TO_TAIL = _TO_POWERS[-2:] / 2.0 ** np.array([[ORDER - 3], [ORDER - 2]])  # of Chebyshev's series


class Condensed:
    """`nodes` has a row for each panel of the kernel; those that hold no value are dropped."""

    def __init__(self, kernel: Interpolant, sample: Sample, nodes: Floats):
        self.kernel, self.sample, self.exact = kernel, sample, nodes.shape[1] == 1
        self._to_powers = np.eye(1) if self.exact else _TO_POWERS
        sums = kernel.power_sums(sample.rows, sample.threads)
        self._occupied = sums[:, 0] > 0
        self.nodes, self.shares = nodes[self._occupied].ravel(), self.share_out(sums)

    def share_out(self, sums: Floats) -> Floats:
        """The nodes' weights in a mean over some rows, given the kernel's sums of those."""
        return np.asarray((sums[self._occupied] @ self._to_powers).ravel() / sums[:, 0].sum())

    def set_scores(self, u: Floats) -> None:
        table = np.zeros((len(self._occupied), len(self._to_powers), u.shape[1]))
        table[self._occupied] = self._to_powers @ u.reshape(-1, *table.shape[1:])
        self.kernel.set_scores(table)

    def interpolates(self, values: Floats, sizes: Floats, tolerance: float) -> bool:
        """Each column of `values`, relative to its typical size or to its least in a panel."""
        if self.exact:
            return True
        values = values.reshape(-1, ORDER, sizes.size)
        allowed = tolerance * (np.abs(values).min(axis=1, keepdims=True) + sizes.ravel())
        # Symmetry can cancel the last term, but then not the one before, which is far larger.
        return bool((np.abs(_TO_TAIL @ values) <= allowed * [[30], [1]]).all())


def condensations(family: ScipyFamily, sample: Sample) -> Iterator[Condensed]:
    """Ever finer panels. The last has a panel for each distinct value."""
    k, (low, high), (least, greatest) = len(family.names), family.support, sample.values[2:]
    if family.discrete:
        if (count := round(greatest - least) + 1) < _MOST_PANELS:
            kernel = Interpolant(k, low, high, least, 0)
            kernel.set_panels(0, 1, count)
            yield Condensed(kernel, sample, least + np.arange(count, dtype=float)[:, None])
            return
    elif low < least < greatest < high:
        lower, median, upper = sample.quartiles
        kernel = Interpolant(k, *(scale := (low, high, median, sample.width / 2 or 1)))
        first, lower, upper, last = map(kernel.straighten, (least, lower, upper, greatest))
        for fineness in 4, 20, 200:
            panels = fineness * (last - first) / min(upper - lower or 1, 2)
            if not 0 < panels < _MOST_PANELS or (fineness > 4 and panels > sample.rows.n / 4):
                break
            width = (last - first) / (count := math.ceil(panels))
            kernel.set_panels(first + width / 2, width, count)
            t = first + width * (np.arange(0.5, count)[:, None] + _NODES / 2)
            yield Condensed(kernel, sample, bend(t, *scale).clip(least, greatest))
    used, x = sample.read("y")
    nodes, x[used] = np.unique(x[used], return_inverse=True)
    kernel = Interpolant(k, low, high, 0, 0)
    kernel.set_panels(0, 1, len(nodes))
    yield Condensed(kernel, sample.replacing(y=x), nodes[:, None])
