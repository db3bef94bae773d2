"""fit: beta and the field from one lattice or a stack."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich import engine
from fastsandwich._types import Array, Floats
from fastsandwich.arguments import choose, whole
from fastsandwich.config import thread_count
from fastsandwich.covariance import Estimator, resolve
from fastsandwich.covariance.base import Meat
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.arrays import as_numbers
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import ApproximationWarning, ConvergenceError, InputError, warn
from fastsandwich.ising.lattice import edge_count, is_periodic, side
from fastsandwich.ising.likelihoods import Lattices, Point
from fastsandwich.kernels.ising import neighbourhoods
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.result import Result, assemble
from fastsandwich.validity import positive_definite, validity

NAMES = ["beta", "field"]
NEIGHBOUR_SANDWICH = "neighbour sandwich"
# The statistics are whole numbers, so at a finite maximum their variance is not much below one.
FLAT = 1e-5
FROZEN = 15  # a |beta| at which one edge in 10**13 breaks


class NoEstimate(InputError):
    """The likelihood rises for ever along some direction, or is flat along it."""


class LatticeScores(Scores):
    """One score for each lattice, so that a stack can take any covariance estimator."""

    unit = "lattice"

    def amend(self, meat: Meat) -> Meat:
        if meat.name not in ("model", NEIGHBOUR_SANDWICH) and self.n <= self.k:
            raise InputError(
                f"{meat.name} compares the scores of whole lattices, so it needs more lattices "
                f"than parameters; got {self.n:g}"
            )
        return meat


@dataclass(frozen=True)
class NeighbourSandwich(Estimator):
    matrix: Floats

    def meat(self, scores: Scores) -> Meat:
        return Meat(NEIGHBOUR_SANDWICH, self.matrix, semidefinite=True)


def fit(
    spins: ArrayLike,
    *,
    boundary: str,
    method: str | int = "exact",
    field: bool = False,
    threads: int | None = None,
) -> Result:
    """Estimate beta, and with `field=True` the field too.

    Args:
        spins: a (rows, cols) lattice or a (lattices, rows, cols) stack of independent ones, as
            ±1, 0/1 or booleans.
        boundary: "free" for an image, or "periodic" for a torus.
        method: "exact" maximises the likelihood, within the limits of `log_z`. An integer k
            approximates it by strips of k rows, and warns if the result's `validity` fails.
            "pseudo" maximises the pseudo-likelihood, with errors that allow for neighbours.
        field: whether to estimate the field; otherwise it is zero.
        threads: the most threads to use.

    The result's observations are the lattices, so `with_vcov` works on a stack.
    """
    up, periodic, threads = _read(spins), is_periodic(boundary), thread_count(threads)
    count, rows, cols = up.shape
    if not isinstance(field, bool | np.bool_):
        raise InputError(f"field must be True, to estimate it, or False; got {field!r}")
    if isinstance(method, str):
        method = choose("method, unless a strip width,", method, ("exact", "pseudo"))
        strip = rows
    else:
        strip = whole('method, unless "exact" or "pseudo",', method, 2, rows)
    counts = neighbourhoods.count(up, periodic, method == "pseudo", threads)
    lattices = Lattices(rows, cols, periodic, *counts, threads)
    _refuse_extremes(lattices)

    origin = np.zeros(1 + field)
    notes: list[str] = []
    if method == "pseudo":
        point = _maximise(lattices.pseudo_likelihood, origin, "pseudo-likelihood")
        estimator: Estimator = NeighbourSandwich(_neighbour_meat(lattices, point.params, notes))
    else:
        try:
            start = _maximise(lattices.pseudo_likelihood, origin, "").params
        except NoEstimate:
            start = origin
        point = _maximise(partial(lattices.likelihood, strip), start, "likelihood")
        estimator = resolve("model")

    names = NAMES[: 1 + field]
    inputs = Inputs(count, threads, source="the stack")
    scores = engine.given_scores(point.scores, names, inputs, Order(), kind=LatticeScores)
    scores.information, scores.bread = (
        point.information,
        np.linalg.inv(point.information).astype(float),
    )
    how = {"exact": "exact likelihood", "pseudo": "pseudo-likelihood"}.get(str(method))
    estimate = Estimate(
        f"Ising model, {rows} x {cols} {'torus' if periodic else 'with a free boundary'}, "
        + (how or f"strips of {strip} rows"),
        names,
        point.params,
        np.eye(len(names)),
        scores.bread,
        count,
        math.nan if method == "pseudo" else point.loglik,
        notes=notes,
        extras={"validity": None},
    )
    if method == "pseudo":
        estimate.extras["pseudo_loglik"] = point.loglik
    elif method != "exact":
        _check_strips(lattices, strip, point, estimate)
    return assemble(estimate, scores, estimator)


def _read(spins: ArrayLike) -> Array:
    """A stack of booleans that are true for +1."""
    array = as_numbers("spins", spins)
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"spins must have shape (rows, cols) or (lattices, rows, cols); got {array.shape}"
        )
    for length in array.shape[-2:]:
        side("each side of spins", length)
    up = np.not_equal(array, 0) if array.dtype == bool else np.equal(array, 1)
    downs = array.size - np.count_nonzero(up)
    if not any(np.count_nonzero(array == down) == downs for down in (-1, 0)):
        raise InputError(
            "spins must be all ±1, all 0/1 or booleans, with none missing; "
            f"found {np.unique(array)[:5].tolist()}"
        )
    return np.ascontiguousarray(up.reshape(-1, *up.shape[-2:]))


def _refuse_extremes(lattices: Lattices) -> None:
    rows, cols, periodic = lattices.rows, lattices.cols, lattices.periodic
    edges, sums = edge_count(rows, cols, periodic), lattices.sums()[:, 0]
    # Every ring of odd length has at least one pair of like neighbours.
    least = -edges + 2 * periodic * (rows % 2 * cols + cols % 2 * rows)
    if (sums == edges).all():
        raise NoEstimate("no finite estimate exists: every spin equals its neighbours")
    if (sums == least).all():
        raise NoEstimate("no finite estimate exists: neighbours disagree as often as they can")


def _maximise(evaluate: Callable[[Floats], Point], start: Floats, name: str) -> Point:
    """Newton's method with step halving. The strips' likelihood need not be concave."""
    point, reach = evaluate(start), 0.5  # the longest step
    for _ in range(200):
        score = point.scores.sum(axis=0)
        curvatures, axes = np.linalg.eigh(point.information)
        step = axes @ (score @ axes / np.maximum(np.abs(curvatures), FLAT**2))
        gain, length = step @ score, np.abs(step).max()
        if gain < FLAT and abs(curvatures[0]) < FLAT:
            raise NoEstimate(
                f"no finite estimate exists: the {name} has no single maximum, as when the spins "
                "are a ground state of some beta and field, or follow from their neighbours"
            )
        if abs(point.params[0]) > FROZEN:
            raise NoEstimate(
                f"no finite estimate exists: the {name} rises without end, as that of strips can "
                "when an odd width frustrates a negative beta; use another method"
            )
        if curvatures[0] > 0 and length < 1e-11:
            return point
        step *= reach / max(length, reach)
        noise = 1e-10 * (1 + abs(point.loglik))
        while (trial := evaluate(point.params + step)).loglik < point.loglik - noise:
            step /= 2
        # Rounding can keep the step from shrinking, but what follows this one is negligible.
        if curvatures[0] > 0 and gain < 1e-12:
            return trial
        point = trial
    raise ConvergenceError(f"the {name} did not reach a maximum; it stopped at {point.params}")


def _neighbour_meat(lattices: Lattices, params: Floats, notes: list[str]) -> Floats:
    own, between = lattices.site_products(params)
    if np.linalg.eigvals(np.linalg.solve(own, own + between)).real.min() > 1e-8:
        return own + between
    # Scores are uncorrelated within a colour of the chequerboard, so this bounds their variance.
    notes.append(
        "The lattice is too small to estimate the covariance between neighbours, so the errors "
        "use its upper bound."
    )
    warn(notes[-1])
    return 2 * own


def _check_strips(lattices: Lattices, strip: int, point: Point, estimate: Estimate) -> None:
    error, information, exact = lattices.strip_error(strip, point.params)
    known = information if positive_definite(information) else None
    check = validity(error, point.information, exact_information=known, names=estimate.names)
    estimate.extras["validity"] = check
    verdict = check.verdict + ("" if exact else " The shift is estimated from wider strips.")
    estimate.notes.append(verdict)
    if not check.valid:
        warn(
            f'{verdict} Use strips of more than {strip} rows, or method="pseudo".',
            ApproximationWarning,
        )
