"""Rivals: further starts, for a likelihood that may have several maxima.

Such a likelihood charges only so much for a row that it misses by far, so each set of outliers
that it gives up can make a maximum of its own. Where one row has great leverage at the first, the
iteration is restarted from exact fits to a few rows: the elemental starts of robust regression.
A maximum that fits a handful of rows and gives up the rest is spurious, however high it is.
"""

from libc.math cimport fabs, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.separation cimport to_centred
from fastsandwich.kernels.fitting.sweep cimport Sums, Sweep

cdef int FEWEST = 12  # starts, if all lead to the same maximum
cdef int MOST = 60
cdef double MOST_WORK = 2e7  # rows times columns times starts


cdef class Rivals:
    def __init__(self, Sweep sweep not None, Factor factor not None):
        cdef Py_ssize_t k = sweep.model.k
        self.model, self.sweep, self.factor, self.memory = sweep.model, sweep, factor, []
        self.best = doubles(self.memory, k * (k + 6))
        self.row = self.best + k
        self.root = self.row + k

    cdef bint begin(self) noexcept nogil:
        """Take in the first maximum, and return whether to look for others."""
        cdef double k = self.model.k, work = self.model.rows.n * (10 + k + k * k / 50)
        self.budget = <int>min(<double>MOST, MOST_WORK / work)
        if self.budget < FEWEST or self.model.separations or not self.has_influential_row():
            return False
        self.tried = self.state = self.several = 0
        self.value, self.allowance = self.sweep.sums.totals.loglik, max(self.given_up(), 0.1)
        self.noise = 1e-9 * self.sweep.sums.totals.magnitude
        memcpy(self.best, self.model.params, 8 * self.model.k)
        return True

    cdef bint has_influential_row(self) noexcept nogil:
        cdef Tile* tile = self.sweep.sums.tile
        cdef Py_ssize_t i, t, k = self.model.k
        memset(self.root, 0, 8 * k * k)
        for i in range(k):
            axpy(
                sqrt(self.factor.inverses[i]), self.factor.combinations + i * self.factor.ld,
                self.root + i * k, i + 1,
            )
        for t in range((self.model.rows.n + TILE - 1) // TILE):
            self.model.load(tile, t * TILE)
            self.model.evaluate(tile)
            for i in range(tile.padded):
                tile.expected[i] = max(tile.expected[i], fabs(tile.h[i]))
            self.model.leverage(tile, self.root, tile.multiplier)
            for i in range(tile.count):
                if tile.multiplier[i] > 0.5:
                    return True
        return False

    cdef double given_up(self) noexcept nogil:
        """The share of rows whose mean misses a positive y by a factor of a thousand."""
        cdef Tile* tile = self.sweep.sums.tile
        cdef Py_ssize_t i, t
        cdef double miss, count = 0
        for t in range((self.model.rows.n + TILE - 1) // TILE):
            self.model.load(tile, t * TILE)
            for i in range(tile.count):
                miss = fabs(tile.eta[i] - log(tile.y[i])) / self.model.family.unit
                if tile.y[i] > 0 and miss > 7:
                    count += tile.f[i]
        return count / self.sweep.sums.totals.count

    cdef bint next(self) noexcept nogil:
        """Set the parameters to the next start, or at the end to the best maximum."""
        cdef Sums* sums = self.sweep.sums
        cdef Py_ssize_t _, k = self.model.k
        memcpy(self.model.params, self.best, 8 * k)
        if self.tried == (self.budget if self.several else FEWEST):
            return False
        self.tried += 1
        self.model.reset()
        memset(sums.score, 0, 8 * k)
        memset(sums.hessian, 0, 8 * k * k)
        for _ in range(k + self.tried % 4):
            self.add_random_row()
        # Coefficients that these rows say nothing of stay as they are.
        self.factor.decompose(sums.hessian, k, self.model.free, NULL)
        self.factor.solve(sums.score, self.row)
        to_centred(self.model, self.row)
        axpy(1, self.row, self.model.params, k)
        return True

    cdef void add_random_row(self) noexcept nogil:
        """Add a row to the regression of the link of y, less its predictor."""
        cdef Sums* sums = self.sweep.sums
        cdef Tile* tile = sums.tile
        cdef Py_ssize_t j, k = self.model.k
        self.state = self.state * 6364136223846793005ULL + 1442695040888963407ULL
        cdef Py_ssize_t position = (self.state >> 33) % <uint64_t>self.model.rows.n
        self.model.load(tile, position // TILE * TILE)
        cdef Py_ssize_t i = position % TILE % max(tile.count, 1)
        if not (tile.count and tile.y[i] > 0):
            return
        cdef double eta = tile.eta[i]
        self.model.family.initial(tile, tile.y[i])
        for j in range(k):
            self.row[j] = tile.x[j * LD + i]
        axpy(tile.eta[i] - eta, self.row, sums.score, k)
        for j in range(k):
            axpy(self.row[j], self.row, sums.hessian + j * k, k)

    cdef void compare(self) noexcept nogil:
        """Take in the maximum that the last start led to."""
        cdef double value = self.sweep.sums.totals.loglik
        if self.model.separations:
            return
        self.several |= fabs(value - self.value) > self.noise
        if value > self.value + self.noise and self.given_up() <= self.allowance:
            self.value = value
            memcpy(self.best, self.model.params, 8 * self.model.k)
