from fastsandwich.kernels.families.family cimport Family


cpdef enum Kind:  # with gap(r) = log r - (r - 1)
    POWERS  # z, z**2 ... for z = (y - centre) / spread
    LOGS  # the same of log y
    GAMMA  # r - 1 and gap(r), for r = y / centre
    BETA  # log r, and the mean of the gaps of y and 1 - y, weighted by the centre and its rest

cdef struct Anchor:
    Kind kind
    bint mirrored  # BETA works on 1 - y, which has more digits near 1
    double centre, rest, scale, other_scale


cdef class Statistics(Family):
    cdef Anchor anchor
    cdef readonly double centre, spread
    cdef public double tilt  # the first score is less this much of the second
    cdef public Family base  # its `constant` is the log-likelihood's
    cdef double[4] mean
    cdef double[10] triangle

    cdef void place(self, double centre, double spread) noexcept nogil
    cdef void recentre(self, double* change) noexcept nogil
    cdef void first_two(self, const double* y, int n, double* first, double* second) noexcept nogil
