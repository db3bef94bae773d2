# A task does one block of work with the scratch space of `worker`. It returns 0, or -1 to stop
# the job, which it does only to pass on the -1 of a nested `run`.
ctypedef int (*Task)(void* context, int worker, Py_ssize_t block) noexcept nogil

cdef int run(Task task, void* context, Py_ssize_t blocks, int workers) noexcept nogil
cdef int run_balanced(Task task, void* context, Py_ssize_t blocks, int workers) noexcept nogil
cdef int each(Task task, void* context, Py_ssize_t blocks, int workers) except -1
cdef int each_balanced(Task task, void* context, Py_ssize_t blocks, int workers) except -1
cdef int interrupted() noexcept nogil


cdef inline int check(int status) except -1:
    """Raise the exception that a status of -1 left pending."""
    return status


cdef inline int affordable(int threads, double doubles_each) noexcept nogil:
    """The workers whose own memory fits in 4 GiB, or four. A container may have little per core."""
    return <int>min(<double>threads, max(4.0, 536870912.0 / (doubles_each + 1)))
