cdef void log_factorials(const double* y, int count, double* out) noexcept nogil
