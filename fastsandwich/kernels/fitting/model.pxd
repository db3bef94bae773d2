from libc.stdint cimport uint64_t

from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.data.rows cimport Rows
from fastsandwich.kernels.families.family cimport Family


cdef class Model:
    cdef public Rows rows
    cdef readonly Family family
    cdef readonly bint intercept
    cdef readonly int k  # columns, the ones included even without an intercept
    cdef readonly int m  # predictors, the ancillary ones included
    cdef readonly int size  # parameters: k per full predictor, then one per ancillary
    cdef public double typical
    cdef public int separations
    cdef list memory
    cdef double* params
    cdef double* centre
    cdef double* variance  # of each column before any effects were absorbed, else 0
    cdef double* mix
    cdef char* mixed
    cdef char* free
    cdef char* separated
    cdef double* directions

    cdef Tile* new_tile(self, list owner) except NULL
    cdef void reset(self) noexcept nogil
    cdef void unmix(self) noexcept nogil
    cdef void recentre(self, Tile* tile) noexcept nogil
    cdef int rank(self) noexcept nogil
    cdef void predict(
        self, Tile* tile, const double* params, const double* offset, double* out
    ) noexcept nogil
    cdef void load(self, Tile* tile, Py_ssize_t start) noexcept nogil
    cdef void evaluate(self, Tile* tile) noexcept nogil
    cdef int scores(self, Tile* tile, const double* multiplier) noexcept nogil
    cdef void leverage(self, Tile* tile, const double* root, double* out) noexcept nogil
    cdef uint64_t fingerprint(self, Tile* tile) noexcept nogil


cdef void multiply(const double* a, const double* b, int padded, double* out) noexcept nogil
