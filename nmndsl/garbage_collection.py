"""Tuning the cycle collector for loops over many records."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATION_THRESHOLD = 800_000


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Collect rarely. Records form no cycles, and traversing them takes a third of a run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATION_THRESHOLD, 1, 1)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
