from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model


cdef void to_user(Model model, double* params, double* transform) noexcept nogil
cdef double vanishing_floor(
    Model model, const double* meat, const double* information, int size, const char* free,
    double trace, double squares, Factor factor, double* scratch,
) noexcept nogil
