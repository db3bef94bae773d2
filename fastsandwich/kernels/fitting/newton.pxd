from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.separation cimport Rank
from fastsandwich.kernels.fitting.starts cimport Starts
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
    cdef list memory
    cdef double* base  # the last accepted parameters
    cdef double* step  # from there
    cdef double loglik  # at the base
    cdef double fraction  # of the step being tried
    cdef double size, reach  # of the step: relative, and in units of the linear predictor
    cdef int flat  # how many parameters are `saturated` at the base
    cdef bint based, ranked, rebased, settled
    cdef int rejections, next_probe

    cdef void start(self, bint warm, bint sample) noexcept nogil
    cdef Status advance(self) noexcept nogil
    cdef Status solve(self, bint warm) noexcept nogil
    cdef Status request(self, int extra) noexcept nogil
    cdef Status restart(self, bint found) noexcept nogil
    cdef Status give_up(self, Status status) noexcept nogil
    cdef int saturated(self) noexcept nogil
    cdef double objective(self) noexcept nogil
    cdef bint representable(self) noexcept nogil
    cdef Status settle_rank(self) noexcept nogil
    cdef Status backtrack(self) noexcept nogil
    cdef Status iterate(self) noexcept nogil
    cdef double propose(self) noexcept nogil
    cdef bint converged(self, double decrement, double previous) noexcept nogil
    cdef void move(self) noexcept nogil
