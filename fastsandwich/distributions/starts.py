"""Where to start a search among a `scipy.stats` family's members."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.distributions.sample import Sample
from fastsandwich.distributions.scipy_family import ScipyFamily, bend
from fastsandwich.errors import InputError

_QUARTILES = np.array([0.25, 0.5, 0.75])


@lru_cache(32)
def _quartiles(family: ScipyFamily) -> Floats:
    """The grid's, roughly, from its densities: some families' own take seconds, or fail."""
    t, places = np.linspace(-16, 16, 321), family.complete(family.grid)[:, -2:]
    xs = np.array([bend(t, *row) for row in np.hstack([family.ends(family.grid), places])])
    with np.errstate(all="ignore"):
        mass = np.exp(family.loglik(family.grid, (xs[:, 1:] + xs[:, :-1]) / 2)) * np.diff(xs)
    sums = np.nan_to_num(np.hstack([0 * places[:, 1:], mass]), posinf=0).cumsum(axis=1)
    return np.array([np.interp(_QUARTILES * s[-1], s, x) for s, x in zip(sums, xs, strict=True)])


def candidates(family: ScipyFamily, sample: Sample) -> Floats:
    """The grid of shapes, each placed and scaled to fit the sample's quartiles."""
    rows, scale, loc = family.grid.copy(), 1.0, family.fixed.get("loc")
    if "loc" in family.names or "scale" in family.names:
        (low, median, high), (a, b, c) = sample.quartiles, _quartiles(family).T
    with np.errstate(all="ignore"):
        if "scale" in family.names:
            rows[:, -1] = sample.width / (c - a)
            if loc is not None and not low <= loc <= high:
                ratio = (median - loc) / (b - loc)
                np.copyto(rows[:, -1], ratio, where=(loc < a) | (c < loc))
            scale = rows[:, -1]
        if "loc" in family.names:
            rows[:, family.names.index("loc")] = median - b * scale
    inside = ((rows < 1) | [link != "logit" for link in family.links]) & np.isfinite(rows)
    return np.asarray(rows[inside.all(axis=1) & (scale > 0)])


def starts(family: ScipyFamily, sample: Sample) -> Iterator[Floats]:
    """The best of the grid for some quantiles, widened as far as any outlier needs.

    A climb may have started on a plateau, or on the wrong side of a shape that cannot be zero.
    So the best of the members with more moderate shapes follows, or with the other sign.
    """
    family.check_regular(family.grid[0])
    low, high = sample.values[2:]
    if len(family.names) > 1 or high in family.support:
        family.check_varies(low, high)
    (x, weights), levels = sample.thinned, np.arange(0.5, 32) / 32
    x = np.append(x[np.searchsorted(weights.cumsum(), levels)], (low, high))
    weights = np.append(np.full(32, 1 / 32), [0.5 / sample.rows.n] * 2)

    def best(rows: Floats) -> Floats:
        """A member whose density underflows somewhere still has a rank."""
        terms = family.loglik(rows, x)
        return np.asarray(rows[(np.where(np.abs(terms) < 1e100, terms, -1e100) @ weights).argmax()])

    if not len(members := candidates(family, sample)):
        raise InputError(f"found no member of {family.name} that resembles the sample")
    while len(members):
        params = best(members)
        if "scale" in family.names and high - low > 4 * params[-1]:
            doublings = round(math.log2(high - low) - math.log2(params[-1]))
            wider = np.tile(params, (doublings + 1, 1))
            wider[:, -1] = np.ldexp(params[-1], np.arange(len(wider)))
            params = best(wider)
        yield params
        count = len(set(family.names) - {"loc", "scale"})
        shapes, tried = members[:, :count], params[:count]
        split = ~family.valid(params * (1 - np.eye(count, len(params))))
        other = (shapes * tried < 0)[:, split].any(axis=1)
        other |= (tried.max(initial=0) > 5) & (shapes <= 5).all(axis=1)
        members = members[other]
