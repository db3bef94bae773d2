# build: per instruction set
"""MatrixSums: a caller's row-major scores, summed where they lie instead of through a tile.

Rows are read as whole vectors, which run on into the next row; those lanes are never used. The
last few rows have no next row to run into, so they are read from a padded copy.
"""

import numpy as np

from libc.stdint cimport int32_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles, view
from fastsandwich.kernels.base.products cimport Strided, cross_block, whole_vectors
from fastsandwich.kernels.base.simd cimport LANES, prefetch, vec


cdef enum:
    BLOCK = 2048  # rows between looks for Ctrl-C
    RUN = 32  # rows that stay in the first cache while every pair of columns is visited
    AHEAD = 16  # rows by which a group's sums are fetched early

cdef struct Job:
    const double* scores
    const int32_t* codes
    Py_ssize_t n, k, width
    double* sums  # each worker's, `size` apart
    Py_ssize_t size
    double keep[LANES]  # for a row's last vector: 1 in the lanes that belong to it
    double one[LANES]  # and in the lane after those


cdef int add_products(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """The lower triangle, in strips of four columns."""
    cdef Job* job = <Job*>context
    cdef Py_ssize_t k = job.k, width = job.width, i, j, line, rows, start = block * BLOCK
    cdef Py_ssize_t end = min(start + BLOCK, job.n)
    cdef const double* run
    cdef double* out
    cdef Strided strip
    while start < end:
        run, rows = job.scores + start * k, min(<Py_ssize_t>RUN, end - start)
        for i in range(0, k, 4):
            for line in range(0, 4 * RUN, 8):
                prefetch(run + RUN * (2 * k + i) + line)
            strip, out, j = Strided(run + i, k, 1), job.sums + worker * job.size + i * width, 0
            while j + LANES < min(i + 4, k):
                cross_block(strip, 4, run + j, 2, k, rows, out + j, width)
                j += 2 * LANES
            if j < min(i + 4, k):
                cross_block(strip, 4, run + j, 1, k, rows, out + j, width)
        start += RUN
    return 0


cdef int add_groups(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, j, last = job.width // LANES - 1
    cdef double* table = job.sums + worker * job.size
    cdef const double* soon
    cdef const vec* row
    cdef vec* out
    for i in range(block * BLOCK, min((block + 1) * BLOCK, job.n)):
        row, out = <const vec*>(job.scores + i * job.k), <vec*>(table + job.codes[i] * job.width)
        soon = table + job.codes[min(i + AHEAD, job.n - 1)] * job.width
        for j in range(0, job.width, 8):
            prefetch(soon + j)
            prefetch(<const double*>row + 512 + j)
        for j in range(last):
            out[j] += row[j]
        out[last] += row[last] * (<vec*>job.keep)[0] + (<vec*>job.one)[0]
    return 0


cdef object total(parallel.Task task, matrix, codes, Py_ssize_t length, int threads):
    """Run a task that adds to `length` rows of k + 1 sums."""
    cdef list memory = []
    cdef Job* job = <Job*>allocate(memory, sizeof(Job))
    cdef Py_ssize_t n = len(matrix), k = matrix.shape[1], tail = min(n, 8)
    cdef int workers = max(1, min(threads, n * k // 100000, max(2, n // (4 * length))))
    job.k, job.width = k, whole_vectors(k + 1)
    job.size = length * job.width
    job.sums = doubles(memory, workers * job.size)
    for lane in range(LANES):
        job.keep[lane], job.one[lane] = lane < k % LANES, lane == k % LANES
    padded = np.append(matrix[n - tail :], np.zeros(8))
    for rows, first, job.n in ((matrix, 0, n - tail), (padded, n - tail, tail)):
        job.scores = <const double*>address(rows)
        job.codes = <const int32_t*>address(None if codes is None else codes[first:])
        parallel.each(task, job, (job.n + BLOCK - 1) // BLOCK, workers)
    sums, *others = view(memory, job.sums, (workers, length, job.width))
    with np.errstate(all="ignore"):
        for other in others:
            sums += other
    return sums[:, : k + 1]


class MatrixSums:
    """What a FINAL sweep gives, for a C-contiguous float64 matrix and (codes, groups) pairs."""

    def __init__(self, matrix, bint outer, groupings, int threads):
        n, k = matrix.shape
        self.totals, self.fingerprint = {"rows": float(n), "count": float(n)}, 0
        self.tables = [total(add_groups, matrix, codes, G, threads) for codes, G in groupings]
        self.outer_products = np.zeros((k, k))
        if outer:
            lower = np.tril(total(add_products, matrix, None, k + 3, threads)[:k, :k])
            self.outer_products = lower + np.tril(lower, -1).T

    def group_sums(self, way):
        return self.tables[way]
