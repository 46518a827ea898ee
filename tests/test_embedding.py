"""Life inside someone else's process: signals, deadlines, forks, threads and other libraries."""

import ctypes.util
import os
import pty
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import highspy
import pytest
import rkbs
import threadpoolctl
from joblib import Parallel, delayed
from reference import assert_same_bits, data

SETUP = """
import numpy as np, rkbs
from reference import data
def solve(**options):
    return rkbs.interpolate(rkbs.Space(3, 1, (2, 2)), *data(20, 3), **options)
"""

# Each would run for many seconds.
LONG_CALLS = {
    "kernel": "s = rkbs.Space(8, 1, (400, 400), 'tanh')\n"
    "call = (s.kernel, data(10**5, 8)[0], s.sample(40))",
    "gradient": "s = rkbs.Space(8, 1, (400, 400))\n"
    "call = (s.dual_function(*data(10**6, 8)).gradient, s.sample(4))",
    "search": "call = (rkbs.Space(8, 1, (16, 16)).dual_function(*data(10**5, 8)).peaks, 10**5)",
    "slide": "s = rkbs.Space(8, 1, (8, 8), 'tanh'); f = rkbs.Expansion(s, s.sample(200), 1.0)\n"
    "call = (lambda: rkbs.train(s, *data(10**5, 8), 200, start=f),)",
    "program": "s = rkbs.Space(8); call = (rkbs.solve_primal, s, *data(700, 8), s.sample(3000))",
    "proof": "call = (rkbs.prove, rkbs.regularize(rkbs.Space(7), *data(200, 7), 0.3), 1e-2)",
}


@pytest.mark.full_speed
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call_and_the_next_solve_works(name, python):
    python(
        f"""{SETUP}
import signal, threading
{LONG_CALLS[name]}
signal.signal(signal.SIGINT, signal.default_int_handler)
sent = []
def press():
    sent.append(time.monotonic())
    os.kill(os.getpid(), signal.SIGINT)
threading.Timer(1, press).start()
try:
    call[0](*call[1:])
    sys.exit("it finished before the signal")
except KeyboardInterrupt:
    assert time.monotonic() - sent[0] < 1
assert solve().status == "converged"
"""
    )


@pytest.mark.full_speed
@pytest.mark.parametrize(("rows", "loss"), [(200_000, "squared"), (3000, "absolute"), (1200, None)])
def test_time_limit_is_kept(rows, loss):
    space, (X, Y) = rkbs.Space(8, 1, (4, 4)), data(rows, 8)
    began = time.monotonic()
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            solve = rkbs.regularize if loss else rkbs.interpolate
            solve(space, X, Y, *((0.01, loss) if loss else ()), time_limit=1)
        except rkbs.InterpolationError as error:
            warnings.warn(str(error), stacklevel=1)
    assert time.monotonic() - began < 2
    assert "time_limit" in str(caught[0].message)


@pytest.mark.full_speed
def test_train_keeps_its_time_limit():
    space, (X, Y) = rkbs.Space(8, 1, (4, 1), "tanh", rkbs.Gaussian(3)), data(5000, 8)
    start, began = rkbs.Expansion(space, space.sample(1500), 1e-2), time.monotonic()
    with pytest.warns(rkbs.ConvergenceWarning, match="time_limit"):
        rkbs.train(space, X, Y, 20, start=start, time_limit=0.3)
    assert time.monotonic() - began < 1.3


@pytest.mark.full_speed
def test_a_callback_can_stop_a_long_round():
    began, (X, Y) = time.monotonic(), data(200_000, 8)
    solution = rkbs.regularize(rkbs.Space(8, 1, (16, 16)), X, Y, 0.01, callback=lambda _: True)
    assert solution.status == "stopped"
    assert time.monotonic() - began < 3


def test_highs_is_not_asked_to_factorise_while_it_holds_the_gil(monkeypatch):
    """It does so for an alien basis, which on thousands of rows would hold Ctrl-C up."""
    aliens, set_basis = [], highspy.Highs.setBasis

    def watched(highs, basis):
        aliens.append(basis.alien)
        return set_basis(highs, basis)

    monkeypatch.setattr(highspy.Highs, "setBasis", watched)
    rkbs.interpolate(rkbs.Space(2), *data(10, 2))
    assert set(aliens) == {False}


@pytest.mark.parametrize("runtime", ["as built", "LLVM's"])
def test_a_forked_child_can_predict_and_solve(runtime, python):
    preloaded = {}
    if runtime == "LLVM's":  # which conda-forge can put in the place of GCC's
        library = ctypes.util.find_library("omp") or pytest.skip("libomp is not installed")
        preloaded = {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}
    python(
        f"""{SETUP}
solution, X = solve(threads=2), data(50_000, 3)[0]
values = solution.function(X, threads=2)
if os.fork() == 0:
    same = np.array_equal(solution.function(X, threads=2), values)
    os._exit(not (same and solve(threads=2).objective == solution.objective))
assert os.wait()[1] == 0
assert solve(threads=2).objective == solution.objective
""",
        env=os.environ | preloaded,
    )


def test_python_threads_give_their_serial_results():
    def solve(seed):
        return rkbs.interpolate(rkbs.Space(3), *data(30, 3, seed=seed), seed=seed)

    with ThreadPoolExecutor(4) as pool:
        for seed, solution in enumerate(list(pool.map(solve, range(4)))):
            assert_same_bits(solution, solve(seed))


@pytest.mark.parametrize("first", [True, False])
def test_other_libraries_change_nothing(first, python):
    pytest.importorskip("torch")
    others = """
import torch, sklearn.ensemble, scipy.optimize, highspy
torch.ones(10**6).sum()
highs = highspy.Highs()
highs.silent()
highs.setOptionValue("threads", 3)
assert highs.minimize(highs.addVariable(lb=2)) == highspy.HighsStatus.kOk
"""
    code = others + SETUP if first else SETUP + "solve()" + others
    expected = rkbs.interpolate(rkbs.Space(3, 1, (2, 2)), *data(20, 3)).objective
    assert float(python(code + "print(solve().objective)").stdout) == expected


def test_no_global_state_no_output_and_no_extras(python):
    result = python(
        f"""
import numpy as np, random, signal, threading, warnings
def state():
    return (dict(os.environ), np.geterr(), np.random.get_state()[1].tolist(), random.getstate(),
            list(warnings.filters), signal.getsignal(signal.SIGINT), 1e-310 * float(len("x")))
before = state()
{SETUP}
solve()
assert state() == before
extras = {{"sklearn", "scipy", "matplotlib", "torch", "onnx", "joblib", "loky"}}
assert not extras & set(sys.modules)
for thread in set(threading.enumerate()) - {{threading.main_thread()}}:
    thread.join(5)
assert threading.active_count() == 1
"""
    )
    assert result.stdout == result.stderr == ""


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_solve_shows_a_bar_in_a_terminal_alone(terminal):
    code = """
import time, rkbs
linger = lambda progress: time.sleep(2.1 * (progress.number == 1))
rkbs.regularize(rkbs.Space(1), [0, 1, 2], [1, 0, 1], 0.01, callback=linger)
"""
    reader, writer = pty.openpty() if terminal else os.pipe()
    subprocess.run([sys.executable, "-c", code], stderr=writer, check=True, timeout=60)
    os.write(writer, b"end")
    shown = os.read(reader, 10**5)
    os.close(reader)
    os.close(writer)
    assert b"estimated gap" in shown if terminal else shown == b"end"


def test_the_default_thread_count_respects_every_limit(python, tmp_path):
    ask = "import rkbs; print(rkbs.build_info()['threads'])"
    pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    quota = f"import pathlib, rkbs; rkbs._base.threads._CGROUP = pathlib.Path({str(tmp_path)!r})\n"
    assert python(ask, env=os.environ | {"OMP_NUM_THREADS": "1"}).stdout == "1\n"
    pins = (pin, "import rkbs; rkbs.build_info()\n" + pin) * hasattr(os, "sched_setaffinity")
    for before in (*pins, quota):
        assert python(before + ask).stdout == "1\n"
    bound = python(ask, env=os.environ | {"OMP_PROC_BIND": "true"})
    assert bound.stdout == python(ask).stdout
    with threadpoolctl.threadpool_limits(1):
        assert rkbs.build_info()["threads"] == 1
    nested = Parallel(2)(delayed(rkbs.build_info)() for _ in range(2))
    assert sum(info["threads"] for info in nested) <= max(2, os.cpu_count())
