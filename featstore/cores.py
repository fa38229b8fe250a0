"""Using the cores: a task to each, which unlike threads within one product does not suffer on a busy computer."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")
MOST_THREADS = 8  # beyond this they mostly wait for the interpreter


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """`map` on several threads, which run only a little ahead of the caller."""
    threads = min(usable_cpus(), MOST_THREADS)
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Result]] = deque()
        for task in tasks:
            ahead.append(pool.submit(work, task))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def one_blas_thread() -> AbstractContextManager:
    """Small products gain nothing from threads, and on a busy computer lose a great deal."""
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _libraries(_with_scipy: bool) -> ThreadpoolController:
    """Finding them takes milliseconds. SciPy brings a BLAS of its own."""
    return ThreadpoolController()
