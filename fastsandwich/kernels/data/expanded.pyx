# build: per instruction set
"""ExpandedRows: a formula's columns, made in the tile from vectors and category codes."""

from libc.math cimport NAN
from libc.stdint cimport int64_t

from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.data.columns cimport queue_column
from fastsandwich.kernels.data.rows cimport Column, Rows


cdef struct Piece:
    Column* source
    const int64_t* starts  # of the chunks, then the length; NULL for one vector
    Py_ssize_t chunks
    const double* contrast  # a value per code
    double level  # the code that counts as 1
    bint coded
    bint last  # of its column


cdef inline Py_ssize_t find_chunk(const Piece* piece, int64_t row) noexcept nogil:
    cdef Py_ssize_t low = 0, high = piece.chunks, middle
    while high - low > 1:
        middle = (low + high) // 2
        if piece.starts[middle] <= row:
            low = middle
        else:
            high = middle
    return low


cdef inline void decode(
    const Piece* piece, const double* codes, int count, double shift, double* out
) noexcept nogil:
    cdef double level = piece.level
    cdef const double* contrast = piece.contrast
    cdef int i
    if contrast:
        for i in range(count):
            out[i] = NAN if codes[i] < 0 else contrast[<int>codes[i]] - shift
    else:
        for i in range(count):
            out[i] = NAN if codes[i] < 0 else (1 - shift if codes[i] == level else 0 - shift)


cdef class ExpandedRows(Rows):
    """Rows of a `data.expansion.Expansion`. A missing code gives NaN."""

    cdef Piece* pieces

    def __init__(self, design, dict vectors, Py_ssize_t length, order=None):
        cdef list sources = [], memory = [], firsts = []
        cdef Piece* piece
        for column in design.columns:
            for part in column:
                firsts.append(len(sources))
                sources += part.chunks
        Rows.__init__(self, sources, vectors, length, order)
        self.design, self.k = design, 1 + len(design.columns)
        self.memory.append(memory)
        piece = self.pieces = <Piece*>allocate(memory, len(firsts) * sizeof(Piece))
        for column in design.columns:
            for part in column:
                piece.source = self.x + 1 + <Py_ssize_t>firsts[piece - self.pieces]
                piece.starts, piece.chunks = <const int64_t*>address(part.starts), len(part.chunks)
                piece.contrast = <const double*>address(part.contrast)
                piece.coded = part.level is not None or part.contrast is not None
                piece.level = part.level or 0
                piece += 1
            (piece - 1).last = True

    cdef void read_chunks(self, Piece* piece, Tile* tile, double shift, double* out) noexcept nogil:
        """Chunks are contiguous float64."""
        cdef Py_ssize_t i, chunk = find_chunk(piece, tile.row[0])
        cdef Column column = piece.source[chunk]
        cdef int64_t row
        if not self.order and tile.row[0] + tile.count <= piece.starts[chunk + 1]:
            column.data -= piece.starts[chunk] * column.stride
            self.read(&column, tile, shift, out)
            queue_column(tile, &column, tile.row[0] + TILE + tile.skip)
            return
        for i in range(tile.count):
            row = tile.row[i]
            if not piece.starts[chunk] <= row < piece.starts[chunk + 1]:
                chunk = find_chunk(piece, row)
            out[i] = (<const double*>piece.source[chunk].data)[row - piece.starts[chunk]] - shift

    cdef void load_design(self, Tile* tile, const double* centre, Py_ssize_t start) noexcept nogil:
        cdef double codes[TILE]
        cdef double factor[TILE]
        cdef const char* loaded = NULL  # whose codes those are
        cdef Piece* piece = self.pieces
        cdef double* out
        cdef double* target
        cdef double shift
        cdef int i, count = tile.count
        cdef Py_ssize_t j
        for j in range(1, self.k if count else 0):
            out = target = tile.x + j * LD
            while True:
                shift = centre[j] if piece.last and target == out else 0
                if piece.coded:
                    if piece.source.data != loaded:
                        loaded = piece.source.data
                        self.read(piece.source, tile, 0, codes)
                    decode(piece, codes, count, shift, target)
                elif piece.starts:
                    self.read_chunks(piece, tile, shift, target)
                else:
                    self.read(piece.source, tile, shift, target)
                    if not self.order:
                        queue_column(tile, piece.source, tile.row[0] + TILE + tile.skip)
                if target != out:
                    shift = centre[j] if piece.last else 0
                    for i in range(count):
                        out[i] = out[i] * factor[i] - shift
                target = factor
                piece += 1
                if (piece - 1).last:
                    break
