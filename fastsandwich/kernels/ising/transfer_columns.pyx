# build: per instruction set
"""One column of the Ising transfer matrix, applied to a vector over the 2**width column states.

A configuration weighs exp(-2 |beta| U - 2 |field| N), where U counts the edges that oppose the
sign of beta and N the spins that oppose the field. The vector has up to six planes: the weight
times 1, U, U**2, N, UN and N**2. No weight exceeds 1, and no sum of weights cancels.
"""

from libc.stdint cimport uint32_t

from fastsandwich.kernels.base.simd cimport LANES, exp, splat, total, vec


cdef struct Powers:  # of U
    vec zero, one, two


cdef inline int ones(uint32_t x) noexcept nogil:
    x -= (x >> 1) & 0x55555555U
    x = (x & 0x33333333U) + ((x >> 2) & 0x33333333U)
    return <uint32_t>(((x + (x >> 4)) & 0x0F0F0F0FU) * 0x01010101U) >> 24


cdef inline int broken_edges(const Strip* strip, uint32_t chain, int edges) noexcept nogil:
    cdef int unlike = ones((chain ^ (chain >> 1)) & ((1U << edges) - 1))
    return edges - unlike if strip.negative else unlike


cdef (int, int) column_counts(const Strip* strip, Py_ssize_t state) noexcept nogil:
    """U and N within one column."""
    cdef uint32_t ring = state | (state & 1) << strip.width
    return broken_edges(strip, ring, strip.width - 1 + strip.periodic), ones(state)


cdef void tabulate(Strip* strip) noexcept nogil:
    cdef int i, side, count = min(strip.size, <Py_ssize_t>TILE)
    for side in range(4 if strip.width > TILE_BITS else 1):
        for i in range(count):
            strip.opposed[i] = ones(i)
            if strip.width <= TILE_BITS:
                strip.broken[side][i] = column_counts(strip, i)[0]
                continue
            strip.broken[side][i] = broken_edges(strip, i | (side & 1) << TILE_BITS, TILE_BITS)
            if strip.periodic:
                strip.broken[side][i] += broken_edges(strip, (i & 1) | (side & 2), 1)
        for i in range(count):
            strip.weight[side][i] = exp(
                -2 * (strip.strength * strip.broken[side][i] + strip.field * strip.opposed[i])
            )
    for i in range(1 << strip.width, count):
        strip.weight[0][i] = 0


cdef inline Powers load(const double* x, Py_ssize_t pitch, int order) noexcept nogil:
    cdef Powers p
    p.zero = (<const vec*>x)[0]
    p.one = (<const vec*>(x + pitch))[0] if order > 1 else p.zero
    p.two = (<const vec*>(x + 2 * pitch))[0] if order > 2 else p.zero
    return p


cdef inline void store(double* x, Py_ssize_t pitch, int order, Powers p) noexcept nogil:
    (<vec*>x)[0] = p.zero
    if order > 1:
        (<vec*>(x + pitch))[0] = p.one
    if order > 2:
        (<vec*>(x + 2 * pitch))[0] = p.two


cdef inline Powers join(Powers kept, Powers broken, vec u) noexcept nogil:
    """Sum over the spin across one edge: breaking the edge costs u and raises U by one."""
    cdef vec raised = broken.one + broken.zero
    kept.zero += u * broken.zero
    kept.one += u * raised
    kept.two += u * (broken.two + broken.one + raised)
    return kept


cdef inline vec exchange(vec v, int stride) noexcept nogil:
    cdef vec result
    cdef int lane
    for lane in range(LANES):
        (<double*>&result)[lane] = (<double*>&v)[(lane ^ stride) % LANES]
    return result


cdef inline Powers join_lanes(Powers p, vec u, int stride, bint negative) noexcept nogil:
    cdef Powers other
    other.zero, other.one = exchange(p.zero, stride), exchange(p.one, stride)
    other.two = exchange(p.two, stride)
    return join(other, p, u) if negative else join(p, other, u)


cdef inline void lanes_pass(
    const Strip* strip, double* x, Py_ssize_t count, int order
) noexcept nogil:
    """The edges of the rows whose bits index the lanes of a vector."""
    cdef vec u = splat(exp(-2 * strip.strength))
    cdef Py_ssize_t i, pitch = strip.pitch
    cdef int width = strip.width
    cdef bint negative = strip.negative
    cdef Powers p
    for i in range(count // LANES):
        p = load(x + i * LANES, pitch, order)
        if LANES > 1:
            p = join_lanes(p, u, 1, negative)
        if LANES > 2 and width > 1:
            p = join_lanes(p, u, 2, negative)
        if LANES > 4 and width > 2:
            p = join_lanes(p, u, 4, negative)
        store(x + i * LANES, pitch, order, p)


cdef inline void rows_pass(
    const Strip* strip, double* x, Py_ssize_t count, Py_ssize_t groups, int bit, int bits, int order
) noexcept nogil:
    """The edges of one row or two, for `count` states at the start of each group."""
    cdef vec u = splat(exp(-2 * strip.strength))
    cdef Py_ssize_t i, group, pitch = strip.pitch, stride = <Py_ssize_t>1 << bit
    # A negative beta favours the opposite spin, which reverses the order of the results.
    cdef Py_ssize_t start = ((1 << bits) - 1) * stride if strip.negative else 0
    cdef Py_ssize_t step = -stride if strip.negative else stride
    cdef Powers a, b, c, d
    cdef double* at
    for group in range(groups):
        for i in range(count // LANES):
            at = x + (group << bits) * stride + i * LANES
            a, b = load(at, pitch, order), load(at + stride, pitch, order)
            a, b = join(a, b, u), join(b, a, u)
            if bits == 2:
                c, d = load(at + 2 * stride, pitch, order), load(at + 3 * stride, pitch, order)
                c, d = join(c, d, u), join(d, c, u)
                a, b, c, d = join(a, c, u), join(b, d, u), join(c, a, u), join(d, b, u)
                store(at + start + 2 * step, pitch, order, c)
                store(at + start + 3 * step, pitch, order, d)
            store(at + start, pitch, order, a)
            store(at + start + step, pitch, order, b)


cdef inline void any_pass(
    const Strip* strip, double* x, Py_ssize_t count, Py_ssize_t groups, int bit, int bits, int order
) noexcept nogil:
    if bits == 0:
        lanes_pass(strip, x, count, order)
    elif bits == 1:
        rows_pass(strip, x, count, groups, bit, 1, order)
    else:
        rows_pass(strip, x, count, groups, bit, 2, order)


cdef void sweep(
    const Strip* strip, double* x, Py_ssize_t count, Py_ssize_t groups, int bit, int bits
) noexcept nogil:
    """Edges mix only planes with the same power of N. Each call is compiled for its constants."""
    if strip.planes >= 3:
        any_pass(strip, x, count, groups, bit, bits, 3)
    if strip.planes == 2 or strip.planes == 6:
        any_pass(strip, x + (strip.planes // 6) * 3 * strip.pitch, count, groups, bit, bits, 2)
    if strip.planes == 1 or strip.planes == 6:
        any_pass(strip, x + (strip.planes // 6) * 5 * strip.pitch, count, groups, bit, bits, 1)


cdef void couple_bits(const Strip* strip, double* x, int top) noexcept nogil:
    """Every row below `top`, depth first, so that most passes run in the first-level cache."""
    cdef int i, bits, bit = ones(LANES - 1)
    if top > 11:
        for i in range(4):
            couple_bits(strip, x + (i << (top - 2)), top - 2)
        sweep(strip, x, 1 << (top - 2), 1, top - 2, 2)
        return
    sweep(strip, x, max(1 << top, <int>LANES), 1, 0, 0)
    while bit < top:
        bits = min(2, top - bit)
        sweep(strip, x, 1 << bit, 1 << (top - bit - bits), bit, bits)
        bit += bits


cdef void couple_block(const Strip* strip, double* x) noexcept nogil:
    """Apply the edges between two columns in the rows that index one block."""
    couple_bits(strip, x, min(strip.width, <int>BLOCK_BITS))


cdef void couple_rows(
    const Strip* strip, double* x, Py_ssize_t count, int bit, int bits
) noexcept nogil:
    """The same in one or two higher rows, for `count` states and their partners."""
    sweep(strip, x, count, 1, bit, bits)


cdef inline void weigh_tiles(
    const Strip* strip, double* x, Py_ssize_t first, const double* centre, double* sums, int planes
) noexcept nogil:
    cdef Py_ssize_t tile, at, pitch = strip.pitch
    cdef int i, j, side, broken, opposed, high, count = min(strip.size, <Py_ssize_t>TILE)
    cdef vec w, a, b, factor, a_offset, b_offset
    cdef vec aa = splat(centre[2]), ab = splat(centre[4]), bb = splat(centre[5])
    cdef vec old[MOMENTS]
    cdef vec fresh[MOMENTS]
    cdef vec summed[MOMENTS]
    for j in range(MOMENTS):
        old[j] = summed[j] = splat(0)
    for tile in range(min(strip.size, <Py_ssize_t>1 << BLOCK_BITS) // count):
        side = broken = opposed = 0
        if strip.width > TILE_BITS:
            high = (first >> TILE_BITS) + tile
            side = (high & 1) | (high >> (strip.width - TILE_BITS - 1)) << 1
            broken, opposed = broken_edges(strip, high, strip.width - TILE_BITS - 1), ones(high)
        factor = splat(exp(-2 * (strip.strength * broken + strip.field * opposed) - centre[0]))
        a_offset, b_offset = splat(broken - centre[1]), splat(opposed - centre[3])
        for i in range(count // LANES):
            at = tile * count + i * LANES
            w = factor * (<const vec*>strip.weight[side])[i]
            a = a_offset + (<const vec*>strip.broken[side])[i]
            b = b_offset + (<const vec*>strip.opposed)[i]
            for j in range(planes):
                old[j] = w * (<vec*>(x + j * pitch + at))[0]
            fresh[0], fresh[1], fresh[3] = old[0], old[1] + a * old[0], old[3] + b * old[0]
            fresh[2] = old[2] + a * (old[1] + fresh[1]) - aa * old[0]
            fresh[4] = old[4] + a * old[3] + b * fresh[1] - ab * old[0]
            fresh[5] = old[5] + b * (old[3] + fresh[3]) - bb * old[0]
            for j in range(planes):
                (<vec*>(x + j * pitch + at))[0] = fresh[j]
                summed[j] += fresh[j]
    for j in range(MOMENTS):
        sums[j] = total(summed[j])


cdef void weigh_block(
    const Strip* strip, double* x, Py_ssize_t first, const double* centre, double* sums
) noexcept nogil:
    """Apply a column's own edges and field to the block that starts at state `first`.

    `centre` holds cumulants to take out, so that the planes stay of order one.
    """
    if strip.planes == 1:
        weigh_tiles(strip, x, first, centre, sums, 1)
    elif strip.planes == 2:
        weigh_tiles(strip, x, first, centre, sums, 2)
    elif strip.planes == 3:
        weigh_tiles(strip, x, first, centre, sums, 3)
    else:
        weigh_tiles(strip, x, first, centre, sums, 6)
