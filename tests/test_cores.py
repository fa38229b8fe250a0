"""Sharing the cores between tasks, and giving them back."""

import signal
import threading
import time

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from featstore import one_blas_thread, side_by_side
from heads.models.network import Network
from heads.training import descent


@pytest.fixture
def blas_threads():
    """NumPy's, starting from 3."""
    libraries = ThreadpoolController().select(user_api="blas")
    numpys = [library for library in libraries.lib_controllers if "numpy" in library.filepath]
    if not numpys:
        pytest.skip("NumPy's BLAS cannot be limited")
    with libraries.limit(limits=3):
        yield lambda: numpys[0].num_threads


def test_scans_that_end_in_the_order_they_began_give_the_threads_back(blas_threads):
    first, second = side_by_side(abs, range(50)), side_by_side(abs, range(50))
    assert next(first) == next(second) == 0
    assert list(first) == list(range(1, 50)) and blas_threads() == 1
    second.close()
    assert blas_threads() == 3


def test_nested_limits_and_errors_give_the_threads_back(blas_threads):
    with one_blas_thread():
        with pytest.raises(ZeroDivisionError):
            list(side_by_side(lambda number: 1 / number, range(9)))
        assert blas_threads() == 1
    assert blas_threads() == 3


def test_ctrl_c_does_not_wait_for_a_running_task():
    finished, go, before = [], threading.Event(), set(threading.enumerate())

    def tasks():
        yield 0
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(side_by_side(lambda task: finished.append(go.wait(5)), tasks()))
    assert not finished
    go.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()


def test_ctrl_c_stops_a_descent_at_once(monkeypatch):
    steps, before = [], set(threading.enumerate())

    def rate(_self, step, _steps):
        steps.append(step)
        if len(steps) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.005)
        return 1e-3

    monkeypatch.setattr(descent.Schedule, "rate", rate)
    task = descent.Task(np.eye(4, dtype=np.float32), np.arange(4) % 2, 0)
    schedule = descent.Schedule(1, 4, 1e-3, 0.0, 0.0, False, fewest_steps=600)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            descent.descend(Network((4,), 2, "fixed", (4,)), [task], schedule)
    finally:
        signal.signal(signal.SIGINT, usual)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(steps) < 300


def test_any_thread_can_set_the_limit(blas_threads):
    seen = []

    def limited():
        with one_blas_thread():
            seen.append(blas_threads())

    limited()
    (thread := threading.Thread(target=limited)).start()
    thread.join()
    assert seen == [1, 1] and blas_threads() == 3
