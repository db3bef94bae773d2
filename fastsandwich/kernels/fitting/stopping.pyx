"""Stopping: whether a step is the last, and how little the next pass need sum."""

from libc.math cimport INFINITY, fabs, floor, isfinite, pow, sqrt

from fastsandwich.kernels.fitting.step cimport Step
from fastsandwich.kernels.fitting.sweep cimport Sums, Want

# The largest change in a linear predictor that the last step may make, in units of the
# residuals or on the log scale. Bread and meat are in error by no more than this.
cdef double TOLERANCE = 1e-9


cdef class Stopping:
    def __init__(self, Step step not None):
        self.model, self.sweep, self.step = step.model, step.sweep, step

    cdef void measure(self, bint first) noexcept nogil:
        """Take in the step that was just proposed."""
        cdef Sums* sums = self.sweep.sums
        cdef double information = fabs(sums.hessian[0]), reach = self.step.reach
        cdef double residual = sqrt(
            sums.totals.squares / information * (sums.totals.count / information)
        )
        self.previous, self.previous_age = INFINITY if first else self.size, self.age
        self.size = reach / min(self.model.family.unit, residual) if reach else 0
        self.age = 0 if self.sweep.want & Want.HESSIAN or self.model.family.linear else self.age + 1

    cdef bint converged(self, const double* rms, bint errors) noexcept nogil:
        """Whether the step is negligible, or as small as rounding lets it be.

        Without `errors` only the parameters count, and the step squares their error.
        """
        cdef double magnitude = 1 if isfinite(self.model.family.unit) else 0  # of the predictor
        cdef int j
        if self.size < (TOLERANCE if errors else 1e-6):
            return True
        if 0.5 * self.previous < self.size < 1e-6 and not self.previous_age:
            return True
        # Far out in a tail the decrement vanishes however long the step is.
        if self.step.reach > min(0.01, 1e-10 * self.step.extent()) * self.model.family.unit:
            return False
        for j in range(self.model.k):
            magnitude += fabs(self.model.params[j]) * rms[j]
        return self.step.decrement <= (2e-15 * magnitude) ** 2 * fabs(self.sweep.sums.hessian[0])

    cdef Next forecast(self) noexcept nogil:
        """Newton squares the error, and the last two steps show by what constant.

        An old Hessian only shrinks the error, by twice the factor of the step that it was summed
        for. It is kept if the passes that this takes cost less than a new one.
        """
        cdef double ratio = self.size / self.previous
        cdef double rate = 2 * ratio * ratio if isfinite(self.previous) else 0.2 * self.size
        cdef double left = 0.5 * rate * self.size
        if self.age:
            rate = ratio * (2 if self.age == 1 else 1)
            left = rate * self.size
        if left < TOLERANCE * (0.5 if self.age else 1):
            return LAST
        left *= pow(rate, floor(self.hessian_cost))
        return NO_HESSIAN if self.size < 1 and rate < 0.1 and left < TOLERANCE / 2 else ORDINARY

    cdef bint representable(self) noexcept nogil:
        """Whether squared scores and variances keep their digits in floating point."""
        cdef Sums* sums = self.sweep.sums
        cdef double weight = fabs(sums.hessian[0]) / sums.totals.count, spread
        cdef double score = sqrt(sums.totals.squares / sums.totals.count)
        cdef int j
        if not score:  # a perfect fit, or underflow
            score = weight * min(self.model.family.unit, self.model.typical)
        for j in range(self.model.k if weight else 0):  # a separated first class has no weight
            spread = sums.spread[j] if j and self.model.free[j] else 1.0
            if not (1e-150 < score * spread < 1e150 and 1e-150 < score / weight / spread < 1e150):
                return False
        return True
