# build: per instruction set
"""Products over the columns of a tile, and over the panels of a factorisation.

They replace BLAS, which is no faster on tiles and whose own threads would fight OpenMP's.
"""

from libc.stdint cimport int32_t, uint64_t

from fastsandwich.kernels.base.ahead cimport Ahead, fetch
from fastsandwich.kernels.base.products cimport Strided, cross_block
from fastsandwich.kernels.base.simd cimport (
    LANES, from_bits, join, pair, quad, splat, to_bits, total, vec, zip_lanes,
)
from fastsandwich.kernels.base.tile cimport LD, TILE

cdef enum:
    PANEL = 12  # columns that stay in the nearest cache while the others pass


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


cdef inline int height() noexcept nogil:
    """Rows of four sums that fit in the registers."""
    return 4 if LANES == 8 else 3


cdef inline quad fold(vec v) noexcept nogil:
    return (<quad*>&v)[0] + (<quad*>&v)[1] if LANES == 8 else (<quad*>&v)[0]


cdef inline unrolled add_totals(vec a, vec b, vec c, vec d, double* out) noexcept nogil:
    """Four sums of lanes share their shuffles."""
    cdef quad left = zip_lanes(fold(a), fold(b), 0) + zip_lanes(fold(a), fold(b), 1)
    cdef quad right = zip_lanes(fold(c), fold(d), 0) + zip_lanes(fold(c), fold(d), 1)
    (<quad*>out)[0] += (
        join((<pair*>&left)[0], (<pair*>&right)[0]) + join((<pair*>&left)[1], (<pair*>&right)[1])
    )


cdef inline unrolled block(
    const double* a, int na, const double* b, int nb, Py_ssize_t step, bint lower, int length,
    double* out, Py_ssize_t ld,
) noexcept nogil:
    """out[i, j] += a_i . b_j, for vectors `step` apart; only for j <= i if `lower`.

    Callers pass constants, so the loops unroll and the sums live in registers.
    """
    cdef vec sums[4][4]
    cdef int i, j, r
    for i in range(na):
        for j in range(nb):
            sums[i][j] = splat(0)
    for r in range(length // LANES):
        for j in range(nb):
            for i in range(na):
                if j <= i or not lower:
                    sums[i][j] += at(a + i * step, r) * at(b + j * step, r)
    for i in range(na):
        if LANES >= 4 and nb == 4 and (i == 3 or not lower):
            add_totals(sums[i][0], sums[i][1], sums[i][2], sums[i][3], out + i * ld)
        else:
            for j in range(nb):
                if j <= i or not lower:
                    out[i * ld + j] += total(sums[i][j])


cdef inline unrolled four_wide(
    const double* a, int na, const double* b, Py_ssize_t step, int length, double* out,
    Py_ssize_t ld, Ahead* ahead,
) noexcept nogil:
    while na >= height():
        fetch(ahead, 4 * height())
        block(a, height(), b, 4, step, False, length, out, ld)
        a, out, na = a + height() * step, out + height() * ld, na - height()
    fetch(ahead, 4 * na)
    if na == 1:
        block(a, 1, b, 4, step, False, length, out, ld)
    elif na == 2:
        block(a, 2, b, 4, step, False, length, out, ld)
    elif na == 3:
        block(a, 3, b, 4, step, False, length, out, ld)


cdef inline unrolled triangle(
    const double* a, int na, const double* b, int length, double* out, Py_ssize_t ld
) noexcept nogil:
    if na >= 4:
        block(a, 4, b, 4, LD, True, length, out, ld)
    elif na == 3:
        block(a, 3, b, 3, LD, True, length, out, ld)
    elif na == 2:
        block(a, 2, b, 2, LD, True, length, out, ld)
    else:
        block(a, 1, b, 1, LD, True, length, out, ld)


cdef void gram(
    const double* x, int k, const double* weight, int padded, double* out, Py_ssize_t ld,
    Ahead* ahead=NULL,
) noexcept nogil:
    """Add the lower triangle of x' diag(weight) x to `out`. A NULL weight is all ones."""
    cdef double room[PANEL * LD + 8]
    cdef double* weighted = <double*>((<size_t>room + 63) & ~<size_t>63)
    cdef Py_ssize_t first, last = 0, top, i, j, r
    cdef const double* a
    while last < k:
        first, last = last, min(last + PANEL, k)
        a = x + first * LD
        if weight:
            for i in range(last - first):
                for r in range(padded // LANES):
                    (<vec*>(weighted + i * LD))[r] = at(a + i * LD, r) * at(weight, r)
            a = weighted
        for j in range(0, last, 4):
            top = first
            if j >= first:
                fetch(ahead, 12)
                triangle(a + (j - first) * LD, last - j, x + j * LD, padded, out + j * ld + j, ld)
                top = j + 4
            if top < last:
                four_wide(
                    a + (top - first) * LD, last - top, x + j * LD, LD, padded, out + top * ld + j,
                    ld, ahead,
                )


cdef void dots(
    const double* x, int k, const double* u, int padded, double* out, Ahead* ahead=NULL
) noexcept nogil:
    """out += x'u."""
    cdef Py_ssize_t j
    for j in range(0, k - 3, 4):
        fetch(ahead, 6)
        block(u, 1, x + j * LD, 4, LD, False, padded, out + j, 0)
    j = k - k % 4
    if k % 4 == 3:
        block(u, 1, x + j * LD, 3, LD, False, padded, out + j, 0)
    elif k % 4 == 2:
        block(u, 1, x + j * LD, 2, LD, False, padded, out + j, 0)
    elif k % 4 == 1:
        block(u, 1, x + j * LD, 1, LD, False, padded, out + j, 0)


cdef void combine(
    const double* x, int k, const double* beta, const double* base, int padded, double* out,
    Ahead* ahead=NULL,
) noexcept nogil:
    """out = base + x beta. `base` may be NULL, or `out` itself."""
    cdef vec sums[8]
    cdef Py_ssize_t r = 0, i, j
    cdef int depth = 4 if LANES == 8 else 8
    while r < padded // LANES:
        fetch(ahead, 1 + k * depth * LANES // TILE)
        for i in range(depth):
            sums[i] = at(base, r + i) if base else splat(0)
        for j in range(k):
            for i in range(depth):
                sums[i] += beta[j] * at(x + j * LD, r + i)
        for i in range(depth):
            (<vec*>out)[r + i] = sums[i]
        r += depth


cdef void squared_norms(
    const double* x, int k, const double* root, int padded, double* out, Ahead* ahead=NULL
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
            fetch(ahead, (first + 4) * 4 * depth * LANES // TILE)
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


cdef void inner_products(
    const double* a, int na, const double* b, int nb, Py_ssize_t ld, int length, double* out
) noexcept nogil:
    """out[i, j] += a_i . b_j for rows `ld` apart. 4 divides nb, and 8 the length."""
    cdef Py_ssize_t j
    for j in range(0, nb, 4):
        four_wide(a, na, b + j * ld, ld, length, out + j, nb, NULL)


cdef void add_combinations(
    const double* weights, int count, const double* b, int nb, Py_ssize_t b_ld, int length,
    double* out, Py_ssize_t ld,
) noexcept nogil:
    """out_i += sum of weights[i, j] b_j, for `count` rows of `out`. 16 divides the length."""
    cdef Py_ssize_t i, column = 0
    while column < length:
        i = 0
        while i + 4 <= count:
            cross_block(
                Strided(weights + i * nb, 1, nb), 4, b + column, 2, b_ld, nb,
                out + i * ld + column, ld,
            )
            i += 4
        for i in range(count - count % 4, count):
            cross_block(
                Strided(weights + i * nb, 1, nb), 1, b + column, 2, b_ld, nb,
                out + i * ld + column, ld,
            )
        column += 2 * LANES
