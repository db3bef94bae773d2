"""log Z of a zero-field Ising torus (Kaufman 1949), with its first two derivatives in beta."""

from libc cimport math
from libc.math cimport M_LN2, M_PI, fabs
from libc.stdlib cimport free, malloc

from fastsandwich.kernels.base.parallel cimport check, run_balanced
from fastsandwich.kernels.ising.ising_finite_size cimport (
    disordered_correction,
    log_frustration,
    ordered_correction,
)
from fastsandwich.kernels.ising.ising_modes cimport (
    Coupling,
    Tails,
    bulk,
    coupling,
    log_mode_sum,
    log_tau,
)
from fastsandwich.kernels.ising.jet cimport (
    Jet,
    add,
    constant,
    exp,
    jet,
    log,
    log_cosh,
    log_sinh_exp,
    scale,
    sub,
)

# The low-temperature series of the free energy: coefficients of exp(-4 beta)**j, from j = 2.
cdef double[7] LOW_TEMPERATURE = [1, 2, 9 / 2.0, 12, 112 / 3.0, 130, 1961 / 4.0]

cdef struct Torus:
    Py_ssize_t n, m  # n <= m
    double* sines  # sin(pi l/2n)**2 for l = 1, ..., n

cdef struct Job:
    Torus torus
    const Py_ssize_t* widths
    const double* beta
    Jet* out
    Py_ssize_t count, block


cdef Jet four_products(const Torus* torus, const Coupling* c, bint negative) noexcept nogil:
    """Kaufman's products, regrouped as three terms that are smooth at the critical point."""
    cdef Py_ssize_t n = torus.n, m = torus.m
    cdef bint seam_n = negative and n % 2, seam_m = negative and m % 2
    cdef Jet common, excess, total = constant(0)
    cdef Jet terms[3]
    cdef Tails odd, even
    cdef int i, largest = 0
    bulk(c, torus.sines, n, &common, &excess)
    # log(lambda) gains 2 log(s) when q = 1/s, and every mode has a factor of 2.
    cdef Jet each = sub(constant(M_LN2 / 2), c.log_q if c.ordered else constant(0))
    common, excess = scale(m, add(common, scale(n, each))), sub(excess, each)

    # The zero mode gives (exp(2 beta) - 1)**m +- (1 + exp(-2 beta))**m.
    cdef double e = math.expm1(2 * c.strength), r = 1 / (e + 2)
    terms[0] = constant(0)
    terms[1] = scale(m, add(excess, jet(math.log(e), 2 + 2 / e, -4 * (e + 1) / (e * e))))
    terms[2] = scale(m, add(excess, jet(math.log1p(1 / (e + 1)), -2 * r, 4 * r * (1 - r))))

    if seam_n or m * log_tau(c, torus.sines[0]).v > -100:
        odd, even = log_mode_sum(c, n, 1, m), log_mode_sum(c, n, 2, m)
        terms[0] = add(odd.even, hyperbolic(odd.odd, seam_n))
        terms[1] = add(terms[1], add(even.even, hyperbolic(even.odd, seam_n)))
        terms[2] = add(terms[2], add(even.even, hyperbolic(even.odd, not seam_n)))
    else:
        terms[2].v = -math.INFINITY

    cdef double sign
    for i in range(3):
        largest = i if terms[i].v > terms[largest].v else largest
    for i in range(3):
        sign = -1 if seam_m and (i == 0) == seam_n else 1
        total = add(total, scale(sign, exp(sub(terms[i], terms[largest]))))
    if total.v < 0.05:
        return add(unfrustrated(torus, c), log_frustration(c, n, m))
    return add(common, add(terms[largest], log(total)))


cdef inline Jet hyperbolic(Jet x, bint sinh) noexcept nogil:
    return log_sinh_exp(x) if sinh else log_cosh(exp(x))


cdef Jet unfrustrated(const Torus* torus, const Coupling* c) noexcept nogil:
    if c.strength < 1.5:
        return four_products(torus, c, False)
    # The variance is now far below the rounding of Kaufman's sums.
    cdef Jet site = constant(0)
    cdef int j
    for j in range(8, 1, -1):
        site = add(site, scale(LOW_TEMPERATURE[j - 2], exp(scale(-4 * j, jet(c.strength, 1, 0)))))
    site = scale(<double>torus.n * torus.m, add(site, jet(2 * c.strength, 2, 0)))
    return add(add(site, constant(M_LN2)), ordered_correction(c, torus.n, torus.m))


cdef Jet evaluate(const Torus* torus, double beta) noexcept nogil:
    cdef Coupling c
    cdef Jet result
    cdef double strength = max(fabs(beta), 1e-20)
    if beta >= 0 or not (torus.n % 2 or torus.m % 2):
        c = coupling(min(strength, 1e3))
        result = unfrustrated(torus, &c)
    else:
        c = coupling(min(strength, 20))
        result = four_products(torus, &c, True)
    # Only ground states count past those bounds, so log Z goes on as a straight line.
    if strength > c.strength:
        result = jet(result.v + (strength - c.strength) * result.d, result.d, 0)
    return jet(result.v, -result.d if beta < 0 else result.d, max(result.dd, 0))


cdef Jet torus_log_z(const Torus* torus, double beta) noexcept nogil:
    if torus.m == 1:
        return jet(M_LN2 + 2 * beta, 2, 0)
    cdef Jet result = evaluate(torus, beta)
    cdef double node = 0.5 - math.sqrt(1 / 12.0), variance
    if fabs(beta) < 1e-4:
        # The mean is too small for its rounding: integrate the variance by Gauss's rule instead.
        variance = evaluate(torus, node * beta).dd + evaluate(torus, (1 - node) * beta).dd
        result.d = (torus.m if torus.n == 1 else 0) + beta * variance / 2
    return result


cdef int log_z_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i
    for i in range(block * job.block, min((block + 1) * job.block, job.count)):
        job.out[i] = torus_log_z(&job.torus, job.beta[i])
    return 0


cdef int fill(Job* job, Py_ssize_t rows, Py_ssize_t cols, int threads) except -1:
    cdef Py_ssize_t i, n = min(rows, cols)
    cdef double* sines = <double*>malloc(n * sizeof(double))
    cdef int status
    if not sines:
        raise MemoryError()
    job.torus, job.block = Torus(n, max(rows, cols), sines), 1 + 20000 // (n + 200)
    with nogil:
        for i in range(n):
            sines[i] = math.sin(M_PI * (i + 1) / (2 * n)) ** 2
        status = run_balanced(log_z_block, job, (job.count + job.block - 1) // job.block, threads)
    free(sines)
    return check(status)


def log_z(
    Py_ssize_t rows, Py_ssize_t cols, const double[::1] beta, double[:, ::1] out, int threads
):
    """Fill each row of `out` with log Z and its two derivatives."""
    cdef Job job
    if beta.shape[0]:
        job.beta, job.out, job.count = &beta[0], <Jet*>&out[0, 0], beta.shape[0]
        fill(&job, rows, cols, threads)


def log_z_at(Py_ssize_t rows, Py_ssize_t cols, double beta):
    """The same for one beta, without the cost of arrays."""
    cdef Job job
    cdef Jet result
    job.beta, job.out, job.count = &beta, &result, 1
    fill(&job, rows, cols, 1)
    return result.v, result.d, result.dd


cdef int correction_block(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Coupling c
    cdef Py_ssize_t i
    for i in range(block * job.block, min((block + 1) * job.block, job.count)):
        c = coupling(min(max(fabs(job.beta[i]), 1e-300), 1e3))
        if c.ordered:
            job.out[i] = ordered_correction(&c, job.widths[i], job.torus.m)
        else:
            job.out[i] = disordered_correction(&c, job.widths[i], job.torus.m, job.beta[i] < 0)
        if job.beta[i] < 0:
            job.out[i].d = -job.out[i].d
    return 0


def corrections(
    const Py_ssize_t[::1] widths,
    Py_ssize_t length,
    const double[::1] beta,
    double[:, ::1] out,
    int threads,
):
    """Fill `out` with log Z less its bulk term, for widths <= length and beta > -BETA_C."""
    cdef Job job
    cdef int status = 0
    if beta.shape[0]:
        job.widths, job.beta, job.out = &widths[0], &beta[0], <Jet*>&out[0, 0]
        job.torus.m, job.count, job.block = length, beta.shape[0], 64
        with nogil:
            status = run_balanced(correction_block, &job, (job.count + 63) // 64, threads)
    check(status)
