"""Conley's (1999) covariance for scores that are correlated over space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.arguments import choose, positive
from fastsandwich.covariance.base import Estimator, Meat, residual_factor
from fastsandwich.covariance.cells import argsort
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.covariance.sums import GroupSums
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.kernels.meats.neighbours import neighbour_products
from fastsandwich.kernels.meats.places import find_sites, hilbert_keys, unit_vectors

EARTH_RADIUS_KM = 6371.0


def _degrees(inputs: Inputs, name: str, values: Any, limit: int) -> Floats:
    degrees = np.ascontiguousarray(inputs.numbers(name, values), float)
    if not -limit <= degrees.min() <= degrees.max() <= limit:
        outside = ~(np.abs(degrees) <= limit)
        if (row := inputs.first(outside)) is not None:
            raise InputError(
                f"{name} must be in degrees from -{limit} to {limit}, but row {row} is "
                f"{degrees[row]}" + ("; are lat and lon swapped?" if name == "lat" else "")
            )
        degrees = np.where(outside, degrees[outside.argmin()] if not outside.all() else 0, degrees)
    return degrees


def _all_within(points: Floats, used: Floats, reach: float, threads: int) -> bool:
    """Whether every pair of the points with `used` above zero is within reach."""
    present = np.flatnonzero(used)
    sample = points[:, present[:: len(present) // 64 + 1]]
    if np.square(sample - sample[:, :1]).sum(axis=0).max() > reach**2:
        return False
    pairs = neighbour_products(points, (used[:, None] > 0).astype(float), reach, 0, threads)
    return bool(pairs[0, 0] == float(len(present)) ** 2)


def _blind(scores: Scores, matrix: Floats, by_site: Floats) -> tuple[Floats, str] | None:
    """The directions along which the sites' scores vary, but cancel in the uniform kernel's meat.

    Sites that reach each other and no others are one cluster, and may alone identify a direction.
    """
    root = np.linalg.cholesky(scores.bread)
    values, vectors = np.linalg.eigh(root.T @ by_site @ root)
    varying = values > 1e-9 * values[-1]
    basis = root @ vectors[:, varying] / np.sqrt(values[varying])
    ratios, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    if not (null := basis @ vectors[:, np.abs(ratios) < 1e-10]).size:
        return None
    lengths = np.sqrt(np.einsum("iq,ij,jq->q", null, scores.information, null))
    return null / lengths, "group of points within the cutoff"


@dataclass(frozen=True, eq=False)
class Conley(Estimator):
    """Scores may be correlated between rows within `cutoff_km` of each other on the globe.

    `lat` and `lon` are in degrees. The "uniform" kernel gives such a pair the weight 1, and
    "bartlett" gives it 1 - distance/cutoff.
    """

    lat: Any
    lon: Any
    cutoff_km: float
    kernel: str = "uniform"
    _sites: Any = field(default=None, init=False, repr=False)  # Labels, whose levels are rows

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", choose("kernel", self.kernel, ("uniform", "bartlett")))
        positive("cutoff_km", self.cutoff_km)

    def bind(self, inputs: Inputs) -> Self:
        lat, lon = _degrees(inputs, "lat", self.lat, 90), _degrees(inputs, "lon", self.lon, 360)
        bound = type(self)(lat, lon, self.cutoff_km, self.kernel)
        order = argsort(hilbert_keys(lat, lon, inputs.threads), inputs.threads)
        object.__setattr__(bound, "_sites", Labels(*find_sites(lat, lon, order)))
        return bound

    def _by_row(self, scores: Scores) -> bool:
        """Whether each row is a site and has one copy, so that no table of sums is needed."""
        return self._sites.count == len(self.lat) and scores.n == scores.totals["rows"]

    def order(self) -> Order:
        if self._sites.count == len(self.lat):
            return Order(outer=True)
        # Every thread of the fit would hold a table of the sites.
        return Order(groupings=[self._sites] if self._sites.count <= 50_000 else [])

    def meat(self, scores: Scores) -> Meat:
        rows = self._sites.levels
        if self._by_row(scores):
            used, values = scores.observe("scores", rows=rows)
            sites = GroupSums(values, used, round(scores.n), scores.outer())
        else:
            (sites,) = scores.group_sums(self._sites)
        points = unit_vectors(self.lat[rows], self.lon[rows], scores.threads)
        angle = max(self.cutoff_km / EARTH_RADIUS_KM, 1e-300)
        # A pair at the cutoff counts, whichever way its distance was rounded.
        reach = 2 * math.sin(min(angle, math.pi) / 2) + 2e-15
        if _all_within(points, sites.sizes, reach, scores.threads):
            raise InputError(
                f"every point is within {self.cutoff_km:g} km of every other, which makes them one "
                "cluster; use a smaller cutoff_km"
            )

        @cache
        def products(slope: float) -> Floats:
            return neighbour_products(points, sites.sums, reach, slope, scores.threads)

        return Meat(
            "Conley",
            products(1 / angle if self.kernel == "bartlett" else 0),
            residual_factor(scores.n, scores),
            "n/(n-k)",
            details={"kernel": self.kernel, "cutoff_km": float(self.cutoff_km)},
            blind=_blind(scores, products(0), sites.outer) if scores.has_design else None,
        )

    def unseen(self, scores: Scores) -> Sequence[tuple[Labels | None, Floats]]:
        if self._by_row(scores):
            return super().unseen(scores)
        return [(self._sites, scores.group_sums(self._sites)[0].outer)]
