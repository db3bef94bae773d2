from fastsandwich.kernels.base.ahead cimport Ahead


cdef void gram(
    const double* x, int k, const double* weight, int padded, double* out, Py_ssize_t ld,
    Ahead* ahead=*,
) noexcept nogil
cdef void dots(
    const double* x, int k, const double* u, int padded, double* out, Ahead* ahead=*
) noexcept nogil
cdef void combine(
    const double* x, int k, const double* beta, const double* base, int padded, double* out,
    Ahead* ahead=*,
) noexcept nogil
cdef void squared_norms(
    const double* x, int k, const double* root, int padded, double* out, Ahead* ahead=*
) noexcept nogil
cdef void largest(const double* x, int k, int padded, double* out) noexcept nogil
cdef double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil
cdef void axpy(double a, const double* x, double* y, Py_ssize_t n) noexcept nogil
cdef void inner_products(
    const double* a, int na, const double* b, int nb, Py_ssize_t ld, int length, double* out
) noexcept nogil
cdef void add_combinations(
    const double* weights, int count, const double* b, int nb, Py_ssize_t b_ld, int length,
    double* out, Py_ssize_t ld,
) noexcept nogil
