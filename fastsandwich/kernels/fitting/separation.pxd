from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.sweep cimport Sums


cdef enum Finding:
    AGAIN  # another GRAM pass is needed
    REDUCED  # rank is settled; columns or rows may have been dropped
    NO_SEPARATION
    COMPLETE_SEPARATION


cdef class Rank:
    cdef Model model
    cdef Factor factor
    cdef list memory
    cdef double* least  # per unit weight, the squared length below which a column is dependent
    cdef double* rms  # of each centred column
    cdef double* saved_mix
    cdef char* saved_flags
    cdef bint probing
    cdef int passes, projections, failures
    cdef double rows, violations

    cdef void measure(self, const double* gram) noexcept nogil
    cdef bint ill_conditioned(self, Py_ssize_t j) noexcept nogil
    cdef void rebase(self) noexcept nogil
    cdef void examine(self) noexcept nogil
    cdef void probe(self, const double* direction, double rows) noexcept nogil
    cdef Finding advance(self, Sums* sums) noexcept nogil
    cdef Finding abandon(self) noexcept nogil
    cdef void restore(self) noexcept nogil
    cdef void project(self) noexcept nogil
    cdef void drop(self) noexcept nogil


cdef void to_centred(Model model, double* vector) noexcept nogil
cdef void to_working(Model model, double* vector) noexcept nogil
