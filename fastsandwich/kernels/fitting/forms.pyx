"""Linear and quadratic forms in each row of a design, for predictions and their variances."""

import numpy as np

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.linalg cimport combine
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.sweep cimport useful_workers


cdef struct Job:
    void* model
    Tile** tiles
    double** scratch
    const double* forms
    Py_ssize_t m
    Py_ssize_t terms
    double* out


cdef Tile* load(Job* job, int worker, Py_ssize_t block) noexcept nogil:
    (<Model>job.model).rows.load(job.tiles[worker], block * TILE, (<Model>job.model).centre, 0, 0)
    return job.tiles[worker]


cdef int linear_tile(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Tile* tile = load(job, worker, block)
    cdef int i, a, k = (<Model>job.model).k
    cdef double* z = job.scratch[worker]
    for a in range(job.m):
        combine(tile.x, k, job.forms + a * k, NULL, tile.padded, z)
        for i in range(tile.count):
            job.out[tile.row[i] * job.m + a] = z[i]
    return 0


cdef int quadratic_tile(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Tile* tile = load(job, worker, block)
    cdef int k = (<Model>job.model).k
    cdef Py_ssize_t i, a, b, term, m = job.m
    cdef double* z = job.scratch[worker]
    cdef double* sums = z + m * LD
    for i in range(m * m * LD):
        sums[i] = 0
    for term in range(job.terms):
        for a in range(m):
            combine(tile.x, k, job.forms + (term * m + a) * k, NULL, tile.padded, z + a * LD)
            for b in range(a + 1):
                for i in range(tile.padded):
                    sums[(a * m + b) * LD + i] += z[a * LD + i] * z[b * LD + i]
    for i in range(tile.count):
        for a in range(m):
            for b in range(m):
                job.out[(tile.row[i] * m + a) * m + b] = sums[(max(a, b) * m + min(a, b)) * LD + i]
    return 0


cdef evaluate(parallel.Task task, Model model, forms, out, int threads):
    cdef list memory = [np.ascontiguousarray(forms, dtype=float)]
    cdef int worker, status, workers = useful_workers(model, model.rows.n, threads)
    cdef Py_ssize_t m = out.shape[1]
    cdef Job job
    job.model, job.m, job.terms = <void*>model, m, len(forms)
    job.forms, job.out = <const double*>address(memory[0]), <double*>address(out)
    job.tiles = <Tile**>allocate(memory, workers * sizeof(Tile*))
    job.scratch = <double**>allocate(memory, workers * sizeof(double*))
    for worker in range(workers):
        job.tiles[worker] = model.new_tile(memory)
        job.scratch[worker] = doubles(memory, LD * (m + m * m if out.ndim == 3 else 1))
    with nogil:
        status = parallel.run(task, &job, (model.rows.n + TILE - 1) // TILE, workers)
    parallel.check(status)
    return out


def linear(Model model not None, forms, int threads):
    """`forms @ x` for each row x, with its leading one: from shape (m, k) to (rows, m)."""
    return evaluate(linear_tile, model, forms, np.zeros((model.rows.length, len(forms))), threads)


def quadratic(Model model not None, roots, int threads):
    """Z'Z for each row x, where Z = roots @ x: from shape (terms, m, k) to (rows, m, m)."""
    m = roots.shape[1]
    return evaluate(quadratic_tile, model, roots, np.zeros((model.rows.length, m, m)), threads)
