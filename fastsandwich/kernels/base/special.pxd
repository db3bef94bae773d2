# The gamma function's logarithm and its derivatives for finite x > 0, without branches or calls,
# so that a plain loop over them vectorises. An argument below 10 is raised by 10 with the
# recurrence, and Stirling's series does the rest. Errors are about 1e-14 * max(1, |result|).
#
# The differences f(a + x) - f(a), for x >= 0, keep their relative accuracy however large a is.

from fastsandwich.kernels.base.simd cimport log, log1p


cdef inline double _shift(double x) noexcept nogil:
    return 10.0 if x < 10 else 0.0


# The recurrence's terms pair up: (x + j)(x + 9 - j) = u + j(9 - j), where u = x(x + 9).

cdef inline double _lgamma_steps(double x) noexcept nogil:
    """lgamma(x + shift) - lgamma(x)."""
    cdef double u = x * (x + 9)
    return log(u * ((u + 8) * (u + 14)) * ((u + 18) * (u + 20)) if x < 10 else 1.0)


cdef inline double _digamma_steps(double x) noexcept nogil:
    """digamma(x + shift) - digamma(x)."""
    cdef double u = x * (x + 9)
    cdef double slope = 40320 + u * (24352 + u * (3924 + u * (240 + u * 5)))
    cdef double product = u * ((u + 8) * (u + 14)) * ((u + 18) * (u + 20))
    return (2 * x + 9) * slope / product if x < 10 else 0.0


cdef inline double _trigamma_steps(double x) noexcept nogil:
    """trigamma(x) - trigamma(x + shift): (P'/P)**2 - P''/P, for the product P of the steps."""
    cdef double u = x * (x + 9)
    cdef double slope = 40320 + u * (24352 + u * (3924 + u * (240 + u * 5)))
    cdef double bend = 24352 + u * (7848 + u * (720 + u * 20))
    cdef double inverse = 1 / (u * ((u + 8) * (u + 14)) * ((u + 18) * (u + 20)))
    cdef double ratio = slope * inverse
    cdef double steps = (4 * u + 81) * ratio * (ratio - bend / slope) - 2 * ratio
    return steps if x < 10 else 0.0


# The Bernoulli terms of the three series, in r = 1/z for z >= 10.

cdef inline double _lgamma_tail(double r) noexcept nogil:
    cdef double s = r * r, s2 = s * s
    cdef double a = (1.0 / 12 - s * (1.0 / 360)) + s2 * (1.0 / 1260 - s * (1.0 / 1680))
    cdef double b = (1.0 / 1188 - s * (691.0 / 360360)) + s2 * (1.0 / 156)
    return r * (a + s2 * s2 * b)


cdef inline double _digamma_tail(double r) noexcept nogil:
    cdef double s = r * r, s2 = s * s
    cdef double a = (1.0 / 12 - s * (1.0 / 120)) + s2 * (1.0 / 252 - s * (1.0 / 240))
    cdef double b = (1.0 / 132 - s * (691.0 / 32760)) + s2 * (1.0 / 12 - s * (3617.0 / 8160))
    return s * (a + s2 * s2 * b)


cdef inline double _trigamma_tail(double r) noexcept nogil:
    cdef double s = r * r, s2 = s * s
    cdef double a = (1.0 / 6 - s * (1.0 / 30)) + s2 * (1.0 / 42 - s * (1.0 / 30))
    cdef double b = (5.0 / 66 - s * (691.0 / 2730)) + s2 * (7.0 / 6 - s * (3617.0 / 510))
    return r * s * (a + s2 * s2 * b)


cdef inline double lgamma(double x) noexcept nogil:
    cdef double z = x + _shift(x)
    cdef double stirling = (z - 0.5) * (log(z) - 1) + 0.4189385332046727 + _lgamma_tail(1 / z)
    return 0.0 if (x == 1) | (x == 2) else stirling - _lgamma_steps(x)


cdef inline double digamma(double x) noexcept nogil:
    cdef double z = x + _shift(x), r = 1 / z
    return log(z) - (0.5 * r + _digamma_tail(r)) - _digamma_steps(x)


cdef inline double trigamma(double x) noexcept nogil:
    cdef double r = 1 / (x + _shift(x))
    return r + (0.5 * r * r + _trigamma_tail(r)) + _trigamma_steps(x)


cdef inline double lgamma_difference(double a, double x) noexcept nogil:
    """lgamma(a + x) - lgamma(a)."""
    cdef double low = a + _shift(a), gap = x + (_shift(a + x) - _shift(a)), high = low + gap
    cdef double stirling = (high - 0.5) * log1p(gap * (1 / low)) + gap * (log(low) - 1)
    cdef double tails = _lgamma_tail(1 / high) - _lgamma_tail(1 / low)
    cdef double steps = _lgamma_steps(a + x) - _lgamma_steps(a)
    return 0.0 if x == 0 else stirling + tails - steps


cdef inline double digamma_difference(double a, double x) noexcept nogil:
    """digamma(a + x) - digamma(a)."""
    cdef double low = a + _shift(a), gap = x + (_shift(a + x) - _shift(a))
    cdef double r = 1 / (low + gap), growth = gap * (1 / low)
    cdef double tails = _digamma_tail(r) - _digamma_tail(1 / low)
    cdef double steps = _digamma_steps(a + x) - _digamma_steps(a)
    return 0.0 if x == 0 else log1p(growth) + (0.5 * growth * r - tails) - steps


cdef inline double trigamma_difference(double a, double x) noexcept nogil:
    """trigamma(a + x) - trigamma(a)."""
    cdef double low = a + _shift(a), gap = x + (_shift(a + x) - _shift(a))
    cdef double r = 1 / (low + gap), growth = gap * (1 / low)
    cdef double tails = _trigamma_tail(r) - _trigamma_tail(1 / low)
    cdef double steps = _trigamma_steps(a + x) - _trigamma_steps(a)
    return 0.0 if x == 0 else tails - growth * r * (1 + 0.5 * (r + 1 / low)) + steps


cdef inline void stirling_remainders(double x, double* out) noexcept nogil:
    """What the three functions add to their leading terms, without cancellation for large x.

    Those terms are (x - 1/2) log x - x + log(2 pi)/2, log x and 1/x.
    """
    cdef double r = 1 / x
    out[0] = lgamma(x) - (x - 0.5) * log(x) + x - 0.9189385332046728 if x < 10 else _lgamma_tail(r)
    out[1] = digamma(x) - log(x) if x < 10 else -0.5 * r - _digamma_tail(r)
    out[2] = trigamma(x) - r if x < 10 else 0.5 * r * r + _trigamma_tail(r)
