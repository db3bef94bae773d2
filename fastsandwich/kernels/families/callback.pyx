"""Callback: a family whose likelihood is a user's compiled function of one observation."""

from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport NAN
from libc.stdlib cimport calloc, free

from fastsandwich cimport Loglik
from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.tile cimport LD, Tile
from fastsandwich.kernels.families.family cimport Family


cdef class Callback(Family):
    """The engine's predictors, times `scale`, are the function's; so theirs are all of order 1."""

    cdef Loglik function
    cdef void* user_data
    cdef const double* rows
    cdef Py_ssize_t width
    cdef const double* scale
    cdef tuple memory

    def __init__(self, callback, data, scale, int predictors):
        capsule = tuple.__getitem__(callback, 0)  # the layout that SciPy's ccallback.h relies on
        self.function = <Loglik>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.user_data = PyCapsule_GetContext(capsule)
        self.rows, self.width = <const double*>address(data), data.shape[1]
        self.scale, self.memory = <const double*>address(scale), (callback, data, scale)
        self.predictors, self.ancillary, self.unit = predictors, len(scale) - predictors, 1

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef Py_ssize_t i, a, b, pair, m = self.predictors + self.ancillary
        cdef const double* scale = self.scale
        cdef double* eta = <double*>calloc(m * (m + 2), 8)
        cdef double* score = eta + m
        cdef double* hessian = score + m
        for i in range(tile.padded):
            if not eta:
                tile.loglik[i] = NAN
                continue
            for a in range(m):
                eta[a] = scale[a] * tile.eta[a * LD + i]
            tile.loglik[i] = self.function(
                eta, self.rows + tile.row[i] * self.width, score, hessian, self.user_data
            )
            pair = 0
            for a in range(m):
                tile.u[a * LD + i] = scale[a] * score[a]
                for b in range(a + 1):
                    tile.h[pair * LD + i] = -scale[a] * scale[b] * hessian[a * m + b]
                    pair += 1
        free(eta)
