from fastsandwich.kernels.base.tile cimport Tile


cdef class Family:
    cdef readonly int predictors  # linear predictors over the whole design
    cdef readonly int ancillary  # further predictors that are one constant each
    cdef readonly double low, high  # the range of y
    cdef readonly double floor, ceiling  # y that only an infinite eta fits; NaN for none
    cdef readonly bint canonical  # `evaluate` leaves `expected` alone, since it equals h
    cdef readonly bint linear  # h is constant, so one Newton step is exact
    cdef readonly bint multimodal  # h can be negative, so there may be several maxima
    cdef readonly bint dispersed  # has a dispersion, estimated from Pearson residuals
    cdef readonly double unit  # a large change in eta: 1 on a log scale, infinity in the units of y
    cdef bint has_initial

    cdef void evaluate(self, Tile* tile) noexcept nogil
    cdef void initial(self, Tile* tile, double typical) noexcept nogil
    cdef double constant(self, Tile* tile) noexcept nogil
    cdef int escape(self, Tile* tile, const double* change, double tolerance) noexcept nogil
