# The mode of a random intercept's integrand, exp(loglik(eta + sd u) - u^2/2). Integrating over the
# standard normal u rather than over b = sd u keeps every formula valid at sd = 0.
#
# A batch has one group in each lane, or one large group spread over all of them. A slot is one
# vector of rows; rows with no trials pad it.

from libc.math cimport INFINITY

from fastsandwich.kernels.base.lanes cimport (
    absolute, exceeds, exp, if_less, log, log1p_unit, maximum, minimum,
)
from fastsandwich.kernels.base.simd cimport splat, total, vec


cdef struct Slot:
    vec y, m  # successes or counts; trials, which are 1 for a Poisson row
    vec eta  # without the random intercept
    vec p, q  # the probability at the mode and its complement; p is a Poisson row's mean


cdef struct Batch:
    bint poisson
    bint binary  # no row has more than one trial
    bint spread  # the lanes hold parts of one group
    Py_ssize_t size
    Slot* slots
    vec sd
    vec u  # the mode; on entry to `find_mode`, a guess at it
    vec height  # the log integrand at the mode, less constants
    vec mean, variance, skew, residual  # of the group's total response, at the mode
    vec curvature  # 1 + sd^2 variance


cdef inline vec by_group(const Batch* b, vec x) noexcept nogil:
    """Finish a sum over slots, so that each lane has its group's total."""
    return splat(total(x)) if b.spread else x


cdef inline vec expit(vec x, vec* p, vec* q) noexcept nogil:
    """Set p and 1 - p, each to full precision, and return exp(-|x|)."""
    cdef vec odds = exp(-absolute(x))
    cdef vec large = 1 / (1 + odds), small = odds * large
    p[0] = if_less(x, splat(0), small, large)
    q[0] = if_less(x, splat(0), large, small)
    return odds


cdef inline vec row_variance(const Slot* s) noexcept nogil:
    return s.m * s.p * s.q


cdef inline vec row_residual(const Batch* b, const Slot* s) noexcept nogil:
    return s.y - s.m * s.p if b.poisson else s.y * s.q - (s.m - s.y) * s.p


cdef inline void binomial_sums(Batch* b, bint final) noexcept nogil:
    cdef vec zero = splat(0), shift = b.sd * b.u, x, v, odds
    cdef vec residual = zero, variance = zero, skew = zero, mean = zero, loss = zero
    cdef Slot* s
    cdef Py_ssize_t i
    for i in range(b.size):
        s = &b.slots[i]
        x = s.eta + shift
        odds = expit(x, &s.p, &s.q)
        v = s.m * s.p * s.q
        residual += s.y * s.q - (s.m - s.y) * s.p
        variance += v
        skew += v * (s.q - s.p)
        if final:
            mean += s.m * s.p
            loss += s.m * log1p_unit(odds) + x * if_less(x, zero, -s.y, s.m - s.y)
    b.residual, b.variance = by_group(b, residual), by_group(b, variance)
    b.skew = by_group(b, skew)
    if final:
        b.mean, b.height = by_group(b, mean), -by_group(b, loss)


cdef inline vec halley_step(Batch* b) noexcept nogil:
    b.curvature = 1 + b.sd * b.sd * b.variance
    cdef vec inverse = 1 / b.curvature, newton = (b.sd * b.residual - b.u) * inverse
    cdef vec bend = 0.5 * b.sd * b.sd * b.sd * b.skew * inverse * newton
    return newton / minimum(maximum(1 + bend, splat(0.5)), splat(2))


cdef inline void binomial_mode(Batch* b) noexcept nogil:
    cdef vec zero = splat(0), low = splat(-INFINITY), high = -low, last = high
    cdef vec slope, step, middle, safe, size
    cdef vec close = splat(1e-5)  # convergence is cubic, so a step this small lands on the mode
    for _ in range(200):
        binomial_sums(b, False)
        step = halley_step(b)
        size = absolute(b.sd * step)
        if not exceeds(size, close):
            b.u += step
            break
        # The slope falls at least as fast as u rises, so its value brackets the mode.
        slope = b.sd * b.residual - b.u
        low = maximum(low, b.u + minimum(slope, zero))
        high = minimum(high, b.u + maximum(slope, zero))
        middle = 0.5 * (low + high) - b.u
        safe = if_less(b.u + step, low, middle, if_less(high, b.u + step, middle, step))
        safe = if_less(absolute(step), 0.7 * last, safe, middle)
        step = if_less(close, size, safe, step)
        last = absolute(step)
        b.u += step
    binomial_sums(b, True)


cdef inline void poisson_mode(Batch* b) noexcept nogil:
    """The rows collapse into one, whose mode is a Lambert W: start from its asymptotes."""
    cdef vec zero = splat(0), count = zero, rate = zero, linear = zero, factor, step
    cdef Slot* s
    cdef Py_ssize_t i
    for i in range(b.size):
        s = &b.slots[i]
        s.p, s.q = exp(s.eta), splat(1)
        count += s.y
        rate += s.m * s.p
        linear += s.y * s.eta
    count, rate = by_group(b, count), by_group(b, rate)
    cdef vec base = log(b.sd * b.sd * rate), level = base + b.sd * b.sd * count
    cdef vec weak = b.sd * (count - rate * exp(b.sd * b.sd * count) / (1 + exp(level)))
    cdef vec strong = (log(level - log(level)) - base) / b.sd
    b.u = if_less(zero, rate, if_less(level, splat(1), weak, strong), b.sd * count)
    for _ in range(50):
        b.variance = b.skew = rate * exp(b.sd * b.u)
        b.residual = count - b.variance
        step = halley_step(b)
        b.u += step
        if not exceeds(absolute(b.sd * step), splat(1e-5)):
            break
    factor = exp(b.sd * b.u)
    for i in range(b.size):
        b.slots[i].p *= factor
    b.mean = b.variance = b.skew = rate * factor
    b.residual = count - b.mean
    b.height = by_group(b, linear) + count * b.sd * b.u - b.mean


cdef inline void find_mode(Batch* b) noexcept nogil:
    if b.poisson:
        poisson_mode(b)
    else:
        binomial_mode(b)
    b.curvature = 1 + b.sd * b.sd * b.variance
    b.height -= 0.5 * b.u * b.u
