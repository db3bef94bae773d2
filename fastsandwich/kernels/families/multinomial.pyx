# build: per instruction set
"""The multinomial logit, for y in 0, 1, ..., with a predictor for every class but the first.

A class that separation rules out for a row has a predictor of minus infinity there. The model takes
no offset, so the tile's offset, which is otherwise zero, stands for the first class's predictor.
"""

from libc.math cimport INFINITY

from fastsandwich.kernels.base.simd cimport exp, log1p
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.families.family cimport Family


cdef inline double* predictor(Tile* tile, int label) noexcept nogil:
    return tile.eta + (label - 1) * LD if label else &tile.offset[0]


cdef class Multinomial(Family):
    def __cinit__(self, int classes):
        self.predictors, self.unit = classes - 1, 1
        self.low = self.floor = 0
        self.high = classes - 1

    def __reduce__(self):
        return Multinomial, (self.predictors + 1,)

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double top[TILE]  # the largest predictor
        cdef double rest[TILE]  # the odds of the other classes against that one
        cdef double ties[TILE]
        cdef double likeliest[TILE]
        cdef int i, a, b, n = tile.padded
        cdef const double* eta
        cdef double* p
        cdef double* h = tile.h
        cdef double other
        for i in range(n):
            top[i], rest[i], ties[i], tile.loglik[i] = tile.offset[i], 0, -1, 0
        for a in range(self.predictors):
            for i in range(n):
                top[i] = max(top[i], tile.eta[a * LD + i])
        for a in range(self.predictors + 1):
            eta, p = predictor(tile, a), tile.u + (a - 1) * LD if a else &tile.multiplier[0]
            for i in range(n):
                p[i] = exp(eta[i] - top[i])
                rest[i] += 0.0 if eta[i] == top[i] else p[i]
                ties[i] += 1.0 if eta[i] == top[i] else 0.0
                tile.loglik[i] += eta[i] - top[i] if tile.y[i] == a else 0.0
        for i in range(n):
            rest[i] += ties[i]
            tile.loglik[i] -= log1p(rest[i])
            likeliest[i] = 1 / (1 + rest[i])
        for a in range(self.predictors):
            p = tile.u + a * LD
            for i in range(n):
                p[i] *= likeliest[i]
            for b in range(a):
                for i in range(n):
                    h[i] = -p[i] * tile.u[b * LD + i]
                h += LD
            h += LD
        for a in range(self.predictors):
            p, eta, h = tile.u + a * LD, tile.eta + a * LD, tile.h + a * (a + 3) // 2 * LD
            for i in range(n):
                other = rest[i] * likeliest[i] if eta[i] == top[i] else 1 - p[i]
                h[i] = p[i] * other
                p[i] = other if tile.y[i] == a + 1 else -p[i]

    cdef int escape(self, Tile* tile, const double* change, double tolerance) noexcept nogil:
        """Rule out the classes that fall behind each row's own. A row with no rival is gone."""
        cdef int i, a, own, left, violations = 0
        cdef double gain, lead
        cdef double* eta
        for i in range(tile.count):
            own, left = <int>tile.y[i], 0
            gain = change[(own - 1) * LD + i] if own else 0.0
            for a in range(self.predictors + 1):
                eta = predictor(tile, a) + i
                lead = gain - (change[(a - 1) * LD + i] if a else 0.0)
                if lead > tolerance:
                    eta[0] = -INFINITY
                elif eta[0] != -INFINITY:
                    left += 1
                    violations += lead < -tolerance
            tile.gone[i] = left == 1
        return violations
