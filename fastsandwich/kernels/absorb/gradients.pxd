from fastsandwich.kernels.absorb.schur cimport Schur
from fastsandwich.kernels.base cimport parallel


cdef class ConjugateGradients:
    cdef Schur schur
    cdef list memory
    cdef Py_ssize_t width, k
    cdef int workers
    cdef double* right
    cdef const double* table
    # A row for each level beyond the first factor's.
    cdef double* x
    cdef double* residual
    cdef double* direction
    cdef double* product
    cdef double* inverse  # of S's diagonal; one number a level
    # A number for each column.
    cdef double* multiple  # what the next task takes of the direction
    cdef double* size  # of the residual, squared; 0 once the column has stopped
    cdef double* first
    cdef double* least
    cdef double* goal
    cdef double* sums  # what the last task summed; each worker has its own

    cdef int each(self, parallel.Task task) except -1
    cdef int times(self, double* right) except -1
    cdef int begin(self) except -1
    cdef bint iterate(self, double forcing) except -1
    cdef bint solve(
        self, double* right, const double* table, const double* scale, double forcing
    ) except -1
