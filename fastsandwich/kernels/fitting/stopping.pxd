from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.step cimport Step
from fastsandwich.kernels.fitting.sweep cimport Sweep


cdef enum Next:  # what the next pass should be
    ORDINARY
    NO_HESSIAN
    LAST


cdef class Stopping:
    cdef Model model
    cdef Sweep sweep
    cdef Step step
    cdef double size, previous  # of this step and the last, in units of the residuals or of logs
    cdef int age, previous_age  # steps since their Hessians were summed
    cdef double hessian_cost  # of a pass with a Hessian, in passes without

    cdef void measure(self, bint first) noexcept nogil
    cdef bint converged(self, const double* rms, bint errors) noexcept nogil
    cdef Next forecast(self) noexcept nogil
    cdef bint representable(self) noexcept nogil
