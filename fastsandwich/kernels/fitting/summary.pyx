# build: per instruction set
"""The weighted mean, variance and range of y or its logarithm, from which a distribution starts."""

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport allocate
from fastsandwich.kernels.base.simd cimport log
from fastsandwich.kernels.base.tile cimport TILE, Tile
from fastsandwich.kernels.families.family cimport Family
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport useful_workers

cnp.import_array()

cdef enum:
    BLOCK = 32  # tiles

# One running value per place in the tile, since a compiler may not reorder a single sum.
cdef struct Running:
    double weight[TILE]
    double first[TILE]
    double second[TILE]
    double low[TILE]
    double high[TILE]
    Tile* tile
    Py_ssize_t invalid
    char padding[48]  # the next worker's sums start on a cache line

cdef struct Job:
    void* model
    Running* workers
    bint logs
    double shift  # one of the values, so that the variance does not cancel


cdef class Within(Family):
    """No likelihood, but a range for the rows to be checked against."""

    def __cinit__(self, double low, double high):
        self.low, self.high = max(low, -DBL_MAX), min(high, DBL_MAX)


cdef void load(Model model, Tile* tile, Py_ssize_t start, bint logs) noexcept nogil:
    cdef int i
    model.rows.load(tile, start, model.centre, model.family.low, model.family.high)
    for i in range(tile.padded if logs else 0):
        tile.y[i] = log(tile.y[i])


cdef int add_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Running* sums = &job.workers[worker]
    cdef Tile* tile = sums.tile
    cdef Py_ssize_t t, i
    cdef double y, w, shift = job.shift
    for t in range(block * BLOCK, (block + 1) * BLOCK):
        if t * TILE >= (<Model>job.model).rows.n:
            break
        load(<Model>job.model, tile, t * TILE, job.logs)
        sums.invalid += tile.invalid
        for i in range(tile.padded):
            y, w = tile.y[i], tile.w[i] * tile.f[i]
            sums.weight[i] += w
            sums.first[i] += w * (y - shift)
            sums.second[i] += w * (y - shift) * (y - shift)
            sums.low[i], sums.high[i] = min(sums.low[i], y), max(sums.high[i], y)
    return 0


def summarise(Model model not None, bint logs, int threads):
    """(mean, variance, least, greatest, invalid rows). Without rows, least > greatest."""
    cdef list memory = []
    cdef Py_ssize_t n = model.rows.n, start = 0, invalid = 0
    cdef int i, worker, status, workers = useful_workers(model, n, threads)
    cdef Job job = Job(<void*>model, <Running*>allocate(memory, workers * sizeof(Running)), logs, 0)
    cdef double weight = 0, first = 0, second = 0, low = INFINITY, high = -INFINITY
    cdef Running* sums
    for worker in range(workers):
        sums = &job.workers[worker]
        sums.tile = model.new_tile(memory)
        for i in range(TILE):
            sums.low[i], sums.high[i] = low, high
    with nogil:
        while start < n and not job.workers.tile.count:
            load(model, job.workers.tile, start, logs)
            job.shift, start = job.workers.tile.y[0], start + TILE
        status = parallel.run(add_block, &job, n // (BLOCK * TILE) + 1, workers)
    parallel.check(status)
    for worker in range(workers):
        sums = &job.workers[worker]
        invalid += sums.invalid
        for i in range(TILE):
            weight += sums.weight[i]
            first += sums.first[i]
            second += sums.second[i]
            low, high = min(low, sums.low[i]), max(high, sums.high[i])
    first /= weight
    return job.shift + first, second / weight - first * first, low, high, invalid
