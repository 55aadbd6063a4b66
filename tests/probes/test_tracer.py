import subprocess
import sys
import tracemalloc

import pytest

pytest.importorskip("torch")

from snapview_capture.probes.host import tracer as tracer_module
from snapview_capture.probes.host.tracer import HostTracer

SIZE = 2**20


@pytest.fixture
def tracer():
    tracer = HostTracer()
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
    tracemalloc.stop()


def test_what_is_freed_in_a_pause_is_gone_from_the_traces(tracer):
    kept = [bytes(SIZE), bytes(2 * SIZE)]
    with tracer.paused():
        kept.pop()
    assert traced_blocks() == 1


def test_a_job_that_starts_tracing_takes_it_over_with_its_own_depth(tracer):
    tracemalloc.start(3)
    with tracer.paused():
        kept = [bytes(SIZE)]
    tracer.stop()
    assert (traced_blocks(), tracemalloc.get_traceback_limit()) == (len(kept), 3)
    tracemalloc.stop()


def test_a_stop_just_before_the_hooks_go_back_leaves_them_out(tracer, monkeypatch):
    install = tracer_module._install
    with tracer.paused():
        monkeypatch.setattr(tracer_module, "_install", lambda hooks: (tracemalloc.stop(), install(hooks)))
    assert tracer_module._allocators(*tracer._hooks) != tracer._hooks


def test_a_job_that_starts_tracing_just_as_a_pause_begins_keeps_its_hooks(tracer, monkeypatch):
    install = tracer_module._install
    monkeypatch.setattr(tracer_module, "_install", lambda hooks: (tracemalloc.start(), install(hooks)))
    with tracer.paused():
        monkeypatch.undo()
    small = bytes(SIZE // 4096)  # a large one would be traced by the raw allocator's hook
    assert tracemalloc.get_object_traceback(small)
    tracemalloc.stop()


def test_a_library_that_traces_only_if_nobody_does_gets_tracing_of_its_own(tracer):
    if not tracemalloc.is_tracing():
        tracemalloc.start()
    tracer.stop()
    assert tracemalloc.is_tracing()
    tracemalloc.stop()


def test_a_pause_is_safe_with_allocators_that_check_their_blocks():
    code = "from snapview_capture.probes.host.tracer import HostTracer\n"
    code += "with HostTracer().paused(): print(len([bytes(n) for n in range(999)]))"
    assert subprocess.check_output([sys.executable, "-X", "dev", "-c", code], text=True) == "999\n"
