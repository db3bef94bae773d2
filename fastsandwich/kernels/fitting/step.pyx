"""Step: the direction from a factored Hessian. It leads uphill even where that is indefinite."""

from libc.math cimport copysign, fabs, isnan
from libc.string cimport memcpy

from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy, dot
from fastsandwich.kernels.fitting.separation cimport to_centred, to_working
from fastsandwich.kernels.fitting.sweep cimport Sweep


cdef class Step:
    def __init__(self, Sweep sweep not None, Factor factor not None):
        cdef Py_ssize_t size = sweep.model.size
        self.model, self.sweep, self.factor, self.memory = sweep.model, sweep, factor, []
        self.vector = doubles(self.memory, size * (2 if self.model.family.canonical else 2 + size))
        self.scratch = self.vector + size
        self.observed = self.scratch + size

    cdef bint needs_expected(self) noexcept nogil:
        """Whether a pivot is negative; the Hessian is then kept for `blend`.

        That of a regression's last ancillary parameter is merely flipped.
        """
        cdef Py_ssize_t j, size = self.model.size, count = size
        if self.model.family.canonical or not self.factor.indefinite:
            return False
        if self.model.family.predictors and self.model.family.ancillary:
            count -= 1
        for j in range(count):
            if self.factor.inverses[j] < 0:
                memcpy(self.observed, self.sweep.sums.hessian, 8 * size * size)
                return True
        return False

    cdef void blend(self) noexcept nogil:
        """Factor the observed information plus twice as much of the expected as makes it positive
        definite. Fisher scoring alone would not see the walls of a curved valley."""
        cdef double* expected = self.sweep.sums.hessian
        cdef Py_ssize_t size = self.model.size
        cdef double share = 0.125
        axpy(share, expected, self.observed, size * size)
        while share < 10:
            self.factor.decompose(self.observed, size, self.model.free, NULL)
            axpy(share, expected, self.observed, size * size)
            share *= 2
            if not (self.factor.indefinite or self.factor.skipped):
                self.factor.decompose(self.observed, size, self.model.free, NULL)
                return
        self.factor.decompose(expected, size, self.model.free, NULL)

    cdef void propose(self) noexcept nogil:
        cdef Py_ssize_t j, k = self.model.k, last = self.model.size - 1
        cdef Py_ssize_t slopes = k * self.model.family.predictors
        cdef double* score = self.sweep.sums.score
        self.decrement = self.factor.solve(score, self.vector)
        # A dispersion at the edge of its range is a saddle, which Newton leaves only by doubling.
        cdef double more = 0.5 - fabs(self.vector[last])
        if 0 < slopes <= last and self.factor.inverses[last] < 0 < more:
            more = copysign(more, self.vector[last])
            axpy(more, self.factor.combinations + last * self.factor.ld, self.vector, last + 1)
            self.decrement = dot(self.vector, score, last + 1)
        self.reach = 0
        for j in range(last + 1):
            self.reach = max(
                self.reach,
                fabs(self.vector[j]) * (self.sweep.sums.spread[j % k] if j < slopes else 1.0),
            )
        to_centred(self.model, self.vector)

    cdef double trusted(self) noexcept nogil:
        """The fraction to try first. On a log scale the quadratic model says nothing of what lies
        many units away, and from a tail its peak is astronomically far."""
        cdef Py_ssize_t j
        if isnan(self.model.family.floor) or self.reach < 2:
            return 1
        cdef double excess = max(1.0, self.reach / (30 * self.extent()))
        excess = max(excess, fabs(self.vector[0]) / (2 + fabs(self.model.params[0])))
        for j in range(self.model.family.predictors * self.model.k, self.model.size):
            excess = max(excess, fabs(self.vector[j]) / 3)
        return 1 / excess

    cdef double slope(self) noexcept nogil:
        """Of the log-likelihood along the step, where the last pass evaluated it."""
        memcpy(self.scratch, self.vector, 8 * self.model.size)
        to_working(self.model, self.scratch)
        return dot(self.scratch, self.sweep.sums.score, self.model.size)

    cdef double extent(self) noexcept nogil:
        """A bound on the linear predictors."""
        cdef Py_ssize_t j, k = self.model.k
        cdef double bound = 1
        for j in range(k * max(self.model.family.predictors, 1)):
            bound += fabs(self.model.params[j]) * self.sweep.sums.spread[j % k]
        return bound
