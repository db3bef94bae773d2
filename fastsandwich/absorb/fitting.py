"""A regression with absorbed effects, from its rows to its scores and estimate."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastsandwich import engine
from fastsandwich._types import Array, Floats
from fastsandwich.absorb.estimated import EstimatedEffects, FactorEffects
from fastsandwich.absorb.factors import Sample
from fastsandwich.absorb.reduction import with_effects
from fastsandwich.absorb.scores import AbsorbedScores
from fastsandwich.absorb.separation import separated_rows
from fastsandwich.absorb.solver import Absorption
from fastsandwich.covariance.reduction import reduction_for
from fastsandwich.covariance.scores import Order
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Status
from fastsandwich.kernels.fitting.sweep import Sweep, Want
from fastsandwich.results.estimate import Estimate

reduction_for.register(AbsorbedScores, with_effects)


def converge(
    plain: Model,
    factors: Sequence[Labels],
    inputs: Inputs,
    columns: Sequence[str],
    y_rule: str,
    separated: Array | None,
) -> tuple[Absorption, Array]:
    """The fitted effects, and which columns could be estimated before any rows were separated."""
    bad_input = partial(diagnose, plain, inputs, columns, y_rule)
    # The largest factor goes first, since that one is solved exactly.
    sample = Sample(plain.rows, plain.family, sorted(factors, key=lambda f: -f.count))
    if sample.pruned:  # the passes will not see those rows
        check = Sweep(plain, inputs.threads)(Want.SPREAD)
        if check.totals["invalid"] or not np.isfinite(check.spread).all():
            bad_input()
    estimable = None
    while sample.counts[0]:
        absorption = Absorption(plain, sample, inputs.threads)
        try:
            gone = absorption.solve(bad_input)
        except ConvergenceError:
            if (gone := separated_rows(absorption.plain, sample)) is None:
                raise
        estimable = absorption.free if estimable is None else estimable
        if gone is None and separated is not None:
            gone, separated = separated & sample.used, None
        if gone is None:
            return absorption, estimable
        sample.separate(gone)
    if sample.pruned and not sample.separated:
        raise InputError(
            "the absorbed effects fit every row perfectly: each is alone in a level, or in one "
            "whose y is always 0 (or always 1)"
        )
    engine.fail(Status.SEPARATED if sample.separated else Status.NO_ROWS)


def maximise(
    plain: Model,
    inputs: Inputs,
    order: Order,
    columns: Sequence[str],
    y_rule: str,
    factors: dict[str, Labels],
    expected: bool,
    separated: Array | None = None,
) -> AbsorbedScores:
    """As `engine.maximise`. The effects are projected out under the weights of the bread.

    `separated` marks the rows that an earlier attempt found so only in its last passes.
    """
    if plain.m > 1:
        raise InputError("effects cannot be absorbed in a multinomial or negative binomial fit")
    absorption, estimable = converge(
        plain, list(factors.values()), inputs, columns, y_rule, separated
    )
    if not absorption.free.any():
        raise InputError(
            "no coefficient can be estimated: the effects absorb every regressor "
            f"({', '.join(columns)})"
        )
    if expected and not plain.family.canonical:
        absorption.use_expected_weights()
    model = absorption.model
    kind = partial(AbsorbedScores, absorption=absorption)
    scores = engine.maximise(model, inputs, order, columns, y_rule, solved=True, kind=kind)
    if model.separations and separated is None:  # those rows may leave singletons behind
        separated = ~scores.observe()[0]
        return maximise(plain, inputs, order, columns, y_rule, factors, expected, separated)
    model.array("separated")[:] |= estimable & ~scores.free
    assert isinstance(scores, AbsorbedScores)
    free = scores.free

    def refit(frequencies: Floats) -> tuple[Floats, Array]:
        rows = plain.rows
        counted = type(rows)(rows.design, rows.vectors | {"freq_weights": frequencies}, rows.length)
        again = Model(counted, plain.family, plain.intercept)
        other = maximise(again, inputs, Order(), columns, y_rule, factors, False).model
        lost = (other.array("mix")[free & ~other.array("free")][:, free] != 0).sum(axis=0) > 0
        change = (other.array("params") - model.array("params"))[free]
        return np.linalg.solve(model.array("mix")[np.ix_(free, free)].T, change).astype(float), lost

    scores.refit = refit
    return scores


def add_effects(estimate: Estimate, scores: AbsorbedScores, factors: dict[str, Labels]) -> None:
    """Put the effects, in the user's terms, and what was dropped into the estimate."""
    absorption, model, k = scores.absorption, scores.model, scores.model.k
    sample, starts = absorption.sample, absorption.effects.starts
    null = np.zeros((k - 1, 0)) if estimate.null is None else estimate.null
    # Columns: the solution, each change that no row can see, and one in the effects alone.
    vectors = np.column_stack([model.array("params")[1:], null, np.zeros(k - 1)])
    values = -np.einsum("lj,jq->lq", absorption.table[:, 1:k], vectors)
    values[:, 0] -= absorption.table[:, 0]
    values[:, -1] = absorption.null
    centre, variance = model.array("centre")[1:], model.array("variance")[1:]
    values[: starts[1]] -= centre @ vectors
    values[~np.concatenate(sample.present), 0] = np.nan
    position = {id(labels): i for i, labels in enumerate(sample.factors)}
    parts = np.split(values, starts[1:-1])
    effects, offsets, counts = {}, {}, []
    for name, labels in factors.items():
        part = parts[position[id(labels)]]
        order = labels.ranking()
        effects[name] = FactorEffects(labels.levels[order], part[order, 0])
        offsets[name] = part[order, 1:]
        counts.append(f"{name} ({sample.counts[position[id(labels)]]:,} levels)")
    first, *others = effects.values()
    for other in others:  # as with dummies, a later factor's first level is its reference
        reference = other.values[np.isfinite(other.values).argmax()]
        other.values[:] -= reference
        first.values[:] += reference
    slack = 1e-6 * np.sqrt(variance @ vectors**2) + 1e-12 * np.abs(centre) @ np.abs(vectors)
    slack[-1] = 1e-6
    estimate.absorbed = EstimatedEffects(effects, offsets, vectors[:, 1:], slack[1:])
    estimate.extras["effects"] = effects
    notes = [f"Absorbed: {', '.join(counts)}."]
    if sample.pruned:
        constant = "" if np.isnan(model.family.floor) else ", or in a level with no finite effect"
        notes.append(f"Rows dropped as singletons{constant}: {sample.pruned:,}.")
    if sample.separated:
        notes.append(f"Rows dropped as separated: {sample.separated:,}.")
    estimate.notes[:0] = notes
