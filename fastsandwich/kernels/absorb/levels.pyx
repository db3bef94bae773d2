# build: per instruction set
"""Questions about the levels of absorbed factors."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate


cpdef enum Flag:  # of a row, and of a level that has such a row
    RISING = 1  # y is above its floor
    FALLING = 2  # y is below its ceiling
    REPEATED = 4  # there is more than one row

cdef enum:
    SEEN = 8
    SOUND = 15  # a level with every flag has a finite effect that leaves residuals
    BLOCK = 8192

cdef struct Job:
    Py_ssize_t n, levels, ld  # ld is between the workers' tables
    int factors, workers
    const int32_t** code
    Py_ssize_t* start
    char* used
    const uint8_t* flags
    uint8_t* state  # each level's flags in the last round
    uint8_t* tables
    int32_t* home
    bint pruning, found
    uint32_t cutoff


cdef int workers_for(Py_ssize_t rows, int threads) noexcept:
    return max(1, min(threads, rows // (8 * BLOCK)))


cdef int run(parallel.Task task, Job* job, Py_ssize_t count, int workers) except -1:
    return parallel.each(task, job, (count + BLOCK - 1) // BLOCK, workers)


cdef int tally(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Drop the rows of levels that were not sound, and join the others' flags by level."""
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, f, first = block * BLOCK, last = min(first + BLOCK, job.n)
    cdef const int32_t* code
    cdef const uint8_t* before
    cdef uint8_t* table
    cdef uint8_t old
    for f in range(job.factors if job.pruning else 0):
        code, before = job.code[f], job.state + job.start[f]
        for i in range(first, last):
            job.used[i] &= before[max(code[i], 0)] == SOUND
    for f in range(job.factors):
        code, table = job.code[f], job.tables + worker * job.ld + job.start[f]
        for i in range(first, last):
            if job.used[i]:
                old = table[code[i]]
                table[code[i]] = old | job.flags[i] | SEEN | (old & SEEN) >> 1
    return 0


cdef int join(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Empty the workers' tables into `state`, and look for levels that are not sound."""
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, w, first = block * BLOCK, count = min(<Py_ssize_t>BLOCK, job.levels - first)
    cdef uint8_t* state = job.state + first
    cdef uint8_t* table
    cdef uint8_t unsound = False
    memset(state, 0, count)
    for w in range(job.workers):
        table = job.tables + w * job.ld + first
        for i in range(count):
            state[i] |= table[i] | (state[i] & table[i] & SEEN) >> 1
        memset(table, 0, count)
    for i in range(count):
        unsound |= (state[i] != 0) & (state[i] != SOUND)
    if unsound:
        (<Job*>context).found = True
    return 0


cdef int peel(Job* job) except -1:
    """Drop chains of singletons in linear time, where `tally` would take a round for each link.

    The exclusive or of a level's row numbers names its last row.
    """
    cdef list memory = []
    cdef int32_t* count = <int32_t*>allocate(memory, 4 * job.levels)
    cdef int32_t* rows = <int32_t*>allocate(memory, 4 * job.levels)
    cdef Py_ssize_t* lone = <Py_ssize_t*>allocate(memory, 8 * job.levels)
    cdef Py_ssize_t i, f, level, waiting = 0
    for f in range(job.factors):
        for i in range(job.n):
            if job.used[i]:
                level = job.start[f] + job.code[f][i]
                count[level] += 1
                rows[level] ^= i
    for level in range(job.levels):
        lone[waiting] = level
        waiting += count[level] == 1
    while waiting:
        waiting -= 1
        i = rows[lone[waiting]]
        if count[lone[waiting]] == 1 and not job.flags[i] & REPEATED:
            job.used[i] = False
            for f in range(job.factors):
                level = job.start[f] + job.code[f][i]
                count[level] -= 1
                rows[level] ^= i
                lone[waiting] = level
                waiting += count[level] == 1
    return 0


def prune(list codes, sizes, used, flags, int threads):
    """Clear from `used` the singletons and the levels with no finite effect, until none is left.

    Returns a mask of the levels that stay, with the factors one after another.
    """
    cdef list memory = []
    cdef Job job
    cdef Py_ssize_t i, rounds = 0
    cdef int workers = workers_for(len(used), threads)
    job.n, job.levels, job.factors = len(used), sum(sizes), len(codes)
    job.used, job.flags = <char*>address(used), <const uint8_t*>address(flags)
    job.code = <const int32_t**>allocate(memory, 8 * job.factors)
    job.start = <Py_ssize_t*>allocate(memory, 8 * job.factors)
    for i in range(job.factors):
        job.code[i], job.start[i] = <const int32_t*>address(codes[i]), sum(sizes[:i])
    job.ld = job.levels + 64
    job.tables = <uint8_t*>allocate(memory, workers * job.ld)
    state = np.zeros(job.ld, np.uint8)
    job.state, job.workers, job.pruning, job.found = <uint8_t*>address(state), workers, False, True
    while job.found:
        rounds += 1
        if rounds % 8 == 0:
            peel(&job)
        run(tally, &job, job.n, workers)
        job.pruning, job.found = True, False
        run(join, &job, job.levels, workers_for(job.levels * workers // 8, workers))
    return state[: job.levels] != 0


cdef int find_homes(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef const int32_t* level = job.code[0]
    cdef const int32_t* group = job.code[1]
    cdef int32_t home
    cdef Py_ssize_t i
    for i in range(block * BLOCK, 0 if job.found else min((block + 1) * BLOCK, job.n)):
        if job.used[i]:
            home = job.home[level[i]]
            if home == 0:
                job.home[level[i]] = group[i] + 1
            elif home != group[i] + 1:
                job.found = True
                break
    return 0


def nested(inner, Py_ssize_t levels, outer, used, int threads):
    """Whether, over the rows in `used`, each level of `inner` lies within one of `outer`."""
    cdef list memory = []
    cdef Job job
    cdef const int32_t* code[2]
    cdef int workers = workers_for(len(used), threads)
    code[0], code[1] = <const int32_t*>address(inner), <const int32_t*>address(outer)
    job.n, job.code, job.used, job.found = len(used), code, <char*>address(used), False
    job.home = <int32_t*>allocate(memory, 4 * levels)
    run(find_homes, &job, job.n, workers)
    if workers > 1 and not job.found:  # two workers may have claimed a level at once
        run(find_homes, &job, job.n, workers)
    return not job.found


cdef int draw_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef const int32_t* code = job.code[0]
    cdef Py_ssize_t i
    for i in range(block * BLOCK, min((block + 1) * BLOCK, job.n)):
        if job.state[max(code[i], 0)] and <uint32_t>(i * 0xB504F333U) <= job.cutoff:
            job.tables[i] = job.used[i]
    return 0


def draw(codes, chosen, double chance, used, int threads):
    """A mask of an evenly spread share `chance` of the rows in use whose levels are `chosen`."""
    cdef Job job
    cdef const int32_t* code = <const int32_t*>address(codes)
    drawn = np.zeros(len(used), bool)
    job.n, job.code, job.used = len(used), &code, <char*>address(used)
    job.state, job.tables = <uint8_t*>address(chosen), <uint8_t*>address(drawn)
    job.cutoff = <uint32_t>(chance * 4294967295.0)
    run(draw_block, &job, job.n, workers_for(job.n, threads))
    return drawn
