"""A loop and its passes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from snapview._index.history import History
from snapview._index.masks import mostly
from snapview._index.places import Location
from snapview._model.arrays import Ints, Mask


@dataclass(frozen=True, eq=False)
class Loop:
    """Columns over the passes, in moments. A *run* is one execution of the loop, such as one epoch."""

    how: str  # the evidence, to follow "counted from"
    location: Location | None
    located: bool  # `location` is the loop's own statement, and not just a line of its body
    stack: int  # of an allocation or a tick in its body
    starts: Ints
    ends: Ints
    last_allocations: Ints  # just after each pass's last allocation: its end, before any clean-up
    first_of_run: Mask
    numbers: Ints  # counted from 1, with the passes that the recording left out
    cut_short: bool  # the last pass was not completed
    comprehension: bool = False
    left_out_after: int = 0  # passes after the last one here, of which the recording has no events
    own_stacks: Mask | None = None  # those that run through its body, if others may allocate meanwhile

    @property
    def completed(self) -> int:
        """How many passes were completed within the trace."""
        return len(self.starts) - self.cut_short

    @property
    def count(self) -> int:
        """How many passes were completed, those that the recording left out included."""
        return int(self.numbers[-1]) - self.cut_short + self.left_out_after

    @property
    def runs(self) -> list[range]:
        edges = [*np.flatnonzero(self.first_of_run).tolist(), len(self.starts)]
        return [range(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def closings(self) -> Ints:
        """For each completed pass, the moment at which to compare it with the others.

        What the next pass frees before it allocates, as with `zero_grad()`, looks like the end of this one.
        The last pass has no such frees, and so shows how many to leave out.
        """
        ends, lasts = self.ends[: self.completed], self.last_allocations[: self.completed]
        if self.cut_short or len(ends) < 2:
            return ends
        tails = ends - lasts
        extra = max(0, int(np.median(tails[:-1])) - int(tails[-1]))
        return np.where(np.append(self.first_of_run[1:], True), ends, np.maximum(lasts, ends - extra))

    def pass_at(self, moment: int) -> int | None:
        """The index of the pass that a moment is in."""
        index = int(np.searchsorted(self.starts, moment, "right")) - 1
        return index if index >= 0 and moment <= self.ends[index] else None

    def end_of(self, iteration: int) -> int | None:
        """The moment at which a completed iteration, counted from 1, ended."""
        found = np.flatnonzero(self.numbers[: self.completed] == iteration)
        return int(self.closings[found[0]]) if len(found) else None

    def count_in_passes(self, moments: Ints) -> Ints:
        """For each pass, how many of some sorted moments fall in it."""
        starts, ends = self.starts.astype(moments.dtype), self.ends.astype(moments.dtype)
        return np.searchsorted(moments, ends) - np.searchsorted(moments, starts)

    def encloses(self, other: "Loop") -> bool:
        """Whether it holds another loop, which makes at least as many passes."""
        return len(other.starts) >= len(self.starts) and self.holds(other)

    def holds(self, other: "Loop") -> bool:
        """Whether another loop's passes mostly lie within one of this loop's."""
        around = np.searchsorted(self.starts, other.starts, "right") - 1
        inside = (around >= 0) & (other.last_allocations <= self.ends[around])
        return other is not self and mostly(inside)


def last_allocations(history: History, starts: Ints, ends: Ints) -> Ints:
    born = history.allocations.born
    if not len(born):
        return starts
    last = born[np.maximum(np.searchsorted(born, ends.astype(born.dtype)) - 1, 0)].astype(np.int64) + 1
    return np.clip(last, starts, ends)


def number_passes(history: History, starts: Ints, ends: Ints, cut_short: bool) -> tuple[Ints, int]:
    """Each pass's number, and how many the recording left out after the last.

    One that begins before a gap and ends after it is parts of two, and has the later one's number.
    """
    steps = np.append(np.ones(len(starts), np.int64), 0)
    for each in history.left_out:
        gap, passes = each.gap, each.passes(starts)
        place = int(np.searchsorted(ends, max(gap.end, gap.start + 1)))
        if cut_short and passes and starts[-1] <= gap.end <= ends[-1] and each.ends_between_iterations:
            place, passes = len(starts) - 1, passes + each.counts_at_ends
        elif gap.watched and passes and each.counts_at_ends and place < len(starts) and each.after:
            # Woken in mid-pass, by an OOM, it has yet to count that pass.
            passes += bool(
                starts[place] <= gap.start
                and each.after[0].at[each.device] <= ends[place]
                and passes == gap.iterations
            )
        steps[place] += passes
    return np.cumsum(steps[:-1]), int(steps[-1])
