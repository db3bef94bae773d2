from fastsandwich.kernels.ising.ising_modes cimport Coupling
from fastsandwich.kernels.ising.jet cimport Jet


cdef Jet ordered_correction(const Coupling* c, Py_ssize_t n, Py_ssize_t m) noexcept nogil
cdef Jet disordered_correction(
    const Coupling* c, Py_ssize_t n, Py_ssize_t m, bint negative
) noexcept nogil
cdef Jet log_frustration(const Coupling* c, Py_ssize_t n, Py_ssize_t m) noexcept nogil
