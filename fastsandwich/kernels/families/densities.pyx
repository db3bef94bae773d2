# build: per instruction set
"""Distributions as families whose predictors are all constants.

Each works in unbounded parameters, named in its docstring. Since they are the same for every
row, they are read from the first, and whatever depends on them alone is computed once a tile.
"""

from libc.float cimport DBL_EPSILON, DBL_MIN

from fastsandwich.kernels.base.simd cimport exp, log, log1p
from fastsandwich.kernels.base.special cimport (
    digamma_difference, lgamma_difference, stirling_remainders, trigamma_difference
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


cdef class Normal(Density):
    """mean, log sd."""

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        normal(self, tile, tile.y)


cdef class Lognormal(Density):
    """meanlog, log sdlog."""

    def __cinit__(self, *args):
        self.low = DBL_MIN

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double logs[TILE]
        cdef int i
        for i in range(tile.padded):
            logs[i] = log(tile.y[i])
        normal(self, tile, logs)
        for i in range(tile.padded):
            tile.loglik[i] -= logs[i]


cdef void normal(Density self, Tile* tile, const double* y) noexcept nogil:
    cdef double mean = tile.eta[0], level = -tile.eta[LD] - HALF_LOG_2PI - log(self.spread)
    cdef double centre = self.centre, per_spread = 1 / self.spread
    cdef double precision = exp(-tile.eta[LD]), z
    cdef double* u = tile.u
    cdef double* h = tile.h
    cdef int i
    for i in range(tile.padded):
        z = ((y[i] - centre) * per_spread - mean) * precision
        tile.loglik[i], u[i], u[LD + i] = level - 0.5 * z * z, z * precision, z * z - 1
        h[i], h[LD + i], h[2 * LD + i] = precision * precision, 2 * z * precision, 2 * z * z
    fill(tile, tile.expected, [precision * precision, 0, 2], 3)


cdef class Exponential(Density):
    """log rate."""

    def __cinit__(self, *args):
        self.low, self.ancillary = 0, 0

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double log_rate = tile.eta[0], rate = exp(log_rate), z
        cdef int i
        for i in range(tile.padded):
            z = rate * tile.y[i]
            tile.loglik[i], tile.u[i], tile.h[i], tile.expected[i] = log_rate - z, 1 - z, z, 1


cdef class Gamma(Density):
    """log shape, log mean. Unlike shape and scale, they are uncorrelated at every shape."""

    def __cinit__(self, *args):
        self.low = DBL_MIN

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double shape = exp(tile.eta[0]), inverse = exp(-tile.eta[LD]), log_ratio, excess, fit
        cdef double rest[3]
        stirling_remainders(shape, rest)
        cdef double level = 0.5 * tile.eta[0] - HALF_LOG_2PI - rest[0] - tile.eta[LD]
        cdef double slope = -shape * rest[1], bend = shape * shape * rest[2]
        cdef double* u = tile.u
        cdef double* h = tile.h
        cdef int i
        for i in range(tile.padded):
            log_ratio, excess = log(tile.y[i] * inverse), tile.y[i] * inverse - 1
            fit = shape * (log_ratio - excess)
            tile.loglik[i], u[i], u[LD + i] = level + fit - log_ratio, slope + fit, shape * excess
            h[i], h[LD + i] = bend - slope - fit, -shape * excess
            h[2 * LD + i] = shape * (1 + excess)
        fill(tile, tile.expected, [bend, 0, shape], 3)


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


cdef class Beta(Density):
    """log b, log(a / b). Written as two gamma terms about the mean, so that nothing cancels."""

    def __cinit__(self, *args):
        self.low, self.high = DBL_MIN, 1 - DBL_EPSILON / 2

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double a = exp(tile.eta[0] + tile.eta[LD]), b = exp(tile.eta[0]), s = a + b
        cdef double[3] of_a, of_b, of_s
        stirling_remainders(a, of_a)
        stirling_remainders(b, of_b)
        stirling_remainders(s, of_s)
        cdef double per_mean = s / a, per_rest = s / b, pooled = a / per_rest
        cdef double level = log(s) - 0.5 * log(pooled) - HALF_LOG_2PI + of_s[0] - of_a[0] - of_b[0]
        cdef double slope_a = a * (of_s[1] - of_a[1]), slope_b = b * (of_s[1] - of_b[1])
        cdef double[3] expected = [
            a * a * of_a[2] + b * b * of_b[2] - s * s * of_s[2],
            a * (a * of_a[2] - s * of_s[2]),
            pooled + a * a * (of_a[2] - of_s[2]),
        ]
        # a * (left - 1) = b * (1 - right); the side with the smaller parameter has more digits.
        cdef double by_left = a if a < b else 0, by_right = 0 if a < b else b
        cdef double left, right, log_left, log_right, fit_a, fit_b
        cdef double* u = tile.u
        cdef double* h = tile.h
        cdef int i
        for i in range(tile.padded):
            left, right = tile.y[i] * per_mean, (1 - tile.y[i]) * per_rest
            log_left, log_right = log(left), log(right)
            fit_a, fit_b = a * (log_left - (left - 1)), b * (log_right - (right - 1))
            tile.loglik[i] = level + fit_a + fit_b - log_left - log_right
            u[i] = fit_a + fit_b + slope_a + slope_b
            u[LD + i] = fit_a + slope_a + by_left * (left - 1) + by_right * (1 - right)
        for i in range(tile.padded):
            h[i], h[LD + i] = expected[0] - u[i], expected[1] - u[LD + i]
            h[2 * LD + i] = expected[2] - u[LD + i]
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


cdef class Moments(Family):
    """The means of z ... z**k, for z = (y - centre) / spread, by generalised least squares.

    `precision` does not move the estimates. If it is the inverse covariance of the powers under a
    model, then the inverse Hessian is that model's covariance, as it is for a likelihood.
    """

    cdef double centre, spread
    cdef double[4][4] precision
    cdef double[10] triangle

    def __cinit__(self, double centre, double spread, precision):
        cdef int a, b, k = len(precision)
        if not 1 <= k <= 4:
            raise ValueError("Moments takes one to four powers")
        self.centre, self.spread, self.ancillary, self.unit = centre, spread, k - 1, 1
        for a in range(k):
            for b in range(a + 1):
                self.precision[a][b] = self.precision[b][a] = precision[a, b]
                self.triangle[a * (a + 1) // 2 + b] = precision[a, b]

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int a, b, i, k = self.ancillary + 1
        cdef double centre = self.centre, per_spread = 1 / self.spread, value
        cdef double z[TILE]
        cdef double power[TILE]
        cdef double residuals[4][TILE]
        cdef double* u
        for i in range(tile.padded):
            z[i], power[i], tile.loglik[i] = (tile.y[i] - centre) * per_spread, 1, 0
        for a in range(k):
            value = tile.eta[a * LD]
            for i in range(tile.padded):
                power[i] *= z[i]
                residuals[a][i] = power[i] - value
        for a in range(k):
            u = tile.u + a * LD
            for b in range(k):
                value = self.precision[a][b]
                for i in range(tile.padded):
                    u[i] = (u[i] if b else 0) + value * residuals[b][i]
            for i in range(tile.padded):
                tile.loglik[i] -= 0.5 * u[i] * residuals[a][i]
        fill(tile, tile.h, self.triangle, k * (k + 1) // 2)
