from libc.stdint cimport uint64_t

from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.sweep cimport Sweep


cdef class Rivals:
    cdef Model model
    cdef Sweep sweep
    cdef Factor factor
    cdef list memory
    cdef double* best  # the parameters of the highest maximum so far
    cdef double* row
    cdef double* root
    cdef double value, noise  # its log-likelihood, and the rounding in that
    cdef double allowance  # the most rows that a rival may give up, as a share
    cdef int tried, budget
    cdef bint several  # more than one maximum has been seen
    cdef uint64_t state

    cdef bint begin(self) noexcept nogil
    cdef bint has_influential_row(self) noexcept nogil
    cdef double given_up(self) noexcept nogil
    cdef bint next(self) noexcept nogil
    cdef void add_random_row(self) noexcept nogil
    cdef void compare(self) noexcept nogil
