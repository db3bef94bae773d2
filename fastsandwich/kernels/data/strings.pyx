"""Strings coded where they lie: in NumPy's fixed widths, in Python objects or in Arrow's buffers.

Each string becomes a 64-bit key. A short one is its own key; a long one is hashed, and compared
afterwards with the first string that has its code.
"""

import numpy as np

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.hashes cimport stir
from fastsandwich.kernels.base.simd cimport prefetch
from fastsandwich.kernels.data.arrow cimport ArrowArray, ArrowArrayStream, ArrowSchema
from fastsandwich.kernels.data.keys cimport BLOCK, block_length, each_block

from fastsandwich.kernels.data.hashing import code_keys


cdef extern from "Python.h" nogil:
    # Macros that only read an object, and so need no GIL.
    ctypedef struct PyObject
    bint PyUnicode_CheckExact(PyObject*)
    bint PyUnicode_IS_COMPACT(PyObject*)
    int PyUnicode_KIND(PyObject*)
    void* PyUnicode_DATA(PyObject*)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject*)

cdef enum:
    AHEAD = 16
    OTHER = -1  # the shape of what is not a string

cdef enum Layout:
    FIXED
    OBJECTS
    OFFSETS
    LARGE_OFFSETS
    VIEWS

cdef struct Item:
    const char* data
    int64_t shape  # 4 × the bytes, plus half the bytes of a character

cdef struct Job:
    Layout layout
    Py_ssize_t n
    const char* data  # NumPy's
    Py_ssize_t width
    ArrowArray** chunks
    const int64_t* starts  # of the chunks, then n
    Py_ssize_t last_chunk
    uint64_t* keys
    bint hashed  # some string was long
    const int32_t* codes
    const int64_t* first  # row of each code
    Py_ssize_t count
    Item* levels
    bint collided


cdef inline Item from_object(PyObject* value) noexcept nogil:
    if not (PyUnicode_CheckExact(value) and PyUnicode_IS_COMPACT(value)):
        return Item(<const char*>value, OTHER)
    cdef int64_t size = PyUnicode_KIND(value)
    return Item(<char*>PyUnicode_DATA(value), 4 * size * PyUnicode_GET_LENGTH(value) + size // 2)


cdef inline Item from_arrow(const ArrowArray* chunk, Layout layout, int64_t i) noexcept nogil:
    cdef const char** buffers = chunk.buffers
    cdef const int32_t* small = <const int32_t*>buffers[1]
    cdef const int64_t* large = <const int64_t*>buffers[1]
    if chunk.null_count and buffers[0] and not buffers[0][i >> 3] >> (i & 7) & 1:
        return Item(NULL, OTHER)
    if layout == OFFSETS:
        return Item(buffers[2] + small[i], 4 * <int64_t>(small[i + 1] - small[i]))
    if layout == LARGE_OFFSETS:
        return Item(buffers[2] + large[i], 4 * (large[i + 1] - large[i]))
    small += 4 * i  # the length, then the string itself or its prefix, buffer and offset
    if small[0] <= 12:
        return Item(<const char*>(small + 1), 4 * small[0])
    return Item(buffers[2 + small[2]] + small[3], 4 * <int64_t>small[0])


cdef void fetch(const Job* job, int64_t row, int count, Item* out) noexcept nogil:
    cdef PyObject** objects = <PyObject**>job.data + row
    cdef Py_ssize_t i, stop, done = 0, low = 0, high = job.last_chunk
    cdef ArrowArray chunk
    if job.layout == FIXED:
        for i in range(count):
            out[i] = Item(job.data + (row + i) * job.width, 4 * job.width)
        return
    if job.layout == OBJECTS:
        for i in range(count):
            prefetch(objects[min(i + AHEAD, count - 1)])
            out[i] = from_object(objects[i])
            prefetch(out[i].data + (out[i].shape >> 2))
        return
    while low < high:
        i = (low + high + 1) // 2
        low, high = (i, high) if job.starts[i] <= row else (low, i - 1)
    while done < count:
        chunk, stop = job.chunks[low][0], min(count, job.starts[low + 1] - row)
        chunk.offset += row - job.starts[low]
        for i in range(done, stop):
            out[i] = from_arrow(&chunk, job.layout, chunk.offset + i)
        done, low = stop, low + 1


cdef inline uint64_t word(const char* data) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, data, 8)
    return value


cdef inline uint64_t last_word(const char* data, Py_ssize_t size) noexcept nogil:
    """The last 8 bytes, or all of fewer in the low 56 bits."""
    cdef const uint8_t* byte = <const uint8_t*>data
    cdef uint32_t head, tail
    if size >= 8:
        return word(data + size - 8)
    if size < 4:
        return byte[0] | byte[size >> 1] << 8 | byte[size - 1] << 16 if size else 0
    head = byte[0] | byte[1] << 8 | byte[2] << 16 | <uint32_t>byte[3] << 24
    byte += size - 4
    tail = byte[0] | byte[1] << 8 | byte[2] << 16 | <uint32_t>byte[3] << 24
    return head | <uint64_t>tail << 8 * (size - 4)


cdef int make_keys(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Item items[BLOCK]
    cdef uint64_t* keys = job.keys + block * BLOCK
    cdef uint64_t key
    cdef Py_ssize_t i, j, size, count = block_length(job.n, block)
    cdef bint hashed = False
    fetch(job, block * BLOCK, count, items)
    for i in range(count):
        key, size = items[i].shape, items[i].shape >> 2
        if size < 0:  # the top two bits tell the three kinds of key apart
            keys[i] = <size_t>items[i].data >> 2 | 1ULL << 62
        elif size < 8:
            keys[i] = last_word(items[i].data, size) | key << 56
        else:
            key, hashed = stir(key), True
            for j in range(0, size - 8, 8):
                key = stir(stir(key + word(items[i].data + j)))
            keys[i] = stir(key + word(items[i].data + size - 8)) >> 1 | 1ULL << 63
    if hashed and not job.hashed:
        job.hashed = True
    return 0


cdef int find_levels(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t code
    for code in range(block * BLOCK, block * BLOCK + block_length(job.count, block)):
        fetch(job, job.first[code], 1, job.levels + code)
    return 0


cdef int compare(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Item items[BLOCK]
    cdef Item level
    cdef const int32_t* codes = job.codes + block * BLOCK
    cdef Py_ssize_t i, j, size, count = block_length(job.n, block)
    cdef uint64_t differ = 0
    fetch(job, block * BLOCK, count, items)
    for i in range(count):
        if job.count > BLOCK and i + 2 * AHEAD < count:
            prefetch(job.levels + codes[i + 2 * AHEAD])
            level = job.levels[codes[i + AHEAD]]
            prefetch(level.data)
            prefetch(<void*>(<size_t>level.data + (level.shape >> 2) - 1))
        level, size = job.levels[codes[i]], items[i].shape >> 2
        if level.shape != items[i].shape:
            differ = 1
        elif size >= 8:
            for j in range(0, size - 8, 8):
                differ |= word(level.data + j) ^ word(items[i].data + j)
            differ |= word(level.data + size - 8) ^ word(items[i].data + size - 8)
    if differ:
        job.collided = True
    return 0


@cython.no_gc
cdef class Strings:
    """A contiguous NumPy vector, or a column of text that has `__arrow_c_stream__`."""

    cdef Job job
    cdef list memory
    cdef list chunks  # their addresses

    def __init__(self, values):
        self.memory, self.chunks, self.job.n = [values], [], len(values)
        if isinstance(values, np.ndarray):
            self.job.layout = OBJECTS if values.dtype == object else FIXED
            self.job.data, self.job.width = <const char*>address(values), values.itemsize
        else:
            self.read_stream(values.__arrow_c_stream__())

    cdef int read_stream(self, capsule) except -1:
        cdef ArrowArrayStream* stream
        cdef ArrowSchema schema
        cdef ArrowArray* chunk
        stream = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
        if stream.get_schema(stream, &schema):
            raise OSError("cannot read the type of a column")
        name = <bytes>schema.format
        schema.release(&schema)
        self.job.layout = {b"u": OFFSETS, b"U": LARGE_OFFSETS, b"vu": VIEWS}[name]
        starts = [0]
        while starts[len(self.chunks)] < self.job.n:
            chunk = <ArrowArray*>allocate(self.memory, sizeof(ArrowArray))
            if stream.get_next(stream, chunk) or not chunk.release:
                raise OSError("cannot read a chunk of a column")
            starts.append(starts[len(self.chunks)] + chunk.length)
            self.chunks.append(<size_t>chunk)
        chunks, starts = np.array(self.chunks, np.uintp), np.array(starts, np.int64)
        self.memory += [chunks, starts]
        self.job.chunks, self.job.last_chunk = <ArrowArray**>address(chunks), len(chunks) - 1
        self.job.starts = <const int64_t*>address(starts)
        return 0

    def __dealloc__(self):
        for chunk in self.chunks:
            (<ArrowArray*><size_t>chunk).release(<ArrowArray*><size_t>chunk)

    def code(self, int threads):
        """As `code_keys`, with a mask of the levels that are nulls or objects of another type.

        None if two strings have the same hash.
        """
        cdef Job job = self.job
        keys = np.empty(job.n, np.int64)
        job.keys = <uint64_t*>address(keys)
        each_block(make_keys, &job, job.n, threads)
        codes, first = code_keys(keys, threads)
        job.codes, job.first = <int32_t*>address(codes), <int64_t*>address(first)
        job.count, levels = len(first), np.empty((len(first), 2), np.int64)
        job.levels = <Item*>address(levels)
        each_block(find_levels, &job, job.count, threads)
        if job.hashed:
            each_block(compare, &job, job.n, threads)
        return None if job.collided else (codes, first, levels[:, 1] == OTHER)

    def decode(self, rows):
        """Arrow's strings in these int64 rows, as a vector of Python's."""
        cdef const int64_t* row = <const int64_t*>address(rows)
        cdef Py_ssize_t i
        cdef Item item
        cdef list words = []
        for i in range(len(rows)):
            fetch(&self.job, row[i], 1, &item)
            words.append(None if item.shape == OTHER else item.data[:item.shape >> 2].decode())
        return np.fromiter(words, object, len(words))
