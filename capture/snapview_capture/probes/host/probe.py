"""Samples host memory at every tick, and follows up signs of growth: with looks first, and tracing last."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from snapview_capture.isolation.budget import Deadline, Urgency, is_milestone
from snapview_capture.probe import Beat, Journal, Probe
from snapview_capture.probes.holders.search import Result
from snapview_capture.probes.host import gauges
from snapview_capture.probes.host.signs import LEAST_RATE, Held, Malloced, Resident
from snapview_capture.probes.host.window import TracingWindow, can_trace

_FEWEST_PASSES, _MOST_PASSES = 5, 48
_ENOUGH_RISES = 4
_PASSES_FOR_A_RATE = 2
_IDLE_SECONDS = 0.5
_MOST_WIDE_LOOKS = 3
_FRESH_SECONDS = 0.02
# The system is slow to add up the workers' memory, so that gets a share of the job's time, and some at once.
_WORKERS_SHARE, _WORKERS_HEAD_START = 0.002, 200.0
# Tracing can slow Python tenfold, and keeps a hundred bytes for each object.
_LONGEST_PASS_TO_TRACE, _MOST_OBJECTS_TO_TRACE = 0.1, 50_000


@dataclass
class _Watch:
    """One series' interest in the open window."""

    start: Beat
    pace: float  # seconds a pass, before tracing
    cpu: float  # likewise, of CPU
    last_tick: float = field(default_factory=time.monotonic)
    passes: int = 0
    grew_at: int = 0
    rises: int = 0
    traced: int = 0

    def note(self, count: int, traced: int) -> None:
        self.passes, self.last_tick = count - self.start.count, time.monotonic()
        if traced >= self.traced + LEAST_RATE:
            self.traced, self.grew_at = traced, self.passes
            self.rises += 1

    def is_over(self) -> bool:
        loop_ended = time.monotonic() - self.last_tick > _IDLE_SECONDS + 2 * self.pace + 10 * self.cpu
        # What took many passes to show may strike as rarely.
        patience = min(max(_FEWEST_PASSES, self.start.count + 1), _MOST_PASSES)
        return self.rises >= _ENOUGH_RISES or self.passes - self.grew_at >= patience or loop_ended


@dataclass
class _HostSeries:
    held: Held = field(default_factory=Held)
    malloced: Malloced = field(default_factory=Malloced)
    resident: Resident = field(default_factory=Resident)
    clocks: tuple[float, float] = (0.0, 0.0)  # at its last tick: the wall's, and the job's own CPU time
    objects: tuple[int, int] = (0, 0)  # the count at its last look, and how many objects there were
    tensor_bytes: float = 0.0  # at its last look
    sampled: float = 0.0  # when the size that it last recorded was read
    next_window: int = 0  # the earliest count at which it may ask for one
    suspect: bool = False  # the process grows, and no look has shown where


class HostProbe(Probe):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._limit = gauges.limit()
        self._series: dict[Hashable, _HostSeries] = defaultdict(_HostSeries)
        self._watch: _Watch | None = None
        self._window: TracingWindow | None = None
        self._rss, self._rss_time = gauges.resident(), time.monotonic()
        self._workers_time = time.monotonic() - _WORKERS_HEAD_START
        self._held_grew_at = 0  # by a tick's number
        self._wide_looks = 0
        self._looked_wide_at = 0  # likewise

    @property
    def is_unexplained(self) -> bool:
        """Whether the process has grown in a way that no variable is known to account for."""
        return self._looked_wide_at > self._held_grew_at

    def untraced(self) -> contextlib.AbstractContextManager[None]:
        """For the recorder's own work, which tracing makes ten times slower. The job's tracing goes on."""
        return self._window.paused() if self._window else contextlib.nullcontext()

    def wants_look(self, beat: Beat) -> bool:
        series = self._series[beat.series]
        return series.suspect or series.held.wants_look(beat.count)

    def wants_wide_look(self, beat: Beat) -> bool:
        """Once the user's own variables have been seen not to grow."""
        series = self._series[beat.series]
        is_cleared = series.suspect and series.held.looks > 1 and not series.held.rises
        return is_cleared and self._wide_looks < _MOST_WIDE_LOOKS and not self._window

    def on_look(self, beat: Beat, look: Result, *, wide: bool) -> None:
        series = self._series[beat.series]
        (count, objects), series.objects = series.objects, (beat.count, sys.getallocatedblocks())
        tensors, series.tensor_bytes = series.tensor_bytes, look.host_tensor_bytes
        series.suspect &= not wide and series.held.looks < 2
        if wide:
            # The next looks follow what this one has found, and so cannot be compared with the last.
            self._wide_looks, self._looked_wide_at = self._wide_looks + 1, beat.number
            series.held = Held(grew_at=beat.count)
        elif series.held.grows(beat.count, look.holders):
            self._held_grew_at = beat.number
            if series.objects[1] - objects < _MOST_OBJECTS_TO_TRACE * (beat.count - count):
                self._trace(beat, series, counts_tensors=series.tensor_bytes > tensors)

    def on_tick(self, beat: Beat) -> None:
        series, watch = self._series[beat.series], self._watch
        series.suspect |= self._sample(beat, series) and not series.held.rises
        if watch and self._window and watch.start.series == beat.series:
            self._journal.budget.spend(max(0.0, self._last_pass(series)[1] - watch.cpu))
            self._take_census(beat, watch, self._window)
        self.on_idle()
        series.clocks = self._clocks()

    def on_idle(self) -> None:
        if self._watch and self._window and (self._watch.is_over() or self._window.is_full):
            self.close()

    def on_exit(self, error: BaseException | None) -> None:
        self.close()

    def close(self) -> None:
        window, self._window, self._watch = self._window, None, None
        if window:
            window.close()

    def _clocks(self) -> tuple[float, float]:
        return time.monotonic(), time.thread_time() - self._journal.budget.spent

    def _last_pass(self, series: _HostSeries) -> tuple[float, float]:
        wall, cpu = self._clocks()
        return wall - series.clocks[0], cpu - series.clocks[1]

    def _sample(self, beat: Beat, series: _HostSeries) -> bool:
        """Record the process's size, and return whether it seems to grow."""
        rss = self._resident()
        if rss is None:
            return False
        workers = self._workers() if _is_due_for_workers(beat) else None
        if workers or is_milestone(beat.count) or series.sampled != self._rss_time:
            series.sampled = self._rss_time
            sample = {"rss": rss, "workers_pss": workers, "limit": self._limit}
            self._journal.write("host_sample", tick=beat.number, **sample)
        if beat.count == 1:
            return False
        in_heap = is_milestone(beat.count) and self._heap_grows(beat, series)
        return series.resident.grows(rss - self._device_bytes()) or in_heap

    def _resident(self) -> int | None:
        """A pass has several ticks, and a fast one cannot spare a reading for each."""
        now = time.monotonic()
        if now - self._rss_time > _FRESH_SECONDS:
            self._rss, self._rss_time = gauges.resident(), now
        return self._rss

    def _workers(self) -> int | None:
        budget = self._journal.budget
        if (
            not gauges.has_workers()
            or not budget.offer(Urgency.LEAD)
            or time.monotonic() < self._workers_time
        ):
            return None
        spent = budget.spent
        with budget.spending():
            size = gauges.workers_pss()
        self._workers_time += (budget.spent - spent) / _WORKERS_SHARE
        return size

    def _heap_grows(self, beat: Beat, series: _HostSeries) -> bool:
        size, events = gauges.malloced(), sum(self._journal.position().values())
        return size is not None and series.malloced.grows(beat.count, size - self._device_bytes(), events)

    def _device_bytes(self) -> int:
        """The host memory that has a history of its own, and needs no tracing."""
        return self._journal.allocated() if "cpu" in self._journal.position() else 0

    def _trace(self, beat: Beat, series: _HostSeries, *, counts_tensors: bool) -> None:
        """Looks have found the holder. Only tracing can add the line that allocates."""
        pace, cpu = self._last_pass(series)
        if (
            not self._window
            and beat.count >= series.next_window
            and cpu < _LONGEST_PASS_TO_TRACE
            and can_trace()
        ):
            series.next_window = 4 * (beat.count + _FEWEST_PASSES)
            self._watch = _Watch(beat, pace, cpu)
            self._window = TracingWindow(self._journal, counts_tensors=counts_tensors)

    def _take_census(self, beat: Beat, watch: _Watch, window: TracingWindow) -> None:
        budget = self._journal.budget
        # Looks decide the verdict, and tracing only adds a line to it, so it gives way to them.
        urgency = Urgency.LEAD if watch.passes < _PASSES_FOR_A_RATE else Urgency.ROUTINE
        if not budget.has_left(urgency) or window.is_full:
            self.close()
            return
        if not (seconds := budget.offer(urgency)):  # a look has taken this pass's time
            watch.last_tick = time.monotonic()
            return
        with budget.spending(), window.paused():
            sites = window.census(Deadline(seconds))
        self._journal.write("host_census", tick=beat.number, window=watch.start.number, sites=sites)
        watch.note(beat.count, sum(site["bytes"] for site in sites))


def _is_due_for_workers(beat: Beat) -> bool:
    """Four times in each doubling of a loop's passes."""
    stride = 1 << max(0, beat.count.bit_length() - 3)
    return beat.series[0] in ("step", "pass", "batch") and beat.count % stride == 0
