# build: per instruction set
"""Conjugate gradients on the Schur complement, preconditioned by its diagonal.

Every column has its own steps, and they share the products.
"""

from libc.math cimport fabs
from libc.string cimport memcpy, memset

from fastsandwich.kernels.absorb.schur cimport Schur
from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.simd cimport quad

cdef enum:
    BLOCK = 128  # levels


cdef struct Piece:  # a block of levels, with rows `step` quads long
    Py_ssize_t first, count, step
    quad* x
    quad* residual
    quad* direction
    quad* product
    quad* multiple
    quad* sums
    double* inverse


cdef inline Piece piece(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t width = (<ConjugateGradients>context).width, first = block * BLOCK
    return Piece(
        first,
        min(<Py_ssize_t>BLOCK, (<ConjugateGradients>context).schur.levels - first),
        8 * width // sizeof(quad),
        <quad*>((<ConjugateGradients>context).x + first * width),
        <quad*>((<ConjugateGradients>context).residual + first * width),
        <quad*>((<ConjugateGradients>context).direction + first * width),
        <quad*>((<ConjugateGradients>context).product + first * width),
        <quad*>(<ConjugateGradients>context).multiple,
        <quad*>((<ConjugateGradients>context).sums + worker * (width + 8)),
        (<ConjugateGradients>context).inverse + first,
    )


cdef inline void collect(void* context, Piece* p) noexcept nogil:
    (<ConjugateGradients>context).schur.collect(
        p.first, p.first + p.count, (<ConjugateGradients>context).product
    )


cdef int begin(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Take in S's diagonal. The first direction is the start: zero, but for column k."""
    cdef Piece p = piece(context, worker, block)
    cdef Py_ssize_t i, width = (<ConjugateGradients>context).width
    cdef Py_ssize_t k = (<ConjugateGradients>context).k, size = 8 * p.count * width
    cdef Py_ssize_t start = ((<ConjugateGradients>context).schur.groups + p.first) * width
    cdef const double* table = (<ConjugateGradients>context).table + start
    cdef double diagonal, weight
    collect(context, &p)
    memcpy(p.residual, (<ConjugateGradients>context).right + start, size)
    memset(p.x, 0, size)
    memset(p.direction, 0, size)
    for i in range(p.count):
        diagonal, weight = (<double*>p.product)[i * width], (<double*>p.product)[i * width + 1]
        # A level whose groups never leave it is already absorbed by them. If they hardly do, its
        # residual is mostly rounding, which must not be magnified.
        weight = fabs(weight)
        p.inverse[i] = 1 / (diagonal + 1e-7 * weight) if diagonal > 1e-14 * weight + 1e-300 else 0
        (<double*>p.direction)[i * width + k] = table[i * width + k]
        (<double*>p.sums)[k] += weight * table[i * width + k] ** 2
    return 0


cdef int curvature(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Piece p = piece(context, worker, block)
    cdef Py_ssize_t i, c
    cdef quad total
    collect(context, &p)
    for c in range(p.step):
        total = p.sums[c]
        for i in range(p.count):
            total += p.direction[i * p.step + c] * p.product[i * p.step + c]
        p.sums[c] = total
    return 0


cdef int advance(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Piece p = piece(context, worker, block)
    cdef Py_ssize_t i, c, at
    cdef quad total, step, residual
    for c in range(p.step):
        total, step = p.sums[c], p.multiple[c]
        for i in range(p.count):
            at = i * p.step + c
            p.x[at] += step * p.direction[at]
            residual = p.residual[at] - step * p.product[at]
            p.residual[at] = residual
            total += p.inverse[i] * residual * residual
        p.sums[c] = total
    return 0


cdef int turn(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Piece p = piece(context, worker, block)
    cdef Py_ssize_t i, c, at
    for c in range(p.step):
        for i in range(p.count):
            at = i * p.step + c
            p.direction[at] = p.inverse[i] * p.residual[at] + p.multiple[c] * p.direction[at]
    return 0


cdef class ConjugateGradients:
    def __init__(self, Schur schur not None, Py_ssize_t k, int threads):
        cdef Py_ssize_t width = schur.job.width, cells = schur.levels * width
        self.schur, self.k, self.width, self.memory = schur, k, width, []
        self.workers = max(1, min(threads, cells * schur.workers // 32768))
        self.x, self.residual = doubles(self.memory, cells), doubles(self.memory, cells)
        self.direction, self.product = doubles(self.memory, cells), doubles(self.memory, cells)
        self.inverse = doubles(self.memory, schur.levels)
        self.multiple = doubles(self.memory, 5 * width)
        self.size, self.first = self.multiple + width, self.multiple + 2 * width
        self.least, self.goal = self.multiple + 3 * width, self.multiple + 4 * width
        self.sums = doubles(self.memory, self.workers * (width + 8))

    cdef int each(self, parallel.Task task) except -1:
        cdef Py_ssize_t w, blocks = (self.schur.levels + BLOCK - 1) // BLOCK
        memset(self.sums, 0, 8 * self.workers * (self.width + 8))
        parallel.each(task, <void*>self, blocks, self.workers)
        for w in range(1, self.workers):
            axpy(1, self.sums + w * (self.width + 8), self.sums, self.width)
        return 0

    cdef int times(self, double* right) except -1:
        cdef int status
        with nogil:
            status = self.schur.times(self.direction, right)
        parallel.check(status)
        return self.each(curvature)

    cdef bint solve(
        self, double* right, const double* table, const double* scale, double forcing
    ) except -1:
        """Find x for the sums by level `right`. False if rounding defeats the iteration.

        Column j < k stops once its residual is `forcing` times the first one, or 1e-12 of the root
        of scale[j], its weighted sum of squares. Column k has no right side and starts from the
        table's, so it ends in the null space.
        """
        cdef Py_ssize_t j, k = self.k
        self.right, self.table = right, table
        self.begin()
        for j in range(k + 1):
            self.goal[j] = 1e-24 * (scale[j] if j < k else self.sums[k])
        if self.iterate(forcing):
            return True
        # Rounding leaves a right side slightly outside the range of a singular S, and an iteration
        # that has come down to that part diverges. So run again, and stop short of it.
        for j in range(k + 1):
            if not self.least[j] <= max(1e8 * self.goal[j], forcing * forcing * self.first[j]):
                return False
            self.goal[j] = max(self.goal[j], 1.01 * self.least[j])
        self.begin()
        return self.iterate(forcing)

    cdef int begin(self) except -1:
        cdef int status
        with nogil:
            status = self.schur.weigh()
        parallel.check(status)
        return self.each(begin)

    cdef bint iterate(self, double forcing) except -1:
        cdef Py_ssize_t j, iteration, columns = self.k + 1
        cdef bint sound = True, going, far
        cdef double goal
        for j in range(columns):
            self.multiple[j] = 1
        self.times(self.right)
        # Exact arithmetic would need at most one iteration per level.
        for iteration in range(1000 + 10 * self.schur.levels):
            self.each(advance)
            going = far = False
            for j in range(columns):
                if iteration == 0:
                    self.first[j] = self.least[j] = self.sums[j]
                elif self.size[j] == 0:  # the column has stopped
                    continue
                self.least[j] = min(self.least[j], self.sums[j])
                self.multiple[j] = self.sums[j] / self.size[j] if iteration else 0
                self.size[j] = self.sums[j]
                goal = max(self.goal[j], forcing * forcing * self.first[j])
                far |= self.least[j] / goal > self.first[j] / self.least[j]  # not halfway yet
                if self.size[j] <= goal:
                    self.size[j] = self.multiple[j] = 0
                going |= self.size[j] != 0
            if not going:
                return sound
            if far and self.schur.patience and not self.schur.matrix_count:
                if iteration >= self.schur.patience:
                    self.schur.assemble()
            self.each(turn)
            self.times(NULL)
            for j in range(columns):
                if self.size[j] and not (self.sums[j] > 0 and self.size[j] < 1e10 * self.least[j]):
                    self.size[j], sound = 0, False
                self.multiple[j] = self.size[j] / self.sums[j] if self.size[j] else 0
        return False
