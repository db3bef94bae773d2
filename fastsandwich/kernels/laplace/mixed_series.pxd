# Shun and McCullagh's (1995) series for the error of Laplace's approximation, and its derivatives.
#
# With x standard normal and t[r] the Taylor coefficients of minus the log integrand in units of
# its spread, the error is log E exp(-t[3] x^3 - t[4] x^4 - ...). Counting t[r] as of degree r - 2,
# term k collects degree 2k. A derivative in t[r] only multiplies the integrand by -x^r, so it
# needs the same polynomials. That holds for r = 2 too, where term 0 is Laplace's own determinant.

from fastsandwich.kernels.base.lanes cimport sqrt
from fastsandwich.kernels.base.simd cimport splat, vec
from fastsandwich.kernels.laplace.mixed_mode cimport Batch, Slot, by_group


cdef enum:
    MAX_ORDER = 20  # rounding grows with the order, to about 1e-11 of the sum here
    WIDTH = 2 * MAX_ORDER + 5  # order k reaches t[2k + 2], and two derivatives of it


cdef struct Series:
    double moments[3 * WIDTH]  # of x
    vec sums[WIDTH]  # the group's sum of `cumulants`
    vec power[WIDTH]  # of the integrand's spread in the random intercept
    vec t[WIDTH]
    vec polynomial[WIDTH][WIDTH]  # [j][v] multiplies x^(j + 2v) in the integrand's degree j
    vec mean[MAX_ORDER + 1]  # of degree 2k
    vec term[MAX_ORDER + 1]
    vec slope[MAX_ORDER + 1][WIDTH]  # of term k in t[r], for r <= 2k + 2
    vec gradient[WIDTH]  # of the sum of terms 0 to `order`
    vec hessian[WIDTH][WIDTH]


cdef inline void prepare_series(Series* s) noexcept nogil:
    cdef int n
    s.moments[0], s.moments[1] = 1, 0
    for n in range(2, 3 * WIDTH):
        s.moments[n] = (n - 1) * s.moments[n - 2]


cdef inline void cumulants(const Batch* b, const Slot* row, int top, vec* k) noexcept nogil:
    """Set k[r] to a row's r-th cumulant at the mode over r!, for r from 2 to top."""
    cdef vec c[WIDTH]  # the mean's Taylor coefficients, from p' = p (1 - p) or p' = p
    cdef vec lean = splat(1) if b.poisson else row.q - row.p, value
    cdef int i, j
    c[1] = row.p * row.q
    k[2] = 0.5 * row.m * c[1]
    for j in range(1, top - 1):
        value = lean * c[j]
        if not b.poisson:
            for i in range(1, j):
                value -= c[i] * c[j - i]
        c[j + 1] = value * (1.0 / (j + 1))
        k[j + 2] = row.m * c[j + 1] * (1.0 / (j + 2))


cdef inline vec moment(const Series* s, int j, int power) noexcept nogil:
    """The mean of x^power times the integrand's degree j."""
    cdef vec value = splat(s.moments[power] if j == 0 else 0.0)
    cdef int v
    for v in range(1, j + 1):
        value += s.polynomial[j][v] * s.moments[j + 2 * v + power]
    return value


cdef inline void divide(const Series* s, vec* x, int first, int order) noexcept nogil:
    """Divide the series x, which starts at term `first`, by the integral's own series."""
    cdef int i, k
    for k in range(first + 1, order + 1):
        for i in range(first, k):
            x[k] -= x[i] * s.mean[k - i]


cdef inline void standardise(const Batch* b, Series* s, int order) noexcept nogil:
    cdef int r, top = 2 * order + 3
    cdef vec k[WIDTH]
    cdef Py_ssize_t i
    if order > 0:
        for r in range(4, top + 1):
            s.sums[r] = splat(0)
        for i in range(b.size):
            cumulants(b, &b.slots[i], top, k)
            for r in range(4, top + 1):
                s.sums[r] += k[r]
        for r in range(4, top + 1):
            s.sums[r] = by_group(b, s.sums[r])
    s.sums[2], s.sums[3] = 0.5 * b.variance, b.skew * (1.0 / 6)
    s.power[0], s.power[1] = splat(1), b.sd / sqrt(b.curvature)
    for r in range(2, top + 1):
        s.power[r] = s.power[r - 1] * s.power[1]
        s.t[r] = s.power[r] * s.sums[r]


cdef inline vec expand(const Batch* b, Series* s, int order) noexcept nogil:
    """Return the sum of terms 1 to `order`; set the terms, their slopes and the gradient."""
    cdef int i, j, k, r, v, first
    cdef vec value, error = splat(0)
    cdef vec x[MAX_ORDER + 1]
    standardise(b, s, order)
    for j in range(1, 2 * order + 1):
        s.polynomial[j][1] = -s.t[j + 2]
        for v in range(2, j + 1):
            value = splat(0)
            for i in range(1, j - v + 2):
                value += <double>i * s.t[i + 2] * s.polynomial[j - i][v - 1]
            s.polynomial[j][v] = value * (-1.0 / j)
    for k in range(1, order + 1):
        s.mean[k] = moment(s, 2 * k, 0)
        x[k] = <double>k * s.mean[k]
    divide(s, x, 1, order)  # (log M)' = M'/M
    for k in range(1, order + 1):
        s.term[k] = x[k] * (1.0 / k)
        error += s.term[k]
    for r in range(2, 2 * order + 3):
        first = (r - 1) // 2
        for k in range(first, order + 1):
            x[k] = -moment(s, 2 * k + 2 - r, r)
        divide(s, x, first, order)
        s.gradient[r] = splat(0)
        for k in range(first, order + 1):
            s.slope[k][r] = x[k]
            s.gradient[r] += x[k]
    return error


cdef inline void expand_hessian(Series* s, int order) noexcept nogil:
    """After `expand`: (log M)'' = M''/M - (M'/M)^2, where M'' in t[r] and t[q] depends on r + q."""
    cdef int k, n, q, r, first, top = 2 * order + 2
    cdef vec value, partial
    cdef vec x[MAX_ORDER + 1]
    cdef vec second[2 * WIDTH]
    for n in range(4, 2 * top + 1):
        first = (n - 3) // 2
        for k in range(first, order + 1):
            x[k] = moment(s, 2 * k + 4 - n, n)
        divide(s, x, first, order)
        second[n] = splat(0)
        for k in range(first, order + 1):
            second[n] += x[k]
    for r in range(2, top + 1):
        for q in range(2, r + 1):
            value, partial = second[r + q], splat(0)
            for k in range((q - 1) // 2, order - (r - 1) // 2 + 1):
                partial += s.slope[k][q]
                value -= partial * s.slope[order - k][r]
            s.hessian[r][q] = s.hessian[q][r] = value
