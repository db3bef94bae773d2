# build: per instruction set
"""The error of Laplace's approximation for one binomial cluster, and its derivative in sd."""

cimport numpy as cnp
from libc.stdlib cimport free, malloc

from fastsandwich.kernels.base.buffers cimport address
from fastsandwich.kernels.base.lanes cimport (
    absolute, exceeds, exp, expm1, if_less, lanes, log, maximum, minimum, sqrt
)
from fastsandwich.kernels.base.parallel cimport check, run_balanced
from fastsandwich.kernels.base.simd cimport LANES, splat, vec
from fastsandwich.kernels.laplace.mixed_mode cimport Batch, Slot, find_mode
from fastsandwich.kernels.laplace.mixed_nodes cimport Node, Rule, integrate, nodes_needed
from fastsandwich.kernels.laplace.mixed_series cimport MAX_ORDER, Series, expand, prepare_series

cnp.import_array()

cdef enum:
    BLOCK = 256

HIGHEST_ORDER = MAX_ORDER


cdef struct Estimate:
    vec value[2]  # the error and its derivative
    vec doubt[2]  # how far off each may be


cdef struct Job:
    const double* inputs  # rows y, m, sd and eta
    double* outputs
    Py_ssize_t n, capacity
    int order
    Series* series
    Node* nodes


cdef void by_series(const Batch* b, Series* s, int order, Estimate* out) noexcept nogil:
    """Differentiate the standardised coefficients, since their parts cancel for large m."""
    cdef vec move = 2 * b.u / b.curvature, slope  # of the mode in the random intercept
    cdef vec stretch = (1 / b.sd - 0.5 * b.sd * b.sd * b.skew * move) / b.curvature
    cdef int k, r
    out.value[0] = expand(b, s, order)
    out.value[1] = out.doubt[0] = out.doubt[1] = splat(0)
    for k in range(1, order + 1):
        slope = splat(0)
        for r in range(3, 2 * k + 3):
            slope += s.slope[k][r] * (
                (r + 1.0) * s.power[r] * s.sums[r + 1] * move + <double>r * s.t[r] * stretch
            )
        out.value[1] += slope
        if k >= order - 1:
            out.doubt[0] += absolute(s.term[k])
            out.doubt[1] += absolute(slope)


cdef void by_quadrature(const Batch* b, Rule* rule, Estimate* out) noexcept nogil:
    """Integrate the difference from Laplace's Gaussian, so that a small error keeps its digits."""
    cdef vec root = sqrt(b.curvature), spread = b.sd / root, zero = splat(0)
    cdef vec mass = zero, first = zero, second = zero, x, rest, gauss, difference
    cdef Node* node
    cdef Py_ssize_t j
    # With few expected successes the error is of their size, and so must be what is left out.
    integrate(b, rule, 0.45, 1e-20 * minimum(maximum(b.mean, splat(1e-100)), splat(1)), 10)
    for j in range(rule.count):
        node = &rule.nodes[j]
        x = node.t * root
        rest = node.excess - 0.5 * b.variance * (spread * x) * (spread * x)
        gauss = exp(-0.5 * x * x)
        difference = if_less(rest, splat(-1), node.weight - gauss, gauss * expm1(-rest))
        mass += difference
        first += difference * x
        second += difference * (x * x - 1)
    cdef vec unit = rule.step * root * 0.3989422804014327
    mass *= unit
    unit /= 1 + mass
    cdef vec lever = 2 * b.u / (b.sd * root), square = 1 / (b.sd * b.curvature)
    cdef vec mean = first * unit + 0.5 * b.skew * spread * spread * spread
    out.value[0] = log(1 + mass) + (mass - ((1 + mass) - 1)) / (1 + mass)
    out.value[1] = lever * mean + square * second * unit
    out.doubt[0] = 1e-15 * b.mean * spread
    out.doubt[1] = out.doubt[0] * (absolute(lever) + square)


cdef void exactly(const Batch* b, Rule* rule, Series* series, Estimate* best) noexcept nogil:
    """Rounding swamps the quadrature just where the series converges fast."""
    cdef Estimate other
    cdef int i, order = 4
    by_quadrature(b, rule, best)
    while order <= 16 and (
        exceeds(best.doubt[0], 1e-10 * absolute(best.value[0]))
        or exceeds(best.doubt[1], 1e-10 * absolute(best.value[1]))
    ):
        by_series(b, series, order, &other)
        for i in range(2):
            best.value[i] = if_less(other.doubt[i], best.doubt[i], other.value[i], best.value[i])
            best.doubt[i] = minimum(best.doubt[i], other.doubt[i])
        order *= 2


cdef int evaluate_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Slot slot
    cdef Batch b
    cdef Rule rule
    cdef Estimate out
    cdef vec given[4]
    cdef vec zero = splat(0), lean
    cdef Py_ssize_t start = block * BLOCK, stop = min(start + BLOCK, job.n)
    cdef int i, lane
    b.poisson = b.binary = b.spread = False
    b.size, b.slots = 1, &slot
    rule.nodes, rule.capacity = job.nodes + worker * job.capacity, job.capacity
    prepare_series(&job.series[worker])
    while start < stop:
        for i in range(4):
            for lane in range(LANES):
                lanes(&given[i])[lane] = job.inputs[i * job.n + min(start + lane, stop - 1)]
        slot.m, b.sd, b.u = given[1], maximum(given[2], splat(1e-150)), zero
        # Swap successes and failures if need be, to keep the probability at the mode below 1/2.
        lean = given[3] + b.sd * b.sd * (given[0] - 0.5 * slot.m)
        slot.y = if_less(zero, lean, slot.m - given[0], given[0])
        slot.eta = if_less(zero, lean, -given[3], given[3])
        find_mode(&b)
        if job.order < 0:
            exactly(&b, &rule, &job.series[worker], &out)
        else:
            by_series(&b, &job.series[worker], job.order, &out)
        for i in range(2):
            for lane in range(min(LANES, stop - start)):
                job.outputs[i * job.n + start + lane] = lanes(&out.value[i])[lane]
        start += LANES
    return 0


def evaluate(inputs, outputs, Py_ssize_t n, double top_sd, int order, int workers):
    """Fill the (2, n) array `outputs` from the (4, n) array `inputs`; order -1 is exact."""
    cdef Job job = Job(
        <double*>address(inputs), <double*>address(outputs), n, nodes_needed(top_sd), order,
        NULL, NULL,
    )
    cdef Py_ssize_t blocks = (n + BLOCK - 1) // BLOCK
    cdef int status
    workers = max(1, min(workers, blocks))
    job.series = <Series*>malloc(workers * sizeof(Series))
    job.nodes = <Node*>malloc(workers * job.capacity * sizeof(Node))
    try:
        if job.series == NULL or job.nodes == NULL:
            raise MemoryError
        with nogil:
            status = run_balanced(evaluate_block, &job, blocks, workers)
        check(status)
    finally:
        free(job.series)
        free(job.nodes)
