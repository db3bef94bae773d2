"""A user's model fitted again to a resample, which may no longer identify every parameter."""

from dataclasses import replace

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.custom.equations import Equations
from fastsandwich.custom.solver import Solver
from fastsandwich.errors import ConvergenceError


def refit(full: Solver, mixing: Floats, frequencies: Floats) -> tuple[Floats, Array]:
    """The change along the full fit's basis, and the parameters that have no estimate.

    The full fit's equations, times `mixing`, have the identity as their slopes along that basis.
    """
    equations, basis = full.equations, full.basis
    counts = frequencies[equations.used]
    used = np.arange(equations.length)[equations.used][counts > 0]  # the rest may even overflow
    weights = (equations.weights * counts)[counts > 0]
    equations = replace(equations, weights=weights, used=used, jacobian=None)
    again = Solver(equations, full.estimate, full.names)
    try:
        again.solve()
        theta, lost = again.estimate, np.zeros(len(basis), bool)
    except ConvergenceError:
        theta, lost = _without_flat_directions(equations, again.theta, basis, mixing)
    return np.linalg.solve(basis, theta - full.estimate).astype(float), lost


def _without_flat_directions(
    equations: Equations, reached: Floats, basis: Floats, mixing: Floats
) -> tuple[Floats, Array]:
    """Collinearity leaves such directions from the start, and separation ends in them."""
    slopes = mixing.T @ equations.slopes(reached, basis)
    if not np.isfinite(slopes).all():
        raise ConvergenceError("the refit left the model's domain")
    left, values, right = np.linalg.svd(slopes)
    flat = values < 1e-6
    if flat.all() or not flat.any():
        raise ConvergenceError("the refit has no estimate")
    moves, weights = basis @ right[~flat].T, mixing @ left[:, ~flat]

    def rows(change: Floats) -> Floats:
        return np.asarray(equations.rows(reached + moves @ change, basis) @ weights)

    count, k = len(equations.weights), moves.shape[1]
    reduced = Equations(rows, None, None, equations.weights, slice(None), count)
    solver = Solver(reduced, np.zeros(k), [""] * k)
    solver.solve()
    shares = np.linalg.norm(basis @ right[flat].T, axis=1) / np.linalg.norm(basis, axis=1)
    return reached + moves @ solver.estimate, shares > 1e-4
