"""Coefficients: the numbers in a result, none of which needs the rows."""

from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.results.covariance import Covariance
from fastsandwich.results.estimate import Estimate, blank
from fastsandwich.results.student import critical_value, two_sided_p


def _errors(matrix: Floats) -> Floats:
    return np.sqrt(np.maximum(matrix.diagonal(), 0.0))  # rounding can leave -1e-35


class Coefficients:
    """An estimate and its covariance, in the user's parameters."""

    _estimate: Estimate
    _covariance: Covariance

    def __getattr__(self, name: str) -> Any:
        """What only some models have, such as a negative binomial's `theta`."""
        if not name.startswith("_"):
            extras = self._estimate.extras | self._estimate.errors(self._covariance.working)
            if name in extras:
                return extras[name]
        raise AttributeError(f"this result has no attribute {name!r}")

    @property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return list(self._estimate.names)

    @property
    def params(self) -> Floats:
        """The estimates; NaN where none exists."""
        return self._estimate.params.copy()

    @property
    def cov(self) -> Floats:
        """Their covariance."""
        return self._covariance.matrix.copy()

    @property
    def raw_cov(self) -> Floats:
        """The covariance as its formula gives it, before any repair or blanking."""
        return self._covariance.raw.copy()

    @property
    def se(self) -> Floats:
        """Standard errors."""
        return _errors(self._covariance.matrix)

    @property
    def model_se(self) -> Floats:
        """The standard errors that would hold if the model were right."""
        estimate = self._estimate
        return _errors(estimate.present(estimate.dispersion * estimate.bread))

    @property
    def df(self) -> Floats:
        """Each coefficient's degrees of freedom; infinity for the normal."""
        return self._covariance.df.copy()

    @property
    def statistics(self) -> Floats:
        """Estimates over their errors; NaN for a parameter that must be positive."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self._estimate.params / self.se
        positive = self._estimate.positive
        return ratios if positive is None else np.where(positive, np.nan, ratios)

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values for a true value of zero."""
        return two_sided_p(self.statistics, self.df)

    @property
    def nobs(self) -> int:
        """The number of observations in use, repeated rows included."""
        return round(self._estimate.nobs)

    @property
    def loglik(self) -> float:
        """The log-likelihood with every constant; NaN where there is none."""
        return self._estimate.loglik

    @property
    def dispersion(self) -> float:
        """The dispersion in the model-based covariance; 1 where the family fixes it."""
        return self._estimate.dispersion

    @property
    def bread(self) -> Floats:
        """The inverse information B, without dispersion. `cov` is B M B'."""
        estimate = self._estimate
        mixing = estimate.transform if estimate.equations is None else estimate.equations
        return blank(estimate.transform @ estimate.bread @ mixing.T, np.isnan(estimate.params))

    @property
    def meat(self) -> Floats:
        """The meat M, as a sum, with the estimator's factor."""
        estimate, meat = self._estimate, self._covariance.meat
        matrix = meat.factor * meat.matrix
        if meat.direct:
            matrix = np.linalg.solve(estimate.bread, np.linalg.solve(estimate.bread, matrix).T)
        return estimate.inverse.T @ matrix @ estimate.inverse

    @property
    def estimator(self) -> str:
        """The covariance estimator's name, such as "HC1"."""
        return self._covariance.meat.name

    @property
    def factor(self) -> float:
        """The small-sample factor in the covariance."""
        return self._covariance.meat.factor

    @property
    def clusters(self) -> tuple[int, ...]:
        """The number of clusters in each dimension; empty without clusters."""
        return tuple(self._covariance.meat.details.get("clusters", ()))

    @property
    def bandwidth(self) -> float | None:
        """The bandwidth of a kernel over time, given or chosen; None for other estimators."""
        return self._covariance.meat.details.get("bandwidth")

    @property
    def notes(self) -> list[str]:
        """What was dropped, repaired or found not to exist."""
        return [*self._estimate.notes, *self._covariance.notes]

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals, shape (k, 2); on the log scale for a positive parameter."""
        params, positive = self._estimate.params[:, None], self._estimate.positive
        half = np.multiply.outer(critical_value(level, self.df) * self.se, (-1, 1))
        if positive is None:
            return params + half
        with np.errstate(all="ignore"):
            bounds = np.where(positive[:, None], params * np.exp(half / params), params + half)
            if (bounded := self._estimate.bounded) is not None:
                odds_against = (1 - params) / params * np.exp(-half / (params * (1 - params)))
                bounds[bounded] = 1 / (1 + odds_against[bounded])
        return bounds
