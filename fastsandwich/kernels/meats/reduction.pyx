# build: per instruction set
"""Powers of I - H for each cluster, where H is its share of the information, by their series.

Everything is in the basis where the whole information is the identity. The shares then add up to
I, so all but a few are small and the series is short. Those few are handed back as they are.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.linalg cimport axpy, combine, dot, dots, gram
from fastsandwich.kernels.base.simd cimport LANES, splat, vec
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.meats.runs cimport load_runs

cdef double LARGE = 0.4  # a bound on H's eigenvalues, past which the series is too slow


cdef struct Worker:
    Tile* tile
    double* share  # H, or for a small cluster the rows Z with H = Z'Z
    double* transposed  # Z'
    double* terms[3]  # rows: the score, then the contrasts
    int rows  # of Z; -1 if `share` is H

cdef struct Job:
    void* model
    Worker* workers
    const int64_t* starts
    const int64_t* bounds
    const double* root
    const double* contrasts
    Py_ssize_t p, q, ld, height, width
    double power
    double* scores
    double* plain
    double* adjusted
    double* shares
    int32_t* large


cdef void product(
    const double* left, const double* right, Py_ssize_t rows, Py_ssize_t inner, Py_ssize_t width,
    Py_ssize_t ld, double* out,
) noexcept nogil:
    """out = left right, four rows and a vector of columns at a time."""
    cdef vec sums[4]
    cdef Py_ssize_t first, column, a, i
    for column in range((width + LANES - 1) // LANES):
        for first in range(0, rows, 4):
            for i in range(4):
                sums[i] = splat(0)
            for a in range(inner):
                for i in range(4):
                    sums[i] += left[(first + i) * ld + a] * (<const vec*>(right + a * ld))[column]
            for i in range(4):
                (<vec*>(out + (first + i) * ld))[column] = sums[i]


cdef void add_rows(Job* job, Worker* own, int64_t run, int first, int last) noexcept nogil:
    """Add some rows of the tile, whose whitened design is in `s`, to their cluster."""
    cdef Tile* tile = own.tile
    cdef double* score = job.scores + (run - job.bounds[0]) * job.width
    cdef Py_ssize_t i, j, low = first - first % LANES, span = last - low + (LANES - 1)
    cdef double weight, u
    for j in range(job.width - job.p):
        score[job.p + j] += dot(tile.u + (1 + j) * LD + first, tile.f + first, last - first)
    if own.rows >= 0:
        for i in range(first, last):
            weight, u = sqrt(tile.f[i] * tile.expected[i]), tile.f[i] * tile.u[i]
            for j in range(job.p):
                score[j] += u * tile.s[j * LD + i]
                own.share[own.rows * job.ld + j] = weight * tile.s[j * LD + i]
                own.transposed[j * job.ld + own.rows] = weight * tile.s[j * LD + i]
            own.rows += 1
        return
    span -= span % LANES
    for i in range(low, low + span):
        weight = tile.f[i] if first <= i < last else 0
        tile.multiplier[i], tile.loglik[i] = weight * tile.expected[i], weight * tile.u[i]
    gram(tile.s + low, job.p, tile.multiplier + low, span, own.share, job.ld)
    dots(tile.s + low, job.p, tile.loglik + low, span, score)


cdef void finish(Job* job, Worker* own, Py_ssize_t slot) noexcept nogil:
    cdef Py_ssize_t i, j, p = job.p, ld = job.ld, size = job.q * ld
    cdef double* term = own.terms[0]
    cdef double* following = own.terms[1]
    cdef double* score = job.scores + slot * job.width
    cdef double bound, rest = 1, coefficient = 1
    if own.rows < 0:
        for i in range(p):
            for j in range(i):
                own.share[j * ld + i] = own.share[i * ld + j]
        bound = sqrt(dot(own.share, own.share, p * ld))
    else:
        bound = dot(own.share, own.share, own.rows * ld)
    if not bound <= LARGE:
        job.large[slot] = own.rows
        memcpy(job.shares + slot * p * ld, own.share, 8 * ld * (p if own.rows < 0 else own.rows))
        return
    memcpy(term, score, 8 * p)
    memcpy(term + ld, job.contrasts, 8 * size)
    i = 0
    while rest > 1e-15:
        if own.rows < 0:
            product(term, own.share, job.height, p, p, ld, following)
        else:
            product(term, own.transposed, job.height, p, own.rows, ld, own.terms[2])
            product(own.terms[2], own.share, job.height, own.rows, p, ld, following)
        term, following = following, term
        if i == 0:
            memcpy(job.plain + slot * size, term + ld, 8 * size)
        axpy(coefficient, term + ld, job.adjusted + slot * size, size)
        i += 1
        coefficient *= (i - 1 - job.power) / i
        axpy(coefficient, term, score, p)
        rest *= bound


cdef int reduce_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Worker* own = &job.workers[worker]
    cdef Tile* tile = own.tile
    cdef int64_t owner[TILE]
    cdef int64_t run = job.bounds[block], last = job.bounds[block + 1], current = -1
    cdef Py_ssize_t position, j, k = (<Model>job.model).k
    cdef int first, end, count
    cdef Py_ssize_t size = job.q * job.ld
    memset(job.plain + (run - job.bounds[0]) * size, 0, 8 * (last - run) * size)
    memset(job.adjusted + (run - job.bounds[0]) * size, 0, 8 * (last - run) * size)
    position = job.starts[run]
    while position < job.starts[last]:
        count = load_runs(<Model>job.model, tile, position, job.starts, run, last, owner)
        position += TILE
        for j in range(job.p):  # the root is triangular, but for the columns that are not free
            combine(tile.x, k - job.p + j + 1, job.root + j * k, NULL, tile.padded, tile.s + j * LD)
        first = 0
        while first < count:
            run, end = owner[first], first + 1
            while end < count and owner[end] == run:
                end += 1
            if run != current:
                if current >= 0:
                    finish(job, own, current - job.bounds[0])
                current = run
                own.rows = 0 if 2 * (job.starts[run + 1] - job.starts[run]) <= job.p else -1
                if own.rows:
                    memset(own.share, 0, 8 * job.p * job.ld)
            add_rows(job, own, run, first, end)
            first = end
        if position % (1024 * TILE) < TILE and parallel.interrupted():
            return -1
    if current >= 0:
        finish(job, own, current - job.bounds[0])
    return 0


def reduce_runs(Model model not None, starts, bounds, root, contrasts, double power, int workers):
    """For each run from bounds[0] to bounds[-1], with A = (I - H)**power and s its score:

    A s, followed by the ancillary scores; H c and H A c for each row c of `contrasts`; and `large`
    and `shares`. Where `large` is not 0, s is left as it is and the products are zero. `shares`
    then holds H if `large` is -1, and otherwise that many rows Z with H = Z'Z.
    """
    cdef list memory = []
    cdef Py_ssize_t blocks = len(bounds) - 1, runs = bounds[blocks] - bounds[0]
    cdef int worker, i
    cdef Job job
    job.model, job.power, job.p, job.q = <void*>model, power, len(root), len(contrasts)
    job.ld, job.height = (job.p + LANES - 1) // LANES * LANES, job.q // 4 * 4 + 4
    job.width = job.p + model.family.ancillary
    padded = np.zeros((job.q, job.ld))
    padded[:, :job.p] = contrasts
    job.starts, job.bounds = <const int64_t*>address(starts), <const int64_t*>address(bounds)
    job.root, job.contrasts = <const double*>address(root), <const double*>address(padded)
    job.workers = <Worker*>allocate(memory, workers * sizeof(Worker))
    for worker in range(workers):
        job.workers[worker].tile = model.new_tile(memory)
        job.workers[worker].share = doubles(memory, (2 * job.p + 3 * job.height) * job.ld)
        job.workers[worker].transposed = job.workers[worker].share + job.p * job.ld
        for i in range(3):
            job.workers[worker].terms[i] = (
                job.workers[worker].share + (2 * job.p + i * job.height) * job.ld
            )
    scores, large = np.zeros((runs, job.width)), np.zeros(runs, np.int32)
    plain, adjusted = np.empty((2, runs, job.q, job.ld))
    shares = np.empty((runs, job.p, job.ld))
    job.scores, job.large = <double*>address(scores), <int32_t*>address(large)
    job.plain, job.adjusted = <double*>address(plain), <double*>address(adjusted)
    job.shares = <double*>address(shares)
    parallel.each_balanced(reduce_block, &job, blocks, workers)
    return scores, plain[..., :job.p], adjusted[..., :job.p], large, shares[..., :job.p]
