"""Misspecification: what `Result.misspecification` returns."""

import math
import textwrap
from dataclasses import dataclass

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance import resolve
from fastsandwich.covariance.scores import Scores
from fastsandwich.diagnostics.information import InformationTest, chunks, information_test
from fastsandwich.errors import InputError
from fastsandwich.results.covariance import Covariance
from fastsandwich.results.covariance import covariance as covariance_of
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.student import critical_value

_NO_ROWS = "it needs the rows of the fit, which this result does not hold"
_SHOWN = 12  # coefficients
_CLOSE = 1.1  # errors within this factor leave a 95% interval's coverage between 92% and 97%


@dataclass(frozen=True, repr=False)
class Misspecification:
    """How far the model-based errors are from the robust ones. What is unavailable is NaN.

    Attributes
    ----------
    names, ratio, coverage
        For each coefficient, its robust error over its model-based one, and how often the
        model-based interval at `level` would then cover.
    estimator
        The robust covariance in that ratio.
    test
        White's information-matrix test; `statistic`, `df` and `pvalue` are its own.
    tic, aic
        Takeuchi's and Akaike's criteria, which agree if the model is right.
    notes
        What is unavailable, and why.
    """

    names: list[str]
    ratio: Floats
    coverage: Floats
    level: float
    estimator: str
    test: InformationTest
    tic: float
    aic: float
    notes: list[str]

    @property
    def statistic(self) -> float:
        """The information-matrix test's statistic."""
        return self.test.statistic

    @property
    def df(self) -> float:
        """Its degrees of freedom."""
        return self.test.df

    @property
    def pvalue(self) -> float:
        """Its p-value."""
        return self.test.pvalue

    def _verdict(self) -> str:
        worst, widest = int(np.nanargmax(self.ratio)), int(np.nanargmin(self.ratio))
        if (ratio := self.ratio[worst]) > _CLOSE:
            size = "small"
        elif (ratio := self.ratio[widest]) < 1 / _CLOSE:
            size, worst = "large", widest
        else:
            return f"The model-based errors agree with the {self.estimator} errors to within 10%."
        return (
            f"The model-based errors look too {size}. The {self.estimator} error of "
            f"{self.names[worst]} is {ratio:.2f} times as large, so a model-based "
            f"{100 * self.level:g}% interval would cover {self.coverage[worst]:.1%} of the time."
        )

    def __repr__(self) -> str:
        lines, table = [], []
        if (known := np.flatnonzero(~np.isnan(self.ratio))).size:
            lines.append(self._verdict())
            shown = np.sort(known[np.argsort(self.coverage[known], kind="stable")[:_SHOWN]])
            width = max(len(self.names[j]) for j in shown)
            table = ["", f"{'':{width}}   ratio  coverage"] + [
                f"{self.names[j]:{width}}  {self.ratio[j]:6.2f}  {self.coverage[j]:8.1%}"
                for j in shown
            ]
            table += [f"and {len(known) - _SHOWN:,} that cover better"] * (len(known) > _SHOWN)
        if not math.isnan(self.pvalue):
            p = "< 0.0001" if self.pvalue < 1e-4 else f"= {self.pvalue:.4f}"
            finding = "rejects" if self.pvalue < 0.05 else "does not reject"
            lines.append(
                f"The information-matrix test {finding} the model at 5%: chi-squared "
                f"{self.statistic:,.1f} on {self.df} df, p {p}."
            )
        if not math.isnan(self.tic):
            lines.append(f"Takeuchi's criterion is {self.tic:,.1f}, and Akaike's {self.aic:,.1f}.")
        return "\n".join([textwrap.fill(line, 100) for line in (*lines, *self.notes)] + table)


def robust_covariance(
    estimate: Estimate, covariance: Covariance, scores: Scores | None
) -> Covariance:
    """The result's own covariance, or HC1 in place of one that trusts the model."""
    if covariance.meat.name not in ("model", "OPG"):
        return covariance
    if scores is None:
        raise InputError("this result holds no scores to make robust errors from")
    return covariance_of(estimate, scores, resolve("HC1"))


def _penalty(estimate: Estimate, robust: Covariance, scores: Scores | None) -> tuple[float, int]:
    """Takeuchi's effective number of parameters, and the actual one."""
    if scores is not None and robust.meat.name.startswith("HC"):
        trace = float(np.vdot(estimate.bread, scores.outer()))
    else:
        trace = float(np.linalg.solve(estimate.bread, robust.working).trace()) / robust.meat.factor
    family, count = estimate.family, len(estimate.bread)
    if scores is not None and scores.k > count:
        raise InputError("it does not allow for absorbed effects")
    if family is None or not family.kernel().dispersed:
        return trace, count
    if scores is None:
        raise InputError(_NO_ROWS)
    precision = family.precision(scores.totals)
    squares = sum(
        f @ np.square(precision.scores(loglik, y, w))
        for loglik, y, w, f in chunks(scores, 8, "loglik", "y", "w", "f")
    )
    return trace * precision.value + float(squares) / precision.information, count + 1


def misspecification(
    estimate: Estimate, covariance: Covariance, scores: Scores | None, level: float
) -> Misspecification:
    """See `Result.misspecification`."""
    from scipy.special import erf

    critical = critical_value(level, math.inf)
    ratio, tic, aic, notes, robust = (
        np.full(len(estimate.names), np.nan),
        math.nan,
        math.nan,
        [],
        None,
    )
    try:
        robust = robust_covariance(estimate, covariance, scores)
        naive = estimate.dispersion * estimate.present(estimate.bread).diagonal()
        if np.isnan(naive).all():
            raise InputError("this fit has no model-based errors")
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.sqrt(np.maximum(robust.matrix.diagonal(), 0) / naive)
    except InputError as error:
        notes.append(f"No ratios: {error}.")
    try:
        if scores is None:
            raise InputError(_NO_ROWS)
        test = information_test(estimate, scores)
    except InputError as error:
        test = InformationTest(reason=str(error))
        notes.append(f"No information-matrix test: {error}.")
    try:
        if robust is None or not math.isfinite(estimate.loglik):
            raise InputError("it needs a finite log-likelihood and robust errors")
        tic, aic = (2 * (size - estimate.loglik) for size in _penalty(estimate, robust, scores))
    except InputError as error:
        notes.append(f"No Takeuchi's criterion: {error}.")
    with np.errstate(divide="ignore"):
        coverage = erf(critical / ratio / math.sqrt(2))
    name = (robust or covariance).meat.name
    return Misspecification(
        list(estimate.names), ratio, coverage, level, name, test, tic, aic, notes
    )
