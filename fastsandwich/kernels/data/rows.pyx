# build: per instruction set
"""Rows: which of the caller's rows make a tile, and the checks of their values."""

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t

from fastsandwich.kernels.base.ahead cimport restart
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.simd cimport LANES, nearest
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile, round_up
from fastsandwich.kernels.data.columns cimport copy_column, describe, queue_rows, transpose

cnp.import_array()

cdef enum:
    CACHED = 65536  # doubles


cdef inline void fill(double* out, double value) noexcept nogil:
    cdef int i
    for i in range(TILE):
        out[i] = value


cdef inline void squeeze(double* column, const int* kept, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        column[i] = column[kept[i]]


cdef void pad(Tile* tile, int columns) noexcept nogil:
    """Fill up with copies of the first row that have no weight, so that families stay finite."""
    cdef Py_ssize_t i, j
    tile.padded = round_up(tile.count)
    if tile.padded == tile.count:
        return
    for i in range(tile.count, tile.padded):
        tile.row[i] = tile.row[0]
        tile.y[i], tile.offset[i], tile.trials[i] = tile.y[0], tile.offset[0], tile.trials[0]
        tile.w[i] = tile.f[i] = 0
    for j in range(columns):
        for i in range(tile.count, tile.padded):
            tile.x[j * LD + i] = tile.x[j * LD]


cdef void compact(Tile* tile, int columns) noexcept nogil:
    """Remove the rows marked as gone, from the vectors and the first `columns` of x and eta."""
    cdef int kept[TILE]
    cdef int i, count = 0
    for i in range(tile.count):
        kept[count] = i
        count += not tile.gone[i]
    if count == tile.count:
        return
    for i in range(count):
        tile.row[i] = tile.row[kept[i]]
    squeeze(tile.y, kept, count)
    squeeze(tile.w, kept, count)
    squeeze(tile.f, kept, count)
    squeeze(tile.trials, kept, count)
    squeeze(tile.offset, kept, count)
    for i in range(columns):
        squeeze(tile.x + <Py_ssize_t>i * LD, kept, count)
    tile.count = count
    pad(tile, columns)


cdef class Rows:
    """A design (a matrix, or a list of vectors) and its per-row vectors, read in place.

    `vectors` may hold y, weights, freq_weights, trials, offset, the mask `keep` and `effects`.
    `order` (int64) picks and orders the rows of a view.
    """

    def __init__(self, design, dict vectors, Py_ssize_t length, order=None):
        cdef Py_ssize_t j
        cdef bint matrix = not isinstance(design, list)
        self.design, self.vectors, self.length, self.memory = design, vectors, length, [order]
        self.n = length if order is None else len(order)
        self.order = <const int64_t*>address(order)
        self.k = 1 + (design.shape[1] if matrix else len(design))
        self.x = <Column*>allocate(self.memory, self.k * sizeof(Column))
        for j in range(1, self.k):
            self.x[j] = describe(design, j - 1) if matrix else describe(design[j - 1], 0)
        if matrix and self.k > 2 and 0 < design.strides[1] <= 32:
            self.row_bytes = (self.k - 1) * design.strides[1]
        self.y = describe(vectors.get("y"), 0)
        self.w = describe(vectors.get("weights"), 0)
        self.f = describe(vectors.get("freq_weights"), 0)
        self.trials = describe(vectors.get("trials"), 0)
        self.offset = describe(vectors.get("offset"), 0)
        self.keep = <const char*>address(vectors.get("keep"))
        self.effects = vectors.get("effects")

    def take(self, order):
        """A view of the rows `order` of the caller's arrays, or of them all for None."""
        return type(self)(self.design, self.vectors, self.length, order)

    def replace(self, **vectors):
        """All the rows of the same design, with these vectors replaced or, if None, removed."""
        kept = {name: v for name, v in (self.vectors | vectors).items() if v is not None}
        return type(self)(self.design, kept, self.length)

    cdef void read(self, Column* column, Tile* tile, double shift, double* out) noexcept nogil:
        copy_column(column, tile, self.order != NULL, shift, out)

    cdef void load_design(self, Tile* tile, const double* centre, Py_ssize_t start) noexcept nogil:
        """Fill columns 1 to k - 1 for `tile.row`, less `centre`. Other layouts override this."""
        cdef Py_ssize_t j, pairs = 0
        self.look_ahead(tile, start + TILE + tile.skip)
        cdef bint packed = self.row_bytes and self.row_bytes == 8 * (self.k - 1)
        if LANES > 1 and packed and self.x[1].kind == cnp.NPY_DOUBLE:
            pairs = (self.k - 1) // 2
            transpose(&self.x[1], pairs, tile, centre + 1)
        for j in range(1 + 2 * pairs, self.k):
            self.read(&self.x[j], tile, centre[j], tile.x + j * LD)

    cdef void look_ahead(self, Tile* tile, Py_ssize_t start) noexcept nogil:
        """Queue the design of the tile at `start` to be fetched."""
        if not worth_fetching(self, start):
            return
        cdef Py_ssize_t j, first = self.first + start, count = min(<Py_ssize_t>TILE, self.n - start)
        for j in range(1, 2 if self.row_bytes else self.k):
            queue_rows(&tile.ahead, &self.x[j], self.row_bytes or 1, self.order, first, count)

    cdef void load(
        self, Tile* tile, Py_ssize_t start, const double* centre, double low, double high
    ) noexcept nogil:
        """Load the tile at position `start`, without its masked and weightless rows.

        Rows with y outside [low, high], or another bad value, are counted in `tile.invalid`. The
        design of the rows that stay is not checked: a NaN there shows in every sum.
        """
        cdef Py_ssize_t i, j
        cdef int count = min(<Py_ssize_t>TILE, self.n - start)
        cdef bint screened = self.keep or self.w.data or self.f.data or self.trials.data
        tile.count = count
        if self.order:
            for i in range(count):
                tile.row[i] = self.order[self.first + start + i]
        else:
            for i in range(count):
                tile.row[i] = self.first + start + i
        if worth_fetching(self, 0):  # else the queue is the caller's
            restart(&tile.ahead)
        if worth_fetching(self, start + TILE + tile.skip):
            queue_vectors(self, tile, start + TILE + tile.skip)
        fill(tile.x, 1)
        self.load_design(tile, centre, start)
        read_or_fill(self, &self.y, tile, 0, tile.y)
        read_or_fill(self, &self.w, tile, 1, tile.w)
        read_or_fill(self, &self.f, tile, 1, tile.f)
        read_or_fill(self, &self.trials, tile, 1, tile.trials)
        read_or_fill(self, &self.offset, tile, -0.0, tile.offset)  # +0.0 would become a slow memset
        if self.keep:
            for i in range(count):
                tile.gone[i] = not self.keep[tile.row[i]]
            compact(tile, self.k)
        if self.trials.data:
            for i in range(tile.count):
                tile.y[i] = 0 if tile.y[i] == 0 else tile.y[i] / tile.trials[i]
        tile.invalid = outside(tile.y, tile.count, low, high)
        if self.offset.data:
            tile.invalid += outside(tile.offset, tile.count, -DBL_MAX, DBL_MAX)
        if screened and weigh(tile):
            for i in range(tile.count):
                tile.gone[i] = tile.w[i] == 0 or tile.f[i] == 0
                for j in range(self.k if tile.gone[i] else 0):
                    tile.invalid += not fabs(tile.x[j * LD + i]) <= DBL_MAX
            compact(tile, self.k)
        pad(tile, self.k)
        if self.effects is not None:
            self.effects.subtract(tile, self.k)


cdef inline bint worth_fetching(Rows rows, Py_ssize_t start) noexcept nogil:
    """Whether there is a tile at `start`, among more rows than stay in the cache between passes."""
    return start < rows.n and rows.n * rows.k > CACHED


cdef inline void queue_vectors(Rows rows, Tile* tile, Py_ssize_t start) noexcept nogil:
    cdef Column* vectors[5]
    cdef Py_ssize_t j, count = min(<Py_ssize_t>TILE, rows.n - start)
    vectors[:] = [&rows.y, &rows.w, &rows.f, &rows.trials, &rows.offset]
    for j in range(5):
        queue_rows(&tile.ahead, vectors[j], 1, rows.order, rows.first + start, count)


cdef inline void read_or_fill(
    Rows rows, Column* column, Tile* tile, double default, double* out
) noexcept nogil:
    if column.data:
        rows.read(column, tile, 0, out)
    else:
        fill(out, default)


cdef inline int outside(const double* values, int count, double low, double high) noexcept nogil:
    cdef int64_t inside = 0
    cdef int i
    for i in range(count):
        inside += (values[i] >= low) & (values[i] <= high)
    return count - inside


cdef int weigh(Tile* tile) noexcept nogil:
    """Check the weights, fold the trials into them, and count the rows that have none."""
    cdef int64_t fractional = 0, weightless = 0
    cdef int i
    tile.invalid += outside(tile.w, tile.count, 0, DBL_MAX)
    tile.invalid += outside(tile.f, tile.count, 0, 1e15)
    tile.invalid += outside(tile.trials, tile.count, 0, DBL_MAX)
    for i in range(tile.count):
        fractional += tile.f[i] != nearest(tile.f[i])
        tile.w[i] *= tile.trials[i]
        weightless += (tile.w[i] == 0) | (tile.f[i] == 0)
    tile.invalid += fractional
    return weightless
