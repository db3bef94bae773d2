"""Newton: the one solver, as a step from the sums of a pass to the next pass or a status.

Passes are the cost. `Starts` makes the first ones cheap, and the pass that is expected to be the
last sums the meat as well.
"""

from libc.math cimport INFINITY, fabs, isfinite, isnan, sqrt
from libc.string cimport memcpy, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport doubles
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.base.linalg cimport axpy
from fastsandwich.kernels.fitting.joint_rank cimport JointRank
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.separation cimport (
    AGAIN, COMPLETE_SEPARATION, REDUCED, Finding, Rank, to_centred,
)
from fastsandwich.kernels.fitting.starts cimport Starts
from fastsandwich.kernels.fitting.sweep cimport Sums, Sweep, Want

# The largest change in a linear predictor that the last step may make, in units of the
# residuals or on the log scale. Bread and meat are in error by no more than this.
cdef double TOLERANCE = 1e-9
cdef int MAX_ITERATIONS = 200
cdef int FINAL = Want.FINAL | Want.FINGERPRINT


cdef class Newton:
    def __init__(self, Model model not None, int threads):
        self.model, self.sweep, self.errors, self.memory = model, Sweep(model, threads), True, []
        self.factor = Factor(model.size, threads)
        self.rank = (JointRank if model.family.predictors > 1 else Rank)(model, self.factor)
        self.starts = Starts(self.sweep, self.factor)
        self.base = doubles(self.memory, 2 * model.size)
        self.step = self.base + model.size

    def __call__(self, bint warm=False):
        """Fit the model's rows, and return the status."""
        cdef Status status
        with nogil:
            status = self.solve(warm)
        return Status(parallel.check(status))

    def next(self):
        """For a caller who runs the passes: take in the sweep's sums and set its next `want`."""
        cdef Status status = self.advance()
        parallel.check(self.factor.status)
        return Status(status)

    def bread(self):
        """The inverse of minus the last Hessian, over the free parameters."""
        return self.factor.invert(self.model.free)

    def begin(self, bint warm):
        """For a caller who runs the passes: set the sweep's first `want`."""
        self.start(warm, False)

    cdef Status solve(self, bint warm) noexcept nogil:
        cdef Status status = RUNNING
        self.start(warm, not warm)
        while status == RUNNING and not self.factor.status:
            status = INTERRUPTED if self.sweep.run() else self.advance()
        return INTERRUPTED if self.factor.status else status

    cdef void start(self, bint warm, bint sample) noexcept nogil:
        self.ranked = self.rebased = self.settled = False
        self.passes = self.factor.status = 0
        self.starts.begin(warm, sample)
        self.restart(True)

    cdef Status restart(self, bint found) noexcept nogil:
        """Forget the steps so far, now that `starts` has moved on or run out."""
        self.based, self.iterations, self.next_probe = False, 0, 4
        return RUNNING if found else NO_START

    cdef Status give_up(self, Status status) noexcept nogil:
        """What fails on a sample may yet work on more rows."""
        return self.restart(self.starts.enlarge(False)) if self.sweep.stride > 1 else status

    cdef double objective(self) noexcept nogil:
        return self.sweep.sums.totals.loglik - self.starts.penalty()

    cdef Status request(self, int extra) noexcept nogil:
        self.sweep.want = Want.SCORE | Want.HESSIAN | extra
        return RUNNING

    cdef int saturated(self) noexcept nogil:
        """The number of parameters that only rows far out in a tail inform.

        Their derivatives vanish in rounding, so steps neither return nor show a separation.
        """
        cdef Sums* sums = self.sweep.sums
        cdef double least = 1e-8 * sums.hessian[0] / sums.totals.count
        cdef int j, k = self.model.k, count = 0
        if self.sweep.stride > 1 or isnan(self.model.family.floor):
            return 0
        for j in range(k * self.model.family.predictors):
            if self.model.free[j]:
                count += fabs(self.factor.pivots[j]) <= least * sums.spread[j % k] ** 2
        return count

    cdef Status advance(self) noexcept nogil:
        cdef Sums* sums = self.sweep.sums
        cdef int j, want = self.sweep.want
        self.passes += 1.0 / self.sweep.stride
        if sums.totals.invalid:
            return BAD_INPUT
        for j in range(self.model.k if want & Want.SPREAD and not self.ranked else 0):
            if sums.spread[j] > 1e140 or 0 < sums.spread[j] < 1e-140:  # squares must exist
                return BAD_INPUT
        if want & Want.GRAM:
            return self.settle_rank()
        if sums.totals.rows == 0:
            return self.give_up(NO_ROWS)
        if self.settled:
            return CONVERGED
        if want & Want.INITIAL:
            return RUNNING if self.starts.guess() else BAD_INPUT
        cdef bint finite = isfinite(sums.totals.magnitude + sums.totals.squares + sums.hessian[0])
        if not self.based:
            if not finite or self.starts.absurd():
                return self.restart(self.starts.next())
        elif not finite or (
            self.objective() < self.loglik - 1e-11 * sums.totals.magnitude
            and self.fraction * self.size > 1e-6 and not self.model.family.linear
        ):
            return self.backtrack()
        return self.iterate()

    cdef Status settle_rank(self) noexcept nogil:
        cdef Finding finding = self.rank.advance(self.sweep.sums)
        if finding == COMPLETE_SEPARATION:
            return SEPARATED
        if finding == AGAIN:
            return RUNNING
        if finding == REDUCED:
            self.based, self.next_probe = False, self.iterations + 3
            self.starts.resume(self.rank.probing)
        else:
            self.move()
        return self.request(Want.SPREAD)

    cdef Status backtrack(self) noexcept nogil:
        self.rejections += 1
        if self.starts.borrowed and self.rejections > 4:
            return self.restart(self.starts.distrust())
        if self.rejections > 60:
            return self.give_up(NOT_CONVERGED)
        self.fraction *= 0.5 if self.rejections < 3 else 0.2
        self.move()
        return self.request(self.sweep.want & Want.SPREAD)

    cdef void move(self) noexcept nogil:
        memcpy(self.model.params, self.base, 8 * self.model.size)
        axpy(self.fraction, self.step, self.model.params, self.model.size)

    cdef double propose(self) noexcept nogil:
        """Set the Newton step, in the centred basis, and its reach. Returns the decrement."""
        cdef Py_ssize_t j, k = self.model.k, full = self.model.family.predictors
        memset(self.step, 0, 8 * self.model.size)
        cdef double decrement = self.factor.solve(self.sweep.sums.score, self.step)
        self.reach, self.fraction, self.rejections = 0, 1, 0
        for j in range(self.model.size):
            self.reach = max(
                self.reach,
                fabs(self.step[j]) * (self.sweep.sums.spread[j % k] if j < full * k else 1.0),
            )
        to_centred(self.model, self.step)
        return decrement

    cdef Status iterate(self) noexcept nogil:
        """Step from the point that the last pass evaluated."""
        cdef Sums* sums = self.sweep.sums
        cdef int j, want = self.sweep.want
        cdef bint ranking = self.sweep.stride == 1 and not self.ranked, ill = False
        if ranking:
            self.rank.measure(sums.hessian)
        if self.sweep.stride > 1:
            self.starts.shrink()
        if want & Want.HESSIAN:
            self.factor.decompose(
                sums.hessian, self.model.size, self.model.free, self.rank.least if ranking else NULL
            )
        cdef int flat = self.saturated()
        # Where y is bounded above, a leap into a tail costs so little that other rows can hide it.
        if self.based and flat > self.flat and self.fraction * self.reach > 3 and (
            not isnan(self.model.family.ceiling)
        ):
            return self.backtrack()
        self.loglik, self.flat = self.objective(), flat
        if self.factor.indefinite and not (self.model.family.canonical or want & Want.EXPECTED):
            return self.request(Want.EXPECTED | want & Want.SPREAD)  # Fisher scoring goes uphill
        self.ranked |= ranking
        if ranking and self.factor.skipped:
            self.rank.examine()
            self.sweep.want = Want.GRAM
            return RUNNING
        if self.starts.borrowed and flat:
            return self.restart(self.starts.distrust())

        cdef double previous = self.size if self.based else INFINITY
        cdef double previous_reach = self.reach if self.based else INFINITY
        cdef double decrement = self.propose()
        cdef double dispersion = sums.totals.squares / fabs(sums.hessian[0])
        cdef double residual = sqrt(dispersion * (sums.totals.count / fabs(sums.hessian[0])))
        self.size = self.reach / min(self.model.family.unit, residual) if self.reach else 0
        self.iterations += 1
        self.based = True
        memcpy(self.base, self.model.params, 8 * self.model.size)
        if self.sweep.stride > 1:
            self.move()
            if self.size < 0.3 or decrement < dispersion:
                return self.restart(self.starts.enlarge(True))
            if self.iterations < 15:
                return self.request(0)
            return self.give_up(NOT_CONVERGED)

        for j in range(self.model.k if want & Want.HESSIAN else 0):
            ill |= self.rank.ill_conditioned(j)
        if not (
            ill and not self.rebased or self.factor.skipped or self.factor.indefinite
            or want & Want.EXPECTED or not (want & Want.HESSIAN or self.model.family.linear)
        ) and self.converged(decrement, previous):
            if self.errors and not self.representable():
                return BAD_INPUT
            self.move()
            self.settled = True
            if want & Want.FINAL or not self.errors:
                return CONVERGED
            self.sweep.want = Want.SCORE | FINAL
            return RUNNING
        if self.iterations >= MAX_ITERATIONS:
            return NOT_CONVERGED
        self.rebased = ill
        if ill:
            self.rank.rebase()
        if (
            not isnan(self.model.family.floor) and self.iterations >= self.next_probe
            and self.reach > max(0.02, 0.6 * previous_reach)
            and self.model.separations < self.model.size
        ):
            self.next_probe = self.iterations + 2 + self.iterations // 8
            self.rank.probe(self.step, sums.totals.rows)
            self.sweep.want = Want.GRAM
            return RUNNING
        self.move()
        self.request(Want.SPREAD if ill else 0)
        # Newton squares the error; the last two steps show by what constant.
        cdef double expected = self.size * (self.size / previous) ** 2
        if not isfinite(previous):
            expected = 0.1 * self.size**2
        elif not want & Want.HESSIAN:
            expected = 0
        if self.model.family.linear and not ill:
            self.sweep.want = Want.SCORE
        if self.model.family.linear or expected < TOLERANCE:
            self.sweep.want |= FINAL if self.errors else 0
        elif want & Want.HESSIAN and not ill and expected * self.size < TOLERANCE / 4:
            self.sweep.want = Want.SCORE  # the old Hessian is good enough for one more step
        return RUNNING

    cdef bint converged(self, double decrement, double previous) noexcept nogil:
        """Whether the step is negligible, or as small as rounding lets it be."""
        cdef double magnitude = 1 if isfinite(self.model.family.unit) else 0  # of the predictor
        cdef double extent = 1
        cdef int j
        # Without errors only the parameters count, and the step squares their error.
        if self.size < (TOLERANCE if self.errors else 1e-6) or 0.5 * previous < self.size < 1e-6:
            return True
        if self.model.family.linear and self.iterations > (2 if self.errors else 1):
            return True
        for j in range(self.model.k):
            magnitude += fabs(self.model.params[j]) * self.rank.rms[j]
            extent += fabs(self.model.params[j]) * self.sweep.sums.spread[j]
        # Far out in a tail the decrement vanishes however long the step is.
        if self.reach > min(0.01, 1e-7 * extent) * self.model.family.unit:
            return False
        return decrement <= (2e-15 * magnitude) ** 2 * fabs(self.sweep.sums.hessian[0])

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
