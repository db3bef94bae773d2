"""Starts: where Newton's iteration begins, and where it begins again when that fails.

A large fit starts on samples of 1/8, 1/64 ... of the tiles, which only ever affect the start.
Methods that move on set the model's parameters and the sweep's next pass, and return whether there
was a start left to try.
"""

from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.separation cimport to_centred
from fastsandwich.kernels.fitting.sweep cimport Sums, Sweep, Want


cdef class Starts:
    def __init__(self, Sweep sweep not None, Factor factor not None):
        self.model, self.sweep, self.factor, self.memory = sweep.model, sweep, factor, []
        self.origin = doubles(self.memory, 2 * self.model.size)
        self.ridge = self.origin + self.model.size

    cdef void begin(self, bint warm, bint sample) noexcept nogil:
        """A warm start keeps the model's centre and parameters.

        So does a family without `initial` keep the parameters that the caller set.
        """
        cdef Py_ssize_t least = max(3000, 30 * self.model.size)
        self.model.reset()
        if not warm:
            self.model.recentre(self.sweep.sums.tile)
        memcpy(self.origin, self.model.params, 8 * self.model.size)
        self.sweep.stride = 1
        if sample and not self.model.family.linear:
            while self.model.rows.n >= 8 * self.sweep.stride * least:
                self.sweep.stride *= 8
        self.tried = self.retreats = 0
        self.carried, self.borrowed, self.limit = 0, warm, INFINITY
        if self.model.family.has_initial and not warm:
            self.next()
        else:
            self.request(Want.SPREAD)

    cdef bint request(self, int extra) noexcept nogil:
        self.sweep.want = Want.SCORE | Want.HESSIAN | extra
        return True

    cdef bint positive(self) noexcept nogil:
        """Whether the predictor must be positive, and an intercept can make it so."""
        return self.model.family.has_initial and self.model.intercept and (
            not isfinite(self.model.family.unit)
        )

    cdef bint next(self) noexcept nogil:
        """Try the next start: fit values near each y, then a constant, then only an intercept."""
        cdef double* params = self.model.params
        cdef int j
        if self.borrowed and self.retreats < 3 and self.positive():
            # A row that the lender did not see has a negative predictor, unlike the centre.
            self.retreats += 1
            for j in range(1, self.model.k):
                params[j] *= 1 - 0.2 * self.retreats
            return self.request(Want.SPREAD)
        self.tried += 1
        self.carried, self.borrowed = 0, False
        if 3 < self.tried < 20 and self.positive():
            # The predictor must be positive, and the offset takes some row below zero.
            self.model.params[0] = 4 * fabs(self.model.params[0])
            return self.request(Want.SPREAD)
        if self.tried > 3:
            return self.sweep.stride > 1 and self.enlarge(False)
        if not self.model.family.has_initial:
            memcpy(self.model.params, self.origin, 8 * self.model.size)
            return self.request(Want.SPREAD)
        memset(self.model.params, 0, 8 * self.model.size)
        return self.request(
            Want.INITIAL | Want.EXPECTED | Want.SPREAD | (Want.FLAT if self.tried > 1 else 0)
        )

    cdef bint guess(self) noexcept nogil:
        """Take in an INITIAL pass. False if a column's scale is out of range."""
        cdef Sums* sums = self.sweep.sums
        cdef int j
        for j in range(self.model.k if self.tried == 1 else 0):
            if sums.spread[j] and not 1e-300 < sums.hessian[0] * sums.spread[j] ** 2 < 1e300:
                return False  # the column would seem collinear
        self.factor.decompose(
            sums.hessian, 1 if self.tried == 3 else self.model.k, self.model.free, NULL
        )
        self.factor.solve(sums.score, self.model.params)
        to_centred(self.model, self.model.params)
        # From far up an exponential, Newton descends by only one unit a step.
        if self.tried == 1:
            self.limit = 1e4 * (sums.totals.magnitude + sums.totals.weight)
        if self.tried == 3 or not (self.model.intercept and isfinite(self.model.family.unit)):
            self.limit = INFINITY
        return self.request(0)

    cdef bint absurd(self) noexcept nogil:
        """Judge the first pass from a start. A row outside a sample can ruin its estimate."""
        cdef Sums* sums = self.sweep.sums
        return sums.totals.magnitude > self.limit or (
            0 < 300 * self.carried < sums.hessian[0] / sums.totals.count
        )

    cdef bint distrust(self) noexcept nogil:
        """Give up a borrowed start."""
        self.tried, self.borrowed = 0, False
        return self.next()

    cdef void resume(self, bint fewer_rows) noexcept nogil:
        """Go on from the present parameters, after columns or rows were dropped."""
        self.carried = self.tried = 0
        self.borrowed |= fewer_rows

    cdef bint enlarge(self, bint keep) noexcept nogil:
        """Go on to the next larger sample, from this one's estimate or afresh."""
        self.sweep.stride //= 8
        if not keep:
            return self.distrust()
        self.tried = self.retreats = 0
        self.borrowed, self.limit = True, INFINITY
        self.carried = self.sweep.sums.hessian[0] / self.sweep.sums.totals.count
        return self.request(Want.SPREAD)

    cdef void shrink(self) noexcept nogil:
        """On a sample, give a unit normal prior to the effect of each column that few rows inform.

        A rare level is often separated there, and would start the full fit far out in a tail.
        """
        cdef Sums* sums = self.sweep.sums
        cdef Py_ssize_t j, k = self.model.k, size = self.model.size
        cdef double precision, dispersion = sums.totals.squares / fabs(sums.hessian[0])
        cdef bint weak
        for j in range(k * self.model.family.predictors):
            precision = dispersion * (sums.spread[j % k] / self.model.family.unit) ** 2
            weak = j % k and sums.hessian[j * size + j] < 10 * precision
            self.ridge[j] = precision if weak else 0
            sums.hessian[j * size + j] += self.ridge[j]
            sums.score[j] -= self.ridge[j] * self.model.params[j]

    cdef double penalty(self) noexcept nogil:
        """Minus the log of that prior."""
        cdef double value = 0
        cdef int j
        for j in range(self.model.size if self.sweep.stride > 1 else 0):
            value += 0.5 * self.ridge[j] * self.model.params[j] ** 2
        return value

    cdef double drag(self, const double* step) noexcept nogil:
        """The penalty's slope along a step."""
        cdef double value = 0
        cdef int j
        for j in range(self.model.size if self.sweep.stride > 1 else 0):
            value += self.ridge[j] * self.model.params[j] * step[j]
        return value
