"""From what the user names to a `Distribution`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from fastsandwich.arguments import real
from fastsandwich.distributions import exponential, iterated
from fastsandwich.distributions.distribution import Distribution
from fastsandwich.distributions.gamma_beta import Beta, Gamma
from fastsandwich.distributions.listed import Listed
from fastsandwich.distributions.scipy_family import ScipyFamily
from fastsandwich.errors import InputError

LISTED: dict[str, type[Listed]] = {
    member.name: member
    for member in (
        exponential.Normal, exponential.Exponential, exponential.Poisson, exponential.Bernoulli,
        exponential.Binomial, Gamma, iterated.Weibull, exponential.Lognormal,
        Beta, iterated.StudentT, iterated.NegativeBinomial,
    )
}  # fmt: skip

# SciPy's families that have a kernel, if these are free and the rest are at their defaults.
_SAME: dict[str, tuple[type[Listed], tuple[str, ...]]] = {
    "norm": (exponential.Normal, ("loc", "scale")),
    "lognorm": (exponential.ScipyLognormal, ("s", "scale")),
    "expon": (exponential.ScipyExponential, ("scale",)),
    "poisson": (exponential.Poisson, ("mu",)),
    "bernoulli": (exponential.Bernoulli, ("p",)),
    "gamma": (Gamma, ("a", "scale")),
    "beta": (Beta, ("a", "b")),
    "weibull_min": (iterated.Weibull, ("c", "scale")),
    "t": (iterated.StudentT, ("df", "loc", "scale")),
}


def resolve(distribution: Any, fixed: Mapping[str, float] | None) -> Distribution:
    """The listed distribution of that name, or else the `scipy.stats` family."""
    if isinstance(distribution, str) and distribution.lower() in LISTED:
        if fixed:
            raise InputError("fixed= applies to scipy.stats families; pass the family itself")
        return LISTED[distribution.lower()]()
    from scipy import stats

    family = getattr(stats, distribution, None) if isinstance(distribution, str) else distribution
    if not isinstance(family, (stats.rv_continuous, stats.rv_discrete)):
        raise InputError(
            f"distribution must be one of {', '.join(map(repr, LISTED))}, or a scipy.stats family "
            f"(not frozen); got {distribution!r}"
        )
    if not isinstance(fixed := {} if fixed is None else fixed, Mapping):
        raise InputError(f"fixed must map names of parameters to numbers; got {fixed!r}")
    return _from_scipy(family, tuple((key, real(f"fixed {key}", fixed[key])) for key in fixed))


@lru_cache(32)  # exploring a family takes longer than a small fit
def _from_scipy(family: Any, fixed: tuple[tuple[str, float], ...]) -> Distribution:
    from scipy import stats

    general = ScipyFamily(family, dict(fixed))
    if family.name in _SAME and family is getattr(stats, family.name):
        kind, names = _SAME[family.name]
        if names == general.names and set(fixed) <= {("loc", 0), ("scale", 1)}:
            listed = kind()
            listed.names = names
            return listed
    return general
