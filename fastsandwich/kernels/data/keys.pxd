# A vector of numbers read as 64-bit keys, a block at a time, and the loop over those blocks.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.simd cimport to_bits


cdef enum:
    BLOCK = 2048

cdef struct Keys:
    const void* data
    Py_ssize_t n
    int size  # of a signed integer, in bytes; 0 for float64


cdef inline Keys as_keys(values) except *:
    """`values` are contiguous signed integers or float64."""
    return Keys(address(values), len(values), 0 if values.dtype.kind == "f" else values.itemsize)


cdef inline int block_length(Py_ssize_t n, Py_ssize_t block) noexcept nogil:
    return min(<Py_ssize_t>BLOCK, n - block * BLOCK)


cdef inline const int64_t* load_keys(Keys keys, Py_ssize_t block, int64_t* out) noexcept nogil:
    """Equal numbers get equal keys, and so do all NaNs."""
    cdef Py_ssize_t i, count = block_length(keys.n, block), first = block * BLOCK
    cdef double value
    if keys.size == 8:
        return <const int64_t*>keys.data + first
    if keys.size == 4:
        for i in range(count):
            out[i] = (<const int32_t*>keys.data)[first + i]
    elif keys.size == 2:
        for i in range(count):
            out[i] = (<const int16_t*>keys.data)[first + i]
    elif keys.size == 1:
        for i in range(count):
            out[i] = (<const int8_t*>keys.data)[first + i]
    else:
        for i in range(count):
            value = (<const double*>keys.data)[first + i]
            out[i] = -1 if value != value else 0 if value == 0 else <int64_t>to_bits(value)
    return out


cdef inline int workers_for(Py_ssize_t n, int threads) noexcept:
    return max(1, min(<Py_ssize_t>threads, n // (16 * BLOCK)))


cdef inline int each_block(parallel.Task task, void* job, Py_ssize_t n, int threads) except -1:
    return parallel.each(task, job, (n + BLOCK - 1) // BLOCK, workers_for(n, threads))
