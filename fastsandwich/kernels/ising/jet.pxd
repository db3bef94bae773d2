# A value with its first two derivatives, and the chain rule for the functions that need it.

from libc cimport math


cdef struct Jet:
    double v, d, dd


cdef inline Jet jet(double v, double d, double dd) noexcept nogil:
    cdef Jet x
    x.v, x.d, x.dd = v, d, dd
    return x


cdef inline Jet constant(double v) noexcept nogil:
    return jet(v, 0, 0)


cdef inline Jet add(Jet x, Jet y) noexcept nogil:
    return jet(x.v + y.v, x.d + y.d, x.dd + y.dd)


cdef inline Jet sub(Jet x, Jet y) noexcept nogil:
    return jet(x.v - y.v, x.d - y.d, x.dd - y.dd)


cdef inline Jet scale(double a, Jet x) noexcept nogil:
    return jet(a * x.v, a * x.d, a * x.dd)


cdef inline Jet mul(Jet x, Jet y) noexcept nogil:
    return jet(x.v * y.v, x.d * y.v + x.v * y.d, x.dd * y.v + 2 * x.d * y.d + x.v * y.dd)


cdef inline Jet chain(Jet x, double f, double slope, double curvature) noexcept nogil:
    """f(x), given f and its two derivatives at x.v."""
    return jet(f, slope * x.d, slope * x.dd + curvature * x.d * x.d)


cdef inline Jet exp(Jet x) noexcept nogil:
    cdef double e = math.exp(x.v)
    return chain(x, e, e, e) if e else constant(0)


cdef inline Jet log(Jet x) noexcept nogil:
    cdef double d = x.d / x.v
    return jet(math.log(x.v), d, x.dd / x.v - d * d)


cdef inline Jet log1p(Jet x) noexcept nogil:
    cdef double r = 1 / (1 + x.v)
    return chain(x, math.log1p(x.v), r, -r * r)


cdef inline Jet tanh(Jet x) noexcept nogil:
    cdef double t = math.tanh(x.v), sech = 1 / math.cosh(x.v)
    return chain(x, t, sech * sech, -2 * t * sech * sech)


cdef inline Jet log_cosh(Jet x) noexcept nogil:
    cdef double a = math.fabs(x.v), sech = 1 / math.cosh(a), value
    if a < 1:
        value = math.log1p(2 * math.sinh(a / 2) ** 2)
    else:
        value = a - math.M_LN2 + math.log1p(math.exp(-2 * a))
    return chain(x, value, math.tanh(x.v), sech * sech)


cdef inline Jet log_tanh_exp(Jet x) noexcept nogil:
    """log tanh exp(x), which is x itself long before exp(x) underflows."""
    return x if x.v < -40 else log(tanh(exp(x)))


cdef inline Jet log_sinh_exp(Jet x) noexcept nogil:
    return add(log_tanh_exp(x), log_cosh(exp(x)))


cdef inline Jet log_sum(Jet x, double sign, Jet y) noexcept nogil:
    """log(exp(x) + sign exp(y)). Derivatives are taken about x's, lest a variance cancel."""
    return add(x, log1p(scale(sign, exp(sub(y, x)))))
