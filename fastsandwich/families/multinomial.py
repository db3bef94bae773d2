"""The multinomial logit. The first class, in sorted or category order, is the base."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.families.base import Family
from fastsandwich.kernels.families import multinomial

MOST_CLASSES = 200
MOST_PARAMETERS = 5000  # the Hessian and its kin then take a gigabyte or two


@dataclass(frozen=True)
class Multinomial(Family):
    classes: tuple[Any, ...] = ()

    name = "multinomial"
    links = {"logit": lambda: multinomial.Multinomial(2)}

    @property
    def title(self) -> str:
        return f"Multinomial logit regression, base class {self.classes[0]}"

    def kernel(self) -> multinomial.Multinomial:
        return multinomial.Multinomial(len(self.classes))

    def read(self, inputs: Inputs, y: Any, vectors: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The classes are those of the rows in use."""
        if vectors.get("offset") is not None:
            raise InputError("the multinomial family takes no offset")
        labels = inputs.labels("y", y).sorted()
        masks = [
            inputs.numbers(name, vectors[name], check=False) != 0
            for name in ("weights", "freq_weights")
            if vectors.get(name) is not None
        ]
        masks += [] if inputs.keep is None else [inputs.keep]
        codes = labels.codes
        if masks:
            sizes = np.bincount(codes[np.logical_and.reduce(masks)])
            labels = labels.select(np.flatnonzero(sizes), ordered=True)
            codes = np.maximum(labels.codes, 0)
        return self.with_classes(labels.levels), vectors | {"y": codes}

    def with_classes(self, levels: Any) -> Self:
        if not 2 <= len(levels) <= MOST_CLASSES:
            raise InputError(
                f"y must have from 2 to {MOST_CLASSES} classes for the multinomial family, but "
                f"has {len(levels):,} in the rows used"
            )
        return replace(
            self, classes=tuple(levels if levels.dtype.kind in "mM" else levels.tolist())
        )

    def names(self, terms: list[str]) -> list[str]:
        if (size := (len(self.classes) - 1) * len(terms)) > MOST_PARAMETERS:
            raise InputError(
                f"{len(self.classes)} classes and {len(terms):,} terms make {size:,} coefficients; "
                f"the limit is {MOST_PARAMETERS:,}"
            )
        return [f"{label}:{term}" for label in self.classes[1:] for term in terms]

    def extras(self) -> dict[str, Any]:
        return {"classes": self.classes}

    def mean(self, eta: Floats) -> Floats:
        """Each class's probability, shape (rows, classes)."""
        odds = self._with_base(eta)
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return odds.T

    def _with_base(self, eta: Floats) -> Floats:
        """A row per class, since NumPy reduces along a short last axis slowly."""
        predictors = np.zeros((len(self.classes), len(eta)))
        predictors[1:] = eta.T
        return predictors

    def interval(self, eta: Floats, covariance: Floats, critical: Floats) -> Floats:
        """Shape (rows, classes, 3), by the delta method for the log odds of each class."""
        from scipy.special import expit

        predictors = self._with_base(eta)
        bounds = np.empty((len(eta), len(self.classes), 3))
        for label, own in enumerate(predictors):
            slopes = predictors.copy()
            slopes[label] = -np.inf
            top = slopes.max(axis=0)
            slopes = np.exp(slopes - top)
            rivals = slopes.sum(axis=0)
            slopes /= -rivals
            slopes[label] = 1
            variance = np.einsum("ai,iab,bi->i", slopes[1:], covariance, slopes[1:])
            half = np.multiply.outer(critical * np.sqrt(np.maximum(variance, 0)), (-1, 1))
            centre = (own - top - np.log(rivals))[:, None]
            bounds[:, label] = expit(np.hstack([centre, centre + half]))
        return bounds

    def fitted(self, y: Floats, u: Floats) -> tuple[Floats, Floats]:
        """Probabilities and residuals from the kernel's unweighted derivatives.

        Unlike the predictors, these know of a base class that separation has ruled out.
        """
        residuals = np.column_stack([-u.sum(axis=1), u])
        probabilities = (y[:, None] == np.arange(len(self.classes))) - residuals
        return np.clip(probabilities, 0, 1), residuals
