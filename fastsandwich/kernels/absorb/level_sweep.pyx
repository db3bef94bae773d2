# build: per instruction set
"""LevelSweep: a pass that also sums the right sides of the effects' normal equations."""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.absorb.schur cimport Schur
from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport allocate, doubles
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.simd cimport (
    LANES, from_bits, join, pair, prefetch, quad, to_bits, zip_lanes,
)
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model, multiply
from fastsandwich.kernels.fitting.sweep cimport Sums, Sweep, Want

cdef enum:
    BLOCK = 512  # levels


cdef inline void add_rows(
    const double* columns, int count, Py_ssize_t width, double** row, double** other
) noexcept nogil:
    """Add a tile's rows to the table's, for one factor or two."""
    cdef Py_ssize_t i, j, r
    cdef const double* at
    cdef quad even, odd, values
    for i in range(count if LANES == 1 else 0):
        for j in range(width):
            row[i][j] += columns[j * LD + i]
            if other:
                other[i][j] += columns[j * LD + i]
    for i in range(0, count if LANES > 1 else 0, 2):
        for j in range(0, width, 4):
            at = columns + j * LD + i
            even = join((<const pair*>at)[0], (<const pair*>(at + 2 * LD))[0])
            odd = join((<const pair*>(at + LD))[0], (<const pair*>(at + 3 * LD))[0])
            for r in range(2):
                values = zip_lanes(even, odd, 1) if r else zip_lanes(even, odd, 0)
                (<quad*>(row[i + r] + j))[0] += values
                if other:
                    (<quad*>(other[i + r] + j))[0] += values


cdef int clear_levels(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t width = (<LevelSweep>context).effects.width, first = block * BLOCK
    cdef Py_ssize_t count = min(<Py_ssize_t>BLOCK, (<LevelSweep>context).levels - first)
    memset((<LevelSweep>context).shares[0].table + first * width, 0, 8 * count * width)
    return 0


cdef int join_levels(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Move the other workers' sums to the first's. With sorted rows, most have none to move."""
    cdef Share** shares = (<LevelSweep>context).shares
    cdef Py_ssize_t w, width = (<LevelSweep>context).effects.width, first = block * BLOCK
    cdef Py_ssize_t last = min(first + BLOCK, (<LevelSweep>context).levels)
    cdef Py_ssize_t size = (last - first) * width, groups = (<LevelSweep>context).effects.start[1]
    for w in range(1, (<LevelSweep>context).workers):
        if last > groups or first <= shares[w].high and last > shares[w].low:
            axpy(1, shares[w].table + first * width, shares[0].table + first * width, size)
            memset(shares[w].table + first * width, 0, 8 * size)
    return 0


cdef class LevelSweep(Sweep):
    """A sweep whose meat is D'[u, W X], in a table laid out like that of `effects`.

    The working weights W go to `schur` or, with one factor and so none, are summed in column k.
    """

    def __init__(self, Model model not None, Effects effects not None, Schur schur, int threads):
        cdef int w
        Sweep.__init__(self, model, threads)
        self.effects, self.schur, self.levels, self.fresh = effects, schur, len(effects.table), True
        self.shares = <Share**>allocate(self.memory, 8 * self.threads)
        # One allocation is likelier than many to get huge pages.
        cdef Py_ssize_t stride = self.levels * effects.width // 8 * 8 + 16
        cdef double* tables = doubles(self.memory, self.threads * stride)
        for w in range(self.threads):
            self.shares[w] = <Share*>allocate(self.memory, sizeof(Share))
            self.shares[w].table = tables + w * stride
            self.shares[w].columns = doubles(self.memory, LD * effects.width)

    @property
    def lightest(self):
        """The least working weight of a row."""
        return min([self.shares[w].lightest for w in range(self.workers)])

    cdef int run(self) noexcept nogil:
        cdef Py_ssize_t w, blocks = (self.levels + BLOCK - 1) // BLOCK
        cdef int workers = max(1, min(self.threads, self.levels * self.effects.width // 32768))
        for w in range(self.threads):
            self.shares[w].low, self.shares[w].high = self.levels, -1
            self.shares[w].lightest = INFINITY
        if not self.fresh and parallel.run(clear_levels, <void*>self, blocks, workers):
            return -1
        self.fresh = False
        return Sweep.run(self) or parallel.run(join_levels, <void*>self, blocks, workers)

    cdef void add_derivatives(self, Sums* sums) noexcept nogil:
        if sums.tile.count:
            self.effects.queue_next(sums.tile, self.shares[sums - self.sums].table)
        Sweep.add_derivatives(self, sums)

    cdef void add_meat(self, Sums* sums) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef Share* share = self.shares[sums - self.sums]
        cdef double* row[TILE]
        cdef double* other[TILE]
        cdef double* slots = self.schur.job.weight if self.schur is not None else <double*>NULL
        cdef Py_ssize_t i, f, k = self.model.k, width = self.effects.width, n = tile.padded
        cdef double* weight = share.columns + k * LD if self.schur is None else &tile.multiplier[0]
        if not tile.count:
            return
        for i in range(tile.count if slots else 0):
            prefetch(slots + self.schur.slot[tile.row[i]])
        multiply(tile.expected if self.want & Want.EXPECTED else tile.h, tile.f, n, weight)
        multiply(tile.u, tile.f, n, share.columns)
        for i in range(1, k):
            multiply(tile.x + i * LD, weight, n, share.columns + i * LD)
        for f in range(0, self.effects.factors, 2):
            self.effects.locate(tile, f, share.table, row)
            if f == 0:
                widen(share, row, n, width)
            if f + 1 < self.effects.factors:
                self.effects.locate(tile, f + 1, share.table, other)
                add_rows(share.columns, tile.count, width, row, other)
            else:
                add_rows(share.columns, tile.count, width, row, NULL)
        for i in range(tile.count if slots else 0):
            slots[self.schur.slot[tile.row[i]]] = weight[i]
        if not self.model.family.linear:
            share.lightest = least(tile.expected, tile.count, share.lightest)


cdef inline void widen(Share* share, double** row, int count, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, low = <Py_ssize_t>row[0], high = low
    for i in range(count):
        low, high = min(low, <Py_ssize_t>row[i]), max(high, <Py_ssize_t>row[i])
    share.low = min(share.low, (<double*>low - share.table) // width)
    share.high = max(share.high, (<double*>high - share.table) // width)


cdef inline double least(const double* values, int count, double bound) noexcept nogil:
    """Numbers that are not negative compare as their bits do, and integers vectorise."""
    cdef uint64_t low = to_bits(bound)
    cdef int i
    for i in range(count):
        low = min(low, to_bits(values[i]))
    return from_bits(low)
