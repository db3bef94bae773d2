"""A fit repeated with its rows or clusters counted other numbers of times."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.scores import Known, Scores
from fastsandwich.data.labels import Labels
from fastsandwich.errors import ConvergenceError, InputError
from fastsandwich.kernels.data.hashing import code_keys
from fastsandwich.kernels.fitting.refits import Refits
from fastsandwich.kernels.meats.unit_moments import UnitMoments

SMALL = 2**21  # values in a table whose size does not matter
LARGE = 2**28  # counts in a batch of draws, however many the threads


def in_kernels(scores: Scores) -> bool:
    """Whether Newton's method on the model's own rows is the whole fit.

    With several predictors it is, but only `refit` can tell which coefficients a separation costs.
    """
    plain = scores.has_design and type(scores) is Scores
    return plain and (scores.refit is None or scores.model.family.predictors > 1)


def is_least_squares(scores: Scores) -> bool:
    family = scores.model.family
    return in_kernels(scores) and scores.known is Known.REGRESSION and family.linear


@dataclass(frozen=True)
class Changes:
    """A row for each refit that succeeded."""

    working: Floats  # the change in the working parameters
    lost: Array  # which of the user's free parameters had no estimate; their change is arbitrary
    succeeded: Array  # a mask over all the refits


class Refitter:
    """Units are the clusters of `labels`, or the rows, numbered as they first appear in use.

    A row with a frequency stands for that many units, which `copies` counts.
    """

    def __init__(self, name: str, scores: Scores, labels: Labels | None) -> None:
        if scores.refit is None and not in_kernels(scores):
            raise InputError(
                f"{name} needs to refit the model, but has only its scores; use HC1 or Cluster"
            )
        self.scores, self.name, n = scores, name, scores.model.rows.n
        used: Array | slice = slice(None)
        self.base: Floats | None = None
        self.copies: Floats | None = None
        if not scores.n == scores.totals["rows"] == n:
            used, frequencies = scores.observe("f")
            if scores.n > scores.totals["rows"] and labels is None:
                self.copies = frequencies[used]
            elif scores.n > scores.totals["rows"]:
                self.base = frequencies
        self.codes = np.full(n, -1, np.int32)
        if labels is None:
            self.units = round(scores.totals["rows"])
            self.codes[used] = np.arange(self.units, dtype=np.int32)
        else:
            self.codes[used], witnesses = code_keys(labels.codes[used])
            self.units = len(witnesses)
        self.size = self.units if self.copies is None else round(scores.n)
        if self.size < 2:
            unit = scores.unit if labels is None else "cluster"
            raise InputError(f"{name} needs at least two {unit}s, but there is only one")
        ample = min(scores.threads * (16 if self._tabled else 1), max(4, LARGE // self.units))
        self.batch = max(SMALL // (2 * self.units), ample)

    @property
    def _tabled(self) -> bool:
        """Whether the units' sums define the refits, and are small beside the data."""
        if self.scores.tabulate is not None:
            return True
        k, room = self.scores.k, max(SMALL, self.scores.totals["rows"] * self.scores.k / 4)
        return is_least_squares(self.scores) and self.units * k * (k + 3) / 2 <= room

    @cached_property
    def _moments(self) -> Callable[[Floats], Floats]:
        if self.scores.tabulate is not None:
            return self.scores.tabulate(self.codes, self.units, self.base)
        model, repeated = self.scores.model, self.copies is None
        return UnitMoments(model, self.codes, self.units, repeated, self.scores.threads)

    @cached_property
    def _refits(self) -> Refits:
        return Refits(self.scores.model, self.codes, self.base, self.scores.threads)

    def _by_predictor(self, block: Floats) -> Floats:
        """A map of one predictor's coefficients as a map of all the free parameters."""
        scores = self.scores.by_row()
        predictors = scores.model.family.predictors
        free = scores.free[: predictors * len(block)]
        whole, size = np.eye(len(self.scores.bread)), np.count_nonzero(free)
        whole[:size, :size] = np.kron(np.eye(predictors), block)[np.ix_(free, free)]
        return whole

    @cached_property
    def _unmix(self) -> Floats:
        """Changes in the centred basis, times this, are changes in the working one."""
        return np.linalg.inv(self._by_predictor(self.scores.model.array("mix"))).astype(float)

    def _in_python(self, counts: Floats, lost: Array) -> Floats:
        """One refit's change. It fills in `lost`."""
        assert self.scores.refit is not None
        frequencies = np.append(counts, 0)[self.codes]
        try:
            found = self.scores.refit(frequencies if self.base is None else frequencies * self.base)
        except (ConvergenceError, InputError):
            return np.full(len(self.scores.bread), np.nan)
        change, lost[:] = found if isinstance(found, tuple) else (found, False)
        return change

    def _run(self, counts: Floats) -> tuple[Floats, Array]:
        free = self.scores.free
        lost = np.zeros((len(counts), np.count_nonzero(free)), bool)
        changes = self._moments(counts) if self._tabled else np.full(lost.shape, np.nan)
        if in_kernels(self.scores) and (left := np.isnan(changes[:, 0])).any():
            centred, missing = self._refits(counts if left.all() else counts[left])
            changes[left], lost[left] = centred[:, free] @ self._unmix, missing[:, free]
        if self.scores.refit is not None:
            for draw in np.flatnonzero(np.isnan(changes[:, 0])):
                changes[draw] = self._in_python(counts[draw], lost[draw])
        return changes, lost

    def __call__(self, batches: Iterable[Floats]) -> Changes:
        """Each batch has a row of counts for each refit, with a column for each unit."""
        changes, lost = map(np.concatenate, zip(*map(self._run, batches), strict=True))
        if self.scores.straighten is not None:
            found = np.isfinite(changes).all(axis=1)
            changes[found] = self.scores.straighten(changes[found])
        succeeded = np.isfinite(changes).all(axis=1)
        if np.count_nonzero(succeeded) < min(2, len(changes)):
            raise ConvergenceError(
                f"{self.name} has no estimate: {np.count_nonzero(~succeeded):,} of "
                f"{len(changes):,} refits failed, by separation or for want of a maximum"
            )
        return Changes(changes[succeeded], lost[succeeded], succeeded)

    def spread(self, changes: Changes) -> Floats:
        """The sample covariance, with each coefficient's variance from the refits that have it."""
        draws, working = len(changes.working), changes.working - changes.working.mean(axis=0)
        if changes.lost.any():
            model, kept = self.scores.by_row().model, ~changes.lost
            uncentre = np.eye(model.k)
            uncentre[1:, 0] = -model.array("centre")[1:]
            to_user = self._by_predictor(model.array("mix") @ uncentre)
            to_user = to_user if self.scores.transform is None else self.scores.transform.T
            user, counts = working @ to_user, kept.sum(axis=0)
            means = (user * kept).sum(axis=0) / np.maximum(counts, 1)
            scaled = (user - means) * kept * np.sqrt((draws - 1) / np.maximum(counts - 1, 1))
            # Only the correction is mapped back, which spares the others any rounding.
            working += np.linalg.solve(to_user.T, ((scaled - user) * ~kept.all(axis=0)).T).T
        return np.asarray(working.T @ working / (draws - 1))
