# build: per instruction set
"""Sums over clusters under many draws of wild weights.

A few clusters have few patterns of weights. Their sum under each is tabulated once, so a draw
costs one addition for the whole bundle.
"""

from libc.stdint cimport uint8_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.simd cimport LANES, splat, vec

cdef enum:
    ROWS = 256  # of a table
    TABLES = 8  # in use at once


cdef struct Job:
    const double* terms
    const uint8_t* picks
    double* sums
    vec** tables
    Py_ssize_t bundles, size, points, width, draws, parts


cdef void tabulate(Job* job, const double* terms, vec* table) noexcept nogil:
    """Row r is the sum in which the c-th cluster takes the c-th digit of r, the lowest first."""
    cdef Py_ssize_t cluster, point, r, filled = 1
    cdef vec term
    table[0] = splat(0)
    for cluster in range(job.size):
        for point in range(job.points - 1, -1, -1):
            term = (<const vec*>(terms + (cluster * job.points + point) * job.width))[0]
            for r in range(filled):
                table[point * filled + r] = table[r] + term
        filled *= job.points


cdef int add_part(void* context, int worker, Py_ssize_t part) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef vec* tables = job.tables[worker]
    cdef vec* out
    cdef vec total
    cdef const uint8_t* picks
    cdef Py_ssize_t group, first, column, t, count, draw, draws = job.draws, width = job.width
    cdef Py_ssize_t stride = job.size * job.points * width
    for group in range((job.bundles + TABLES - 1) // TABLES):
        first = group * TABLES
        count, picks = min(<Py_ssize_t>TABLES, job.bundles - first), job.picks + first * draws
        for column in range(width // LANES):
            for t in range(count):
                tabulate(job, job.terms + (first + t) * stride + column * LANES, tables + t * ROWS)
            for draw in range(draws * part // job.parts, draws * (part + 1) // job.parts):
                out = <vec*>(job.sums + draw * width) + column
                total = out[0]
                if count == TABLES:
                    for t in range(TABLES):
                        total += tables[t * ROWS + picks[t * draws + draw]]
                else:
                    for t in range(count):
                        total += tables[t * ROWS + picks[t * draws + draw]]
                out[0] = total
    return 0


def add_draws(terms, picks, sums, int threads):
    """Add to each row of `sums` one term of every cluster, as that draw's `picks` choose.

    `terms` is (bundles, clusters in each, values of a weight, width), with a width that is a
    multiple of 8, and `picks` is (bundles, draws) of uint8.
    """
    cdef list memory = []
    cdef Job job
    cdef int worker, status
    job.bundles, job.size, job.points, job.width = terms.shape
    job.draws = len(sums)
    job.parts = max(1, min(threads, job.draws // 1000, job.draws * job.bundles // 50000))
    job.terms, job.sums = <const double*>address(terms), <double*>address(sums)
    job.picks = <const uint8_t*>address(picks)
    job.tables = <vec**>allocate(memory, job.parts * sizeof(vec*))
    for worker in range(job.parts):
        job.tables[worker] = <vec*>doubles(memory, TABLES * ROWS * LANES)
    with nogil:
        status = parallel.run(add_part, &job, job.parts, job.parts)
    parallel.check(status)
