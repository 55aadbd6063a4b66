"""Windows of iterations, and the size bound."""

import pytest

from snapview._diagnosis.analysis import Analysis

ITERATIONS = 7000


def iterations_with_events(run):
    device = run.recording.devices[0]
    made_up = {event for gap in device.trace.gaps for event in range(gap.start, gap.end)}
    blocks = zip(device.allocations.requested.tolist(), device.allocations.born.tolist(), strict=True)
    return {size for size, born in blocks if born >= 0 and born not in made_up}


def test_a_window_keeps_its_own_events_and_every_iterations_totals(capture, jobs):
    run = capture("--iterations", "150:160", jobs / "long.py", 300)
    assert iterations_with_events(run) == set(range(150, 161))
    assert [tick.devices["cuda:0"].allocated for tick in run.ticks("step")] == [
        n // 100 * 512 for n in range(1, 301)
    ]
    assert run.recording.devices[0].totals.allocated == 3 * 512
    assert sum(gap.iterations for gap in run.recording.devices[0].trace.gaps) == 300 - 11


@pytest.mark.parametrize("window", ["50:60", "50:50"])
def test_passes_keep_their_numbers_though_the_count_began_by_other_signs(capture, jobs, window):
    run = capture("--iterations", window, jobs / "accumulates.py")
    loop = Analysis(run.recording).device().loops.main
    assert (loop.numbers[0], loop.count) == (197, 400)


@pytest.fixture(scope="module", params=["snap.pickle", "snap.snapview"])
def bounded(request, capture, jobs):
    return capture("-o", request.param, "--max-size", "1MiB", jobs / "long.py", ITERATIONS)


def test_the_file_stays_within_its_bound(bounded):
    (name,) = bounded.files()
    # Just after a rewrite, a third or more of the bound is in use; of a pickle's, half as much.
    assert 2**17 < (bounded.folder / name).stat().st_size <= 2**20
    assert "recording stopped" not in bounded.process.stderr


def test_annotations_count_towards_a_pickles_bound(capture, jobs):
    run = capture("--max-size", "1MiB", jobs / "annotated.py")
    assert run.recording.devices[0].trace.annotations
    assert (run.folder / "snap.pickle").stat().st_size <= 2**20


def test_the_start_and_the_end_are_kept_whole(bounded):
    kept = iterations_with_events(bounded)
    assert {*range(1, 11), *range(ITERATIONS - 9, ITERATIONS + 1)} <= kept
    (gap,) = bounded.recording.devices[0].trace.gaps
    assert abs(gap.iterations + len(kept) - ITERATIONS) <= 1  # the kept blocks' size is also an iteration's
    assert bounded.recording.devices[0].totals.allocated == ITERATIONS // 100 * 512


def test_totals_span_the_part_that_is_left_out(bounded):
    totals = {tick.devices["cuda:0"].allocated for tick in bounded.ticks("step")}
    assert totals == {n * 512 for n in range(ITERATIONS // 100 + 1)}
