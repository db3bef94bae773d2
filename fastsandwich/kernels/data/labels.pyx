# build: per instruction set
"""Integers from a narrow range as int32 codes 0, 1, ... G - 1, and codes renumbered."""

import numpy as np

from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t

from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.data.keys cimport (
    BLOCK,
    Keys,
    as_keys,
    block_length,
    each_block,
    load_keys,
    workers_for,
)


cdef struct Job:
    Keys keys
    int64_t* bounds  # least and greatest, a cache line per worker
    int64_t low
    char* seen  # a flag for each value in the range, in a table for each of `tables` workers
    Py_ssize_t span
    int tables
    int32_t* codes
    int32_t* table  # the code of each value
    int64_t* before  # the values seen in earlier blocks of the range
    int64_t* levels


cdef int find_bounds(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t buffer[BLOCK]
    cdef const int64_t* keys = load_keys(job.keys, block, buffer)
    cdef int64_t low = job.bounds[8 * worker], high = job.bounds[8 * worker + 1]
    cdef Py_ssize_t i
    for i in range(block_length(job.keys.n, block)):
        low, high = min(low, keys[i]), max(high, keys[i])
    job.bounds[8 * worker], job.bounds[8 * worker + 1] = low, high
    return 0


cdef int subtract(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int64_t buffer[BLOCK]
    cdef const int64_t* keys = load_keys(job.keys, block, buffer)
    cdef int32_t* codes = job.codes + block * BLOCK
    cdef char* seen = job.seen + worker * (job.span + 64)
    cdef Py_ssize_t i, count = block_length(job.keys.n, block)
    for i in range(count):
        codes[i] = keys[i] - job.low
    for i in range(count):
        seen[codes[i]] = 1
    return 0


cdef int count_seen(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef char* seen = job.seen + block * BLOCK
    cdef Py_ssize_t i, table, count = block_length(job.span, block)
    cdef int found = 0
    for table in range(1, job.tables):
        for i in range(count):
            seen[i] |= seen[table * (job.span + 64) + i]
    for i in range(count):
        found += seen[i]
    job.before[block + 1] = found
    return 0


cdef int number_seen(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i = block * BLOCK, code = job.before[block]
    while code < job.before[block + 1]:
        job.table[i], job.levels[code] = code, job.low + i
        code += job.seen[i]
        i += 1
    return 0


cdef int look_up(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef const int32_t* old = <const int32_t*>job.keys.data + block * BLOCK
    cdef int32_t* new = job.codes + block * BLOCK
    cdef Py_ssize_t i
    for i in range(block_length(job.keys.n, block)):
        new[i] = job.table[old[i]] if old[i] >= 0 else -1
    return 0


def renumber(codes, table, int threads=1, out=None):
    """`table[codes]` for int32 vectors, except that a negative code gives -1."""
    cdef Job job
    out = np.empty(len(codes), np.int32) if out is None else out
    job.keys, job.table = as_keys(codes), <int32_t*>address(table)
    job.codes = <int32_t*>address(out)
    each_block(look_up, &job, job.keys.n, threads)
    return out


def code_range(values, int threads):
    """The codes and the sorted int64 levels of contiguous signed integers.

    None if they span more than their number.
    """
    cdef list memory = []
    cdef Job job
    job.keys = as_keys(values)
    cdef int w, workers = workers_for(job.keys.n, threads)
    job.bounds = <int64_t*>allocate(memory, 64 * workers)
    for w in range(workers):
        job.bounds[8 * w], job.bounds[8 * w + 1] = INT64_MAX, INT64_MIN
    each_block(find_bounds, &job, job.keys.n, workers)
    low = min([job.bounds[8 * w] for w in range(workers)])
    span = max([job.bounds[8 * w + 1] for w in range(workers)]) - low + 1
    if not 0 < span <= min(job.keys.n + 4096, INT32_MAX):
        return None
    job.low, job.span, job.tables = low, span, max(1, min(workers, 8 * job.keys.n // span))
    job.seen = <char*>allocate(memory, job.tables * (job.span + 64))
    codes = np.empty(job.keys.n, np.int32)
    job.codes = <int32_t*>address(codes)
    each_block(subtract, &job, job.keys.n, job.tables)

    cdef Py_ssize_t block, blocks = (job.span + BLOCK - 1) // BLOCK
    job.before = <int64_t*>allocate(memory, 8 * (blocks + 1))
    each_block(count_seen, &job, job.span, workers)
    for block in range(blocks):
        job.before[block + 1] += job.before[block]
    table, levels = np.empty(span, np.int32), np.empty(job.before[blocks], np.int64)
    job.table, job.levels = <int32_t*>address(table), <int64_t*>address(levels)
    each_block(number_seen, &job, job.span, workers)
    return codes if len(levels) == span else renumber(codes, table, workers, codes), levels
