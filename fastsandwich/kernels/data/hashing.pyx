# build: per instruction set
"""Labels that are not dense integers, coded in order of appearance through a hash table.

Each coder returns the int32 codes and, for each code, the first row that has it. Lookups go in
batches, a step at a time, so that their cache misses overlap.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport Py_EQ, PyObject_RichCompareBool
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.simd cimport prefetch

cdef enum:
    BATCH = 64
    BLOCK = 4096

cdef struct Slot:
    uint64_t hash
    int64_t code  # plus 1; 0 for an empty slot

cdef struct Table:
    const char* data
    Py_ssize_t width  # of an item; with `offsets`, any number above 8
    const int64_t* offsets  # of items that differ in length
    Slot* slots
    uint64_t mask
    int64_t* first  # row of each code
    Py_ssize_t count
    int32_t* codes
    Py_ssize_t start  # of the rows being looked up
    Py_ssize_t stop


cdef inline uint64_t stir(uint64_t x) noexcept nogil:
    """One-to-one, so a value of up to 8 bytes is known by its hash."""
    return (x ^ (x >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    x = stir(stir(x))
    return x ^ (x >> 32)


cdef inline uint64_t word(const char* item) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, item, 8)
    return value


cdef inline uint64_t last_word(const char* item, Py_ssize_t width) noexcept nogil:
    cdef uint64_t value = 0
    cdef Py_ssize_t i
    if width >= 8:
        return word(item + width - 8)
    for i in range(width):
        value = value << 8 | <unsigned char>item[i]
    return value


cdef inline const char* item_at(const Table* table, Py_ssize_t row) noexcept nogil:
    return table.data + (table.offsets[row] if table.offsets else row * table.width)


cdef inline Py_ssize_t width_at(const Table* table, Py_ssize_t row) noexcept nogil:
    return table.offsets[row + 1] - table.offsets[row] if table.offsets else table.width


cdef inline uint64_t hash_row(const Table* table, Py_ssize_t row) noexcept nogil:
    cdef const char* item = item_at(table, row)
    cdef Py_ssize_t i, width = width_at(table, row)
    cdef uint64_t result = width
    for i in range(0, width - 8, 8):
        result = stir(result + word(item + i))
    return scramble(result + last_word(item, width))


cdef inline bint same(const Table* table, Py_ssize_t row, Py_ssize_t other) noexcept nogil:
    cdef const char* a = item_at(table, row)
    cdef const char* b = item_at(table, other)
    cdef Py_ssize_t i, width = width_at(table, row)
    if width != width_at(table, other):
        return False
    for i in range(0, width - 8, 8):
        if word(a + i) != word(b + i):
            return False
    return last_word(a, width) == last_word(b, width)


cdef inline void add(Table* table, Slot* slot, uint64_t hashed, Py_ssize_t row) noexcept nogil:
    table.first[table.count] = row
    table.count += 1
    slot[0] = Slot(hashed, table.count)


cdef void look_up(Table* shared, const int64_t* rows, int count, bint insert) noexcept nogil:
    """Code a batch of rows. Unless `insert`, a new item gets -1 and the table is only read."""
    cdef Table table = shared[0]
    cdef uint64_t hashes[BATCH]
    cdef uint64_t at
    cdef int i
    cdef bint compare = table.width > 8
    for i in range(count):
        hashes[i] = hash_row(&table, rows[i])
        prefetch(table.slots + (hashes[i] & table.mask))
    if compare and table.count > BLOCK:
        for i in range(count):
            prefetch(table.first + max(table.slots[hashes[i] & table.mask].code - 1, 0))
        for i in range(count):
            at = table.first[max(table.slots[hashes[i] & table.mask].code - 1, 0)]
            prefetch(item_at(&table, at))
    for i in range(count):
        at = hashes[i] & table.mask
        while table.slots[at].code and (
            table.slots[at].hash != hashes[i]
            or compare and not same(&table, rows[i], table.first[table.slots[at].code - 1])
        ):
            at = (at + 1) & table.mask
        if insert and not table.slots[at].code:
            add(&table, table.slots + at, hashes[i], rows[i])
        table.codes[rows[i]] = table.slots[at].code - 1
    if insert:
        shared.count = table.count


cdef int look_up_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Table* table = <Table*>context
    cdef Py_ssize_t i, start = table.start + block * BLOCK, stop = min(start + BLOCK, table.stop)
    cdef int64_t rows[BATCH]
    while start < stop:
        for i in range(BATCH):
            rows[i] = start + i
        look_up(table, rows, min(<Py_ssize_t>BATCH, stop - start), False)
        start += BATCH
    return 0


cdef class Coder:
    """Owns a table's memory."""

    cdef Table table
    cdef object codes, slots, first

    def __init__(self, Py_ssize_t length):
        self.codes, self.first = np.empty(length, np.int32), np.empty(length, np.int64)
        self.table.codes = <int32_t*>address(self.codes)
        self.table.first = <int64_t*>address(self.first)  # pages that stay unused cost nothing

    cdef int make_room(self) except -1:
        """For a batch of new items. A small table is kept sparse, since collisions mispredict."""
        cdef Py_ssize_t i, size = 0 if self.slots is None else self.table.mask + 1
        if (8 if size < 32768 else 2) * (self.table.count + BATCH) <= size:
            return 0
        cdef Slot* old = self.table.slots
        slots = np.zeros((max(2048, 4 * size), 2), np.int64)
        cdef Slot* new = <Slot*>address(slots)
        cdef uint64_t at, mask = len(slots) - 1
        for i in range(size):
            if old[i].code:
                at = old[i].hash & mask
                while new[at].code:
                    at = (at + 1) & mask
                new[at] = old[i]
        self.slots, self.table.slots, self.table.mask = slots, new, mask
        return 0

    cdef tuple result(self):
        return self.codes, self.first[:self.table.count].copy()


def code_bytes(values, int threads=1, offsets=None):
    """Code the items of a contiguous vector by their bytes, or the runs between int64 `offsets`.

    While new items are few, all threads look up a stretch of rows, and one adds what they missed.
    """
    cdef Py_ssize_t n = len(values) if offsets is None else len(offsets) - 1, row, known, blocks
    cdef Coder coder = Coder(n)
    cdef Table* table = &coder.table
    cdef int64_t rows[BATCH]
    cdef int count, status
    cdef bint shared = False
    table.data, table.offsets = <const char*>address(values), <const int64_t*>address(offsets)
    table.width = values.itemsize if offsets is None else 9
    while table.stop < n:
        blocks = min(4 + table.stop // (4 * BLOCK), 256)
        table.start, table.stop = table.stop, min(table.stop + blocks * BLOCK, n)
        if shared:
            with nogil:
                status = parallel.run(look_up_block, table, blocks, min(threads, blocks))
            parallel.check(status)
        row, known = table.start, table.count
        while row < table.stop:
            count = 0
            while row < table.stop and count < BATCH:
                rows[count] = row
                count += not shared or table.codes[row] < 0
                row += 1
            coder.make_room()
            look_up(table, rows, count, True)
        # A new item in the last row suggests sorted labels, which the threads would all miss.
        shared = threads > 1 and 4 * (table.count - known) < table.stop - table.start and not (
            table.codes[table.stop - 1] == table.count - 1 and table.count > known
        )
        PyErr_CheckSignals()
    return coder.result()


def code_objects(values):
    """Code a contiguous vector of Python objects by equality."""
    cdef PyObject** items = <PyObject**>address(values)
    cdef Py_ssize_t i, start = 0, count, n = len(values)
    cdef Coder coder = Coder(n)
    cdef Table* table = &coder.table
    cdef uint64_t hashes[BATCH]
    cdef uint64_t at
    while start < n:
        coder.make_room()
        count = min(<Py_ssize_t>BATCH, n - start)
        for i in range(count):
            prefetch(items[min(start + i + BATCH, n - 1)])
            hashes[i] = scramble(hash(<object>items[start + i]))
            prefetch(table.slots + (hashes[i] & table.mask))
        if table.count > BLOCK:
            for i in range(count):
                at = table.first[max(table.slots[hashes[i] & table.mask].code - 1, 0)]
                prefetch(items + at)
            for i in range(count):
                at = table.first[max(table.slots[hashes[i] & table.mask].code - 1, 0)]
                prefetch(items[at])
        for i in range(count):
            at = hashes[i] & table.mask
            while table.slots[at].code and not (
                table.slots[at].hash == hashes[i] and PyObject_RichCompareBool(
                    <object>items[start + i],
                    <object>items[table.first[table.slots[at].code - 1]],
                    Py_EQ,
                )
            ):
                at = (at + 1) & table.mask
            if not table.slots[at].code:
                add(table, table.slots + at, hashes[i], start + i)
            table.codes[start + i] = table.slots[at].code - 1
        start += BATCH
        PyErr_CheckSignals()
    return coder.result()
