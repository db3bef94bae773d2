# build: per instruction set
"""The negative binomial, with variance mean + alpha mean**2 and theta = 1/alpha.

Its ancillary parameter t gives alpha = sinh(START + SCALE t)**2. That is a log scale for large
alpha, and it turns the boundary alpha = 0 into an ordinary maximum, where the Hessian is block
diagonal and the fit is Poisson's. So the solver needs no constraint. Every term is written to keep
its accuracy as alpha vanishes.
"""

from libc.math cimport NAN, cosh, fabs, sinh
from libc.stdint cimport int64_t

from fastsandwich.kernels.base.linalg cimport dot
from fastsandwich.kernels.base.simd cimport clip, exp, log, log1p, nearest
from fastsandwich.kernels.base.special cimport (
    _digamma_tail,
    _lgamma_tail,
    _trigamma_tail,
    stirling_remainders,
)
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.families.glm cimport LogLink

cdef double start = 0.7, scale = 0.25  # a unit of t then matters as much as a unit of eta
START, SCALE = start, scale
cdef double FAR = 400  # beyond this eta the log-likelihood is linear, and means may overflow


cdef struct Terms:  # the parts free of the mean, in:
    double value[TILE]  # the log-likelihood
    double slope[TILE]  # its derivative in alpha
    double bend[TILE]  # theta**3 times its second derivative in theta


cdef void gamma_terms(const double* y, int count, double alpha, Terms* out) noexcept nogil:
    """What lgamma(theta + y) - lgamma(theta) leaves once its leading terms join the mean's."""
    cdef double theta = 1 / alpha, square = theta * theta, cube = square * theta, shrink, r
    cdef double low[3]
    cdef double high[3]
    cdef int i
    if theta < 10:
        stirling_remainders(theta, low)
        for i in range(count):
            stirling_remainders(theta + y[i], high)
            out.value[i] = high[0] - low[0] - 0.5 * log1p(alpha * y[i])
            out.slope[i], out.bend[i] = square * (low[1] - high[1]), cube * (high[2] - low[2])
        return
    for i in range(count):
        shrink = 1 / (1 + alpha * y[i])
        r = alpha * shrink
        out.value[i] = _lgamma_tail(r) - _lgamma_tail(alpha) - 0.5 * log1p(alpha * y[i])
        out.slope[i] = square * (_digamma_tail(r) - _digamma_tail(alpha)) - 0.5 * y[i] * shrink
        out.bend[i] = (
            cube * (_trigamma_tail(r) - _trigamma_tail(alpha)) - 0.5 * y[i] * shrink * (1 + shrink)
        )


cdef void count_terms(Tile* tile, double alpha, Terms* out) noexcept nogil:
    """The terms of each row. Small counts repeat, so each of those is worked out once."""
    cdef double counts[TILE]
    cdef Terms table
    cdef int64_t fractional = 0
    cdef int i, y, top = 0
    for i in range(tile.padded):
        y = <int>(tile.y[i] if fabs(tile.y[i]) < TILE else TILE)
        top = max(top, y)
        fractional += (tile.y[i] != y) | (y < 0)
    top = top // 8 * 8 + 8
    if fractional or 4 * top > 3 * tile.padded:
        gamma_terms(tile.y, tile.padded, alpha, out)
        return
    for i in range(top):
        counts[i] = i
    gamma_terms(counts, top, alpha, &table)
    for i in range(tile.padded):
        y = <int>tile.y[i]
        out.value[i], out.slope[i], out.bend[i] = table.value[y], table.slope[y], table.bend[y]


cdef inline double log_remainder(double d) noexcept nogil:
    """(d - log1p(d))/d**2 for |d| < 0.05."""
    cdef double d2 = d * d, d4 = d2 * d2
    cdef double a = (1.0 / 2 - d * (1.0 / 3)) + d2 * (1.0 / 4 - d * (1.0 / 5))
    cdef double b = (1.0 / 6 - d * (1.0 / 7)) + d2 * (1.0 / 8 - d * (1.0 / 9))
    cdef double c = (1.0 / 10 - d * (1.0 / 11)) + d2 * (1.0 / 12 - d * (1.0 / 13))
    return a + d4 * (b + d4 * c)


cdef inline double log_ratio(double ratio, double d) noexcept nogil:
    """log(ratio), given d = ratio - 1 without cancellation."""
    cdef double direct = log(ratio)
    return d - d * d * log_remainder(d) if fabs(d) < 0.05 else direct


cdef class NegativeBinomial(LogLink):
    def __cinit__(self):
        self.low, self.canonical, self.ancillary = 0, False, 1

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef double angle = start + scale * tile.eta[LD], root = sinh(angle), top = cosh(angle)
        cdef double alpha = max(root * root, 1e-60), theta = 1 / alpha
        cdef double rate = 2 * scale * root * top  # of alpha in t
        cdef double y, mean, shrink, e, d, inverse, gap, slope, bend, weight, beyond
        cdef double ratio[TILE]
        cdef double residual[TILE]
        cdef double information[TILE]
        cdef Terms terms
        cdef int i
        count_terms(tile, alpha, &terms)
        for i in range(tile.padded):
            mean = exp(clip(tile.eta[i], -FAR, FAR))
            shrink = 1 / (1 + alpha * mean)
            ratio[i], residual[i] = (1 + alpha * tile.y[i]) * shrink, (tile.y[i] - mean) * shrink
            tile.multiplier[i], information[i] = mean, mean * shrink
        for i in range(tile.padded):
            y = tile.y[i]
            inverse = 1 / y
            gap = y * log_ratio(ratio[i] * tile.multiplier[i] * inverse, -residual[i] * inverse)
            terms.value[i] += gap if y > 0 else 0.0
        for i in range(tile.padded):
            e = residual[i]
            d = alpha * e
            gap = theta * log_ratio(ratio[i], d)
            beyond = tile.eta[i] - clip(tile.eta[i], -FAR, FAR)
            gap += e * beyond if beyond > 0 else 0.0
            tile.loglik[i] = terms.value[i] + gap + tile.y[i] * min(beyond, 0.0)
            terms.slope[i] += e * e * log_remainder(d) if fabs(d) < 0.05 else theta * (e - gap)
            terms.bend[i] += e * e / (1 + alpha * tile.y[i])
        for i in range(tile.padded):
            e, weight, slope, bend = residual[i], information[i], terms.slope[i], terms.bend[i]
            tile.u[i], tile.u[LD + i] = e, rate * slope
            tile.h[i], tile.h[LD + i] = weight * ratio[i], rate * e * weight
            tile.h[2 * LD + i] = scale * scale * (2 * slope - 4 * top * top * (bend - slope))
            # The true expectation in t is an infinite sum. Only the solver's steps use this one.
            tile.expected[i], tile.expected[LD + i] = weight, 0
            tile.expected[2 * LD + i] = fabs(tile.h[2 * LD + i])

    cdef double constant(self, Tile* tile) noexcept nogil:
        """y log y - y - log y!, which is NaN for a fraction."""
        cdef double remainders[3]
        cdef double y, value
        cdef int i
        for i in range(tile.padded):
            y = tile.y[i]
            stirling_remainders(y, remainders)
            value = -0.5 * log(y) - 0.9189385332046728 - remainders[0] if y > 0 else 0.0
            tile.multiplier[i] = tile.w[i] * value if fabs(y - nearest(y)) <= 1e-13 * y else NAN
        return dot(tile.multiplier, tile.f, tile.padded)
