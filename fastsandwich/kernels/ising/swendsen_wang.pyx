"""Swendsen-Wang sweeps of an Ising lattice, drawing from NumPy's bit generators."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport exp, expm1, fabs
from libc.stdint cimport int8_t, int32_t, uint32_t, uint64_t

from fastsandwich.kernels.base.parallel cimport check, interrupted, run_balanced

import numpy as np

# Declared here, since a cimport from numpy.random would load it with the package.
cdef extern from "numpy/random/bitgen.h":
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void*) noexcept nogil
        uint32_t (*next_uint32)(void*) noexcept nogil
        double (*next_double)(void*) noexcept nogil

cdef enum:
    TABLE = 64  # cluster magnetisations up to this size have their flip probability tabulated

cdef struct Chain:
    int rows, cols
    bint periodic, local
    double beta, field
    Py_ssize_t sweeps
    uint64_t bond  # the probability of bonding a satisfied edge, times 2**32
    double flip[2 * TABLE + 1]
    double up[9]  # the probability of +1, by the neighbours' sum

cdef struct Scratch:
    int32_t* parent  # a forest of clusters in which no parent comes after its child
    int32_t* total
    int32_t* bonded

cdef struct Job:
    Chain chain
    int8_t* spins
    bitgen_t** streams
    int32_t* scratch
    Py_ssize_t lattices, stream_count, scratch_size
    int stop


cdef inline int32_t root(int32_t* parent, int32_t i) noexcept nogil:
    # Most trees are this shallow, and two sure steps cost less than one mispredicted branch.
    cdef int32_t top = parent[parent[i]]
    while parent[top] != top:
        parent[top] = parent[parent[top]]
        top = parent[top]
    parent[i] = top
    return top


cdef inline void unite(int32_t* parent, int32_t i, int32_t j) noexcept nogil:
    i, j = root(parent, i), root(parent, j)
    parent[max(i, j)] = min(i, j)


cdef void grow_clusters(
    const Chain* chain, const int8_t* s, Scratch scratch, bitgen_t* stream
) noexcept nogil:
    """Bond satisfied edges at random. Bonds are listed before use, to keep branches predictable."""
    cdef int32_t row, i, j, first, run, count, cols = chain.cols, sites = chain.rows * cols
    cdef int satisfied = -1 if chain.beta < 0 else 1
    cdef uint64_t bits, bond = chain.bond
    cdef int32_t left, above, across, down
    for row in range(chain.rows):
        run = first = row * cols
        count, above = 0, cols if row else 0
        for i in range(first, first + cols):
            bits = stream.next_uint64(stream.state)
            left = i - (i > first)
            across = (s[i] * s[left] == satisfied) & (<uint32_t>bits < bond)
            down = (s[i] * s[i - above] == satisfied) & (bits >> 32 < bond)
            run = i + ((run - i) & -across)
            scratch.parent[i], scratch.bonded[count] = run, i
            count += down
        for j in range(count if row else 0):
            unite(scratch.parent, scratch.bonded[j], scratch.bonded[j] - cols)
    if not chain.periodic:
        return
    for row in range(chain.rows + cols):
        i = row * cols if row < chain.rows else row - chain.rows
        j = i + cols - 1 if row < chain.rows else i + sites - cols
        if s[i] * s[j] == satisfied and stream.next_uint32(stream.state) < bond:
            unite(scratch.parent, i, j)


cdef void flip_clusters(
    const Chain* chain, int8_t* s, Scratch scratch, bitgen_t* stream
) noexcept nogil:
    """Give each root a sign, which its cluster inherits in one pass because parents come first."""
    cdef int32_t i, total, sites = chain.rows * chain.cols
    cdef int32_t* sign = scratch.total
    cdef uint64_t bits = 0
    cdef double chance
    if chain.field == 0:
        for i in range(sites):
            if i % 64 == 0:
                bits = stream.next_uint64(stream.state)
            sign[i] = 2 * <int>(bits >> (i % 64) & 1) - 1
            sign[i] = sign[scratch.parent[i]]
            s[i] *= sign[i]
        return
    for i in range(sites):
        scratch.total[i] = s[i]
    for i in range(sites - 1, 0, -1):
        scratch.total[scratch.parent[i]] += scratch.total[i] & -(scratch.parent[i] != i)
    for i in range(sites):
        total = scratch.total[i]
        if -TABLE <= total <= TABLE:
            chance = chain.flip[total + TABLE]
        else:
            chance = 1 / (1 + exp(2 * chain.field * total))
        sign[i] = 1 - 2 * (stream.next_double(stream.state) < chance)
        sign[i] = sign[scratch.parent[i]]
        s[i] *= sign[i]


cdef void heat_bath(const Chain* chain, int8_t* s, bitgen_t* stream) noexcept nogil:
    cdef int32_t row, col, i, near, cols = chain.cols, last = (chain.rows - 1) * cols
    # A site's edge to itself, on a torus with a side of one, is constant.
    cdef bint wrap_rows = chain.periodic and last, wrap_cols = chain.periodic and cols > 1
    for row in range(chain.rows):
        for col in range(cols):
            i = row * cols + col
            near = s[i - cols] if row else wrap_rows * s[i + last]
            near += s[i + cols] if i < last else wrap_rows * s[col]
            near += s[i - 1] if col else wrap_cols * s[i + cols - 1]
            near += s[i + 1] if col < cols - 1 else wrap_cols * s[i - col]
            s[i] = 2 * (stream.next_double(stream.state) < chain.up[near + 4]) - 1


cdef int stream_task(void* context, int worker, Py_ssize_t block) noexcept nogil:
    """Run the lattices of one stream, so that the draws do not depend on the number of threads."""
    cdef Job* job = <Job*>context
    cdef Py_ssize_t lattice = block, _, work = 0, sites = job.chain.rows * job.chain.cols
    cdef int32_t* start = job.scratch + worker * job.scratch_size
    cdef Scratch scratch = Scratch(start, start + sites, start + 2 * sites)
    cdef int8_t* s
    while lattice < job.lattices:
        s = job.spins + lattice * sites
        for _ in range(job.chain.sweeps):
            grow_clusters(&job.chain, s, scratch, job.streams[block])
            flip_clusters(&job.chain, s, scratch, job.streams[block])
            if job.chain.local:
                heat_bath(&job.chain, s, job.streams[block])
            work += sites
            if work > 100000:
                work = 0
                if interrupted() or job.stop:
                    job.stop = -1
                    return -1
        lattice += job.stream_count
    return 0


def sweep(
    int8_t[:, :, ::1] spins,
    double beta,
    double field,
    bint periodic,
    Py_ssize_t sweeps,
    bint local,
    list generators,
    int threads,
):
    """Update a stack of lattices in place; `local` adds a single-site sweep to each sweep."""
    cdef Job job
    cdef Chain* chain = &job.chain
    cdef int i, status, workers = min(threads, len(generators))
    chain.rows, chain.cols, chain.periodic = spins.shape[1], spins.shape[2], periodic
    chain.beta, chain.field, chain.sweeps, chain.local = beta, field, sweeps, local
    chain.bond = <uint64_t>(-expm1(-2 * fabs(beta)) * 4294967296.0 + 0.5)
    for i in range(-TABLE, TABLE + 1):
        chain.flip[i + TABLE] = 1 / (1 + exp(2 * field * i))
    for i in range(-4, 5):
        chain.up[i + 4] = 1 / (1 + exp(-2 * (beta * i + field)))
    cdef size_t[::1] streams = np.array(
        [<size_t>PyCapsule_GetPointer(bits.capsule, "BitGenerator") for bits in generators],
        np.uintp,
    )
    job.scratch_size = 2 * chain.rows * chain.cols + chain.cols + 32
    cdef int32_t[::1] scratch = np.empty(workers * job.scratch_size, np.int32)
    job.spins, job.streams, job.scratch = &spins[0, 0, 0], <bitgen_t**>&streams[0], &scratch[0]
    job.lattices, job.stream_count, job.stop = spins.shape[0], len(generators), 0
    with nogil:
        status = run_balanced(stream_task, &job, job.stream_count, workers)
    check(status)
