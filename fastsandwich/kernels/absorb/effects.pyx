# build: per instruction set
"""Effects: a table of absorbed effects, subtracted from each tile as it is loaded."""

import numpy as np

from libc.stdint cimport int32_t

from fastsandwich.kernels.base.ahead cimport queue
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles, view
from fastsandwich.kernels.base.simd cimport LANES, join, pair, prefetch, quad, zip_lanes
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile

cdef enum:
    CACHED = 65536  # entries


cdef inline pair entries(double** row, double** other, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef pair values = (<const pair*>(row[i] + j))[0]
    return values + (<const pair*>(other[i] + j))[0] if other else values


cdef inline void subtract_rows(Tile* tile, int k, double** row, double** other) noexcept nogil:
    """Take the table's rows for one factor, or two, from the tile's columns."""
    cdef Py_ssize_t i, j
    cdef quad even, odd
    cdef double* x = tile.x
    for i in range(tile.padded if LANES == 1 else 0):
        for j in range(k):
            x[j * LD + i] -= row[i][j] + (other[i][j] if other else 0)
    for i in range(0, tile.padded if LANES > 1 else 0, 4):
        for j in range(0, k, 2):  # an odd k spills into eta, which is filled later
            even = join(entries(row, other, i, j), entries(row, other, i + 2, j))
            odd = join(entries(row, other, i + 1, j), entries(row, other, i + 3, j))
            (<quad*>(x + j * LD + i))[0] -= zip_lanes(even, odd, 0)
            (<quad*>(x + (j + 1) * LD + i))[0] -= zip_lanes(even, odd, 1)


cdef class Effects:
    """`table` has a row per level, the factors one after another from `starts`.

    Column 0 is subtracted from the offset and column j < k from the design's column j. Column k
    is a change in the effects that no row can see. The width is a multiple of 4.
    """

    def __init__(self, list codes, sizes, int k):
        cdef int f
        self.codes, self.factors, self.memory, self.blank = codes, len(codes), [], True
        self.starts = np.cumsum([0, *sizes], dtype=np.intp)
        self.start = <const Py_ssize_t*>address(self.starts)
        self.length, self.width = len(codes[0]), k // 4 * 4 + 4
        self.values = doubles(self.memory, self.start[self.factors] * self.width)
        self.table = view(self.memory, self.values, (self.start[self.factors], self.width))
        self.code = <const int32_t**>allocate(self.memory, 8 * self.factors)
        for f in range(self.factors):
            self.code[f] = <const int32_t*>address(codes[f])

    def set_leverage(self, hat):
        """Give each row's leverage, the effects' share included, for `Model.leverage` to read."""
        self.memory.append(hat)
        self.hat = <const double*>address(hat)

    cdef void locate(self, Tile* tile, int factor, double* table, double** out) noexcept nogil:
        """Find and prefetch each row's level in a table that is laid out like this one."""
        cdef const int32_t* code = self.code[factor]
        cdef Py_ssize_t i, width = self.width
        table += self.start[factor] * width
        for i in range(tile.padded):
            out[i] = table + code[tile.row[i]] * width
            prefetch(out[i])

    cdef void queue_next(self, Tile* tile, const double* table) noexcept nogil:
        """Fetch ahead the next tile's rows of such a table, for factors that outgrow the cache."""
        cdef Py_ssize_t f, i, j, width = self.width, first = (tile.row[0] // TILE + 1) * TILE
        cdef const int32_t* code
        cdef const double* part
        cdef const char** out
        if not 0 < first - tile.row[tile.count - 1] <= TILE or first + TILE > self.length:
            return  # the rows are not visited in their own order, or are at an end
        for f in range(self.factors):
            code, part = self.code[f] + first, table + self.start[f] * width
            queue(&tile.ahead, code + TILE, 4 * TILE)
            if (self.start[f + 1] - self.start[f]) * width < CACHED:
                continue
            if 0 <= code[TILE - 1] - code[0] <= TILE:  # as when they are sorted
                queue(&tile.ahead, part + code[0] * width, 8 * width * (code[TILE - 1] - code[0]))
                continue
            for j in range(0, width, 8):
                if tile.ahead.count + TILE <= tile.ahead.capacity:
                    out = tile.ahead.lines + tile.ahead.count
                    tile.ahead.count += TILE
                    for i in range(TILE):
                        out[i] = <const char*>(part + code[i] * width + j)

    cdef void subtract(self, Tile* tile, int k) noexcept nogil:
        cdef double* row[TILE]
        cdef double* other[TILE]
        cdef int f, i
        if self.blank or not tile.count:
            return
        self.queue_next(tile, self.values)
        for i in range(tile.padded):  # the offset borrows the place of the ones
            tile.x[i] = tile.offset[i]
        for f in range(0, self.factors, 2):
            self.locate(tile, f, self.values, row)
            if f + 1 < self.factors:
                self.locate(tile, f + 1, self.values, other)
                subtract_rows(tile, k, row, other)
            else:
                subtract_rows(tile, k, row, NULL)
        for i in range(tile.padded):
            tile.offset[i], tile.x[i] = tile.x[i], 1
