"""Search: how much of a step to take.

Every trial is a pass, so the first point that is better and has met some curvature is taken. One
that is still on a steep slope is not: the step was cut short by a wall that the Hessian does not
see from there, and the next would run into the same wall.
"""

from libc.math cimport INFINITY, isfinite, pow, sqrt
from libc.string cimport memcpy

from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.fitting.step cimport Step

cdef int MOST_REFINEMENTS = 12


cdef class Search:
    def __init__(self, Step step not None):
        self.model, self.step, self.memory = step.model, step, []
        self.base = doubles(self.memory, self.model.size)

    cdef void begin(self, double value) noexcept nogil:
        """Start from the model's parameters, where the objective has this value."""
        memcpy(self.base, self.model.params, 8 * self.model.size)
        self.value, self.fraction = value, self.step.trusted()
        self.best, self.best_value, self.beyond = 0, value, INFINITY
        self.rejections = self.refinements = 0

    cdef void move(self) noexcept nogil:
        memcpy(self.model.params, self.base, 8 * self.model.size)
        axpy(self.fraction, self.step.vector, self.model.params, self.model.size)

    cdef void shorten(self, double value) noexcept nogil:
        """Reject the trial, whose objective may be NaN."""
        cdef double gain = self.step.decrement * self.fraction
        cdef double peak = 0.5 * gain / (self.value + gain - value)
        self.beyond = self.fraction
        if 0 < self.best < self.fraction:
            self.bisect()
            return
        self.best, self.best_value = 0, self.value
        self.rejections += 1
        # The peak of a parabola is too near for an exponential, so it is trusted only by degrees.
        cdef double least = pow(0.4, min(self.rejections, 6))
        self.fraction *= min(0.5, peak if peak > least else least)
        self.move()

    cdef bint lengthen(self, double value, double slope) noexcept nogil:
        """Take in a trial that is the best so far, and return whether to try a longer one."""
        if not (
            isfinite(self.beyond) and self.beyond > 1.01 * self.fraction
            and slope > 0.75 * self.step.decrement and self.refinements < MOST_REFINEMENTS
        ):
            return False
        self.best, self.best_value = self.fraction, value
        self.bisect()
        return True

    cdef void bisect(self) noexcept nogil:
        self.refinements += 1
        self.fraction = self.best
        if self.refinements < MOST_REFINEMENTS:
            self.fraction *= sqrt(self.beyond / self.best)
        self.move()
