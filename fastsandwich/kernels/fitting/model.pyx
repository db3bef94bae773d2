# build: per instruction set
"""Model: rows, a family and parameters, joined into the steps that every pass takes on a tile.

Three bases occur. The user's is X. `params` and `directions` are in the centred one, X - centre.
Sums are in the working one, (X - centre) mix', where `mix` is unit lower triangular and makes
nearly dependent columns orthogonal. For a column that was dropped, its row of `mix` is the
combination that vanishes.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastsandwich.kernels.base.ahead cimport fetch
from fastsandwich.kernels.base.buffers cimport allocate, doubles, view
from fastsandwich.kernels.base.hashes cimport roll_in, seal
from fastsandwich.kernels.base.lanes cimport if_less
from fastsandwich.kernels.base.linalg cimport combine, dot, squared_norms
from fastsandwich.kernels.base.simd cimport LANES, splat, vec
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.data.rows cimport Rows, compact
from fastsandwich.kernels.families.family cimport Family

cdef enum:
    MIDDLE_OF = 15  # rows whose median is the centre


cdef inline double median(double* values, int count) noexcept nogil:
    """Of at most 16 values, with room for that many. Counting ranks needs no branches."""
    cdef double ranks[16]
    cdef double middle = -INFINITY
    cdef int i, j
    for j in range(16):
        ranks[j] = 0
    for i in range(count):
        for j in range(16 // LANES):
            (<vec*>ranks)[j] += if_less(splat(values[i]), (<vec*>values)[j], splat(1), splat(0))
    for i in range(count):
        middle = max(middle, values[i] if ranks[i] <= count // 2 else -INFINITY)
    return middle


cdef void multiply(const double* a, const double* b, int padded, double* out) noexcept nogil:
    cdef int i
    for i in range(padded // LANES):
        (<vec*>out)[i] = (<const vec*>a)[i] * (<const vec*>b)[i]


cdef inline void stir_in(uint64_t* hashes, const double* a, const double* b, int n) noexcept nogil:
    cdef int i
    for i in range(n):
        hashes[i] = roll_in(roll_in(hashes[i], a[i]), b[i])


cdef class Model:
    def __init__(self, Rows rows not None, Family family not None, bint intercept):
        self.rows, self.family, self.intercept, self.memory = rows, family, intercept, []
        self.k, self.m = rows.k, family.predictors + family.ancillary
        self.size = family.predictors * self.k + family.ancillary
        cdef Py_ssize_t k = self.k, size = self.size
        self.params = doubles(self.memory, size + 2 * k + k * k + (size + 1) * (size + 1))
        self.centre = self.params + size
        self.variance = self.centre + k
        self.mix = self.variance + k
        self.directions = self.mix + k * k  # each followed by its tolerance
        self.free = <char*>allocate(self.memory, 2 * size + k)
        self.separated = self.free + size
        self.mixed = self.separated + size
        self.reset()

    def array(self, str name):
        """A writable view of one part of the state."""
        cdef int k = self.k, size = self.size
        if name == "params":
            return view(self.memory, self.params, (size,))
        if name == "centre":
            return view(self.memory, self.centre, (k,))
        if name == "variance":
            return view(self.memory, self.variance, (k,))
        if name == "mix":
            return view(self.memory, self.mix, (k, k))
        if name == "directions":
            return view(self.memory, self.directions, (self.separations, size + 1))
        if name == "mixed":
            return view(self.memory, self.mixed, (k,), True)
        if name == "free":
            return view(self.memory, self.free, (size,), True)
        if name == "separated":
            return view(self.memory, self.separated, (size,), True)
        raise KeyError(name)

    def over(self, Rows rows not None):
        """A copy of this model, in its present state, over other rows."""
        cdef Model other = Model(rows, self.family, self.intercept)
        other.typical, other.separations = self.typical, self.separations
        for name in ("params", "centre", "mix", "directions", "mixed", "free", "separated"):
            other.array(name)[...] = self.array(name)
        return other

    cdef Tile* new_tile(self, list owner) except NULL:
        cdef Py_ssize_t m = self.m, pairs = m * (m + 1) // 2, head = (sizeof(Tile) + 63) // 64 * 8
        cdef Py_ssize_t end = head + LD * (self.k + self.size + 2 * (m + pairs) + 4)
        cdef int lines = 36 * self.k + 512  # the design and a table's rows, with the vectors
        cdef double* memory = doubles(owner, end + lines)
        cdef Tile* tile = <Tile*>memory
        tile.x = memory + head
        tile.eta = tile.x + <Py_ssize_t>self.k * LD
        tile.u = tile.eta + m * LD
        tile.h = tile.u + m * LD
        tile.expected = tile.h if self.family.canonical else tile.h + pairs * LD
        tile.spare = tile.h + 2 * pairs * LD
        tile.s = tile.spare + LD
        tile.ahead.lines, tile.ahead.capacity = <const char**>(memory + end), lines
        return tile

    cdef void reset(self) noexcept nogil:
        """Forget what earlier rows showed about rank and separation."""
        cdef int a
        self.separations = 0
        memset(self.separated, 0, self.size)
        memset(self.free, 1, self.size)
        self.unmix()
        for a in range(self.family.predictors):
            self.free[a * self.k] = self.intercept

    cdef void unmix(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.k):
            if self.free[j] or j == 0:
                memset(self.mix + j * self.k, 0, 8 * self.k)
                self.mix[j * self.k + j], self.mixed[j] = 1, False

    cdef void recentre(self, Tile* tile) noexcept nogil:
        """Take `centre` and `typical` from tiles spread over the rows.

        The centre is the median of a few rows. A mean would follow one wild value, such as a code
        for missing, and subtracting it would cost all the other rows their digits.
        """
        cdef Py_ssize_t tiles = (self.rows.n + TILE - 1) // TILE, stride = (tiles + 7) // 8
        cdef Py_ssize_t first, t, i, j, row, each, taken = 0
        cdef double weight = 0
        memset(self.centre, 0, 8 * self.k)
        self.typical = 0
        for first in range(stride):
            t = first
            while t < tiles:
                self.rows.load(tile, t * TILE, self.centre, self.family.low, self.family.high)
                multiply(tile.w, tile.f, tile.padded, tile.multiplier)
                for i in range(tile.padded):
                    tile.loglik[i] = fabs(tile.y[i])
                weight += dot(tile.multiplier, tile.x, tile.count)
                self.typical += dot(tile.multiplier, tile.loglik, tile.count)
                each = min(tile.count, 1 + MIDDLE_OF // min(tiles, 8), MIDDLE_OF - taken)
                for i in range(each):
                    row = i * tile.count // each
                    for j in range(1, self.k):  # the scores' columns are not in use yet
                        tile.s[j * LD + taken] = tile.x[j * LD + row]
                    taken += 1
                t += stride
            if self.typical > 0:
                break
        self.typical = self.typical / weight if self.typical > 0 else 1
        for j in range(1, self.k if self.intercept and taken else 0):
            self.centre[j] = median(tile.s + j * LD, taken)

    cdef int rank(self) noexcept nogil:
        cdef int j, count = 0
        for j in range(self.size):
            count += self.free[j]
        return count

    cdef void predict(
        self, Tile* tile, const double* params, const double* offset, double* out
    ) noexcept nogil:
        """The linear predictors of a centred tile. The offset goes to the first."""
        cdef int a, width
        for a in range(self.m):
            width = self.k if a < self.family.predictors else 1
            combine(tile.x, width, params, offset, tile.padded, out + a * LD, &tile.ahead)
            params, offset = params + width, NULL

    cdef void load(self, Tile* tile, Py_ssize_t start) noexcept nogil:
        """Load the rows in use at position `start`: x in the working basis, and eta."""
        cdef Py_ssize_t j
        cdef const double* direction
        cdef double* column
        self.rows.load(tile, start, self.centre, self.family.low, self.family.high)
        self.predict(tile, self.params, tile.offset, tile.eta)
        for j in range(self.separations):
            direction = self.directions + j * (self.size + 1)
            self.predict(tile, direction, NULL, tile.s)
            tile.violations = self.family.escape(tile, tile.s, direction[self.size])
            compact(tile, self.k + self.m)
        for j in range(self.k - 1, 0, -1):
            if self.mixed[j]:
                column = tile.x + j * LD
                combine(tile.x, j, self.mix + j * self.k, column, tile.padded, column)

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        """The family's values times the weight: those of one copy of each row."""
        cdef Py_ssize_t a
        fetch(&tile.ahead, 2 if self.family.linear else 20)
        self.family.evaluate(tile)
        fetch(&tile.ahead, 10)
        if tile.count == tile.padded and not (self.rows.w.data or self.rows.trials.data):
            return
        multiply(tile.loglik, tile.w, tile.padded, tile.loglik)
        for a in range(self.m + self.m * (self.m + 1) // (2 if self.family.canonical else 1)):
            multiply(tile.u + a * LD, tile.w, tile.padded, tile.u + a * LD)  # u, h and expected

    cdef int scores(self, Tile* tile, const double* multiplier) noexcept nogil:
        """Fill s with the scores of the free parameters, times any multiplier; count them."""
        cdef Py_ssize_t a, j, parameter = 0, count = 0
        cdef const double* u
        for a in range(self.m):
            u = tile.u + a * LD
            if multiplier:
                multiply(u, multiplier, tile.padded, tile.spare)
                u = tile.spare
            for j in range(self.k if a < self.family.predictors else 1):
                if self.free[parameter]:
                    fetch(&tile.ahead, 2)
                    multiply(tile.x + j * LD, u, tile.padded, tile.s + count * LD)
                    count += 1
                parameter += 1
        return count

    cdef void leverage(self, Tile* tile, const double* root, double* out) noexcept nogil:
        """Hat values of the first predictor; root'root is its inverse expected information."""
        cdef int i
        if self.rows.effects is not None and self.rows.effects.hat:
            for i in range(tile.padded):
                out[i] = self.rows.effects.hat[tile.row[i]]
            return
        squared_norms(tile.x, self.k, root, tile.padded, out, &tile.ahead)
        multiply(out, tile.expected, tile.padded, out)

    cdef uint64_t fingerprint(self, Tile* tile) noexcept nogil:
        """A hash of each row's values and index, which adds up in any order."""
        cdef uint64_t hashes[TILE]
        cdef uint64_t result = 0
        cdef double* second
        cdef Py_ssize_t i
        for i in range(tile.padded):
            hashes[i] = (self.rows.origin + tile.row[i]) * 0x9E3779B97F4A7C15ULL
        for i in range(1, self.k, 2):
            second = tile.x + (i + 1) * LD if i + 1 < self.k else tile.x
            fetch(&tile.ahead, 3)
            stir_in(hashes, tile.x + i * LD, second, tile.padded)
        stir_in(hashes, tile.y, tile.offset, tile.padded)
        if self.rows.w.data or self.rows.f.data or self.rows.trials.data:
            stir_in(hashes, tile.w, tile.f, tile.padded)
        for i in range(tile.count):
            result += seal(hashes[i])
        return result
