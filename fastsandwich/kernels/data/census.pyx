"""Which rows share a cell of several vectors of int32 codes, found without sorting them."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint64_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.hashes cimport stir
from fastsandwich.kernels.base.simd cimport prefetch

cdef enum:
    BLOCK = 1024
    AHEAD = 32


cdef struct Census:
    const int32_t** codes
    uint64_t* levels
    int ways
    int shift  # of a hashed cell; 0 if every cell has a slot
    Py_ssize_t n
    uint8_t** tables  # a worker's two bits for each slot: seen, and seen again
    char* shared


cdef int find_slots(Census* census, Py_ssize_t first, uint64_t* slots) noexcept nogil:
    cdef int i, way, count = min(<Py_ssize_t>BLOCK, census.n - first), shift = census.shift
    cdef const int32_t* codes
    cdef uint64_t levels
    for i in range(count):
        slots[i] = 0
    for way in range(census.ways):
        codes, levels = census.codes[way] + first, census.levels[way]
        for i in range(count):
            slots[i] = slots[i] * levels + max(codes[i], 0)
    for i in range(count if shift else 0):
        slots[i] = stir(slots[i] * 0x9E3779B97F4A7C15ULL) >> shift
    return count


cdef int mark_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef uint64_t slots[BLOCK]
    cdef uint8_t* table = (<Census*>context).tables[worker]
    cdef uint8_t seen, before
    cdef int i, count = find_slots(<Census*>context, block * BLOCK, slots)
    for i in range(count):
        prefetch(table + (slots[min(i + AHEAD, count - 1)] >> 2))
        seen, before = 1 << (slots[i] & 3), table[slots[i] >> 2]
        table[slots[i] >> 2] = before | seen | (before & seen) << 4
    return 0


cdef int look_up_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef uint64_t slots[BLOCK]
    cdef const uint8_t* table = (<Census*>context).tables[0]
    cdef char* shared = (<Census*>context).shared + block * BLOCK
    cdef int i
    for i in range(find_slots(<Census*>context, block * BLOCK, slots)):
        shared[i] = (table[slots[i] >> 2] >> (4 + (slots[i] & 3))) & 1
    return 0


def shared_rows(list groupings, int threads):
    """A mask of the rows that share a cell of these (codes, levels), and of a few that do not."""
    cdef list memory = []
    cdef Census census
    cdef int way, worker, status
    cdef uint8_t* first
    cdef const uint8_t* other
    census.n, census.ways = len(groupings[0][0]), len(groupings)
    census.codes = <const int32_t**>allocate(memory, 8 * census.ways)
    census.levels = <uint64_t*>allocate(memory, 8 * census.ways)
    cells, bits = 1, (8 * int(census.n)).bit_length()
    for way, (codes, levels) in enumerate(groupings):
        census.codes[way], census.levels[way] = <const int32_t*>address(codes), levels
        cells *= levels
    census.shift = 64 - bits if cells > 2**bits else 0
    cdef Py_ssize_t i, size = min(cells, 2**bits) // 4 + 1, blocks = (census.n + BLOCK - 1) // BLOCK
    cdef int workers = max(1, min(threads, blocks // 64)), markers = min(workers, 4)
    census.tables = <uint8_t**>allocate(memory, 8 * markers)
    for worker in range(markers):
        census.tables[worker] = <uint8_t*>allocate(memory, size)
    shared = np.empty(census.n, bool)
    census.shared = <char*>address(shared)
    with nogil:
        status = parallel.run(mark_block, &census, blocks, markers)
        for worker in range(1, markers):
            first, other = census.tables[0], census.tables[worker]
            for i in range(size):
                first[i] |= other[i] | (first[i] & other[i]) << 4
        status = status or parallel.run(look_up_block, &census, blocks, workers)
    parallel.check(status)
    return shared
