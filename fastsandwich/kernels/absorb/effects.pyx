# build: per instruction set
"""Effects: a table of absorbed effects, subtracted from each tile as it is loaded."""

import numpy as np

from libc.stdint cimport int32_t

from fastsandwich.kernels.base.buffers cimport address, allocate, doubles, view
from fastsandwich.kernels.base.simd cimport LANES, join, pair, prefetch, quad, zip_lanes
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile


cdef inline void subtract_four(const double** row, Py_ssize_t j, double* out) noexcept nogil:
    """Columns j and j + 1 of four rows of the table."""
    cdef pair a = (<const pair*>(row[0] + j))[0], b = (<const pair*>(row[1] + j))[0]
    cdef pair c = (<const pair*>(row[2] + j))[0], d = (<const pair*>(row[3] + j))[0]
    cdef quad even = join(a, c), odd = join(b, d)
    (<quad*>out)[0] -= zip_lanes(even, odd, 0)
    (<quad*>(out + LD))[0] -= zip_lanes(even, odd, 1)


cdef class Effects:
    """`table` has a row per level, the factors one after another from `starts`.

    Column 0 is subtracted from the offset and column j from the design's column j. The width is
    a multiple of 8 and leaves at least one column spare.
    """

    def __init__(self, list codes, sizes, int k):
        cdef int f
        self.codes, self.factors, self.memory = codes, len(codes), []
        self.starts = np.cumsum([0, *sizes], dtype=np.intp)
        self.start = <const Py_ssize_t*>address(self.starts)
        self.width = k // 8 * 8 + 8
        self.values = doubles(self.memory, self.start[self.factors] * self.width)
        self.table = view(self.memory, <void*>self.values, (self.start[self.factors], self.width))
        self.code = <const int32_t**>allocate(self.memory, 8 * self.factors)
        for f in range(self.factors):
            self.code[f] = <const int32_t*>address(codes[f])

    def set_leverage(self, hat):
        """Give each row's leverage, the effects' share included, for `Model.leverage` to read."""
        self.memory.append(hat)
        self.hat = <const double*>address(hat)

    cdef void subtract(self, Tile* tile, int k) noexcept nogil:
        cdef const double* row[TILE]
        cdef Py_ssize_t f, i, j
        for i in range(tile.padded):  # the offset borrows the place of the ones
            tile.x[i] = tile.offset[i]
        for f in range(self.factors):
            for i in range(tile.padded):
                row[i] = self.values + (self.start[f] + self.code[f][tile.row[i]]) * self.width
                prefetch(row[i])
            for i in range(tile.padded if LANES == 1 else 0):
                for j in range(k):
                    tile.x[j * LD + i] -= row[i][j]
            for i in range(0, tile.padded if LANES > 1 else 0, 4):
                for j in range(0, k, 2):  # an odd k spills into eta, which is filled later
                    subtract_four(row + i, j, tile.x + j * LD + i)
        for i in range(tile.padded):
            tile.offset[i], tile.x[i] = tile.x[i], 1
