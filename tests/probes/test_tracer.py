import tracemalloc

import pytest

from snapview_capture.probes.host.tracer import Tracer

SIZE = 2**20


@pytest.fixture
def tracer():
    tracer = Tracer()
    yield tracer
    tracer.stop()


def traced_blocks():
    return tracemalloc.get_traced_memory()[0] // SIZE


def test_a_pause_keeps_the_traces_and_adds_none(tracer):
    kept = [bytes(SIZE)]
    with tracer.paused():
        kept.append(bytes(2 * SIZE))
    kept.append(bytes(4 * SIZE))
    assert traced_blocks() == 1 + 4
    kept.clear()
    assert traced_blocks() == 0


def test_tracing_goes_on_after_work_that_raised(tracer):
    with pytest.raises(KeyboardInterrupt), tracer.paused():
        raise KeyboardInterrupt
    kept = [bytes(SIZE)]
    assert traced_blocks() == len(kept)


def test_tracing_that_was_stopped_in_a_pause_stays_stopped_and_can_start_again(tracer):
    with tracer.paused():
        tracemalloc.stop()
    tracemalloc.start()
    kept = [bytes(SIZE)]
    assert traced_blocks() == len(kept)
