# build: per instruction set
"""Linear and quadratic forms in each row of a design, for predictions and their variances."""

import numpy as np

from libc.string cimport memcpy

from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.linalg cimport combine
from fastsandwich.kernels.base.simd cimport pair, prefetch
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport Visit, each_tile


cdef struct Job:
    const double* forms
    Py_ssize_t m
    Py_ssize_t terms
    double* out
    const double* matrix


cdef void linear_tile(
    void* context, Model model, Tile* tile, Py_ssize_t start, double* z
) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int i, a, k = model.k
    model.rows.load(tile, start, model.centre, 0, 0)
    for a in range(job.m):
        combine(tile.x, k, job.forms + a * k, NULL, tile.padded, z)
        if job.m == 1 and tile.count == TILE and not model.rows.order:
            memcpy(job.out + tile.row[0], z, 8 * TILE)
            return
        for i in range(tile.count):
            job.out[tile.row[i] * job.m + a] = z[i]


cdef void in_place_tile(
    void* context, Model model, Tile* tile, Py_ssize_t start, double* z
) noexcept nogil:
    """One form, on row-major doubles where they lie: with no other work, the copy would show."""
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, j, k = model.k - 1, step = sizeof(pair) // 8
    cdef const double* slopes = job.forms + 1
    cdef const double* row = job.matrix + start * k
    cdef double constant = job.forms[0], value
    cdef double* out = job.out
    cdef pair sums
    for i in range(start, min(start + TILE, model.rows.n)):
        prefetch(row + 256)
        sums = (<const pair*>row)[0] * (<const pair*>slopes)[0]
        for j in range(1, k // step):
            sums += (<const pair*>row)[j] * (<const pair*>slopes)[j]
        value = constant + row[k - 1] * slopes[k - 1] if k % step else constant
        for j in range(step):
            value += (<double*>&sums)[j]
        out[i] = value
        row += k


cdef void quadratic_tile(
    void* context, Model model, Tile* tile, Py_ssize_t start, double* z
) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, a, b, term, m = job.m, k = model.k
    cdef double* sums = z + m * LD
    model.rows.load(tile, start, model.centre, 0, 0)
    for i in range(m * m * LD):
        sums[i] = 0
    for term in range(job.terms):
        for a in range(m):
            combine(tile.x, k, job.forms + (term * m + a) * k, NULL, tile.padded, z + a * LD)
            for b in range(a + 1):
                for i in range(tile.padded):
                    sums[(a * m + b) * LD + i] += z[a * LD + i] * z[b * LD + i]
    for i in range(tile.count):
        for a in range(m):
            for b in range(m):
                job.out[(tile.row[i] * m + a) * m + b] = sums[(max(a, b) * m + min(a, b)) * LD + i]


cdef evaluate(Visit visit, Model model, forms, out, int threads):
    forms = np.ascontiguousarray(forms, dtype=float)
    cdef Py_ssize_t m = out.shape[1]
    cdef Job job = Job(<const double*>address(forms), m, len(forms), <double*>address(out), NULL)
    if visit == in_place_tile:
        job.matrix = <const double*>address(model.rows.design)
    each_tile(visit, &job, model, threads, m + m * m if out.ndim == 3 else 1)
    return out


def linear(Model model not None, forms, int threads):
    """`forms @ x` for each row x, with its leading one: from shape (m, k) to (rows, m)."""
    X, shape = model.rows.design, (model.rows.length, len(forms))
    if (
        len(forms) == 1 and isinstance(X, np.ndarray) and X.dtype == float and X.flags.c_contiguous
        and X.shape[1] == model.k - 1 > 1 and not model.rows.vectors and not model.rows.order
    ):
        return evaluate(in_place_tile, model, forms, np.empty(shape), threads)
    return evaluate(linear_tile, model, forms, np.zeros(shape), threads)


def quadratic(Model model not None, roots, int threads):
    """Z'Z for each row x, where Z = roots @ x: from shape (terms, m, k) to (rows, m, m)."""
    m = roots.shape[1]
    return evaluate(quadratic_tile, model, roots, np.zeros((model.rows.length, m, m)), threads)
