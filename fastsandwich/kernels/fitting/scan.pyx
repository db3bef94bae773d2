# build: per instruction set
"""Find the rows of a design that are not finite. Clean data never pay for this pass."""

import numpy as np

from libc.float cimport DBL_MAX
from libc.math cimport fabs

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.data.rows cimport Rows
from fastsandwich.kernels.families.family cimport Family
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.sweep cimport useful_workers


cdef struct Job:
    void* model
    Tile** tiles
    char* found
    double limit


cdef int scan_tile(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Tile* tile = job.tiles[worker]
    cdef Py_ssize_t i, j, start = block * TILE
    cdef double limit = job.limit, value
    tile.count = min(<Py_ssize_t>TILE, (<Model>job.model).rows.n - start)
    for i in range(tile.count):
        tile.row[i], tile.multiplier[i] = start + i, 0
    (<Model>job.model).rows.load_design(tile, (<Model>job.model).centre, start)
    for j in range(1, (<Model>job.model).k):
        for i in range(TILE):
            value = fabs(tile.x[j * LD + i])
            tile.multiplier[i] += 1.0 if (value != value) | (value > limit) else 0.0
    for i in range(tile.count):
        job.found[start + i] = tile.multiplier[i] != 0
    return 0


def rows_beyond(Rows rows not None, int threads, double limit=DBL_MAX):
    """A mask of the rows whose design holds a NaN, or a magnitude above `limit`."""
    cdef Model model = Model(rows.take(None), Family(), False)
    cdef list memory = []
    cdef int w, status, workers = useful_workers(model, rows.length, threads)
    found = np.zeros(rows.length, dtype=bool)
    cdef Job job = Job(
        <void*>model, <Tile**>allocate(memory, 8 * workers), <char*>address(found), limit
    )
    for w in range(workers):
        job.tiles[w] = model.new_tile(memory)
    with nogil:
        status = parallel.run(scan_tile, &job, (rows.length + TILE - 1) // TILE, workers)
    parallel.check(status)
    return found
