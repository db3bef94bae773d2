"""The steps after convergence that a single fit and `Variances` share."""

import numpy as np

from libc.math cimport NAN, isfinite
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy, dot
from fastsandwich.kernels.fitting.model cimport Model


cdef void to_user(Model model, double* params, double* transform) noexcept nogil:
    """All the user's parameters, and for each a row of its slopes in the working ones."""
    cdef Py_ssize_t a, i, j, k = model.k, size = model.size
    cdef double* block
    memcpy(params, model.params, 8 * size)
    memset(transform, 0, 8 * size * size)
    for j in range(size):
        transform[j * size + j] = 1
    for a in range(model.family.predictors):
        block = transform + a * k * (size + 1)
        for j in range(1, k):
            block[j] = model.mix[j * k] - dot(model.centre, model.mix + j * k, j + 1)
            for i in range(1, j):
                if model.mix[j * k + i]:  # few are, and a write down a column is slow
                    block[i * size + j] = model.mix[j * k + i]
        params[a * k] -= dot(model.centre, params + a * k, k)


def user_basis(Model model not None):
    """`to_user`, as arrays."""
    params, transform = np.empty(model.size), np.empty((model.size, model.size))
    to_user(model, <double*>address(params), <double*>address(transform))
    return params, transform


cdef double vanishing_floor(
    Model model, const double* meat, const double* information, int size, const char* free,
    double trace, double squares, Factor factor, double* scratch,
) noexcept nogil:
    """A negligible multiple of the information that the meat is below in some direction, or NaN.

    `trace` is that of bread @ meat, and `squares` the sum of the first intercept's squared scores.
    """
    # The rows' own spread sets the scale, since the whole meat may vanish.
    cdef double floor = 1e-9 * max(trace, squares / information[0])
    # A lone unit's residual is zero only to the rounding of its predictor.
    floor += information[0] * (4e-15 * model.params[0]) ** 2
    memcpy(scratch, meat, 8 * <Py_ssize_t>size * size)
    axpy(-floor, information, scratch, <Py_ssize_t>size * size)
    factor.decompose(scratch, size, free, NULL)
    return floor if factor.skipped or factor.indefinite else NAN


def singular_below(Model model not None, meat, information, bread, double squares, int threads):
    """`vanishing_floor` for matrices over the free parameters, with None for NaN."""
    meat, information, bread = [np.ascontiguousarray(m, float) for m in (meat, information, bread)]
    cdef int size = len(meat)
    if not meat.shape == information.shape == bread.shape == (size, size):
        raise ValueError("the matrices must be square and of one size")
    cdef Factor factor = Factor(size, threads)
    cdef char* free = <char*>memset(allocate(factor.memory, size), True, size)
    cdef double* scratch = doubles(factor.memory, meat.size)
    cdef const double* first = <double*>address(meat)
    cdef const double* second = <double*>address(information)
    cdef double floor, trace = dot(first, <double*>address(bread), meat.size)
    with nogil:
        floor = vanishing_floor(model, first, second, size, free, trace, squares, factor, scratch)
    parallel.check(factor.status)
    return floor if isfinite(floor + trace) else None
