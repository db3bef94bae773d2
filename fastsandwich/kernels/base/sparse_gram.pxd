from fastsandwich.kernels.base.ahead cimport Ahead


cdef bint sparse_gram(
    const double* x, int k, const double* weight, int padded, double* out, Py_ssize_t ld,
    Ahead* ahead,
) noexcept nogil
