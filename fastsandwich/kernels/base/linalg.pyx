# build: per instruction set
"""Products over the columns of a tile.

They replace BLAS, which is no faster on tiles and whose own threads would fight OpenMP's.
"""

from libc.stdint cimport int32_t, uint64_t

from fastsandwich.kernels.base.simd cimport LANES, from_bits, splat, to_bits, total, vec
from fastsandwich.kernels.base.tile cimport LD


cdef extern from *:
    """
    #ifdef __GNUC__
    #  define fs_unrolled __attribute__((always_inline)) void
    #else
    #  define fs_unrolled void
    #endif
    """
    # `void`, and always inlined. GCC would share one copy among callers with different constants.
    ctypedef void unrolled "fs_unrolled"


cdef inline vec at(const double* column, Py_ssize_t i) noexcept nogil:
    return (<const vec*>column)[i]


cdef inline unrolled block(
    const double* a, int na, const double* b, int nb, int reach, int padded, double* out, int ld
) noexcept nogil:
    """out[i, j] += a_i . b_j for j <= i + reach.

    Callers pass constants, so the loops unroll and the sums live in registers.
    """
    cdef vec sums[4][4]
    cdef int i, j, r
    for i in range(na):
        for j in range(nb):
            sums[i][j] = splat(0)
    for r in range(padded // LANES):
        for i in range(na):
            for j in range(nb):
                if j <= i + reach:
                    sums[i][j] += at(a + i * LD, r) * at(b + j * LD, r)
    for i in range(na):
        for j in range(nb):
            if j <= i + reach:
                out[i * ld + j] += total(sums[i][j])


cdef inline unrolled four_wide(
    const double* a, int na, const double* b, int reach, int padded, double* out, int ld
) noexcept nogil:
    if LANES == 8 or na <= 2:
        block(a, na, b, 4, reach, padded, out, ld)
    else:  # only AVX-512 has the registers for 16 sums
        block(a, na, b, 2, reach, padded, out, ld)
        block(a, na, b + 2 * LD, 2, reach - 2, padded, out + 2, ld)


cdef inline unrolled gram_rows(
    const double* a, int na, const double* x, int first, int padded, double* out, int ld
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, first, 4):
        four_wide(a, na, x + j * LD, 4, padded, out + j, ld)
    four_wide(a, na, x + first * LD, 0, padded, out + first, ld)


cdef void gram(
    const double* x, int k, const double* weight, int padded, double* spare, double* out, int ld
) noexcept nogil:
    """Add the lower triangle of x' diag(weight) x to `out`. A NULL weight is all ones."""
    cdef Py_ssize_t first, i, r
    cdef const double* a
    for first in range(0, k, 4):
        a = x + first * LD
        if weight:
            for i in range(min(4, k - first)):
                for r in range(padded // LANES):
                    (<vec*>(spare + i * LD))[r] = at(a + i * LD, r) * at(weight, r)
            a = spare
        if k - first >= 4:
            gram_rows(a, 4, x, first, padded, out + first * ld, ld)
        elif k - first == 3:
            gram_rows(a, 3, x, first, padded, out + first * ld, ld)
        elif k - first == 2:
            gram_rows(a, 2, x, first, padded, out + first * ld, ld)
        else:
            gram_rows(a, 1, x, first, padded, out + first * ld, ld)


cdef void dots(const double* x, int k, const double* u, int padded, double* out) noexcept nogil:
    """out += x'u."""
    cdef Py_ssize_t j
    for j in range(0, k - 3, 4):
        block(u, 1, x + j * LD, 4, 4, padded, out + j, 0)
    for j in range(k - k % 4, k):
        block(u, 1, x + j * LD, 1, 4, padded, out + j, 0)


cdef void combine(
    const double* x, int k, const double* beta, const double* base, int padded, double* out
) noexcept nogil:
    """out = base + x beta. `base` may be NULL, or `out` itself."""
    cdef vec sums[4]
    cdef Py_ssize_t r, i, j
    for r in range(0, padded // LANES, 4):
        for i in range(4):
            sums[i] = at(base, r + i) if base else splat(0)
        for j in range(k):
            for i in range(4):
                sums[i] += beta[j] * at(x + j * LD, r + i)
        for i in range(4):
            (<vec*>out)[r + i] = sums[i]


cdef void squared_norms(
    const double* x, int k, const double* root, int padded, double* out
) noexcept nogil:
    """out_i = |root x_i|^2. `root` is lower triangular, with zero rows up to a multiple of 4."""
    cdef vec sums[4][4]
    cdef Py_ssize_t first, r, a, i, j
    cdef int depth = 4 if LANES == 8 else 2
    for r in range(padded):
        out[r] = 0
    for first in range(0, k, 4):
        r = 0
        while r < padded // LANES:
            for a in range(4):
                for i in range(depth):
                    sums[a][i] = splat(0)
            for j in range(min(first + 4, k)):
                for a in range(4):
                    for i in range(depth):
                        sums[a][i] += root[(first + a) * k + j] * at(x + j * LD, r + i)
            for a in range(4):
                for i in range(depth):
                    (<vec*>out)[r + i] += sums[a][i] * sums[a][i]
            r += depth


cdef void largest(const double* x, int k, int padded, double* out) noexcept nogil:
    """Raise out[j] to column j's largest magnitude, to six digits; infinity if it holds a NaN."""
    cdef Py_ssize_t i, j
    cdef int32_t top, high
    for j in range(k):
        top = 0  # the high words order like the numbers, and an integer maximum vectorises
        for i in range(padded):
            high = <int32_t>(to_bits(x[j * LD + i]) >> 32) & 0x7FFFFFFF
            top = high if high > top else top
        out[j] = max(out[j], from_bits(<uint64_t>min(top, 0x7FF00000) << 32))


cdef double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t i, pairs = n // (2 * LANES)
    cdef double rest = 0
    for i in range(pairs):
        even += at(a, 2 * i) * at(b, 2 * i)
        odd += at(a, 2 * i + 1) * at(b, 2 * i + 1)
    for i in range(2 * LANES * pairs, n):
        rest += a[i] * b[i]
    return total(even + odd) + rest


cdef void axpy(double a, const double* x, double* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += a * x[i]
