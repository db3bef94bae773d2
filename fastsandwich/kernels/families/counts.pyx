# build: per instruction set
"""What the likelihoods of counts share."""

from libc.math cimport NAN, fabs
from libc.stdint cimport int64_t

from fastsandwich.kernels.base.simd cimport log, nearest

cdef enum:
    TABLED = 256

cdef double[TABLED] table


cdef inline double log_factorial(double y) noexcept nogil:
    """log(y!) without branches; NaN for a fraction, which has no likelihood."""
    cdef double n = nearest(y) if y < 1e15 else y
    cdef double x = n + 9, r = 1 / x, r2 = r * r
    # Stirling's series for log Gamma(n + 9), then eight steps of the recurrence back down.
    cdef double series = 1.0 / 1188 - r2 * (691.0 / 360360 - r2 * (1.0 / 156))
    series = 1.0 / 12 - r2 * (1.0 / 360 - r2 * (1.0 / 1260 - r2 * (1.0 / 1680 - r2 * series)))
    cdef double p = n * x
    cdef double steps = ((p + 8) * (p + 14)) * ((p + 18) * (p + 20))
    cdef double value = (x - 0.5) * log(x) - x + 0.9189385332046728 + r * series - log(steps)
    return (value if n > 1 else 0.0) if fabs(y - n) <= 1e-13 * n else NAN


cdef int entry
for entry in range(TABLED):
    table[entry] = log_factorial(entry)


cdef void log_factorials(const double* y, int count, double* out) noexcept nogil:
    """Most counts are small and whole, and a table has them in a tenth of the time."""
    cdef int64_t tabled = 0
    cdef int i
    for i in range(count):
        tabled += (y[i] >= 0) & (y[i] < TABLED - 1) & (fabs(y[i] - nearest(y[i])) <= 1e-13 * y[i])
    if tabled == count:
        for i in range(count):
            out[i] = table[<int>(y[i] + 0.5)]
    else:
        for i in range(count):
            out[i] = log_factorial(y[i])
