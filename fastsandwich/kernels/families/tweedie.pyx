# build: per instruction set
"""Variances that are a power of the mean, with the log link."""

from libc.float cimport DBL_MIN

from fastsandwich.kernels.base.simd cimport exp
from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.families.glm cimport LogLink, sum_log_responses


cdef class Tweedie(LogLink):
    """The quasi-likelihood y mean**a / a - mean**b / b, for a = 1 - power and b = 2 - power."""

    cdef double power

    def __cinit__(self, double power):
        self.power, self.canonical, self.dispersed = power, False, True
        self.multimodal = not 1 <= power <= 2
        if power > 0:
            self.low = 0 if power < 2 else DBL_MIN

    def __reduce__(self):
        return Tweedie, (self.power,)

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double a = 1 - self.power, b = 2 - self.power, eta, y, first, second
        cdef double over_a = 1 / a if a else 0.0, over_b = 1 / b if b else 0.0
        for i in range(tile.padded):
            tile.multiplier[i] = exp(a * tile.eta[i])
        for i in range(tile.padded):
            eta, y = tile.eta[i], tile.y[i]
            first, second = y * tile.multiplier[i] if y else 0.0, exp(b * eta)
            tile.loglik[i] = (first * over_a if a else y * eta) - (second * over_b if b else eta)
            tile.u[i], tile.h[i], tile.expected[i] = first - second, b * second - a * first, second


cdef class InverseGaussian(LogLink):
    """Power 3. Its loglik is minus half the deviance, from which the dispersion follows."""

    def __cinit__(self):
        self.low, self.canonical, self.dispersed = DBL_MIN, False, True
        self.multimodal = True

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double rate, excess
        for i in range(tile.padded):
            rate = exp(-tile.eta[i])
            excess = tile.y[i] * rate - 1
            tile.loglik[i], tile.u[i] = -0.5 * excess * excess / tile.y[i], excess * rate
            tile.h[i], tile.expected[i] = (2 * excess + 1) * rate, rate

    cdef double constant(self, Tile* tile) noexcept nogil:
        return sum_log_responses(tile)
