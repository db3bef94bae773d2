"""A regression with absorbed effects, from its rows to its scores and estimate."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastsandwich import engine
from fastsandwich._types import Array, Floats
from fastsandwich.absorb.estimated import EstimatedEffects
from fastsandwich.absorb.factors import Sample
from fastsandwich.absorb.lone import lone_with_effects
from fastsandwich.absorb.reduction import with_effects
from fastsandwich.absorb.scores import AbsorbedScores
from fastsandwich.absorb.solver import converge
from fastsandwich.covariance.identification import lone_directions
from fastsandwich.covariance.reduction import reduction_for
from fastsandwich.covariance.scores import Order
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.results.estimate import Estimate

reduction_for.register(AbsorbedScores, with_effects)
lone_directions.register(AbsorbedScores, lone_with_effects)


def maximise(
    plain: Model,
    inputs: Inputs,
    order: Order,
    columns: Sequence[str],
    y_rule: str,
    factors: dict[str, Labels],
    expected: bool,
) -> AbsorbedScores:
    """As `engine.maximise`. The effects are projected out under the weights of the bread."""
    if plain.m > 1:
        raise InputError("effects cannot be absorbed in a multinomial or negative binomial fit")
    sample = Sample(plain.rows, plain.family, factors, inputs.threads)
    bad_input = partial(diagnose, plain, inputs, columns, y_rule)
    absorption, estimable = converge(plain, sample, bad_input)
    if not absorption.free.any():
        raise InputError(
            "no coefficient can be estimated: the effects absorb every regressor "
            f"({', '.join(columns)})"
        )
    if expected and not plain.family.canonical:
        absorption.use_expected_weights()
    model = absorption.model
    kind = partial(
        AbsorbedScores, plain=absorption.plain, effects=absorption.effects, sample=sample
    )
    del absorption  # its tables and sorted rows, before the meat allocates its own
    scores = engine.maximise(model, inputs, order, columns, y_rule, solved=True, kind=kind)
    model.array("separated")[:] |= estimable & ~scores.free
    assert isinstance(scores, AbsorbedScores)
    free = scores.free

    def refit(frequencies: Floats) -> tuple[Floats, Array]:
        counted = plain.rows.replace(freq_weights=frequencies)
        again = Model(counted, plain.family, plain.intercept)
        other = maximise(again, inputs, Order(), columns, y_rule, factors, False).model
        lost = (other.array("mix")[free & ~other.array("free")][:, free] != 0).sum(axis=0) > 0
        change = (other.array("params") - model.array("params"))[free]
        return np.linalg.solve(model.array("mix")[np.ix_(free, free)].T, change).astype(float), lost

    scores.refit = refit
    return scores


def add_effects(estimate: Estimate, scores: AbsorbedScores) -> None:
    """Put the effects, and what was dropped, into the estimate."""
    sample = scores.sample
    effects = EstimatedEffects(scores.model, sample, estimate.null)
    estimate.absorbed = estimate.extras["effects"] = effects
    counts = dict(zip(sample.names, sample.counts, strict=True))
    notes = [f"Absorbed: {', '.join(f'{name} ({counts[name]:,} levels)' for name in effects)}."]
    if sample.pruned:
        bounded = not np.isnan(scores.model.family.floor)
        constant = ", or in a level with no finite effect" if bounded else ""
        notes.append(f"Rows dropped as singletons{constant}: {sample.pruned:,}.")
    if sample.separated:
        notes.append(f"Rows dropped as separated: {sample.separated:,}.")
    estimate.notes[:0] = notes
