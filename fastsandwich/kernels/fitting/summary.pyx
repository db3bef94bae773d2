# build: per instruction set
"""Summary: the means and cross-products of two `Statistics`, in one pass at the speed of reading.

The centre comes from one tile. Only if that proves to be so far from the rest that digits would be
lost is the pass repeated, about the centre that it found.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, exp, fabs, isnan
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.hashes cimport roll_in, seal
from fastsandwich.kernels.base.lanes cimport lanes, maximum, minimum
from fastsandwich.kernels.base.simd cimport LANES, clip, log, prefetch, splat, total, vec
from fastsandwich.kernels.base.tile cimport TILE, Tile
from fastsandwich.kernels.data.rows cimport Rows
from fastsandwich.kernels.families.statistics cimport Anchor, Kind, Statistics
from fastsandwich.kernels.fitting.model cimport Model

cnp.import_array()

cdef enum:
    BLOCK = 64  # tiles
    FAR = 25  # variances from the centre to the mean

# Sums of products of the frequency f, the weight w and the statistics a and b. Tiles without
# weights add to one more set of six, which then counts towards both.
cdef enum:
    F, FW, FWA, FWB, FWAA, FWAB, FWBB, FWW, FWWA, FWWB, FWWAA, FWWAB, FWWBB, PLAIN
    SUMS = PLAIN + 6

cdef struct Worker:
    vec sums[SUMS]
    vec least, greatest
    double rows, invalid, constant
    uint64_t fingerprint
    Tile* tile


cdef inline void widen(Worker* worker, vec least, vec greatest) noexcept nogil:
    worker.least, worker.greatest = minimum(worker.least, least), maximum(worker.greatest, greatest)


cdef inline void add_plain(const double* y, Statistics statistics, Worker* worker) noexcept nogil:
    """A full tile without weights. Powers cost less to compute than to store."""
    cdef double[TILE] first, second
    cdef vec a, b, of_a = splat(0), of_b = of_a, aa = of_a, ab = of_a, bb = of_a
    cdef vec value, least = (<const vec*>y)[0], greatest = least
    cdef double centre = statistics.anchor.centre, scale = statistics.anchor.scale
    cdef bint powers = statistics.anchor.kind == Kind.POWERS
    cdef int i
    if not powers:
        statistics.first_two(y, TILE, first, second)
    for i in range(TILE // LANES):
        value = (<const vec*>y)[i]
        least, greatest = minimum(least, value), maximum(greatest, value)
        a = (value - centre) * scale if powers else (<vec*>first)[i]
        b = a * a if powers else (<vec*>second)[i]
        of_a, of_b, aa, ab, bb = of_a + a, of_b + b, aa + a * a, ab + a * b, bb + b * b
    widen(worker, least, greatest)
    cdef vec[6] sums = [splat(TILE // LANES), of_a, of_b, aa, ab, bb]
    for i in range(6):
        worker.sums[PLAIN + i] += sums[i]


cdef inline void add_weighted(Tile* tile, Statistics statistics, Worker* worker) noexcept nogil:
    cdef double[TILE] first, second
    cdef vec[PLAIN] sums
    cdef vec a, b, weight
    cdef int i, j
    statistics.first_two(tile.y, tile.padded, first, second)
    for i in range(PLAIN):
        sums[i] = splat(0)
    for i in range(tile.padded // LANES):
        a, b, weight = (<vec*>first)[i], (<vec*>second)[i], (<vec*>tile.f)[i]
        widen(worker, (<vec*>tile.y)[i], (<vec*>tile.y)[i])
        sums[F] += weight
        for j in range(FW, PLAIN, 6):
            weight = weight * (<vec*>tile.w)[i]
            sums[j] += weight
            sums[j + 1] += weight * a
            sums[j + 2] += weight * b
            sums[j + 3] += weight * a * a
            sums[j + 4] += weight * a * b
            sums[j + 5] += weight * b * b
    for i in range(PLAIN):
        worker.sums[i] += sums[i]


cdef inline uint64_t digest(const double* values, int padded, uint64_t seed) noexcept nogil:
    cdef uint64_t[8] states
    cdef uint64_t result = 0
    cdef int i, j
    for j in range(8):
        states[j] = seed + j
    for i in range(0, padded, 8):
        prefetch(values + i + 4 * TILE)
        for j in range(8):
            states[j] = roll_in(states[j], values[i + j])
    for j in range(8):
        result += seal(states[j])
    return result


cdef int add_block(void* summary, int worker, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t t, tiles = ((<Summary>summary).rows.n + TILE - 1) // TILE
    for t in range(block * BLOCK, min((block + 1) * BLOCK, tiles)):
        (<Summary>summary).add_tile((<Summary>summary).workers[worker], t * TILE)
    return 0


cdef class Summary:
    """Making one leaves the model's `Statistics` centred on the rows, with their means.

    It has what `Scores` needs of a last pass. Without rows, `least` exceeds `greatest`.
    """

    cdef readonly Model model
    cdef readonly double least, greatest
    cdef readonly uint64_t fingerprint
    cdef readonly dict totals
    cdef readonly object outer_products  # see `cross_multiply`
    cdef Rows rows
    cdef Statistics statistics
    cdef Worker** workers
    cdef int count
    cdef bint weighted, in_place
    cdef double[SUMS] sums
    cdef double[2] means  # before recentring
    cdef double[3] change

    def __init__(self, Model model not None, int threads):
        cdef list memory = []
        cdef Rows rows = model.rows
        cdef int worker, attempt
        self.model, self.rows, self.statistics = model, rows, model.family
        self.weighted = rows.w.data or rows.f.data or rows.trials.data
        self.in_place = rows.y.kind == cnp.NPY_DOUBLE and rows.y.stride == 8 and not (
            self.weighted or rows.keep or rows.order or self.statistics.base is not None
        )
        self.count = max(1, min(threads, rows.n // (4 * BLOCK * TILE)))
        self.workers = <Worker**>allocate(memory, self.count * sizeof(Worker*))
        for worker in range(self.count):
            self.workers[worker] = <Worker*>allocate(memory, sizeof(Worker))
            self.workers[worker].tile = model.new_tile(memory)
        self.guess(self.workers[0].tile)
        for attempt in range(6):
            self.run()
            if self.totals["invalid"] or attempt == 5 or not self.move_if_far():
                break
        self.means = [self.statistics.mean[0], self.statistics.mean[1]]
        # NaN has no place in the range, but shows in the sums.
        self.totals["invalid"] += self.totals["rows"] > 0 and isnan(self.means[0] + self.means[1])
        self.statistics.recentre(self.change)

    cdef void load(self, Tile* tile, Py_ssize_t start) noexcept nogil:
        self.rows.load(tile, start, self.model.centre, self.statistics.low, self.statistics.high)

    cdef double linked(self, double y) noexcept:
        return log(y) if self.statistics.anchor.kind == Kind.LOGS else y

    cdef void place(self, double centre, double least, double greatest) noexcept:
        least, greatest = self.linked(least), self.linked(greatest)
        centre = least if isnan(centre) else clip(centre, least, greatest)
        self.statistics.place(centre, max(greatest - least or fabs(centre) or 1, 1e-300))

    cdef void guess(self, Tile* tile) noexcept:
        """From the first tile with rows, after the middle: sorted data have their median there."""
        cdef Py_ssize_t i, tiles = (self.rows.n + TILE - 1) // TILE
        cdef double weight = 0, sum = 0, least = INFINITY, greatest = -INFINITY
        for i in range(tiles):
            self.load(tile, (i + tiles // 2) % tiles * TILE)
            if tile.count:
                break
        for i in range(tile.count):
            weight += tile.w[i] * tile.f[i]
            sum += tile.w[i] * tile.f[i] * tile.y[i]
            least, greatest = min(least, tile.y[i]), max(greatest, tile.y[i])
        self.place(self.linked(sum / weight), least, greatest)

    cdef void add_tile(self, Worker* worker, Py_ssize_t start) noexcept nogil:
        cdef Tile* tile = worker.tile
        cdef const double* y = tile.y
        cdef uint64_t seed = (start + 1) * 0x9E3779B97F4A7C15ULL
        if self.in_place and start + TILE <= self.rows.n:
            y = <const double*>self.rows.y.data + start
            tile.count = tile.padded = TILE
        else:
            self.load(tile, start)
            worker.invalid += tile.invalid
            if self.statistics.base is not None:
                worker.constant += self.statistics.base.constant(tile)
        if self.weighted:
            seed = digest(tile.f, tile.padded, digest(tile.w, tile.padded, seed))
        if self.weighted or tile.count < TILE:
            add_weighted(tile, self.statistics, worker)
        else:
            add_plain(y, self.statistics, worker)
        worker.rows += tile.count
        worker.fingerprint += digest(y, tile.padded, seed)

    cdef int run(self) except -1:
        cdef Worker* worker
        cdef Tile* tile
        cdef double rows = 0, invalid = 0, constant = 0
        cdef double* sums = self.sums
        cdef int w, i
        for w in range(self.count):
            worker, tile = self.workers[w], self.workers[w].tile
            memset(worker, 0, sizeof(Worker))
            worker.least, worker.greatest, worker.tile = splat(INFINITY), splat(-INFINITY), tile
        parallel.each(add_block, <void*>self, self.rows.n // (BLOCK * TILE) + 1, self.count)
        memset(sums, 0, sizeof(self.sums))
        self.least, self.greatest, self.fingerprint = INFINITY, -INFINITY, 0
        for w in range(self.count):
            worker = self.workers[w]
            for i in range(SUMS):
                sums[i] += total(worker.sums[i])
            for i in range(LANES):
                self.least = min(self.least, lanes(&worker.least)[i])
                self.greatest = max(self.greatest, lanes(&worker.greatest)[i])
            rows, invalid = rows + worker.rows, invalid + worker.invalid
            constant += worker.constant
            self.fingerprint += worker.fingerprint
        sums[F] += sums[PLAIN]
        for i in range(12):
            sums[FW + i] += sums[PLAIN + i % 6]
        invalid += self.least < self.statistics.low or self.greatest > self.statistics.high
        invalid += rows and not 1e-280 < sums[FWW] < 1e280
        for i in range(2):
            self.statistics.mean[i] = sums[FWA + i] / sums[FW]
        self.totals = {
            "rows": rows, "count": sums[F], "weight": sums[FW], "constant": constant,
            "invalid": invalid,
        }
        return 0

    cdef bint move_if_far(self) noexcept:
        cdef Anchor at = self.statistics.anchor
        cdef double m = self.statistics.mean[0], square = self.sums[FWAA] / self.sums[FW]
        cdef double centre = at.centre + m / at.scale
        cdef bint near = m * m <= FAR * (square - m * m) and self.sums[FWWBB] < INFINITY
        near &= 1e-50 < square < 1e50 or self.least == self.greatest
        if near and not (at.kind == Kind.GAMMA and fabs(log(1 + m)) > 3):
            return False
        if at.kind == Kind.BETA:
            centre = 1 - at.centre * exp(m) if at.mirrored else at.centre * exp(m)
        self.place(centre, self.least, self.greatest)
        return self.least <= self.greatest

    def cross_multiply(self):
        """Set the scores' `outer_products`, unless there are three, or that would cost digits."""
        cdef double* s = self.sums
        cdef double a = self.means[0], b = self.means[1], tilt = self.statistics.tilt
        cdef double aa = s[FWWAA] - a * (2 * s[FWWA] - a * s[FWW])
        cdef double bb = s[FWWBB] - b * (2 * s[FWWB] - b * s[FWW])
        cdef double ab = s[FWWAB] - a * s[FWWB] - b * (s[FWWA] - a * s[FWW])
        # Each score's slopes in a and in b.
        cdef double[2] p = [self.change[0] - tilt * self.change[1], self.change[1]]
        cdef double[2] q = [-tilt * self.change[2], self.change[2]]
        cdef int i, j, k = self.model.size
        if k > 2:
            return
        products = np.empty((k, k))
        cdef double* out = <double*>address(products)
        for i in range(k):
            for j in range(k):
                out[i * k + j] = p[i] * (p[j] * aa + q[j] * ab) + q[i] * (p[j] * ab + q[j] * bb)
            if not out[i * k + i] >= 1e-5 * (p[i] * p[i] * s[FWWAA] + q[i] * q[i] * s[FWWBB]):
                return
        self.outer_products = products
