# A batch's log-likelihoods, with their analytic scores and information, by series or quadrature.
# `work` is scratch for WIDTH vectors of parameters.

from fastsandwich.kernels.base.lanes cimport log, sqrt
from fastsandwich.kernels.base.simd cimport splat, vec
from fastsandwich.kernels.laplace.mixed_mode cimport Batch, Slot, expit, row_variance
from fastsandwich.kernels.laplace.mixed_nodes cimport Node, Rule
from fastsandwich.kernels.laplace.mixed_series cimport (
    WIDTH, Series, cumulants, expand, expand_hessian,
)
from fastsandwich.kernels.laplace.mixed_sums cimport (
    Sums, add_outer, add_scaled, clear, finish_sums, visit_slot,
)


cdef enum:
    ABREAST = 4  # nodes that share one walk over the rows
    CHUNK = 16  # slots in one step of that walk


cdef inline vec by_series(
    const Batch* b, Sums* s, Series* series, int order, vec* work
) noexcept nogil:
    """The chain rule through the series' coefficients t[r]. Order 0 is Laplace's approximation."""
    cdef Py_ssize_t i, j, k = s.k, width = k + 1
    cdef int q, r, top = 2 * order + 2
    cdef vec loglik = b.height - 0.5 * log(b.curvature) + expand(b, series, order)
    cdef vec inverse_root = 1 / sqrt(b.curvature), square = b.sd * b.sd
    cdef vec sway = splat(0), weight, corner, direct
    cdef vec row[WIDTH]
    cdef vec factor[WIDTH]
    cdef vec* slope  # of t[r]
    cdef double scale
    expand_hessian(series, order)
    for r in range(2, top + 1):
        factor[r] = (r + 1.0) * series.gradient[r] * series.power[r]
        sway += factor[r] * series.sums[r + 1]  # the series' derivative in the mode
    sway *= inverse_root * inverse_root

    clear(work + 2 * width, (top - 1) * width)
    for i in range(b.size):
        cumulants(b, &b.slots[i], top + 2, row)
        visit_slot(b, s, i)
        weight = 2 * row[2] + 6 * sway * square * row[3]
        for r in range(2, top + 1):
            weight -= (r + 2.0) * factor[r] * row[r + 2]
            add_scaled(work + r * width, (r + 1.0) * row[r + 1], s.z, width)
        add_outer(s, s.z, weight)
    finish_sums(b, s.score, width)
    finish_sums(b, work + 2 * width, (top - 1) * width)

    add_scaled(s.score, -s.residual, s.drift, width)
    s.score[k] += b.sd * s.residual * s.residual
    add_outer(s, s.pull, s.own * square)
    add_scaled(s.edge, -2 * s.own * b.sd * sway, s.pull, width)
    corner = s.residual * (0.5 * s.residual + sway)
    for r in range(2, top + 1):
        slope, direct = work + r * width, <double>r * inverse_root * series.power[r - 1]
        add_scaled(s.edge, s.own * series.gradient[r] * direct, slope, width)
        corner += (0.5 * r * (r - 1)) * series.gradient[r] * series.sums[r] * (
            inverse_root * inverse_root * series.power[r - 2]
        )
        for j in range(width):
            slope[j] *= series.power[r]
        slope[k] += direct * series.sums[r]
        add_scaled(s.score, series.gradient[r], slope, width)
    s.edge[k] += s.own * corner

    # The series' own Hessian gives products a c', whose symmetric part is a difference of squares.
    for r in range(2, top + 1):
        slope, scale = work + r * width, series.moments[2 * r]
        clear(work, width)
        for q in range(2, top + 1):
            add_scaled(work, series.hessian[r][q] * (1 / scale), work + q * width, width)
        for j in range(width):
            work[j], s.z[j] = slope[j] + work[j], slope[j] - work[j]
        add_outer(s, work, s.own * (-0.25 * scale))
        add_outer(s, s.z, s.own * (0.25 * scale))
    return loglik


cdef struct Averages:  # of a slot's variance over the nodes: plain, times t and times t^2
    vec plain, first, second


cdef inline void binomial_rises(
    const Batch* b, const Sums* s, const Node* node, bint far, Averages* averages, vec* rises
) noexcept nogil:
    """For ABREAST nodes, the rise in the rows' means from the mode, summed against x and 1."""
    cdef Py_ssize_t start = 0, count, i, j, k = s.k
    cdef vec rise[CHUNK][ABREAST]
    cdef vec sums[ABREAST]
    cdef vec v, p, q, x, variance, plain, first, second
    cdef Node at[ABREAST]  # local copies stay in registers
    cdef const Slot* slot
    cdef int a
    for a in range(ABREAST):
        at[a] = node[a]
    while start < b.size:
        count = min(<Py_ssize_t>CHUNK, b.size - start)
        for i in range(count):
            slot = &b.slots[start + i]
            variance = row_variance(slot)
            plain = first = second = splat(0)
            for a in range(ABREAST):
                if far:
                    expit(slot.eta + b.sd * (b.u + at[a].t), &p, &q)
                    rise[i][a], v = slot.m * (p - slot.p), slot.m * p * q
                else:
                    x = 1 / (slot.q + slot.p * at[a].growth)
                    rise[i][a] = variance * x * at[a].change
                    v = variance * x * (x * at[a].growth)
                plain += v * at[a].weight
                first += v * (at[a].weight * at[a].t)
                second += v * (at[a].weight * at[a].t * at[a].t)
            averages[start + i].plain += plain
            averages[start + i].first += first
            averages[start + i].second += second
        for j in range(k + 1):
            for a in range(ABREAST):
                sums[a] = rises[a * (k + 1) + j] if start else splat(0)
            for i in range(count):
                x = s.x[(start + i) * s.stride + j] if j < k else splat(1)
                for a in range(ABREAST):
                    sums[a] += x * rise[i][a]
            for a in range(ABREAST):
                rises[a * (k + 1) + j] = sums[a]
        start += count
    finish_sums(b, rises, ABREAST * (k + 1))


cdef inline vec by_quadrature(
    const Batch* b, Sums* s, Rule* rule, Averages* averages, vec* work
) noexcept nogil:
    """Louis's (1982) identity, on nodes that move with the mode.

    The score is the posterior mean of the score given the random intercept; the information is
    the mean of the information given it, less the variance of that score.
    """
    cdef Py_ssize_t i, j, n, k = s.k, width = k + 1
    cdef vec* move = work  # the derivative of the mode in u
    cdef vec* mean = work + width  # of the score's departure from its value at the mode
    cdef vec* rises = work + 2 * width
    cdef vec zero = splat(0), share = 1 / rule.mass, residual = b.residual, rise, v, t
    cdef vec* z = s.z
    cdef const vec* drift = s.drift
    cdef Averages common = Averages(zero, zero, zero), row
    cdef const Node* node
    for j in range(width):
        move[j], mean[j] = -b.sd * s.pull[j], zero
    move[k] += s.residual
    for n in range(rule.count):
        rule.nodes[n].weight *= share
    for n in range(rule.count, rule.count + ABREAST):
        rule.nodes[n] = Node(zero, splat(1), zero, zero, zero)
    if not b.poisson:
        for i in range(b.size):
            averages[i] = common

    for n in range(rule.count):
        node = &rule.nodes[n]
        t = node.t
        if b.poisson:  # every row's mean grows by the same factor
            rise, v = b.mean * node.change, node.weight * node.growth
            common.plain += v
            common.first += v * t
            common.second += v * t * t
            for j in range(width):
                z[j] = -node.change * s.pull[j] - t * move[j]
        else:
            if n % ABREAST == 0 and rule.far:  # constants, to keep the choice out of the loop
                binomial_rises(b, s, node, True, averages, rises)
            elif n % ABREAST == 0:
                binomial_rises(b, s, node, False, averages, rises)
            rise = rises[n % ABREAST * width + k]
            for j in range(k):
                z[j] = -rises[n % ABREAST * width + j] - rise * drift[j] - t * move[j]
            z[k] = -rise * drift[k] - t * move[k]
        z[k] += t * (b.residual - rise)
        residual -= node.weight * rise
        add_scaled(mean, node.weight, z, width)
        add_outer(s, z, -s.own * node.weight)

    for i in range(b.size):
        if b.poisson:
            v = row_variance(&b.slots[i])
            row = Averages(v * common.plain, v * common.first, v * common.second)
        else:
            row = averages[i]
        visit_slot(b, s, i)
        add_outer(s, s.z, row.plain)
        add_scaled(s.edge, -row.first, s.z, width)
        s.edge[k] -= 0.5 * row.second
    finish_sums(b, s.score, width)
    for j in range(width):
        s.score[j] += mean[j] - b.u * move[j]
    add_outer(s, mean, s.own)
    add_outer(s, move, s.own)
    add_scaled(s.edge, s.own * residual, move, width)
    return b.height + log(rule.mass * rule.step * 0.3989422804014327)
