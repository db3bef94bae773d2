"""The steps of a fit on symmetric matrices of parameters.

From about 60 parameters BLAS would wake threads of its own. They and OpenMP's each spin for some
milliseconds after their work, and slow the others by more than the step itself takes.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy, inner_products

cdef enum:
    STRIP = 48  # rows in a task

cdef struct Job:
    const double* outer
    const double* inner
    Py_ssize_t rows, ld  # both are padded with zeros
    double** scratch  # a worker's strip of outer @ inner, then of the result
    double* out


cdef void mirror(double* matrix, Py_ssize_t size, Py_ssize_t ld) noexcept nogil:
    """Copy the lower triangle to the upper."""
    cdef Py_ssize_t first, i, j
    for first in range(0, size, 16):  # so that whole cache lines are written
        for j in range(min(first + 16, size)):
            for i in range(max(first, j + 1), min(first + 16, size)):
                matrix[j * ld + i] = matrix[i * ld + j]


cdef int dense_strip(void* context, int worker, Py_ssize_t strip) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, ld = job.ld, first = (job.rows - 1) // STRIP * STRIP - strip * STRIP
    cdef Py_ssize_t count = min(<Py_ssize_t>STRIP, job.rows - first)
    cdef Py_ssize_t width = (first + count + 3) // 4 * 4
    cdef double* half = job.scratch[worker]
    cdef double* whole = half + count * ld
    memset(half, 0, 8 * count * (ld + width))
    inner_products(job.outer + first * ld, count, job.inner, ld, ld, ld, half)
    inner_products(half, count, job.outer, width, ld, ld, whole)
    for i in range(count):
        memcpy(job.out + (first + i) * job.rows, whole + i * width, 8 * (first + i + 1))
    return 0


cdef double* padded(
    list memory, const double* matrix, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t ld
) except NULL:
    cdef double* out = doubles(memory, (rows + 16) * ld)
    cdef Py_ssize_t i
    for i in range(rows):
        memcpy(out + i * ld, matrix + i * columns, 8 * columns)
    return out


cdef int dense(Job job, Py_ssize_t size, int threads) except -1:
    cdef list memory = []
    cdef Py_ssize_t w, strips = (job.rows + STRIP - 1) // STRIP
    cdef int workers = max(1, min(threads, strips, job.rows * size * size // 500000))
    job.ld = (size + 7) // 8 * 8 | 8  # odd in cache lines, so that rows fall in different sets
    job.outer = padded(memory, job.outer, job.rows, size, job.ld)
    job.inner = padded(memory, job.inner, size, size, job.ld)
    job.scratch = <double**>allocate(memory, workers * sizeof(double*))
    for w in range(workers):
        job.scratch[w] = doubles(memory, min(<Py_ssize_t>STRIP, job.rows) * (job.ld + job.rows + 3))
    return parallel.each_balanced(dense_strip, &job, strips, workers)


cdef int sparse(Job job, Py_ssize_t size, Py_ssize_t entries) except -1:
    cdef list memory = []
    cdef double* half = doubles(memory, size)
    cdef Py_ssize_t* starts = <Py_ssize_t*>allocate(memory, (job.rows + 1) * sizeof(Py_ssize_t))
    cdef int32_t* columns = <int32_t*>allocate(memory, 4 * (entries + 1))
    cdef double* values = doubles(memory, entries + 1)
    cdef Py_ssize_t i, j, e = 0
    cdef double total
    for i in range(job.rows):
        for j in range(size):
            if job.outer[i * size + j] != 0:
                columns[e], values[e] = j, job.outer[i * size + j]
                e += 1
        starts[i + 1] = e
    for i in range(job.rows):
        memset(half, 0, 8 * size)
        for e in range(starts[i], starts[i + 1]):
            axpy(values[e], job.inner + columns[e] * size, half, size)
        for j in range(i + 1):
            total = 0
            for e in range(starts[j], starts[j + 1]):
                total += values[e] * half[columns[e]]
            job.out[i * job.rows + j] = total
        parallel.check(parallel.interrupted())
    return 0


def sandwich(outer, inner, int threads=1):
    """outer @ inner @ outer.T, for a symmetric `inner`."""
    outer, inner = np.ascontiguousarray(outer, float), np.ascontiguousarray(inner, float)
    cdef Job job = Job(<double*>address(outer), <double*>address(inner), len(outer), 0, NULL, NULL)
    cdef Py_ssize_t i, entries = 0, size = outer.shape[1]
    if inner.shape != (size, size):
        raise ValueError(f"shapes {outer.shape} and {inner.shape} do not match")
    out = np.empty((job.rows, job.rows))
    job.out = <double*>address(out)
    for i in range(job.rows * size):
        entries += job.outer[i] != 0
    if 16 * entries < job.rows * size:  # a change of basis, which leaves most columns alone
        sparse(job, size, entries)
    else:
        dense(job, size, threads)
    mirror(job.out, job.rows, job.rows)
    return out


cdef Factor factored(matrix, int threads):
    """The factor, or None if a pivot is not positive."""
    matrix = np.ascontiguousarray(matrix, float)
    cdef int size = len(matrix)
    if matrix.shape != (size, size):
        raise ValueError("the matrix must be square")
    cdef Factor factor = Factor(size, threads)
    cdef const double* values = <double*>address(matrix)
    cdef char* free = <char*>memset(allocate(factor.memory, size), True, size)
    factor.tolerance = 0
    with nogil:
        factor.decompose(values, size, free, NULL)
    parallel.check(factor.status)
    return None if factor.skipped or factor.indefinite else factor


def is_definite(matrix, int threads=1):
    """Whether a symmetric matrix is positive definite."""
    return factored(matrix, threads) is not None


def inverse_root(matrix, int threads=1):
    """Lower triangular R with R matrix R' = I."""
    cdef Factor factor = factored(matrix, threads)
    if factor is None:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    root = np.empty((factor.size, factor.size))
    factor.root(<double*>address(root))
    return root
