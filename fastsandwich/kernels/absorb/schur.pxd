from libc.stdint cimport int32_t

from fastsandwich.kernels.base cimport parallel


cdef struct Job:
    Py_ssize_t width, stride  # of a table's row, and between the workers' tables
    int others
    const int32_t* start  # each group's first slot
    const Py_ssize_t* blocks  # each block's first group
    const int32_t* level  # `others` to a slot
    Py_ssize_t entries  # in `level`, if the tables are large enough to prefetch from; else 0
    double* weight  # by slot; NULL for ones
    double* inverse  # 1 / each group's weight
    const double* v
    double* right
    double* out


cdef class Schur:
    cdef Job job
    cdef Job matrix  # S itself, with a row in place of each group, if it has been assembled
    cdef list memory
    cdef tuple rows, assembled  # the arrays behind the two jobs
    cdef Py_ssize_t patience  # products that take as long as assembling S; 0 for never
    cdef Py_ssize_t groups, levels  # of the first factor, and of the others together
    cdef Py_ssize_t count, matrix_count  # of blocks; the second is 0 without a matrix
    cdef int workers
    cdef const int32_t* slot

    cdef int assemble(self) except -1
    cdef int weigh(self) noexcept nogil
    cdef int times(self, const double* v, double* right) noexcept nogil
    cdef void collect(self, Py_ssize_t first, Py_ssize_t last, double* out) noexcept nogil
    cdef void back_substitute(self, Py_ssize_t g, const double* v, double* row) noexcept nogil
