"""Any `scipy.stats` family, through its log density.

A call to SciPy costs as much as a thousand values, so every method takes many sets of parameters
at once, as the rows of a matrix.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.distributions import stencil
from fastsandwich.distributions.distribution import Chart, Distribution, Matching
from fastsandwich.distributions.laws import shape_names
from fastsandwich.distributions.sample import Sample
from fastsandwich.errors import InputError
from fastsandwich.kernels.families.interpolant import Interpolant

_SHAPES = (1.0, 0.5, 2.0, 5.0, 0.1, 20.0, -0.5, -2.0, 1000.0)  # tried in search of a start
_ZOOM = np.linspace(0, 1, 130)


def bend(t: Floats, low: float, high: float, centre: float, unit: float) -> Floats:
    """From the whole line to (low, high): the inverse of an `Interpolant`'s scale."""
    if math.isinf(low):
        return centre + unit * np.sinh(t) if math.isinf(high) else high - unit * np.exp(-t)
    return low + (unit * np.exp(t) if math.isinf(high) else (high - low) / (1 + np.exp(-t)))


def _together(function: Callable[..., Any], *arrays: Floats) -> Floats:
    """`function` of matrices. Where it cannot broadcast, or Boost overflows, a row at a time."""
    try:
        with np.errstate(all="ignore"):
            return np.asarray(function(*arrays))
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        if len(arrays[0]) > 1:
            rows = zip(
                *(np.broadcast_to(a, (len(arrays[0]), a.shape[-1])) for a in arrays), strict=True
            )
            return np.vstack([_together(function, *(a[None] for a in row)) for row in rows])
        if not isinstance(error, OverflowError):
            raise
    return np.full((1, arrays[-1].shape[-1]), np.nan)


class ScipyFamily(Distribution):
    """The free parameters are SciPy's shapes, then loc and scale if it is continuous."""

    precision = 1e-9

    def __init__(self, family: Any, fixed: Mapping[str, float]):
        self.family, self.name, self.fixed = family, family.name, dict(fixed)
        self.discrete = not hasattr(family, "logpdf")
        shapes = shape_names(family)
        every = [*shapes, "loc", "scale"]
        known = every[: -1 if self.discrete else None]
        if not set(fixed) <= set(known):
            raise InputError(f"fixed must map some of {', '.join(known)} to numbers; got {fixed!r}")
        self.names = tuple(key for key in (shapes if self.discrete else known) if key not in fixed)
        if not self.names:
            raise InputError(f"{self.name} has no free parameters")
        self._free = [every.index(name) for name in self.names]
        self._held = np.array([fixed.get(name, name == "scale") for name in every], float)
        count = len(set(shapes) - set(fixed))
        values = _SHAPES[: 9 if count < 3 else 6 if count < 5 else 2]
        rest = self._held[self._free[count:]]
        grid = np.array([[*s, *rest] for s in itertools.product(values, repeat=count)])
        self.grid = grid[self.valid(grid)]
        if not len(self.grid):
            raise InputError(f"found no valid parameters for {self.name} with fixed={self.fixed}")
        self.links = tuple(map(self._link, range(len(self.names))))
        ends = self.ends(np.vstack([self.grid, self.grid * 1.01 + 0.01]))
        ends = ends[~np.isnan(ends).any(axis=1)]
        steady = (ends == ends[0]).all(axis=0)  # an end that the parameters move restricts no x
        self.support = (ends[0, 0] if steady[0] else -np.inf, ends[0, 1] if steady[1] else np.inf)
        self._steady = bool(steady.all())

    def complete(self, params: Floats) -> Floats:
        """Rows of SciPy's shapes, loc and scale."""
        rows = np.repeat(self._held[None], len(params), axis=0)
        rows[:, self._free] = params
        return rows

    def _public(self, method: str, rows: Floats, *x: Floats) -> Any:
        return getattr(self.family, method)(*x, *rows.T[: -1 if self.discrete else None, :, None])

    def ends(self, params: Floats) -> Floats:
        """SciPy has no public account of a shape's range, but gives a NaN support outside it."""

        def both(rows: Floats) -> Floats:
            return np.hstack([end + 0 * rows[:, -1:] for end in self._public("support", rows)])

        return _together(both, self.complete(params))

    def valid(self, params: Floats) -> Any:
        return ~np.isnan(self.ends(params)).any(axis=1)

    def _link(self, j: int) -> str:
        if self.names[j] in ("loc", "scale"):
            return "location" if self.names[j] == "loc" else "log"
        values, trials = self.grid[:, j], np.tile(self.grid[0], (3, 1))
        trials[:, j] = values[0] + 1e-3, values[0] - 1e-3, -0.25
        above, below, negative = self.valid(trials)
        if not (above or below):
            raise InputError(
                f"{self.name}'s parameter {self.names[j]} is a whole number, so has no score; "
                f"hold it with fixed={{{self.names[j]!r}: ...}}"
            )
        if values.min() < 0 or negative:
            return "identity"
        return "logit" if values.max() <= 1 else "log"

    def frozen(self, params: Floats) -> Any:
        return self.family(**self.fixed, **dict(zip(self.names, params, strict=True)))

    def matching(self, method: str, sample: Sample) -> Matching | None:
        from fastsandwich.distributions.moments import Search

        return Search(self, sample) if method == "moments" else None

    def spread(self, params: Floats) -> float:
        return float(params[-1] if "scale" in self.names else self._held[-1])

    def loglik(self, params: Floats, x: Floats) -> Floats:
        """A row of log densities for each row of parameters. x may have rows too."""
        return _together(self._loglik, self.complete(params), x)

    def _loglik(self, rows: Floats, x: Floats) -> Any:
        """By the hooks that SciPy documents for subclasses, which skip most of its overhead."""
        *shapes, loc, scale = rows.T[:, :, None]
        z = (x - loc) / scale
        low, high = self.family._get_support(*shapes)
        inside = (low <= z) & (z <= high) if self.discrete else (low < z) & (z < high)
        if not (inside & self.family._argcheck(*shapes)).all():
            return self._public("logpmf" if self.discrete else "logpdf", rows, x)
        hook = self.family._logpmf if self.discrete else self.family._logpdf
        if len(rows) == 1:
            return hook(z[0], *(np.full(z.shape[1], shape[0]) for shape in shapes)) - np.log(scale)
        return hook(z, *shapes) - np.log(scale)

    def loglik_at(self, chart: Chart, eta: Floats, x: Floats) -> Floats:
        """The same in coordinates, where a small change in a distant loc keeps its digits."""
        params = chart.params(eta)
        if "loc" in self.names:
            j = self.names.index("loc")
            params[:, j] = chart.spread * eta[:, j]
        return self.loglik(params, x - chart.centre)

    def sizes(self, chart: Chart, eta: Floats) -> Floats:
        """A long move in each coordinate."""
        params = chart.params(eta)
        units = {"location": self.spread(params), "log": 1, "logit": 1}
        sizes = [units.get(link, 1 + abs(p)) for link, p in zip(self.links, params, strict=True)]
        return np.asarray(sizes / chart.unit)

    def terms(
        self, chart: Chart, eta: Floats, x: Floats, axes: Floats | None = None, reach: float = 1
    ) -> tuple[Floats, Floats, Floats]:
        """The rows of `axes` are the moves along which to differentiate, if not the `sizes`."""
        axes = np.diag(self.sizes(chart, eta)) if axes is None else axes
        loglik, u, hessians = stencil.differentiate(
            lambda moves, x: self.loglik_at(chart, eta + moves @ axes, x), x, len(eta), reach
        )
        back = np.linalg.inv(axes)
        return loglik, u @ back.T, -back @ hessians @ back.T

    def check_regular(self, params: Floats) -> None:
        if self._steady:
            return
        steps = np.diag(1e-3 * (np.abs(params) + 1))
        ends = self.ends(np.vstack([params, params + steps, params - steps]))
        moved = ((ends[1:] < ends[0]) | (ends[1:] > ends[0])).reshape(2, -1, 2).any(axis=(0, 2))
        if moving := list(itertools.compress(self.names, moved)):
            example = '{"loc": 0}' if moving == ["loc"] else f"{{{moving[0]!r}: ...}}"
            raise InputError(
                f"the support of {self.name} depends on {' and '.join(moving)}, so maximum "
                f"likelihood is irregular and its standard errors are invalid; hold what moves "
                f'the support, as in fixed={example}, or use method="moments"'
            )

    def check_vanishing(self, params: Floats, sample: Sample) -> None:
        """Refuse a climb that SciPy's density stopped, by being zero just beyond the sample."""
        x, (low, high) = np.array(sample.values[2:]), self.support
        # Half as far again from the median, or half way to an end of the support.
        beyond = (x + (x - sample.quartiles[1]) / 2).clip((low + x[0]) / 2, (high + x[1]) / 2)
        at, past = self.loglik(params[None], np.r_[x, beyond]).reshape(2, 2)
        for value, level in zip(x[past == -np.inf], at[past == -np.inf], strict=True):
            if -760 < level + np.log(self.spread(params)) < -650:
                raise InputError(
                    f"SciPy's density for {self.name} underflows at x = {value:g}, which is too "
                    "far out in its tail, so the likelihood's maximum cannot be reached"
                )

    def check_identified(self) -> None:
        if len(self.names) > 4:
            raise InputError(
                f"{self.name} has {len(self.names)} free parameters, but moments can match only 4"
            )

    def is_smooth(self, params: Floats, sample: Sample) -> bool:
        """Zoom in on the roughest place of the score in x. Only a jump or a pole keeps its size."""
        ends, loc = sample.quantiles(0.005, 0.995), self.complete(params[None])[0, -2]
        if "loc" in self.names:
            ends, params, loc = ends - loc, params * np.not_equal(self.names, "loc"), 0
        chart, jumps, k, floor = Chart(self, params), [], len(params), 0.0
        points = chart.origin + 1e-7 * (np.eye(2 * k, k) - np.eye(2 * k, k, -k))
        with np.errstate(all="ignore"):
            # On the sample's scale, a narrow peak would pass for a pole.
            straighten = Interpolant(
                1, *(scale := (*self.support, loc, self.spread(params)))
            ).straighten
            first, last = map(straighten, ends)
            t = first + (last - first) * _ZOOM
            for _ in range(3):
                x = bend(t, *scale)
                values = self.loglik_at(chart, points, x)
                bends = np.abs(np.diff(values[:k] - values[k:], 6)).max(axis=0) / 2e-7
                # Rounding, which grows with the score's size, keeps its size too.
                floor = floor or 0.01 + 0.01 * np.abs(values[:k, 45] - values[k:, 45]).max() / 2e-7
                bends[~np.isfinite(bends)] = 0
                at = int(bends.argmax())
                jumps.append(bends[at])
                t = t[at] + (t[at + 6] - t[at]) * _ZOOM
        return not jumps[2] > max(0.3 * jumps[0], floor)
