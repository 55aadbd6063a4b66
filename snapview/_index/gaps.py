"""What is still known of the iterations whose events a recording left out."""

from dataclasses import dataclass

import numpy as np

from snapview._model.arrays import Ints, Mask
from snapview._model.facts import Tick
from snapview._model.rows import NONE, Rows
from snapview._model.trace import Gap, Trace


@dataclass(frozen=True, eq=False)
class LeftOut:
    """A gap, with the ticks by which the recorder counted its iterations. Old exports have none."""

    gap: Gap
    device: str
    before: Rows[Tick]  # since the previous such gap
    within: Rows[Tick]  # all of them, or every so many
    after: Rows[Tick]  # up to the next
    counted_before: tuple[int, int]  # the last count before it, and its moment; zeros for the job's start
    sides: list[Ints]  # the moments of the ticks in each neighbouring stretch that has a whole iteration

    @property
    def ends_between_iterations(self) -> bool:
        """Recording resumes at a tick, unless an OOM ends the rest of a watched job."""
        return self.gap.watched and not self.after

    @property
    def counts_at_ends(self) -> bool:
        """Whether its ticks come late in the pass that they count, as opposed to early in the next."""
        return bool(self.within.has("kind", "step", "optimizer").any())

    @property
    def has_totals(self) -> bool:
        """A tick on the gap's edge may have been taken while there were events."""
        return bool((self.within[1:-1].column("devices", self.device, "allocated") != NONE).any())

    def totals(self) -> tuple[Ints, Ints]:
        """The recorder's counts of iterations, and the bytes allocated at each, from just before the gap."""
        ticks = self.before[-1:], self.within
        counts = np.concatenate([each.column("iteration") for each in ticks])
        levels = np.concatenate([each.column("devices", self.device, "allocated") for each in ticks])
        return counts[levels != NONE], levels[levels != NONE]

    def passes(self, starts: Ints) -> int:
        """How many passes it left out of the loop whose recorded ones have these starts.

        The ticks around it give the count. The gap's own may mix units, such as calls of a model and then an
        optimizer's steps, and has no figure for the part of an iteration at either edge.
        """
        ratio = self.passes_per_iteration(starts)
        if self.gap.watched or not self.within:
            return round(self.gap.iterations * ratio)
        counted, since = self.counted_before
        last = self.after[0] if self.after else self.within[-1]
        recorded = np.diff(np.searchsorted(starts, [since, last.at.get(self.device, 0)]))[0]
        return max(0, round(((last.iteration or 0) - counted) * ratio) - int(recorded))

    def passes_per_iteration(self, starts: Ints) -> float:
        """For the loop whose passes have these starts, as the stretches on either side show it.

        The recorder may count an optimizer's steps where a loop makes several passes for each, or none.
        """
        sides = self.sides
        if not sides:
            return 1.0
        passes, iterations = np.array([_count_together(starts, ticks) for ticks in sides]).T
        if not passes.any() or not iterations.any() or (len(sides) > 1 and not self._lies_among(starts)):
            return 0.0
        ratio = passes.sum() / iterations.sum()
        # A pass that the gap cut off must not spoil an exact count.
        is_whole = round(ratio) and abs(passes.sum() - round(ratio) * iterations.sum()) <= len(sides)
        return float(round(ratio) if is_whole else ratio)

    def _lies_among(self, starts: Ints) -> bool:
        return bool(starts[0] <= self.gap.start and self.gap.end <= starts[-1])


def _count_together(starts: Ints, ticks: Ints) -> tuple[int, int]:
    """The passes and the iterations in one stretch, between the first and the last of the rarer."""
    starts = starts[np.searchsorted(starts, ticks[0]) : np.searchsorted(starts, ticks[-1], "right")]
    if 3 * len(starts) > 2 * (len(ticks) - 1):
        return int(np.searchsorted(starts, ticks[-1])), len(ticks) - 1
    if len(starts) < 2:
        return 0, 0
    return len(starts) - 1, int(np.diff(np.searchsorted(ticks, starts[[0, -1]], "right"))[0])


def find_left_out(trace: Trace, ticks: Rows[Tick]) -> list[LeftOut]:
    gaps = [gap for gap in trace.gaps if gap.iterations]
    if not gaps:
        return []
    ticks = ticks[ticks.column("iteration") != NONE]
    ticks = ticks.sorted_by(ticks.moments(trace.name))
    moments = ticks.moments(trace.name)
    firsts = np.searchsorted(moments, [gap.start for gap in gaps]).tolist()
    stops = np.searchsorted(moments, [gap.end for gap in gaps], "right").tolist()
    found = []
    for place, (gap, since, first, stop, until) in enumerate(
        zip(gaps, [0, *stops], firsts, stops, [*firsts[1:], len(ticks)], strict=False)
    ):
        within = ticks[first:stop]
        parts = [
            ticks[firsts[place - 1] if place else 0 : first],
            ticks[since:first],
            within,
            ticks[stop:until],
        ]
        # The recorder changes what it counts by when a more telling sign appears.
        earlier, before, within, after = [_like(within[-1], each) for each in parts] if within else parts
        counted = (earlier[-1].iteration or 0, earlier[-1].at.get(trace.name, 0)) if earlier else (0, 0)
        sides = _sides(gaps, place, before.moments(trace.name), after.moments(trace.name), bool(earlier))
        found.append(LeftOut(gap, trace.name, before, within, after, counted, sides))
    return found


def _sides(gaps: list[Gap], place: int, before: Ints, after: Ints, has_counted: bool) -> list[Ints]:
    """A window's edges are ticks too. They serve where it is too narrow to have two others.

    Those before the gap serve only if the recorder `has_counted` by the same sign there.
    """
    gap = gaps[place]
    if max(len(before), len(after)) < 2 and not gap.watched:
        opened = [gaps[place - 1].end] if place else []
        closed = [each.start for each in gaps[place + 1 : place + 2]]
        before = np.array([*opened, *before, gap.start]) if has_counted else before
        after = np.array([gap.end, *after, *closed])
    return [moments for moments in (before, after) if len(moments) > 1]


def _like(tick: Tick, ticks: Rows[Tick]) -> Rows[Tick]:
    alike: Mask = ticks.column("stack") == tick.stack
    return ticks[ticks.has("kind", tick.kind) & alike]
