"""Newton's method over coefficients and absorbed effects together, with one pass an iteration.

The engine's own solver then takes over, to settle the rank and sum the meat.
"""

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.absorption import PASS, Absorption
from fastsandwich.absorb.factors import Sample
from fastsandwich.absorb.separation import separated_rows
from fastsandwich.engine import fail
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.kernels.absorb.projection import Tails
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Status
from fastsandwich.kernels.fitting.sweep import Sweep, Want

SCORING = PASS | int(Want.EXPECTED)


def converge(
    plain: Model, sample: Sample, bad_input: Callable[[], NoReturn]
) -> tuple[Absorption, Array]:
    """The fitted effects, and which columns could be estimated before any rows were separated."""
    if sample.pruned:  # the passes will not see those rows
        check = Sweep(plain, sample.threads)(Want.SPREAD)
        if check.totals["invalid"] or not np.isfinite(check.spread).all():
            bad_input()
    estimable = None
    while sample.size:
        absorption = Absorption(plain, sample.factors, sample.used, sample.threads)
        try:
            gone = (
                None
                if absorption.start(False, bad_input)
                else _iterate(absorption, sample, bad_input)
            )
        except ConvergenceError:
            if (gone := separated_rows(absorption, sample, math.inf)) is None:
                raise
        estimable = absorption.free if estimable is None else estimable
        if gone is None:
            return absorption, estimable
        sample.separate(gone)
    if sample.pruned and not sample.separated:
        raise InputError(
            "the absorbed effects fit every row perfectly: each is alone in a level, or in one "
            "whose y is always 0 (or always 1)"
        )
    fail(Status.SEPARATED if sample.separated else Status.NO_ROWS)


def _tails(family: Family, scoring: bool) -> Tails:
    if not math.isnan(family.ceiling):
        return Tails.BINOMIAL
    logarithmic = not math.isnan(family.floor)
    return Tails.EXPONENTIAL if logarithmic and (scoring or family.canonical) else Tails.QUADRATIC


def _iterate(fit: Absorption, sample: Sample, bad_input: Callable[[], NoReturn]) -> Array | None:
    """Go from the start to the maximum, or return a mask of rows that turn out to be separated."""
    family, sweep = fit.model.family, fit.sweep
    if not math.isfinite(sweep(SCORING).totals["magnitude"]):
        fit.start(True, bad_input)
        if not math.isfinite(sweep(SCORING).totals["magnitude"]):
            fail(Status.NO_START)
    size, forcing, scoring, stalls = math.inf, 0 if family.linear else 1e-2, True, 0
    # The dispersion is the unit of the log-likelihood. It vanishes in a complete separation.
    least = 1e-2 * sweep.totals["squares"] / abs(sweep.hessian[0, 0])
    for _ in range(200):
        totals, weight = sweep.totals, abs(sweep.hessian[0, 0])
        tails = _tails(family, scoring)
        score, information, gain = fit.reproject(forcing, tails)
        step = fit.coefficient_step(score, information)
        dispersion, gain = totals["squares"] / weight, gain + float(step @ score)
        # An effect whose rows are all far out in the tails crawls, and changes nothing else.
        crawling = stalls > (20 if tails == Tails.BINOMIAL else 50) and gain < 1e-12 * dispersion
        reach = np.abs(step * sweep.spread).max() + (0 if crawling else fit.projection.reach)
        # As in the plain fit, but never finer than the rounding of the predictor allows.
        residual = math.sqrt(dispersion * totals["count"] / weight)
        unit = min(family.unit, max(residual, 1e-5 * fit.projection.extent, 1e-300))
        size, previous = reach / unit, size
        exact = not forcing and (family.canonical or not scoring)
        if family.linear or exact and (size < 2e-9 or 0.5 * previous < size < 1e-6):
            fit.move(step, 1)
            # Rows that are far out in a tail no longer pull, even if they are separated.
            light = sweep.lightest < 1e-8 * dispersion
            return separated_rows(fit, sample, 1e-5 * dispersion) if light else None
        # Along a separation the likelihood levels off, but the steps stay long.
        flat = gain < 1e-3 * max(dispersion, least)
        if flat and reach > 0.01 and size > 0.5 * previous and (stalls := stalls + 1) in (2, 8, 32):
            gone = separated_rows(fit, sample, 0.03 * max(dispersion, least))
            if gone is not None:
                return gone
        forcing = 0 if size < 1e-4 or gain < 1e-11 * dispersion else min(1e-2, size)
        # Far from the maximum the observed weights of some links are negative.
        scoring = size > 0.1 and not flat and tails != Tails.BINOMIAL
        _line_search(fit, step, size, SCORING if scoring else PASS)
    fail(Status.NOT_CONVERGED)


def _line_search(fit: Absorption, step: Floats, size: float, want: int) -> None:
    # The effects could not come back from an absurd step with their digits intact.
    loglik, fraction = fit.sweep.totals["loglik"], 1e4 / max(size, 1e4)
    fit.move(step, fraction)
    for _ in range(60):
        totals = fit.sweep(want).totals
        if math.isfinite(totals["magnitude"] + totals["squares"]) and (
            totals["loglik"] >= loglik - 1e-11 * totals["magnitude"] or fraction * size < 1e-6
        ):
            return
        fraction /= 2
        fit.move(step, -fraction)
    fail(Status.NOT_CONVERGED)
