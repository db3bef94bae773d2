"""Factor: U A U' = D for a symmetric A, by Gram-Schmidt in column order.

There is no pivoting, so that of two dependent columns the later one gives way.
"""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.string cimport memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.linalg cimport add_combinations, axpy, dot, inner_products

cdef enum:
    PANEL = 32  # columns that are finished one by one, then taken out of all the later ones
    STRIP = 16  # rows in a task

cdef struct Job:
    void* factor
    const double* matrix
    const char* free
    Py_ssize_t end  # of the panel

cdef struct Inverse:
    void* factor
    const char* free
    double** strips  # one for each worker
    Py_ssize_t width  # of a strip
    Py_ssize_t* place  # of each free column in `out`
    double* out
    Py_ssize_t rank


cdef int useful_workers(Factor factor, double multiplications) noexcept nogil:
    return <int>max(1.0, min(<double>factor.threads, multiplications / 3e5))


cdef void project_out(Factor factor, Job* job, Py_ssize_t first) noexcept nogil:
    """Take the finished panel out of the strip of later columns at `first`."""
    cdef double weights[STRIP * PANEL]
    cdef Py_ssize_t i, j, ld = factor.ld, count = min(<Py_ssize_t>STRIP, factor.size - first)
    cdef const double* panel = factor.combinations + (job.end - PANEL) * ld
    cdef const double* inverses = factor.inverses + job.end - PANEL
    cdef double inner, pivot
    memset(weights, 0, sizeof(weights))
    inner_products(job.matrix + first * ld, count, panel, PANEL, ld, job.end, weights)
    for j in range(count):
        pivot = factor.pivots[first + j]
        for i in range(PANEL):
            inner = weights[j * PANEL + i] if inverses[i] and job.free[first + j] else 0.0
            weights[j * PANEL + i] = -inner * inverses[i]
            pivot -= inner * inverses[i] * inner
        factor.pivots[first + j] = pivot
    add_combinations(
        weights, count, panel, PANEL, ld, job.end, factor.combinations + first * ld, ld
    )


cdef int project_strip(void* context, int worker, Py_ssize_t strip) noexcept nogil:
    cdef Job* job = <Job*>context
    project_out(<Factor>job.factor, job, job.end + strip * STRIP)
    return 0


cdef void invert_rows(Factor factor, Inverse* job, Py_ssize_t first, double* strip) noexcept nogil:
    """The rows of U' inverse(D) U from `first`, as far as the diagonal, and their mirror image."""
    cdef double weights[STRIP * PANEL]
    cdef Py_ssize_t a, i, j, panel, top, depth, ld = factor.ld
    cdef Py_ssize_t count = min(<Py_ssize_t>STRIP, factor.size - first)
    cdef const double* rows
    for a in range(count):
        memset(strip + a * job.width, 0, 8 * (first + STRIP))
    for panel in range((factor.size - first + PANEL - 1) // PANEL):
        top = first + panel * PANEL
        rows, depth = factor.combinations + top * ld, min(<Py_ssize_t>PANEL, factor.size - top)
        for j in range(depth):
            for a in range(count):
                weights[a * depth + j] = rows[j * ld + first + a] * factor.inverses[top + j]
        add_combinations(weights, count, rows, depth, ld, first + STRIP, strip, job.width)
    for i in range(first + count):
        for a in range(max(i - first, 0), count if job.free[i] else 0):
            if job.free[first + a]:
                j = job.place[first + a]
                job.out[j * job.rank + job.place[i]] = strip[a * job.width + i]
                job.out[job.place[i] * job.rank + j] = strip[a * job.width + i]


cdef int invert_strip(void* context, int worker, Py_ssize_t strip) noexcept nogil:
    cdef Inverse* job = <Inverse*>context
    invert_rows(<Factor>job.factor, job, strip * STRIP, job.strips[worker])
    return 0


cdef class Factor:
    def __init__(self, Py_ssize_t ld, int threads=1):
        self.ld, self.threads, self.tolerance, self.memory = ld, threads, 1e-10, []
        self.combinations = doubles(self.memory, ld * (ld + 4) + STRIP)  # strips overrun a row
        self.pivots = self.combinations + ld * ld + STRIP
        self.scales = self.pivots + ld
        self.inverses = self.scales + ld
        self.diagonal = self.inverses + ld

    cdef void decompose(
        self, const double* matrix, int size, const char* free, const double* least
    ) noexcept nogil:
        """Factor the leading free columns, skipping those whose pivot is lost in rounding.

        A pivot no greater than least[j] * matrix[0] is skipped too.
        """
        cdef Py_ssize_t i, j, ld = self.ld
        cdef Job job = Job(<void*>self, matrix, free, 0)
        cdef double* row
        cdef const double* earlier
        cdef double inner, pivot, scale, lost
        self.size, self.skipped, self.indefinite, self.status = size, 0, False, 0
        for j in range(size):
            memset(self.combinations + j * ld, 0, 8 * size)
            self.combinations[j * ld + j], self.inverses[j] = 1, 0
            self.pivots[j], self.diagonal[j] = matrix[j * ld + j], fabs(matrix[j * ld + j])
        for j in range(size):
            if j == job.end + PANEL:
                job.end = j
                self.status = parallel.run(
                    project_strip, &job, (size - j + STRIP - 1) // STRIP,
                    useful_workers(self, 2.0 * PANEL * j * (size - j)),
                )
                if self.status:
                    return
            if not free[j]:
                continue
            row, pivot, scale = self.combinations + j * ld, self.pivots[j], 0
            for i in range(job.end, j):
                if self.inverses[i]:
                    earlier = self.combinations + i * ld
                    inner = dot(earlier, matrix + j * ld, i + 1)
                    axpy(-inner * self.inverses[i], earlier, row, i + 1)
                    pivot -= inner * self.inverses[i] * inner
            for i in range(j + 1):
                scale += row[i] * row[i] * self.diagonal[i]
            self.pivots[j], self.scales[j] = pivot, scale
            lost = max(self.tolerance * scale, least[j] * self.diagonal[0] if least else 0.0)
            if fabs(pivot) > lost:
                self.inverses[j] = 1 / pivot
                self.indefinite |= pivot < 0
            else:
                self.skipped += 1

    cdef double solve(self, const double* right, double* out) noexcept nogil:
        """out = inverse(A) right, with negative pivots flipped so that it points uphill.

        Returns right . out, the squared Newton decrement.
        """
        cdef Py_ssize_t j
        cdef double inner, decrement = 0
        memset(out, 0, 8 * self.size)
        for j in range(self.size):
            if self.inverses[j]:
                inner = dot(self.combinations + j * self.ld, right, j + 1)
                axpy(inner * fabs(self.inverses[j]), self.combinations + j * self.ld, out, j + 1)
                decrement += inner * fabs(self.inverses[j]) * inner
        return decrement

    cdef void root(self, double* out) noexcept nogil:
        """Lower triangular R with R'R the inverse, over the columns that were factored."""
        cdef Py_ssize_t j, size = self.size
        memset(out, 0, 8 * size * size)
        for j in range(size):
            axpy(sqrt(self.inverses[j]), self.combinations + j * self.ld, out + j * size, j + 1)

    cdef object invert(self, const char* free):
        """The inverse over the free columns."""
        cdef list memory = []
        cdef Py_ssize_t j, strips = (self.size + STRIP - 1) // STRIP
        cdef int workers = useful_workers(self, (<double>self.size) ** 3 / 6)
        cdef Inverse job
        job.factor, job.free, job.width, job.rank = <void*>self, free, strips * STRIP + 8, 0
        job.place = <Py_ssize_t*>allocate(memory, self.size * sizeof(Py_ssize_t))
        for j in range(self.size):
            job.place[j] = job.rank
            job.rank += free[j]
        job.strips = <double**>allocate(memory, workers * sizeof(double*))
        for j in range(workers):
            job.strips[j] = doubles(memory, STRIP * job.width)
        out = np.empty((job.rank, job.rank))
        job.out = <double*>address(out)
        parallel.each_balanced(invert_strip, &job, strips, workers)
        return out
