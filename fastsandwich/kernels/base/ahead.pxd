# The cache lines of the next tile, fetched a few at a time during the work on this one.
#
# The hardware fetches ahead only while a tile is being copied, so memory and arithmetic would take
# turns. A burst of prefetches is no better, since the CPU waits until most of them have arrived.

from libc.stdint cimport int64_t


cdef extern from "platform.h" nogil:
    void prefetch_far "fs_prefetch_far"(const void*)


cdef struct Ahead:
    const char** lines
    int capacity, count, done
    int64_t spent  # work since `restart`, in multiply-adds of a tile's column
    int64_t pace  # lines for 2**16 such units


cdef inline void restart(Ahead* ahead) noexcept nogil:
    """Empty the queue. If this tile is like the last, 3/4 of its work will fetch every line."""
    ahead.pace = <int64_t>ahead.count * 87000 // (ahead.spent + 1)
    ahead.count = ahead.done = ahead.spent = 0


cdef inline void queue(Ahead* ahead, const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, skew = <size_t>start & 63, lines = (skew + size + 63) >> 6
    cdef const char** out = ahead.lines + ahead.count
    lines = min(lines, ahead.capacity - ahead.count)
    ahead.count += lines
    for i in range(lines):
        out[i] = <const char*>start - skew + 64 * i


cdef inline void fetch(Ahead* ahead, int work) noexcept nogil:
    """Call before each short stage of `work`. `ahead` may be NULL."""
    cdef int i, due
    if ahead and ahead.count:
        ahead.spent += work
        due = min(<int64_t>ahead.count, ahead.spent * ahead.pace >> 16)
        for i in range(ahead.done, due):
            prefetch_far(ahead.lines[i])
        ahead.done = due
