"""Refits of a model under other frequencies. Each worker takes one draw at a time.

A draw gives each unit a count. It changes only a vector of frequencies and a list of rows, and it
starts from the full fit, so its answer does not depend on the worker or on earlier draws.
"""

import numpy as np

from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate
from fastsandwich.kernels.base.hashes cimport split_mix
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.newton cimport Newton, Status


cdef struct Worker:
    void* newton
    double* frequencies
    int64_t* order


cdef bint find_lost(Model full, Model model, char* lost) noexcept nogil:
    """Mark the user's parameters that the refit cannot identify. False if they cannot be told."""
    cdef Py_ssize_t p, i, j, first, k = model.k
    cdef const double* null
    cdef double intercept, terms
    for p in range(model.size):
        if model.free[p] == full.free[p]:
            continue
        if model.free[p] or p >= model.family.predictors * k or (
            model.family.predictors > 1 and model.separated[p]
        ):
            return False
        j = p % k
        first, null = p - j, model.mix + j * k
        intercept, terms = null[0], 0
        for i in range(1, j + 1):
            lost[first + i] |= null[i] != 0
            intercept -= model.centre[i] * null[i]
            terms += fabs(model.centre[i] * null[i])
        lost[first] |= model.intercept and fabs(intercept) > 1e-9 * terms
    return True


cdef int refit_draw(void* refits, int worker, Py_ssize_t draw) noexcept nogil:
    return (<Refits>refits).refit(&(<Refits>refits).workers[worker], draw)


cdef class Refits:
    """`codes` (int32) give each row's unit, or -1. A unit's count multiplies its rows' `base`."""

    cdef Model model
    cdef list memory
    cdef const int32_t* codes
    cdef const double* base
    cdef Worker* workers
    cdef int threads
    cdef const double* counts
    cdef Py_ssize_t units
    cdef double* changes
    cdef char* lost

    def __init__(self, Model model not None, codes, base, int threads):
        cdef Newton newton
        rows, threads = model.rows, parallel.affordable(threads, 2 * model.rows.length)
        self.model, self.threads, self.memory = model, threads, [codes, base]
        self.codes, self.base = <const int32_t*>address(codes), <const double*>address(base)
        self.workers = <Worker*>allocate(self.memory, threads * sizeof(Worker))
        vectors = {name: values for name, values in rows.vectors.items() if name != "keep"}
        for worker in range(threads):
            frequencies, order = np.empty(rows.length), np.empty(rows.length, np.int64)
            own = vectors | {"freq_weights": frequencies}
            newton = Newton(model.over(type(rows)(rows.design, own, rows.length, order)), 1)
            newton.errors = False
            self.memory.append(newton)
            self.workers[worker] = Worker(
                <void*>newton, <double*>address(frequencies), <int64_t*>address(order)
            )

    def __call__(self, counts):
        """For each row of counts, the change in the centred parameters, and which are lost.

        A refit that fails has a change of NaN.
        """
        cdef Py_ssize_t draws = len(counts)
        changes = np.empty((draws, self.model.size))
        lost = np.zeros(changes.shape, bool)
        self.counts, self.units = <const double*>address(counts), counts.shape[1]
        self.changes, self.lost = <double*>address(changes), <char*>address(lost)
        parallel.each_balanced(refit_draw, <void*>self, draws, self.threads)
        return changes, lost

    cdef int refit(self, Worker* worker, Py_ssize_t draw) noexcept nogil:
        cdef const double* counts = self.counts + draw * self.units
        cdef Py_ssize_t i, kept = 0, n = self.model.rows.length, size = self.model.size
        cdef double count
        for i in range(n):
            count = counts[self.codes[i]] if self.codes[i] >= 0 else 0
            worker.frequencies[i] = count * self.base[i] if self.base else count
            worker.order[kept] = i
            kept += count > 0
        # Rows in their own order load faster, unless most tiles have some to squeeze out.
        cdef bint gather = n - kept > n // 256 or self.model.rows.keep
        (<Newton>worker.newton).model.rows.order = worker.order if gather else NULL
        (<Newton>worker.newton).model.rows.n = kept if gather else n
        cdef double* params = (<Newton>worker.newton).model.params
        memcpy(params, self.model.params, 8 * size)
        cdef Status status = (<Newton>worker.newton).solve(True)
        cdef bint found = status == Status.CONVERGED and find_lost(
            self.model, (<Newton>worker.newton).model, self.lost + draw * size
        )
        for i in range(size):
            self.changes[draw * size + i] = params[i] - self.model.params[i] if found else NAN
        return -1 if status == Status.INTERRUPTED else 0


cdef struct Draws:
    const uint64_t* keys
    double* counts
    Py_ssize_t units


cdef int draw_one(void* context, int worker, Py_ssize_t draw) noexcept nogil:
    cdef Draws job = (<Draws*>context)[0]
    cdef double* counts = job.counts + draw * job.units
    cdef double scale = job.units / 4503599627370496.0
    cdef Py_ssize_t i
    memset(counts, 0, 8 * job.units)
    for i in range(job.units):
        counts[<Py_ssize_t>(<int64_t>(split_mix(job.keys[draw], i) >> 12) * scale)] += 1
    return 0


def draw_counts(keys, Py_ssize_t units, int threads):
    """For each uint64 key, how often each unit comes up in as many draws with replacement."""
    counts = np.empty((len(keys), units))
    cdef Draws job = Draws(<const uint64_t*>address(keys), <double*>address(counts), units)
    cdef Py_ssize_t draws = len(keys)
    cdef int workers = min(threads, 1 + draws * units // 20000)
    parallel.each(draw_one, &job, draws, workers)
    return counts
