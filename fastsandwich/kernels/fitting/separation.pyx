"""Rank: which parameters the rows identify. It finds collinear columns and separated rows.

Separation is certified, never guessed from large coefficients. A Newton step that will not shrink
suggests a direction. The rows that it fits ever better are set aside, and the direction is
projected on the null space of the others. It is accepted once no other row moves along it. The
direction then defines the dropped rows, so no pass needs to remember any.
"""

from libc.math cimport fabs, pow, sqrt
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base.buffers cimport allocate, doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.sweep cimport Sums


cdef void to_centred(Model model, double* vector) noexcept nogil:
    """Take a vector of parameters from the working basis to the centred one."""
    cdef Py_ssize_t a, j, k = model.k
    for a in range(model.family.predictors):
        for j in range(1, k):
            if model.mixed[j]:
                axpy(vector[a * k + j], model.mix + j * k, vector + a * k, j)


cdef void to_working(Model model, double* vector) noexcept nogil:
    """The inverse of `to_centred`."""
    cdef Py_ssize_t a, j, k = model.k
    for a in range(model.family.predictors):
        for j in range(k - 1, 0, -1):
            if model.mixed[j]:
                axpy(-vector[a * k + j], model.mix + j * k, vector + a * k, j)


cdef class Rank:
    def __init__(self, Model model not None, Factor factor not None):
        cdef Py_ssize_t k = model.k
        self.model, self.factor, self.memory = model, factor, []
        self.least = doubles(self.memory, model.size + k + k * k)
        self.rms = self.least + model.size
        self.saved_mix = self.rms + k
        self.saved_flags = <char*>allocate(self.memory, k)

    cdef void measure(self, const double* gram) noexcept nogil:
        """Set the columns' lengths from their cross-products in the centred basis."""
        cdef Py_ssize_t j, size = self.model.size
        cdef double mean, square, raw
        for j in range(1, self.model.k):
            mean, square = gram[j] / gram[0], fabs(gram[j * size + j] / gram[0])
            raw = square + self.model.centre[j] ** 2
            # 1e-7 of the centred length, or what rounding the raw values could have left.
            self.least[j] = 1e-14 * max(square - mean * mean, self.model.variance[j]) + 1e-27 * raw
            self.rms[j] = sqrt(max(square, self.model.variance[j]))
        self.rms[0] = 1

    cdef bint ill_conditioned(self, Py_ssize_t j) noexcept nogil:
        """Whether column j lost more than four digits in the last factorisation."""
        return self.model.free[j] and (
            self.factor.scales[j] > 1e4 * fabs(self.factor.pivots[j]) or not self.factor.inverses[j]
        )

    cdef void rebase(self) noexcept nogil:
        """Replace each such column by its residual, which later passes then sum directly."""
        cdef Py_ssize_t i, j, k = self.model.k
        cdef double* mix = self.model.mix
        for j in range(k - 1, 0, -1):
            if self.ill_conditioned(j):
                for i in range(j):
                    axpy(
                        self.factor.combinations[j * self.factor.ld + i], mix + i * k, mix + j * k,
                        i + 1,
                    )
                self.model.mixed[j] = True

    cdef void examine(self) noexcept nogil:
        """Start to settle the rank, after a measured and factored Hessian put it in doubt."""
        self.probing, self.passes = False, 1
        self.rebase()

    cdef void probe(self, const double* direction, double rows) noexcept nogil:
        """Start to test whether a Newton step over so many rows points along a separation."""
        cdef Py_ssize_t k = self.model.k, size = self.model.size
        cdef double* slot = self.model.directions + self.model.separations * (size + 1)
        memcpy(self.saved_mix, self.model.mix, 8 * k * k)
        memcpy(self.saved_flags, self.model.mixed, k)
        memcpy(slot, direction, 8 * size)
        slot[size] = 0.01  # a step moves the nearest separated rows by 0.03 (cloglog) to 1
        self.model.separations += 1
        self.model.unmix()
        self.probing, self.passes, self.projections, self.rows = True, 0, 0, rows

    cdef Finding advance(self, Sums* sums) noexcept nogil:
        """Take in a GRAM pass."""
        cdef Py_ssize_t j
        cdef bint certain = True
        if self.passes == 0:
            if sums.totals.rows == 0:
                return COMPLETE_SEPARATION
            if sums.totals.rows == self.rows:
                return self.abandon()
            self.violations = sums.totals.violations
            self.measure(sums.hessian)
            # A probe can fail because a column was only nearly dependent, so some look closer.
            for j in range(self.model.k):
                self.least[j] *= pow(1e-3, self.failures % 3)
        self.passes += 1
        self.factor.decompose(sums.hessian, self.model.k, self.model.free, self.least)
        for j in range(self.model.k):
            if self.model.free[j] and not self.factor.inverses[j]:
                certain &= (
                    self.factor.pivots[j] + 1e-13 * self.factor.scales[j]
                    <= self.least[j] * sums.hessian[0]
                )
        self.rebase()
        if not certain and self.passes < 5:
            return AGAIN
        if self.probing and (not self.factor.skipped or self.projections > 8):
            return self.abandon()
        if self.probing and (self.violations or not self.projections):
            self.project()
            return AGAIN
        self.drop()
        return REDUCED

    cdef void restore(self) noexcept nogil:
        memcpy(self.model.mix, self.saved_mix, 8 * <Py_ssize_t>self.model.k * self.model.k)
        memcpy(self.model.mixed, self.saved_flags, self.model.k)

    cdef Finding abandon(self) noexcept nogil:
        self.restore()
        self.failures += 1
        self.model.separations -= 1
        return NO_SEPARATION

    cdef void project(self) noexcept nogil:
        """Replace the direction by its part along the null vectors, which `mix` holds."""
        cdef Py_ssize_t j, k = self.model.k, size = self.model.size
        cdef double* direction = self.model.directions + (self.model.separations - 1) * (size + 1)
        cdef double length = 0
        memset(direction + k, 0, 8 * (size - k))
        to_working(self.model, direction)
        for j in range(k):
            if self.factor.inverses[j] or not self.model.free[j]:
                direction[j] = 0
        to_centred(self.model, direction)
        for j in range(k):
            length += fabs(direction[j]) * max(self.rms[j], 1e-3 * fabs(self.model.centre[j]))
        direction[size] = 1e-10 * max(length, 1.0)
        self.model.unmix()
        self.passes = 0
        self.projections += 1

    cdef void drop(self) noexcept nogil:
        """Fix the dependent columns' parameters at zero, leaving the predictors as they were."""
        cdef Py_ssize_t a, i, j, k = self.model.k
        cdef double* params
        cdef double* mix = self.model.mix
        # A dependent column that passed for independent at first has entered later residuals.
        for i in range(k - 1, 0, -1):
            if self.model.free[i] and not self.factor.inverses[i]:
                for j in range(i + 1, k):
                    if self.model.free[j] and mix[j * k + i]:
                        axpy(-mix[j * k + i], mix + i * k, mix + j * k, i + 1)
        for j in range(k):
            if self.model.free[j] and not self.factor.inverses[j]:
                self.model.mixed[j] = False
                for i in range(j):  # so that the null vector's support can be read off
                    if fabs(mix[j * k + i]) * self.rms[i] < 1e-9 * self.rms[j]:
                        mix[j * k + i] = 0
                for a in range(self.model.family.predictors):
                    params = self.model.params + a * k
                    axpy(-params[j], mix + j * k, params, j + 1)
                    self.model.free[a * k + j] = False
                    self.model.separated[a * k + j] = self.probing
