"""When the trace function may rest, and what will wake it.

It wakes when the frame that it rests in, its anchor, is released. That is exact where all the code is the
user's. A library may keep the frame, as imports and the compiler do, and a loop's own frame goes on
after the loop. Then only the alarm wakes it, some milliseconds late, and a short loop's ticks are lost.
So those rests wait until tracing has used up a reserve.
"""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

from snapview_capture.isolation.threads import outwards
from snapview_capture.isolation.uncompiled import callback
from snapview_capture.origin import Origin, origin_of
from snapview_capture.progress.follower import OpenPhase
from snapview_capture.progress.loops import LoopFinder
from snapview_capture.progress.tracing.stale_locals import COPIES_LOCALS

# Credit is counted in traced calls, each of which takes about a third of a microsecond.
FULL_CREDIT = 100_000
SHORT_CREDIT = 2_000
QUIET_LINE_COST = 10
_RESERVE = 1_000_000  # enough for the imports that the first optimizer sets off
_CREDIT_PER_SECOND = 40_000
_PHASES_BEFORE_RESTING = 8  # at each place that calls one


class Rest:
    """Stands as its anchor's trace function, and so is released with that frame."""

    def __init__(self, on_end: Callable[[int], None], local: Any) -> None:
        self._on_end, self._local = on_end, local

    @callback(None)
    def __call__(self, frame: FrameType, event: str, arg: object) -> None:
        if self._local:
            self._local(frame, event, arg)

    @callback(None)
    def __del__(self) -> None:
        if hasattr(self, "_on_end"):  # a signal's handler may have cut `__init__` short
            self._on_end(id(self))


class Patience(threading.local):
    """How much more a thread will be traced with nothing to show for it."""

    def __init__(self) -> None:
        self.credit = FULL_CREDIT
        self.rest: int | None = None  # the id of the `Rest` that will wake this thread
        self._reserve = _RESERVE
        self._rested_at = 0.0
        self._phases: Counter[object] = Counter()
        self._hosts: set[object] = set()

    def draw_on_reserve(self) -> bool:
        if self._reserve <= 0:
            return False
        self._reserve -= FULL_CREDIT
        self.credit = FULL_CREDIT
        return True

    def note_rest(self) -> None:
        self._rested_at = time.monotonic()

    def earned(self) -> int:
        """Credit for the time at rest, so that tracing takes a small share of a long stretch."""
        return min(int((time.monotonic() - self._rested_at) * _CREDIT_PER_SECOND), FULL_CREDIT)

    def may_rest_in(self, phases: list[OpenPhase]) -> bool:
        """Whether the last phase is called from a place that has long run smoothly, with no phase inside."""
        *outer, place = (opened.callers[:2] for opened in phases)
        self._hosts.update(outer)
        self._phases[place] += 1
        return self._phases[place] > _PHASES_BEFORE_RESTING and place not in self._hosts

    def note_late_waking(self) -> None:
        self._phases.clear()


def choose_anchor(frame: FrameType, loops: LoopFinder) -> FrameType:
    """The frame whose return hands control to code of the user's that may have more to do than call again."""
    while (caller := frame.f_back) and _only_calls_again(caller, frame, loops):
        frame = caller
    return frame


def wakes_in_time(frame: FrameType, anchor: FrameType) -> bool:
    """An import statement's frames may be kept too, but much else comes between it and a loop."""
    inner = itertools.takewhile(lambda each: each is not anchor.f_back, outwards(frame))
    return anchor.f_back is not None and (
        "importlib" in anchor.f_code.co_filename or all(map(_is_users, inner))
    )


def _is_users(frame: FrameType) -> bool:
    return origin_of(frame.f_code.co_filename) is Origin.USER


def _only_calls_again(caller: FrameType, callee: FrameType, loops: LoopFinder) -> bool:
    code = caller.f_code
    if not _is_users(caller):
        return True
    if caller.f_back is None or (COPIES_LOCALS and caller.f_trace):
        return False
    if code is callee.f_code or code.co_name in ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"):
        return True
    looping = loops.by_code.get(id(code))
    return looping is not None and looping.all_muted
