"""Factor: U A U' = D for a symmetric A, by Gram-Schmidt in column order.

There is no pivoting, so that of two dependent columns the later one gives way.
"""

from libc.math cimport fabs
from libc.string cimport memset

from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.linalg cimport axpy, dot


cdef class Factor:
    def __init__(self, Py_ssize_t ld):
        self.ld, self.memory = ld, []
        self.combinations = doubles(self.memory, ld * (ld + 4))
        self.pivots = self.combinations + ld * ld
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
        cdef double* row
        cdef const double* earlier
        cdef double inner, pivot, scale
        self.size, self.skipped, self.indefinite = size, 0, False
        for j in range(size):
            row = self.combinations + j * ld
            memset(row, 0, 8 * size)
            row[j], self.inverses[j] = 1, 0
            pivot = matrix[j * ld + j]
            self.diagonal[j] = fabs(pivot)
            if not free[j]:
                continue
            for i in range(j):
                if self.inverses[i]:
                    earlier = self.combinations + i * ld
                    inner = dot(earlier, matrix + j * ld, i + 1)
                    axpy(-inner * self.inverses[i], earlier, row, i + 1)
                    pivot -= inner * self.inverses[i] * inner
            scale = 0
            for i in range(j + 1):
                scale += row[i] * row[i] * self.diagonal[i]
            self.pivots[j], self.scales[j] = pivot, scale
            if fabs(pivot) > max(1e-10 * scale, least[j] * self.diagonal[0] if least else 0.0):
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

    cdef void invert(self, const char* free, double* out) noexcept nogil:
        """The inverse over the free columns, packed. It must start as zeros."""
        cdef Py_ssize_t i, j, a, rank = 0, width = 0
        cdef double* packed = self.diagonal  # not needed once factored
        for j in range(self.size):
            rank += free[j]
        for j in range(self.size):
            if not free[j]:
                continue
            width = 0
            for i in range(j + 1):
                if free[i]:
                    packed[width] = self.combinations[j * self.ld + i]
                    width += 1
            for a in range(width):
                axpy(packed[a] * self.inverses[j], packed, out + a * rank, a + 1)
        for j in range(rank):
            for i in range(j):
                out[i * rank + j] = out[j * rank + i]
