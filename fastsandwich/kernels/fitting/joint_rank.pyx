"""JointRank: separation with several linear predictors, where a direction rules out classes.

A row then stays for the classes that it has left, so what is lost is a set of parameters, not of
columns. A GRAM pass gives the information at even odds among those classes, over all parameters,
and its null space is what no row can see. The certificate is that of `Rank`.
"""

from libc.math cimport fabs
from libc.string cimport memcpy

from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.fitting.separation cimport (
    AGAIN,
    COMPLETE_SEPARATION,
    NO_SEPARATION,
    REDUCED,
    Finding,
    Rank,
    to_centred,
    to_working,
)
from fastsandwich.kernels.fitting.sweep cimport Sums


cdef class JointRank(Rank):
    cdef void probe(self, const double* direction, double rows) noexcept nogil:
        cdef Py_ssize_t size = self.model.size
        cdef double* slot = self.model.directions + self.model.separations * (size + 1)
        memcpy(slot, direction, 8 * size)
        slot[size] = 0.01
        self.model.separations += 1
        self.probing, self.projections = True, 0

    cdef Finding advance(self, Sums* sums) noexcept nogil:
        cdef Py_ssize_t j
        if not self.probing:
            return Rank.advance(self, sums)
        if sums.totals.rows == 0:
            return COMPLETE_SEPARATION
        self.factor.decompose(sums.hessian, self.model.size, self.model.free, NULL)
        if not self.factor.skipped or self.projections > 8:
            self.model.separations -= 1
            return NO_SEPARATION
        if sums.totals.violations or not self.projections:
            self.project_jointly()
            return AGAIN
        for j in range(self.model.size):
            if self.model.free[j] and not self.factor.inverses[j]:
                self.model.free[j], self.model.separated[j] = False, True
        return REDUCED

    cdef void project_jointly(self) noexcept nogil:
        """Replace the direction by the null vector that agrees with it where pivots vanished."""
        cdef Py_ssize_t j, k = self.model.k, size = self.model.size
        cdef double* direction = self.model.directions + (self.model.separations - 1) * (size + 1)
        cdef double length = 0
        to_working(self.model, direction)
        for j in range(size):
            if self.model.free[j] and not self.factor.inverses[j]:
                axpy(direction[j], self.factor.combinations + j * self.factor.ld, direction, j)
            else:
                direction[j] = 0
        to_centred(self.model, direction)
        for j in range(size):
            length += fabs(direction[j]) * self.rms[j % k]
        direction[size] = 1e-9 * max(length, 1.0)
        self.projections += 1
