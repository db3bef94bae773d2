from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.step cimport Step


cdef class Search:
    cdef Model model
    cdef Step step
    cdef list memory
    cdef double* base  # the last accepted parameters
    cdef double value  # the objective there
    cdef double fraction  # of the step being tried
    cdef double best, best_value  # the best fraction so far
    cdef double beyond  # the least fraction that proved too long
    cdef int rejections, refinements

    cdef void begin(self, double value) noexcept nogil
    cdef void move(self) noexcept nogil
    cdef void shorten(self, double value) noexcept nogil
    cdef bint lengthen(self, double value, double slope) noexcept nogil
    cdef void bisect(self) noexcept nogil
