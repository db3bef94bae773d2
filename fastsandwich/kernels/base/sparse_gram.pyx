# build: per instruction set
"""Cross-products of a wide tile that is mostly zeros, as the dummies of a category are.

Centring keeps those zeros, since the centre is a median.
"""

from libc.stdint cimport uint64_t

from fastsandwich.kernels.base.ahead cimport Ahead, fetch
from fastsandwich.kernels.base.simd cimport LANES, to_bits
from fastsandwich.kernels.base.tile cimport LD, PAD, TILE

cdef enum:
    MOST = 63  # entries in a row

cdef struct Row:
    int count
    int columns[MOST]
    double values[MOST]


cdef inline uint64_t nonzeros(const double* x, int padded) noexcept nogil:
    """A bit for each of the first 64 values, or of the 32 that there are."""
    cdef uint64_t i, mask = 0
    for i in range(<uint64_t>(2 * PAD)):
        mask |= <uint64_t>(x[i] != 0) << i
    return mask if padded > PAD else mask & 0xFFFFFFFFULL


cdef bint sparse_gram(
    const double* x, int k, const double* weight, int padded, double* out, Py_ssize_t ld,
    Ahead* ahead,
) noexcept nogil:
    """As `gram`, or False and nothing done if the rows are so full that it would be slower."""
    cdef Row rows[TILE]
    cdef Row* row
    cdef double* target
    cdef double weighted
    cdef uint64_t mask
    cdef Py_ssize_t i, j, a, b, first, count = 0
    cdef int most = min(<int>MOST, k // (6 if LANES == 8 else 5))
    for j in range(k):
        count += x[j * LD] != 0
    if count >= most:
        return False
    for i in range(padded):
        rows[i].count = 0
    for j in range(k):
        fetch(ahead, 4)
        for first in range(0, padded, 64):
            mask = nonzeros(x + j * LD + first, padded - first)
            while mask:
                i = first + (to_bits(<double>(mask & ~(mask - 1))) >> 52) - 1023  # the lowest bit
                mask &= mask - 1
                row = rows + i
                if row.count == min(<int>MOST, 2 * most):
                    return False
                row.columns[row.count], row.values[row.count] = j, x[j * LD + i]
                row.count += 1
    for i in range(padded):
        row = rows + i
        for a in range(row.count):
            target = out + row.columns[a] * ld
            weighted = row.values[a] * weight[i] if weight else row.values[a]
            for b in range(a + 1):
                target[row.columns[b]] += weighted * row.values[b]
    return True
