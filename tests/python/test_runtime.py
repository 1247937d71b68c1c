"""Threads, signals, forks and memory."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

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


FOREVER = {"max_iterations": 10**9, "tolerance": 0}
SLICED = lf.Exact(memory_limit=2**29, max_operations=1e20)
LONG_CALLS = {
    "map": lambda _: lf.map(spin_glass(32, 32), method=SLICED),
    "sample": lambda _: lf.sample(spin_glass(32, 32), 1, method=SLICED),
    "predict": lambda _: endless().predict(np.full((20, 2000), -1)),
    "impute": lambda _: lf.impute(spin_glass(32, 32), np.full((2, 1024), -1), method=SLICED),
    "trw": lambda model: lf.infer(model, method=lf.TreeReweighted(**FOREVER)),
    "rsp": lambda model: lf.infer(model, method=lf.RSP(radius=20, max_nodes=1000)),
    "face_bp": lambda model: lf.infer(model, method=lf.FaceBP(**FOREVER)),
    "region_bp": lambda model: lf.infer(model, method=lf.RegionBP(**FOREVER)),
    "cluster_bp": lambda model: lf.infer(model, method=lf.ClusterBP(**FOREVER)),
    "mini_bucket": lambda model: lf.infer(model, method=lf.MiniBucket(**FOREVER)),
    "auto": lambda model: lf.infer(model, method=lf.Auto(time_limit=1000)),
    "auto, map": lambda model: lf.map(model, method=lf.Auto(time_limit=1000)),
    "fit": lambda model: lf.fit(
        model, np.random.default_rng(0).integers(2, size=(50, 10_000)), inference="lbp"
    ),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_leaves_the_model_usable(name):
    model, quick = spin_glass(100, 100), lf.LoopyBP(max_iterations=3, tolerance=1)
    expected = lf.infer(model, method=quick).marginals
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_CALLS[name](model)
    finally:
        timer.cancel()
    assert np.array_equal(lf.infer(model, method=quick).marginals, expected)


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


def test_importing_loads_numpy_alone():
    script = """
import sys, numpy
before = set(sys.modules)
import loopfold
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.strip() in ("{'loopfold'}", "{'loopfold', 'numpy'}", "{'numpy', 'loopfold'}")
