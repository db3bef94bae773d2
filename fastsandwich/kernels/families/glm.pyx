# build: per instruction set
"""The Gaussian, Poisson and gamma families."""

from libc.float cimport DBL_MIN
from libc.stdint cimport int64_t

from fastsandwich.kernels.base.linalg cimport dot
from fastsandwich.kernels.base.simd cimport exp, log
from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.families.counts cimport log_factorials
from fastsandwich.kernels.families.family cimport Family


cdef inline double shrunk(double y, double typical) noexcept nogil:
    """A positive mean near y, in the units of y."""
    return 0.75 * max(y, 0.0) + 0.25 * typical


cdef class LogLink(Family):
    """Base of the families whose mean is exp(eta)."""

    def __cinit__(self, *args):
        self.floor, self.unit, self.has_initial = 0, 1, True

    cdef void initial(self, Tile* tile, double typical) noexcept nogil:
        cdef int i
        for i in range(tile.padded):
            tile.eta[i] = log(shrunk(tile.y[i], typical))


cdef double sum_log_weights(Tile* tile) noexcept nogil:
    cdef int64_t weighted = 0
    cdef int i
    for i in range(tile.count):
        weighted += tile.w[i] != 1
    if not weighted:
        return 0
    for i in range(tile.padded):
        tile.multiplier[i] = log(tile.w[i])
    return dot(tile.multiplier, tile.f, tile.count)


cdef double sum_log_responses(Tile* tile) noexcept nogil:
    cdef int i
    for i in range(tile.padded):
        tile.multiplier[i] = tile.w[i] * log(tile.y[i])
    return dot(tile.multiplier, tile.f, tile.padded)


cdef class Gaussian(Family):
    def __cinit__(self):
        self.linear = self.dispersed = True

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double residual
        for i in range(tile.padded):
            residual = tile.y[i] - tile.eta[i]
            tile.loglik[i], tile.u[i], tile.h[i] = -0.5 * residual * residual, residual, 1

    cdef double constant(self, Tile* tile) noexcept nogil:
        return sum_log_weights(tile)


cdef class GaussianLog(LogLink):
    def __cinit__(self):
        self.canonical, self.dispersed, self.multimodal = False, True, True

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double mean, residual
        for i in range(tile.padded):
            mean = exp(tile.eta[i])
            residual = tile.y[i] - mean
            tile.loglik[i], tile.u[i] = -0.5 * residual * residual, residual * mean
            tile.h[i], tile.expected[i] = mean * (mean - residual), mean * mean

    cdef double constant(self, Tile* tile) noexcept nogil:
        return sum_log_weights(tile)


cdef class Poisson(LogLink):
    def __cinit__(self):
        self.low = 0

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double mean
        for i in range(tile.padded):
            mean = exp(tile.eta[i])
            tile.loglik[i] = tile.y[i] * tile.eta[i] - mean
            tile.u[i], tile.h[i] = tile.y[i] - mean, mean

    cdef double constant(self, Tile* tile) noexcept nogil:
        cdef int i
        log_factorials(tile.y, tile.padded, tile.multiplier)
        for i in range(tile.padded):
            tile.multiplier[i] *= -tile.w[i]
        return dot(tile.multiplier, tile.f, tile.padded)


cdef class GammaLog(LogLink):
    def __cinit__(self):
        self.low, self.canonical, self.dispersed = DBL_MIN, False, True

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double ratio
        for i in range(tile.padded):
            ratio = tile.y[i] * exp(-tile.eta[i])
            tile.loglik[i], tile.u[i] = -ratio - tile.eta[i], ratio - 1
            tile.h[i], tile.expected[i] = ratio, 1

    cdef double constant(self, Tile* tile) noexcept nogil:
        return sum_log_responses(tile)


cdef class GammaInverse(Family):
    def __cinit__(self):
        self.low, self.dispersed, self.has_initial = DBL_MIN, True, True

    cdef void initial(self, Tile* tile, double typical) noexcept nogil:
        cdef int i
        for i in range(tile.padded):
            tile.eta[i] = 1 / shrunk(tile.y[i], typical)

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double mean
        for i in range(tile.padded):
            mean = 1 / tile.eta[i]
            tile.loglik[i] = log(tile.eta[i]) - tile.y[i] * tile.eta[i]
            tile.u[i], tile.h[i] = mean - tile.y[i], mean * mean

    cdef double constant(self, Tile* tile) noexcept nogil:
        return sum_log_responses(tile)


cdef class GammaIdentity(GammaInverse):
    def __cinit__(self):
        self.canonical, self.multimodal = False, True

    cdef void initial(self, Tile* tile, double typical) noexcept nogil:
        cdef int i
        for i in range(tile.padded):
            tile.eta[i] = shrunk(tile.y[i], typical)

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double rate, weight
        for i in range(tile.padded):
            rate = 1 / tile.eta[i]
            weight = rate * rate
            tile.loglik[i] = -tile.y[i] * rate - log(tile.eta[i])
            tile.u[i] = (tile.y[i] - tile.eta[i]) * weight
            tile.h[i], tile.expected[i] = (2 * tile.y[i] * rate - 1) * weight, weight
