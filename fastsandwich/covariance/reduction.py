"""The bias-reduced cluster meats CR2 and CR3, and the degrees of freedom of CR2.

In the basis where the expected information is the identity, cluster g has a share H_g of it, and
its score is multiplied by A_g = (I - H_g)**power. This equals Bell and McCaffrey's adjustment of
the residuals, with no matrix as large as the cluster.

For contrasts s and t, let b_gs = H_g A_g c_s. Under the working model, CR2's covariance of the
two is a quadratic form whose G x G matrix has c_s' H_g c_t on its diagonal and -b_gs . b_ht off
it. Its variance needs only sums of the products of those entries, so that matrix is never formed.
"""

from collections.abc import Callable, Iterator
from functools import singledispatch
from itertools import chain, groupby, islice, starmap
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.covariance.cells import Runs
from fastsandwich.covariance.scores import Scores
from fastsandwich.covariance.sums import cross_products
from fastsandwich.data.labels import Labels
from fastsandwich.kernels.base.mapping import in_blocks, parallel_map
from fastsandwich.kernels.meats.reduction import reduce_runs

_BATCH = 2**17  # numbers in each array of a batch of clusters
_MOMENTS = 2**23  # numbers in the sums of one pass; more contrasts take more passes


class Reduction:
    """Passes over the rows in order of cluster. Each leaves the adjusted meat in `outer`."""

    def __init__(self, scores: Scores, labels: Labels, power: float) -> None:
        self.scores, self.power = scores, power
        self.runs = Runs.of(scores.model, [labels], scores.threads)
        columns = scores.free[: scores.model.k]
        self.root = scores.leverage_root[: len(columns)][columns]
        self.p = len(self.root)
        self.back = np.eye(scores.model.size - len(columns) + self.p)  # to working scores
        self.back[: self.p, : self.p] = np.linalg.inv(self.root[:, columns])
        self.back = self.back[np.concatenate([columns[columns], scores.free[len(columns) :]])]
        self.outer: Floats | None = None

    def meat(self) -> Floats:
        if self.outer is None:
            list(self._batches(np.empty((0, self.p)), lambda *_: None))
        assert self.outer is not None
        return self.back @ self.outer @ self.back.T

    def whiten(self, contrasts: Floats) -> Floats:
        """Working contrasts as they act on the whitened scores."""
        return contrasts @ (self.scores.bread @ self.back[:, : self.p])

    def _waves(self, contrasts: int) -> Iterator[list[tuple[int, int]]]:
        """Batches of clusters, in lists that are worked on at once.

        Where clusters are small, most of the work follows the kernel, so each thread takes a whole
        batch. Any other batch comes alone, and the kernel shares it out.
        """
        starts, p, threads = self.runs.starts, self.p, self.scores.threads
        clusters, most = len(starts) - 1, min(8 * threads, _MOMENTS // (p * p * contrasts + 1))
        # A batch stays in cache, unless p is so large that adding up its moments would cost more.
        step = min(max(_BATCH // (p * contrasts + p), 2 * p), _MOMENTS // p**2)
        step = max(step, 2 * threads)
        batches = ((first, min(first + step, clusters)) for first in range(0, clusters, step))
        for light, run in groupby(batches, lambda b: starts[b[1]] - starts[b[0]] < 32 * step):
            while wave := list(islice(run, max(most, 1) if light else 1)):
                yield wave

    def _pieces(
        self, contrasts: Floats, first: int, last: int, threads: int
    ) -> tuple[Floats, list[tuple[Floats, Floats]]]:
        """A batch's meat, then H c and H A c as (cluster, contrast, p). A large share is alone."""
        runs, p, pieces = self.runs, self.p, []
        rows = int(runs.starts[last] - runs.starts[first])
        work = p * p * (rows + 4 * (last - first) * (len(contrasts) + 4)) + 100 * rows
        workers = max(1, min(threads, work // 1_000_000))
        bounds = runs.blocks(rows // (4 * workers) + 1, first, last)
        sums, plain, adjusted, large, shares = reduce_runs(
            runs.model, runs.starts, bounds, self.root, contrasts, self.power, workers
        )
        for g in np.flatnonzero(large):
            if large[g] < 0:
                values, vectors = np.linalg.eigh(shares[g])
            else:
                vectors, lengths, _ = np.linalg.svd(shares[g, : large[g]].T, False)
                values = lengths**2
            # What a cluster alone identifies leaves no residual, so it gets a pseudo-inverse.
            shared = values < 1 - 1e-10
            powers = shared * np.where(shared, 1 - values, 1) ** self.power
            sums[g, :p] += vectors @ ((powers - 1) * (sums[g, :p] @ vectors))
            along = values * (contrasts @ vectors)
            pieces.append(
                (((shared * along) @ vectors.T)[None], ((powers * along) @ vectors.T)[None])
            )
        return cross_products(sums, 1), [*pieces, (plain, adjusted)]

    def _batches(
        self, contrasts: Floats, summarise: Callable[[Floats, Floats], Any]
    ) -> Iterator[Any]:
        """The summary of each piece, in order."""
        outer, threads = np.zeros((self.back.shape[1],) * 2), self.scores.threads

        def whole(batch: tuple[int, int], threads: int = 1) -> tuple[Floats, Iterator[Any]]:
            meat, pieces = self._pieces(contrasts, *batch, threads)
            # A large share's summary is larger than itself, so it waits until it is needed.
            return meat, chain(starmap(summarise, pieces[:-1]), [summarise(*pieces[-1])])

        for wave in self._waves(len(contrasts)):
            done = parallel_map(whole, wave, threads) if wave[1:] else [whole(wave[0], threads)]
            for meat, summaries in done:
                outer += meat
                yield from summaries
        self.outer = outer

    def _squares(
        self,
        contrasts: Floats,
        moment: Callable[[Floats], Floats],
        between: Callable[[Floats, Floats], Any],
        within: Callable[[Floats, Floats], Any],
    ) -> tuple[Any, Floats]:
        """A sum of products of two entries, over the G x G matrix, and the sum of H c.

        `between(moment(b), moment(b))` gives it over all pairs of clusters in a batch, and
        `within` over single ones. A large b never meets itself, which would cancel its digits.
        """

        def summarise(plain: Floats, adjusted: Floats) -> tuple[Floats, Any, Floats]:
            latest, own = moment(adjusted), within(plain, contrasts[None])
            if len(adjusted) > 1:
                own = own + between(latest, latest) - within(adjusted, adjusted)
            return latest, own, np.einsum("gsa->sa", plain)

        result, so_far, mean = 0.0, None, np.zeros_like(contrasts)
        for latest, own, plain in self._batches(contrasts, summarise):
            result = result + own
            mean += plain
            if so_far is not None:
                result = result + 2 * between(so_far, latest)
                latest += so_far
            so_far = latest
        return result, mean

    def satterthwaite(self, contrasts: Floats) -> Floats:
        """The degrees of freedom of each working contrast."""
        white = self.whiten(contrasts)
        white /= np.abs(white).max(axis=1, keepdims=True, initial=1e-300)
        many = len(white) > 2 * self.p**2 and self.p**4 <= _MOMENTS // 8
        mean, squares = self._by_polynomial(white) if many else self._by_contrast(white)
        with np.errstate(invalid="ignore", divide="ignore"):
            return mean**2 / squares

    def _by_contrast(self, white: Floats) -> tuple[Floats, Floats]:
        means, squares = np.empty((2, len(white)))
        step = max(1, _MOMENTS // self.p**2)
        for first in range(0, len(white), step):
            part = white[first : first + step]
            squares[first : first + step], mean = self._squares(
                part,
                lambda b: b.transpose(1, 2, 0) @ b.transpose(1, 0, 2),
                lambda x, y: np.einsum("sab,sab->s", x, y),
                lambda x, y: np.square(np.einsum("gsa,gsa->gs", x, y)).sum(axis=0),
            )
            means[first : first + step] = (mean * part).sum(axis=1)
        return means, squares

    def _by_polynomial(self, white: Floats) -> tuple[Floats, Floats]:
        """The squares are a quartic in the contrast, so one pass serves any number of them."""
        p = self.p

        def within(x: Floats, y: Floats) -> Floats:
            products = (x @ y.transpose(0, 2, 1)).reshape(len(x), -1)
            return products.T @ products

        def moment(b: Floats) -> Floats:
            return np.tensordot(b, b, (0, 0)).transpose(0, 2, 1, 3).reshape(p * p, -1)

        quartic, mean = self._squares(np.eye(p), moment, lambda x, y: x @ y.T, within)

        def squares(block: slice) -> Floats:
            products = np.einsum("is,it->ist", white[block], white[block]).reshape(-1, p * p)
            return np.asarray(np.einsum("ij,ij->i", products @ quartic, products))

        found = in_blocks(squares, len(white), _BATCH // p**2, 1)
        return np.einsum("ij,ij->i", white @ mean, white), np.concatenate(found)

    def hotelling(self, contrasts: Floats) -> float:
        """The degrees of freedom of the Wishart with the total variance of the contrasts' CR2.

        This is the HTZ approximation of Pustejovsky and Tipton (2018).
        """
        white = np.linalg.qr(self.whiten(contrasts).T)[0].T
        q = len(white)
        step = max(1, _MOMENTS // (q * self.p**2))
        return (
            q * (q + 1) / sum(self._variance(white, slice(s, s + step)) for s in range(0, q, step))
        )

    def _variance(self, white: Floats, rows: slice) -> float:
        """The summed variances of the entries in some rows of the contrasts' CR2."""

        def within(x: Floats, y: Floats) -> Any:
            products = x @ y.transpose(0, 2, 1)
            diagonals = np.einsum("gss->gs", products)
            squares = np.square(products[:, rows]).sum()
            return squares + diagonals[:, rows].sum(axis=1) @ diagonals.sum(axis=1)

        variance, _ = self._squares(
            white,
            lambda b: np.tensordot(b[:, rows], b, (0, 0)),
            lambda x, y: np.vdot(x, y) + np.einsum("satb,sbta->", x, y),
            within,
        )
        return float(variance)


@singledispatch
def reduction_for(scores: Scores, labels: Labels, power: float) -> Reduction:
    """Absorbed effects register their own, since they have leverage too."""
    return Reduction(scores, labels, power)
