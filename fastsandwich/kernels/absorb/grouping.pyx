"""The rows in use, sorted by the first factor: a counting sort, with a set of counts per worker."""

import numpy as np

from libc.stdint cimport int32_t

from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.simd cimport prefetch

cdef enum:
    BLOCK = 8192

cdef struct Job:
    Py_ssize_t n, ld
    int others
    const int32_t** code
    const Py_ssize_t* start
    const char* used
    int32_t* counts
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


def sort_by_first(Effects effects not None, used, bint with_slots, int threads):
    """Each group's first slot, each slot's levels of the other factors, and each row's slot.

    A group is a level of the first factor. The other levels are numbered together, from 0.
    """
    cdef list memory = []
    cdef Job job
    cdef Py_ssize_t g, w, groups = effects.start[1], n = len(used), blocks = (n - 1) // BLOCK + 1
    cdef int32_t size, total = 0
    cdef int status, workers = max(1, min(threads, blocks // 4, 2 * n // groups))
    job.n, job.ld, job.others = n, groups + 16, effects.factors - 1
    job.code, job.start, job.used = effects.code, effects.start, <const char*>address(used)
    job.counts = <int32_t*>allocate(memory, 4 * workers * job.ld)
    starts, slots = np.empty(groups + 1, np.int32), np.empty(n, np.int32) if with_slots else None
    cdef int32_t* start = <int32_t*>address(starts)
    with nogil:
        status = parallel.run(count, &job, blocks, workers)
        for g in range(groups + 1):
            start[g] = total
            for w in range(workers):
                size, job.counts[w * job.ld + g] = job.counts[w * job.ld + g], total
                total += size
    parallel.check(status)
    levels = np.empty((total, job.others), np.int32)
    job.slot, job.level = <int32_t*>address(slots), <int32_t*>address(levels)
    with nogil:
        status = parallel.run(place, &job, blocks, workers)
    parallel.check(status)
    return starts, levels, slots
