"""Where a wrong model's fit converges, and what its errors are there (Huber 1967; White 1982)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich import arguments
from fastsandwich._types import Floats
from fastsandwich.arguments import choose
from fastsandwich.distributions import numerical
from fastsandwich.distributions.ascent import Means, ascend
from fastsandwich.distributions.catalogue import resolve
from fastsandwich.distributions.distribution import Chart, Distribution, Matching
from fastsandwich.distributions.divergence import kl_divergence
from fastsandwich.distributions.exponential import ExponentialFamily
from fastsandwich.distributions.iterated import Iterated
from fastsandwich.distributions.laws import Component, components, has_mass_outside
from fastsandwich.distributions.listed import Listed
from fastsandwich.distributions.matching import summarise
from fastsandwich.distributions.quadrature import Integrand, Quadrature
from fastsandwich.distributions.sample import Sample, observe_at
from fastsandwich.distributions.scipy_family import ScipyFamily
from fastsandwich.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """The limit of a fit to ever more independent draws from the truth.

    Attributes:
        params: where the estimates converge.
        kl: KL(truth‖model) there.
        cov: n times the estimates' true covariance: the sandwich.
        model_cov: n times the covariance that trusting the model would report.
        naive_coverage: how often each parameter's model-based interval covers `params`.
        level: that interval's nominal coverage.
        names: the parameters' names.
    """

    params: Floats
    kl: float
    cov: Floats
    model_cov: Floats
    naive_coverage: Floats
    level: float
    names: tuple[str, ...]

    def __repr__(self) -> str:
        width = max(map(len, self.names))
        heads = ["limit", "true sd", "model sd", f"{100 * self.level:g}% covers"]
        lines = [" " * width + "".join(f"{head:>13}" for head in heads)]
        for j, name in enumerate(self.names):
            values = [self.params[j], self.cov[j, j] ** 0.5, self.model_cov[j, j] ** 0.5]
            cells = "".join(f"{value:13.6g}" for value in values)
            lines.append(f"{name:{width}}{cells}{self.naive_coverage[j]:13.1%}")
        return "\n".join([*lines, f"KL = {self.kl:.6g}. A standard error is sd / √n."])


def project(
    truth: Any,
    distribution: Any,
    method: str = "mle",
    *,
    trials: int | None = None,
    fixed: Mapping[str, float] | None = None,
    level: float = 0.95,
) -> Projection:
    """The limit of `fit_distribution(x, distribution, method=method)` when x is drawn from `truth`.

    Args:
        truth: a frozen `scipy.stats` distribution, a `scipy.stats.Mixture`, or a list of
            (weight, distribution) pairs.
        distribution: a name that `fit_distribution` takes, or a `scipy.stats` family.
        method: "mle" or "moments".
        trials: for "binomial"; by default the greatest value that the truth can take.
        fixed: parameters of a `scipy.stats` family to hold at given values.
        level: the nominal coverage of the naive interval.

    Raises:
        InputError: the truth lacks a moment that the limit or its variance needs, has mass outside
            the model's range, or puts the limit on a boundary.
    """
    from scipy.special import erf, erfinv

    method = choose("method", method, ["mle", "moments"])
    level = arguments.confidence(level)
    parts, model = components(truth), resolve(distribution, fixed)
    greatest = max(part.high for part in parts)
    _set_trials(model, greatest if trials is None and model.name == "binomial" else trials)
    law = _Law(parts)
    law.check_range(model, method)
    if method == "moments":
        model.check_identified()
    with np.errstate(all="ignore"):
        matching = model.matching(method, law.sample)
        params, cov, model_cov = (
            _matched(law, model, matching) if matching else _climbed(law, model)
        )
        coverage = erf(erfinv(level) * np.sqrt(model_cov.diagonal() / cov.diagonal()))
    kl = kl_divergence(truth, model.frozen(params))
    return Projection(params, kl, cov, model_cov, coverage, level, model.names)


def fisher_information(
    distribution: Any,
    params: ArrayLike | Mapping[str, float],
    *,
    trials: int | None = None,
    fixed: Mapping[str, float] | None = None,
) -> Floats:
    """The (k, k) information I of one observation, so that KL(θ‖θ + h) ≈ hᵀIh / 2.

    `distribution`, `trials` and `fixed` are as in `fit_distribution`, and `params` are in its
    order or keyed by name.
    """
    model = resolve(distribution, fixed)
    _set_trials(model, trials)
    anchor = _read_params(model, params)
    if isinstance(model, ExponentialFamily):
        return np.array(model.information(anchor.tolist(), 0 * anchor), float)
    chart = model.chart(anchor)
    if isinstance(model, Iterated) and not model.discrete:
        information = model.expected_information(chart)
    else:
        law = _Law(components(model.frozen(anchor)))
        model.check_regular(anchor)
        squares = law.expect(lambda x: _squares(model.terms(chart, chart.origin, x)[1].T), 1e-9)
        information = squares.reshape(len(anchor), -1)
        if not np.isfinite(information).all():
            raise InputError(f"{model.name} has no finite information at these parameters")
    inverse = np.linalg.inv(chart.jacobian(chart.origin))
    return np.asarray(inverse.T @ information @ inverse)


def _squares(u: Floats) -> Floats:
    """The products of every two rows."""
    return np.asarray(u * u[:, None]).reshape(len(u) ** 2, -1)


def _set_trials(model: Distribution, trials: float | None) -> None:
    model.check_trials(trials)
    if isinstance(model, Listed) and trials is not None:
        model.trials = arguments.whole("trials", trials, 1)
        model.support = 0, model.trials


def _read_params(model: Distribution, params: Any) -> Floats:
    if isinstance(params, Mapping):
        params = [params[name] for name in model.names] if set(params) == set(model.names) else []
    if (values := arguments.reals("params", params).flatten()).size != len(model.names):
        raise InputError(f"{model.name} needs a number for each of {', '.join(model.names)}")
    for name, link, value in zip(model.names, model.links, values, strict=True):
        low, high = {"log": (0, math.inf), "logit": (0, 1)}.get(link, (-math.inf, math.inf))
        if not low < value < high:
            raise InputError(f"{name} must lie strictly between {low} and {high}; got {value}")
    return values


class _Law:
    """Expectations under a mixture."""

    def __init__(self, parts: list[Component]):
        self.parts, self.quadratures = parts, [Quadrature(part) for part in parts]
        rules = [quadrature.rule() for quadrature in self.quadratures]
        x = np.concatenate([nodes for nodes, _ in rules])
        weights = [part.weight * rule[1] for part, rule in zip(parts, rules, strict=True)]
        self.sample = Sample.of(x, np.concatenate(weights))

    def expect(self, h: Integrand, tolerance: float = 1e-11) -> Floats:
        return np.asarray(sum(q.part.weight * q.expect(h, tolerance) for q in self.quadratures))

    def check_range(self, model: Distribution, method: str) -> None:
        if any(has_mass_outside(part, *model.support) for part in self.parts):
            raise InputError(
                f"the truth has mass outside {model.name}'s range, from {model.support[0]:g} to "
                f"{model.support[1]:g}, so the fit has no limit"
            )
        (low, high), _ = model.admissible(method)
        if self.sample.values.low < low or self.sample.values.high > high:
            raise InputError(
                f"the truth has mass at an end of {model.name}'s range, so the fit has no limit"
            )

    def means(self, model: Distribution, chart: Chart, eta: Floats) -> Means:
        """With the mean of the score's outer product as the `rest`."""
        k = len(eta)
        # Numerical derivatives carry noise, which the offset keeps below the tolerance.
        offset = 0 if isinstance(model, Listed) else 1

        def terms(x: Floats) -> Floats:
            loglik, u, h = model.terms(chart, eta, x)
            matrices = np.hstack([h, u[:, :, None] * u[:, None, :]]).reshape(len(x), 2 * k * k)
            return np.asarray(np.column_stack([loglik, u, matrices]).T + offset)

        means = self.expect(terms, 10 * model.precision) - offset
        H, V = means[1 + k :].reshape(2, k, k)
        return Means(means[0], means[1 : 1 + k], H, V)


def _missing(model: Distribution, what: str) -> InputError:
    return InputError(
        f"the truth lacks a moment that fitting {model.name} needs: {what} is infinite or undefined"
    )


def _climbed(law: _Law, model: Distribution) -> tuple[Floats, Floats, Floats]:
    if isinstance(model, ScipyFamily):
        climb = numerical.maximise(model, law.sample)
        chart, eta = climb.chart, climb.eta
        if not np.isfinite(law.expect(lambda x: model.loglik_at(chart, eta[None], x), 1e-6)):
            raise _missing(model, "the mean of the log-likelihood")
    else:
        assert isinstance(model, Iterated)
        chart = model.chart(model.start(law.sample))
        eta = chart.origin.copy()

    def means(eta: Floats) -> Means:
        return law.means(model, chart, eta)

    at = means(eta)
    for _ in range(10 if model.name == "weibull" else 0):  # a lower shape needs fewer moments
        if not at.finite():
            eta[0] -= 0.5
            at = means(eta)
    if not at.finite():
        raise _missing(model, "the mean of the log-likelihood or of a derivative")
    eta, (_, _, H, V), found = ascend(model, chart, means, eta, at)
    model.check_regular(chart.params(eta))
    if not found:
        raise model.no_maximum(chart.params(eta))
    if not np.isfinite(V).all():
        raise _missing(model, "the variance of the score")
    J = chart.jacobian(eta)
    bread = J @ np.linalg.inv(H)
    return chart.params(eta), bread @ V @ bread.T, bread @ J.T


def _matched(law: _Law, model: Distribution, matching: Matching) -> tuple[Floats, Floats, Floats]:
    at, _ = summarise(model, matching.kind, law.sample)

    def scores(x: Floats) -> Floats:
        return observe_at(at, x, ["u"])[0].T

    def expect(h: Integrand) -> Floats:
        if not np.isfinite(means := law.expect(h)).all():
            raise _missing(model, "the mean or the variance of a statistic that it matches")
        return means

    at.add_to_means(expect(scores))
    at.standardise()
    if (k := len(model.names)) > 2:
        at.add_to_means(expect(scores))
    V = expect(lambda x: _squares(scores(x))).reshape(k, k)
    params = matching.solve(at)
    slopes, own = map(np.array, matching.linearise(at, *params))
    return np.array(params), slopes @ V @ slopes.T, slopes @ own @ slopes.T
