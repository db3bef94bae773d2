from libc.stdint cimport uint64_t


cdef inline uint64_t split_mix(uint64_t key, uint64_t index) noexcept nogil:
    """Any output of SplitMix64 (Steele, Lea and Flood 2014) started at `key`, from 0."""
    cdef uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)
