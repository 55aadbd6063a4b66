"""What a recording keeps of a rest: how many iterations it took, and the totals at some of them."""

import time
from collections import deque
from typing import NamedTuple

from snapview_capture.history import Usage
from snapview_capture.probes.host import gauges
from snapview_capture.recorder import Recorder
from snapview_capture.ticks import Series

_LAST_READINGS = 64  # before a waking, which date what caused it
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.25, 30.0  # seconds between writes
_INTERVAL_SHARE = 0.05  # of the rest so far
_WORKERS_SHARE = 0.002  # of the job's time


class Glance(NamedTuple):
    iteration: int
    time_us: int
    devices: list[Usage]
    host: int


class RestLog:
    def __init__(self, recorder: Recorder, series: Series) -> None:
        self.recent: deque[Glance] = deque(maxlen=_LAST_READINGS)
        self._recorder = recorder
        self._series = series
        self._at = recorder.position()
        self._counted = recorder.pace.iterations
        self._began = self._due = self._workers_due = time.monotonic()
        self._limit = gauges.limit()

    def write_if_due(self, iteration: int) -> None:
        now = time.monotonic()
        if now > self._due and iteration > self._counted:
            interval = max(_SHORTEST_INTERVAL, _INTERVAL_SHARE * (now - self._began))
            self._due = now + min(interval, _LONGEST_INTERVAL)
            while len(self.recent) > 1:
                self.recent.popleft()
            self.write(iteration)

    def write(self, iteration: int) -> None:
        """All that has gathered, with the job that far."""
        while self.recent:
            self._write_tick(self.recent.popleft())
        count, self._counted = iteration - self._counted, iteration
        for device, after in self._at.items():
            self._recorder.write("dropped", device=device, after=after, iterations=count, why="watch")
        self._recorder.flush_facts(vital=False)

    def _write_tick(self, glance: Glance) -> None:
        recorder, (kind, stack) = self._recorder, self._series
        recorder.ticks += 1
        devices = {
            each.device: {"allocated": each.allocated, "reserved": each.reserved, "peak": each.peak}
            for each in glance.devices
        }
        when = {"number": recorder.ticks, "iteration": glance.iteration, "time_us": glance.time_us}
        recorder.write("tick", **when, kind=kind, at=self._at, stack=stack, devices=devices)
        if glance.host:
            sample = {"rss": glance.host, "workers_pss": self._workers(), "limit": self._limit}
            recorder.write("host_sample", tick=recorder.ticks, **sample)

    def _workers(self) -> int | None:
        now, cpu = time.monotonic(), time.thread_time()
        if self.recent or now < self._workers_due:
            return None
        size = gauges.workers_pss()
        self._workers_due = now + (time.thread_time() - cpu) / _WORKERS_SHARE
        return size
