# What the likelihoods of counts share.

from libc.math cimport NAN, fabs

from fastsandwich.kernels.base.simd cimport log, nearest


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
