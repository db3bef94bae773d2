"""Per-row values of a model, for the methods that return them and the meats that need them."""

import numpy as np

from fastsandwich.errors import InputError

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport each_tile

CHANGED = "the data have changed since the fit; fit again, or fit to a copy"


cdef struct Output:
    double* data
    Py_ssize_t offset  # of the source from the tile, in doubles
    int width

cdef struct Job:
    char* used
    uint64_t* fingerprints  # of each tile
    Output* outputs
    int count
    bint evaluated
    bint scores
    const double* root
    const double* basis  # a row of weights on the scores for each of `columns`
    int columns


cdef void change_basis(Job* job, Tile* tile, int width, double* out) noexcept nogil:
    """Most weights are zero, since few columns are more than centred."""
    cdef Py_ssize_t a, j
    memset(out, 0, 8 * LD * <size_t>job.columns)
    for a in range(job.columns):
        for j in range(width):
            if job.basis[a * width + j] != 0:
                axpy(job.basis[a * width + j], tile.s + j * LD, out + a * LD, tile.padded)


cdef void store(
    const double* source, Py_ssize_t width, const Py_ssize_t* place, int count, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* row
    if width == 1 and count and place[count - 1] - place[0] == count - 1:
        memcpy(out + place[0], source, 8 * count)
        return
    for i in range(count):
        row = out + place[i] * width
        for j in range(width):
            row[j] = source[j * LD + i]


cdef void observe_tile(
    void* context, Model model, Tile* tile, Py_ssize_t position, double* scratch
) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t place[TILE]
    cdef Py_ssize_t i, o, span
    cdef const int64_t* order = model.rows.order
    cdef Output* output
    cdef const double* source
    cdef int width
    model.load(tile, position)
    if job.fingerprints:
        job.fingerprints[position // TILE] = model.fingerprint(tile)
    if job.evaluated:
        model.evaluate(tile)
    if job.scores:
        width = model.scores(tile, NULL)
        if job.basis:
            change_basis(job, tile, width, scratch)
    if job.root:
        model.leverage(tile, job.root, tile.multiplier)
    if tile.count == TILE:
        memset(job.used + position, True, TILE)
        for i in range(TILE):
            place[i] = position + i
    else:
        span = min(<Py_ssize_t>TILE, model.rows.n - position)
        memset(job.used + position, False, span)
        for o in range(job.count):
            output = &job.outputs[o]
            memset(output.data + position * output.width, 0, 8 * span * output.width)
        for i in range(tile.count):
            while (order[position] if order else position) != tile.row[i]:
                position += 1
            place[i] = position
            job.used[position] = True
            position += 1
    for o in range(job.count):
        output = &job.outputs[o]
        source = <double*>tile + output.offset
        if job.basis and source == tile.s:
            source = scratch
        store(source, output.width, place, tile.count, output.data)


cdef tuple locate(Model model, Tile* tile, str name):
    """Where a quantity stands in the tile, and its number of columns (0 for a vector)."""
    cdef int pairs = model.m * (model.m + 1) // 2
    return {
        "y": (<size_t>tile.y, 0),
        "w": (<size_t>tile.w, 0),
        "f": (<size_t>tile.f, 0),
        "loglik": (<size_t>tile.loglik, 0),
        "leverage": (<size_t>tile.multiplier, 0),
        "x": (<size_t>tile.x, model.k),
        "eta": (<size_t>tile.eta, model.m),
        "u": (<size_t>tile.u, model.m),
        "h": (<size_t>tile.h, pairs),
        "expected": (<size_t>tile.expected, pairs),
        "scores": (<size_t>tile.s, model.rank()),
    }[name]


def observe(Model model not None, names, int threads, root=None, basis=None, fingerprint=None):
    """A mask of the rows in use, then an array per name with zeros for the other rows.

    The names are the tile's, in the working basis; "leverage" needs `root`. With a `basis`,
    "scores" are multiplied by that matrix. Given a sweep's `fingerprint`, the rows must still
    have it.
    """
    cdef list memory = []
    cdef Py_ssize_t n = model.rows.n
    cdef int o
    cdef Tile* layout = model.new_tile(memory)
    cdef Job job
    job.count, job.scores = len(names), "scores" in names
    job.evaluated = not {"x", "y", "w", "f", "eta"}.issuperset(names)
    found = None if fingerprint is None else np.empty((n + TILE - 1) // TILE, np.uint64)
    job.fingerprints = <uint64_t*>address(found)
    job.root = <const double*>address(root)
    weights = None if basis is None else np.ascontiguousarray(basis.T, dtype=float)
    if weights is not None and weights.shape[1] != model.rank():
        raise ValueError("the basis needs a row for each score")
    job.basis, job.columns = <const double*>address(weights), 0 if basis is None else len(weights)
    arrays = [np.empty(n, dtype=bool)]
    job.used = <char*>address(arrays[0])
    job.outputs = <Output*>allocate(memory, job.count * sizeof(Output))
    for o, name in enumerate(names):
        source, width = locate(model, layout, name)
        if name == "scores" and basis is not None:
            width = job.columns
        arrays.append(np.empty((n, width) if width else n))
        job.outputs[o] = Output(
            <double*>address(arrays[o + 1]), (source - <size_t>layout) // 8, width or 1
        )
    each_tile(observe_tile, &job, model, threads, job.columns)
    if found is not None and found.sum() != fingerprint:
        raise InputError(CHANGED)
    return arrays
