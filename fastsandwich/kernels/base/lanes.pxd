# simd.pxd's functions on whole vectors, for code that keeps an independent problem in each lane.

from libc.math cimport fabs
from libc.math cimport sqrt as scalar_sqrt

from . cimport simd
from fastsandwich.kernels.base.simd cimport LANES, splat, vec


cdef extern from "platform.h" nogil:
    vec if_less "fs_if_less"(vec a, vec b, vec then, vec otherwise)
    vec each "fs_map"(double (*f)(double) noexcept nogil, vec x)


cdef inline double* lanes(vec* x) noexcept nogil:
    return <double*>x


cdef inline vec minimum(vec a, vec b) noexcept nogil:
    return if_less(b, a, b, a)


cdef inline vec maximum(vec a, vec b) noexcept nogil:
    return if_less(a, b, b, a)


cdef inline vec absolute(vec x) noexcept nogil:
    return maximum(x, -x)


cdef inline bint exceeds(vec x, vec limit) noexcept nogil:
    """Whether any lane does. NaN does not, so that it ends a loop and reaches the result."""
    return simd.total(if_less(limit, x, splat(1), splat(0))) > 0


cdef inline double largest(vec x) noexcept nogil:
    """The largest magnitude in any lane."""
    cdef double top = 0
    cdef int i
    for i in range(LANES):
        top = max(top, fabs(lanes(&x)[i]))
    return top


cdef inline vec sqrt(vec x) noexcept nogil:
    return each(scalar_sqrt, x)


cdef inline vec exp(vec x) noexcept nogil:
    return each(simd.exp, x)


cdef inline vec expm1(vec x) noexcept nogil:
    return each(simd.expm1, x)


cdef inline vec log(vec x) noexcept nogil:
    return each(simd.log, x)


cdef inline vec log1p_unit(vec x) noexcept nogil:
    return each(simd.log1p_unit, x)
