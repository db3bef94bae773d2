# build: per instruction set
"""Sweep: the fused pass over a model's rows, which returns only small sums.

Each worker adds up a fixed run of tiles and the workers' sums are added in order, so a repeated
run gives the same bits.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles, view
from fastsandwich.kernels.base.linalg cimport axpy, dots, gram, largest
from fastsandwich.kernels.base.simd cimport LANES, exp, log, prefetch, splat, total, vec
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile, add_row, fetch_ahead
from fastsandwich.kernels.fitting.model cimport Model, multiply
from fastsandwich.kernels.fitting.visit cimport useful_workers

cdef enum:
    BLOCK = 8  # tiles between looks for Ctrl-C
    SCALARS = 16  # room for Totals


cdef inline double weighted_sum(const double* a, const double* f, int padded) noexcept nogil:
    cdef vec result = splat(0)
    cdef int i
    for i in range(padded // LANES):
        result += (<const vec*>a)[i] * (<const vec*>f)[i] if f else (<const vec*>a)[i]
    return total(result)


cdef void discount_leverage(Tile* tile, const double* rule) noexcept nogil:
    """Turn the hat values h in `multiplier` into f / (1 - h)**delta; 0 where h is 1.

    With rule = (slope, cap, second cap, constant), delta is the constant plus min(slope h, cap)
    for each cap.
    """
    cdef double slope = rule[0], cap = rule[1], second = rule[2], constant = rule[3], h, delta
    cdef int i
    for i in range(tile.padded):
        h = tile.multiplier[i]
        delta = constant + min(slope * h, cap) + min(slope * h, second)
        tile.multiplier[i] = tile.f[i] * exp(-delta * log(1 - h)) if h < 1 - 1e-10 else 0.0


cdef void scatter(Tile* tile, int width, const int32_t* codes, double* table) noexcept nogil:
    """Add each row's scores, then a count of 1, to its group's row."""
    cdef double* target[TILE]
    cdef Py_ssize_t i, j
    prefetch(codes + tile.row[0] + TILE)
    for i in range(tile.count):
        target[i] = table + <Py_ssize_t>max(codes[tile.row[i]], 0) * (width + 1)
        tile.s[width * LD + i] = 1
    for i in range(-16, tile.count):
        if i + 16 < tile.count:
            for j in range(0, width, 8):
                prefetch(target[i + 16] + j)
            prefetch(target[i + 16] + width)
        if i >= 0:
            add_row(tile.s + i, width + 1, target[i])


cdef void add_outer(Model model, Sums* sums, const double* weight) noexcept nogil:
    cdef Tile* tile = sums.tile
    cdef int width = model.k, n = tile.padded
    if model.m > 1 or model.rank() < width:
        width = model.scores(tile, NULL)
        gram(tile.s, width, weight, n, tile.spare, sums.outer, width)
        return
    # Left as a row times a scalar, the scores do not push the tile out of the nearest cache.
    multiply(tile.u, tile.u, n, tile.loglik)
    if weight:
        multiply(tile.loglik, weight, n, tile.loglik)
    gram(tile.x, width, tile.loglik, n, tile.spare, sums.outer, width)


cdef void tag(Tile* tile, const int32_t* codes, int64_t origin, bint squared) noexcept nogil:
    """Multiples of the golden ratio, modulo 1, keep the units' tags as far apart as can be."""
    cdef int i
    cdef int64_t unit
    cdef double value
    for i in range(tile.padded):
        unit = codes[tile.row[i]] if codes else origin + tile.row[i]
        value = <int64_t>((unit * 0x9E3779B97F4A7C15ULL) >> 11) / 9007199254740992.0
        if squared:  # the copies of a repeated row are different units
            value = value * value + (not codes and tile.f[i] > 1)
        tile.f[i] *= value


cdef int sweep_block(void* sweep, int worker, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t stride = (<Sweep>sweep).stride, n = (<Sweep>sweep).model.rows.n, t, start
    for t in range(block * BLOCK, (block + 1) * BLOCK):
        # A sample's tiles are jittered, so that it cannot fall into step with periodic data.
        start = TILE * (t if stride == 1 else t * stride + (t * 40503 >> 7) % stride)
        if start < n:
            (<Sweep>sweep).add_tile(&(<Sweep>sweep).sums[worker], start)
    return 0


cdef int clear_worker(void* sweep, int worker, Py_ssize_t block) noexcept nogil:
    (<Sweep>sweep).clear(block)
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
            sums.totals = <Totals*>doubles(self.memory, self.additive + model.k + 1)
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
        for worker in range(self.threads):
            self.sums[worker].tables = <double**>allocate(self.ordered, 8 * self.ways)
            for way in range(self.ways):
                self.sums[worker].tables[way] = doubles(
                    self.ordered, self.groups[way] * (self.model.size + 1)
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
        cdef Py_ssize_t n = self.model.rows.n, span = BLOCK * TILE * self.stride
        self.workers = useful_workers(self.model, n // self.stride, self.threads)
        cdef int clearing = self.workers if self.ways and self.want & FINAL else 1
        if parallel.run(clear_worker, <void*>self, self.workers, clearing):
            return -1
        if parallel.run(sweep_block, <void*>self, (n + span - 1) // span, self.workers):
            return -1
        self.finish()
        return 0

    cdef void clear(self, int worker) noexcept nogil:
        """Zero what this pass adds to. The Hessian and spread of an earlier pass may stay."""
        cdef Sums* sums = &self.sums[worker]
        cdef Py_ssize_t size = self.model.size, way
        memset(sums.totals, 0, 8 * (SCALARS + size))
        sums.fingerprint = 0
        if worker or self.want & (HESSIAN | GRAM):
            memset(sums.hessian, 0, 8 * size * size)
        if worker or self.want & SPREAD:
            memset(sums.spread, 0, 8 * (self.model.k + 1))
        memset(sums.outer, 0, 8 * size * size)
        for way in range(self.ways if self.want & FINAL else 0):
            memset(sums.tables[way], 0, 8 * self.groups[way] * (self.model.rank() + 1))

    cdef void add_tile(self, Sums* sums, Py_ssize_t start) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef Totals* totals = sums.totals
        cdef int i, want = self.want, k = self.model.k
        cdef const int32_t* codes
        self.model.load(tile, start)
        totals.invalid += tile.invalid
        totals.violations += tile.violations
        totals.rows += tile.count
        totals.count += weighted_sum(tile.f, NULL, tile.padded)
        totals.weight += weighted_sum(tile.w, tile.f, tile.padded)
        if want & FINGERPRINT:
            sums.fingerprint += self.model.fingerprint(tile)
        if want & SPREAD:
            largest(tile.x, k, tile.padded, sums.spread)
        if want & GRAM and self.model.family.predictors > 1:
            for i in range(self.model.m * LD):
                tile.eta[i] = -INFINITY if tile.eta[i] == -INFINITY else 0.0
            self.model.evaluate(tile)
            self.add_derivatives(sums)
        elif want & GRAM:
            multiply(tile.w, tile.f, tile.padded, tile.multiplier)
            gram(tile.x, k, tile.multiplier, tile.padded, tile.spare, sums.hessian, self.model.size)
        if not want & (SCORE | HESSIAN | FINAL):
            return
        if want & INITIAL:
            for i in range(tile.padded if want & FLAT else 0):
                tile.y[i] = self.model.typical
            self.model.family.initial(tile, self.model.typical)
        self.model.evaluate(tile)
        if want & INITIAL:
            for i in range(tile.padded):
                tile.u[i] += tile.expected[i] * (tile.eta[i] - tile.offset[i])
        if want & (TAG | TAG_SQUARED):
            codes = self.codes[0] if self.ways else <const int32_t*>NULL
            tag(tile, codes, self.model.rows.origin, want & TAG_SQUARED)
        self.add_derivatives(sums)
        if want & FINAL:
            self.add_meat(sums)

    cdef void add_derivatives(self, Sums* sums) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef int i, n = tile.padded, k = self.model.k, full = self.model.family.predictors
        cdef Py_ssize_t size = self.model.size, a, b, row = 0, column
        cdef const double* h = tile.expected if self.want & EXPECTED else tile.h
        cdef const double* weight
        cdef double* out
        cdef bint repeated = self.model.rows.f.data or self.want & (TAG | TAG_SQUARED)
        cdef bint plain = self.model.family.linear and tile.count == n and not (
            repeated or self.model.rows.w.data
        )
        if self.want & SCORE:
            sums.totals.loglik += weighted_sum(tile.loglik, tile.f, n)
            for i in range(n):
                tile.multiplier[i] = fabs(tile.loglik[i])
            sums.totals.magnitude += weighted_sum(tile.multiplier, tile.f, n)
            multiply(tile.u, tile.u, n, tile.multiplier)
            sums.totals.squares += weighted_sum(tile.multiplier, tile.f, n)
        for a in range(self.model.m):
            if self.want & SCORE:
                out = sums.score + row
                dots(tile.x, k if a < full else 1, times_f(tile, tile.u + a * LD, repeated), n, out)
            fetch_ahead(tile)
            column = 0
            for b in range(a + 1 if self.want & (HESSIAN | GRAM) else 0):
                out = sums.hessian + row * size + column
                if a < full:
                    weight = <const double*>NULL if plain else times_f(tile, h, repeated)
                    gram(tile.x, k, weight, n, tile.spare, out, size)
                else:
                    dots(tile.x, k if b < full else 1, times_f(tile, h, repeated), n, out)
                h += LD
                column += k if b < full else 1
            row += k if a < full else 1
        fetch_ahead(tile)

    cdef void add_meat(self, Sums* sums) noexcept nogil:
        cdef Tile* tile = sums.tile
        cdef const double* f = &tile.f[0] if self.model.rows.f.data else <double*>NULL
        cdef const double* weight = f
        cdef double* top = sums.spread + self.model.k
        cdef double rough = 0
        cdef int i, width = 0, n = tile.padded
        if self.want & SCORE:
            sums.totals.constant += self.model.family.constant(tile)
        if self.want & SCORE and self.model.family.dispersed:
            for i in range(n):
                tile.multiplier[i] = tile.u[i] * (tile.u[i] / max(tile.expected[i], 1e-300))
            sums.totals.pearson += weighted_sum(tile.multiplier, tile.f, n)
        if self.outer:
            if self.root:
                self.model.leverage(tile, self.root, tile.multiplier)
                largest(tile.multiplier, 1, n, &rough)
                if rough > 0.9999 * top[0]:  # HC5 needs every digit, and `largest` gives six
                    for i in range(n):
                        top[0] = max(top[0], tile.multiplier[i])
                discount_leverage(tile, self.discount)
                weight = tile.multiplier
            add_outer(self.model, sums, weight)
        if self.ways:
            width = self.model.scores(tile, f)
        for i in range(self.ways):
            scatter(tile, width, self.codes[i], sums.tables[i])

    cdef void finish(self) noexcept nogil:
        """Add the workers' sums to the first, and fill in the upper triangles."""
        cdef Sums* sums = self.sums
        cdef Sums* other
        cdef Py_ssize_t k = self.model.k, size = self.model.size, rank = self.model.rank(), a, b
        for a in range(1, self.workers):
            other = &self.sums[a]
            axpy(1, <double*>other.totals, <double*>sums.totals, self.additive)
            sums.fingerprint += other.fingerprint
            for b in range(k + 1):
                sums.spread[b] = max(sums.spread[b], other.spread[b])
            for b in range(self.ways if self.want & FINAL else 0):
                axpy(1, other.tables[b], sums.tables[b], self.groups[b] * (rank + 1))
        for a in range(self.model.family.predictors):
            for b in range(a):
                mirror(sums.hessian + a * k * size + b * k, k, size)
        mirror(sums.hessian, size, size)
        mirror(sums.outer, rank, rank)


cdef inline const double* times_f(Tile* tile, const double* values, bint repeated) noexcept nogil:
    if not repeated:
        return values
    multiply(values, tile.f, tile.padded, tile.multiplier)
    return tile.multiplier


cdef void mirror(double* matrix, Py_ssize_t size, Py_ssize_t ld) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(size):
        for j in range(i):
            matrix[j * ld + i] = matrix[i * ld + j]
