"""Python functions on the kernels' threads, for work that NumPy or a kernel does without the GIL.

A second pool would compete with these threads, which spin for a while after each loop.
"""

from contextvars import copy_context

from fastsandwich.kernels.base.parallel import detached

from fastsandwich.kernels.base cimport parallel


cdef class _Job:
    cdef object function, context, error
    cdef list items


cdef int call(void* context, int worker, Py_ssize_t item) noexcept with gil:
    cdef _Job job = <_Job>context
    try:
        if job.error is None:
            job.items[item] = detached(job.context.copy().run, job.function, job.items[item])
    except BaseException as error:
        job.error = error
    return 0


def parallel_map(function, items, int threads):
    """A list of function(item), each under the caller's `np.errstate`."""
    items = list(items)
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    cdef _Job job = _Job()
    cdef Py_ssize_t count = len(items)
    job.function, job.items, job.context = function, items, copy_context()
    parallel.each_balanced(<parallel.Task>call, <void*>job, count, min(threads, count))
    if job.error is not None:
        raise job.error
    return items


def in_blocks(function, Py_ssize_t length, Py_ssize_t size, int threads):
    """`parallel_map` over slices of about `size` that cover `length`; at least one."""
    size = max(size, 1)
    return parallel_map(
        lambda start: function(slice(start, min(start + size, length))),
        range(0, max(length, 1), size),
        threads,
    )
