# A vector type, and elementary functions without branches or calls, so that a plain loop over
# them vectorises. They are good to a few units in the last place over the whole range.

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef extern from "platform.h" nogil:
    # Cython sees a double; the C compiler sees LANES of them. Cast a double* to load or store.
    ctypedef double vec "fs_vec"
    ctypedef double quad "fs_quad"
    ctypedef double pair "fs_pair"
    enum: LANES "FS_LANES"
    void prefetch "fs_prefetch"(const void*)
    quad join "fs_join"(pair, pair)
    quad zip_lanes "fs_zip"(quad, quad, int)


cdef inline vec splat(double x) noexcept nogil:
    cdef vec v
    cdef int lane
    for lane in range(LANES):
        (<double*>&v)[lane] = x
    return v


cdef inline double total(vec v) noexcept nogil:
    """The sum of the lanes, by halves."""
    cdef quad four
    cdef pair two
    if LANES == 1:
        return (<double*>&v)[0]
    if LANES == 2:
        two = (<pair*>&v)[0]
    else:
        four = (<quad*>&v)[0] + (<quad*>&v)[1] if LANES == 8 else (<quad*>&v)[0]
        two = (<pair*>&four)[0] + (<pair*>&four)[1]
    return (<double*>&two)[0] + (<double*>&two)[1]


cdef inline uint64_t to_bits(double x) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double x
    memcpy(&x, &bits, 8)
    return x


cdef inline double clip(double x, double low, double high) noexcept nogil:
    """NaN stays NaN."""
    x = low if x < low else x
    return high if x > high else x


cdef inline double nearest(double x) noexcept nogil:
    """Adding 1.5 * 2**52 pushes the fraction out of the mantissa."""
    return (x + 6755399441055744.0) - 6755399441055744.0


cdef inline double power_of_two(double k) noexcept nogil:
    """For whole k in [-1022, 1023]. AVX2 cannot convert doubles to 64-bit integers."""
    return from_bits(to_bits(k + 6755399441056767.0) << 52)


cdef inline double exp_remainder(double r) noexcept nogil:
    """(exp(r) - 1 - r)/r**2 for |r| <= log(2)/2. Estrin's order shortens the dependency chain."""
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double a = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
    cdef double b = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
    cdef double c = (1 / 3628800.0 + r * (1 / 39916800.0)) + r2 * (
        1 / 479001600.0 + r * (1 / 6227020800.0)
    )
    return a + r4 * (b + r4 * c)


cdef inline double expm1_near_zero(double r) noexcept nogil:
    return r + r * r * exp_remainder(r)


cdef inline double exp(double x) noexcept nogil:
    x = clip(x, -746.0, 710.0)
    cdef double k = nearest(x * 1.4426950408889634)
    cdef double r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    cdef double half = nearest(0.5 * k)  # two factors reach the subnormals and infinity
    return (1 + expm1_near_zero(r)) * power_of_two(half) * power_of_two(k - half)


cdef inline double expm1(double x) noexcept nogil:
    cdef double small = expm1_near_zero(x), large = exp(x) - 1
    return small if fabs(x) < 0.34 else large


cdef inline double twice_atanh(double s) noexcept nogil:
    """log((1 + s)/(1 - s)) for |s| <= 0.172."""
    cdef double z = s * s, z2 = z * z, z4 = z2 * z2
    cdef double a = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9))
    cdef double b = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17))
    return 2 * s + s * z * (a + z4 * (b + z4 * (2.0 / 19 + z * (2.0 / 21))))


cdef inline double log(double x) noexcept nogil:
    cdef double normal = x * 18014398509481984.0 if x < 1e-300 else x
    # Offsetting the bits by 1 - sqrt(1/2) puts the mantissa in [sqrt(1/2), sqrt(2)).
    cdef uint64_t bits = to_bits(normal) + 0x00095F6200000000ULL
    cdef double m = from_bits((bits & 0x000FFFFFFFFFFFFFULL) + 0x3FE6A09E00000000ULL)
    cdef double k = from_bits((bits >> 52) | 0x4330000000000000ULL) - 4503599627371519.0
    k = k - 54 if x < 1e-300 else k
    cdef double y = k * 0.6931471803691238 + (
        twice_atanh((m - 1) / (m + 1)) + k * 1.9082149292705877e-10
    )
    y = y if x < INFINITY else x
    y = -INFINITY if x == 0 else y
    return NAN if x < 0 else y


cdef inline double log1p(double x) noexcept nogil:
    cdef double u = 1 + x
    cdef double lost = (x - (u - 1)) / u
    return log(u) + (lost if fabs(x) < 1 else 0.0)


cdef inline double log1p_unit(double x) noexcept nogil:
    """log1p for x in [0, 1], at half the cost: the softplus of a logistic likelihood."""
    cdef double top = x - 1 if x > 0.41421356 else x
    cdef double bottom = x + 3 if x > 0.41421356 else x + 2
    return twice_atanh(top / bottom) + (0.6931471805599453 if x > 0.41421356 else 0.0)
