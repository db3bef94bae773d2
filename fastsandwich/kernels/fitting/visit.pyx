"""The parallel loop over a model's tiles, for passes that write per-row output and sum nothing."""

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport allocate, doubles
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model


cdef struct Loop:
    Visit visit
    void* job
    void* model
    Tile** tiles
    double** scratch


cdef int useful_workers(Model model, Py_ssize_t rows, int threads) noexcept nogil:
    """At most `threads`, and few enough that each has tens of microseconds of work."""
    cdef double work = rows * (40 + model.size * (8 + 0.15 * model.k))
    cdef double least = max(4 * TILE, model.size // 2)  # rows that outweigh a worker's own sums
    threads = parallel.affordable(threads, 2.0 * model.size * model.size)
    return <int>max(1.0, min(<double>threads, work / 5e5, rows / least))


cdef int visit_tile(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Loop* loop = <Loop*>context
    loop.visit(loop.job, <Model>loop.model, loop.tiles[worker], block * TILE, loop.scratch[worker])
    return 0


cdef int each_tile(
    Visit visit, void* job, Model model, int threads, Py_ssize_t scratch_columns=0
) except -1:
    cdef list memory = []
    cdef int worker, workers = useful_workers(model, model.rows.n, threads)
    cdef Loop loop = Loop(
        visit, job, <void*>model, <Tile**>allocate(memory, workers * sizeof(Tile*)),
        <double**>allocate(memory, workers * sizeof(double*)),
    )
    for worker in range(workers):
        loop.tiles[worker] = model.new_tile(memory)
        if scratch_columns:
            loop.scratch[worker] = doubles(memory, LD * scratch_columns)
    return parallel.each(visit_tile, &loop, (model.rows.n + TILE - 1) // TILE, workers)
