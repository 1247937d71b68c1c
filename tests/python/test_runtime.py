"""Threads, signals, forks and memory."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import loopfold as lf
import numpy as np
import pytest
from truth import assert_close, spin_glass


def endless():
    """A ring that would take hours."""
    ring = [(v, (v + 1) % 2000) for v in range(2000)]
    return lf.compile(
        lf.pairwise(np.ones((2000, 3000)), ring, lf.Potts(0.1)),
        method=lf.Exact(memory_limit=2**40, max_operations=1e16),
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_call(threads):
    lf.set_num_threads(threads)
    plan = endless()
    # The timer's thread can only run if the call has released the GIL.
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        plan.log_z()
    assert lf.log_z(lf.Model([3])) == pytest.approx(np.log(3))


def grid_log_z(_):
    return lf.infer(spin_glass(19, 19)).log_z


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads():
    lf.set_num_threads(2)
    expected = grid_log_z(None)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(grid_log_z, range(2)).get(timeout=120) == [expected] * 2


def test_many_threads_share_a_plan():
    model = spin_glass(16, 16)
    plan = lf.compile(model, observed=[0])
    expected = [lf.infer(model, {0: state}).marginals for state in (0, 1)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda turn: plan.infer({0: turn % 2}).marginals, range(16)))
    assert_close(found, expected * 8)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_peak_stays_within_the_memory_limit():
    script = """
import re, sys
import loopfold as lf
from truth import spin_glass

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

model = spin_glass(23, 23)
assert lf.compile(model).memory > 150e6
before = peak()
lf.infer(model, method=lf.Exact(memory_limit=60e6))
print(peak() - before)
"""
    grown = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    assert int(grown) <= 60e6


def test_importing_loads_numpy_alone():
    script = """
import sys, numpy
before = set(sys.modules)
import loopfold
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.strip() in ("{'loopfold'}", "{'loopfold', 'numpy'}", "{'numpy', 'loopfold'}")
