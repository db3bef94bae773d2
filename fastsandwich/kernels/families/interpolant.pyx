# build: per instruction set
"""Interpolant: scores that are costly to compute, as piecewise polynomials in y.

The pieces are equal panels on a scale that stretches the support over the whole line. Within a
panel, the variable runs from -1 to 1.
"""

import numpy as np

from libc.math cimport copysign, fabs, isinf, sqrt

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.simd cimport log, nearest
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.families.family cimport Family
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport useful_workers

cdef enum:
    TERMS = 10

ORDER = TERMS

cdef struct Job:
    void* model
    Tile** tiles
    double* tables


cdef class Interpolant(Family):
    """The scale is asinh((y - centre) / unit) on the whole line, and otherwise the log odds of the
    distances to the ends, with `unit` for an infinite one. With no unit, y is the panel's number
    plus `centre`, and the polynomials are constants."""

    cdef double start, end, centre, unit_, first, per_width
    cdef Py_ssize_t panels
    cdef int terms
    cdef object table
    cdef const double* coefficients

    def __cinit__(self, int k, double start, double end, double centre, double unit):
        self.ancillary, self.terms = k - 1, TERMS if unit else 1
        self.start, self.end, self.centre, self.unit_ = start, end, centre, unit

    def straighten(self, double y):
        """A value on that scale."""
        self.stretch(&y, 1, &y)
        return y

    def set_panels(self, double first, double width, Py_ssize_t count):
        """`first` is the middle of the first."""
        self.first, self.per_width, self.panels = first, 1 / width, count

    def set_scores(self, coefficients):
        """By panel, power and score."""
        self.table = np.ascontiguousarray(coefficients, float)
        if self.table.shape != (self.panels, self.terms, self.ancillary + 1):
            raise ValueError("the coefficients do not fit the panels")
        self.coefficients = <const double*>address(self.table)

    def power_sums(self, rows, int threads):
        """For each panel, the rows' weighted sum of each power of its variable."""
        cdef Model model = Model(rows, self, True)
        cdef list memory = []
        cdef int worker, status, workers = useful_workers(model, model.rows.n, threads)
        tables = np.zeros((workers, self.panels + 1, self.terms))  # a panel keeps workers apart
        cdef Tile** tiles = <Tile**>allocate(memory, workers * sizeof(Tile*))
        cdef Job job = Job(<void*>model, tiles, <double*>address(tables))
        for worker in range(workers):
            job.tiles[worker] = model.new_tile(memory)
        with nogil:
            status = parallel.run(add_tile, &job, (model.rows.n + TILE - 1) // TILE, workers)
        parallel.check(status)
        return tables.sum(axis=0)[:self.panels]

    cdef void stretch(self, const double* y, int count, double* out) noexcept nogil:
        cdef double start = self.start, end = self.end, centre = self.centre, unit = self.unit_, z
        cdef bint below = isinf(start), above = isinf(end)
        cdef int i
        if not unit:
            for i in range(count):
                out[i] = y[i] - centre
        elif below and above:
            for i in range(count):
                z = (y[i] - centre) * (1 / unit)
                out[i] = copysign(log(fabs(z) + sqrt(1 + z * z)), z)
        else:
            for i in range(count):
                out[i] = log((unit if below else y[i] - start) / (unit if above else end - y[i]))

    cdef void locate(self, Tile* tile, int* panel, double* within) noexcept nogil:
        cdef double t, whole, first = self.first, per_width = self.per_width, last = self.panels - 1
        cdef int i
        self.stretch(tile.y, tile.padded, within)
        for i in range(tile.padded):
            t = (within[i] - first) * per_width
            whole = nearest(t)
            whole = whole if whole > 0 else 0.0  # data may have changed, even to NaN
            whole = whole if whole < last else last
            panel[i], within[i] = <int>whole, 2 * (t - whole)

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        cdef int[TILE] panel
        cdef double[TILE] within
        cdef Py_ssize_t i, a, j, k = self.ancillary + 1
        cdef const double* c
        cdef double value
        self.locate(tile, panel, within)
        for a in range(k):
            for i in range(tile.padded):
                c = self.coefficients + panel[i] * k * self.terms + a
                value = c[(self.terms - 1) * k]
                if self.terms > 1:
                    for j in range(TERMS - 2, -1, -1):
                        value = value * within[i] + c[j * k]
                tile.u[a * LD + i] = value


cdef int add_tile(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Tile* tile = job.tiles[worker]
    cdef void* family = <void*>(<Model>job.model).family
    cdef Py_ssize_t i, j, terms = (<Interpolant>family).terms
    cdef double* table = job.tables + worker * ((<Interpolant>family).panels + 1) * terms
    cdef double* sums
    cdef int[TILE] panel
    cdef double[TILE] within
    cdef double power
    (<Model>job.model).load(tile, block * TILE)
    (<Interpolant>family).locate(tile, panel, within)
    for i in range(tile.count):
        sums, power = table + panel[i] * terms, tile.w[i] * tile.f[i]
        sums[0] += power
        if terms > 1:
            for j in range(1, TERMS):
                power *= within[i]
                sums[j] += power
    return 0
