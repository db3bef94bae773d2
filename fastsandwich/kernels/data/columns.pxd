# The one copy from the caller's arrays, in any layout and dtype, into a tile's columns.

cimport numpy as cnp
from libc.stdint cimport int64_t

from fastsandwich.kernels.base.ahead cimport Ahead, fetch, queue
from fastsandwich.kernels.base.simd cimport join, pair, quad, zip_lanes
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.data.rows cimport Column

ctypedef signed char schar
ctypedef unsigned char uchar
ctypedef unsigned short ushort
ctypedef unsigned int uint
ctypedef unsigned long long ulonglong
ctypedef fused number:
    double
    float
    schar
    uchar
    short
    ushort
    int
    uint
    int64_t
    ulonglong


cdef inline void convert(
    const number* data, Py_ssize_t stride, const int64_t* row, int count, bint gather,
    double shift, double* out,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const char* start = <const char*>data + row[0] * stride
    if gather:
        for i in range(count):
            out[i] = (<const number*>(<const char*>data + row[i] * stride))[0] - shift
    elif stride == sizeof(number):
        for i in range(count):
            out[i] = (<const number*>start)[i] - shift
    else:
        for i in range(count):
            out[i] = (<const number*>(start + i * stride))[0] - shift


cdef inline void copy_column(
    const Column* column, Tile* tile, bint gather, double shift, double* out
) noexcept nogil:
    """Less `shift`. Unless `gather`, the tile's rows are consecutive."""
    cdef const char* data = column.data
    cdef Py_ssize_t stride = column.stride
    cdef int kind = column.kind, count = tile.count
    fetch(&tile.ahead, 3)
    if kind == cnp.NPY_DOUBLE:
        convert(<const double*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_FLOAT:
        convert(<const float*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_LONGLONG:
        convert(<const int64_t*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_ULONGLONG:
        convert(<const ulonglong*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_INT:
        convert(<const int*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_UINT:
        convert(<const uint*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_SHORT:
        convert(<const short*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_USHORT:
        convert(<const ushort*>data, stride, tile.row, count, gather, shift, out)
    elif kind == cnp.NPY_BYTE:
        convert(<const schar*>data, stride, tile.row, count, gather, shift, out)
    else:  # uint8 and bool
        convert(<const uchar*>data, stride, tile.row, count, gather, shift, out)


cdef inline void transpose_four(
    const char* a, const char* b, const char* c, const char* d, const double* shift, double* out
) noexcept nogil:
    cdef pair first = (<const pair*>a)[0], second = (<const pair*>b)[0]
    cdef pair third = (<const pair*>c)[0], fourth = (<const pair*>d)[0]
    cdef quad even = join(first, third), odd = join(second, fourth)
    (<quad*>out)[0] = zip_lanes(even, odd, 0) - shift[0]
    (<quad*>(out + LD))[0] = zip_lanes(even, odd, 1) - shift[1]


cdef inline void transpose(Column* x, int pairs, Tile* tile, const double* centre) noexcept nogil:
    """Copy pairs of columns of row-major doubles, the commonest layout.

    Reading eight whole rows at a time keeps to the order that the hardware prefetches.
    """
    cdef Py_ssize_t i, j, last = tile.count - 1
    cdef const char* row[8]
    cdef double* out
    for i in range(0, tile.count, 8):
        fetch(&tile.ahead, 1 + pairs // 2)
        for j in range(8):
            row[j] = x.data + tile.row[min(i + j, last)] * x.stride
        out = tile.x + LD + i
        for j in range(0, 16 * pairs, 16):
            transpose_four(row[0] + j, row[1] + j, row[2] + j, row[3] + j, centre + j // 8, out)
            transpose_four(row[4] + j, row[5] + j, row[6] + j, row[7] + j, centre + j // 8, out + 4)
            out += 2 * LD


cdef inline void queue_column(Tile* tile, Column* column, int64_t row) noexcept nogil:
    if 0 < column.stride <= 8:
        queue(&tile.ahead, column.data + row * column.stride, TILE * column.stride)


cdef inline void queue_rows(
    Ahead* ahead, const Column* column, Py_ssize_t size, const int64_t* order, Py_ssize_t first,
    Py_ssize_t count,
) noexcept nogil:
    """Queue `size` bytes from the column's place in the rows at `count` positions from `first`."""
    cdef Py_ssize_t i, line, lines = (size + 62) // 64 + 1, stride = column.stride
    cdef const char** out = ahead.lines + ahead.count
    if not column.data or count <= 0:
        return
    cdef int64_t low = order[first] if order else first
    cdef int64_t span = order[first + count - 1] - low + 1 if order else count
    if 0 < span * stride <= count * (size + 64):  # the rows lie close together, or seem to
        queue(ahead, column.data + low * stride, span * stride)
        return
    count = min(count, (ahead.capacity - ahead.count) // lines)
    for i in range(count):
        out[i] = column.data + (order[first + i] if order else first + i) * stride
    for line in range(1, lines):
        for i in range(count):
            out[line * count + i] = out[i] + min(64 * line, size - 1)
    ahead.count += count * lines


cdef inline Column describe(array, Py_ssize_t j) except *:
    """Column j of a matrix, or a vector, of an aligned and native real dtype."""
    if array is None:
        return Column(NULL, 0, 0)
    cdef cnp.ndarray values = array
    cdef const char* data = <const char*>cnp.PyArray_DATA(values)
    cdef int kind = cnp.PyArray_TYPE(values)
    if kind == cnp.NPY_LONG:  # an alias of int or long long, by platform
        kind = cnp.NPY_INT if sizeof(long) == 4 else cnp.NPY_LONGLONG
    elif kind == cnp.NPY_ULONG:
        kind = cnp.NPY_UINT if sizeof(long) == 4 else cnp.NPY_ULONGLONG
    if j:
        data += j * cnp.PyArray_STRIDE(values, 1)
    return Column(data, cnp.PyArray_STRIDE(values, 0), kind)
