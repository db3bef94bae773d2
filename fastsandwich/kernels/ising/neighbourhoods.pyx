# build: per instruction set
"""Count the sites of Ising lattices by their spin and the sum of their neighbours.

A site's kind is 9 * (spin is +1) + (the neighbours' sum + 4). Every fit needs only these counts.
"""

from libc.stdint cimport int64_t, uint8_t

from fastsandwich.kernels.base.parallel cimport check, run

import numpy as np

cdef enum:
    KINDS = 18
    BAND = 65536  # sites in a block of work

cdef struct Job:
    const uint8_t* up
    Py_ssize_t rows, cols, band
    bint periodic, paired
    int64_t* sites  # by block and kind
    int64_t* pairs  # by worker and two kinds
    uint8_t* scratch


cdef void classify(const Job* job, const uint8_t* up, Py_ssize_t row, uint8_t* kind) noexcept nogil:
    """A torus with a side of one joins a site to itself, which is no neighbour."""
    cdef Py_ssize_t i, cols = job.cols, last = job.cols - 1
    cdef bint wraps = job.periodic and job.rows > 1
    cdef int above = row > 0 or wraps, below = row < job.rows - 1 or wraps
    cdef const uint8_t* here = up + row * cols
    cdef const uint8_t* north = up + (row + job.rows - 1) % job.rows * cols
    cdef const uint8_t* south = up + (row + 1) % job.rows * cols
    for i in range(cols):
        kind[i] = 4 + 9 * here[i] + above * (2 * north[i] - 1) + below * (2 * south[i] - 1)
    for i in range(1, last):
        kind[i] += 2 * (here[i - 1] + here[i + 1] - 1)
    if last:
        kind[0] += 2 * here[1] - 1 + job.periodic * (2 * here[last] - 1)
        kind[last] += 2 * here[last - 1] - 1 + job.periodic * (2 * here[0] - 1)


cdef int count_band(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, row, cols = job.cols, bands = (job.rows + job.band - 1) // job.band
    cdef Py_ssize_t first = block % bands * job.band
    cdef const uint8_t* up = job.up + block // bands * job.rows * cols
    cdef uint8_t* kind = job.scratch + worker * (2 * cols + 64)
    cdef uint8_t* below = kind + cols
    cdef int64_t* sites = job.sites + block * KINDS
    cdef int64_t* pairs = job.pairs + worker * KINDS * KINDS
    classify(job, up, first, kind)
    for row in range(first, min(first + job.band, job.rows)):
        classify(job, up, (row + 1) % job.rows, below)
        for i in range(cols):
            sites[kind[i]] += 1
        # A side of two has two edges between the same sites, which are still one pair.
        if job.paired:
            for i in range(cols - 1):
                pairs[KINDS * kind[i] + kind[i + 1]] += 1
            if job.periodic and cols > 2:
                pairs[KINDS * kind[cols - 1] + kind[0]] += 1
            if row < job.rows - 1 or (job.periodic and job.rows > 2):
                for i in range(cols):
                    pairs[KINDS * kind[i] + below[i]] += 1
        kind, below = below, kind
    return 0


def count(up, bint periodic, bint paired, int threads):
    """The (lattices, 18) counts of sites and, if `paired`, the (18, 18) of neighbouring pairs.

    `up` is a C-contiguous stack of booleans.
    """
    cdef Job job
    job.rows, job.cols = up.shape[1:]
    job.periodic, job.paired, job.band = periodic, paired, 1 + BAND // job.cols
    cdef Py_ssize_t bands = (job.rows + job.band - 1) // job.band, blocks = len(up) * bands
    cdef int status, workers = threads if up.size > 2 * BAND else 1
    sites = np.zeros((len(up), bands, KINDS), np.int64)
    pairs = np.zeros((workers, KINDS, KINDS), np.int64)
    scratch = np.empty(workers * (2 * job.cols + 64), np.uint8)
    job.up, job.scratch = <uint8_t*><size_t>up.ctypes.data, <uint8_t*><size_t>scratch.ctypes.data
    job.sites, job.pairs = <int64_t*><size_t>sites.ctypes.data, <int64_t*><size_t>pairs.ctypes.data
    with nogil:
        status = run(count_band, &job, blocks, workers)
    check(status)
    return sites.sum(axis=1), pairs.sum(axis=0)
