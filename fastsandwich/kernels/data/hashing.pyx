# build: per instruction set
"""Numbers that are not dense integers, coded through one hash table that all threads fill.

Codes follow the order of first appearance, so they do not depend on which thread came first.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint64_t

from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.hashes cimport stir
from fastsandwich.kernels.base.simd cimport prefetch
from fastsandwich.kernels.data.keys cimport (
    BLOCK,
    Keys,
    as_keys,
    block_length,
    each_block,
    load_keys,
    workers_for,
)

from fastsandwich.kernels.data.labels import renumber


cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #  include <intrin.h>
    #  define fs_swap(at, old, new) _InterlockedCompareExchange64((volatile __int64*)(at), new, old)
    #else
    #  define fs_swap(at, old, new) __sync_val_compare_and_swap(at, old, new)
    #endif
    """
    ctypedef uint64_t Shared "volatile uint64_t"
    # Atomically store `new` if `old` is there, and return what was there.
    uint64_t compare_and_swap "fs_swap"(Shared* at, uint64_t old, uint64_t new)

cdef enum:
    AHEAD = 32
    BUCKETS = 256  # of the estimate of the number of levels, which is then good to 6%

cdef struct Slot:
    Shared hash  # 0 while empty; the one key whose hash is 0 has the slot after the last
    Shared lead  # n less the first row with the key

cdef struct Job:
    Keys keys
    uint64_t* least  # hash in each bucket, for each worker
    Slot* slots
    uint64_t size
    bint full
    int32_t* codes  # at first each row's slot, with the sign bit set in a key's first row
    int64_t* before  # the first rows in earlier blocks
    int32_t* table  # each slot's code
    int64_t* first  # each code's first row


cdef inline int load_hashes(Keys keys, Py_ssize_t block, uint64_t* out) noexcept nogil:
    """They are one-to-one, so a key is known by its hash."""
    cdef const int64_t* values = load_keys(keys, block, <int64_t*>out)
    cdef int i, count = block_length(keys.n, block)
    for i in range(count):
        out[i] = stir(stir(values[i] ^ 0x9E3779B97F4A7C15ULL))
    return count


cdef int find_least(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef uint64_t hashes[BLOCK]
    cdef uint64_t* least = (<Job*>context).least + worker * BUCKETS
    cdef int i
    for i in range(load_hashes((<Job*>context).keys, block, hashes)):
        if hashes[i] << 8 < least[hashes[i] >> 56]:
            least[hashes[i] >> 56] = hashes[i] << 8
    return 0


cdef inline uint64_t home(uint64_t hashed, uint64_t size) noexcept nogil:
    return (hashed >> 32) * size >> 32 if hashed else size


cdef int insert(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef uint64_t hashes[BLOCK]
    cdef int32_t* codes = job.codes + block * BLOCK
    cdef uint64_t at, found, lead
    cdef int i, count = 0 if job.full else load_hashes(job.keys, block, hashes)
    for i in range(count):
        codes[i] = home(hashes[i], job.size)
    for i in range(count):
        prefetch(job.slots + codes[min(i + AHEAD, count - 1)])
        at = codes[i]
        while job.slots[at].hash != hashes[i]:
            if not job.slots[at].hash:
                compare_and_swap(&job.slots[at].hash, 0, hashes[i])
            elif job.slots[at].hash != hashes[i]:  # another thread may just have stored it
                at = at + 1 if at + 1 < job.size else 0
                if at == <uint64_t>codes[i]:
                    (<Job*>context).full = True
                    return 0
        codes[i], lead, found = at, job.keys.n - block * BLOCK - i, job.slots[at].lead
        while found < lead:
            compare_and_swap(&job.slots[at].lead, found, lead)
            found = job.slots[at].lead
    return 0


cdef int mark_first(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int32_t taken[BLOCK]
    cdef Py_ssize_t i, count = 0
    for i in range(block * BLOCK, block * BLOCK + block_length(job.size + 1, block)):
        taken[count] = i
        count += job.slots[i].lead != 0
    for i in range(count):
        job.codes[job.keys.n - job.slots[taken[i]].lead] = taken[i] | INT32_MIN
    return 0


cdef int count_first(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef const int32_t* codes = (<Job*>context).codes + block * BLOCK
    cdef int i, count = 0
    for i in range(block_length((<Job*>context).keys.n, block)):
        count += codes[i] < 0
    (<Job*>context).before[block + 1] = count
    return 0


cdef int number_first(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t row = block * BLOCK, code = job.before[block], stop = job.before[block + 1]
    while code < stop:
        job.first[code] = row
        code += job.codes[row] < 0
        row += 1
    for code in range(job.before[block], stop):
        job.codes[job.first[code]] &= INT32_MAX
        job.table[job.codes[job.first[code]]] = code
    return 0


cdef Py_ssize_t count_levels(Job* job, int threads) except -1:
    """Roughly: the least of m distinct hashes is about 1 / m of their range."""
    least = np.full((workers_for(job.keys.n, threads), BUCKETS), 2**64 - 1, np.uint64)
    job.least = <uint64_t*>address(least)
    each_block(find_least, job, job.keys.n, threads)
    return int(min(job.keys.n, BUCKETS**2 * 2.0**64 / (1 + least.min(axis=0).sum(dtype=float))))


def code_keys(values, int threads=1):
    """The int32 codes of contiguous signed integers or float64, and each code's first row."""
    cdef Job job
    job.keys, job.full = as_keys(values), True
    cdef Py_ssize_t block, n = job.keys.n, blocks = (n + BLOCK - 1) // BLOCK
    cdef Py_ssize_t levels = n if n <= BLOCK else count_levels(&job, threads)
    codes = np.empty(n, np.int32)
    job.codes, job.size = <int32_t*>address(codes), 0
    while job.full:
        if job.size == INT32_MAX:
            raise MemoryError("there are more than 2**31 distinct labels")
        # A small table is kept sparse, since collisions mispredict.
        job.size = min(2 * levels + (min(14 * levels, 32768) if n > BLOCK else 1), INT32_MAX)
        slots = np.zeros((job.size + 1, 2), np.uint64)
        job.slots, job.full, levels = <Slot*>address(slots), False, 4 * levels + 1
        each_block(insert, &job, n, threads)
    each_block(mark_first, &job, job.size + 1, threads)
    before = np.zeros(blocks + 1, np.int64)
    job.before = <int64_t*>address(before)
    each_block(count_first, &job, n, threads)
    for block in range(blocks):
        job.before[block + 1] += job.before[block]
    table, first = slots.view(np.int32).ravel(), np.empty(job.before[blocks], np.int64)
    job.table, job.first = <int32_t*>address(table), <int64_t*>address(first)
    each_block(number_first, &job, n, threads)
    return renumber(codes, table, threads, codes), first


cdef object as_integers(list values):
    """An int64 vector, or None unless it holds them all."""
    keys = np.empty(len(values), np.int64)
    cdef int64_t* key = <int64_t*>address(keys)
    cdef int overflow = 0
    for value in values:
        if type(value) is int:
            key[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow or type(value) is not int:
            return None
        key += 1
    return keys


def code_objects(list values, int threads=1):
    """As `code_keys`, for any hashable Python objects."""
    if (keys := as_integers(values)) is not None:
        return code_keys(keys, threads)
    codes = np.empty(len(values), np.int32)
    cdef int32_t* code = <int32_t*>address(codes)
    cdef dict known = {}
    cdef list first = []
    cdef Py_ssize_t row, count = 0
    for row, value in enumerate(values):
        if (found := known.get(value)) is None:
            known[value] = found = count
            first.append(row)
            count += 1
        code[row] = found
        if row % BLOCK == 0:
            PyErr_CheckSignals()
    return codes, np.array(first, np.int64)
