# build: per instruction set
"""Projection: weighted least squares on the absorbed factors, for every column at once."""

import numpy as np

from fastsandwich.errors import ConvergenceError

from libc.math cimport copysign, fabs, log, log1p
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.absorb.gradients cimport ConjugateGradients
from fastsandwich.kernels.absorb.level_sweep cimport LevelSweep
from fastsandwich.kernels.absorb.schur cimport Schur
from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, doubles
from fastsandwich.kernels.base.hashes cimport stir
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.base.simd cimport quad
from fastsandwich.kernels.base.symmetric cimport mirror
from fastsandwich.kernels.fitting.model cimport Model

cdef enum:
    BLOCK = 256  # levels


cpdef enum Tails:  # how the likelihood of a level falls off, where a parabola is a poor guide
    QUADRATIC = 0
    EXPONENTIAL = 1  # a log link under its expected weights
    BINOMIAL = 2


cdef struct Job:
    void* schur  # NULL for one factor
    Py_ssize_t groups, levels, k, width
    Py_ssize_t stride  # between the workers' scratch: k + 1 rows, then two maxima
    const double* right
    const double* x  # the solution beyond the first factor
    const double* params
    double* table
    double* step
    double* scratch
    double fraction
    Tails tails


cdef inline double bend(double step, Tails tails) noexcept nogil:
    """A better step than Newton's for one level with all else fixed. For a log link it is exact."""
    if tails == EXPONENTIAL and fabs(step) > 1e-4:
        return log1p(max(step, -0.999))
    if tails == BINOMIAL and fabs(step) > 2:
        return copysign(2 + log(fabs(step) / 2), step)
    return step


cdef int settle(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Finish each level's solution, sum its products with the right side and add it to `table`."""
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t level, i, j, k = job.k, width = job.width, quads = 8 * width // sizeof(quad)
    cdef double* explained = job.scratch + worker * job.stride
    cdef double* own = explained + k * width
    cdef double step = own[width], extent = own[width + 1], inverse, effect, alone, move
    cdef const double* right
    cdef const double* change
    cdef double* row
    for level in range(block * BLOCK, min((block + 1) * BLOCK, job.levels)):
        right, change, row = job.right + level * width, own, job.table + level * width
        if level >= job.groups:
            inverse, change = 0, job.x + (level - job.groups) * width
        elif job.schur:
            inverse = (<Schur>job.schur).job.inverse[level]
            (<Schur>job.schur).back_substitute(level, job.x, own)
        else:
            inverse = 1 / right[k] if right[k] > 1e-300 else 0
            for j in range(quads):
                (<quad*>own)[j] = inverse * (<const quad*>right)[j]
        for i in range(k):
            for j in range(8 * i // <Py_ssize_t>sizeof(quad) + 1):  # the lower triangle
                (<quad*>(explained + i * width))[j] += right[i] * (<const quad*>change)[j]
        effect = row[0]
        for j in range(1, k):
            effect -= change[j] * job.params[j]
        for j in range(quads):
            (<quad*>row)[j] += (<const quad*>change)[j]
        # The first factor's own part of the step is conjugate to the rest, so it may be bent alone.
        alone, move = right[0] * inverse, change[0]
        if job.tails != QUADRATIC:
            move = bend(alone, job.tails) + (move - alone if fabs(alone) < 1e12 else 0.0)
        row[0], row[k], job.step[level] = effect, change[k] if job.schur else 0, move
        step, extent = max(step, fabs(move)), max(extent, fabs(effect))
    own[width], own[width + 1] = step, extent
    return 0


cdef int take_step(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t level
    for level in range(block * BLOCK, min((block + 1) * BLOCK, job.levels)):
        job.table[level * job.width] -= job.fraction * job.step[level]
    return 0


cdef inline double scatter(uint64_t value) noexcept nogil:
    """A number in [1, 2) that is as good as random."""
    value = stir(stir((value + 1) * 0x9E3779B97F4A7C15ULL))
    return 1 + (value >> 11) / 9007199254740992.0


cdef class Projection:
    """Of a model's rows, which are those in the mask `used`, on the factors of `effects`.

    The working weights are all 1 unless `weighted`. A pass of `sweep` sets up the equations.
    """

    cdef readonly LevelSweep sweep
    cdef readonly double reach  # the largest change of an effect in the last Newton step
    cdef readonly double extent  # the largest effect before that step
    cdef ConjugateGradients others
    cdef Job job
    cdef list memory
    cdef int workers

    def __init__(
        self, Model model not None, Effects effects not None, used, bint weighted, int threads,
        int tables,
    ):
        cdef Py_ssize_t level, levels = len(effects.table), width = effects.width
        cdef Schur schur = Schur(effects, used, weighted, threads) if effects.factors > 1 else None
        self.sweep, self.memory = LevelSweep(model, effects, schur, tables), []
        self.job.groups, self.job.levels = effects.start[1], levels
        self.job.k, self.job.width, self.job.stride = model.k, width, (model.k + 1) * width + 16
        self.job.right, self.job.params = self.sweep.shares[0].table, model.params
        self.job.table, self.job.step = effects.values, doubles(self.memory, levels)
        self.workers = max(1, min(threads, levels * width // 32768))
        if schur is not None:
            self.others = ConjugateGradients(schur, model.k, threads)
            self.job.schur, self.job.x = <void*>schur, self.others.x
            self.workers = max(self.workers, min(schur.workers, levels // BLOCK))
        self.job.scratch = doubles(self.memory, self.workers * self.job.stride)
        for level in range(self.job.groups, levels):
            effects.values[level * width + model.k] = scatter(level)

    cdef int each(self, parallel.Task task) except -1:
        return parallel.each(task, &self.job, (self.job.levels + BLOCK - 1) // BLOCK, self.workers)

    def __call__(self, scale, double forcing=0, Tails tails=QUADRATIC):
        """Solve the last pass's equations D'W D x = D'[u, W X], and return x' D'W D x.

        Column 0 of x is the effects' Newton step. The others join the table, and the effects make
        up for that in the linear predictor. See `ConjugateGradients.solve` for the arguments.
        """
        cdef Py_ssize_t w, i, k = self.job.k, width = self.job.width
        cdef double* right = <double*>self.job.right
        cdef double* scratch
        if self.others is not None:
            if not self.others.solve(right, self.job.table, <double*>address(scale), forcing):
                raise ConvergenceError(
                    "the absorbed effects did not converge: the factors are too weakly connected "
                    "for the weights of their rows"
                )
            (<Schur>self.job.schur).job.right = right
        self.job.tails = tails
        memset(self.job.scratch, 0, 8 * self.workers * self.job.stride)
        self.each(settle)
        self.sweep.effects.blank, self.reach, self.extent = False, 0, 0
        result = np.zeros((k, k))
        cdef double* explained = <double*>address(result)
        for w in range(self.workers):
            scratch = self.job.scratch + w * self.job.stride
            for i in range(k):
                axpy(1, scratch + i * width, explained + i * k, i + 1)
            self.reach = max(self.reach, scratch[(k + 1) * width])
            self.extent = max(self.extent, scratch[(k + 1) * width + 1])
        mirror(explained, k, k)
        return result

    def move(self, double fraction):
        """Take this much of the effects' Newton step."""
        self.job.fraction = fraction
        self.each(take_step)
