"""Batch: many small fits in one parallel loop. Each worker points one model at fit after fit."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.ahead cimport Ahead, restart
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.data.columns cimport queue_rows
from fastsandwich.kernels.data.rows cimport Column, Rows
from fastsandwich.kernels.fitting.newton cimport Status
from fastsandwich.kernels.fitting.terms cimport Totals
from fastsandwich.kernels.fitting.variances cimport Report, Variances

cnp.import_array()

cdef enum:
    LINES = 4096  # of the next fit's rows, to be fetched during this one

cdef Totals no_totals
TOTALS = np.dtype([(name, float) for name in <object>no_totals])
FLAGS = "rank", "clusters", "collinear", "separated", "irregular"
REPORT = np.dtype([("typical", float), *[(name, np.intc) for name in FLAGS]], align=True)


cdef class Batch:
    """Fit i takes positions starts[i] to starts[i + 1] of `rows`, or all of them without `starts`.

    A vector of `rows` that has two dimensions holds a column for each fit. The results are arrays
    with a row for each, over all the model's parameters; see `Variances` for their meaning.
    """

    cdef Rows rows
    cdef list workers, memory
    cdef void** pointers  # to the workers
    cdef const int64_t* starts
    cdef const int64_t* fits
    cdef const int32_t* clusters
    cdef Py_ssize_t[6] steps  # in bytes from one fit's y, ... offset and mask to the next one's
    cdef Py_ssize_t size, count
    cdef Py_ssize_t run  # fits that a worker takes at a time
    cdef bint direct  # each column of the design is one of the caller's
    cdef readonly object status, totals, values, reports
    cdef int32_t* status_out
    cdef Totals* totals_out
    cdef double* values_out
    cdef Report* reports_out

    def __init__(self, Rows rows not None, list workers, fits, starts=None, clusters=None):
        """`workers` are `Variances`, each over its own view of `rows`. `fits` (int64) picks the
        fits to run, and `clusters` (int32) holds each fit's number of cluster codes."""
        cdef Py_ssize_t count = len(fits), i
        cdef Ahead* ahead
        self.rows, self.workers, self.memory = rows, workers, [fits, starts, clusters]
        self.fits, self.starts = <int64_t*>address(fits), <int64_t*>address(starts)
        self.clusters, self.size = <int32_t*>address(clusters), (<Variances>workers[0]).model.size
        self.pointers = <void**>allocate(self.memory, len(workers) * sizeof(void*))
        for i in range(len(workers)):
            self.pointers[i] = <void*>workers[i]
            ahead = &(<Variances>workers[i]).sweep.sums.tile.ahead
            ahead.capacity += LINES
            ahead.lines = <const char**>allocate(self.memory, 8 * ahead.capacity)
        self.count, self.direct = count, type(rows) is Rows
        small = starts is not None and rows.length < 2000 * (len(starts) - 1)
        self.run = max(1, min(16, count // (32 * len(workers)))) if small else 1
        for i, name in enumerate(("y", "weights", "freq_weights", "trials", "offset", "keep")):
            vector = rows.vectors.get(name)
            if vector is not None and vector.ndim == 2:
                self.steps[i] = vector.strides[0 if name == "keep" else 1]
        self.status, self.values = np.zeros(count, np.int32), np.full((count, 3, self.size), np.nan)
        self.totals = np.zeros(count, TOTALS)
        self.reports = np.zeros(count, REPORT)
        self.status_out = <int32_t*>address(self.status)
        self.totals_out = <Totals*>address(self.totals)
        self.values_out = <double*>address(self.values)
        self.reports_out = <Report*>address(self.reports)

    def __call__(self):
        cdef int workers = len(self.workers)
        cdef Py_ssize_t runs = (self.count + self.run - 1) // self.run
        parallel.each_balanced(fit_run, <void*>self, runs, workers)
        return self

    cdef void point(self, Rows view, Py_ssize_t fit) noexcept nogil:
        if self.starts:
            view.first, view.n = self.starts[fit], self.starts[fit + 1] - self.starts[fit]
        shift(&view.y, &self.rows.y, fit * self.steps[0])
        shift(&view.w, &self.rows.w, fit * self.steps[1])
        shift(&view.f, &self.rows.f, fit * self.steps[2])
        shift(&view.trials, &self.rows.trials, fit * self.steps[3])
        shift(&view.offset, &self.rows.offset, fit * self.steps[4])
        view.keep = self.rows.keep + fit * self.steps[5]

    cdef void look_ahead(self, Rows view, Py_ssize_t fit, Ahead* ahead) noexcept nogil:
        """Queue y and the design of a fit. Its first pass would wait for each shuffled row."""
        cdef Py_ssize_t j, first = self.starts[fit], count = self.starts[fit + 1] - first
        queue_rows(ahead, &view.y, 1, view.order, first, count)
        for j in range(1, (2 if view.row_bytes else view.k) if self.direct else 0):
            queue_rows(ahead, &view.x[j], view.row_bytes or 1, view.order, first, count)

    cdef int fit(self, Variances worker, Py_ssize_t i) noexcept nogil:
        cdef Status status = Status.NO_ROWS
        self.point(worker.model.rows, self.fits[i])
        restart(&worker.sweep.sums.tile.ahead)
        if (i + 1) % self.run and i + 1 < self.count:
            self.look_ahead(worker.model.rows, self.fits[i + 1], &worker.sweep.sums.tile.ahead)
        if self.clusters:
            worker.sweep.groups[0] = max(self.clusters[self.fits[i]], 1)
        memset(worker.model.params, 0, 8 * self.size)
        worker.sweep.root = NULL
        if worker.model.rows.n:
            status = worker.newton.solve(False)
        self.status_out[i] = status
        if status != Status.CONVERGED:
            return -1 if status == Status.INTERRUPTED else 0
        memcpy(self.totals_out + i, worker.sweep.sums.totals, sizeof(Totals))
        return worker.run(self.values_out + 3 * self.size * i, self.reports_out + i)


cdef inline void shift(Column* column, const Column* first, Py_ssize_t step) noexcept nogil:
    column.data = first.data + step


cdef int fit_run(void* context, int worker, Py_ssize_t run) noexcept nogil:
    cdef Py_ssize_t i, length = (<Batch>context).run
    for i in range(run * length, min((run + 1) * length, (<Batch>context).count)):
        if (<Batch>context).fit(<Variances>(<Batch>context).pointers[worker], i):
            return -1
    return 0


def recode_within(codes, Py_ssize_t levels, order, starts):
    """Int32 codes that count from 0 in each fit's rows, and how many each fit has."""
    local, counts = np.zeros(len(codes), np.int32), np.zeros(len(starts) - 1, np.int32)
    table, owners = np.zeros(levels + 1, np.int32), np.full(levels + 1, -1, np.int64)
    cdef const int32_t* given = <int32_t*>address(codes)
    cdef const int64_t* rows = <int64_t*>address(order)
    cdef const int64_t* start = <int64_t*>address(starts)
    cdef int32_t* out = <int32_t*>address(local)
    cdef int32_t* count = <int32_t*>address(counts)
    cdef int32_t* renumber = <int32_t*>address(table) + 1  # a dropped row's code is -1
    cdef int64_t* owner = <int64_t*>address(owners) + 1
    cdef Py_ssize_t fit, position, row
    for fit in range(len(counts)):
        for position in range(start[fit], start[fit + 1]):
            row = rows[position] if rows else position
            if owner[given[row]] != fit:
                owner[given[row]], renumber[given[row]] = fit, count[fit]
                count[fit] += 1
            out[row] = renumber[given[row]]
    return local, counts
