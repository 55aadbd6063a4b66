"""Decides which passes to sample."""

import threading
from collections import Counter
from collections.abc import Hashable
from types import FrameType

import torch

from snapview_capture.isolation.budget import Urgency
from snapview_capture.probe import Journal, Probe
from snapview_capture.probes.holders.frames import locals_of
from snapview_capture.probes.samples.backward import BackwardSampling
from snapview_capture.probes.samples.failure import describe_failure
from snapview_capture.probes.samples.forward import ForwardSampling, can_follow
from snapview_capture.probes.samples.sample import Sampling

_FROM_EACH_PLACE = 2  # the first may run out of memory, and the second is like all later ones
_MOST_SAMPLES, _MOST_FAILURES = 24, 256


class SampleProbe(Probe):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._taken: Counter[Hashable] = Counter()
        self._running: Sampling | None = None
        self._thread = self._frame_id = 0
        self._forwards: list[ForwardSampling] = []  # those that built a graph
        self._failures = 0

    def on_phase(self, kind: str, frame: FrameType, stack: int) -> None:
        if self._running and self._thread == threading.get_ident():  # its end was missed
            self._running.stop()
            self._finish()
        if self._running or kind not in ("forward", "backward") or self._taken.total() >= _MOST_SAMPLES:
            return
        place = kind, stack, torch.is_grad_enabled()
        if self._taken[place] >= _FROM_EACH_PLACE or not self._journal.budget.offer(Urgency.LEAD):
            return
        with self._journal.budget.spending():
            variables = locals_of(frame)
            if kind == "backward":
                outputs = variables.get(frame.f_code.co_varnames[0])
                self._running = BackwardSampling(self._journal, stack, outputs, self._forwards)
            elif can_follow():
                self._running = forward = ForwardSampling(self._journal, stack, variables)
                self._forwards += [forward] * torch.is_grad_enabled()
        self._taken[place] += 1
        self._thread, self._frame_id = threading.get_ident(), id(frame)

    def on_phase_end(self, frame_id: int) -> None:
        if frame_id == self._frame_id:
            self._finish()

    def on_oom(self) -> None:
        self._finish()
        self._failures += 1
        if self._failures <= _MOST_FAILURES:
            self._journal.write("failure", **describe_failure(self._journal.position()))

    def on_exit(self, error: BaseException | None) -> None:
        self._finish()

    def close(self) -> None:
        if self._running:
            self._running.stop()
        self._running = None

    def _finish(self) -> None:
        if self._running:
            self._running.write()
        self.close()
