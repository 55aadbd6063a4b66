"""The one allowance of time from which all of the recorder's optional work is paid."""

import contextlib
import enum
import time
from collections.abc import Hashable, Iterator

_ALLOWANCE = 2.0  # seconds to begin with, and at most: a whole loop may last 10 ms
_SHARE = 0.02  # of the job's time, by which it is refilled
_LONGEST_PAUSE = 0.6  # seconds in one pass; writing out the history may come on top
_SHORTEST_WORK = 0.1


class Urgency(enum.Enum):
    """By the share of the allowance that such work must leave."""

    ROUTINE = 0.5  # leaves half for a lead
    LEAD = 0.0
    ESSENTIAL = -0.5  # what can't be done without may overdraw


class Budget:
    """In seconds of CPU, so that a loaded machine gets the same recording as an idle one."""

    def __init__(self) -> None:
        self.spent = 0.0
        self._balance = _ALLOWANCE
        self._refilled = time.monotonic()
        self._paused = 0.0  # in this pass
        self._ticked: set[Hashable] = set()

    def on_tick(self, series: Hashable) -> None:
        """A pass may have several ticks. It is over when one of them comes round again."""
        if series in self._ticked:
            self._paused, self._ticked = 0.0, set()
        self._ticked.add(series)

    def offer(self, urgency: Urgency) -> float:
        """The seconds that a piece of work may take now, or 0."""
        seconds = _LONGEST_PAUSE - self._paused
        return seconds if self.has_left(urgency) and seconds > _SHORTEST_WORK else 0.0

    def has_left(self, urgency: Urgency) -> bool:
        """Whether such work may go on, if not in this pass then in the next."""
        now = time.monotonic()
        self._balance = min(_ALLOWANCE, self._balance + _SHARE * (now - self._refilled))
        self._refilled = now
        return self._balance > urgency.value * _ALLOWANCE

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        began = time.thread_time()
        try:
            yield
        finally:
            self.spend(time.thread_time() - began)

    def spend(self, seconds: float) -> None:
        self.spent += seconds
        self._balance -= seconds
        self._paused += seconds


class OutOfTime(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.thread_time() + seconds

    @property
    def left(self) -> float:
        return self._end - time.thread_time()

    def check(self) -> None:
        if self.left < 0:
            raise OutOfTime


def is_milestone(count: int) -> bool:
    """1, 2, 3, 4, 8, 16 and so on."""
    return count <= 4 or count & (count - 1) == 0
