# build: per instruction set
"""Least squares refitted from each unit's cross-products, with no further pass over the rows."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.products cimport Strided, cross, whole_vectors
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport useful_workers


cdef enum:
    GROUP = 16  # draws that share one walk over the table
    RUN = 48  # units that stay in cache for them

cdef struct Worker:
    void* factor
    double* sums
    double* matrix
    Tile* tile
    double* table


cdef int add_tile(void* moments, int worker, Py_ssize_t block) noexcept nogil:
    (<UnitMoments>moments).add_tile(&(<UnitMoments>moments).workers[worker], block * TILE)
    return 0


cdef int solve_group(void* moments, int worker, Py_ssize_t group) noexcept nogil:
    (<UnitMoments>moments).solve(&(<UnitMoments>moments).workers[worker], group * GROUP)
    return 0


cdef class UnitMoments:
    """`codes` (int32) give the unit of each row in use. `repeated` keeps the rows' frequencies."""

    cdef Model model
    cdef list memory
    cdef const int32_t* codes
    cdef bint repeated
    cdef double* table  # for each unit: its score, then the lower triangle of its information
    cdef char* free
    cdef Py_ssize_t k, width, units, draws
    cdef Worker* workers
    cdef int threads
    cdef const double* counts
    cdef double* changes

    def __init__(self, Model model not None, codes, Py_ssize_t units, bint repeated, int threads):
        cdef Py_ssize_t k = model.rank()
        cdef int worker
        self.model, self.memory, self.codes = model, [], <const int32_t*>address(codes)
        self.k, self.units, self.repeated, self.threads = k, units, repeated, threads
        self.width = whole_vectors(k * (k + 3) // 2)
        cdef Py_ssize_t n = model.rows.n, size = units * self.width
        cdef int adders = min(useful_workers(model, n, threads), 1 + n // (16 * units))
        self.table, self.free = doubles(self.memory, adders * size), <char*>allocate(self.memory, k)
        memset(self.free, 1, k)
        self.workers = <Worker*>allocate(self.memory, threads * sizeof(Worker))
        for worker in range(threads):
            factor = Factor(k)
            self.memory.append(factor)
            self.workers[worker] = Worker(
                <void*>factor, doubles(self.memory, GROUP * self.width),
                doubles(self.memory, k * k), model.new_tile(self.memory),
                self.table + worker % adders * size,
            )
        parallel.each(add_tile, <void*>self, (n + TILE - 1) // TILE, adders)
        for worker in range(1, adders):
            axpy(1, self.workers[worker].table, self.table, size)

    def __call__(self, counts):
        """For each row of counts, the change in the working parameters; NaN if near singular."""
        changes = np.empty((len(counts), self.k))
        self.counts, self.changes = <const double*>address(counts), <double*>address(changes)
        self.draws = len(counts)
        parallel.each_balanced(
            solve_group, <void*>self, (self.draws + GROUP - 1) // GROUP, self.threads
        )
        return changes

    cdef void add_tile(self, Worker* worker, Py_ssize_t start) noexcept nogil:
        cdef Tile* tile = worker.tile
        cdef Py_ssize_t i, a, b, k
        cdef double* out
        cdef double* x = worker.matrix
        cdef double f, weighted
        self.model.load(tile, start)
        self.model.evaluate(tile)
        for i in range(tile.count):
            k, f = 0, tile.f[i] if self.repeated else 1
            for a in range(self.model.k):
                if self.model.free[a]:
                    x[k] = tile.x[a * LD + i]
                    k += 1
            out = worker.table + self.codes[tile.row[i]] * self.width
            weighted = f * tile.u[i]
            for a in range(k):
                out[a] += weighted * x[a]
            out += k
            for a in range(k):
                weighted = f * tile.h[i] * x[a]
                for b in range(a + 1):
                    out[b] += weighted * x[b]
                out += a + 1

    cdef void solve(self, Worker* worker, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t draws = min(<Py_ssize_t>GROUP, self.draws - first), k = self.k, unit = 0
        cdef Py_ssize_t draw, j
        cdef double* sums
        cdef double* change
        cdef bint sound
        memset(worker.sums, 0, 8 * GROUP * self.width)
        while unit < self.units:
            cross(
                Strided(self.counts + first * self.units + unit, 1, self.units), draws,
                self.table + unit * self.width, self.width,
                min(<Py_ssize_t>RUN, self.units - unit), worker.sums,
            )
            unit += RUN
        for draw in range(draws):
            sums, change = worker.sums + draw * self.width, self.changes + (first + draw) * k
            for j in range(k):
                memcpy(worker.matrix + j * k, sums + k + j * (j + 1) // 2, 8 * (j + 1))
            (<Factor>worker.factor).decompose(worker.matrix, k, self.free, NULL)
            (<Factor>worker.factor).solve(sums, change)
            sound = True
            for j in range(k):
                sound &= (<Factor>worker.factor).scales[j] < 1e6 * (<Factor>worker.factor).pivots[j]
            if not sound:
                change[0] = NAN
