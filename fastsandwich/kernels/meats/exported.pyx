# build: per instruction set
"""The functions that the package's `__init__.pxd` declares and documents.

They make no Python object, so that a caller's threads never wait for the GIL.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.linalg cimport axpy, gram
from fastsandwich.kernels.base.simd cimport prefetch
from fastsandwich.kernels.base.tile cimport LD, TILE, round_up

from fastsandwich.errors import InputError

cdef enum:
    BLOCK = 8 * TILE  # rows between looks for Ctrl-C
    MOST_COLUMNS = 40000

cdef struct Job:
    const double* x
    Py_ssize_t n, k, row_step, column_step
    const double* weights
    bint squared  # the weights
    const int64_t* codes
    Py_ssize_t groups
    bint bad_code
    double* out  # the first worker's sums
    double* memory  # for each worker: scratch, then the sums of all but the first
    Py_ssize_t scratch, share


cdef inline double* sums_of(Job* job, int worker) noexcept nogil:
    return job.memory + worker * job.share + job.scratch if worker else job.out


cdef int add_products(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef double* weight = job.memory + worker * job.share
    cdef double* tile = weight + LD
    cdef const double* rows
    cdef Py_ssize_t t, start, count, i, j, step = job.row_step
    for t in range((min(<Py_ssize_t>BLOCK, job.n - block * BLOCK) + TILE - 1) // TILE):
        start = block * BLOCK + t * TILE
        count = min(<Py_ssize_t>TILE, job.n - start)
        if count < TILE:
            memset(weight, 0, 8 * LD * (job.k + 1))
        for j in range(job.k):
            rows = job.x + start * step + j * job.column_step
            if job.column_step == 1:  # each column fetches its share of the next tile
                for i in range(0, TILE, 8):
                    prefetch(job.x + (start + TILE) * step + j * TILE + i)
            for i in range(count):
                tile[j * LD + i] = rows[i * step]
        for i in range(count if job.weights else 0):
            weight[i] = job.weights[start + i] * (job.weights[start + i] if job.squared else 1.0)
        gram(
            tile, job.k, weight if job.weights else <double*>NULL, round_up(count),
            sums_of(job, worker), job.k,
        )
    return 0


cdef int add_rows(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef double* sums = sums_of(job, worker)
    cdef double* target
    cdef const double* row
    cdef double weight
    cdef Py_ssize_t i, j, k = job.k, first = block * BLOCK, last = min(job.n, first + BLOCK)
    for i in range(first, last):
        if <uint64_t>job.codes[i] >= <uint64_t>job.groups:
            job.bad_code = True
            return 0
    for i in range(first, last):
        for j in range(0, k if i + 8 < last else 0, 8):
            prefetch(sums + job.codes[i + 8] * k + j)
        row, target = job.x + i * job.row_step, sums + job.codes[i] * k
        weight = job.weights[i] if job.weights else 1.0
        if job.column_step == 1:
            for j in range(k):
                target[j] += weight * row[j]
        else:
            for j in range(k):
                target[j] += weight * row[j * job.column_step]
    return 0


cdef int check_sizes(Py_ssize_t n, Py_ssize_t k, Py_ssize_t groups, int threads) except -1 nogil:
    if n < 0 or not 1 <= k <= MOST_COLUMNS or not 0 <= groups < 1LL << 40 or threads < 1:
        with gil:
            raise InputError(
                f"n and groups must not be negative, k must be from 1 to {<int>MOST_COLUMNS} and "
                f"threads positive; got n={n}, k={k}, groups={groups}, threads={threads}"
            )
    return 0


cdef int add_up(Job* job, parallel.Task task, Py_ssize_t size, int threads) except -1 nogil:
    """Fill the `size` values of `out`, adding the workers' sums in order."""
    # A worker must have more to read than to clear and merge.
    cdef int workers = max(1, min(<Py_ssize_t>threads, job.n * job.k // (50000 + 2 * size)))
    cdef int worker, status
    job.share = (job.scratch + (size if workers > 1 else 0) + 7) // 8 * 8
    cdef void* allocation = calloc(workers * job.share + 8, 8)
    if not allocation:
        raise MemoryError
    job.memory = <double*>((<size_t>allocation + 63) & ~<size_t>63)
    memset(job.out, 0, 8 * size)
    status = parallel.run(task, job, (job.n + BLOCK - 1) // BLOCK, workers)
    for worker in range(1, workers):
        axpy(1, sums_of(job, worker), job.out, size)
    free(allocation)
    return status


cdef int products(Job job, int threads) except -1 nogil:
    cdef Py_ssize_t i, j, k = job.k
    check_sizes(job.n, k, 0, threads)
    job.scratch = LD * (k + 1)
    add_up(&job, add_products, k * k, threads)
    for i in range(k):
        for j in range(i):
            job.out[j * k + i] = job.out[i * k + j]
    return 0


cdef inline Job new_job(
    const double* x, Py_ssize_t n, Py_ssize_t k, Py_ssize_t row_step, Py_ssize_t column_step,
    const double* weights, bint squared, double* out,
) noexcept nogil:
    return Job(x, n, k, row_step, column_step, weights, squared, NULL, 0, False, out, NULL, 0, 0)


cdef api int cross_products(
    const double* x, Py_ssize_t n, Py_ssize_t k, Py_ssize_t row_step, Py_ssize_t column_step,
    const double* weights, double* out, int threads,
) except -1 nogil:
    return products(new_job(x, n, k, row_step, column_step, weights, False, out), threads)


cdef api int cluster_sums(
    const double* x, Py_ssize_t n, Py_ssize_t k, Py_ssize_t row_step, Py_ssize_t column_step,
    const double* weights, const int64_t* codes, Py_ssize_t groups, double* out, int threads,
) except -1 nogil:
    cdef Job job = new_job(x, n, k, row_step, column_step, weights, False, out)
    check_sizes(n, k, groups, threads)
    job.codes, job.groups, job.bad_code = codes, groups, n and not codes
    if not job.bad_code:
        add_up(&job, add_rows, groups * k, threads)
    if job.bad_code:
        with gil:
            raise InputError(f"every row needs a code from 0 to groups - 1 = {groups - 1}")
    return 0


cdef api int meat(
    const double* x, Py_ssize_t n, Py_ssize_t k, Py_ssize_t row_step, Py_ssize_t column_step,
    const double* weights, const int64_t* codes, Py_ssize_t groups, double* out, int threads,
) except -1 nogil:
    if not codes:
        return products(new_job(x, n, k, row_step, column_step, weights, True, out), threads)
    check_sizes(n, k, groups, threads)
    cdef double* sums = <double*>calloc(groups * k + 1, 8)
    if not sums:
        raise MemoryError
    try:
        cluster_sums(x, n, k, row_step, column_step, weights, codes, groups, sums, threads)
        cross_products(sums, groups, k, k, 1, NULL, out, threads)
    finally:
        free(sums)
    return 0
