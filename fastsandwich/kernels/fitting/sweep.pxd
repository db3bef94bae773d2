from libc.stdint cimport int32_t, uint64_t

from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.terms cimport Totals


cpdef enum Want:  # what a pass computes: a sum of these flags
    SCORE = 1  # the log-likelihood and the score
    HESSIAN = 2  # minus the Hessian
    EXPECTED = 4  # ... or its expectation
    GRAM = 8  # in its place, the first predictor's cross-products under the prior weights
    INITIAL = 16  # in place of the score, the right side of a regression of starting values
    FLAT = 32  # ... that are the same for every row
    SPREAD = 64  # each column's largest magnitude
    FINAL = 128  # Pearson's statistic, the likelihood's constant and the meat that was ordered
    FINGERPRINT = 256
    TAG = 512  # each row's Hessian times a number in [0, 1) that tells its unit from the others
    TAG_SQUARED = 1024

cdef struct Sums:
    Totals* totals
    double* score
    double* hessian
    double* outer
    double* spread  # k columns, then the leverage
    uint64_t fingerprint
    Tile* tile
    double** tables
    bint cleared
    char padding[60]  # the next worker's start on another pair of cache lines


cdef class Sweep:
    cdef readonly Model model
    cdef readonly int threads
    cdef public int want
    cdef public Py_ssize_t stride  # visit one tile in this many
    cdef Sums* sums  # one per worker; the first holds the result
    cdef list memory
    cdef Py_ssize_t additive
    cdef int workers
    cdef Py_ssize_t tiles  # that this pass visits
    cdef int block  # tiles between looks for Ctrl-C
    # The meat that was ordered.
    cdef bint outer
    cdef const double* root
    cdef double[4] discount
    cdef int ways
    cdef const int32_t** codes
    cdef Py_ssize_t* groups
    cdef list ordered

    cdef int run(self) noexcept nogil
    cdef void clear(self, int worker) noexcept nogil
    cdef void add_tile(self, Sums* sums, Py_ssize_t start) noexcept nogil
    cdef void add_derivatives(self, Sums* sums) noexcept nogil
    cdef void add_meat(self, Sums* sums) noexcept nogil
    cdef void merge(self, int part, int parts) noexcept nogil
    cdef void finish(self) noexcept nogil
