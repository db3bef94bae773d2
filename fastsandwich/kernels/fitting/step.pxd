from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.sweep cimport Sweep


cdef class Step:
    cdef Model model
    cdef Sweep sweep
    cdef Factor factor
    cdef list memory
    cdef double* vector  # in the centred basis
    cdef double* scratch
    cdef double* observed  # an indefinite Hessian, while its expectation is summed
    cdef double reach  # the most that one parameter's change moves a linear predictor
    cdef double decrement  # the log-likelihood's slope along the step

    cdef bint needs_expected(self) noexcept nogil
    cdef void blend(self) noexcept nogil
    cdef void propose(self) noexcept nogil
    cdef double trusted(self) noexcept nogil
    cdef double slope(self) noexcept nogil
    cdef double extent(self) noexcept nogil
