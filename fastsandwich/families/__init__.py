"""The regression families, by name."""

from fastsandwich.arguments import choose
from fastsandwich.errors import InputError
from fastsandwich.families.base import Family
from fastsandwich.families.glm import Binomial, Gamma, Gaussian, Poisson
from fastsandwich.families.multinomial import Multinomial
from fastsandwich.families.negative_binomial import NegativeBinomial
from fastsandwich.families.tweedie import InverseGaussian, Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Binomial,
        Poisson,
        Gamma,
        InverseGaussian,
        NegativeBinomial,
        Multinomial,
    )
}

__all__ = ["Family", "Tweedie", "resolve"]


def resolve(family: str | Family, link: str | None = None) -> Family:
    """The family that the arguments `family` and `link` ask for."""
    if isinstance(family, Family):
        if link not in (None, family.link):
            raise InputError(f"link must be {family.link!r} for {family}; got {link!r}")
        return family
    kind = FAMILIES[choose("family, unless fs.Tweedie(power),", family, FAMILIES)]
    if link is None:
        return kind(next(iter(kind.links)))
    return kind(choose(f"link for the {kind.name} family", link, kind.links))
