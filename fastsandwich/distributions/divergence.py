"""The Kullback-Leibler divergence between known distributions."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.arguments import reals
from fastsandwich.distributions.laws import Component, components, has_mass_outside, log_density
from fastsandwich.distributions.quadrature import Quadrature
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.kernels.base import gammas


def kl_divergence(g: Any, f: Any) -> float:
    """KL(g‖f), the mean under g of log(g/f), in nats.

    Both arguments are frozen `scipy.stats` distributions (univariate, or multivariate normal),
    mixtures given as lists of (weight, distribution) pairs, or both are probability vectors.
    The result is infinite if g has mass where f has none, or f's tails are too light.
    """
    if _is_vector(g) or _is_vector(f):
        return _vectors(g, f)
    if hasattr(g, "cov_object") or hasattr(f, "cov_object"):
        return _multivariate_normal(g, f)
    truth, model = components(g), components(f)
    with np.errstate(all="ignore"):
        if len(truth) == len(model) == 1:
            (form, first), (other, second) = _standard_form(truth[0]), _standard_form(model[0])
            if form is not None and form == other:
                return max(float(_CLOSED_FORMS[form[0]](*map(float, first + second))), 0.0)
        return numerical_divergence(truth, model)


def numerical_divergence(truth: list[Component], model: list[Component]) -> float:
    """KL(truth‖model) by quadrature or summation."""
    if all(part.family is not None for part in truth + model) and truth[0].arguments["loc"]:
        # Far from zero the points themselves would be rounded; KL does not see a common shift.
        shift = -truth[0].arguments["loc"]
        truth, model = ([part.moved(shift) for part in law] for law in (truth, model))

    def log_ratios(discrete: bool, x: Floats) -> Floats:
        own = log_density(truth, x, discrete)
        # The offset keeps the tolerance meaningful when the two laws all but coincide.
        return np.array([own - log_density(model, x, discrete, ratio) for ratio in (2, 4)]) + 1e-3

    total = np.zeros(2)
    for part in truth:
        rivals = [other for other in model if other.discrete == part.discrete]
        if not rivals or has_mass_outside(
            part, min(other.low for other in rivals), max(other.high for other in rivals)
        ):
            return math.inf
        marks = [[other.low, other.landmarks[3], other.high] for other in rivals + truth]
        quadrature = Quadrature(part, np.ravel(marks))
        total += part.weight * (quadrature.expect(partial(log_ratios, part.discrete)) - 1e-3)
    if total[0] == math.inf or math.isclose(*total, rel_tol=1e-6):
        return max(float(total[0]), 0.0)
    raise ConvergenceError(
        "the divergence depends on a region where SciPy's density for f underflows or is undefined"
    )


def _is_vector(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(p, Real) or _is_vector(p) for p in value)
    return hasattr(value, "__array__")


def _vectors(g: Any, f: Any) -> float:
    from scipy.special import rel_entr

    if not (_is_vector(g) and _is_vector(f)):
        raise InputError("g and f must both be probability vectors, or both distributions")
    q, p = reals("g", g), reals("f", f)
    if q.shape != p.shape:
        raise InputError(f"g and f must have the same shape; got {q.shape} and {p.shape}")
    for name, vector in ("g", q), ("f", p):
        if not (vector >= 0).all() or not abs(vector.sum() - 1) < 1e-6:
            raise InputError(
                f"{name} must hold non-negative probabilities that sum to 1; "
                f"their sum is {vector.sum():.8g}"
            )
    return max(float(rel_entr(q / q.sum(), p / p.sum()).sum()), 0.0)


def _multivariate_normal(g: Any, f: Any) -> float:
    laws = []
    for law in g, f:
        if hasattr(law, "cov_object"):
            laws.append((law.mean, law.cov, law.cov_object.rank))
            continue
        form, arguments = _standard_form(Component(law))
        if form != ("normal",):
            raise InputError("a multivariate normal can be compared only with another normal")
        laws.append((np.array(arguments[:1]), np.array([[arguments[1] ** 2]]), 1))
    (mean1, cov1, rank1), (mean0, cov0, rank0) = laws
    if mean1.shape != mean0.shape:
        raise InputError(f"g and f have different dimensions, {mean1.size} and {mean0.size}")
    scale = np.sqrt(np.where(cov0.diagonal() > 0, cov0.diagonal(), 1))
    variances, axes = np.linalg.eigh(cov0 / scale / scale[:, None])
    shift, spread = (
        axes.T @ ((mean1 - mean0) / scale),
        axes.T @ (cov1 / scale / scale[:, None]) @ axes,
    )
    flat = mean0.size - rank0  # directions in which f does not vary, and so g must not
    if rank1 != rank0 or np.sum(shift[:flat] ** 2 + spread.diagonal()[:flat]) > 1e-13 * np.trace(
        spread
    ):
        return math.inf
    sd = np.sqrt(variances[flat:])
    ratios = np.linalg.eigvalsh(spread[flat:, flat:] / sd / sd[:, None])
    return float(np.sum((shift[flat:] / sd) ** 2) + sum(_excess(r, 1) for r in ratios)) / 2


def _standard_form(part: Component) -> tuple[tuple[Any, ...] | None, tuple[float, ...]]:
    """What two laws must share to have a closed form, and the parameters that may differ."""
    from scipy import stats

    name = getattr(part.family, "name", None)
    if name is None or type(part.family) is not type(getattr(stats, name, None)):
        return None, ()
    a = {"scale": 1.0} | part.arguments
    loc, scale = a["loc"], a["scale"]
    match name:
        case "norm":
            return ("normal",), (loc, scale)
        case "bernoulli" | "binom":
            return ("binomial", loc, a.get("n", 1)), (a.get("n", 1), a["p"])
        case "poisson":
            return ("poisson", loc), (a["mu"],)
        case "expon" | "gamma" | "erlang":
            return ("gamma", loc), (a.get("a", 1), scale)
        case "chi2":
            return ("gamma", loc), (a["df"] / 2, 2 * scale)
        case "beta" | "uniform":
            return ("beta", loc, scale), (a.get("a", 1), a.get("b", 1))
    return None, ()


def _excess(top: float, bottom: float) -> float:
    """r - 1 - log r for r = top/bottom, to full precision even where r is near 1."""
    d = (top - bottom) / bottom
    if abs(d) < 0.01:
        return math.fsum((-d) ** j / j for j in range(2, 11))
    return d - (math.log(top) - math.log(bottom) if abs(d) > 0.5 else math.log1p(d))


def _poisson(q: float, p: float) -> float:
    return p if q == 0 else math.inf if p == 0 else q * _excess(p, q)


def _lgamma_gap(a: float, b: float) -> float:
    """How far lgamma(b) lies above the tangent at a."""
    if abs(b - a) < 0.01 * a:
        from scipy.special import zeta

        j = np.arange(2, 11)
        if 1e-25 < a < 1e25:
            return float(np.sum(zeta(j, a) * (a - b) ** j / j))
    rise = math.copysign(1, b - a) * gammas.differences(min(a, b), abs(b - a))[0]
    return float(rise - (b - a) * gammas.values(a)[1])


_CLOSED_FORMS: dict[str, Callable[..., float]] = {
    "normal": lambda m1, s1, m0, s0: (
        _excess(s1, s0) + (np.square((s1 - s0) / s0) + np.square((m1 - m0) / s0)) / 2
    ),
    "binomial": lambda n, q, _, p: n and n * (_poisson(q, p) + _poisson(1 - q, 1 - p)),
    "poisson": _poisson,
    "gamma": lambda a1, s1, a0, s0: (
        _lgamma_gap(a1, a0) + a0 * _excess(s1, s0) + (a1 - a0) * (s1 - s0) / s0
    ),
    "beta": lambda a1, b1, a0, b0: (
        _lgamma_gap(a1, a0) + _lgamma_gap(b1, b0) - _lgamma_gap(a1 + b1, a0 + b0)
    ),
}
