"""Known distributions, read from SciPy's objects into weighted components."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.errors import InputError


def shape_names(family: Any) -> list[str]:
    """The names of a `scipy.stats` family's parameters, other than loc and scale."""
    return (family.shapes or "").replace(",", " ").split()


class Component:
    """One univariate distribution: its support, landmarks and log density."""

    def __init__(self, source: Any, weight: float = 1.0):
        from scipy import stats

        if isinstance(source, stats.rv_continuous | stats.rv_discrete):
            if source.numargs:
                raise InputError(f"{source.name} needs its parameters: call it to freeze them")
            source = source()
        self.source, self.weight = source, weight
        self.family: Any = getattr(source, "dist", None)
        self.arguments: dict[str, Any] = {}
        self.atoms: Floats | None = None
        if self.family is not None:
            self.discrete = isinstance(self.family, stats.rv_discrete)
            names = [*shape_names(self.family), "loc", "scale"]
            self.arguments = {"loc": 0} | dict(zip(names, source.args, strict=False)) | source.kwds
            if hasattr(self.family, "xk"):
                self.atoms = np.asarray(self.family.xk + self.arguments["loc"], dtype=float)
        elif hasattr(source, "icdf"):  # SciPy's newer classes, whose point masses have pdf = inf
            self.discrete = hasattr(source, "pmf") and bool(np.all(source.pmf(source.median()) > 0))
        else:
            raise InputError(
                f"expected a frozen univariate scipy.stats distribution; got {source!r}"
            )
        with np.errstate(all="ignore"):
            support = np.asarray(source.support(), dtype=float)
        if support.shape != (2,):
            raise InputError("a distribution must have one value for each parameter, not arrays")
        if np.isnan(support).any():
            raise InputError(f"the distribution's parameters are invalid: {self.arguments}")
        self.low, self.high = map(float, support)

    def moved(self, shift: float) -> "Component":
        """The same law with its location moved; for frozen distributions only."""
        moved = self.arguments | {"loc": self.arguments["loc"] + shift}
        return Component(self.family(**moved), self.weight)

    @cached_property
    def landmarks(self) -> Floats:
        """Seven points that span the bulk, with the centre in the middle."""
        if not self.discrete:
            quantile = self.source.icdf if self.family is None else self.source.ppf
            return np.asarray(quantile(np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])), float)
        # SciPy finds a heavy tail's quantile by summing up to it, which can exhaust memory.
        origin = self.low if math.isfinite(self.low) else self.arguments.get("loc", 0)
        mean = float(self.source.mean())
        centre = origin + round(mean - origin) if math.isfinite(mean) else origin
        return np.clip(centre + np.arange(-3.0, 4), self.low, self.high)

    def logpdf(self, x: Floats) -> Floats:
        """The log density or mass, as SciPy computes it."""
        method = self.source.logpmf if self.discrete else self.source.logpdf
        return np.array(method(x), dtype=float)

    def extended_logpdf(self, x: Floats, ratio: int) -> Floats:
        """`logpdf`, continued into tails where SciPy takes the log of an underflowed density.

        The continuation is a + b * distance**p through three points `ratio` apart, which is
        exact for exponential tails. Callers compare two ratios to see whether to trust it.
        """
        from scipy.special import exprel

        value = self.logpdf(x)
        suspect = ~(value > -700) & (x > self.low) & (x < self.high)
        if self.atoms is not None or np.isfinite(value[suspect]).all():
            return value
        centre = self.landmarks[3]
        for sign, end in (-1, self.low), (1, self.high):
            spread = abs(self.landmarks[3 + 2 * sign] - centre) / 2
            steps = 2.0 ** np.arange(300)
            if math.isinf(end):
                ladder = centre + sign * spread * steps
                reach = sign * (x - centre) / spread
            elif self.discrete:
                continue
            else:
                ladder = end + (centre - end) / steps
                reach = (centre - end) / (x - end)
            along = self.logpdf(ladder)
            last, stride = int(np.argmin(along > -700)) - 1, ratio.bit_length() - 1
            if last < 2 * stride or along[last] > along[0] - 20 or -np.inf < along[last + 1] < -750:
                continue  # a true zero, or a log density that SciPy computes directly
            a, b, c = along[[last - 2 * stride, last - stride, last]]
            lost = suspect & (reach > steps[last])
            rungs = (np.log2(reach[lost]) - last) / stride
            rate = np.log((c - b) / (b - a))  # the differences stay geometric
            value[lost] = c + (c - b) * rungs * exprel(rate * rungs) / exprel(-rate)
        return value


def components(law: Any) -> list[Component]:
    """Read a distribution, a `scipy.stats.Mixture`, or (weight, distribution) pairs."""
    if hasattr(law, "components") and hasattr(law, "weights"):
        law = list(zip(law.weights, law.components, strict=True))
    elif isinstance(law, Mapping):
        law = list(law.items())
    if isinstance(law, str) or not isinstance(law, Sequence):
        return [Component(law)]
    parts, weights = [], []
    for pair in law:
        if not isinstance(pair, Sequence) or [isinstance(p, Real) for p in pair] not in (
            [True, False],
            [False, True],
        ):
            raise InputError(f"a mixture is a list of (weight, distribution) pairs; got {pair!r}")
        weight, member = pair if isinstance(pair[0], Real) else pair[::-1]
        weights.append(weight)
        for part in components(member) if weight > 0 else []:
            part.weight *= float(weight)
            parts.append(part)
    total = math.fsum(weights)
    if not abs(total - 1) < 1e-6 or min(weights) < 0:
        raise InputError(f"a mixture's weights must be non-negative and sum to 1; got {weights}")
    for part in parts:
        part.weight /= total
    return parts


def log_density(law: list[Component], x: Floats, discrete: bool, ratio: int = 2) -> Floats:
    """A mixture's log mass at x if `discrete`, else the log density of its continuous part."""
    total = np.full(x.shape, -np.inf)
    for part in law:
        if part.discrete == discrete:
            total = np.logaddexp(total, math.log(part.weight) + part.extended_logpdf(x, ratio))
    return total


def has_mass_outside(part: Component, low: float, high: float) -> bool:
    """Whether `part` puts any mass, however little, outside [low, high]."""
    for sign, end, limit in (-1, part.low, low), (1, part.high, high):
        excess = sign * (end - limit) if end != limit else 0
        if excess <= 4e-16 * max(abs(limit), abs(part.landmarks[3])):  # loc + scale is rounded
            continue
        if math.isinf(end) and not part.discrete:
            return True
        # A declared support can overstate: bernoulli(0), or a histogram with empty bins.
        if part.atoms is not None:
            beyond = part.atoms
        elif part.discrete:
            centre = part.landmarks[3]
            beyond = np.r_[centre + np.round(limit - centre) + [-1, 0, 1], centre, end]
        else:
            beyond = np.linspace(limit, end, 1025)[1:-1]
        beyond = beyond[np.isfinite(beyond) & (sign * (beyond - limit) > 0)]
        if (part.extended_logpdf(beyond, 2) > -np.inf).any():
            return True
    return False
