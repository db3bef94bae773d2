# build: per instruction set
"""Sums over clusters under many draws of wild weights.

A bundle of a few clusters has few patterns of weights. Their sum under each is tabulated once, so
a draw costs one addition for the whole bundle. Weights are a function of the draw and the cluster,
so they do not depend on the threads.
"""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles, view
from fastsandwich.kernels.base.hashes cimport split_mix
from fastsandwich.kernels.base.products cimport whole_vectors
from fastsandwich.kernels.base.simd cimport LANES, splat, vec

cdef enum:
    ROWS = 256  # of a table
    TABLES = 8  # in use at once, for a group of bundles

cdef struct Worker:
    vec* tables
    vec* sums  # for each vector of columns, every draw's
    double* terms  # a row for each cluster of the group
    uint8_t* picks  # for each draw, a row of each table

cdef struct Job:
    const double* parts
    const double* moves
    const double* slopes
    const double* points
    Py_ssize_t clusters, k, width, first, draws
    int values, size, patterns  # of a weight; clusters in a bundle; values**size
    bint random
    uint64_t key
    Worker* workers


cdef void gather(const Job* job, Py_ssize_t first, double* terms) noexcept nogil:
    cdef Py_ssize_t g, j, k = job.k
    memset(terms, 0, 8 * TABLES * job.size * job.width)
    for g in range(first, min(first + TABLES * job.size, job.clusters)):
        terms[0], terms[1] = job.parts[g] * job.parts[g], job.parts[g]
        for j in range(k):
            terms[2 + j] = job.moves[g * k + j]
            terms[2 + k + j] = job.parts[g] * job.slopes[g * k + j]
        terms += job.width


cdef void pick(const Job* job, uint64_t group, uint8_t* picks) noexcept nogil:
    """The digits of the draw's number, or of a random one, in base `patterns`."""
    cdef Py_ssize_t draw, t
    cdef uint64_t word, key = split_mix(job.key, group), patterns = job.patterns
    if job.random and patterns == ROWS:
        for draw in range(job.draws):
            (<uint64_t*>picks)[draw] = split_mix(key, job.first + draw)
    elif job.random:  # a fraction of 56 bits is ample for four digits
        for draw in range(2 * job.draws):
            word = split_mix(key, 2 * job.first + draw) >> 8
            for t in range(TABLES // 2):
                word = (word & 0xFFFFFFFFFFFFFFULL) * patterns
                picks[draw * (TABLES // 2) + t] = word >> 56
    else:
        for draw in range(job.draws):
            word = job.first + draw
            for t in range(TABLES):
                picks[draw * TABLES + t] = word % patterns
                word //= patterns


cdef void tabulate(const Job* job, const double* terms, bint squared, vec* table) noexcept nogil:
    """Row r is the sum in which the c-th cluster takes the c-th digit of r, the lowest first."""
    cdef Py_ssize_t cluster, value, r, filled = 1
    cdef vec term
    table[0] = splat(0)
    for cluster in range(job.size):
        for value in range(job.values - 1, -1, -1):
            term = (<const vec*>(terms + cluster * job.width))[0] * job.points[value]
            if squared:
                (<double*>&term)[0] *= job.points[value]
            for r in range(filled):
                table[value * filled + r] = table[r] + term
        filled *= job.values


cdef int add_group(void* context, int worker, Py_ssize_t group) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Worker own = job.workers[worker]
    cdef Py_ssize_t column, t, draw, draws = job.draws, bundle = job.size * job.width
    cdef const double* terms
    cdef vec total
    gather(job, group * TABLES * job.size, own.terms)
    pick(job, group, own.picks)
    for column in range(job.width // LANES):
        for t in range(TABLES):
            terms = own.terms + t * bundle + column * LANES
            tabulate(job, terms, not column, own.tables + t * ROWS)
        for draw in range(draws):
            total = own.sums[column * draws + draw]
            for t in range(TABLES):
                total += own.tables[t * ROWS + own.picks[draw * TABLES + t]]
            own.sums[column * draws + draw] = total
    return 0


def draw_sums(parts, moves, slopes, points, key, Py_ssize_t first, Py_ssize_t draws, int threads):
    """For the draws from `first` on, a column of sums over clusters: (v n)**2, v n, v a, v n m.

    n, a and m are the rows of `parts`, `moves` and `slopes`, and v is one of `points`. It is drawn
    at random by the 64-bit `key`; with None, draw d takes the d-th of all the patterns.
    """
    cdef list memory = []
    cdef Job job
    job.parts, job.points = <const double*>address(parts), <const double*>address(points)
    job.moves, job.slopes = <const double*>address(moves), <const double*>address(slopes)
    job.clusters, job.k = moves.shape
    job.width, job.first, job.draws = whole_vectors(2 + 2 * job.k), first, draws
    job.random, job.key = key is not None, key or 0
    job.values, job.size, job.patterns = len(points), 0, 1
    while job.patterns * job.values <= ROWS:
        job.size, job.patterns = job.size + 1, job.patterns * job.values
    cdef Py_ssize_t groups = (job.clusters - 1) // (TABLES * job.size) + 1
    cdef int worker, workers = max(1, min(threads, groups // 4))
    cdef double* sums = doubles(memory, workers * draws * job.width)
    job.workers = <Worker*>allocate(memory, workers * sizeof(Worker))
    for worker in range(workers):
        job.workers[worker] = Worker(
            <vec*>doubles(memory, TABLES * ROWS * LANES), <vec*>(sums + worker * draws * job.width),
            doubles(memory, TABLES * job.size * job.width), <uint8_t*>doubles(memory, draws),
        )
    parallel.each(add_group, &job, groups, workers)
    total = view(memory, sums, (workers, draws * job.width)).sum(axis=0)
    return total.reshape(-1, draws, LANES).swapaxes(1, 2).reshape(-1, draws)[: 2 + 2 * job.k]
