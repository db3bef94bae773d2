cdef class Factor:
    cdef Py_ssize_t ld
    cdef int size
    cdef int threads
    cdef double tolerance  # the share of its scale below which a pivot is lost in rounding
    cdef list memory
    cdef double* combinations  # row j: column j less its projection on the earlier ones
    cdef double* pivots  # that residual's squared length
    cdef double* scales  # the same if nothing had cancelled
    cdef double* inverses  # 1 / pivot; 0 for a column that was left out or skipped
    cdef double* diagonal
    cdef int skipped
    cdef bint indefinite
    cdef int status  # -1 once Ctrl-C has cut a decomposition short; see `parallel`

    cdef void decompose(
        self, const double* matrix, int size, const char* free, const double* least
    ) noexcept nogil
    cdef double solve(self, const double* right, double* out) noexcept nogil
    cdef void root(self, double* out) noexcept nogil
    cdef object invert(self, const char* free)
