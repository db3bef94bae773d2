"""The Ising partition function of a strip, column by column, with the cumulants of U and N.

See transfer_columns.pyx for U, N and the planes. A lattice is its own mirror image, so only half
of its columns are walked. A torus is a sum over the states of one pinned column.
"""

from libc.math cimport INFINITY, exp, fabs, log
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base.parallel cimport check, run, run_balanced
from fastsandwich.kernels.ising.transfer_columns cimport (
    BLOCK_BITS,
    MOMENTS,
    Strip,
    column_counts,
    couple_block,
    couple_rows,
    tabulate,
    weigh_block,
)

import numpy as np

cdef enum:
    VECTOR = 8  # doubles in the widest vector
    CHECK_EVERY = 12  # columns between tests for a steady state

cdef struct Cumulants:  # in the order of the planes, with the log of the total weight first
    double of[MOMENTS]

cdef struct Walk:
    Strip strip
    double* x
    double* spare
    Cumulants* sums  # one for each block
    Cumulants taken, pending  # already taken out of x; to take out with the next column
    double spare_size  # the log of the spare copy's total weight
    Py_ssize_t blocks, block
    int threads, bit, bits
    bint couple, weigh

cdef struct Job:
    Py_ssize_t length, pins, pitch, scratch_size
    int width, planes, threads
    bint periodic
    double field
    const double* beta
    const Py_ssize_t* pinned
    double* scratch
    Cumulants* out
    int stop


cdef inline Cumulants only(double first) noexcept nogil:
    cdef Cumulants c
    memset(&c, 0, sizeof(c))
    c.of[0] = first
    return c


cdef int rows_task(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Walk* walk = <Walk*>context
    cdef Py_ssize_t count = walk.block >> walk.bits, first = block * count
    cdef Py_ssize_t low = first & ((1 << walk.bit) - 1)
    first = ((first - low) << walk.bits) + low
    couple_rows(&walk.strip, walk.x + first, count, walk.bit, walk.bits)
    return 0


cdef int block_task(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Walk* walk = <Walk*>context
    cdef Py_ssize_t first = block * walk.block
    if walk.couple:
        couple_block(&walk.strip, walk.x + first)
    if walk.weigh:
        weigh_block(&walk.strip, walk.x + first, first, walk.pending.of, walk.sums[block].of)
    return 0


cdef int product_task(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """The moments of two halves joined, where U and N are sums of the halves' counts."""
    cdef Walk* walk = <Walk*>context
    cdef Cumulants a = only(0), b = a, total = a
    cdef Py_ssize_t i, states = min(walk.block, <Py_ssize_t>1 << walk.strip.width)
    cdef int j
    # Either half alone can be so light that their product would underflow.
    cdef double a_scale = exp(-walk.pending.of[0]), b_scale = exp(-walk.spare_size)
    for i in range(block * states, (block + 1) * states):
        for j in range(walk.strip.planes):
            a.of[j] = a_scale * walk.x[j * walk.strip.pitch + i]
            b.of[j] = b_scale * walk.spare[j * walk.strip.pitch + i]
            total.of[j] += a.of[j] * b.of[0] + (a.of[0] * b.of[j] if j else 0)
        total.of[2] += 2 * a.of[1] * b.of[1]
        total.of[4] += a.of[1] * b.of[3] + a.of[3] * b.of[1]
        total.of[5] += 2 * a.of[3] * b.of[3]
    walk.sums[block] = total
    return 0


cdef Cumulants gather(const Walk* walk) noexcept nogil:
    cdef Cumulants c = only(0)
    cdef Py_ssize_t block
    cdef int j
    for block in range(walk.blocks):
        accumulate(&c, 1, &walk.sums[block])
    if not c.of[0] > 1e-290:
        return only(-INFINITY)
    for j in range(1, MOMENTS):
        c.of[j] /= c.of[0]
    c.of[0] = log(c.of[0])
    c.of[2] -= c.of[1] * c.of[1]
    c.of[4] -= c.of[1] * c.of[3]
    c.of[5] -= c.of[3] * c.of[3]
    return c


cdef inline void accumulate(Cumulants* total, double times, const Cumulants* c) noexcept nogil:
    cdef int j
    for j in range(MOMENTS):
        total.of[j] += times * c.of[j]


cdef int advance(Walk* walk, bint couple, bint weigh) noexcept nogil:
    """Apply the edges to the next column, that column's own weights, or both."""
    walk.couple, walk.weigh, walk.bit = couple, weigh, BLOCK_BITS
    while couple and walk.bit < walk.strip.width:
        walk.bits = min(2, walk.strip.width - walk.bit)
        if run(rows_task, walk, walk.blocks, walk.threads):
            return -1
        walk.bit += walk.bits
    if run(block_task, walk, walk.blocks, walk.threads):
        return -1
    if weigh:
        accumulate(&walk.taken, 1, &walk.pending)
        walk.pending = gather(walk)
    return 0


cdef bint steady(const Walk* walk) noexcept nogil:
    """Whether x equals the spare copy in every state, however light.

    For a positive matrix, that bounds the change in all later columns too (Collatz-Wielandt).
    """
    cdef Py_ssize_t i, at
    cdef int j
    cdef double tolerance
    for j in range(walk.strip.planes):
        tolerance = 1e-14 * (1 if j == 0 else walk.strip.width if j in (1, 3) else 100)
        for i in range(walk.strip.size):
            at = j * walk.strip.pitch + i
            if fabs(walk.x[at] - walk.spare[at]) > tolerance * walk.x[i] + 1e-300:
                return False
    return True


cdef int walk_strip(Walk* walk, Job* job, Py_ssize_t pinned, Cumulants* out) noexcept nogil:
    cdef Py_ssize_t i, pairs, column = 0, free_columns = job.length - job.periodic
    cdef Py_ssize_t half = free_columns // 2
    cdef size_t size = job.planes * job.pitch * sizeof(double)
    cdef Cumulants before, gain
    walk.taken = walk.pending = before = only(0)
    out[0] = only(-INFINITY)
    memset(walk.x, 0, size)
    if job.periodic:
        walk.x[pinned] = 1
    else:
        for i in range(1 << job.width):
            walk.x[i] = 1
    while column < half:
        if column % CHECK_EVERY == CHECK_EVERY - 2:
            memcpy(walk.spare, walk.x, size)
            before = walk.taken
        if job.stop or advance(walk, job.periodic or column, True):
            return -1
        if walk.pending.of[0] == -INFINITY:
            return 0
        column += 1
        # Two columns are compared, since a negative beta alternates between two patterns.
        if column % CHECK_EVERY == 0 and steady(walk):
            pairs, gain = (half - column) // 2, walk.taken
            accumulate(&gain, -1, &before)
            accumulate(&walk.taken, pairs, &gain)
            column += 2 * pairs

    memcpy(walk.spare, walk.x, size)
    before, walk.spare_size = walk.taken, walk.pending.of[0]
    if advance(walk, job.periodic or half, False):
        return -1
    if free_columns % 2:
        memcpy(walk.spare, walk.x, size)
        if advance(walk, False, True):
            return -1
    if walk.pending.of[0] == -INFINITY:
        return 0
    if run(product_task, walk, walk.blocks, walk.threads):
        return -1
    out[0] = gather(walk)
    out.of[0] += walk.pending.of[0] + walk.spare_size
    accumulate(out, 1, &before)
    accumulate(out, 1, &walk.taken)
    return 0


cdef int strip_task(void* context, int worker, Py_ssize_t index) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Walk walk
    cdef Strip* strip = &walk.strip
    cdef double beta = job.beta[index // job.pins]
    cdef Py_ssize_t pinned = job.pinned[index % job.pins]
    cdef int broken, opposed
    strip.width, strip.planes, strip.periodic = job.width, job.planes, job.periodic
    strip.strength, strip.negative, strip.field = fabs(beta), beta < 0, job.field
    strip.size, strip.pitch = max(1 << job.width, <int>VECTOR), job.pitch
    tabulate(strip)
    walk.block = min(strip.size, <Py_ssize_t>1 << BLOCK_BITS)
    walk.blocks = strip.size // walk.block
    walk.threads = min(<Py_ssize_t>job.threads, walk.blocks)
    walk.x = job.scratch + worker * job.scratch_size
    walk.spare = walk.x + job.planes * job.pitch
    walk.sums = <Cumulants*>(walk.spare + job.planes * job.pitch)
    if walk_strip(&walk, job, pinned, &job.out[index]):
        job.stop = -1
        return -1
    if job.periodic:
        broken, opposed = column_counts(strip, pinned)
        job.out[index].of[0] -= 2 * (strip.strength * broken + strip.field * opposed)
        job.out[index].of[1] += broken
        job.out[index].of[3] += opposed
    return 0


def cumulants(
    int width,
    Py_ssize_t length,
    const double[::1] beta,
    double field,
    const Py_ssize_t[::1] pinned,
    bint periodic,
    int planes,
    int threads,
):
    """The (beta, pinned state, 6) cumulants, of which the first `planes` are computed.

    A free strip pins nothing, and takes one state that it ignores.
    """
    cdef Job job
    cdef Py_ssize_t count = beta.shape[0] * pinned.shape[0]
    # Threads share one wide strip, and take narrow strips one each.
    cdef bint shared = width > 17 or (count == 1 and width > 15)
    cdef int status, workers = 1 if shared else min(count, threads)
    job.width, job.length, job.planes, job.periodic = width, length, planes, periodic
    job.field, job.threads, job.stop = fabs(field), threads if shared else 1, 0
    job.beta, job.pinned, job.pins = &beta[0], &pinned[0], pinned.shape[0]
    # The padding keeps planes out of each other's cache sets, and workers off each other's lines.
    job.pitch = max(1 << width, <int>VECTOR) + 9 * VECTOR
    job.scratch_size = 2 * planes * job.pitch + VECTOR * (16 + (1 << width >> BLOCK_BITS))
    cdef double[::1] scratch = np.empty(workers * job.scratch_size + VECTOR)
    job.scratch = <double*>((<size_t>&scratch[0] + 63) & ~<size_t>63)
    result = np.empty((beta.shape[0], job.pins, MOMENTS))
    cdef double[:, :, ::1] out = result
    job.out = <Cumulants*>&out[0, 0, 0]
    with nogil:
        status = run_balanced(strip_task, &job, count, workers)
    check(status)
    return result
