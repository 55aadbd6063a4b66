import contextlib
import gc
import weakref

import pytest

pytest.importorskip("torch")

from snapview_capture.isolation.budget import Deadline, OutOfTime
from snapview_capture.probes.holders.heap import young_garbage


class Batch:
    pass


def test_a_search_for_garbage_that_runs_out_of_time_keeps_nothing_alive():
    gc.disable()
    try:
        batch, found = Batch(), None
        watch = weakref.ref(batch)
        with contextlib.suppress(OutOfTime):
            found = young_garbage(Deadline(-1), [])
        del batch
        assert (found, watch()) == (None, None)
    finally:
        gc.enable()
