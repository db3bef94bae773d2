from libc.stdint cimport int32_t

from fastsandwich.kernels.base.tile cimport Tile


cdef class Effects:
    cdef readonly object table
    cdef readonly list codes
    cdef readonly object starts
    cdef list memory
    cdef int factors
    cdef Py_ssize_t width
    cdef const int32_t** code
    cdef const Py_ssize_t* start
    cdef const double* values
    cdef const double* hat

    cdef void subtract(self, Tile* tile, int k) noexcept nogil
