# build: per instruction set
"""Sums over the free-fermion modes of the zero-field Ising model, with two derivatives in |beta|.

A mode has a momentum x, held as sine = sin(x/2)**2. Its energy gamma solves
cosh(gamma) = q + 1/q - cos(x); tau = exp(-gamma) and lambda = q/tau, which stays finite at q = 0.
A ring of n sites has the modes x = pi l/n, and l and 2n - l are equal.
"""

from libc cimport math
from libc.math cimport M_LN2, M_PI, sqrt

from fastsandwich.kernels.base cimport simd
from fastsandwich.kernels.ising.jet cimport Jet, add, chain, constant, jet, log, scale, sub

cdef enum:
    TILE = 256
    CYCLE = 8  # partial sums; even, so that each holds modes of one parity

# A term this many e-folds below the first of its sum is left out.
cdef double NEGLIGIBLE = 50

cdef struct Nodes:
    int count
    double sine[TILE]
    double weight[TILE]


cdef Coupling coupling(double strength) noexcept nogil:
    cdef Coupling c
    cdef double s = math.sinh(2 * strength), slope = 2 / math.tanh(2 * strength)
    c.strength, c.ordered = strength, s > 1
    if c.ordered:
        c.q = jet(1 / s, -slope / s, (slope * slope + 4 / (s * s)) / s)
        c.log_q = jet(-math.log(s) if strength < 20 else M_LN2 - 2 * strength, -slope, 4 / (s * s))
    else:
        # One unit in the last place off the critical point keeps the lowest energy positive.
        s = min(s, 1 - 2.0**-53)
        c.q = jet(s, 2 * math.cosh(2 * strength), 4 * s)
        c.log_q = jet(math.log(s), slope, -4 / (s * s))
    return c


cdef inline Jet log_lambda(double q, double sine) noexcept nogil:
    """With derivatives in q, arranged so that nothing cancels at q = 0 or at q = 1."""
    cdef double gap = 1 - q, u = gap * gap + 2 * q * sine, root = sqrt(u * (u + 2 * q))
    cdef double lam = u + q + root, both = 1 / (lam * root)
    cdef double over_lam = both * root, over_root = both * lam
    cdef double d = (2 * (sine - gap) + (u + root) * over_lam) * over_root
    cdef double root_d = lam * d - (2 * (q + sine) - 1)
    cdef double lost = ((u + root - gap) - (lam - 1)) * over_lam
    return jet(simd.log(lam) + lost, d, (2 - (1 - q * d) * over_lam - d * root_d) * over_root)


cdef inline Jet log_tau_of(Jet q, Jet log_q, double sine) noexcept nogil:
    cdef Jet f = log_lambda(q.v, sine)
    return sub(log_q, chain(q, f.v, f.d, f.dd))


cdef Jet log_tau(const Coupling* c, double sine) noexcept nogil:
    return log_tau_of(c.q, c.log_q, sine)


cdef inline void fold(double* x, int count, double* parities) noexcept nogil:
    """The sums of x's even and odd places. Pads x with zeros."""
    cdef double partial[CYCLE]
    cdef int i, j
    while count % CYCLE:
        x[count] = 0
        count += 1
    for j in range(CYCLE):
        partial[j] = 0
    for i in range(count // CYCLE):
        for j in range(CYCLE):
            partial[j] += x[CYCLE * i + j]
    for j in range(2):
        parities[j] = (partial[j] + partial[j + 2]) + (partial[j + 4] + partial[j + 6])


cdef void bulk(
    const Coupling* c, const double* sines, Py_ssize_t n, Jet* odd, Jet* excess
) noexcept nogil:
    """Half the sum of log(lambda) over odd l, and by how much that over even l > 0 exceeds it.

    `sines` starts at l = 1. The excess decides the weights of Kaufman's four products, so it is
    summed by itself and not found from two large totals.
    """
    cdef double terms[3][TILE]
    cdef double sums[2][3]
    cdef double parities[2]
    cdef double q = c.q.v
    cdef Py_ssize_t tile
    cdef int i, j, count
    cdef Jet f
    for j in range(3):
        sums[0][j] = sums[1][j] = 0
    for tile in range((n + TILE - 1) // TILE):
        count = min(<Py_ssize_t>TILE, n - tile * TILE)
        for i in range(count):
            f = log_lambda(q, sines[tile * TILE + i])
            terms[0][i], terms[1][i], terms[2][i] = f.v, f.d, f.dd
        for j in range(3):
            if tile * TILE + count == n:
                terms[j][count - 1] *= 0.5  # l = n has no twin
            fold(terms[j], count, parities)
            sums[0][j] += parities[0]
            sums[1][j] += parities[1] - parities[0]
    odd[0] = chain(c.q, sums[0][0], sums[0][1], sums[0][2])
    excess[0] = chain(c.q, sums[1][0], sums[1][1], sums[1][2])


cdef void flush(
    const Coupling* c, Nodes* nodes, double power, Jet shift, Tails* tails
) noexcept nogil:
    """Add the nodes' terms, at t = tau**power / exp(shift), and empty the list."""
    cdef double terms[6][TILE]
    cdef double sums[6][2]
    cdef Jet q = c.q, log_q = c.log_q, g, even, odd
    cdef double t, r, tr, w
    cdef int i, j
    for i in range(nodes.count):
        g = sub(scale(power, log_tau_of(q, log_q, nodes.sine[i])), shift)
        t, w = simd.exp(g.v), nodes.weight[i]
        r = -1 / ((simd.expm1_near_zero(g.v) if g.v > -0.34 else t - 1) * (1 + t))
        tr = t * r
        even = chain(g, -0.5 * simd.log1p(t * tr), -t * tr, -2 * tr * tr)
        odd = chain(g, 0.5 * simd.log1p(2 * tr * (1 + t)), tr, tr * r * (1 + t * t))
        terms[0][i], terms[1][i], terms[2][i] = w * even.v, w * even.d, w * even.dd
        terms[3][i], terms[4][i], terms[5][i] = w * odd.v, w * odd.d, w * odd.dd
    for j in range(6):
        fold(terms[j], nodes.count, sums[j])
        sums[j][0] += sums[j][1]
    tails.even = add(tails.even, jet(sums[0][0], sums[1][0], sums[2][0]))
    tails.odd = add(tails.odd, jet(sums[3][0], sums[4][0], sums[5][0]))
    nodes.count = 0


cdef inline double reach(double gamma, double power) noexcept nogil:
    """How far the sine must rise from a mode of energy gamma to make tau**power negligible."""
    cdef double half = NEGLIGIBLE / (2 * power)
    return math.sinh(gamma + half) * math.sinh(half)


cdef Tails mode_sum(
    const Coupling* c, Py_ssize_t n, Py_ssize_t first, double power, Jet shift
) noexcept nogil:
    """The tails over 0 < l < 2n with the parity of `first`, which is 1 or 2."""
    cdef Tails tails
    cdef Nodes nodes
    cdef double step = M_PI / (2 * n), sine = math.sin(step * first) ** 2
    cdef double gamma = -log_tau(c, sine).v, last = sine + reach(gamma, power)
    tails.even = tails.odd = constant(0)
    if power * gamma + shift.v > 750:
        return tails
    nodes.count = 0
    while first <= n and sine <= last:
        nodes.sine[nodes.count], nodes.weight[nodes.count] = sine, 2 if first < n else 1
        nodes.count += 1
        if nodes.count == TILE:
            flush(c, &nodes, power, shift, &tails)
        first += 2
        sine = math.sin(step * first) ** 2
    flush(c, &nodes, power, shift, &tails)
    return tails


cdef Tails mode_mean(const Coupling* c, double power, Jet shift) noexcept nogil:
    """The tails' mean over all momenta, by the midpoint rule in y.

    With tan(x/2) = tanh(gap/2) sinh(y) the singularities stay pi/2 from the real axis, so a few
    hundred nodes serve however near the critical point is.
    """
    cdef Tails tails
    cdef Nodes nodes
    cdef double gap = -log_tau(c, 0).v
    tails.even = tails.odd = constant(0)
    if power * gap + shift.v > 750:
        return tails
    cdef double kappa = math.tanh(gap / 2), last = reach(gap, power)
    cdef double step = 1 / sqrt(36 + 16 * power * kappa * kappa / math.sinh(gap))
    cdef double grown, tangent, cosine, sine = 0
    cdef int i = 0
    tangent = nodes.count = 0
    while sine <= last and tangent < 1e17:
        grown = simd.expm1((i + 0.5) * step)
        tangent = kappa * grown * (grown + 2) / (2 * (grown + 1))
        cosine = 1 / (1 + tangent * tangent)
        sine = nodes.sine[nodes.count] = tangent * tangent * cosine
        nodes.weight[nodes.count] = 2 / M_PI * step * cosine * (tangent + kappa / (grown + 1))
        nodes.count += 1
        i += 1
        if nodes.count == TILE:
            flush(c, &nodes, power, shift, &tails)
    flush(c, &nodes, power, shift, &tails)
    return tails


cdef Jet rescaling(Jet leading) noexcept nogil:
    """A shift that stops a sum led by t = exp(leading) underflowing, and keeps atanh(t) = t."""
    return add(leading, constant(40)) if leading.v < -40 else constant(0)


cdef Tails log_mode_sum(
    const Coupling* c, Py_ssize_t n, Py_ssize_t first, double power
) noexcept nogil:
    """`mode_sum` with the logarithm of the odd part, which cannot underflow."""
    cdef Tails tails
    if first > n:
        tails.even, tails.odd = constant(0), constant(-math.INFINITY)
        return tails
    cdef Jet leading = scale(power, log_tau(c, math.sin(M_PI * first / (2 * n)) ** 2))
    cdef Jet shift = rescaling(leading)
    tails = mode_sum(c, n, first, power, shift)
    tails.odd = add(log(tails.odd), shift)
    if shift.v:
        tails.even = constant(0)
    return tails
