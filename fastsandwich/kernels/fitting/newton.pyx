"""Newton: the one solver, as a step from the sums of a pass to the next pass or a status.

Passes are the cost. `Starts` makes the first ones cheap, `Step` and `Search` choose the next point,
and `Stopping` foresees the last pass, which sums the meat as well. `Rank` takes over when a pivot
or a step suggests that some estimate does not exist.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.joint_rank cimport JointRank
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.rivals cimport Rivals
from fastsandwich.kernels.fitting.search cimport Search
from fastsandwich.kernels.fitting.separation cimport (
    AGAIN, COMPLETE_SEPARATION, REDUCED, Finding, Rank,
)
from fastsandwich.kernels.fitting.starts cimport Starts
from fastsandwich.kernels.fitting.step cimport Step
from fastsandwich.kernels.fitting.stopping cimport LAST, NO_HESSIAN, Next, Stopping
from fastsandwich.kernels.fitting.sweep cimport Sums, Sweep, Want

cdef int MAX_ITERATIONS = 200
cdef int FINAL = Want.FINAL | Want.FINGERPRINT


cdef class Newton:
    def __init__(self, Model model not None, int threads):
        self.model, self.sweep, self.errors = model, Sweep(model, threads), True
        self.factor = Factor(model.size, threads)
        self.rank = (JointRank if model.family.predictors > 1 else Rank)(model, self.factor)
        self.starts, self.step = Starts(self.sweep, self.factor), Step(self.sweep, self.factor)
        self.search, self.stopping = Search(self.step), Stopping(self.step)
        self.rivals = Rivals(self.sweep, self.factor) if model.family.multimodal else None

    def __call__(self, bint warm=False):
        """Fit the model's rows, and return the status."""
        cdef Status status
        with nogil:
            status = self.solve(warm)
        return Status(parallel.check(status))

    def begin(self, bint warm):
        """For a caller who runs the passes: set the sweep's first `want`."""
        self.passes, self.stopping.hessian_cost = 0, 1
        self.start(warm, False)

    def next(self):
        """For a caller who runs the passes: take in the sweep's sums and set its next `want`."""
        cdef Status status = self.advance()
        parallel.check(self.factor.status)
        return Status(status)

    def bread(self):
        """The inverse of minus the last Hessian, over the free parameters."""
        return self.factor.invert(self.model.free)

    cdef Status solve(self, bint warm) noexcept nogil:
        """A warm start leads to the nearest maximum, and a cold one to the highest it can find."""
        cdef bint errors = self.errors
        self.passes, self.stopping.hessian_cost = 0, 1.5 + self.model.size / 55.0
        cdef Status status = self.climb(warm, False)
        if status != CONVERGED or warm or self.rivals is None or not self.rivals.begin():
            return status
        self.errors = False
        while status != INTERRUPTED and self.rivals.next():
            status = self.climb(True, True)
            if status == CONVERGED:
                self.rivals.compare()
        self.errors = errors
        return status if status == INTERRUPTED else self.climb(True, False)

    cdef Status climb(self, bint warm, bint rival) noexcept nogil:
        cdef Status status = RUNNING
        self.start(warm, not warm)
        while status == RUNNING and not self.factor.status:
            if rival and (self.sweep.want & Want.INITIAL or self.iterations > 50):
                return NOT_CONVERGED
            status = INTERRUPTED if self.sweep.run() else self.advance()
        return INTERRUPTED if self.factor.status else status

    cdef void start(self, bint warm, bint sample) noexcept nogil:
        self.ranked = self.rebased = self.settled = False
        self.factor.status = self.rank.failures = 0
        self.starts.begin(warm, sample)
        self.restart(True)

    cdef Status restart(self, bint found) noexcept nogil:
        """Forget the steps so far, now that `starts` has moved on or run out."""
        self.based, self.iterations, self.next_probe = False, 0, 4
        self.leaps, self.leapt = 0, False
        return RUNNING if found else NO_START

    cdef Status give_up(self, Status status) noexcept nogil:
        """What fails on a sample may yet work on more rows."""
        return self.restart(self.starts.enlarge(False)) if self.sweep.stride > 1 else status

    cdef Status request(self, int extra) noexcept nogil:
        self.sweep.want = Want.SCORE | Want.HESSIAN | extra
        return RUNNING

    cdef double objective(self) noexcept nogil:
        return self.sweep.sums.totals.loglik - self.starts.penalty()

    cdef Status advance(self) noexcept nogil:
        cdef Sums* sums = self.sweep.sums
        cdef int j, want = self.sweep.want
        self.passes += 1.0 / self.sweep.stride
        if sums.totals.invalid:
            return BAD_INPUT
        for j in range(self.model.k if want & Want.SPREAD and not self.ranked else 0):
            if sums.spread[j] and not (  # squares must exist, or the column would seem collinear
                1e-140 <= sums.spread[j] <= 1e140
                and 1e-300 < sums.totals.weight * sums.spread[j] ** 2 < 1e300
            ):
                return BAD_INPUT
        if want & Want.GRAM:
            return self.settle_rank()
        if sums.totals.rows == 0:
            return self.give_up(NO_ROWS)
        if self.settled:
            return CONVERGED
        if want & Want.INITIAL:
            return RUNNING if self.starts.guess() else BAD_INPUT
        return self.judge()

    cdef Status settle_rank(self) noexcept nogil:
        cdef Finding finding = self.rank.advance(self.sweep.sums)
        if finding == COMPLETE_SEPARATION:
            return SEPARATED
        if finding == AGAIN:
            return RUNNING
        if finding != REDUCED:
            self.search.move()
            return self.request(Want.SPREAD)
        self.based, self.next_probe = False, self.iterations + 3
        self.starts.resume(self.rank.probing)
        cdef bint last = self.model.family.linear and self.errors
        return self.request(Want.SPREAD | (FINAL if last else 0))

    cdef Status judge(self) noexcept nogil:
        """Decide by its likelihood whether to step from the point that the last pass evaluated."""
        cdef Sums* sums = self.sweep.sums
        cdef double value = self.objective(), noise = 1e-11 * sums.totals.magnitude
        cdef bint finite = isfinite(noise + sums.totals.squares + sums.hessian[0])
        if not self.based:
            if not finite or self.starts.absurd():
                return self.restart(self.starts.next())
            return self.inspect()
        if not finite:
            return self.backtrack(NAN)
        if self.model.family.linear or self.sweep.want & Want.EXPECTED or (
            self.search.fraction * self.stopping.size <= 1e-6
        ):
            return self.inspect()
        if value < self.search.best_value - noise:
            return self.backtrack(value)
        cdef double slope = self.step.slope() - self.starts.drag(self.step.vector)
        if slope > noise and self.search.lengthen(value, slope):
            return self.request(self.sweep.want & Want.SPREAD)
        return self.inspect()

    cdef Status backtrack(self, double value) noexcept nogil:
        self.search.shorten(value)
        # A vast step that fails shows a row of great leverage, which the lender did not see.
        if self.starts.borrowed and self.search.rejections > (
            4 if self.step.reach < 100 * self.model.family.unit else 0
        ):
            return self.restart(self.starts.distrust())
        if self.search.rejections > 40:
            return self.give_up(NOT_CONVERGED)
        return self.request(self.sweep.want & Want.SPREAD)

    cdef int saturated(self) noexcept nogil:
        """The number of parameters that only rows far out in a tail inform.

        Their derivatives vanish in rounding, so steps neither return nor show a separation.
        """
        cdef Sums* sums = self.sweep.sums
        cdef double least = 1e-8 * sums.hessian[0] / sums.totals.count
        cdef int j, k = self.model.k, count = 0
        if self.sweep.stride > 1 or isnan(self.model.family.floor):
            return 0
        if self.model.family.high < DBL_MAX:  # then every row may be in a tail at once
            least = max(least, 1e-16 * sums.totals.weight / sums.totals.count)
        for j in range(k * self.model.family.predictors):
            if self.model.free[j]:
                count += fabs(self.factor.pivots[j]) <= least * sums.spread[j % k] ** 2
        return count

    cdef Status inspect(self) noexcept nogil:
        """Factor the Hessian, and deal with pivots that are negative or vanish."""
        cdef Sums* sums = self.sweep.sums
        cdef int want = self.sweep.want
        cdef bint ranking = self.sweep.stride == 1 and not self.ranked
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
        # But if step after step insists on it, that is where the maximum lies.
        if self.based and flat > self.flat and self.search.fraction * self.step.reach > 3 and (
            not isnan(self.model.family.ceiling) and self.leaps < 3
        ):
            self.leapt = True
            return self.backtrack(NAN)
        self.leaps += self.leapt
        self.flat, self.leapt = flat, False
        if not want & Want.EXPECTED and self.step.needs_expected():
            return self.request(Want.EXPECTED | want & Want.SPREAD)
        self.ranked |= ranking
        if ranking and self.factor.skipped:
            # A short step needs no search, so the pass after the drop may as well be at its end.
            self.step.propose()
            if self.model.family.linear or self.step.reach < self.model.family.unit / 2 < INFINITY:
                self.search.begin(0)
                self.search.move()
            self.rank.examine()
            self.sweep.want = Want.GRAM
            return RUNNING
        if self.starts.borrowed and flat:
            return self.restart(self.starts.distrust())
        if want & Want.EXPECTED:
            self.step.blend()
        return self.iterate()

    cdef Status iterate(self) noexcept nogil:
        """Propose the next step, and stop if it is too short to matter."""
        cdef Sums* sums = self.sweep.sums
        cdef int j, want = self.sweep.want
        cdef double previous_reach = self.step.reach if self.based else INFINITY
        cdef bint ill = False
        self.step.propose()
        self.search.begin(self.objective())
        self.stopping.measure(not self.based)
        self.iterations += 1
        self.based = True
        if self.sweep.stride > 1:  # where a step within the sample's noise is short enough
            self.search.move()
            if self.stopping.size < 0.3 or (
                self.step.decrement < sums.totals.squares / fabs(sums.hessian[0])
            ):
                return self.restart(self.starts.enlarge(True))
            return self.request(0) if self.iterations < 25 else self.give_up(NOT_CONVERGED)
        for j in range(self.model.k if want & Want.HESSIAN else 0):
            ill |= self.rank.ill_conditioned(j)
        if (
            ill and not self.rebased or self.factor.skipped or self.factor.indefinite
            or want & Want.EXPECTED or self.stopping.age
        ) or not (
            self.model.family.linear and self.iterations > (2 if self.errors else 1)
            or self.stopping.converged(self.rank.rms, self.errors)
        ):
            return self.proceed(ill, previous_reach)
        if self.errors and not self.stopping.representable():
            return BAD_INPUT
        self.search.move()
        self.settled = True
        if want & Want.FINAL or not self.errors:
            return CONVERGED
        self.sweep.want = Want.SCORE | FINAL
        return RUNNING

    cdef Status proceed(self, bint ill, double previous_reach) noexcept nogil:
        """Take the step, unless it is so like the last that it may point along a separation."""
        # Positive means are a wall, along which a concave fit may have to creep to its maximum.
        if self.iterations >= MAX_ITERATIONS * (10 if self.starts.positive() else 1):
            return NOT_CONVERGED
        self.rebased = ill
        if ill:
            self.rank.rebase()
        if (
            self.model.family.low <= self.model.family.floor and self.iterations >= self.next_probe
            and self.step.reach > max(0.02, 0.6 * previous_reach)
            and self.model.separations < self.model.size
        ):
            self.next_probe = self.iterations + 2 + self.iterations // 8
            self.rank.probe(self.step.vector, self.sweep.sums.totals.rows)
            self.sweep.want = Want.GRAM
            return RUNNING
        self.search.move()
        self.request(Want.SPREAD if ill else 0)
        cdef Next forecast = self.stopping.forecast()
        if not ill and (self.model.family.linear or forecast == NO_HESSIAN):
            self.sweep.want = Want.SCORE
        if self.errors and (self.model.family.linear or forecast == LAST):
            self.sweep.want |= FINAL
        return RUNNING
