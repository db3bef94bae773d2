"""Directions that one row or cluster alone identifies, perhaps only together with the effects.

Taking out year effects spreads one untreated firm over all firms, so neither the meat nor X shows
it. What does is to leave units out and project on the effects again. A direction that the remaining
rows still identify is not lone for any of those units. So two halves of a small sample clear nearly
every fit, and halving again finds the units that they do not clear.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.absorption import PASS, effects_for, projection_of
from fastsandwich.absorb.scores import AbsorbedScores
from fastsandwich.covariance.identification import alone_by_tags
from fastsandwich.covariance.scores import Order
from fastsandwich.data.labels import Labels, encode
from fastsandwich.kernels.absorb import levels
from fastsandwich.kernels.base.symmetric import inverse_root
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep, Want

LOST = 1e-9  # the share of its information below which a direction is not identified
CLOSE = 1e-4  # the angle within which two directions are one; no smaller share blanks an error
PER_LEVEL = 16  # rows that a sample takes from a level of the first factor, if it has more


class _Part:
    """Some rows of a fit, or all. Directions are columns, in a basis whose information is I."""

    def __init__(self, search: "_Search", picked: Array | None = None) -> None:
        self.search, self.picked = search, picked
        scores, sample = search.scores, search.scores.sample
        self.model, self.used = scores.model, sample.used
        self.factors: Sequence[Labels] = sample.factors
        if picked is not None:
            self.used, x, weight, f = scores.observe("x", "expected", "f", rows=picked)
            rows = Rows(x[:, 1:], {"weights": weight[:, 0] * f}, len(x))
            self.model = Model(rows, Family(), False)
            self.factors = [encode("levels", labels.codes[picked]) for labels in sample.factors]

    @cached_property
    def keys(self) -> Array:
        """A scrambled number for each row's unit; 0 for rows that are never left out."""
        units, vectors = self.search.units, self.search.scores.model.rows.vectors
        rows = slice(None) if self.picked is None else self.picked
        if units is None:
            codes = np.arange(len(self.used)) if self.picked is None else self.picked
        else:
            codes = units.codes[rows]
        keys: Array = (codes + 1).astype(np.uint32) * np.uint32(0x9E3779B9) * self.used
        if units is None and "freq_weights" in vectors:  # a repeated row is never alone
            keys *= vectors["freq_weights"][rows] == 1
        return keys

    def halves(self, out: Array) -> list[Array]:
        """A mask of whole units as two such masks, or none if it has only one unit."""
        keys = self.keys[out]
        low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
        lower = self.keys <= (low + high) // 2
        return [out & lower, out & ~lower] if low < high else []

    def lost(self, out: Array) -> Floats:
        """The directions that the rows outside a mask do not identify."""
        scores, root, keep = self.search.scores, self.search.root, self.used & ~out
        if not keep.any():
            return np.eye(len(root))
        model = self.model.over(self.model.rows.replace(keep=keep))
        effects = effects_for(self.factors, model.k)
        projection = projection_of(model, effects, keep, scores.threads)
        effects.table[effects.starts[1] :, model.k] = 0  # no null vector is wanted
        hessian = projection.sweep(PASS | Want.EXPECTED).hessian
        scale = np.full(model.k, np.inf)
        scale[scores.free] = scores.information.diagonal()
        # A rough projection is enough to see that every direction keeps a good part of its length.
        for forcing, least in (1e-5, 1e-2), (0, 0):
            left = scores.over_free(hessian - projection(scale, forcing))
            shares, vectors = np.linalg.eigh(
                root.T @ (left - least * scores.over_free(hessian)) @ root
            )
            if shares[0] > LOST:
                break
        return np.asarray(vectors[:, shares <= LOST])


def _outside(directions: Floats, basis: Floats) -> Floats:
    return directions - basis @ (basis.T @ directions)


def _extend(basis: Floats, directions: Floats) -> Floats:
    """An orthonormal basis that also spans these directions of unit length."""
    vectors, lengths, _ = np.linalg.svd(_outside(directions, basis), full_matrices=False)
    return np.hstack([basis, vectors[:, lengths > CLOSE]])


class _Search:
    def __init__(self, scores: AbsorbedScores, units: Labels | None) -> None:
        self.scores, self.units, self.root = (
            scores,
            units,
            inverse_root(scores.information, scores.threads).T,
        )
        self.found = self.rough = np.zeros((len(self.root), 0))  # bases of lone directions
        # Each half of a sample must have rows to spare after its levels.
        self.size = 1500 + 30 * len(self.root) + 5 * sum(scores.sample.counts[1:])

    def sample(self, rows: Array | None = None) -> _Part:
        """Rows from evenly spaced levels of the first factor, and `rows` with their levels."""
        sample = self.scores.sample
        first, share = sample.factors[0], self.size / sample.size
        chance = min(1, max(share, PER_LEVEL * sample.counts[0] / sample.size))
        chosen = np.zeros(first.count, bool)
        chosen[:: int(chance / share)] = True
        if rows is not None:
            chosen[first.codes[rows]] = True
        picked = levels.draw(first.codes, chosen, chance, sample.used, sample.threads)
        if rows is not None:
            picked[rows] = True
        return _Part(self, np.flatnonzero(picked))

    def informative(self, directions: Floats) -> Array:
        """Rows drawn in proportion to their share of the information along these directions."""
        rng, scores = np.random.default_rng(0), self.scores
        _, eta, weight = scores.observe("eta", "expected")
        step = self.root @ directions @ rng.uniform(1, 2, directions.shape[1])
        shares = np.cumsum((scores.moved(step).observe("eta")[1] - eta) ** 2 * weight)
        draws = shares[-1] * rng.random(500 + 50 * directions.shape[1])
        return np.asarray(shares.searchsorted(draws))

    def look_in_design(self, suspects: Floats) -> None:
        """Find at one go, but roughly, the combinations of X itself that vanish outside a unit."""
        scores = self.scores
        design = Model(scores.plain.rows, Family(), True)
        for name in ("centre", "mix", "mixed"):
            design.array(name)[:] = scores.model.array(name)
        free = np.ix_(*[np.append(True, scores.free[1:])] * 2)
        sweep = Order(groupings=[self.units] if self.units else []).place(
            Sweep(design, scores.threads)
        )
        grams = [sweep(Want.HESSIAN | tag).hessian[free] for tag in (0, Want.TAG, Want.TAG_SQUARED)]
        try:
            lone = alone_by_tags(np.eye(len(grams[0])), *grams)
        except np.linalg.LinAlgError:  # columns differ only within levels
            return
        if lone is not None:
            lone = np.linalg.solve(self.root, lone[1:]).astype(float)
            lone /= np.linalg.norm(lone, axis=0) + 1e-300
            # What the effects absorb can dwarf the rest, and make a column seem to vanish.
            real = np.linalg.norm(_outside(lone, suspects), axis=0) < CLOSE
            self.rough = _extend(self.rough, lone[:, real])

    def accounts_for(self, lost: Floats) -> bool:
        """Whether these directions are known to be lone. They are kept, being the more accurate."""
        known = any(np.linalg.norm(_outside(lost, b)) < CLOSE for b in (self.found, self.rough))
        if known:
            self.found = _extend(self.found, lost)
        return known

    def narrow(self, part: _Part, whole: _Part, out: Array) -> None:
        """Find what the units in a mask alone identify."""
        lost = part.lost(out)
        for half in (halves := part.halves(out)):
            if self.accounts_for(lost):
                return
            self.narrow(part, whole, half)
        if not halves and not self.accounts_for(lost):
            lone = lost if part is whole else whole.lost(whole.keys == part.keys[out][0])
            self.found = _extend(self.found, lone)


def lone_with_effects(scores: AbsorbedScores, units: Labels | None, meat: Floats) -> Floats | None:
    """As `lone_directions`."""
    search = _Search(scores, units)
    whole = _Part(search)
    part = search.sample() if scores.sample.size > 3 * search.size else whole
    first, second = (part.lost(half) for half in part.halves(part.keys > 0) or [part.keys > 0] * 2)
    if not first.size + second.size:
        return None
    suspects = _extend(first, second)
    search.look_in_design(suspects)
    if not search.accounts_for(suspects):
        if part is not whole:
            part = search.sample(search.informative(suspects))
            if not search.accounts_for(part.lost(~part.used)):
                part = whole
        search.narrow(part, whole, part.keys > 0)
    return search.root @ search.found if search.found.size else None
