"""Sweep: the fused pass over a model's rows, which returns only small sums.

Each worker adds up a fixed run of tiles and the workers' sums are added in order, so a repeated
run gives the same bits.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles, view
from fastsandwich.kernels.base.linalg cimport axpy, largest
from fastsandwich.kernels.base.symmetric cimport mirror
from fastsandwich.kernels.base.tile cimport TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.terms cimport (
    Totals, add_design, add_fit, add_hessian, add_outer, add_score, add_to_groups, count_rows,
    discount_leverage, evaluate_start, queue_groups, tag,
)
from fastsandwich.kernels.fitting.visit cimport useful_workers

cdef enum:
    SCALARS = 16  # room for Totals
    CACHED = 32768  # doubles that stay in the cache, or that one thread adds up quickly


cdef double* room(list owner, Py_ssize_t count, int worker) except NULL:
    """Zeros for the first worker, whose sums the caller sees. The others clear their own."""
    if not worker:
        return doubles(owner, count)
    owner.append(np.empty(count + 32))
    return <double*>((<size_t>address(owner[len(owner) - 1]) + 127) & ~<size_t>127)


cdef inline Py_ssize_t position(Py_ssize_t tile, Py_ssize_t stride) noexcept nogil:
    """A sample's tiles are jittered, so that it cannot fall into step with periodic data."""
    return TILE * (tile if stride == 1 else tile * stride + (tile * 40503 >> 7) % stride)


cdef inline void add_block(Sweep sweep, int worker, Py_ssize_t first) noexcept nogil:
    cdef Sums* sums = &sweep.sums[worker]
    cdef Py_ssize_t t, start
    if not sums.cleared:  # by the worker, so that its memory lies near it
        sweep.clear(worker)
    for t in range(first, min(first + sweep.block, sweep.tiles)):
        start = position(t, sweep.stride)
        sums.tile.skip = position(t + 1, sweep.stride) - start - TILE
        if start < sweep.model.rows.n:
            sweep.add_tile(sums, start)


cdef int sweep_block(void* sweep, int worker, Py_ssize_t block) noexcept nogil:
    add_block(<Sweep>sweep, worker, block * (<Sweep>sweep).block)
    return 0


cdef int merge_part(void* sweep, int worker, Py_ssize_t part) noexcept nogil:
    (<Sweep>sweep).merge(part, (<Sweep>sweep).workers)
    return 0


cdef class Sweep:
    def __init__(self, Model model not None, int threads):
        cdef Py_ssize_t size = model.size
        cdef Sums* sums
        cdef int worker
        self.model, self.stride, self.memory = model, 1, []
        self.threads = useful_workers(model, model.rows.n, threads)
        self.additive = SCALARS + size + 2 * size * size
        self.sums = <Sums*>allocate(self.memory, self.threads * sizeof(Sums))
        for worker in range(self.threads):
            sums = &self.sums[worker]
            sums.totals = <Totals*>room(self.memory, self.additive + model.k + 1, worker)
            sums.score = <double*>sums.totals + SCALARS
            sums.hessian = sums.score + size
            sums.outer = sums.hessian + size * size
            sums.spread = sums.outer + size * size
            sums.tile = model.new_tile(self.memory)

    def order_outer(self, root=None, discount=(0, 0, 0, 0)):
        """Have FINAL passes sum the scores' outer products, discounted for leverage if `root`."""
        self.memory.append(root)
        self.outer, self.root, self.discount = True, <const double*>address(root), discount

    def order_groups(self, list groupings):
        """Have FINAL passes sum the scores by group, for each (int32 codes, number of groups)."""
        cdef int way, worker
        self.ways, self.ordered = len(groupings), [groupings]
        self.codes = <const int32_t**>allocate(self.ordered, 8 * self.ways)
        self.groups = <Py_ssize_t*>allocate(self.ordered, 8 * self.ways)
        for way, (codes, groups) in enumerate(groupings):
            self.codes[way], self.groups[way] = <const int32_t*>address(codes), max(groups, 1)
        # Each worker needs tables, whose cost beyond this number outweighs its share of the rows.
        most = max(2, sqrt(6.0 * self.model.rows.n / (1 + sum([pair[1] for pair in groupings]))))
        for worker in range(self.threads):
            self.sums[worker].tables = NULL
        for worker in range(min(self.threads, int(most))):
            self.sums[worker].tables = <double**>allocate(self.ordered, 8 * self.ways)
            for way in range(self.ways):
                self.sums[worker].tables[way] = room(
                    self.ordered, self.groups[way] * (self.model.size + 1), worker
                )

    def __call__(self, int want):
        cdef int status
        self.want, self.stride = want, 1
        with nogil:
            status = self.run()
        parallel.check(status)
        return self

    @property
    def totals(self):
        return self.sums.totals[0]

    @property
    def fingerprint(self):
        return self.sums.fingerprint

    @fingerprint.setter
    def fingerprint(self, value):
        self.sums.fingerprint = value

    @property
    def additive_sums(self):
        """The totals, score, Hessian and outer products as one vector, to add across batches."""
        return view(self.memory, self.sums.totals, (self.additive,))

    @property
    def maxima(self):
        """Each column's largest magnitude, then the largest leverage."""
        return view(self.memory, self.sums.spread, (self.model.k + 1,))

    @property
    def largest_leverage(self):
        return self.sums.spread[self.model.k]

    @property
    def spread(self):
        return view(self.memory, self.sums.spread, (self.model.k,))

    @property
    def score(self):
        return view(self.memory, self.sums.score, (self.model.size,))

    @property
    def hessian(self):
        """Minus the Hessian, over all parameters."""
        return view(self.memory, self.sums.hessian, (self.model.size,) * 2)

    @property
    def outer_products(self):
        """Over the free parameters."""
        return view(self.memory, self.sums.outer, (self.model.rank(),) * 2)

    def group_sums(self, int way):
        """A row per group: the scores of the free parameters, then the number of rows."""
        shape = (self.groups[way], self.model.rank() + 1)
        return view(self.ordered, self.sums.tables[way], shape)

    cdef int run(self) noexcept nogil:
        cdef Py_ssize_t n = self.model.rows.n, span = TILE * self.stride, blocks
        cdef Py_ssize_t cells = <Py_ssize_t>self.model.size * self.model.size
        cdef int worker, way, mergers
        cdef bint even
        self.workers = useful_workers(self.model, n // self.stride, self.threads)
        while self.ways and self.want & FINAL and not self.sums[self.workers - 1].tables:
            self.workers -= 1
        self.tiles = (n + span - 1) // span
        even = self.workers == 1 or self.tiles > 64 * self.workers  # even in blocks of 8
        self.block = 8 if even and self.model.size < 100 else 1
        for worker in range(self.workers):
            self.sums[worker].cleared = False
        blocks = (self.tiles + self.block - 1) // self.block
        if parallel.run(sweep_block, <void*>self, blocks, self.workers):
            return -1
        for worker in range(self.workers):
            if not self.sums[worker].cleared:
                self.clear(worker)
        for way in range(self.ways if self.want & FINAL else 0):
            cells += self.groups[way] * self.model.size
        mergers = self.workers if cells * self.workers > CACHED else 1
        if self.workers > 1 and parallel.run(merge_part, <void*>self, self.workers, mergers):
            return -1
        self.finish()
        return 0

    cdef void clear(self, int worker) noexcept nogil:
        """Zero what this pass adds to. The Hessian and spread of an earlier pass may stay."""
        cdef Sums* sums = &self.sums[worker]
        cdef Py_ssize_t size = self.model.size, way
        memset(sums.totals, 0, 8 * (SCALARS + size))
        sums.fingerprint, sums.cleared = 0, True
        if self.want & (HESSIAN | GRAM):
            memset(sums.hessian, 0, 8 * size * size)
        if worker or self.want & SPREAD:
            memset(sums.spread, 0, 8 * (self.model.k + 1))
        if self.outer and self.want & FINAL:
            memset(sums.outer, 0, 8 * size * size)
        for way in range(self.ways if self.want & FINAL else 0):
            memset(sums.tables[way], 0, 8 * self.groups[way] * (self.model.rank() + 1))

    cdef void add_tile(self, Sums* sums, Py_ssize_t start) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef int i, want = self.want
        cdef const int32_t* codes
        self.model.load(tile, start)
        for i in range(self.ways if want & FINAL else 0):
            if self.groups[i] * self.model.size > CACHED:
                queue_groups(
                    self.model.rows, tile, start + TILE, self.model.rank(), self.codes[i],
                    sums.tables[i],
                )
        count_rows(self.model.rows, tile, sums.totals)
        if want & FINGERPRINT:
            sums.fingerprint += self.model.fingerprint(tile)
        if want & SPREAD:
            largest(tile.x, self.model.k, tile.padded, sums.spread)
        if want & GRAM:
            add_design(self.model, tile, sums.hessian)
        if not want & (SCORE | HESSIAN | FINAL):
            return
        if want & INITIAL:
            evaluate_start(self.model, tile, want & FLAT)
        else:
            self.model.evaluate(tile)
        if want & (TAG | TAG_SQUARED):
            codes = self.codes[0] if self.ways else <const int32_t*>NULL
            tag(tile, codes, self.model.rows.origin, want & TAG_SQUARED)
        self.add_derivatives(sums)
        if want & FINAL:
            self.add_meat(sums)

    cdef void add_derivatives(self, Sums* sums) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef bint repeated = self.model.rows.f.data or self.want & (TAG | TAG_SQUARED)
        cdef const double* f = &tile.f[0] if repeated else <double*>NULL
        cdef const double* h = tile.expected if self.want & EXPECTED else tile.h
        if self.want & SCORE:
            add_score(self.model, tile, f, sums.totals, sums.score)
        if self.want & HESSIAN:
            add_hessian(self.model, tile, h, f, sums.hessian)

    cdef void add_meat(self, Sums* sums) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef const double* f = &tile.f[0] if self.model.rows.f.data else <double*>NULL
        if self.want & SCORE:
            add_fit(self.model, tile, f, sums.totals)
        if self.outer and self.root:
            self.model.leverage(tile, self.root, tile.multiplier)
            discount_leverage(tile, self.discount, sums.spread + self.model.k)
            add_outer(self.model, tile, tile.multiplier, sums.outer)
        elif self.outer:
            add_outer(self.model, tile, f, sums.outer)
        if self.ways:
            add_to_groups(self.model, tile, f, self.ways, self.codes, sums.tables)

    cdef void merge(self, int part, int parts) noexcept nogil:
        """Add one part of the other workers' matrices and tables to the first's."""
        cdef Sums* sums = self.sums
        cdef Py_ssize_t size = self.model.size, rank = self.model.rank(), worker, way
        for worker in range(1, self.workers):
            if self.want & (HESSIAN | GRAM):
                add_part(sums[worker].hessian, sums.hessian, size * size, part, parts)
            if self.outer and self.want & FINAL:
                add_part(sums[worker].outer, sums.outer, rank * rank, part, parts)
            for way in range(self.ways if self.want & FINAL else 0):
                add_part(
                    sums[worker].tables[way], sums.tables[way], self.groups[way] * (rank + 1),
                    part, parts,
                )

    cdef void finish(self) noexcept nogil:
        """Add the workers' vectors to the first's, and fill in the upper triangles."""
        cdef Sums* sums = self.sums
        cdef Py_ssize_t k = self.model.k, size = self.model.size, a, b
        for a in range(1, self.workers):
            axpy(1, <double*>sums[a].totals, <double*>sums.totals, SCALARS + size)
            sums.fingerprint += sums[a].fingerprint
            for b in range(k + 1):
                sums.spread[b] = max(sums.spread[b], sums[a].spread[b])
        if self.want & (HESSIAN | GRAM):
            for a in range(self.model.family.predictors):
                for b in range(a):
                    mirror(sums.hessian + a * k * size + b * k, k, size)
            mirror(sums.hessian, size, size)
        if self.outer and self.want & FINAL:
            mirror(sums.outer, self.model.rank(), self.model.rank())


cdef void add_part(
    const double* values, double* out, Py_ssize_t length, int part, int parts
) noexcept nogil:
    """Parts are whole pages, so that no two threads write to one cache line."""
    cdef Py_ssize_t share = (length // (512 * parts) + 1) * 512, first = part * share
    if first < length:
        axpy(1, values + first, out + first, min(share, length - first))
