"""The package's parallel loops. They answer Ctrl-C by returning -1 with the exception pending."""

from cython.parallel cimport prange

import threading

cdef extern from "platform.h" nogil:
    bint FS_HAS_OPENMP
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_get_thread_num()

cdef extern from "<time.h>" nogil:
    cdef struct timespec:
        long tv_sec
        long tv_nsec
    int TIME_UTC
    int timespec_get(timespec*, int)

cdef extern from "Python.h" nogil:
    ctypedef int PyGILState_STATE
    PyGILState_STATE PyGILState_Ensure()
    void PyGILState_Release(PyGILState_STATE)
    int PyErr_CheckSignals()
    unsigned long PyThread_get_thread_ident()

cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    static __declspec(thread) volatile int* enclosing;
    #else
    static _Thread_local volatile int* enclosing;
    #endif
    """
    ctypedef int Flag "volatile int"
    Flag* enclosing  # the stop flag of the outermost loop that this thread is working for

HAS_OPENMP = FS_HAS_OPENMP

cdef unsigned long main_thread = threading.main_thread().ident
cdef long long last_poll = 0


def max_threads():
    """OpenMP's limit, which follows OMP_NUM_THREADS and threadpoolctl."""
    return omp_get_max_threads()


def processors():
    """The CPUs that this thread's affinity allows."""
    return omp_get_num_procs()


cdef int interrupted() noexcept nogil:
    """Run signal handlers, on the main thread and at most ten times a second; -1 if one raised.

    Other threads learn of that through their loop's flag, even in the middle of a long task.
    """
    global last_poll
    cdef timespec now
    if PyThread_get_thread_ident() != main_thread:
        return enclosing[0] if enclosing else 0
    timespec_get(&now, TIME_UTC)
    cdef long long tick = 10 * <long long>now.tv_sec + now.tv_nsec // 100000000
    if tick == last_poll:
        return 0
    last_poll = tick
    cdef PyGILState_STATE state = PyGILState_Ensure()
    cdef int status = PyErr_CheckSignals()
    PyGILState_Release(state)
    return status


cdef void run_range(
    Task task, void* context, int worker, Py_ssize_t first, Py_ssize_t last, Flag* stop
) noexcept nogil:
    global enclosing
    cdef Py_ssize_t block
    cdef Flag* before = enclosing
    enclosing = before if before else stop
    for block in range(first, last):
        if stop[0]:
            break
        if task(context, worker, block) or interrupted():
            stop[0] = -1
    enclosing = before


cdef int run(Task task, void* context, Py_ssize_t blocks, int workers) noexcept nogil:
    """Give each worker a fixed run of blocks, in order, so that its sums are reproducible."""
    cdef Flag stop = 0
    cdef Flag* shared = &stop
    cdef int w
    if workers <= 1:
        run_range(task, context, 0, 0, blocks, shared)
        return stop
    for w in prange(workers, num_threads=workers, schedule="static", chunksize=1):
        run_range(task, context, w, blocks * w // workers, blocks * (w + 1) // workers, shared)
    return stop


cdef int run_balanced(Task task, void* context, Py_ssize_t blocks, int workers) noexcept nogil:
    """Hand out blocks as workers come free: for uneven blocks that each write their own output."""
    cdef Flag stop = 0
    cdef Flag* shared = &stop
    cdef Py_ssize_t block
    if workers <= 1 or blocks <= 1:
        return run(task, context, blocks, 1)
    for block in prange(blocks, num_threads=workers, schedule="dynamic"):
        run_range(task, context, omp_get_thread_num(), block, block + 1, shared)
    return stop
