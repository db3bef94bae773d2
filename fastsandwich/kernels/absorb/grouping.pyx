"""The rows in use, sorted by the first factor: a counting sort, with a set of counts per worker."""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.simd cimport prefetch

cdef enum:
    BLOCK = 8192

cdef struct Job:
    Py_ssize_t n, groups, ld
    int others, workers
    const int32_t** code
    const Py_ssize_t* start
    const char* used
    int32_t* counts
    int32_t* first  # each group's first slot
    int32_t* slot
    int32_t* level


cdef int count(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int32_t* counts = job.counts + worker * job.ld
    cdef const int32_t* group = job.code[0]
    cdef Py_ssize_t i
    for i in range(block * BLOCK, min((block + 1) * BLOCK, job.n)):
        counts[max(group[i], 0)] += job.used[i]
    return 0


cdef int add_counts(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t g, w
    for w in range(job.workers):
        for g in range(block * BLOCK, min((block + 1) * BLOCK, job.groups)):
            job.first[g + 1] += job.counts[w * job.ld + g]
    return 0


cdef int share_slots(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Turn each worker's counts into its first slots."""
    cdef Job job = (<Job*>context)[0]
    cdef int32_t ends[BLOCK]
    cdef int32_t* counts
    cdef Py_ssize_t g, w, size = min(<Py_ssize_t>BLOCK, job.groups - block * BLOCK)
    memcpy(ends, job.first + block * BLOCK, 4 * size)
    for w in range(job.workers):
        counts = job.counts + w * job.ld + block * BLOCK
        for g in range(size):
            counts[g], ends[g] = ends[g], ends[g] + counts[g]
    return 0


cdef int place(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int32_t* cursor = job.counts + worker * job.ld
    cdef const int32_t* code
    cdef int32_t places[256]  # so many are prefetched together
    cdef int32_t* slot
    cdef Py_ssize_t i, f, first, size, shift
    for first in range(block * BLOCK, min((block + 1) * BLOCK, job.n), 256):
        size, code = min(256, job.n - first), job.code[0] + first
        slot = job.slot + first if job.slot else &places[0]
        for i in range(size):
            if job.used[first + i]:
                slot[i] = cursor[code[i]]
                cursor[code[i]] += 1
                prefetch(job.level + <Py_ssize_t>slot[i] * job.others)
        for f in range(job.others):
            code, shift = job.code[f + 1] + first, job.start[f + 1] - job.start[1]
            for i in range(size):
                if job.used[first + i]:
                    job.level[<Py_ssize_t>slot[i] * job.others + f] = code[i] + shift
    return 0


cdef int run(parallel.Task task, Job* job, Py_ssize_t size) except -1:
    cdef Py_ssize_t blocks = (size + BLOCK - 1) // BLOCK
    return parallel.each(task, job, blocks, min(job.workers, blocks))


def sort_by_first(Effects effects not None, used, bint with_slots, int threads):
    """Each group's first slot, each slot's levels of the other factors, and each row's slot.

    A group is a level of the first factor. The other levels are numbered together, from 0.
    """
    cdef list memory = []
    cdef Job job
    job.n, job.groups, job.others = len(used), effects.start[1], effects.factors - 1
    job.workers = max(1, min(threads, job.n // (4 * BLOCK), 2 * job.n // job.groups))
    job.code, job.start, job.used = effects.code, effects.start, <const char*>address(used)
    job.ld = job.groups + 16
    job.counts = <int32_t*>allocate(memory, 4 * job.workers * job.ld)
    starts = np.zeros(job.groups + 1, np.int32)
    job.first = <int32_t*>address(starts)
    run(count, &job, job.n)
    run(add_counts, &job, job.groups)
    starts.cumsum(out=starts)
    run(share_slots, &job, job.groups)
    levels = np.empty((job.first[job.groups], job.others), np.int32)
    slots = np.empty(job.n, np.int32) if with_slots else None
    job.slot, job.level = <int32_t*>address(slots), <int32_t*>address(levels)
    run(place, &job, job.n)
    return starts, levels, slots
