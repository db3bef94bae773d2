# Where a batch of groups leaves its share of the information. Every method writes that share as
# weighted outer products, which queue in a tile for the Gram kernel, and a correction to the last
# row, the standard deviation's.

from fastsandwich.kernels.base.linalg cimport gram
from fastsandwich.kernels.base.simd cimport LANES, splat, vec
from fastsandwich.kernels.base.tile cimport LD, TILE, round_up
from fastsandwich.kernels.laplace.mixed_mode cimport Batch, by_group, row_residual, row_variance


cdef struct Sums:
    int k  # coefficients; the standard deviation is parameter k
    const vec* x  # the batch's design, with `stride` vectors from slot to slot
    Py_ssize_t stride
    vec own  # 1 in the lanes that count what belongs to a whole group, else 0
    vec residual  # the group's, free of the rounding in the mode
    vec* pull  # the derivative of the group's total mean at the mode
    vec* drift  # the derivative of the mode, as a random intercept
    vec* score
    vec* edge  # subtract edge e' + e edge' from the information, where e picks parameter k
    vec* z  # scratch for one vector of parameters
    double* information  # the lower triangle
    double* tile
    double* weight
    int queued


cdef inline void clear(vec* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        x[i] = splat(0)


cdef inline void flush(Sums* s) noexcept nogil:
    cdef int i, j, padded = round_up(s.queued)
    for i in range(s.queued, padded):
        s.weight[i] = 0
        for j in range(s.k + 1):
            s.tile[j * LD + i] = 0
    gram(s.tile, s.k + 1, s.weight, padded, s.information, s.k + 1)
    s.queued = 0


cdef inline void add_outer(Sums* s, const vec* z, vec weight) noexcept nogil:
    """Add weight z z' to the information."""
    cdef Py_ssize_t j, width = s.k + 1
    cdef double* column = s.tile + s.queued
    for j in range(width):
        (<vec*>(column + j * LD))[0] = z[j]
    (<vec*>(s.weight + s.queued))[0] = weight
    s.queued += LANES
    if s.queued == TILE:
        flush(s)


cdef inline void add_scaled(vec* out, vec factor, const vec* z, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        out[j] += factor * z[j]


cdef inline void follow_mode(const Batch* b, Sums* s) noexcept nogil:
    """Set `pull` and `drift`. Derivatives that move with the mode do not cancel in large groups."""
    cdef Py_ssize_t i, j, k = s.k
    cdef vec inverse = 1 / b.curvature
    clear(s.pull, k)
    for i in range(b.size):
        add_scaled(s.pull, row_variance(&b.slots[i]), s.x + i * s.stride, k)
    for j in range(k):
        s.pull[j] = by_group(b, s.pull[j]) * inverse
        s.drift[j] = -b.sd * b.sd * s.pull[j]
    s.residual = (b.residual + b.variance * b.sd * b.u) * inverse
    s.drift[k] = 2 * b.sd * s.residual * inverse
    s.pull[k] = b.variance * s.drift[k]
    clear(s.score, k + 1)


cdef inline void visit_slot(const Batch* b, Sums* s, Py_ssize_t i) noexcept nogil:
    """Set z to the derivative of the rows' predictor at the mode, and add their score there."""
    cdef Py_ssize_t j, k = s.k
    cdef const vec* x = s.x + i * s.stride
    cdef vec* z = s.z
    for j in range(k):
        z[j] = x[j] + s.drift[j]
    z[k] = s.drift[k]
    add_scaled(s.score, row_residual(b, &b.slots[i]), z, k + 1)


cdef inline void finish_sums(const Batch* b, vec* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    if b.spread:
        for j in range(count):
            x[j] = by_group(b, x[j])
