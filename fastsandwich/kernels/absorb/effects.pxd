from libc.stdint cimport int32_t

from fastsandwich.kernels.base.tile cimport Tile


cdef class Effects:
    cdef readonly object table
    cdef readonly list codes
    cdef readonly object starts
    cdef public bint blank  # the table is all zeros, so there is nothing to subtract
    cdef list memory
    cdef int factors
    cdef Py_ssize_t length, width
    cdef const int32_t** code
    cdef const Py_ssize_t* start
    cdef double* values
    cdef const double* hat

    cdef void locate(self, Tile* tile, int factor, double* table, double** out) noexcept nogil
    cdef void queue_next(self, Tile* tile, const double* table) noexcept nogil
    cdef void subtract(self, Tile* tile, int k) noexcept nogil
