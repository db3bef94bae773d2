"""Ctrl-C and limits on memory and threads, each in a process of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ,
    reason="needs Linux's timers and limits, and no sanitizer's cost in time and address space",
)

PRELUDE = """
import resource, signal, time
import numpy as np
import fastsandwich as fs

rng = np.random.default_rng(0)
def data(n, k):
    X = np.lib.stride_tricks.sliding_window_view(rng.random(n + k), k)[:n]
    return X, 1.0 * (rng.random(n) < 0.4)
"""


def run(code, **environment):
    command = [sys.executable, "-c", PRELUDE + code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "call",
    [
        "fs.fit(X, y, family='binomial')",
        "fs.fit_many(X, y, by=np.arange(len(y)) % 2, family='binomial', threads=2)",
        "fs.fit_many(X, y, by=np.arange(len(y)) > 2, family='binomial', threads=2)",
        "fs.fit(X[:, :9], y, family='binomial', vcov=fs.Bootstrap())",
        "fs.fit(X[:9000, :2], y[:9000]).wild_test('x0', draws=10**9)",
        "fs.fit(X[:99, :2], y[:99], threads=2).wild_test('x0', draws=10**9)",
        "fs.fit(X[:, :40], y, vcov=fs.Cluster(np.arange(len(y)), kind='CR2'))",
        "fs.meat(X[:, :9], fs.Conley(X[:, 0], X[:, 1], 50, 'bartlett'))",
    ],
)
def test_an_interrupt_stops_every_thread(call):
    """Processor time is measured, which a busy machine does not stretch."""
    output = run(f"""
X, y = data(1_000_000, 500)
signal.signal(signal.SIGPROF, signal.default_int_handler)
signal.setitimer(signal.ITIMER_PROF, 0.3)
start = time.process_time()
try:
    {call}
except KeyboardInterrupt:
    print((time.process_time() - start) / fs.config.thread_count())
""")
    assert float(output) < 1.5


def test_a_cap_on_memory_is_an_error_that_can_be_survived():
    output = run("""
X, y = data(200_000, 100)
labels = np.arange(len(y)) // 2
before = fs.fit(X[:, :2], y).params
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**25, resource.RLIM_INFINITY))
try:
    fs.fit(X, y, absorb=labels)
except MemoryError:
    print((fs.fit(X[:, :2], y).params == before).all())
""")
    assert output.strip() == "True"


def test_fewer_threads_than_asked_for_give_the_same_bits():
    code = """
X, y = data(140_000, 3)
a, b = rng.integers(9000, size=(2, len(y)))
fits = [
    fs.fit(X, y, family="poisson", absorb=[a, b], vcov=fs.Cluster(a * 10**9), threads=7),
    fs.fit(X, y, vcov=fs.Cluster(np.char.add("a long label ", a.astype(str))), threads=7),
    fs.fit(X[:500], y[:500], family="binomial", vcov=fs.Bootstrap(seed=1), threads=7),
    fs.fit(*data(3000, 200), vcov="HC3", threads=7),
    fs.fit_many(X, y, by=a % 500, family="binomial", threads=7),
]
print([fit.se.tolist() for fit in fits])
"""
    limits = [run(code, OMP_THREAD_LIMIT=limit) for limit in ("1", "3", "7")]
    assert limits[0] == limits[1] == limits[2]


def test_loops_of_different_sizes_keep_their_threads():
    """Starting threads anew for each loop would outweigh the loops on a large machine."""
    output = run("""
import os
from fastsandwich.kernels.base.mapping import parallel_map
def threads_after(count):
    parallel_map(abs, range(count), count)
    return frozenset(os.listdir("/proc/self/task"))
print(len({threads_after(count) for count in [6, 2] * 50}))
""")
    assert int(output) < 25  # a pause of 0.1 s lets them go
