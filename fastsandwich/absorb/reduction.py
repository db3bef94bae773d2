"""CR2 and CR3 with one absorbed factor whose levels cross the clusters.

Cluster g's block of the hat matrix is Z Z', where Z has the whitened design and a column for each
level in the cluster. So (I - Z Z')**power is I + Z phi(Z'Z) Z', with
phi(x) = ((1 - x)**power - 1)/x. The clusters' Z make one sparse block-diagonal matrix, and a
polynomial for phi serves nearly all of them.
"""

from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.scores import AbsorbedScores
from fastsandwich.covariance.reduction import Reduction
from fastsandwich.data.labels import Labels, encode
from fastsandwich.errors import InputError
from fastsandwich.kernels.fitting.observe import observe

SMOOTH = 0.9  # the polynomial covers eigenvalues up to this
LARGEST = 4000  # columns of Z, for a cluster that needs an eigendecomposition


def with_effects(scores: AbsorbedScores, labels: Labels, power: float) -> Reduction:
    scores.require_one_factor("CR2 or CR3")
    # Residuals and design are orthogonal to levels inside a cluster, which then change nothing.
    if scores.model.family.canonical and all(scores.nested(labels)):
        return Reduction(scores, labels, power)
    return CrossedReduction(scores, labels, power)


class CrossedReduction(Reduction):
    def __init__(self, scores: AbsorbedScores, labels: Labels, power: float) -> None:
        from scipy import sparse

        self.scores, self.power = scores, power
        used, x, u, weight, f = scores.observe("x", "u", "expected", "f")
        root = np.sqrt(np.maximum(weight[used, 0] * f[used], 1e-300))
        self.design = root[:, None] * x[used][:, scores.free]
        self.residuals = (u[used, 0] * f[used] / root)[:, None]
        x = observe(scores.under_expected_weights, ["x"], scores.threads)[1][used]
        white = root[:, None] * x @ scores.leverage_root[: scores.model.k][scores.free].T
        n, p = white.shape
        cluster = encode("clusters", labels.codes[used]).codes.astype(np.int64)
        level, G = scores.sample.factors[0].codes[used], int(cluster.max()) + 1
        cell = encode("cells", level * np.int64(G) + cluster)
        level_of, cluster_of = np.divmod(cell.levels, G)
        entries = np.column_stack([white, root / np.sqrt(np.bincount(level, root**2))[level]])
        columns = np.column_stack([cluster[:, None] * p + np.arange(p), G * p + cell.codes])
        starts = np.arange(n + 1) * (p + 1)
        self.Z = sparse.csr_array((entries.ravel(), columns.ravel(), starts))
        self.gram = (self.Z.T @ self.Z).tocsr()
        self.cluster, self.G = cluster, G
        # For each column of Z: its cluster, and its column in the whole design.
        self.owner = np.concatenate([np.repeat(np.arange(G), p), cluster_of])
        self.place = np.concatenate([np.tile(np.arange(p), G), p + level_of])
        self.inside = np.concatenate([np.zeros(G * p, bool), np.bincount(level_of)[level_of] == 1])
        shares = np.where(self.inside, 0, self.gram.diagonal())
        self.bound = np.zeros(G)  # on each cluster's other eigenvalues
        np.maximum.at(self.bound, cluster_of, shares[G * p :])
        self.bound += shares[: G * p].reshape(G, p).sum(axis=1)

    def _phi(self, x: Floats) -> Floats:
        """What a cluster alone identifies leaves no residual, so it gets a pseudo-inverse."""
        x, alone = np.clip(x, 1e-300, 1 - 1e-11), x > 1 - 1e-10
        return np.where(alone, -1, np.expm1(self.power * np.log1p(-x)) / x)

    def _polynomial(self, v: Floats) -> Floats:
        top = float(np.clip(self.bound.max(), 1e-3, SMOOTH))
        degree = 2 + int(30 / np.arccosh(2 / top - 1))
        series = np.polynomial.Chebyshev.interpolate(self._phi, degree, [0, top]).coef
        later, last = np.zeros_like(v), np.zeros_like(v)
        for j in range(degree, -1, -1):  # Clenshaw's recurrence
            shifted = 2 / top * (self.gram @ last) - last
            last, later = series[j] * v + (2 if j else 1) * shifted - later, last
            last[self.inside] = 0
        return last

    def _adjust(self, rows: Floats) -> Floats:
        """Each cluster's rows times its power of I - H."""
        v = self.Z.T @ rows
        rough = self.bound[self.owner] > SMOOTH
        result = self._polynomial(np.where((rough | self.inside)[:, None], 0, v))
        result[self.inside] = -v[self.inside]
        picked = np.flatnonzero(rough & ~self.inside)
        picked = picked[np.argsort(self.owner[picked], kind="stable")]
        for block in np.split(picked, np.flatnonzero(np.diff(self.owner[picked])) + 1):
            if len(block) > LARGEST:
                raise InputError(
                    f"CR2 and CR3 cannot include the leverage of {len(block):,} absorbed levels in "
                    "one cluster that holds nearly all of some of them; use CR1 or Jackknife"
                )
            values, vectors = np.linalg.eigh(self.gram[block][:, block].toarray())
            result[block] = vectors * self._phi(values) @ (vectors.T @ v[block])
        return np.asarray(rows + self.Z @ result)

    def _by_cluster(self, values: Floats, owner: Array) -> Floats:
        return np.asarray(np.bincount(owner, values, self.G), dtype=float)

    def meat(self) -> Floats:
        scores = self.design * self._adjust(self.residuals)
        sums = np.column_stack([self._by_cluster(column, self.cluster) for column in scores.T])
        return np.asarray(sums.T @ sums)

    def _moments(self, influence: Floats) -> tuple[float, float]:
        """The summed means of the variances, and the summed variances of all the covariances.

        Contrasts s and t have the G x G matrix diag(a_s . a_t) - P_s P_t'.
        """
        from scipy import sparse

        a = self._adjust(influence)
        v, q = self.Z.T @ a, a.shape[1]
        P = [sparse.csr_array((column, (self.owner, self.place))) for column in v.T]
        few_clusters = np.square(np.bincount(self.owner)).sum() > self.G**2

        def inner(A: Any, B: Any, C: Any, D: Any) -> float:
            """The sum of the entries of A B' times those of C D', through the smaller products."""
            return float(((A @ B.T) * (C @ D.T) if few_clusters else (A.T @ C) * (B.T @ D)).sum())

        def diagonals(s: int, t: int) -> tuple[Floats, Floats]:
            shared = self._by_cluster(v[:, s] * v[:, t], self.owner)
            return self._by_cluster(a[:, s] * a[:, t], self.cluster) - shared, shared

        own, variance = [diagonals(s, s) for s in range(q)], 0.0
        for s, t in np.ndindex(q, q):
            whole, shared = diagonals(s, t)
            variance += inner(P[s], P[t], P[t], P[s]) + inner(P[s], P[s], P[t], P[t])
            # Those sums have only the second part on their diagonal.
            variance += float(whole @ whole - shared @ shared)
            variance += float(own[s][0] @ own[t][0] - own[s][1] @ own[t][1])
        return sum(float(whole.sum()) for whole, _ in own), variance

    def satterthwaite(self, contrasts: Floats) -> Floats:
        degrees = np.full(len(contrasts), np.nan)
        for j, contrast in enumerate(contrasts @ self.scores.bread):
            influence = (self.design @ contrast)[:, None]
            mean, variance = self._moments(influence / (np.linalg.norm(influence) or 1))
            degrees[j] = 2 * mean**2 / variance if variance > 0 else np.nan
        return degrees

    def hotelling(self, contrasts: Floats) -> float:
        q = len(contrasts)
        influence = np.linalg.qr(self.design @ self.scores.bread @ contrasts.T)[0]
        return q * (q + 1) / self._moments(influence.astype(float))[1]
