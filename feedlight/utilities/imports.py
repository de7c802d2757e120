"""Exclusion of libraries from garbage collection, which saves about two seconds per process."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def freeze_gc_after_imports() -> Iterator[None]:
    """Disable garbage collection within the context, and call `gc.freeze` on exit.

    Frozen objects are never traced or collected. This affects the entire process, so only
    feedlight's entry points may use it.
    """
    # Triton would report its frozen types as leaks at exit, so redirect stderr. Exit handlers run
    # in reverse order, so those that are registered later can still write to it.
    atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
