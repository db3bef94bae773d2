"""Covariances from real refits: the bootstrap and the jackknife."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.arguments import generator, whole
from fastsandwich.covariance.base import Estimator, Meat, Refitted
from fastsandwich.covariance.cluster import Cluster
from fastsandwich.covariance.independent import HC
from fastsandwich.covariance.refitting import Refitter, is_least_squares
from fastsandwich.covariance.scores import Order, Scores
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.kernels.fitting.refits import draw_counts

MOST_DRAWS = 10**7
MOST_ROWS_REFITTED = 10**11  # by one jackknife


@dataclass(frozen=True, eq=False)
class Resampling(Estimator):
    labels: Any = None

    def bind(self, inputs: Inputs) -> Self:
        if self.labels is None:
            return self
        return replace(self, labels=inputs.labels("the cluster label", self.labels))

    def _plain(self) -> Estimator:
        """The sandwich with the same units."""
        return HC("HC0") if self.labels is None else Cluster(self.labels, kind="CR0")

    def order(self) -> Order:
        return self._plain().order()

    def unseen(self, scores: Scores) -> Sequence[tuple[Labels | None, Floats]]:
        return self._plain().unseen(scores)

    def _finish(self, meat: Meat, units: int) -> Meat:
        meat = replace(meat, name=type(self).__name__, semidefinite=True)
        if self.labels is None:
            return meat
        return replace(meat, df=units - 1, details={"clusters": (units,)} | meat.details)


@dataclass(frozen=True, eq=False)
class Bootstrap(Resampling):
    """The covariance of refits to rows, or clusters with `labels`, drawn with replacement.

    A `seed` (an integer or a NumPy generator) gives the same draws on any number of threads.
    """

    draws: int = 999
    seed: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", whole("draws", self.draws, 2, MOST_DRAWS))
        generator(self.seed)

    def _counts(self, refitter: Refitter) -> Iterator[Floats]:
        rng, copies = generator(self.seed), refitter.copies
        for start in range(0, self.draws, refitter.batch):
            count = min(refitter.batch, self.draws - start)
            if copies is None:
                keys = rng.integers(2**64, size=count, dtype=np.uint64)
                yield draw_counts(keys, refitter.units, refitter.scores.threads)
            else:
                shares = copies / copies.sum()
                yield rng.multinomial(refitter.size, shares, count).astype(float)

    def meat(self, scores: Scores) -> Meat:
        refitter = Refitter("Bootstrap", scores, self.labels)
        changes = refitter(self._counts(refitter))
        lost, found = changes.lost.sum(axis=0), len(changes.working)
        report = Refitted(int(self.draws), int(self.draws) - found, lost, 2 * lost >= found)
        details = {"draws": report.refits, "failed": report.failed}
        meat = Meat("", refitter.spread(changes), direct=True, details=details, refitted=report)
        return self._finish(meat, refitter.units)


@dataclass(frozen=True, eq=False)
class Jackknife(Resampling):
    """The spread about the estimate of refits that each leave out a row, or a cluster of `labels`.

    For least squares the refits have a closed form, so that they cost one pass in all.
    """

    @staticmethod
    def _counts(refitter: Refitter) -> Iterator[Floats]:
        whole = np.ones(refitter.units) if refitter.copies is None else refitter.copies
        for start in range(0, refitter.units, refitter.batch):
            counts = np.tile(whole, (min(refitter.batch, refitter.units - start), 1))
            counts.ravel()[start :: refitter.units + 1] -= 1
            yield counts

    def _closed_form(self, scores: Scores) -> tuple[Meat, int]:
        if self.labels is None:
            return Meat("", HC("HC3").meat(scores).matrix, details={"failed": 0}), round(scores.n)
        meat = Cluster(self.labels, kind="CR3").meat(scores)
        return Meat("", meat.matrix, details={"failed": 0}), meat.details["clusters"][0]

    def _refit(self, scores: Scores) -> tuple[Meat, int]:
        refitter = Refitter("Jackknife", scores, self.labels)
        if refitter.units * scores.totals["rows"] > MOST_ROWS_REFITTED:
            raise InputError(
                f"Jackknife would refit {scores.totals['rows']:,.0f} rows {refitter.units:,} "
                f"times, past its limit of {MOST_ROWS_REFITTED:.0e} in all; HC3 and CR3 are its "
                "one-step approximations, and Bootstrap needs fewer refits"
            )
        changes, G = refitter(self._counts(refitter)), refitter.size
        copies = np.ones(G) if refitter.copies is None else refitter.copies
        copies = copies[changes.succeeded]
        found, lost = round(copies.sum()), (copies @ changes.lost).astype(np.int64)
        matrix = (changes.working.T * copies) @ changes.working * (G / found)
        report = Refitted(G, G - found, lost, lost > 0)
        return Meat("", matrix, direct=True, details={"failed": G - found}, refitted=report), G

    def meat(self, scores: Scores) -> Meat:
        meat, G = self._closed_form(scores) if is_least_squares(scores) else self._refit(scores)
        formula = "(n-1)/n" if self.labels is None else "(G-1)/G"
        return self._finish(replace(meat, factor=(G - 1) / G, formula=formula), G)
