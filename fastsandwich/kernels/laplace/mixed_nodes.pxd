# The trapezium rule for a random intercept, centred at the mode. It converges geometrically
# whatever the skew, where Gauss-Hermite needs hundreds of nodes for a one-sided group.

from fastsandwich.kernels.base.lanes cimport (
    absolute, exceeds, exp, expm1, if_less, largest, log, log1p_unit, maximum, minimum, sqrt
)
from fastsandwich.kernels.base.simd cimport splat, vec
from fastsandwich.kernels.laplace.mixed_mode cimport Batch, Slot, by_group, expit


cdef enum:
    FAR = 300  # beyond this distance from the mode, products of odds could overflow


cdef struct Node:
    vec t  # the distance from the mode in u
    vec growth, change  # exp(sd t) and expm1(sd t)
    vec excess  # the log-likelihood's fall below its tangent at the mode; not set if `binary`
    vec weight  # the integrand over its value at the mode


cdef struct Rule:
    Node* nodes
    Py_ssize_t capacity, count
    bint far  # some node is FAR from the mode
    vec step, mass  # the spacing in u; the sum of the weights


cdef inline Py_ssize_t nodes_needed(double sd) noexcept nogil:
    """Twice halving the step fits, even if the tails are the prior's."""
    return 4096 + <Py_ssize_t>(512 * sd)


cdef inline vec softplus(vec x) noexcept nogil:
    return maximum(x, splat(0)) + log1p_unit(exp(-absolute(x)))


cdef inline void weigh(const Batch* b, Node* node, double distance) noexcept nogil:
    """`distance` bounds sd |t| over the lanes."""
    cdef vec one = splat(1), fall = splat(0), product = one, delta = b.sd * node.t, x, z
    cdef const Slot* s
    cdef Py_ssize_t i, room, run
    if b.poisson:
        fall = b.mean * node.change
    elif distance > FAR:
        for i in range(b.size):
            s = &b.slots[i]
            x = s.eta + b.sd * b.u
            fall += s.m * (softplus(x + delta) - softplus(x))
    elif b.binary:  # one logarithm serves as many rows as cannot overflow
        room = run = <Py_ssize_t>(2 * FAR / (distance + 1e-3))
        for i in range(b.size):
            s = &b.slots[i]
            product *= s.m * (s.q + s.p * node.growth) + (1 - s.m)
            room -= 1
            if room == 0:
                fall += log(product)
                product, room = one, run
        if b.spread:
            fall += log(product)
            product = one
    else:
        for i in range(b.size):
            s = &b.slots[i]
            x, z = s.q + s.p * node.growth, s.p * node.change
            # x is 1 + z: restore what its rounding lost, which many trials would multiply.
            fall += s.m * (log(x) + if_less(absolute(z), splat(0.5), (z - (x - 1)) / x, splat(0)))
    node.excess = (fall if b.poisson else by_group(b, fall)) - delta * b.mean
    x = node.t * (b.sd * b.residual - b.u - 0.5 * node.t)
    node.weight = exp(x - node.excess) / product


cdef inline bint lay_nodes(const Batch* b, Rule* rule, vec floor, vec reach) noexcept nogil:
    """Walk out on both sides. Return whether every second node alone gives nearly the same."""
    cdef vec zero = splat(0), one = splat(1), huge = splat(1e131), step, growth, change
    cdef vec mass = one, gap = one, moment_gap = zero
    cdef double stride = largest(b.sd * rule.step), sign, j
    cdef Node* node
    cdef Node* last
    cdef int side
    rule.nodes[0] = Node(zero, one, zero, zero, one)
    rule.count, rule.far = 1, False
    for side in range(2):
        # The long tails of all the lanes go on the same side, so that they end together.
        step = if_less(b.skew * <double>(2 * side - 1), zero, rule.step, -rule.step)
        step = if_less(zero, absolute(b.skew), step, rule.step * <double>(2 * side - 1))
        growth, change = exp(b.sd * step), expm1(b.sd * step)
        last, j, sign = rule.nodes, 0, 1
        while exceeds(last.weight, floor) or exceeds(reach, j * rule.step):
            if rule.count + 8 > rule.capacity:
                rule.mass = zero / zero
                return True
            node = &rule.nodes[rule.count]
            rule.count, j, sign = rule.count + 1, j + 1, -sign
            node.t = j * step
            node.growth = minimum(last.growth * growth, huge)
            node.change = minimum(last.change + last.growth * change, huge)
            weigh(b, node, j * stride)
            mass += node.weight
            gap += sign * node.weight
            moment_gap += sign * node.weight * node.t
            last = node
        rule.far |= j * stride > FAR
    rule.mass = mass
    # The error oscillates with the grid's position, and the first moment's is out of phase.
    gap = absolute(gap) + absolute(moment_gap) * rule.step * b.curvature * (1 / 3.14)
    return not exceeds(gap, 3e-4 * mass)


cdef inline void integrate(
    const Batch* b, Rule* rule, double coarseness, vec floor, double reach
) noexcept nogil:
    """Lay nodes down to weight `floor`, and at least `reach` spreads from the mode.

    Halving the step at least squares the error, so the comparison with twice the step bounds it.
    The step follows the curvature, but the mean's poles at distance pi limit it whatever that is.
    """
    cdef vec spread = 1 / sqrt(b.curvature)
    cdef double cap = 0.27 if b.poisson else 0.45
    rule.step = coarseness * minimum(0.65 * spread, splat(cap) / b.sd)
    while not lay_nodes(b, rule, floor, reach * spread):
        rule.step *= 0.5
