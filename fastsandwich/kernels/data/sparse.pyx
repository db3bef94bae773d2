# build: per instruction set
"""SparseRows: a matrix in compressed rows, made dense one tile at a time."""

from libc.stdint cimport int32_t, int64_t

from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.data.rows cimport Rows

ctypedef fused index:
    int32_t
    int64_t


cdef inline void add_entries(
    const index* starts, const index* columns, const double* values, Tile* tile
) noexcept nogil:
    cdef Py_ssize_t i, entry
    for i in range(tile.count):
        for entry in range(starts[tile.row[i]], starts[tile.row[i] + 1]):
            tile.x[(<Py_ssize_t>columns[entry] + 1) * LD + i] += values[entry]


cdef class SparseRows(Rows):
    """Rows of a `data.arrays.Compressed`."""

    cdef const void* starts
    cdef const void* columns
    cdef const double* values
    cdef bint wide  # the indices have 64 bits

    def __init__(self, design, dict vectors, Py_ssize_t length, order=None):
        Rows.__init__(self, [], vectors, length, order)
        self.design, self.k, self.wide = design, 1 + design.width, design.starts.itemsize == 8
        self.starts, self.columns = address(design.starts), address(design.columns)
        self.values = <const double*>address(design.values)

    cdef void load_design(self, Tile* tile, const double* centre, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double zero
        for j in range(1, self.k):
            zero = 0 - centre[j]
            for i in range(TILE):
                tile.x[j * LD + i] = zero
        if self.wide:
            add_entries(<int64_t*>self.starts, <int64_t*>self.columns, self.values, tile)
        else:
            add_entries(<int32_t*>self.starts, <int32_t*>self.columns, self.values, tile)
