from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.sweep cimport Sweep


cdef class Starts:
    cdef Model model
    cdef Sweep sweep
    cdef Factor factor
    cdef list memory
    cdef double* origin  # the caller's start
    cdef double* ridge  # each parameter's prior precision, on a sample
    cdef double carried  # mean information at the end of the smaller sample, or 0
    cdef double limit  # the magnitude of the log-likelihood beyond which a start is absurd
    cdef bint borrowed  # the start came from other rows: a sample, or an earlier fit
    cdef int tried, retreats

    cdef void begin(self, bint warm, bint sample) noexcept nogil
    cdef bint request(self, int extra) noexcept nogil
    cdef bint positive(self) noexcept nogil
    cdef bint next(self) noexcept nogil
    cdef bint guess(self) noexcept nogil
    cdef bint absurd(self) noexcept nogil
    cdef bint distrust(self) noexcept nogil
    cdef void resume(self, bint fewer_rows) noexcept nogil
    cdef bint enlarge(self, bint keep) noexcept nogil
    cdef void shrink(self) noexcept nogil
    cdef double penalty(self) noexcept nogil
    cdef double drag(self, const double* step) noexcept nogil
