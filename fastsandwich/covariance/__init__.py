"""Covariance estimators. Each turns a model's scores into a meat, and knows nothing else of it."""

from fastsandwich.arguments import choose
from fastsandwich.covariance.base import Estimator
from fastsandwich.covariance.independent import HC, ModelBased, OuterProduct

NAMED: dict[str, Estimator] = {
    "model": ModelBased(),
    "OPG": OuterProduct(),
    **{name: HC(name) for name in ("HC0", "HC1", "HC2", "HC3", "HC4", "HC4m", "HC5")},
}

__all__ = ["Estimator", "resolve"]


def resolve(vcov: str | Estimator) -> Estimator:
    """The estimator that the argument `vcov` asks for."""
    if isinstance(vcov, Estimator):
        return vcov
    return NAMED[choose("vcov, unless a value such as fs.Cluster(labels),", vcov, NAMED)]
