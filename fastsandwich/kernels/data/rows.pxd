from libc.stdint cimport int64_t

from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.base.tile cimport Tile


cdef struct Column:
    const char* data  # NULL if the caller gave none
    Py_ssize_t stride
    int kind  # NumPy's type number


cdef class Rows:
    cdef readonly Py_ssize_t n  # rows in this view
    cdef readonly Py_ssize_t length  # rows in the caller's arrays
    cdef public int64_t origin  # what tags and fingerprints add to a row's index, in a batch
    cdef readonly int k  # columns, the leading ones included
    cdef readonly object design
    cdef readonly dict vectors
    cdef list memory
    # Position i of the view is row order[first + i], or first + i without an order.
    cdef const int64_t* order
    cdef Py_ssize_t first
    cdef Column* x
    cdef Py_ssize_t row_bytes  # of a row-major matrix, else 0
    cdef Column y, w, f, trials, offset
    cdef const char* keep
    cdef readonly Effects effects

    cdef void read(self, Column* column, Tile* tile, double shift, double* out) noexcept nogil
    cdef void load_design(self, Tile* tile, const double* centre, Py_ssize_t start) noexcept nogil
    cdef void look_ahead(self, Tile* tile, Py_ssize_t start) noexcept nogil
    cdef void load(
        self, Tile* tile, Py_ssize_t start, const double* centre, double low, double high
    ) noexcept nogil


cdef void compact(Tile* tile, int columns) noexcept nogil
