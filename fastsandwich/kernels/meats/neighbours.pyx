# build: per instruction set
"""Sums of products of scores over pairs of nearby points on the unit sphere.

Runs of LEAF points are the leaves of a binary tree of balls. Each leaf meets the points before it.
Under a uniform kernel a ball that is wholly within reach counts as one summed score, so only the
points near the rim of the circle are visited.
"""

import numpy as np

from libc.math cimport asin, sqrt
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport lanes, parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.products cimport Strided, cross, whole_vectors
from fastsandwich.kernels.base.simd cimport LANES, splat, total, vec


cdef enum:
    LEAF = 16
    QUEUE = 96  # points that wait to be weighed against a leaf
    MOST_TERMS = 30
    BRANCH = 256  # leaves in one task of building the tree

cdef struct Ball:
    double x, y, z, radius

cdef struct Tree:
    const double* vectors  # the caller's
    double* points  # for each leaf: LEAF x, LEAF y, LEAF z
    const double* scores
    Py_ssize_t n, k, stride, width
    Py_ssize_t leaves
    Ball* balls[64]  # by level, from the leaves up
    double* sums[64]
    int levels
    double reach  # as a chord
    double slope  # the weight is 1 - slope angle
    double series[MOST_TERMS]  # slope angle/chord, in powers of the squared chord
    int terms  # 0 where that series is too slow

cdef struct Visit:  # one worker's, for one leaf at a time
    Ball ball
    const double* points
    double* common  # the sum of the scores that every point of the leaf reaches
    double* near  # the other weighted sums, LEAF for each column
    double* rows  # both together, row-major
    double* weights  # LEAF for each point in the queue
    double* gathered  # and its scores
    Py_ssize_t queue[QUEUE + LEAF]
    int queued

cdef struct Job:
    Tree* tree
    Visit** visits
    double* products  # a matrix for each block
    Py_ssize_t blocks


cdef inline vec squared_chords(const double* at, double x, double y, double z) noexcept nogil:
    cdef vec dx = (<const vec*>at)[0] - x
    cdef vec dy = (<const vec*>(at + LEAF))[0] - y
    cdef vec dz = (<const vec*>(at + 2 * LEAF))[0] - z
    return dx * dx + dy * dy + dz * dz


cdef inline double* point_at(const Tree* t, Py_ssize_t site) noexcept nogil:
    return t.points + 3 * (site & -LEAF) + (site & (LEAF - 1))


cdef inline void add_row(const double* row, double* out, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(k):
        out[j] += row[j]


cdef Ball enclose(const double* points, Py_ssize_t leaves) noexcept nogil:
    cdef vec x = splat(0), y = splat(0), z = splat(0), farthest = splat(0)
    cdef Py_ssize_t leaf, i
    cdef const double* at
    for leaf in range(leaves):
        for i in range(LEAF // LANES):
            at = points + 3 * LEAF * leaf + LANES * i
            x += (<const vec*>at)[0]
            y += (<const vec*>(at + LEAF))[0]
            z += (<const vec*>(at + 2 * LEAF))[0]
    cdef double share = 1.0 / (LEAF * leaves)
    cdef Ball ball = Ball(total(x) * share, total(y) * share, total(z) * share, 0)
    for leaf in range(leaves):
        for i in range(LEAF // LANES):
            at = points + 3 * LEAF * leaf + LANES * i
            farthest = lanes.maximum(farthest, squared_chords(at, ball.x, ball.y, ball.z))
    ball.radius = sqrt(lanes.largest(farthest))
    return ball


cdef int plant(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Copy in the points of some leaves, and sum their scores."""
    cdef Tree* t = <Tree*>context
    cdef Py_ssize_t i, axis
    for i in range(block * BRANCH * LEAF, min((block + 1) * BRANCH, t.leaves) * LEAF):
        for axis in range(3):
            point_at(t, i)[axis * LEAF] = t.vectors[axis * t.n + min(i, t.n - 1)]
        if i < t.n:
            add_row(t.scores + i * t.stride, t.sums[0] + i // LEAF * t.width, t.k)
    return 0


cdef int grow(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Make the nodes of the level `levels` that start among some leaves."""
    cdef Tree* t = <Tree*>context
    cdef Py_ssize_t node, child, first, level = t.levels, span = <Py_ssize_t>1 << level
    cdef Py_ssize_t end = min((block + 1) * BRANCH, t.leaves)
    for node in range((block * BRANCH + span - 1) >> level, (end + span - 1) >> level):
        first = node << level
        t.balls[level][node] = enclose(t.points + 3 * LEAF * first, min(span, t.leaves - first))
        for child in range(2 * node, 2 * node + 2 if level else 0):
            add_row(t.sums[level - 1] + child * t.width, t.sums[level] + node * t.width, t.k)
    return 0


cdef void taper(const Tree* t, double* values, int count) noexcept nogil:
    """From squared chords to weights that fall with the angle."""
    cdef vec square[4]
    cdef vec chord[4]
    cdef vec series[4]
    cdef int i, j, term
    if not t.terms:
        for i in range(count):
            values[i] = max(0.0, 1 - 2 * t.slope * asin(min(sqrt(values[i]) / 2, 1.0)))
        return
    for i in range(0, count // LANES, 4):
        for j in range(4):
            square[j], series[j] = (<vec*>values)[i + j], splat(t.series[t.terms - 1])
            chord[j] = lanes.sqrt(square[j])
        for term in range(t.terms - 2, -1, -1):
            for j in range(4):
                series[j] = series[j] * square[j] + t.series[term]
        for j in range(4):
            (<vec*>values)[i + j] = lanes.maximum(splat(0), 1 - series[j] * chord[j])


cdef void weigh(const Tree* t, Visit* v, double share) noexcept nogil:
    """Add the queue's scores to `near`, each times `share` of its weight."""
    cdef Py_ssize_t q, i, j, site, k = t.k, count = v.queued
    cdef const double* at
    cdef const double* row
    cdef double own[3 * LEAF]
    cdef double x, y, z
    cdef vec limit = splat(t.reach * t.reach), square
    cdef vec* weights = <vec*>v.weights
    cdef bint uniform = not t.slope
    memcpy(own, v.points, sizeof(own))
    for q in range(count):
        site = v.queue[q]
        at = point_at(t, site)
        x, y, z = at[0], at[LEAF], at[2 * LEAF]
        for i in range(LEAF // LANES):
            square = squared_chords(own + i * LANES, x, y, z)
            weights[q * (LEAF // LANES) + i] = (
                lanes.if_less(limit, square, splat(0), splat(1)) if uniform else square
            )
        row = t.scores + site * t.stride
        if site * t.stride + t.width <= (t.n - 1) * t.stride + k:
            for j in range(t.width // LANES):
                (<vec*>(v.gathered + q * t.width))[j] = share * (<const vec*>row)[j]
        else:  # whole vectors would run off the end
            for j in range(k):
                v.gathered[q * t.width + j] = share * row[j]
    if not uniform:
        taper(t, v.weights, count * LEAF)
    cross(Strided(v.gathered, t.width, 1), k, v.weights, LEAF, count, v.near)
    v.queued = 0


cdef void sift(const Tree* t, Visit* v, Py_ssize_t leaf) noexcept nogil:
    """Queue the points of another leaf that some of this one's may reach, but not all."""
    cdef double squares[LEAF]
    cdef double outer = (t.reach + v.ball.radius) ** 2, inner = t.reach - v.ball.radius
    cdef Py_ssize_t sure[LEAF]
    cdef int i, inside = 0, queued = v.queued
    inner = inner * inner if inner > 0 and not t.slope else -1
    for i in range(LEAF // LANES):
        (<vec*>squares)[i] = squared_chords(
            t.points + 3 * LEAF * leaf + i * LANES, v.ball.x, v.ball.y, v.ball.z
        )
    for i in range(LEAF):
        v.queue[queued] = sure[inside] = leaf * LEAF + i
        queued += (squares[i] > inner) & (squares[i] <= outer)
        inside += squares[i] <= inner
    v.queued = queued
    for i in range(inside):
        add_row(t.scores + sure[i] * t.stride, v.common, t.k)
    if queued >= QUEUE:
        weigh(t, v, 1)


cdef void descend(const Tree* t, Visit* v, int level, Py_ssize_t node) noexcept nogil:
    cdef const Ball* ball = t.balls[level] + node
    cdef double slack = ball.radius + v.ball.radius
    cdef double square = (ball.x - v.ball.x) ** 2 + (ball.y - v.ball.y) ** 2
    square += (ball.z - v.ball.z) ** 2
    if square > (t.reach + slack) ** 2:
        return
    if not t.slope and slack < t.reach and square <= (t.reach - slack) ** 2:
        add_row(t.sums[level] + node * t.width, v.common, t.width)
    elif level:
        descend(t, v, level - 1, 2 * node)
        descend(t, v, level - 1, 2 * node + 1)
    else:
        sift(t, v, node)


cdef int add_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef const Tree* t = job.tree
    cdef Visit* v = job.visits[worker]
    cdef Py_ssize_t leaf, i, j, count, level
    for leaf in range(t.leaves * block // job.blocks, t.leaves * (block + 1) // job.blocks):
        v.ball, v.points = t.balls[0][leaf], t.points + 3 * LEAF * leaf
        memset(v.common, 0, 8 * t.width)
        memset(v.near, 0, 8 * t.k * LEAF)
        for level in range(t.levels):  # the earlier leaves lie under the ancestors' left siblings
            if (leaf >> level) & 1:
                descend(t, v, level, (leaf >> level) - 1)
        weigh(t, v, 1)
        v.queued = count = min(<Py_ssize_t>LEAF, t.n - leaf * LEAF)
        for i in range(count):
            v.queue[i] = leaf * LEAF + i
        weigh(t, v, 0.5)  # a leaf's own pairs are met from both ends
        for j in range(t.k):
            for i in range(LEAF):
                v.rows[i * t.width + j] = v.near[j * LEAF + i] + v.common[j]
        cross(
            Strided(t.scores + leaf * LEAF * t.stride, t.stride, 1), t.k, v.rows, t.width, count,
            job.products + block * t.k * t.width,
        )
        if parallel.interrupted():
            return -1
    return 0


cdef void expand_angle(Tree* t) noexcept:
    """The angle is 2 asin(chord/2), whose series is summed until its terms no longer count."""
    cdef double coefficient = t.slope
    cdef int i
    for i in range(MOST_TERMS):
        t.series[i] = coefficient
        coefficient *= (2.0 * i + 1) ** 2 / (4 * (2.0 * i + 2) * (2 * i + 3))
        if coefficient * t.reach ** (2 * i + 3) < 1e-17:
            t.terms = i + 1
            return


def neighbour_products(points, scores, double reach, double slope, int threads):
    """The sum of w s_i s_j' over all pairs of unit vectors whose chord is at most `reach`.

    w is 1 - slope times their angle. Each row of `scores` is contiguous.
    """
    cdef list memory = []
    cdef Tree* t = <Tree*>allocate(memory, sizeof(Tree))
    cdef Visit* v
    cdef Py_ssize_t level, k = scores.shape[1], width = whole_vectors(k)
    t.scores, t.n = <const double*>address(scores[0]), len(scores)
    t.vectors, t.stride = <const double*>address(points), scores.strides[0] // 8
    t.k, t.width, t.reach, t.slope = k, width, reach, slope
    t.leaves = (t.n + LEAF - 1) // LEAF
    cdef int levels = max(1, (<object>(t.leaves - 1)).bit_length())
    t.points = doubles(memory, 3 * LEAF * t.leaves)
    for level in range(levels):
        t.balls[level] = <Ball*>allocate(memory, ((t.leaves >> level) + 1) * sizeof(Ball))
        t.sums[level] = doubles(memory, ((t.leaves >> level) + 2) * width)
    expand_angle(t)

    # The blocks depend on the data alone, so the sum does not depend on the threads.
    products = np.zeros((min(1 + t.leaves // 32, 512, 16 + 2**21 // (k * width)), k, width))
    cdef int worker, status, workers = min(threads, len(products))
    cdef Job job = Job(
        t, <Visit**>allocate(memory, 8 * workers), <double*>address(products), len(products)
    )
    for worker in range(workers):
        v = job.visits[worker] = <Visit*>allocate(memory, sizeof(Visit))
        v.common, v.near = doubles(memory, width), doubles(memory, k * LEAF)
        v.rows = doubles(memory, LEAF * width)
        v.weights = doubles(memory, (QUEUE + 2 * LEAF) * LEAF)
        v.gathered = doubles(memory, (QUEUE + LEAF) * width)
    cdef Py_ssize_t branches = (t.leaves + BRANCH - 1) // BRANCH
    cdef int builders = min(workers, 1 + branches // 4)
    with nogil:
        status = parallel.run(plant, t, branches, builders)
        while t.levels < levels and not status:
            status = parallel.run(grow, t, branches, builders)
            t.levels += 1
        status = status or parallel.run_balanced(add_block, &job, job.blocks, workers)
    parallel.check(status)
    half = products.sum(axis=0)[:, :k]
    return half + half.T
