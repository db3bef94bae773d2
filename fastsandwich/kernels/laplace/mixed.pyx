# build: per instruction set
"""One pass over the groups of a random-intercept model: log-likelihood, scores and information."""

cimport numpy as cnp
from libc.math cimport ceil, log
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from fastsandwich.kernels.base.buffers cimport address, allocate, doubles
from fastsandwich.kernels.base.lanes cimport if_less, largest
from fastsandwich.kernels.base.parallel cimport check, run_balanced
from fastsandwich.kernels.base.simd cimport LANES, splat, total, vec
from fastsandwich.kernels.base.tile cimport LD, TILE
from fastsandwich.kernels.laplace.mixed_derivatives cimport Averages, by_quadrature, by_series
from fastsandwich.kernels.laplace.mixed_mode cimport Batch, Slot, find_mode
from fastsandwich.kernels.laplace.mixed_nodes cimport Node, Rule, integrate, nodes_needed
from fastsandwich.kernels.laplace.mixed_series cimport WIDTH, Series, prepare_series
from fastsandwich.kernels.laplace.mixed_sums cimport Sums, clear, flush, follow_mode

cnp.import_array()

cdef enum:
    FIRST_X = 3  # a slot holds y, the trials and the offset, and then the design

VECTOR = LANES


cdef struct Worker:
    Sums sums
    Series series
    Rule rule
    Slot* slots
    Averages* averages
    vec* work


cdef struct Job:
    int k, order
    bint poisson, binary
    const vec* data
    const int64_t* first_slot  # of each batch
    const int64_t* first_batch  # of each block
    Py_ssize_t spread  # the first batches each hold one group
    const vec* own
    const double* params
    vec* modes
    vec* variances
    vec* scores
    double* totals  # for each block: the information, the score and the log-likelihood
    Worker* workers


cdef void load(const Job* job, Worker* w, Py_ssize_t batch, Batch* b) noexcept nogil:
    cdef Py_ssize_t i, j, stride = job.k + FIRST_X
    cdef const vec* slot = job.data + job.first_slot[batch] * stride
    cdef vec eta
    b.poisson, b.binary, b.spread = job.poisson, job.binary, batch < job.spread
    b.size, b.slots = job.first_slot[batch + 1] - job.first_slot[batch], w.slots
    b.sd = splat(job.params[job.k])
    b.u = if_less(splat(0), b.sd, job.modes[batch] / b.sd, splat(0))
    w.sums.x, w.sums.own = slot + FIRST_X, job.own[batch]
    for i in range(b.size):
        eta = slot[2]
        for j in range(job.k):
            eta += job.params[j] * slot[FIRST_X + j]
        b.slots[i].y, b.slots[i].m, b.slots[i].eta = slot[0], slot[1], eta
        slot += stride


cdef vec integral(Worker* w, const Batch* b, int order) noexcept nogil:
    cdef double narrow
    follow_mode(b, &w.sums)
    if order < 0:
        # Term k of the series is at most of the size of the posterior variance to the power k.
        narrow = largest(w.sums.own * b.sd * b.sd / b.curvature)
        if not narrow < 0.004:
            integrate(b, &w.rule, 1, splat(1e-13), 0)
            return by_quadrature(b, &w.sums, &w.rule, w.averages, w.work)
        order = max(1, <int>ceil(-30 / log(narrow)) - 1)
    if order == 0:  # a constant, so that the loops over the series unroll
        return by_series(b, &w.sums, &w.series, 0, w.work)
    return by_series(b, &w.sums, &w.series, order, w.work)


cdef int add_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Worker* w = &job.workers[worker]
    cdef Sums* s = &w.sums
    cdef Py_ssize_t batch, j, k = job.k, width = k + 1
    cdef double* out = job.totals + block * (width * width + width + 1)
    cdef vec loglik = splat(0)
    cdef vec* score = w.work + WIDTH * width
    cdef Batch b
    s.information = out
    clear(s.edge, width)
    clear(score, width)
    for batch in range(job.first_batch[block], job.first_batch[block + 1]):
        load(job, w, batch, &b)
        find_mode(&b)
        s.score = job.scores + batch * width
        loglik += s.own * integral(w, &b, job.order)
        for j in range(width):
            score[j] += s.own * s.score[j]
        job.modes[batch], job.variances[batch] = b.sd * b.u, b.variance
    flush(s)
    for j in range(width):
        out[k * width + j] -= total(s.edge[j]) * (2 if j == k else 1)
        out[width * width + j] = total(score[j])
    out[width * width + width] = total(loglik)
    return 0


cdef class Pass:
    """The likelihood of packed groups; `laplace/groups.py` describes the arrays."""

    cdef Job job
    cdef int workers
    cdef Py_ssize_t blocks
    cdef list memory

    def __init__(
        self, data, first_slot, first_batch, own, Py_ssize_t spread, bint poisson, bint binary,
        int threads,
    ):
        cdef Py_ssize_t i, k = data.shape[1] - FIRST_X, width = k + 1
        cdef Py_ssize_t longest = (first_slot[1:] - first_slot[:len(first_slot) - 1]).max()
        cdef Job* job = &self.job
        cdef Worker* w
        cdef list memory = [data, first_slot, first_batch, own]
        self.memory, self.blocks = memory, len(first_batch) - 1
        self.workers = min(threads, self.blocks)
        job.k, job.spread, job.poisson, job.binary = k, spread, poisson, binary
        job.data, job.own = <vec*>address(data), <vec*>address(own)
        job.first_slot = <int64_t*>address(first_slot)
        job.first_batch = <int64_t*>address(first_batch)
        job.workers = <Worker*>allocate(memory, self.workers * sizeof(Worker))
        for i in range(self.workers):
            w = &job.workers[i]
            prepare_series(&w.series)
            w.slots = <Slot*>allocate(memory, longest * sizeof(Slot))
            w.averages = <Averages*>allocate(memory, longest * sizeof(Averages))
            w.work = <vec*>allocate(memory, (WIDTH + 5) * width * sizeof(vec))
            w.sums.k, w.sums.stride = k, k + FIRST_X
            w.sums.pull = w.work + (WIDTH + 1) * width
            w.sums.drift, w.sums.edge = w.sums.pull + width, w.sums.pull + 2 * width
            w.sums.z = w.sums.pull + 3 * width
            w.sums.tile = doubles(memory, (width + 4) * LD)
            w.sums.weight = doubles(memory, TILE)

    def run(self, params, int order, modes, variances, scores, totals):
        """Start from `modes` and replace them, and fill the other arrays; `totals` starts at 0."""
        cdef Job* job = &self.job
        cdef Py_ssize_t i, capacity = nodes_needed(params[job.k])
        cdef int status
        job.params, job.order = <double*>address(params), order
        job.modes, job.variances = <vec*>address(modes), <vec*>address(variances)
        job.scores, job.totals = <vec*>address(scores), <double*>address(totals)
        cdef Node* nodes = <Node*>malloc(self.workers * capacity * sizeof(Node))
        if nodes == NULL:
            raise MemoryError
        for i in range(self.workers):
            job.workers[i].rule.nodes, job.workers[i].rule.capacity = nodes + i * capacity, capacity
        with nogil:
            status = run_balanced(add_block, job, self.blocks, self.workers)
        free(nodes)
        check(status)
