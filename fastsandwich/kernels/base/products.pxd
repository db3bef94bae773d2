# Products of row-major blocks, for meats that pair each score with a sum of its neighbours'.

from libc.stdint cimport int64_t

from fastsandwich.kernels.base.simd cimport LANES, splat, vec


cdef struct Strided:  # a matrix in any layout
    const double* data
    int64_t row_step
    int64_t column_step


cdef inline Py_ssize_t whole_vectors(Py_ssize_t columns) noexcept nogil:
    return (columns + LANES - 1) // LANES * LANES


cdef inline void cross_block(
    Strided a, int na, const double* b, int nb, Py_ssize_t step, Py_ssize_t rows, double* out,
    Py_ssize_t width,
) noexcept nogil:
    """Callers pass constant na and nb, so the loops unroll and the sums live in registers."""
    cdef vec sums[4][2]
    cdef Py_ssize_t r, i, j
    for i in range(na):
        for j in range(nb):
            sums[i][j] = splat(0)
    for r in range(rows):
        for i in range(na):
            for j in range(nb):
                sums[i][j] += (
                    a.data[r * a.row_step + i * a.column_step] * (<const vec*>(b + r * step))[j]
                )
    for i in range(na):
        for j in range(nb):
            (<vec*>(out + i * width))[j] += sums[i][j]


cdef inline void cross_strip(
    Strided a, int na, const double* b, Py_ssize_t width, Py_ssize_t rows, double* out
) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + LANES < width:
        cross_block(a, na, b + j, 2, width, rows, out + j, width)
        j += 2 * LANES
    if j < width:
        cross_block(a, na, b + j, 1, width, rows, out + j, width)


cdef inline void cross(
    Strided a, Py_ssize_t columns, const double* b, Py_ssize_t width, Py_ssize_t rows, double* out
) noexcept nogil:
    """out += a'b. The rows of b and out have `width` values, a whole number of vectors."""
    while columns >= 4:
        cross_strip(a, 4, b, width, rows, out)
        a.data += 4 * a.column_step
        out += 4 * width
        columns -= 4
    if columns == 3:
        cross_strip(a, 3, b, width, rows, out)
    elif columns == 2:
        cross_strip(a, 2, b, width, rows, out)
    elif columns == 1:
        cross_strip(a, 1, b, width, rows, out)
