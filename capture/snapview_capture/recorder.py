"""One process's recording: gathers history, ticks and the probes' facts, and writes them as the job runs."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from snapview_capture.format.sources import SourceKeeper
from snapview_capture.format.stacks import FrameKey, StackTable
from snapview_capture.format.wire import Record
from snapview_capture.history import EventSource, Failed, Reading, Usage
from snapview_capture.isolation.budget import Budget, Urgency
from snapview_capture.isolation.guard import Guard
from snapview_capture.isolation.lines import LineTrace
from snapview_capture.isolation.messages import describe, warn
from snapview_capture.isolation.safe_point import SafePoint
from snapview_capture.isolation.signals import is_the_jobs, tolerating
from snapview_capture.options import Options
from snapview_capture.output.bound import SizeBound
from snapview_capture.output.writer import Writer
from snapview_capture.probe import Beat, Probe
from snapview_capture.ticks import Pace, PendingTick, TickKind

if TYPE_CHECKING:
    from snapview_capture.watch.pulse import Pulse
    from snapview_capture.watch.watcher import Watcher

# PyTorch builds about a kilobyte for each event in a snapshot.
_EVENTS_PER_FLUSH = 12_000
_SECONDS_PER_FLUSH, _MOST_SECONDS_PER_FLUSH = 1.0, 30.0
_FLUSH_SHARE = 0.02  # of the job's time, where few events come with a large state
_EAGER_ITERATIONS = 32  # each is written at once, for the job that dies young
_DISK_SECONDS = 0.2  # the longest wait for that

_Result = TypeVar("_Result")


class Recorder:
    """The probes' `Journal`. Call its methods through `at_safe_point`, or else through `guard.run`."""

    def __init__(self, options: Options, writer: Writer, on_fault: Callable[[Exception], None]) -> None:
        self.options = options
        self.guard = Guard(on_fault)
        self.safe_point = SafePoint()
        self.budget = Budget()
        self.lines = LineTrace()
        self.stacks = StackTable(SourceKeeper(options.max_size) if options.source else None)
        self.histories: list[EventSource] = []
        self.probes: list[Probe] = []
        self.pace = Pace()
        self.ticks = 0
        self.watcher: Watcher | None = None
        self.pulse: Pulse | None = None  # while the recorder rests, it takes the place of all ticks
        self._writer = writer
        self._on_fault = on_fault
        self._tables: list[Record] = []
        self._records: list[Record] = []
        self._at_tick: Reading | None = None  # answers the probes, which all ask the same
        self._in_window = options.covers(1)
        self._events_per_flush = min(_EVENTS_PER_FLUSH, SizeBound(options).events_per_chunk)
        self._flushed_events = 0
        self._flush_time = time.monotonic() + _SECONDS_PER_FLUSH

    def at_safe_point(self, work: Callable[..., _Result], *arguments: Any) -> _Result | None:
        """Do the work under the guard if this is a safe point, and else leave it out."""
        return self.guard.run(lambda: work(*arguments) if self.safe_point.is_here() else None)

    @property
    def lock(self) -> "threading.RLock":
        return self.guard.lock

    def may_ask(self) -> bool:
        return not self.safe_point.thread.forks and self.safe_point.may_ask()

    def position(self) -> dict[str, int]:
        return (self._at_tick or self.read()).at

    def allocated(self) -> int:
        return (self._at_tick or self.read()).allocated

    def read(self, *, ask_driver: bool = False) -> Reading:
        if len(self.histories) == 1:
            return self.histories[0].read(ask_driver=ask_driver)
        reading = Reading({}, {})
        for at, devices in (history.read(ask_driver=ask_driver) for history in self.histories):
            reading.at.update(at)
            reading.devices.update(devices)
        return reading

    def totals(self) -> list[Usage]:
        return [each for history in self.histories for each in history.totals()]

    @property
    def iterations(self) -> int:
        return (self.pulse or self.pace).iterations

    @property
    def has_file(self) -> bool:
        return self._writer.wanted

    def rest(self) -> None:
        self.flush(wholly=True)
        for history in self.histories:
            history.rest()

    def wake(self, failed: Failed | None) -> None:
        self.pulse = None
        for history in self.histories:
            history.wake(self._records, failed)

    def write(self, record: str, **fields: Any) -> None:
        self._records.append({"record": record, **fields})

    def stack_id(self, frames: Sequence[FrameKey]) -> int:
        return self.stacks.stack_id(frames)

    def keep_source(self, file: str) -> None:
        self.stacks.keep_source(file)

    def live_blocks(self) -> dict[str, dict[int, int]]:
        return {name: blocks for history in self.histories for name, blocks in history.live_blocks().items()}

    def fail(self, error: Exception) -> None:
        self.guard.run(self._on_fault, error)

    def notice(self, text: str, *, stopped: bool = False) -> None:
        warn(text)
        self.write("notice", text=text, stopped=stopped)

    def write_gauges(self) -> None:
        at, devices = self.read(ask_driver=True)
        for device, sample in devices.items():
            if "free" in sample:
                figures = {name: sample[name] for name in ("free", "total", "limit") if name in sample}
                self.write("gauge", device=device, at=at, **figures)

    def sight(self, kind: TickKind, frames: tuple[FrameKey, ...], *, first: bool = False) -> PendingTick:
        reading = self.read(ask_driver=True)
        modes = torch.is_grad_enabled(), torch.is_autocast_enabled()
        return PendingTick(kind, frames, first, reading, time.time_ns() // 1000, *modes)

    def tick(self, sighting: PendingTick, *, belated: bool = False) -> None:
        """Record progress. Probes are not told of a `belated` tick, whose moment has passed."""
        if self.pulse:  # a rest has begun since this was sighted
            return
        self.ticks += 1
        stack = self.stack_id(sighting.frames)
        series = (sighting.kind, stack)
        count = self.pace.count(series, sighting)
        at, devices = sighting.reading
        tick = {"number": self.ticks, "kind": sighting.kind, "at": at, "time_us": sighting.time_us}
        tick |= {"grad": sighting.grad, "autocast": sighting.autocast}
        progressed = self.pace.advanced
        if progressed:
            tick["iteration"] = self.pace.iterations
        self.write("tick", **tick, stack=stack, first=sighting.first, devices=devices)
        if belated:
            return
        self.budget.on_tick(series)
        beat = Beat(self.ticks, series, count)
        self._at_tick = sighting.reading
        try:
            self.tell_probes(lambda probe: probe.on_tick(beat))
        finally:
            self._at_tick = None
        if progressed and self.pace.iterations <= _EAGER_ITERATIONS:
            self.flush_early()
        self.flush_if_due(at)
        if self.watcher:
            self.watcher.on_tick(sighting, series)

    def flush_early(self) -> None:
        """Where the job may well hang or be killed next, if there is time to spare."""
        if self.budget.offer(Urgency.ROUTINE) and self.safe_point.may_ask():
            with self.budget.spending():
                self.flush()
            self._writer.wait(_DISK_SECONDS)

    def flush_if_due(self, at: dict[str, int]) -> None:
        events = sum(at.values()) - self._flushed_events
        due = (
            self._in_window != self.options.covers(self.pace.iterations + 1)
            or events > self._events_per_flush
            or (events and not self._writer.wanted)
            or (time.monotonic() > self._flush_time and (events or self._records))
        )
        if due and self.safe_point.may_ask():  # again: a probe may have taken a while
            # Should a signal's handler cut it short, the next try must leave the job some time.
            self._flushed_events, self._flush_time = sum(at.values()), time.monotonic() + _SECONDS_PER_FLUSH
            self.flush()

    def flush(self, *, vital: bool = False, wholly: bool = False) -> None:
        """Write all that has gathered. What is `vital` is kept even outside the window of iterations."""
        began = time.thread_time()
        for history in self.histories:
            history.drain(self._records, wholly=wholly)
        self.flush_facts(vital=vital)
        self._flushed_events = sum(history.drained for history in self.histories)
        pause = max(_SECONDS_PER_FLUSH, (time.thread_time() - began) / _FLUSH_SHARE)
        self._flush_time = time.monotonic() + min(pause, _MOST_SECONDS_PER_FLUSH)

    def flush_facts(self, *, vital: bool) -> None:
        """All but the history, which takes a safe point."""
        self.stacks.move_new(self._tables)
        self._writer.write(self._tables, self._records, detailed=vital or self._in_window)
        self._in_window = self.options.covers(self.pace.iterations + 1)
        if vital:
            self._writer.wait(_DISK_SECONDS)

    def tell_probes(self, call: Callable[[Probe], None]) -> None:
        for probe in self.probes:
            try:
                call(probe)
            except Exception as error:
                if is_the_jobs(error):
                    raise
                self.probes = [other for other in self.probes if other is not probe]
                with tolerating(Exception):
                    probe.close()
                self.notice(
                    f"{type(probe).__name__} failed, and the rest is recorded without it ({describe(error)})"
                )
