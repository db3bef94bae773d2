# build: per instruction set
"""Cross-products of scores summed over runs of rows, with no table of the sums."""

import numpy as np

from libc.stdint cimport int64_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.linalg cimport gram
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile, round_up
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport useful_workers
from fastsandwich.kernels.meats.runs cimport load_runs


cdef struct Worker:
    Tile* tile
    double* sums  # a tile of the runs' sums, of which the last may be unfinished
    double* outer  # of the runs, then of the rows
    int64_t runs
    int64_t rows

cdef struct Job:
    void* model
    Worker* workers
    const int64_t* starts
    const int64_t* bounds
    bint by_row


cdef void flush(Worker* own, int filled, int width) noexcept nogil:
    cdef Py_ssize_t i, j
    gram(own.sums, width, NULL, round_up(filled), own.outer, width)
    for j in range(width):
        for i in range(round_up(filled)):
            own.sums[j * LD + i] = 0
    own.runs += filled


cdef int sum_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Worker* own = &job.workers[worker]
    cdef Tile* tile = own.tile
    cdef int64_t owner[TILE]
    cdef int64_t run = job.bounds[block], last = job.bounds[block + 1], current = -1, rows = 0
    cdef Py_ssize_t position, i, j, count, filled = 0, width = 0
    cdef const double* f = &tile.f[0] if (<Model>job.model).rows.f.data else <double*>NULL
    position = job.starts[run]
    while position < job.starts[last]:
        count = load_runs(<Model>job.model, tile, position, job.starts, run, last, owner)
        position += TILE
        width = (<Model>job.model).scores(tile, f)
        for i in range(count):
            if filled == TILE and owner[i] != current:
                flush(own, filled, width)
                filled = 0
            filled += owner[i] != current
            current = run = owner[i]
            for j in range(width):
                own.sums[j * LD + filled - 1] += tile.s[j * LD + i]
        rows += count
        if job.by_row:
            for j in range(width):
                for i in range(count, round_up(count)):
                    tile.s[j * LD + i] = 0
            gram(tile.s, width, NULL, round_up(count), own.outer + width * width, width)
    flush(own, filled, width)
    own.rows += rows
    return 0


def run_outer(Model model not None, starts, bounds, int threads, bint by_row):
    """The cross-products of the runs' summed scores, and the number of runs with rows in use.

    With `by_row`, each is less the same for the rows taken singly.
    """
    cdef list memory = []
    cdef Py_ssize_t width = model.rank(), blocks = len(bounds) - 1
    cdef int worker, workers = useful_workers(model, model.rows.n, threads)
    cdef Job job
    job.model, job.by_row = <void*>model, by_row
    job.starts, job.bounds = <const int64_t*>address(starts), <const int64_t*>address(bounds)
    job.workers = <Worker*>allocate(memory, workers * sizeof(Worker))
    outer = np.zeros((workers, 2, width, width))
    for worker in range(workers):
        job.workers[worker].tile = model.new_tile(memory)
        job.workers[worker].sums = doubles(memory, width * LD)
        job.workers[worker].outer = <double*>address(outer[worker])
    parallel.each(sum_block, &job, blocks, workers)
    cdef int64_t count = 0
    for worker in range(workers):
        count += job.workers[worker].runs - by_row * job.workers[worker].rows
    lower = (outer[:, 0] - outer[:, 1]).sum(axis=0)
    return lower + np.tril(lower, -1).T, count
