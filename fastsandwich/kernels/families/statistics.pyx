# build: per instruction set
"""Statistics: a model that is fitted by matching the means of a few functions of y.

That is maximum likelihood in an exponential family, and the method of moments in any. The
functions are taken about a centre near the data, in forms that neither cancel nor are collinear
however small the spread is.
"""

from libc.float cimport DBL_MAX
from libc.math cimport frexp, log1p, sqrt
from libc.stdint cimport uint64_t

from fastsandwich.kernels.base.simd cimport from_bits, to_bits, twice_atanh
from fastsandwich.kernels.base.special cimport stirling_remainders
from fastsandwich.kernels.base.tile cimport LD, Tile
from fastsandwich.kernels.families.family cimport Family


cdef inline double log(double x, double power, double ratio, double* gap) noexcept nogil:
    """Of the `ratio` x * 2**power, for a normal and positive x, which makes it faster than simd's.

    Near 1, both terms of the `gap` must see the same rounding, which a fused product would skip.
    """
    cdef uint64_t bits = to_bits(x) + 0x00095F6200000000ULL
    cdef double m = from_bits((bits & 0x000FFFFFFFFFFFFFULL) + 0x3FE6A09E00000000ULL)
    cdef double k = from_bits((bits >> 52) | 0x4330000000000000ULL) + (power - 4503599627371519.0)
    cdef double value = k * 0.6931471805599453 + twice_atanh((m - 1) / (m + 1))
    gap[0] = value - ((m if k == 0 else ratio) - 1)
    return value


def remainders(double x):
    """What lgamma, digamma and trigamma add to the leading terms of Stirling's series."""
    cdef double[3] rest
    stirling_remainders(x, rest)
    return rest[0], rest[1], rest[2]


cdef class Statistics(Family):
    """In natural parameters, the score is the statistics less their `means`, and minus the
    Hessian is their covariance under the model. The predictors and `loglik` are not used."""

    def __cinit__(self, Kind kind, int count, double low, double high):
        if not 1 <= count <= 4:
            raise ValueError("there are one to four statistics")
        self.anchor.kind, self.ancillary = kind, count - 1
        self.low, self.high = max(low, -DBL_MAX), min(high, DBL_MAX)

    @property
    def means(self):
        return [self.mean[a] for a in range(self.ancillary + 1)]

    def copy(self):
        """Without the `tilt` and the covariance."""
        cdef Statistics twin = Statistics(self.anchor.kind, self.ancillary + 1, self.low, self.high)
        twin.place(self.centre, self.spread)
        twin.mean = self.mean
        return twin

    def add_to_means(self, changes):
        for a in range(self.ancillary + 1):
            self.mean[a] += changes[a]

    def standardise(self):
        """Move the centre, and the spread, to where the first two `means` say that the data are."""
        cdef double[3] change
        self.recentre(change)

    def set_covariance(self, rows):
        cdef int a, b
        for a in range(self.ancillary + 1):
            for b in range(a + 1):
                self.triangle[a * (a + 1) // 2 + b] = rows[a][b]

    cdef void place(self, double centre, double spread) noexcept nogil:
        cdef Anchor* at = &self.anchor
        self.centre, self.spread = centre, spread
        at.mirrored = at.kind == BETA and centre > 0.5
        at.centre, at.rest = (1 - centre, centre) if at.mirrored else (centre, 1 - centre)
        at.scale = 1 / (at.centre if at.kind == GAMMA or at.kind == BETA else spread)
        at.other_scale = 1 / at.rest

    cdef void recentre(self, double* change) noexcept nogil:
        """`change` gets the lower triangle of the new first two statistics' slopes in the old."""
        cdef double m = self.mean[0], sd = 1
        change[0], change[1], change[2] = 1, 0, 1
        if self.anchor.kind == BETA:
            return
        if self.anchor.kind == GAMMA:
            self.mean[1] -= log1p(m) - m
            change[0], change[1] = 1 / (1 + m), m / (1 + m)
            self.place(self.centre + self.centre * m, 1)
        else:
            self.mean[1] -= m * m
            if self.ancillary and self.mean[1] > 0:
                sd, self.mean[1] = sqrt(self.mean[1]), 1
            change[0], change[1], change[2] = 1 / sd, -2 * m / (sd * sd), 1 / (sd * sd)
            self.place(self.centre + self.spread * m, self.spread * sd)
        self.mean[0] = 0

    cdef void first_two(self, const double* y, int n, double* first, double* second) noexcept nogil:
        cdef Anchor at = self.anchor
        cdef double left, right, value, gap, other
        cdef int i, power
        if at.kind == GAMMA:
            value = 2 * frexp(at.scale, &power)  # y * scale may underflow
            for i in range(n):
                left = y[i] * at.scale
                log(y[i] * value, power - 1, left, &gap)
                first[i], second[i] = left - 1, gap
        elif at.kind == BETA:
            for i in range(n):
                left = (1 - y[i] if at.mirrored else y[i]) * at.scale
                right = (y[i] if at.mirrored else 1 - y[i]) * at.other_scale
                first[i] = log(left, 0, left, &gap)
                log(right, 0, right, &other)
                second[i] = at.centre * gap + at.rest * other
        else:
            if at.kind == LOGS:
                for i in range(n):
                    first[i] = log(y[i], 0, 0, &gap) + 0 * y[i]  # NaN stays NaN
                y = first
            for i in range(n):
                value = (y[i] - at.centre) * at.scale
                first[i], second[i] = value, value * value

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int a, i, k = self.ancillary + 1, n = tile.padded
        cdef double* u = tile.u
        cdef double value
        self.first_two(tile.y, n, u, u + LD if k > 1 else tile.multiplier)
        for a in range(2, k):
            for i in range(n):
                u[a * LD + i] = u[(a - 2) * LD + i] * u[LD + i]
        for a in range(k):
            value = self.mean[a]
            for i in range(n):
                u[a * LD + i] -= value
        for i in range(n if self.tilt else 0):
            u[i] -= self.tilt * u[LD + i]
        for a in range(k * (k + 1) // 2):
            value = self.triangle[a]
            for i in range(n):
                tile.h[a * LD + i] = value
