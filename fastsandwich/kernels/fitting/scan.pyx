# build: per instruction set
"""Find the rows of a design that are not finite. Clean data never pay for this pass."""

import numpy as np

from libc.float cimport DBL_MAX
from libc.math cimport fabs

from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.data.rows cimport Rows
from fastsandwich.kernels.families.family cimport Family
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport each_tile


cdef struct Job:
    char* found
    double limit


cdef void scan_tile(
    void* context, Model model, Tile* tile, Py_ssize_t start, double* scratch
) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, j
    cdef double limit = job.limit, value
    tile.count = min(<Py_ssize_t>TILE, model.rows.n - start)
    for i in range(tile.count):
        tile.row[i], tile.multiplier[i] = start + i, 0
    model.rows.load_design(tile, model.centre, start)
    for j in range(1, model.k):
        for i in range(TILE):
            value = fabs(tile.x[j * LD + i])
            tile.multiplier[i] += 1.0 if (value != value) | (value > limit) else 0.0
    for i in range(tile.count):
        job.found[start + i] = tile.multiplier[i] != 0


def rows_beyond(Rows rows not None, int threads, double limit=DBL_MAX):
    """A mask of the rows whose design holds a NaN, or a magnitude above `limit`."""
    found = np.zeros(rows.length, dtype=bool)
    cdef Job job = Job(<char*>address(found), limit)
    each_tile(scan_tile, &job, Model(rows.take(None), Family(), False), threads)
    return found
