# build: per instruction set
"""Copy a model's rows, once, into the order and layout that the passes over groups read."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.simd cimport LANES, vec
from fastsandwich.kernels.base.tile cimport LD, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport each_tile

cnp.import_array()


cdef struct Job:
    const char* real
    vec* data
    Py_ssize_t stride


def deal(codes, following, int64_t spread_end, order):
    """Write each row's index at its group's `following` place in `order`; skip a negative code.

    A group runs across the lanes if it lies before `spread_end`, and otherwise down one lane.
    """
    cdef const int32_t* code = <int32_t*>address(codes)
    cdef int64_t* place = <int64_t*>address(following)
    cdef int64_t* out = <int64_t*>address(order)
    cdef Py_ssize_t i, n = len(codes)
    with nogil:
        for i in range(n):
            if code[i] >= 0:
                out[place[code[i]]] = i
                place[code[i]] += 1 if place[code[i]] < spread_end else LANES


cdef void pack_tile(
    void* context, Model model, Tile* tile, Py_ssize_t start, double* scratch
) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, j
    cdef vec* out = job.data + start // LANES * job.stride
    model.load(tile, start)
    for i in range(tile.count):
        tile.trials[i] *= job.real[start + i]
        tile.y[i] *= tile.trials[i]  # the tile holds proportions
    for i in range(tile.count // LANES):
        out[0], out[1] = (<vec*>tile.y)[i], (<vec*>tile.trials)[i]
        out[2] = (<vec*>tile.offset)[i]
        out += 3
        for j in range(model.k):
            if model.free[j]:
                out[0] = (<vec*>(tile.x + j * LD))[i]
                out += 1


def pack(Model model not None, real, data, int workers):
    """Fill `data` from a model whose rows are all in use. Rows that are not `real` only pad."""
    cdef Job job = Job(<char*>address(real), <vec*>address(data), data.shape[1])
    each_tile(pack_tile, &job, model, workers)
