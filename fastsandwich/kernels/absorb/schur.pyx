# build: per instruction set
"""The normal equations of the absorbed effects, with the first factor eliminated.

With D = [D1, D2] the dummies and W the working weights, the Schur complement is
S = D2'W D2 - D2'W D1 inverse(D1'W D1) D1'W D2. It is never formed. The rows are sorted by the
first factor, so a product with S reads only codes and weights, for every column at once.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memset

from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, doubles, view
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.simd cimport LANES, prefetch, splat, vec
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile, add_row
from fastsandwich.kernels.fitting.model cimport Model, multiply
from fastsandwich.kernels.fitting.sweep cimport Sums, Sweep, Want

cdef enum:
    BLOCK = 16384  # rows


cdef struct Job:
    Py_ssize_t groups, levels  # of the first factor, and of the others together
    Py_ssize_t width, stride  # of a table's row, and between the workers' tables
    int others
    const Py_ssize_t* start  # each group's first slot
    const Py_ssize_t* blocks  # each block's first group
    const int32_t* level  # `others` to a slot
    const double* weight  # by slot; NULL for ones
    double* inverse  # 1 / each group's weight
    const double* v
    const double* right
    double* first
    double* out


cdef inline vec level_sum(const vec* v, const int32_t* level, int others, int step) noexcept nogil:
    cdef vec result = v[<Py_ssize_t>level[0] * step]
    cdef int f
    for f in range(1, others):
        result += v[<Py_ssize_t>level[f] * step]
    return result


cdef inline void multiply_group(Job* job, Py_ssize_t g, int others, double* table) noexcept nogil:
    cdef Py_ssize_t i, c, f
    cdef int step = job.width // LANES
    cdef const int32_t* level = job.level
    cdef const double* weight = job.weight
    cdef Py_ssize_t begin = job.start[g], end = job.start[g + 1]
    cdef const vec* v
    cdef vec* out
    cdef vec mean, value
    for c in range(step):
        v, out = <const vec*>job.v + c, <vec*>table + c
        mean = -(<const vec*>job.right)[g * step + c] if job.right else splat(0)
        for i in range(begin, end if others else begin):
            mean += (weight[i] if weight else 1.0) * level_sum(v, level + i * others, others, step)
        mean *= job.inverse[g]
        if job.first:
            (<vec*>job.first)[g * step + c] = -mean
            continue
        for i in range(begin, end):
            value = level_sum(v, level + i * others, others, step) - mean
            value *= weight[i] if weight else 1.0
            for f in range(others):
                out[<Py_ssize_t>level[i * others + f] * step] += value


cdef int multiply_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef double* out = job.out + worker * job.stride
    cdef Py_ssize_t g
    for g in range(job.blocks[block], job.blocks[block + 1]):
        if job.others == 1:  # constants, so that the usual cases unroll
            multiply_group(&job, g, 1, out)
        elif job.others == 2:
            multiply_group(&job, g, 2, out)
        else:
            multiply_group(&job, g, job.others, out)
    return 0


cdef int weigh_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Invert each group's weight. Sum by level S's diagonal and the weight, with a spare column."""
    cdef Job job = (<Job*>context)[0]
    cdef double* out = job.out + worker * job.stride
    cdef double* entry
    cdef double total, w
    cdef Py_ssize_t g, i, f
    for g in range(job.blocks[block], job.blocks[block + 1]):
        total = 0
        for i in range(job.start[g], job.start[g + 1]):
            w = job.weight[i] if job.weight else 1.0
            total += w
            for f in range(job.others):
                out[<Py_ssize_t>job.level[i * job.others + f] * job.width + 2] += w
        job.inverse[g] = 1 / total if total > 1e-300 else 0
        for i in range(job.start[g] * job.others, job.start[g + 1] * job.others):
            entry = out + <Py_ssize_t>job.level[i] * job.width
            entry[0] += entry[2] * (total - entry[2]) * job.inverse[g]
            entry[1] += entry[2]
            entry[2] = 0
    return 0


cdef class Schur:
    """For the rows in the boolean mask `used`, all of weight 1 unless `weighted`."""

    cdef Job job
    cdef list memory
    cdef Py_ssize_t count
    cdef int workers
    cdef const int32_t* slot
    cdef readonly object inverse

    def __init__(self, Effects effects not None, used, bint weighted, int threads):
        cdef Py_ssize_t i, f, place, n = len(used), groups = effects.start[1]
        cdef int others = effects.factors - 1
        cdef const char* use = <const char*>address(used)
        cdef const int32_t* group = effects.code[0]
        starts, slots = np.zeros(groups + 2, np.intp), np.empty(n, np.int32)
        cdef Py_ssize_t* start = <Py_ssize_t*>address(starts)
        cdef int32_t* slot = <int32_t*>address(slots)
        for i in range(n):
            if use[i]:
                slot[i] = start[group[i] + 1]
                start[group[i] + 1] += 1
        np.cumsum(starts, out=starts)
        levels = np.empty(start[groups] * others, np.int32)
        cdef int32_t* level = <int32_t*>address(levels)
        for i in range(n):
            if use[i]:
                place = slot[i] = slot[i] + start[group[i]]
                for f in range(others):
                    level[place * others + f] = (
                        effects.code[f + 1][i] + effects.start[f + 1] - groups
                    )
        blocks = np.append(np.searchsorted(starts, np.arange(0, start[groups], BLOCK)), groups)
        self.inverse, self.memory = np.zeros(groups), [starts, slots, levels, blocks]
        self.count, self.slot = len(blocks) - 1, slot
        self.workers = max(1, min(threads, self.count // 2))
        self.job.groups, self.job.levels = groups, effects.start[effects.factors] - groups
        self.job.width, self.job.stride = effects.width, effects.width * self.job.levels
        self.job.others, self.job.start, self.job.level = others, start, level
        self.job.blocks = <const Py_ssize_t*>address(blocks)
        self.job.inverse = <double*>address(self.inverse)
        self.job.weight = doubles(self.memory, start[groups]) if weighted else NULL
        self.job.out = doubles(self.memory, self.workers * self.job.stride)

    cdef object run(self, parallel.Task task):
        cdef int w, status
        with nogil:
            memset(self.job.out, 0, 8 * self.workers * self.job.stride)
            status = parallel.run(task, &self.job, self.count, self.workers)
            for w in range(1, self.workers):
                axpy(1, self.job.out + w * self.job.stride, self.job.out, self.job.stride)
        parallel.check(status)
        return view(self.memory, self.job.out, (self.job.levels, self.job.width))

    def weigh(self):
        """Take in the weights of the last `LevelSweep`. Returns the diagonals of S and D2'W D2."""
        return self.run(weigh_block)[:, :2].T.copy()

    def times(self, v, right=None):
        """S v, plus D2'W D1 inverse(D1'W D1) right. The next call overwrites the result."""
        self.job.v, self.job.right = <const double*>address(v), <const double*>address(right)
        self.job.first = NULL
        return self.run(multiply_block)

    def back_substitute(self, v, right, out):
        """out = inverse(D1'W D1) (right - D1'W D2 v)."""
        self.job.v, self.job.right = <const double*>address(v), <const double*>address(right)
        self.job.first = <double*>address(out)
        self.run(multiply_block)


cdef class LevelSweep(Sweep):
    """A sweep whose meat is D'[u, W X] by level. It hands the working weights to `schur`."""

    cdef Schur schur
    cdef Effects effects
    cdef double* sums_by_level
    cdef Py_ssize_t cells

    def __init__(self, Model model not None, Schur schur not None, int threads):
        Sweep.__init__(self, model, threads)
        self.schur, self.effects = schur, model.rows.effects
        self.cells = self.effects.table.size
        self.sums_by_level = doubles(self.memory, self.threads * self.cells)

    @property
    def level_sums(self):
        return view(self.memory, self.sums_by_level, self.effects.table.shape)

    cdef void clear(self, int worker) noexcept nogil:
        Sweep.clear(self, worker)
        memset(self.sums_by_level + worker * self.cells, 0, 8 * self.cells)

    cdef void add_meat(self, Sums* sums) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef double* table = self.sums_by_level + (sums - self.sums) * self.cells
        cdef double* weight = <double*>self.schur.job.weight
        cdef double* target[TILE]
        cdef Py_ssize_t i, f, k = self.model.k, width = self.effects.width
        cdef const double* h = tile.expected if self.want & Want.EXPECTED else tile.h
        multiply(h, tile.f, tile.padded, tile.multiplier)
        multiply(tile.u, tile.f, tile.padded, tile.s)
        for i in range(1, k):
            multiply(tile.x + i * LD, tile.multiplier, tile.padded, tile.s + i * LD)
        memset(tile.s + k * LD, 0, 8 * LD * (-k & 3))  # so that rows go four columns at a time
        for i in range(tile.count if weight else 0):
            weight[self.schur.slot[tile.row[i]]] = tile.multiplier[i]
        for f in range(self.effects.factors):
            for i in range(tile.count):
                target[i] = table + width * (
                    self.effects.start[f] + self.effects.code[f][tile.row[i]]
                )
                prefetch(target[i])
            for i in range(tile.count):
                add_row(tile.s + i, k + (-k & 3), target[i])

    cdef void finish(self) noexcept nogil:
        cdef int w
        Sweep.finish(self)
        for w in range(1, self.workers):
            axpy(1, self.sums_by_level + w * self.cells, self.sums_by_level, self.cells)
