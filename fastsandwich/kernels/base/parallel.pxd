# A task does one block of work with the scratch space of `worker`. It returns 0, or -1 to stop
# the job, which it does only to pass on the -1 of a nested `run`.
ctypedef int (*Task)(void* context, int worker, Py_ssize_t block) noexcept nogil

cdef int run(Task task, void* context, Py_ssize_t blocks, int workers) noexcept nogil
cdef int run_balanced(Task task, void* context, Py_ssize_t blocks, int workers) noexcept nogil
cdef int interrupted() noexcept nogil


cdef inline int check(int status) except -1:
    """Raise the exception that a status of -1 left pending."""
    return status
