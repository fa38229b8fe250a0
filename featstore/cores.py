"""How many cores there are, and keeping BLAS off those that our own threads use."""

import os
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager:
    """For NumPy's products. Small ones gain nothing from threads, and on a busy computer lose a great deal."""
    return _controller().limit(limits=1, user_api="blas")
