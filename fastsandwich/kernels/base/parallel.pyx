"""The package's parallel loops. They answer Ctrl-C by returning -1 with the exception pending."""

from cython.parallel cimport parallel, prange

import os
import threading

cdef extern from "platform.h" nogil:
    bint FS_HAS_OPENMP
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_get_num_threads()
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
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    int PyThread_acquire_lock_timed(Lock, long long microseconds, int interruptible)
    void PyThread_release_lock(Lock)
    void PyThread_free_lock(Lock)

cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    #define take_next(counter) _InterlockedExchangeAdd64(counter, 1)
    #define per_thread static __declspec(thread)
    #else
    #define take_next(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    #define per_thread static _Thread_local
    #endif
    per_thread volatile int* enclosing;
    per_thread int last_team;
    per_thread long long last_needed;
    """
    long long take_next(long long* counter)  # counter++, atomically
    ctypedef int Flag "volatile int"
    Flag* enclosing  # the stop flag of the outermost loop that this thread is working for
    int last_team  # the threads in the last loop that this thread led
    long long last_needed  # when a loop last had work for them all

HAS_OPENMP = FS_HAS_OPENMP

cdef unsigned long main_thread = threading.main_thread().ident
cdef long long last_poll = 0
cdef bint forked = False  # libgomp hangs in a forked child whose parent has used threads


def _note_fork():
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def can_use_threads():
    return HAS_OPENMP and not forked


def max_threads():
    """OpenMP's limit, which follows OMP_NUM_THREADS and threadpoolctl."""
    return omp_get_max_threads()


def processors():
    """The CPUs that this thread's affinity allows."""
    return omp_get_num_procs()


cdef long long tenths_of_seconds() noexcept nogil:
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return 10 * <long long>now.tv_sec + now.tv_nsec // 100000000


cdef int team_for(int workers) noexcept nogil:
    """The threads to ask for, of which any beyond `workers` stay idle.

    libgomp ends the threads that a smaller team leaves out, and starts new ones for the next larger
    team, which can take longer than the loop. So a team shrinks only once it has long been too big.
    """
    global last_team, last_needed
    if workers <= 1 or forked or omp_get_num_threads() > 1:
        return 1
    cdef long long now = tenths_of_seconds()
    if workers >= last_team or not 0 <= now - last_needed <= 1:
        last_team, last_needed = workers, now
    return last_team


cdef int interrupted() noexcept nogil:
    """Run signal handlers, on the main thread and at most ten times a second; -1 if one raised.

    Other threads learn of that through their loop's flag, even in the middle of a long task.
    """
    global last_poll
    if enclosing and enclosing[0]:
        return -1
    if PyThread_get_thread_ident() != main_thread:
        return 0
    cdef long long tick = tenths_of_seconds()
    if tick == last_poll:
        return 0
    last_poll = tick
    cdef PyGILState_STATE state = PyGILState_Ensure()
    cdef int status = PyErr_CheckSignals()
    PyGILState_Release(state)
    if status and enclosing:
        enclosing[0] = -1
    return status


def detached(function, *arguments):
    """Call Python from a task. Its loops ignore the outer one's flag, which brings no exception."""
    global enclosing
    cdef Flag* before = enclosing
    enclosing = NULL
    try:
        return function(*arguments)
    finally:
        enclosing = before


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
    cdef int w, team = team_for(workers)
    workers = max(workers, 1)
    if team == 1:
        for w in range(workers):
            run_range(task, context, w, blocks * w // workers, blocks * (w + 1) // workers, shared)
        return stop
    for w in prange(workers, num_threads=team, schedule="static", chunksize=1):
        run_range(task, context, w, blocks * w // workers, blocks * (w + 1) // workers, shared)
    return stop


cdef struct Shared:
    Flag stop
    int workers
    char padding[128]  # every worker reads `stop` often, and writes what follows
    long long taken, finished
    Lock busy  # until the last worker has finished


cdef void take_blocks(Task task, void* context, Py_ssize_t blocks, Shared* shared) noexcept nogil:
    cdef int worker = omp_get_thread_num(), tries = 0, patience = 0
    cdef Py_ssize_t block = take_next(&shared.taken) if worker < shared.workers else blocks
    while block < blocks and not shared.stop:
        run_range(task, context, worker, block, block + 1, &shared.stop)
        block = take_next(&shared.taken)
    if take_next(&shared.finished) + 1 == omp_get_num_threads():
        PyThread_release_lock(shared.busy)
    # Only the caller's thread hears signals, so it must not sleep at OpenMP's barrier.
    while worker == 0 and not PyThread_acquire_lock_timed(shared.busy, patience, False):
        tries += 1
        patience = 50000 if tries > 5000 else 0  # waking takes longer than most waits
        if not shared.stop and interrupted():
            shared.stop = -1


cdef int run_balanced(Task task, void* context, Py_ssize_t blocks, int workers) noexcept nogil:
    """Hand out blocks as workers come free: for uneven blocks that each write their own output."""
    cdef Shared state
    cdef Shared* shared = &state
    state.workers = min(<Py_ssize_t>workers, blocks)
    cdef int team = team_for(state.workers)
    if team == 1:
        return run(task, context, blocks, 1)
    state.stop, state.taken, state.finished, state.busy = 0, 0, 0, PyThread_allocate_lock()
    if not state.busy:
        return run(task, context, blocks, workers)
    PyThread_acquire_lock_timed(state.busy, 0, False)
    with parallel(num_threads=team):
        take_blocks(task, context, blocks, shared)
    PyThread_free_lock(state.busy)
    return state.stop


cdef int each(Task task, void* context, Py_ssize_t blocks, int workers) except -1:
    """`run`, for a caller who holds the GIL."""
    with nogil:
        return run(task, context, blocks, workers)


cdef int each_balanced(Task task, void* context, Py_ssize_t blocks, int workers) except -1:
    """`run_balanced`, for a caller who holds the GIL."""
    with nogil:
        return run_balanced(task, context, blocks, workers)
