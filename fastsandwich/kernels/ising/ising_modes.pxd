from fastsandwich.kernels.ising.jet cimport Jet


# Kramers-Wannier duality makes every mode a function of q = min(s, 1/s), with s = sinh 2|beta|.
cdef struct Coupling:
    double strength  # |beta|
    bint ordered  # beyond the critical point
    Jet q, log_q

# Sums of log1p(-t**2)/2 and of atanh(t), so that the sums of log1p(+-t) are even +- odd.
cdef struct Tails:
    Jet even, odd

cdef Coupling coupling(double strength) noexcept nogil
cdef Jet log_tau(const Coupling* c, double sine) noexcept nogil
cdef void bulk(
    const Coupling* c, const double* sines, Py_ssize_t n, Jet* odd, Jet* excess
) noexcept nogil
cdef Tails mode_sum(
    const Coupling* c, Py_ssize_t n, Py_ssize_t first, double power, Jet shift
) noexcept nogil
cdef Tails mode_mean(const Coupling* c, double power, Jet shift) noexcept nogil
cdef Tails log_mode_sum(
    const Coupling* c, Py_ssize_t n, Py_ssize_t first, double power
) noexcept nogil
cdef Jet rescaling(Jet leading) noexcept nogil
