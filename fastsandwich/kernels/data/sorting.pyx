"""Rows in order of their int32 codes: a counting sort, in two steps if the codes are many.

The first step deals the rows into buckets by the high bits of their codes, and the second sorts
each bucket within the cache.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.simd cimport prefetch
from fastsandwich.kernels.data.keys cimport BLOCK, block_length, each_block, workers_for


cdef struct Job:
    const int32_t* codes
    const int64_t* rows
    Py_ssize_t n
    Py_ssize_t levels
    int shift  # from a code to its bucket
    Py_ssize_t ld
    int64_t* cursors  # for each worker: whether its codes fall, those left out, then each bucket
    const int64_t* bounds  # of the buckets
    int64_t* order  # between the steps, a row and the low bits of its code
    int64_t* starts
    int64_t* scratch
    Py_ssize_t room  # in the scratch for each worker; 0 if each bucket has its own


cdef inline const int32_t* load_codes(Job* job, Py_ssize_t block, int32_t* out) noexcept nogil:
    cdef Py_ssize_t i
    if not job.rows:
        return job.codes + block * BLOCK
    for i in range(block_length(job.n, block)):
        out[i] = job.codes[job.rows[block * BLOCK + i]]
    return out


cdef int count_buckets(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int32_t buffer[BLOCK]
    cdef const int32_t* codes = load_codes(&job, block, buffer)
    cdef int64_t* counts = job.cursors + worker * job.ld + 2
    cdef int32_t previous = (codes - 1)[0] if block and not job.rows else 0
    cdef bint falls = False
    cdef Py_ssize_t i
    for i in range(block_length(job.n, block)):
        counts[max(codes[i] >> job.shift, -1)] += 1
        falls |= codes[i] < previous
        previous = codes[i]
    (counts - 2)[0] |= falls
    return 0


cdef int find_starts(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """For codes that are in order already."""
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, code
    for i in range(block * BLOCK, block * BLOCK + block_length(job.n, block)):
        for code in range(job.codes[i - 1] + 1 if i else 0, job.codes[i] + 1):
            job.starts[code] = i
    return 0


cdef int deal(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int32_t buffer[BLOCK]
    cdef const int32_t* codes = load_codes(&job, block, buffer)
    cdef int64_t* cursors = job.cursors + worker * job.ld + 2
    cdef int64_t row, at, low = (1 << job.shift) - 1
    cdef Py_ssize_t i
    for i in range(block_length(job.n, block)):
        if codes[i] >= 0:
            row = job.rows[block * BLOCK + i] if job.rows else block * BLOCK + i
            at = cursors[codes[i] >> job.shift]
            cursors[codes[i] >> job.shift] = at + 1
            job.order[at] = row << job.shift | codes[i] & low
            prefetch(job.order + at + 8)
    return 0


cdef int sort_bucket(void* context, int worker, Py_ssize_t bucket) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int64_t first = job.bounds[bucket], low = (1 << job.shift) - 1, end = first
    cdef int64_t* dealt = job.scratch + (worker * job.room if job.room else first)
    cdef int64_t* starts = job.starts + (bucket << job.shift)
    cdef Py_ssize_t i, count = job.bounds[bucket + 1] - first
    memcpy(dealt, job.order + first, 8 * count)
    for i in range(count):
        starts[dealt[i] & low] += 1
    for i in range(min(low + 1, job.levels - (bucket << job.shift))):
        end += starts[i]
        starts[i] = end
    for i in range(count - 1, -1, -1):
        starts[dealt[i] & low] -= 1
        job.order[starts[dealt[i] & low]] = dealt[i] >> job.shift
    return 0


def sort_rows(codes, levels, rows=None, int threads=1):
    """`rows` (all for None) in stable order of their codes, and where each code's run starts.

    Rows with a negative code are left out. The order is None if all rows are in order already.
    """
    cdef Job job
    job.codes, job.rows = <const int32_t*>address(codes), <const int64_t*>address(rows)
    job.n, job.levels = len(codes if rows is None else rows), levels
    job.shift = int(levels).bit_length() - 8 if levels > 4096 else 0
    cdef Py_ssize_t buckets = (job.levels + (1 << job.shift) - 1) >> job.shift
    cdef int workers = workers_for(job.n, threads)
    job.ld = buckets + 10  # the workers share no cache line
    cursors = np.zeros((workers, job.ld), np.int64)
    job.cursors = <int64_t*>address(cursors)
    each_block(count_buckets, &job, job.n, workers)
    if rows is None and not cursors[:, 0].any():
        starts = np.full(levels + 1, job.n, np.int64)
        job.starts = <int64_t*>address(starts)
        each_block(find_starts, &job, job.n, workers)
        return None, starts

    counts, bounds = cursors[:, 2:2 + buckets], np.zeros(buckets + 1, np.int64)
    sizes = counts.sum(axis=0)
    sizes.cumsum(out=bounds[1:])
    counts[:] = counts.cumsum(axis=0) - counts + bounds[:buckets]
    order = np.empty(bounds[buckets], np.int64)
    job.order, job.bounds = <int64_t*>address(order), <const int64_t*>address(bounds)
    each_block(deal, &job, job.n, workers)
    if not job.shift:
        return order, bounds

    job.room = sizes.max() if workers * sizes.max() < len(order) else 0
    scratch = np.empty(workers * job.room or len(order), np.int64)
    starts = np.zeros(levels + 1, np.int64)
    starts[levels] = len(order)
    job.scratch, job.starts = <int64_t*>address(scratch), <int64_t*>address(starts)
    parallel.each_balanced(sort_bucket, &job, buckets, workers)
    return order, starts
