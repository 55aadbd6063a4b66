"""Passes keep their numbers across the part of a run that was left out."""

from dataclasses import replace

import numpy as np
import pytest

from snapview_capture.output.digest import Digest
from stream.long_runs import HEAD, ITERATIONS, TAIL, leak, long_run
from stream.toy import tick


# Seven passes to a step put both edges of the gap in mid-iteration.
@pytest.mark.parametrize(("every", "kind"), [(1, "step"), (3, "optimizer"), (7, "optimizer")])
def test_passes_are_numbered_whatever_the_recorder_counted(every, kind):
    loop = long_run(leak(300), stride=4, every=every, kind=kind).device().loops.main
    assert loop.numbers.tolist() == [*range(1, HEAD + 1), *range(ITERATIONS - TAIL + 1, ITERATIONS + 1)]


def test_a_gap_adds_passes_only_to_the_loops_that_ran_through_it():
    history = long_run(leak(300)).device().history
    (left_out,) = history.left_out
    ticks = np.append(left_out.before.moments("cuda:0"), left_out.after.moments("cuda:0"))
    loops = {
        "every tenth": ticks[::10],
        "before": ticks[:20],
        "after": ticks[-20:],
        "set-up": np.zeros(3, int),
    }
    ratios = {name: left_out.passes_per_iteration(starts) for name, starts in loops.items()}
    assert ratios == {"every tenth": 0.1, "before": 0, "after": 0, "set-up": 0}


def test_two_ticks_show_that_a_loop_makes_a_pass_for_each():
    (left_out,) = long_run(leak(300)).device().history.left_out
    narrow = replace(left_out, sides=[np.array([1000, 2000])])
    assert narrow.passes_per_iteration(np.array([10, 1001])) == 1


def test_a_peak_that_only_the_totals_show_is_warned_of():
    held = []

    def work(allocator, number):
        if number == 200:
            held.append(allocator.alloc(2**20))
        elif number == 210:
            allocator.free(held.pop())

    assert "the real peak was at least 1.0 MiB" in long_run(work).recording.warnings[-1]
    assert not any("peak" in warning for warning in long_run(leak(300)).recording.warnings)


def test_the_size_bound_keeps_the_count_and_the_cause_of_watched_iterations():
    digest, records = Digest(stride=8), []
    for number in range(5, 100, 10):
        records.append(tick(number, {}, iteration=number))
        for device in ("cuda:0", "cuda:1"):
            records.append(
                {"record": "dropped", "device": device, "after": 0, "iterations": 10, "why": "watch"}
            )
    digest.add(records)
    *ticks, first, second = digest.end()
    assert [each["iteration"] for each in ticks] == list(range(15, 100, 10))
    assert [(each["iterations"], each["why"]) for each in (first, second)] == [(100, "watch")] * 2
