"""Variances: a converged fit's estimates and their variances, without the GIL.

These are the diagonal of what `engine.describe` and the estimators compute for one fit in Python.
The rare cases that need eigenvectors are only flagged. Matrices span all the model's parameters.
"""

from libc.math cimport NAN, fabs, isnan
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy, dot
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.conclusions cimport to_user, vanishing_floor
from fastsandwich.kernels.fitting.newton cimport Newton
from fastsandwich.kernels.fitting.sweep cimport Want


cdef double quadratic(const double* matrix, const double* v, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(size):
        total += v[j] * dot(matrix + j * size, v, size)
    return total


cdef class Variances:
    """The meat is the one that was ordered from the solver's sweep, if any.

    `expected` asks for the expected bread, and `inverse` for the meat's inverse in place of a
    sandwich. `discount` is the rule for leverage at n/k = 1, and a positive `stretch` times the
    largest leverage may raise its cap.
    """

    def __init__(
        self, Newton newton not None, bint expected, bint inverse, discount, double stretch,
        double unseen_share,
    ):
        self.newton, self.model, self.sweep = newton, newton.model, newton.sweep
        cdef Py_ssize_t size = self.model.size, k = self.model.k
        self.expected, self.inverse = expected and not self.model.family.canonical, inverse
        if discount is not None:
            self.discounted, self.discount = True, discount
        self.stretch, self.unseen_share = stretch, unseen_share
        self.bread, self.other, self.memory = Factor(size), Factor(size), []
        self.information = doubles(self.memory, 5 * size * size + 2 * size + (k + 3) * k)
        self.meat = self.information + size * size
        self.transform = self.meat + size * size
        self.scratch = self.transform + size * size
        self.vector = self.scratch + 2 * size * size
        self.root = self.vector + 2 * size

    cdef int run(self, double* out, Report* report) noexcept nogil:
        """Write the parameters, their model-based variances and those from the meat, all without
        dispersion or factor, and NaN where none exists. Returns -1 if interrupted."""
        cdef Py_ssize_t j, size = self.model.size
        cdef Py_ssize_t full = self.model.family.predictors * self.model.k
        cdef double* model = out + size
        cdef double* robust = model + size
        cdef double n = self.sweep.sums.totals.count, squares = self.sweep.sums.totals.squares
        cdef bint sandwich = (self.sweep.outer or self.sweep.ways) and not self.inverse
        cdef bint lone = False
        self.estimate(out, report)
        if report.irregular:
            return 0
        memcpy(self.information, self.sweep.sums.hessian, 8 * size * size)
        self.take_meat(report)
        if (self.expected or self.discounted) and self.expect():
            return -1
        if self.expected:  # but for the ancillary parameters
            memcpy(self.information, self.sweep.sums.hessian, 8 * full * size)
            for j in range(full, size):
                memcpy(self.information + j * size, self.sweep.sums.hessian + j * size, 8 * full)
        self.bread.decompose(self.information, size, self.model.free, NULL)
        if self.sweep.outer or self.sweep.ways:
            lone = n <= report.rank or self.singular(squares)
        if lone and self.sweep.ways:
            if report.clusters > 1 and self.screen_clusters(report):
                return -1
            lone = False
        if lone and (self.inverse or self.model.family.predictors > 1):
            report.irregular = True
        if report.irregular:
            return 0
        if lone and not (self.expected or self.discounted) and self.expect():
            return -1
        if self.discounted:
            if self.discount_meat(n / report.rank):
                return -1
            self.take_meat(report)
        if self.inverse:
            self.other.decompose(self.meat, size, self.model.free, NULL)
        for j in range(size):
            if out[j] == out[j]:
                robust[j] = model[j] = self.bread.solve(self.transform + j * size, self.vector)
                if sandwich:
                    robust[j] = quadratic(self.meat, self.vector, size)
                elif self.inverse:
                    robust[j] = self.other.solve(self.transform + j * size, self.vector)
        if lone:
            self.blank_lone_rows(model, robust)
        return 0

    cdef void estimate(self, double* params, Report* report) noexcept nogil:
        """The user's parameters, and in `transform` their slopes in the working ones."""
        cdef Py_ssize_t a, i, j, first, k = self.model.k, size = self.model.size
        cdef const double* slopes
        cdef double terms
        to_user(self.model, params, self.transform)
        report.typical = self.model.typical
        for a in range(self.model.family.predictors):
            first = a * k
            for j in range(not self.model.intercept, k):
                if self.model.free[first + j]:
                    report.rank += 1
                    continue
                params[first + j] = NAN
                if not self.model.separated[first + j]:
                    report.collinear = True
                    continue
                report.separated = True
                slopes, terms = self.transform + first * size + first + j, 0
                for i in range(j + 1):
                    terms += fabs(self.model.centre[i] * self.model.mix[j * k + i])
                for i in range(j):  # the intercept's slope may cancel to rounding
                    if fabs(slopes[i * size]) > (0 if i else 1e-9 * terms):
                        params[first + i] = NAN
        report.irregular = not report.rank or report.separated and self.model.family.predictors > 1

    cdef void take_meat(self, Report* report) noexcept nogil:
        """From the last pass, whose sums cover only the free parameters."""
        cdef Py_ssize_t g, i, j, size = self.model.size, rank = self.model.rank()
        cdef const double* packed = self.sweep.sums.outer
        cdef const double* row
        if self.sweep.ways:
            packed = <double*>memset(self.scratch, 0, 8 * rank * rank)
            for g in range(self.sweep.groups[0]):
                row = self.sweep.sums.tables[0] + g * (rank + 1)
                report.clusters += row[rank] != 0
                for i in range(rank if row[rank] else 0):
                    axpy(row[i], row, self.scratch + i * rank, rank)
        for i in range(size):
            for j in range(size):
                self.meat[i * size + j] = 0
                if self.model.free[i] and self.model.free[j]:
                    self.meat[i * size + j] = packed[0]
                    packed += 1

    cdef bint singular(self, double squares) noexcept nogil:
        """Whether the meat all but vanishes in some direction, relative to the information."""
        cdef Py_ssize_t j, size = self.model.size
        cdef double trace = 0
        for j in range(size):
            if self.bread.inverses[j]:
                trace += self.bread.inverses[j] * quadratic(
                    self.meat, self.bread.combinations + j * size, size
                )
        return not isnan(vanishing_floor(
            self.model, self.meat, self.information, size, self.model.free, trace, squares,
            self.other, self.scratch,
        ))

    cdef int expect(self) noexcept nogil:
        """Leave the expected information in the sweep, and its root for leverages in `root`."""
        if not self.model.family.canonical:
            self.sweep.want = Want.HESSIAN | Want.EXPECTED
            if self.sweep.run():
                return -1
        self.other.decompose(self.sweep.sums.hessian, self.model.k, self.model.free, NULL)
        self.other.root(self.root)
        return 0

    cdef int screen_clusters(self, Report* report) noexcept nogil:
        """Flag the fit unless every direction's information is spread over several clusters' tags.

        It usually is, where the meat is singular only because the clusters are few.
        """
        cdef Py_ssize_t i, j, size = self.model.size, cells = size * size
        cdef double* spread = self.sweep.sums.hessian
        cdef int tag = 0
        cdef double* plain = self.scratch
        cdef double* tagged = plain + cells
        for i in range(3):
            self.sweep.want = Want.HESSIAN | Want.EXPECTED | tag
            tag = Want.TAG_SQUARED if i else Want.TAG
            if self.sweep.run():
                return -1
            if i < 2:
                memcpy(plain + i * cells, spread, 8 * cells)
        self.other.decompose(plain, size, self.model.free, NULL)
        for i in range(size):
            self.other.solve(tagged + i * size, self.vector)
            for j in range(size):
                spread[i * size + j] -= dot(tagged + j * size, self.vector, size)
        axpy(-1e-8, plain, spread, cells)
        self.other.decompose(spread, size, self.model.free, NULL)
        report.irregular = self.other.skipped or self.other.indefinite
        return 0

    cdef int discount_meat(self, double ratio) noexcept nogil:
        memcpy(self.sweep.discount, self.discount, sizeof(self.discount))
        self.sweep.discount[0] = ratio * self.discount[0]
        self.sweep.root, self.sweep.want = self.root, Want.FINAL
        self.sweep.sums.spread[self.model.k] = 0
        if self.sweep.run():
            return -1
        cdef double cap = self.stretch * ratio * self.sweep.sums.spread[self.model.k]
        if cap <= self.discount[1]:
            return 0
        self.sweep.discount[1] = cap
        return self.sweep.run()

    cdef void blank_lone_rows(self, const double* model, double* robust) noexcept nogil:
        """A row with a leverage of 1 alone identifies a direction, which no sandwich can see."""
        cdef Tile* tile = self.sweep.sums.tile
        cdef Py_ssize_t t, i, j, k = self.model.k, size = self.model.size
        cdef double* row = self.vector
        cdef double* direction = self.vector + size
        cdef double change
        for t in range((self.model.rows.n + TILE - 1) // TILE):
            self.model.load(tile, t * TILE)
            self.model.evaluate(tile)
            self.model.leverage(tile, self.root, tile.multiplier)
            for i in range(tile.count):
                if tile.multiplier[i] < 1 - 1e-10:
                    continue
                for j in range(k):
                    row[j], direction[j] = tile.x[j * LD + i], 0
                for j in range(k):
                    axpy(dot(self.root + j * k, row, k), self.root + j * k, direction, k)
                for j in range(k):
                    change = dot(self.transform + j * size, direction, k)
                    if change * change * tile.expected[i] > self.unseen_share * model[j]:
                        robust[j] = NAN
