"""Using the cores: a task to each, which unlike threads within one product does not suffer on a busy computer."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")
MOST_THREADS = 8  # beyond this they mostly wait for the interpreter

_counting = threading.RLock()  # the garbage collector may close a generator while it is held
_holders = 0
_usual: dict[str, tuple[LibController, int]] = {}  # each limited library, and the threads that it had


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """`map` on several threads, which run only a little ahead of the caller.

    After an error or Ctrl-C, tasks that have not begun are dropped, and those that have are not waited for.
    """
    threads = min(usable_cpus(), MOST_THREADS)
    pool, ahead = ThreadPoolExecutor(threads), deque[Future[Result]]()
    with one_blas_thread():
        try:
            for task in tasks:
                ahead.append(pool.submit(work, task))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Small products gain nothing from threads, and on a busy computer lose a great deal.

    The limit is the whole process's, and threads and generators leave in any order, so the last to leave lifts it.
    """
    global _holders
    libraries = _libraries("scipy.linalg" in sys.modules)
    with _counting:
        _holders += 1
        for library in libraries:
            _usual.setdefault(library.filepath, (library, library.num_threads))
            _set_threads(library, 1)
    try:
        yield
    finally:
        with _counting:
            _holders -= 1
            while _usual and not _holders:
                _, (library, threads) = _usual.popitem()
                _set_threads(library, threads)


def _set_threads(library: LibController, threads: int) -> None:
    library.set_num_threads(threads)
    # threadpoolctl would otherwise silently ignore every thread but the first that set OpenBLAS's limit.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


@cache
def _libraries(_with_scipy: bool) -> list[LibController]:
    """Finding them takes milliseconds. SciPy brings a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas").lib_controllers
