# build: per instruction set
"""Products over the columns of a tile, and over the panels of a factorisation.

They replace BLAS, which is no faster on tiles and whose own threads would fight OpenMP's.
"""

from libc.stdint cimport int32_t, uint64_t

from fastsandwich.kernels.base.ahead cimport Ahead, fetch
from fastsandwich.kernels.base.products cimport Strided, cross_block
from fastsandwich.kernels.base.simd cimport (
    LANES, from_bits, join, pair, prefetch, quad, splat, to_bits, total, vec, zip_lanes,
)
from fastsandwich.kernels.base.sparse_gram cimport sparse_gram
from fastsandwich.kernels.base.tile cimport LD, TILE

cdef enum:
    PANEL = 120  # columns that stay in the second cache while the others pass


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


cdef inline unrolled add_totals(const vec* sums, int count, double* out) noexcept nogil:
    """out[j] += the total of sums[j]. Four of them share their shuffles."""
    cdef vec v
    cdef quad folded[4]
    cdef quad left, right
    cdef int j
    if LANES < 4 or count < 4:
        for j in range(count):
            out[j] += total(sums[j])
        return
    for j in range(4):
        v = sums[j]
        folded[j] = (<quad*>&v)[0] + (<quad*>&v)[1] if LANES == 8 else (<quad*>&v)[0]
    left = zip_lanes(folded[0], folded[1], 0) + zip_lanes(folded[0], folded[1], 1)
    right = zip_lanes(folded[2], folded[3], 0) + zip_lanes(folded[2], folded[3], 1)
    (<quad*>out)[0] += (
        join((<pair*>&left)[0], (<pair*>&right)[0]) + join((<pair*>&left)[1], (<pair*>&right)[1])
    )


cdef inline unrolled block(
    const double* a, int na, const double* b, int nb, Py_ssize_t step, int length, double* out,
    Py_ssize_t ld,
) noexcept nogil:
    """out[i, j] += a_i . b_j, for vectors `step` apart.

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
                sums[i][j] += at(a + i * step, r) * at(b + j * step, r)
    for i in range(na):
        add_totals(sums[i], nb, out + i * ld)


cdef inline unrolled four_wide(
    const double* a, int na, const double* b, Py_ssize_t step, int length, double* out,
    Py_ssize_t ld, Ahead* ahead,
) noexcept nogil:
    cdef int i
    while na >= height():
        fetch(ahead, 4 * height())
        for i in range(height()):
            prefetch(out + i * ld + 3)
        block(a, height(), b, 4, step, length, out, ld)
        a, out, na = a + height() * step, out + height() * ld, na - height()
    if na:
        fetch(ahead, 4 * na)
    if na == 1:
        block(a, 1, b, 4, step, length, out, ld)
    elif na == 2:
        block(a, 2, b, 4, step, length, out, ld)
    elif na == 3:
        block(a, 3, b, 4, step, length, out, ld)


cdef inline unrolled triangle(
    const double* x, int k, const double* weight, double* weighted, int length, double* out,
    Py_ssize_t ld,
) noexcept nogil:
    """`gram` of a constant k <= 4. Storing the weighted columns here hides the cost of that."""
    cdef vec sums[4][4]
    cdef vec values[4]
    cdef vec product
    cdef int i, j, r
    for i in range(k):
        for j in range(k):
            sums[i][j] = splat(0)
    for r in range(length // LANES):
        for i in range(k):
            values[i] = at(x + i * LD, r)
        for j in range(k):
            product = values[j] * at(weight, r) if weight else values[j]
            if weight and k == 4:
                (<vec*>(weighted + j * LD))[r] = product
            for i in range(k):
                if i >= j:
                    sums[i][j] += values[i] * product
    for i in range(k):
        add_totals(sums[i], i + 1, out + i * ld)


cdef inline unrolled diagonal(
    const double* x, int k, const double* weight, double* weighted, int length, double* out,
    Py_ssize_t ld,
) noexcept nogil:
    if k >= 4:
        triangle(x, 4, weight, weighted, length, out, ld)
    elif k == 3:
        triangle(x, 3, weight, weighted, length, out, ld)
    elif k == 2:
        triangle(x, 2, weight, weighted, length, out, ld)
    else:
        triangle(x, 1, weight, weighted, length, out, ld)


cdef void gram(
    const double* x, int k, const double* weight, int padded, double* out, Py_ssize_t ld,
    Ahead* ahead=NULL,
) noexcept nogil:
    """Add the lower triangle of x' diag(weight) x to `out`. A NULL weight is all ones."""
    cdef double room[4 * LD + 8]
    cdef double* weighted = <double*>((<size_t>room + 63) & ~<size_t>63)
    cdef Py_ssize_t first, last = 0, top, i, j, r
    cdef const double* strip
    if k >= 40 and sparse_gram(x, k, weight, padded, out, ld, ahead):
        return
    while last < k:
        first, last = last, min(last + PANEL, k)
        for j in range(0, last, 4):
            strip, top = x + j * LD, max(first, j + 4)
            fetch(ahead, 12)
            if j >= first and weight:
                diagonal(strip, last - j, weight, weighted, padded, out + j * ld + j, ld)
            elif j >= first:
                diagonal(strip, last - j, NULL, NULL, padded, out + j * ld + j, ld)
            elif weight:
                for r in range(padded // LANES):
                    for i in range(4):
                        (<vec*>(weighted + i * LD))[r] = at(strip + i * LD, r) * at(weight, r)
            if top < last:
                four_wide(
                    x + top * LD, last - top, <const double*>weighted if weight else strip, LD,
                    padded, out + top * ld + j, ld, ahead,
                )


cdef void dots(
    const double* x, int k, const double* u, int padded, double* out, Ahead* ahead=NULL
) noexcept nogil:
    """out += x'u."""
    cdef Py_ssize_t j
    for j in range(0, k - 3, 4):
        fetch(ahead, 6)
        block(u, 1, x + j * LD, 4, LD, padded, out + j, 0)
    j = k - k % 4
    if k % 4 == 3:
        block(u, 1, x + j * LD, 3, LD, padded, out + j, 0)
    elif k % 4 == 2:
        block(u, 1, x + j * LD, 2, LD, padded, out + j, 0)
    elif k % 4 == 1:
        block(u, 1, x + j * LD, 1, LD, padded, out + j, 0)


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
    """out_i = |root x_i|^2. `root` is lower triangular, with three more rows of zeros."""
    cdef vec sums[4][4]
    cdef Py_ssize_t first = 0, r, a, i, j
    for r in range(padded):
        out[r] = 0
    while first < k:
        for r in range(0, padded // LANES, 4):
            fetch(ahead, (first + 4) * 4 * height() * LANES // TILE)
            for a in range(height()):
                for i in range(4):
                    sums[a][i] = splat(0)
            for j in range(min(first + height(), k)):
                for i in range(4):
                    for a in range(height()):
                        sums[a][i] += root[(first + a) * k + j] * at(x + j * LD, r + i)
            for a in range(height()):
                for i in range(4):
                    (<vec*>out)[r + i] += sums[a][i] * sums[a][i]
        first += height()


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
    cdef Py_ssize_t first, j
    for first in range(0, length, 512):  # four such pieces of b stay in the nearest cache
        for j in range(0, nb, 4):
            four_wide(
                a + first, na, b + j * ld + first, ld, min(512, length - first), out + j, nb, NULL
            )


cdef void add_combinations(
    const double* weights, int count, const double* b, int nb, Py_ssize_t b_ld, int length,
    double* out, Py_ssize_t ld,
) noexcept nogil:
    """out_i += sum of weights[i, j] b_j, for `count` rows of `out`. 16 divides the length."""
    cdef Py_ssize_t i, column = 0
    cdef Strided rows
    while column < length:
        for i in range(0, count - 3, 4):
            rows = Strided(weights + i * nb, 1, nb)
            cross_block(rows, 4, b + column, 2, b_ld, nb, out + i * ld + column, ld)
        for i in range(count - count % 4, count):
            rows = Strided(weights + i * nb, 1, nb)
            cross_block(rows, 1, b + column, 2, b_ld, nb, out + i * ld + column, ld)
        column += 2 * LANES
