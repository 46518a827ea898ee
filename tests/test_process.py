"""No harm to the host process: its other libraries, its threads and its exit."""

import numpy as np
import pytest
import rkbs
from reference import data

SETUP = """
import threading, numpy as np, rkbs
from reference import data
X, Y = data(40, 3)
"""


def test_later_joblib_calls_are_unharmed(python):
    code = """
import joblib
rkbs.regularize(rkbs.Space(3), X, Y, 1.0)
for _ in range(3):
    joblib.Parallel(2)(joblib.delayed(np.sum)(np.ones(10**6)) for _ in range(2))
"""
    assert python(SETUP + code).stderr == ""


def test_a_bar_leaves_the_start_method_free(python):
    code = """
import multiprocessing
rkbs.regularize(rkbs.Space(3), X, Y, 0.1, progress=True)
print(multiprocessing.get_start_method(allow_none=True))
"""
    result = python(SETUP + code)
    assert "estimated gap" in result.stderr
    assert result.stdout == "None\n"


@pytest.mark.parametrize(
    "later",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), solve())).start()",
        "import atexit; atexit.register(solve)",
    ],
)
def test_a_solve_after_the_main_thread_has_ended(later, python):
    solve = "solve = lambda: print(rkbs.interpolate(rkbs.Space(3), X, Y).status)\n"
    assert python(SETUP + solve + later).stdout == "converged\n"


@pytest.mark.parametrize(
    "call",
    [
        "rkbs.regularize(rkbs.Space(3, 1, (3, 1), 'tanh'), X, Y, 0.01)",
        "rkbs.regularize(rkbs.Space(3), X, Y, 0.1, rkbs.SmoothLoss(square, np.subtract))",
        "rkbs.solve_primal(rkbs.Space(3), X, Y, rkbs.Space(3).sample(500))",
    ],
)
def test_exit_during_a_solve_in_a_daemon_thread(call, python):
    code = f"""
square = lambda Z, Y: (Z - Y) ** 2 / 2
def work():
    while True:
        {call}
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    assert [python(SETUP + code).stderr for _ in range(4)] == [""] * 4


def test_a_solve_avoids_the_hashed_unique_of_numpy(monkeypatch):
    """It takes the GIL back in a C++ destructor, which aborts if the process is exiting."""
    implementation = np.lib._arraysetops_impl
    monkeypatch.setattr(implementation, "_unique_hash", pytest.fail, raising=False)
    X, Y = data(30, 3)
    assert rkbs.interpolate(rkbs.Space(3, 1, (2, 2)), X, Y).status == "converged"
    assert len(rkbs.train(rkbs.Space(3), X, Y, 4, "absolute").thetas) == 4


def test_a_callback_may_call_the_library_in_the_middle_of_a_parallel_loop(python):
    code = """
rkbs._solver.monitor._SETTINGS = rkbs._solver.monitor._Settings(pulse=0)
space, (X, Y) = rkbs.Space(3, 1, (8, 8)), data(5000, 3)
seen = []
def watch(progress):
    seen.append(progress.function(X, threads=2))
watched, plain = (
    rkbs.regularize(space, X, Y, 300.0, tol=0.5, threads=2, callback=each) for each in (watch, None)
)
print(len(seen) > len(watched.history), watched.objective == plain.objective)
"""
    assert python(SETUP + code).stdout == "True True\n"
