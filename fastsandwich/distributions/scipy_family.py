"""Any `scipy.stats` family, through its log density.

A call to SciPy costs as much as a thousand values, so every method takes many sets of parameters
at once, as the rows of a matrix.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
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
_QUARTILES = np.array([0.25, 0.5, 0.75])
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
        self.grid = grid[self._valid(grid)]
        if not len(self.grid):
            raise InputError(f"found no valid parameters for {self.name} with fixed={self.fixed}")
        self.links = tuple(map(self._link, range(len(self.names))))
        ends = self._ends(np.vstack([self.grid, self.grid * 1.01 + 0.01]))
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

    def _ends(self, params: Floats) -> Floats:
        """SciPy has no public account of a shape's range, but gives a NaN support outside it."""

        def ends(rows: Floats) -> Floats:
            return np.hstack([end + 0 * rows[:, -1:] for end in self._public("support", rows)])

        return _together(ends, self.complete(params))

    def _valid(self, params: Floats) -> Any:
        return ~np.isnan(self._ends(params)).any(axis=1)

    def _link(self, j: int) -> str:
        if self.names[j] in ("loc", "scale"):
            return "location" if self.names[j] == "loc" else "log"
        values, trials = self.grid[:, j], np.tile(self.grid[0], (3, 1))
        trials[:, j] = values[0] + 1e-3, values[0] - 1e-3, -0.25
        above, below, negative = self._valid(trials)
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

    def terms(self, chart: Chart, eta: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
        params = chart.params(eta)
        units = {"location": self.spread(params), "log": 1, "logit": 1}
        sizes = [units.get(link, 1 + abs(p)) for link, p in zip(self.links, params, strict=True)]
        loglik, u, hessians = stencil.differentiate(
            lambda moves, x: self.loglik_at(chart, eta + moves, x), x, sizes / chart.unit
        )
        return loglik, u, -hessians

    def check_regular(self, params: Floats) -> None:
        if self._steady:
            return
        steps = np.diag(1e-3 * (np.abs(params) + 1))
        ends = self._ends(np.vstack([params, params + steps, params - steps]))
        moved = ((ends[1:] < ends[0]) | (ends[1:] > ends[0])).reshape(2, -1, 2).any(axis=(0, 2))
        if moving := list(itertools.compress(self.names, moved)):
            example = '{"loc": 0}' if moving == ["loc"] else f"{{{moving[0]!r}: ...}}"
            raise InputError(
                f"the support of {self.name} depends on {' and '.join(moving)}, so maximum "
                f"likelihood is irregular and its standard errors are invalid; hold what moves "
                f'the support, as in fixed={example}, or use method="moments"'
            )

    def check_identified(self) -> None:
        if len(self.names) > 4:
            raise InputError(
                f"{self.name} has {len(self.names)} free parameters, but moments can match only 4"
            )

    @cached_property
    def _quartiles(self) -> Floats:
        """The grid's, roughly, from its densities: some families' own take seconds, or fail."""
        t, places = np.linspace(-16, 16, 321), self.complete(self.grid)[:, -2:]
        xs = np.array([bend(t, *row) for row in np.hstack([self._ends(self.grid), places])])
        with np.errstate(all="ignore"):
            mass = np.exp(self.loglik(self.grid, (xs[:, 1:] + xs[:, :-1]) / 2)) * np.diff(xs)
        sums = np.nan_to_num(np.hstack([0 * places[:, 1:], mass]), posinf=0).cumsum(axis=1)
        return np.array(
            [np.interp(_QUARTILES * s[-1], s, x) for s, x in zip(sums, xs, strict=True)]
        )

    def scale_of(self, sample: Sample) -> tuple[float, float, float, float]:
        """The arguments of `bend` on which log densities are smooth."""
        lower, median, upper = sample.quartiles
        return *self.support, median, (upper - lower) / 2 or math.sqrt(sample.values.variance) or 1

    def candidates(self, sample: Sample) -> Floats:
        """The grid of shapes, each placed and scaled to fit the sample's quartiles."""
        rows, scale, loc = self.grid.copy(), 1.0, self.fixed.get("loc")
        if "loc" in self.names or "scale" in self.names:
            (low, median, high), (a, b, c) = sample.quartiles, self._quartiles.T
        with np.errstate(all="ignore"):
            if "scale" in self.names:
                rows[:, -1] = (high - low or math.sqrt(sample.values.variance)) / (c - a)
                if loc is not None and not low <= loc <= high:
                    ratio = (median - loc) / (b - loc)
                    np.copyto(rows[:, -1], ratio, where=(loc < a) | (c < loc))
                scale = rows[:, -1]
            if "loc" in self.names:
                rows[:, self.names.index("loc")] = median - b * scale
        inside = ((rows < 1) | [link != "logit" for link in self.links]) & np.isfinite(rows)
        return np.asarray(rows[inside.all(axis=1) & (scale > 0)])

    def starts(self, sample: Sample) -> Iterator[Floats]:
        """The best of the grid for some quantiles, widened as far as any outlier needs.

        A climb may have started on a plateau, or on the wrong side of a shape that cannot be zero.
        So the best of the members with more moderate shapes follows, or with the other sign.
        """
        self.check_regular(self.grid[0])
        low, high = sample.values[2:]
        if len(self.names) > 1 or high in self.support:
            self.check_varies(low, high)
        (x, weights), levels = sample.thinned, np.arange(0.5, 32) / 32
        x = np.append(x[np.searchsorted(weights.cumsum(), levels)], (low, high))
        weights = np.append(np.full(32, 1 / 32), [0.5 / sample.rows.n] * 2)

        def best(rows: Floats) -> Floats:
            """A member whose density underflows somewhere still has a rank."""
            terms = self.loglik(rows, x)
            return np.asarray(
                rows[(np.where(np.abs(terms) < 1e100, terms, -1e100) @ weights).argmax()]
            )

        if not len(candidates := self.candidates(sample)):
            raise InputError(f"found no member of {self.name} that resembles the sample")
        while len(candidates):
            params = best(candidates)
            if "scale" in self.names and high - low > 4 * params[-1]:
                doublings = round(math.log2(high - low) - math.log2(params[-1]))
                wider = np.tile(params, (doublings + 1, 1))
                wider[:, -1] = np.ldexp(params[-1], np.arange(len(wider)))
                params = best(wider)
            yield params
            count = len(set(self.names) - {"loc", "scale"})
            shapes, tried = candidates[:, :count], params[:count]
            split = ~self._valid(params * (1 - np.eye(count, len(params))))
            other = (shapes * tried < 0)[:, split].any(axis=1)
            other |= (tried.max(initial=0) > 5) & (shapes <= 5).all(axis=1)
            candidates = candidates[other]

    def is_smooth(self, params: Floats, sample: Sample) -> bool:
        """Zoom in on the roughest place of the score in x. Only a jump or a pole keeps its size."""
        chart, jumps, k, floor = Chart(self, params), [], len(params), 0.0
        points = chart.origin + 1e-7 * (np.eye(2 * k, k) - np.eye(2 * k, k, -k))
        with np.errstate(all="ignore"):
            straighten = Interpolant(1, *(scale := self.scale_of(sample))).straighten
            first, last = map(straighten, sample.quantiles(0.005, 0.995))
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
