"""`mle` and `m_estimate`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastsandwich import covariance, engine
from fastsandwich._types import Floats
from fastsandwich.arguments import reals
from fastsandwich.config import thread_count
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.scores import Known, Order, Scores
from fastsandwich.custom import compiled
from fastsandwich.custom.equations import Equations, Function
from fastsandwich.custom.refits import refit
from fastsandwich.custom.solver import Solver
from fastsandwich.data.arrays import as_numbers
from fastsandwich.data.design import read_design, read_rows
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.result import Result, assemble


def _read_start(start: Any, names: Sequence[str] | None) -> tuple[Floats, list[str]]:
    theta = np.array(reals("start", start), ndmin=1)
    if theta.ndim != 1 or not theta.size:
        raise InputError(f"start must be a vector of finite numbers; got {start!r}")
    labels = [f"theta{j}" for j in range(len(theta))] if names is None else list(map(str, names))
    if not len(set(labels)) == len(labels) == len(theta):
        raise InputError(f"names must be {len(theta)} different strings, one for each parameter")
    return theta, labels


def _at_start(name: str, function: Any, theta: Floats, shape: tuple[int, ...]) -> Floats:
    """Call a function unguarded, so that a mistake in it shows as itself, and check its shape."""
    if not callable(function):
        raise InputError(f"{name} must be a function of the parameters; got {function!r}")
    with np.errstate(all="ignore"):
        values = as_numbers(f"the value of {name}", function(theta.copy()))
    if not values.ndim or values.shape[1:] not in (shape, () if shape == (1,) else shape):
        wanted = f"(n, {shape[0]})" if shape else "(n,)"
        hint = "; transpose it" if values.ndim == 2 and values.shape[:1] == shape else ""
        raise InputError(
            f"{name} must return one row per observation, shape {wanted}; got {values.shape}{hint}"
        )
    if not len(values):
        raise InputError(f"{name} returned no rows")
    return values.reshape(len(values), -1)


def _read_weights(inputs: Inputs, weights: Any) -> Floats:
    if weights is None:
        return np.ones(inputs.length)
    values = inputs.numbers("weights", weights).astype(float)
    if (row := inputs.first(values < 0)) is not None:
        raise InputError(f"weights must not be negative, but row {row} is {values[row]}")
    if not values.any():
        raise InputError("weights are all zero")
    inputs.keep = None if values.all() else values > 0
    return values


def _solve(
    equations: Equations, start: Floats, names: list[str], inputs: Inputs, order: Order, mean: float
) -> tuple[Scores, Estimate]:
    """The equations' weights average 1, and `mean` is what they were divided by."""
    solver = Solver(equations, start, names)
    first = solver.equations, solver.basis
    try:
        solver.solve()
    except ConvergenceError:  # a wrong derivative is the likeliest cause
        first[0].check(start, first[1])
        raise
    solver.equations.check(solver.theta, solver.basis)
    basis, k = solver.basis, len(start)
    mixing: Floats
    if solver.maximising:
        mixing, information = basis, basis.T @ solver.slopes
        information = mean * (information + information.T) / 2
    else:  # as influence functions the equations have a symmetric bread, whatever their Jacobian
        mixing, information = np.linalg.inv(solver.slopes).T.astype(float), mean * np.eye(k)
    rows = solver.rows if equations.psi else equations.rows(solver.estimate, basis, exact=True)
    weighted = np.zeros((inputs.length, k))
    weighted[equations.used] = (rows @ mixing) * (mean * equations.weights)[:, None]
    scores = engine.given_scores(weighted, names, inputs, order)
    scores.information, scores.bread = information, np.linalg.inv(information).astype(float)
    scores.known = Known.LIKELIHOOD if solver.maximising else Known.EQUATIONS
    scores.refit, scores.transform = partial(refit, solver, mixing), basis
    loglik, dispersion = (mean * solver.loglik, 1.0) if solver.maximising else (math.nan, math.nan)
    estimate = Estimate(
        "", names, solver.estimate, basis, scores.bread, scores.n, loglik, dispersion
    )
    estimate.equations = mixing
    return scores, estimate


def _fit(
    functions: dict[str, Function | None],
    derivative: Function | None,
    start: Any,
    vcov: str | Estimator,
    names: Sequence[str] | None,
    weights: Any,
    threads: int | None,
) -> tuple[Scores, Estimate, Estimator]:
    theta, labels = _read_start(start, names)
    first = {
        name: _at_start(name, function, theta, () if name == "loglik" else theta.shape)
        for name, function in functions.items()
        if function is not None or name != "score"
    }
    source = next(iter(first))
    inputs = Inputs(len(first[source]), thread_count(threads), source=f"the value of {source}")
    w = _read_weights(inputs, weights)
    for name, values in first.items():
        inputs.column(f"the value of {name}", values)
        if (row := inputs.first(~np.isfinite(values.sum(axis=1)))) is not None:
            raise InputError(f"{name} is not finite at the start, in row {row}")
    estimator = covariance.resolve(vcov).bind(inputs)
    used = slice(None) if inputs.keep is None else inputs.keep
    mean = float(w[used].mean())
    psi, loglik = functions.get("psi") or functions.get("score"), functions.get("loglik")
    derivative = derivative if weights is None else None  # a sum cannot be weighted afterwards
    equations = Equations(psi, loglik, derivative, w[used] / mean, used, inputs.length)
    return *_solve(equations, theta, labels, inputs, estimator.order(), mean), estimator


def _fit_compiled(
    callback: Any,
    start: Any,
    data: Any,
    X: Any,
    vcov: str | Estimator,
    names: Sequence[str] | None,
    weights: Any,
    threads: int | None,
) -> tuple[Scores, Estimate, Estimator]:
    matrix = compiled.read_data(callback, data)
    design, columns, inputs = read_design(matrix[:, :0] if X is None else X, None, threads)
    theta, labels = _read_start(start, names)
    if len(theta) <= len(columns):
        raise InputError(f"start must begin with an intercept and {len(columns)} coefficients")
    if X is not None and names is None:
        labels[: 1 + len(columns)] = "Intercept", *columns
    inputs.column("data", data)
    estimator = covariance.resolve(vcov).bind(inputs)
    rows = read_rows(design, inputs, y=matrix[:, 0], weights=weights)
    slopes = None if X is None else columns
    fitted = compiled.fit(callback, theta, matrix, rows, slopes, inputs, estimator.order(), labels)
    return *fitted, estimator


def mle(
    loglik: Any,
    start: Any,
    *,
    score: Function | None = None,
    hessian: Function | None = None,
    data: Any = None,
    X: Any = None,
    vcov: str | Estimator = "HC1",
    names: Sequence[str] | None = None,
    weights: Any = None,
    threads: int | None = None,
) -> Result:
    """Maximise your own log-likelihood, with errors that hold if it is the wrong one.

    Parameters
    ----------
    loglik
        `loglik(theta)` returns each observation's term, shape (n,), and NaN or -inf where theta
        is impossible. Or a `scipy.LowLevelCallable` for one observation, with `data`.
    start
        The first guess at the k parameters.
    score, hessian
        Return the (n, k) derivatives and the summed (k, k) second derivative. By default they
        are numerical, as the second always is with `weights`.
    data, X
        For a compiled function: the rows that it is handed, and optionally a design. The first
        argument of the function is then an intercept plus X times coefficients.
    vcov
        "model", "OPG", "HC0", "HC1", or a value such as `Cluster(labels)`.
    names, weights
        Of the parameters, and of the observations.
    threads
        The most threads to use.
    """
    if type(loglik).__name__ == "LowLevelCallable":
        if score is not None or hessian is not None:
            raise InputError("a compiled log-likelihood fills in its own score and Hessian")
        fitted = _fit_compiled(loglik, start, data, X, vcov, names, weights, threads)
    elif data is not None or X is not None:
        raise InputError("data and X are for a scipy.LowLevelCallable; loglik takes only theta")
    else:
        fitted = _fit(
            {"loglik": loglik, "score": score}, hessian, start, vcov, names, weights, threads
        )
    scores, estimate, estimator = fitted
    estimate.title = "Maximum likelihood"
    return assemble(estimate, scores, estimator)


def m_estimate(
    psi: Function,
    start: Any,
    *,
    jacobian: Function | None = None,
    vcov: str | Estimator = "HC1",
    names: Sequence[str] | None = None,
    weights: Any = None,
    threads: int | None = None,
) -> Result:
    """Solve estimating equations: the theta at which the rows of `psi(theta)` sum to zero.

    `psi` returns shape (n, k), and may stack the equations of several steps. `jacobian` returns
    the summed (k, k) derivative, a row per equation; it need not be symmetric, and by default it
    is numerical. The other arguments are those of `mle`.
    """
    scores, estimate, estimator = _fit({"psi": psi}, jacobian, start, vcov, names, weights, threads)
    estimate.title = "M-estimation"
    return assemble(estimate, scores, estimator)
