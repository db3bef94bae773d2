cdef enum:
    TILE_BITS = 8
    TILE = 256
    BLOCK_BITS = 14  # a block of states stays in the second-level cache
    MOMENTS = 6

cdef struct Strip:
    int width, planes
    bint periodic, negative
    double strength, field  # |beta| and |field|
    Py_ssize_t size, pitch  # states in a plane, padded to a vector; doubles between planes
    # For a tile's states, given the two spins next to it: weight, broken edges, opposed spins.
    double weight[4][TILE]
    double broken[4][TILE]
    double opposed[TILE]

cdef void tabulate(Strip* strip) noexcept nogil
cdef (int, int) column_counts(const Strip* strip, Py_ssize_t state) noexcept nogil
cdef void couple_block(const Strip* strip, double* x) noexcept nogil
cdef void couple_rows(
    const Strip* strip, double* x, Py_ssize_t count, int bit, int bits
) noexcept nogil
cdef void weigh_block(
    const Strip* strip, double* x, Py_ssize_t first, const double* centre, double* sums
) noexcept nogil
