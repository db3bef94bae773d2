# build: per instruction set
"""The normal equations of the absorbed effects, with the first factor eliminated.

With D = [D1, D2] the dummies and W the working weights, the Schur complement is
S = D2'W D2 - D2'W D1 inverse(D1'W D1) D1'W D2. The rows are sorted into the first factor's groups,
so a product with S reads only codes and weights, for every column at once. If few groups
connect the levels, so that many products are needed, S has few entries and is assembled instead.
"""

import numpy as np

from fastsandwich.kernels.absorb.assembly import sparse_complement
from fastsandwich.kernels.absorb.grouping import sort_by_first

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, doubles, view
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.simd cimport prefetch, quad

cdef enum:
    BLOCK = 8192  # rows
    AHEAD = 24  # levels to prefetch


cdef inline void level_sum(
    Job* job, Py_ssize_t i, Py_ssize_t column, int span, int others, quad* out
) noexcept nogil:
    """Slot i's entries of D2 v, in `span` quads of columns."""
    cdef const quad* row = <const quad*>(job.v + job.level[i * others] * job.width + column)
    cdef int f, c
    for c in range(span):
        out[c] = row[c]
    for f in range(1, others):
        row = <const quad*>(job.v + job.level[i * others + f] * job.width + column)
        for c in range(span):
            out[c] += row[c]


cdef inline void multiply_quads(
    Job* job, Py_ssize_t g, Py_ssize_t column, int span, int others, bint back
) noexcept nogil:
    """One group's part in `span` quads of columns: add to `out` or, going `back`, solve for it."""
    cdef const double* weight = job.weight
    cdef Py_ssize_t i, f, level, begin = job.start[g], end = job.start[g + 1]
    cdef quad* out
    cdef quad[2] mean, value
    cdef double w
    cdef int c
    memset(mean, 0, sizeof(mean))
    for c in range(span if job.right else 0):
        mean[c] = -(<const quad*>(job.right + g * job.width + column))[c]
    for i in range(begin, end):
        w = weight[i] if weight else 1.0
        for f in range(others if (i + 1) * others + AHEAD < job.entries else 0):
            level = job.level[i * others + AHEAD + f]
            prefetch(job.v + level * job.width + column)
            if not back:
                prefetch(job.out + level * job.width + column)
        level_sum(job, i, column, span, others, value)
        for c in range(span):
            mean[c] += w * value[c]
    for c in range(span):
        mean[c] *= job.inverse[g]
        if back:
            (<quad*>(job.out + column))[c] = -mean[c]
    for i in range(begin, begin if back else end):
        w = weight[i] if weight else 1.0
        level_sum(job, i, column, span, others, value)
        for c in range(span):
            value[c] = w * (value[c] - mean[c])
        for f in range(others):
            out = <quad*>(job.out + job.level[i * others + f] * job.width + column)
            for c in range(span):
                out[c] += value[c]


cdef inline void multiply_columns(Job* job, Py_ssize_t g, int others, bint back) noexcept nogil:
    cdef Py_ssize_t column = 0, two = 2 * sizeof(quad) // 8
    while column + two <= job.width:
        multiply_quads(job, g, column, 2, others, back)
        column += two
    if column < job.width:
        multiply_quads(job, g, column, 1, others, back)


cdef inline void multiply_group(Job* job, Py_ssize_t g, bint back) noexcept nogil:
    if job.others == 1:  # constants, so that the usual cases unroll
        multiply_columns(job, g, 1, back)
    elif job.others == 2:
        multiply_columns(job, g, 2, back)
    elif job.others == 3:
        multiply_columns(job, g, 3, back)
    else:
        multiply_columns(job, g, job.others, back)


cdef int multiply_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t g
    job.out += worker * job.stride
    for g in range(job.blocks[block], job.blocks[block + 1]):
        multiply_group(&job, g, False)
    return 0


cdef inline void matrix_quads(Job* job, Py_ssize_t row, Py_ssize_t column, int span) noexcept nogil:
    cdef quad[2] total, value
    cdef Py_ssize_t i
    cdef int c
    memset(total, 0, sizeof(total))
    for i in range(job.start[row], job.start[row + 1]):
        level_sum(job, i, column, span, 1, value)
        for c in range(span):
            total[c] += job.weight[i] * value[c]
    for c in range(span):
        (<quad*>(job.out + row * job.width + column))[c] = total[c]


cdef int matrix_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t row, column, two = 2 * sizeof(quad) // 8
    for row in range(job.blocks[block], job.blocks[block + 1]):
        for column in range(job.width // two):
            matrix_quads(&job, row, column * two, 2)
        if job.width % two:
            matrix_quads(&job, row, job.width - two // 2, 1)
    return 0


cdef object cut(starts):
    """Bounds of blocks of whole groups, or rows of the matrix."""
    last = len(starts) - 1
    return np.append(starts.searchsorted(np.arange(0, starts[last], BLOCK, np.int32)), last)


cdef int weigh_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef double* out = job.out + worker * job.stride
    cdef double* entry
    cdef double total, w, inverse
    cdef Py_ssize_t g, i, f, begin, end
    for g in range(job.blocks[block], job.blocks[block + 1]):
        total, begin, end = 0, job.start[g], job.start[g + 1]
        for i in range(begin, end):
            w = job.weight[i] if job.weight else 1.0
            total += w
            for f in range(i * job.others, (i + 1) * job.others):
                if f + AHEAD < job.entries:
                    prefetch(out + job.level[f + AHEAD] * job.width)
                out[job.level[f] * job.width + 2] += w  # the level's weight in this group
        inverse = job.inverse[g] = 1 / total if total > 1e-300 else 0
        for i in range(begin * job.others, end * job.others):
            entry = out + job.level[i] * job.width
            w, entry[2] = entry[2], 0
            entry[0] += w * (total - w) * inverse
            entry[1] += w
    return 0


cdef class Schur:
    """For the rows in the boolean mask `used`, all of weight 1 unless `weighted`.

    `weigh` and `times` add to a table per worker, which `collect` must then empty.
    """

    def __init__(self, Effects effects not None, used, bint weighted, int threads):
        starts, levels, slots = sort_by_first(effects, used, weighted, threads)
        rows = len(levels)
        self.groups = effects.start[1]
        self.levels = effects.start[effects.factors] - self.groups
        blocks = cut(starts)
        self.memory, self.count = [slots, blocks], len(blocks) - 1
        self.workers = max(1, min(threads, self.count // 2, max(2, rows // self.levels)))
        self.slot = <const int32_t*>address(slots)
        self.job.width, self.job.stride = effects.width, effects.width * self.levels + 8
        self.job.others = effects.factors - 1
        self.job.start = <const int32_t*>address(starts)
        self.job.blocks = <const Py_ssize_t*>address(blocks)
        self.job.level = <const int32_t*>address(levels)
        self.job.entries = levels.size if self.job.stride > 65536 else 0
        self.job.weight = doubles(self.memory, rows) if weighted else NULL
        self.job.inverse = doubles(self.memory, self.groups)
        self.job.out = doubles(self.memory, self.workers * self.job.stride)
        self.rows = starts, levels
        self.patience = 1 + 160 * self.workers // effects.width if levels.size > 100_000 else 0

    cdef int assemble(self) except -1:
        """Try to make the products cheaper, until the next `weigh`."""
        starts, levels = self.rows
        shape = (len(levels),)
        weights = view(self.memory, self.job.weight, shape) if self.job.weight else np.ones(shape)
        inverse = view(self.memory, self.job.inverse, (self.groups,))
        parts = sparse_complement(starts, levels, weights, inverse, self.levels)
        if parts is None:
            self.patience = 0
            return 0
        blocks = cut(parts[0])
        self.matrix, self.assembled, self.matrix_count = self.job, (parts, blocks), len(blocks) - 1
        self.matrix.start = <const int32_t*>address(parts[0])
        self.matrix.level = <const int32_t*>address(parts[1])
        self.matrix.weight = <double*>address(parts[2])
        self.matrix.blocks = <const Py_ssize_t*>address(blocks)
        return 0

    cdef int weigh(self) noexcept nogil:
        """Take in new weights. Columns 0 and 1 get the diagonals of S and D2'W D2."""
        self.matrix_count = 0
        return parallel.run(weigh_block, &self.job, self.count, self.workers)

    cdef int times(self, const double* v, double* right) noexcept nogil:
        """S v, plus D2'W D1 inverse(D1'W D1) right, which is NULL once S is assembled."""
        self.job.v, self.matrix.v, self.job.right = v, v, right
        if self.matrix_count:
            return parallel.run(
                matrix_block, &self.matrix, self.matrix_count,
                min(self.workers, 1 + self.matrix_count // 4),
            )
        return parallel.run(multiply_block, &self.job, self.count, self.workers)

    cdef void collect(self, Py_ssize_t first, Py_ssize_t last, double* out) noexcept nogil:
        """Move the result for these levels to the same rows of `out`."""
        cdef Py_ssize_t w, begin = first * self.job.width, size = (last - first) * self.job.width
        memcpy(out + begin, self.job.out + begin, 8 * size)
        for w in range(1 if self.matrix_count else self.workers):
            if w:
                axpy(1, self.job.out + w * self.job.stride + begin, out + begin, size)
            memset(self.job.out + w * self.job.stride + begin, 0, 8 * size)

    cdef void back_substitute(self, Py_ssize_t g, const double* v, double* row) noexcept nogil:
        """Row g of inverse(D1'W D1) (right - D1'W D2 v), for the `right` in the job."""
        cdef Job job = self.job
        job.v, job.out = v, row
        multiply_group(&job, g, True)
