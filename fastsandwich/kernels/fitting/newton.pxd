from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.rivals cimport Rivals
from fastsandwich.kernels.fitting.search cimport Search
from fastsandwich.kernels.fitting.separation cimport Rank
from fastsandwich.kernels.fitting.starts cimport Starts
from fastsandwich.kernels.fitting.step cimport Step
from fastsandwich.kernels.fitting.stopping cimport Stopping
from fastsandwich.kernels.fitting.sweep cimport Sweep


cpdef enum Status:
    INTERRUPTED = -1
    RUNNING = 0
    CONVERGED = 1
    BAD_INPUT = 2
    NO_ROWS = 3
    SEPARATED = 4
    NO_START = 5
    NOT_CONVERGED = 6


cdef class Newton:
    cdef readonly Model model
    cdef readonly Sweep sweep
    cdef public bint errors  # end on a FINAL pass at the estimate; refits need none
    cdef readonly int iterations
    cdef readonly double passes
    cdef Factor factor
    cdef Rank rank
    cdef Starts starts
    cdef Step step
    cdef Search search
    cdef Stopping stopping
    cdef Rivals rivals  # None for a concave likelihood
    cdef int flat  # how many parameters are `saturated` at the base
    cdef int leaps  # steps that were cut short for ending in a tail
    cdef int next_probe
    cdef bint based, ranked, rebased, settled, leapt

    cdef Status solve(self, bint warm) noexcept nogil
    cdef Status climb(self, bint warm, bint rival) noexcept nogil
    cdef void start(self, bint warm, bint sample) noexcept nogil
    cdef Status restart(self, bint found) noexcept nogil
    cdef Status give_up(self, Status status) noexcept nogil
    cdef Status request(self, int extra) noexcept nogil
    cdef double objective(self) noexcept nogil
    cdef Status advance(self) noexcept nogil
    cdef Status settle_rank(self) noexcept nogil
    cdef Status judge(self) noexcept nogil
    cdef Status backtrack(self, double value) noexcept nogil
    cdef int saturated(self) noexcept nogil
    cdef Status inspect(self) noexcept nogil
    cdef Status iterate(self) noexcept nogil
    cdef Status proceed(self, bint ill, double previous_reach) noexcept nogil
