# build: per instruction set
"""Distributions without sufficient statistics, as families whose predictors are all constants.

Each works in unbounded parameters, named in its docstring. Since they are the same for every
row, they are read from the first, and whatever depends on them alone is computed once a tile.
"""

from libc.float cimport DBL_MIN

from fastsandwich.kernels.base.simd cimport exp, log, log1p
from fastsandwich.kernels.base.special cimport (
    digamma_difference, lgamma_difference, trigamma_difference
)
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.families.family cimport Family

cdef double HALF_LOG_2PI = 0.9189385332046728


cdef inline void fill(Tile* tile, double* columns, const double* values, int count) noexcept nogil:
    cdef int i, j
    cdef double value
    for j in range(count):
        value = values[j]
        for i in range(tile.padded):
            columns[j * LD + i] = value


cdef class Density(Family):
    """A location and scale apply to (y - centre) / spread, so that no parameter has units."""

    cdef double centre, spread

    def __cinit__(self, double centre=0, double spread=1):
        self.ancillary, self.canonical, self.unit = 1, False, 1
        self.centre, self.spread = centre, spread


cdef class Weibull(Density):
    """log shape, log scale."""

    def __cinit__(self, *args):
        self.low = DBL_MIN

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double shape = exp(tile.eta[0]), log_scale = tile.eta[LD]
        cdef double level = tile.eta[0] - log_scale, z, power
        cdef double logs[TILE]
        cdef double* u = tile.u
        cdef double* h = tile.h
        cdef int i
        for i in range(tile.padded):
            logs[i] = log(tile.y[i]) - log_scale
        for i in range(tile.padded):
            z = shape * logs[i]
            power = exp(z)
            tile.loglik[i] = level + z - logs[i] - power
            u[i], u[LD + i] = 1 + z * (1 - power), shape * (power - 1)
            h[i], h[LD + i] = z * (power * (1 + z) - 1), shape * (1 - power * (1 + z))
            h[2 * LD + i] = shape * shape * power
        # With Euler's constant c these are (1 - c)**2 + pi**2/6 and c - 1.
        cdef double[3] expected = [1.8236806608528793, -0.42278433509846713 * shape, shape * shape]
        fill(tile, tile.expected, expected, 3)


cdef class StudentT(Density):
    """log df, loc, log scale.

    With light tails df would grow for ever. A penalty beyond e**15 stops it there, within a few
    passes, and the caller reports the boundary.
    """

    def __cinit__(self, *args):
        self.ancillary = 2

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double df = exp(tile.eta[0]), loc = tile.eta[LD], precision = exp(-tile.eta[2 * LD])
        cdef double level = (
            lgamma_difference(df / 2, 0.5) - 0.5 * log(df / 2) - HALF_LOG_2PI - tile.eta[2 * LD]
        ) - log(self.spread)
        cdef double centre = self.centre, per_spread = 1 / self.spread
        cdef double slope = 0.5 * df * digamma_difference(df / 2, 0.5) - 0.5
        cdef double bend = -0.25 * df * df * trigamma_difference(df / 2, 0.5)
        cdef double beyond = max(tile.eta[0] - 15, 0.0), wall = beyond > 0
        level, slope = level - 0.5 * beyond * beyond, slope - beyond
        cdef double inverse = 1 / df, z, r, near, far, tail, score, cross
        cdef double* u = tile.u
        cdef double* h = tile.h
        cdef int i
        for i in range(tile.padded):
            z = ((tile.y[i] - centre) * per_spread - loc) * precision
            r, tail = 1 / (df + z * z), log1p(z * z * inverse)
            near, far = df * r, z * z * r  # they sum to 1
            score, cross = slope + 0.5 * ((df + 1) * far - df * tail), near - df * far
            tile.loglik[i], u[i] = level - 0.5 * (df + 1) * tail, score
            u[LD + i], u[2 * LD + i] = (df + 1) * r * z * precision, (df + 1) * far - 1
            h[i] = (bend - 0.5 + wall - beyond) - score - 0.5 * far * (df * far - near - 1)
            h[LD + i], h[3 * LD + i] = cross * r * z * precision, cross * far
            h[2 * LD + i] = (df + 1) * r * (near - far) * precision * precision
            h[4 * LD + i] = 2 * (df + 1) * near * r * z * precision
            h[5 * LD + i] = 2 * (df + 1) * near * far
        r = df / (df + 3)
        cdef double df_information = bend - 0.5 * r * (df + 5) / (df + 1)
        if df > 3e3:  # where that cancels
            df_information = inverse * inverse * (3.5 - inverse * (13 - inverse * 39.5))
        cdef double[6] expected = [
            wall + df_information, 0, (df + 1) / (df + 3) * precision * precision,
            -2 * r / (df + 1), 0, 2 * r,
        ]
        fill(tile, tile.expected, expected, 6)
