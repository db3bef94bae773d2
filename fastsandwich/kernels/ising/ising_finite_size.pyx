"""What a torus of n <= m sites a side adds to Onsager's bulk free energy, to relative accuracy.

These terms are exponentially small, so they are built from small quantities only. A negative beta
is a positive one with an antiperiodic seam across each odd side.
"""

from libc cimport math
from libc.math cimport M_PI, sqrt

from fastsandwich.kernels.ising.ising_modes cimport (
    Coupling,
    Tails,
    log_mode_sum,
    log_tau,
    mode_mean,
    mode_sum,
    rescaling,
)
from fastsandwich.kernels.ising.jet cimport (
    Jet,
    add,
    constant,
    exp,
    jet,
    log,
    log1p,
    log_cosh,
    log_sinh_exp,
    log_sum,
    log_tanh_exp,
    mul,
    scale,
    sub,
    tanh,
)

ctypedef double complex Complex


cdef Jet log_sector(const Coupling* c, Py_ssize_t n, Py_ssize_t m, int first) noexcept nogil:
    """The log of the mean of prod(1 + tau**m) and prod(1 - tau**m), over odd or even modes."""
    cdef Tails tails = mode_sum(c, n, first, m, constant(0))
    cdef Jet result = add(tails.even, log_cosh(tails.odd))
    if first == 1:
        return result
    # The zero mode is multiplied out: its logarithm is singular at the critical point.
    return add(result, log1p(mul(exp(scale(m, log_tau(c, 0))), tanh(tails.odd))))


cdef Jet ordered_correction(const Coupling* c, Py_ssize_t n, Py_ssize_t m) noexcept nogil:
    """For beta above the critical point, less the log 2 of the two phases."""
    cdef Tails mean = mode_mean(c, n, constant(0))
    cdef Jet odd = scale(0.5, log_sector(c, n, m, 1)), even = scale(0.5, log_sector(c, n, m, 2))
    cdef Jet splitting = add(scale(m, mean.odd), sub(odd, even))
    return add(add(scale(m, mean.even), add(odd, even)), log_cosh(splitting))


cdef Jet disordered_correction(
    const Coupling* c, Py_ssize_t n, Py_ssize_t m, bint negative
) noexcept nogil:
    """For |beta| below the critical point: one sector leads, and the other is added to it."""
    if n * log_tau(c, 0).v < -800:
        return constant(0)
    cdef Tails mean = mode_mean(c, n, constant(0)), tails
    cdef Jet up = scale(m, add(mean.even, mean.odd)), down = scale(m, sub(mean.even, mean.odd))
    cdef Jet leading, other
    if negative and n % 2:
        leading = add(down, log_sector(c, n, m, 2))
        tails = log_mode_sum(c, n, 1, m)
        other = add(add(up, tails.even), log_sinh_exp(tails.odd))
    else:
        leading = add(up, log_sector(c, n, m, 1))
        tails = log_mode_sum(c, n, 2, m)
        other = log_sum(scale(m, log_tau(c, 0)), 1, log_tanh_exp(tails.odd))
        other = add(other, add(add(down, tails.even), log_cosh(exp(tails.odd))))
    return log_sum(leading, -1 if negative and m % 2 else 1, other)


cdef inline double modulus(Complex z) noexcept nogil:
    return math.hypot(z.real, z.imag)


cdef inline Complex polar(double log_size, double angle) noexcept nogil:
    return math.exp(log_size) * (math.cos(angle) + 1j * math.sin(angle))


cdef inline Complex complex_log(Complex z) noexcept nogil:
    return math.log(modulus(z)) + 1j * math.atan2(z.imag, z.real)


cdef inline Complex complex_sqrt(Complex z) noexcept nogil:
    return polar(0.5 * math.log(modulus(z)), 0.5 * math.atan2(z.imag, z.real))


cdef Jet log_diagonal_walls(const Coupling* c, Py_ssize_t n, Py_ssize_t m) noexcept nogil:
    """The log of half the alternating sum of atanh(tau**m) over all 2n modes.

    The sum cancels to almost nothing. It equals the mean of 2n atanh(tau**m) z**n/(1 - z**2n)
    round a circle z = exp(ix - y), and the circle through the saddle point does not oscillate.
    """
    cdef double q = c.q.v, height = q + 1 / q, ratio = (<double>n / m) ** 2
    cdef double height_d = c.log_q.d * (q - 1 / q)
    cdef double height_dd = c.log_q.dd * (q - 1 / q) + c.log_q.d**2 * height
    cdef double top = 1 + ratio * (height * height - 1), half = ratio * height
    cdef double gap = -log_tau(c, 0).v
    cdef double y = math.acosh(top / (half + sqrt(half * half + (1 - ratio) * top)))
    cdef double spread = m * math.cosh(y) / math.sinh(math.acosh(height - math.cosh(y)))
    cdef Py_ssize_t i, nodes = <Py_ssize_t>(25 / min(y, gap - y) + 8 * sqrt(spread) + 16)
    cdef Complex rise, root, gamma, g, g_d, g_dd, t, z, weight, value, slope, curvature
    cdef Jet peak = constant(0), total = constant(0)
    cdef double x
    for i in range(nodes + 1):
        x = M_PI * i / nodes
        root = math.sin(x / 2) * math.cosh(y / 2) + 1j * math.cos(x / 2) * math.sinh(y / 2)
        rise = (1 - q) ** 2 / q + 2 * root * root  # cosh(gamma) - 1
        root = complex_sqrt(rise) * complex_sqrt(rise + 2)
        gamma = complex_log(1 + rise + root)
        g, g_d = -m * gamma, -m * height_d / root
        g_dd = -(m * height_dd - (1 + rise) * g_d * g_d / m) / root
        if i == 0:
            peak = jet(g.real, g_d.real, g_dd.real)
        if g.real < peak.v - 45:
            break
        t, z = polar(g.real, g.imag), polar(-2 * n * y, 2 * n * x)
        weight = polar(g.real - peak.v, g.imag + n * x) / (1 - z) * (1 if 0 < i < nodes else 0.5)
        # atanh(t)/t and its derivatives in log(t), by a series that the small t here allows.
        value, slope, curvature = atanh_ratio(t * t)
        curvature = curvature * g_d * g_d + slope * g_dd
        slope, g_d, g_dd = slope * g_d, g_d - peak.d, g_dd - peak.dd
        curvature += 2 * slope * g_d + value * (g_dd + g_d * g_d)
        slope += value * g_d
        total = add(
            total, jet((weight * value).real, (weight * slope).real, (weight * curvature).real)
        )
    peak.v -= n * y
    return add(peak, log(scale(2.0 * n / nodes, total)))


cdef (Complex, Complex, Complex) atanh_ratio(Complex square) noexcept nogil:
    cdef Complex value = 1, slope = 0, curvature = 0, power = square
    cdef double order = 2
    while modulus(power) > 1e-20:
        value += power / (order + 1)
        slope += power * order / (order + 1)
        curvature += power * order * order / (order + 1)
        power *= square
        order += 2
    return value, slope, curvature


cdef Jet log_frustration(const Coupling* c, Py_ssize_t n, Py_ssize_t m) noexcept nogil:
    """log Z(-beta)/Z(beta) for odd m and strong order, where Kaufman's four products cancel.

    Let a, b and d be the tanh of the total weight of domain walls that wind round the side n, the
    side m, and both. The ratio is (a - bd)/(1 - abd) for even n, and (d - ab)/(1 - abd) for odd n.
    """
    cdef Jet lowest = log_tau(c, 0), zero_mode = scale(m, lowest), shift = rescaling(zero_mode)
    cdef Tails odd = mode_sum(c, n, 1, m, shift), even = mode_sum(c, n, 2, m, shift)
    cdef Jet t = exp(sub(zero_mode, shift)), up = log1p(t), down = log1p(scale(-1, t))
    even.even = add(even.even, scale(0.5, log1p(scale(-1, mul(t, t)))))
    even.odd = add(even.odd, scale(0.5, sub(up, down)))
    cdef Jet b = log_tanh_exp(add(shift, log(scale(0.5, add(even.odd, odd.odd)))))

    cdef Jet a_shift = rescaling(scale(n, lowest))
    cdef Jet a = mul(sub(odd.even, even.even), exp(sub(scale(2, shift), a_shift)))
    a = add(scale(m, mode_mean(c, n, a_shift).odd), scale(0.5, a))
    a = log_tanh_exp(add(a_shift, log(a)))

    cdef Jet d = scale(0.5, sub(even.odd, odd.odd))
    d = add(shift, log(d)) if d.v > 0.1 * even.odd.v else log_diagonal_walls(c, n, m)
    d = log_tanh_exp(d)

    cdef Jet twisted = log_sum(d, -1, add(a, b)) if n % 2 else log_sum(a, -1, add(b, d))
    return sub(twisted, log_sum(constant(0), -1, add(a, add(b, d))))
