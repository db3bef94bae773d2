"""`check`: is inference from Laplace's approximation valid for these data?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich._types import Floats
from fastsandwich.arguments import reals
from fastsandwich.data.arrays import as_numbers
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.laplace.cluster import EXACT, MAX_SD
from fastsandwich.laplace.groups import Point
from fastsandwich.laplace.problem import Problem
from fastsandwich.validity import THRESHOLD, Validity, positive_definite, validity

CHEAPER_ORDERS = (0, 1, 2, 3)  # a higher order costs about as much as the exact likelihood


@dataclass(frozen=True, eq=False, repr=False)
class Check(Validity):
    """The validity of a random-intercept fit, with the standard deviation last.

    Attributes:
        params: the estimates that were checked.
    """

    params: Floats
    _find_method: Callable[[], str | int]

    @cached_property
    def method(self) -> str | int:
        """The cheapest `method` of `fit_mixed` that is valid. Finding it may take a few fits."""
        return self._find_method()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "method": self.method, "_find_method": None}  # leave out the rows

    def __repr__(self) -> str:
        spelt = f'"{self.method}"' if isinstance(self.method, str) else self.method
        advice = f"The cheapest valid fit is fit_mixed(..., method={spelt})."
        return f"{self.table(self.params)}\n{self.verdict}\n{advice}"


def _judge(problem: Problem, error: Floats, information: Floats, **options: Any) -> Validity:
    """`validity` in the working basis, reported for the user's parameters."""
    exists = np.append(~np.isnan(problem.estimate.params), True)
    transform = np.where(exists[:, None], problem.transform, np.nan)
    return validity(error, information, transform=transform, names=problem.names, **options)


def _interior(information: Floats) -> Floats:
    """At sd = 0 nothing couples the sd to the coefficients, and its curvature may vanish."""
    padded = information.copy()
    padded[-1, -1] = max(padded[-1, -1], 1e-8)
    return padded


def at_estimates(problem: Problem, point: Point, **options: Any) -> Validity:
    """The validity of treating `point` as the maximum. There the exact score is the error."""
    if point is problem.boundary:  # the approximations are exact at sd = 0
        return _judge(problem, np.zeros_like(point.score), _interior(point.information), **options)
    if positive_definite(point.information):
        exact = problem.groups.evaluate(point.params, EXACT, point)
        return _judge(problem, exact.score, point.information, **options)
    # No Newton step leads from here, so measure the distance to the exact fit itself.
    exact = problem.maximise(EXACT)
    information = _interior(exact.information)
    return _judge(problem, information @ (exact.params - point.params), information, **options)


def _cheapest(problem: Problem, orders: tuple[int, ...], threshold: float) -> str | int:
    """Really fit each order, since a series can be close at one estimate and diverge at its own."""
    for order in orders:
        try:
            if at_estimates(problem, problem.maximise(order), threshold=threshold).valid:
                return order or "laplace"
        except ConvergenceError:
            continue
    return "exact"


def _pasted(problem: Problem, coef: ArrayLike, sd: ArrayLike) -> tuple[Floats, Point]:
    names, absent = problem.names[:-1], np.isnan(problem.estimate.params)
    values = np.atleast_1d(as_numbers("coef", coef)).astype(float)
    if values.shape != (len(names),):
        raise InputError(
            f"coef must have one value for each of {names}, in that order; got shape {values.shape}"
        )
    values = reals("coef", np.where(absent & np.isnan(values), 0, values))
    spread = reals("sd", sd)
    if spread.size != 1 or not 0 <= spread.item() <= MAX_SD:
        raise InputError(f"sd must be one standard deviation, from 0 to {MAX_SD:g}; got {sd!r}")
    point = problem.groups.evaluate(problem.working(values, spread.item()), 0)
    if not point.finite:
        raise InputError("the likelihood overflows at coef; is it in the order and units of X?")
    return np.append(np.where(absent, np.nan, values), spread), point


def check(
    X: Any,
    y: Any,
    /,
    *,
    groups: Any,
    family: str,
    coef: ArrayLike | None = None,
    sd: ArrayLike | None = None,
    intercept: bool = True,
    trials: Any = None,
    offset: Any = None,
    missing: str | None = None,
    threshold: float = THRESHOLD,
    level: float = 0.95,
    threads: int | None = None,
) -> Check:
    """Check a Laplace fit of a random-intercept model against the exact likelihood.

    The data's arguments are those of `fit_mixed`. Print the result for a verdict.

    Args:
        coef: coefficients from other software, with the intercept first. By default the model is
            fitted here, by Laplace's approximation.
        sd: that software's standard deviation (not variance) of the random intercept.
        threshold: the shift, in standard errors, from which a fit is invalid.
        level: the nominal coverage of the intervals.
    """
    if (coef is None) != (sd is None):
        raise InputError("give both coef and sd, or neither")
    problem = Problem(
        X,
        y,
        groups,
        family,
        intercept=intercept,
        trials=trials,
        offset=offset,
        missing=missing,
        threads=threads,
    )
    if coef is None or sd is None:
        point = problem.maximise(0)
        params = problem.params(point)
    else:
        params, point = _pasted(problem, coef, sd)
    result = at_estimates(problem, point, threshold=threshold, level=level)
    # Pasted estimates may be off only because the other software stopped early.
    orders = CHEAPER_ORDERS[1:] if coef is None and not result.valid else CHEAPER_ORDERS
    return Check(
        **vars(result), params=params, _find_method=partial(_cheapest, problem, orders, threshold)
    )
