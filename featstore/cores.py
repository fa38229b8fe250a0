"""How many cores there are, and keeping BLAS off those that our own threads use."""

import os
import sys
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager:
    """Small products gain nothing from threads, and on a busy computer lose a great deal."""
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _libraries(_with_scipy: bool) -> ThreadpoolController:
    """Finding them takes milliseconds. SciPy brings a BLAS of its own."""
    return ThreadpoolController()
