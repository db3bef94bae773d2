# build: per instruction set
"""Integers from a narrow range as int32 codes 0, 1, ... G - 1, with a row that has each code."""

import numpy as np

from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate

cdef enum:
    BLOCK = 16384

cdef struct Job:
    const int64_t* values
    Py_ssize_t n
    int64_t* bounds  # least and greatest, a cache line per worker
    int64_t low
    int32_t* codes
    int64_t* witness  # 1 + a row with each value, in a table per worker
    Py_ssize_t ld
    const int32_t* renumber


cdef int find_bounds(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t low = job.bounds[8 * worker], high = job.bounds[8 * worker + 1]
    cdef Py_ssize_t i
    for i in range(block * BLOCK, min((block + 1) * BLOCK, job.n)):
        low, high = min(low, job.values[i]), max(high, job.values[i])
    job.bounds[8 * worker], job.bounds[8 * worker + 1] = low, high
    return 0


cdef int subtract(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i
    cdef int64_t* witness = job.witness + worker * job.ld
    cdef Py_ssize_t first = block * BLOCK, last = min(first + BLOCK, job.n)
    for i in range(first, last):
        job.codes[i] = job.values[i] - job.low
    for i in range(first, last):
        witness[job.codes[i]] = i + 1
    return 0


cdef int close_gaps(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i
    for i in range(block * BLOCK, min((block + 1) * BLOCK, job.n)):
        job.codes[i] = job.renumber[job.codes[i]]
    return 0


cdef int run(parallel.Task task, Job* job, int workers) except -1:
    cdef int status
    with nogil:
        status = parallel.run(task, job, (job.n + BLOCK - 1) // BLOCK, workers)
    return parallel.check(status)


def code_range(values, int threads):
    """Code int64 values in increasing order, or return None if they span more than their number."""
    cdef list memory = []
    cdef Job job
    cdef int w, workers = max(1, min(threads, len(values) // (4 * BLOCK)))
    job.values, job.n = <const int64_t*>address(values), len(values)
    job.bounds = <int64_t*>allocate(memory, 64 * workers)
    for w in range(workers):
        job.bounds[8 * w], job.bounds[8 * w + 1] = INT64_MAX, INT64_MIN
    run(find_bounds, &job, workers)
    low = min([job.bounds[8 * w] for w in range(workers)])
    span = max([job.bounds[8 * w + 1] for w in range(workers)]) - low + 1
    if not 0 < span <= min(job.n + 4096, 2147483647):
        return None
    job.ld = span + 8  # the tables share no cache line
    tables = np.zeros((max(1, min(workers, job.n // span)), job.ld), np.int64)
    codes = np.empty(job.n, np.int32)
    job.low, job.codes, job.witness = low, <int32_t*>address(codes), <int64_t*>address(tables)
    run(subtract, &job, len(tables))
    witness = tables[0, :span]
    for table in tables[1:]:
        np.maximum(witness, table[:span], out=witness)
    found = witness != 0
    if not found.all():
        present = found.nonzero()[0]
        renumber = np.zeros(span, np.int32)
        renumber[present] = np.arange(len(present), dtype=np.int32)
        job.renumber = <const int32_t*>address(renumber)
        run(close_gaps, &job, workers)
        witness = witness.take(present)
    return codes, witness - 1
