import os
import signal
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import rkbs
from dask.distributed import Client, LocalCluster
from reference import assert_same_bits, data
from rkbs.estimators import RKBSRegressor

SPACE, (X, Y) = rkbs.Space(3, 1, (2, 2)), data(40, 3)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_any_executor_gives_the_local_peaks(client):
    g = SPACE.dual_function(X, Y)
    local = g.peaks(10_000)
    with ThreadPoolExecutor(3) as threads:
        for executor in (threads, client.get_executor()):
            np.testing.assert_array_equal(g.peaks(10_000, executor=executor).thetas, local.thetas)


def test_a_solve_survives_the_death_of_a_worker(client):
    workers = list(client.run(os.getpid).values())

    def kill(progress):
        if progress.number == 3:
            os.kill(workers[0], signal.SIGKILL)

    remote = rkbs.regularize(SPACE, X, Y, 0.05, executor=client.get_executor(), callback=kill)
    assert_same_bits(remote, rkbs.regularize(SPACE, X, Y, 0.05))
    client.wait_for_workers(2, timeout=60)
    assert workers[0] not in client.run(os.getpid).values()


def test_cross_validation_on_the_dask_backend(client):
    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = executed()
    with joblib.parallel_config(backend="dask"):
        remote = RKBSRegressor(widths=(1,), cv=3).fit(X, Y)
    assert executed() > before
    local = RKBSRegressor(widths=(1,), cv=3).fit(X, Y)
    np.testing.assert_array_equal(remote.predict(X), local.predict(X))
