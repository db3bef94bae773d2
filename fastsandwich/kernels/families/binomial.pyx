# build: per instruction set
"""The binomial family, for a proportion y. Each link keeps its accuracy far into both tails."""

from libc.math cimport NAN, fabs
from libc.stdint cimport int64_t

from fastsandwich.kernels.base.linalg cimport dot
from fastsandwich.kernels.base.simd cimport exp, exp_remainder, log, log1p_unit, nearest
from fastsandwich.kernels.base.tile cimport TILE, Tile
from fastsandwich.kernels.families.counts cimport log_factorials
from fastsandwich.kernels.families.family cimport Family


cdef class Binomial(Family):
    cdef double at_zero, at_one  # the link of 1/4 and of 3/4

    def __cinit__(self):
        self.low = self.floor = 0
        self.high = self.ceiling = 1
        self.unit, self.has_initial = 1, True

    cdef void initial(self, Tile* tile, double typical) noexcept nogil:
        cdef int i
        for i in range(tile.padded):
            tile.eta[i] = self.at_zero + tile.y[i] * (self.at_one - self.at_zero)

    cdef double constant(self, Tile* tile) noexcept nogil:
        cdef int64_t grouped = 0, fractional = 0
        cdef int i
        cdef double[TILE] successes, failures
        for i in range(tile.padded):
            grouped += tile.trials[i] != 1
            fractional += (tile.y[i] != 0) & (tile.y[i] != 1)
        if not grouped:
            return NAN if fractional else 0
        for i in range(tile.padded):
            successes[i] = tile.y[i] * tile.trials[i]
            failures[i] = tile.trials[i] - nearest(successes[i])
        log_factorials(tile.trials, tile.padded, tile.multiplier)
        log_factorials(successes, tile.padded, successes)
        log_factorials(failures, tile.padded, failures)
        for i in range(tile.padded):
            tile.multiplier[i] -= successes[i] + failures[i]
            tile.multiplier[i] *= tile.w[i] / tile.trials[i]
        return dot(tile.multiplier, tile.f, tile.padded)


cdef class Logit(Binomial):
    def __cinit__(self):
        self.at_zero, self.at_one = -1.0986, 1.0986

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double eta, odds, likely, miss
        for i in range(tile.padded):  # apart, like the probit's
            tile.h[i] = exp(-fabs(tile.eta[i]))
        for i in range(tile.padded):
            eta, odds = tile.eta[i], tile.h[i]
            likely = 1 / (1 + odds)
            miss = 1 - tile.y[i] if eta >= 0 else tile.y[i]  # share of the less likely outcome
            tile.loglik[i] = -log1p_unit(odds) - miss * fabs(eta)
            tile.u[i] = ((1 - miss) * odds - miss) * (likely if eta >= 0 else -likely)
            tile.h[i] = odds * likely * likely


cdef inline double hazard_excess(double t) noexcept nogil:
    """phi(t)/Phi(-t) - t for t >= 0, to rounding.

    Times t + 4 it is smooth in s = (t - 4)/(t + 4); this interpolates it at 28 Chebyshev points.
    """
    cdef double r = 1 / (t + 4), s = (t - 4) * r, s2 = s * s, s4 = s2 * s2, p
    p = (2.5575598560518874e-07 - s * 1.4360935380845031e-07) + s2 * (
        -2.0720960346813525e-08 + s * 1.6032788795386732e-08
    )
    p = p * s4 + (8.114491573713766e-06 - s * 1.1708386948108753e-06) + s2 * (
        -1.6907513438144842e-06 + s * 5.856091601311411e-07
    )
    p = p * s4 + (0.00010488780723204895 + s * 2.5559015582861455e-05) + s2 * (
        -3.170894333965478e-05 - s * 1.4060247434863265e-06
    )
    p = p * s4 + (0.0005948560376954562 + s * 0.0006654877420034621) + s2 * (
        -0.0002892919343453747 - s * 0.0001503099414745899
    )
    p = p * s4 + (-0.004488589888986743 + s * 0.00796141079607631) + s2 * (
        -0.00037358598026898405 - s * 0.0024857901680142395
    )
    p = p * s4 + (-0.13822449147914684 + s * 0.0337036676512472) + s2 * (
        0.0316565274896319 - s * 0.020800454273858873
    )
    p = p * s4 + (1.8048571559157687 - s * 1.1822045015192797) + s2 * (
        0.40195670380623516 + s * 0.06751792792283014
    )
    return p * r


cdef class Probit(Binomial):
    def __cinit__(self):
        self.at_zero, self.at_one, self.canonical = -0.6745, 0.6745, False

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double t, miss, far, near, odds, density
        # Three short loops: in one, the long dependency chains would leave the CPU idle.
        for i in range(tile.padded):
            tile.multiplier[i] = hazard_excess(fabs(tile.eta[i]))
        for i in range(tile.padded):
            tile.loglik[i] = 0.3989422804014327 * exp(-0.5 * tile.eta[i] * tile.eta[i])
        for i in range(tile.padded):
            t, density = fabs(tile.eta[i]), tile.loglik[i]
            miss = 1 - tile.y[i] if tile.eta[i] >= 0 else tile.y[i]
            far = t + tile.multiplier[i]  # the density over the smaller tail
            odds = density / (far - density)
            near = odds * far  # and over the larger
            tile.loglik[i] = (miss - 1) * log1p_unit(odds) - miss * (
                0.5 * t * t + log(2.5066282746310002 * far)
            )
            tile.u[i] = ((1 - miss) * near - miss * far) * (1.0 if tile.eta[i] >= 0 else -1.0)
            tile.h[i] = (1 - miss) * near * (near + t) + miss * far * tile.multiplier[i]
            tile.expected[i] = near * far


cdef class Cloglog(Binomial):
    def __cinit__(self):
        self.at_zero, self.at_one, self.canonical = -1.2459, 0.3266, False

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int i
        cdef double t, y, survival, remainder, mean, inverse, slope, log_mean
        for i in range(tile.padded):
            tile.multiplier[i] = exp(min(tile.eta[i], 700.0))
        for i in range(tile.padded):
            tile.loglik[i] = exp(-tile.multiplier[i])
        for i in range(tile.padded):
            t, y, survival = tile.multiplier[i], tile.y[i], tile.loglik[i]
            remainder = t * exp_remainder(-t)
            mean = 1 - remainder if t < 0.34 else 1 - survival  # divided by t where t is small
            inverse = 1 / mean
            slope = survival * inverse * (1.0 if t < 0.34 else t)  # of log(mean) in eta
            log_mean = log(mean) + (tile.eta[i] if t < 0.34 else ((1 - mean) - survival) * inverse)
            tile.loglik[i] = y * log_mean - (1 - y) * t
            tile.u[i] = y * slope - (1 - y) * t
            tile.h[i] = y * slope * inverse * (remainder if t < 0.34 else t - mean) + (1 - y) * t
            tile.expected[i] = t * slope
