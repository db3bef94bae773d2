# Steps of hashing and of drawing random bits.

from libc.stdint cimport uint64_t

from fastsandwich.kernels.base.simd cimport to_bits


cdef inline uint64_t stir(uint64_t x) noexcept nogil:
    """One step of a hash. It is one-to-one, and its high bits depend on all of x."""
    return (x ^ (x >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline uint64_t roll_in(uint64_t state, double value) noexcept nogil:
    """The cheap step of a fingerprint, which vectorises. `seal` must follow the last."""
    return ((state << 23) | (state >> 41)) + to_bits(value)


cdef inline uint64_t seal(uint64_t state) noexcept nogil:
    state = stir(state)
    return state ^ (state >> 32)


cdef inline uint64_t split_mix(uint64_t key, uint64_t index) noexcept nogil:
    """Any output of SplitMix64 (Steele, Lea and Flood 2014) started at `key`, from 0."""
    cdef uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)
