"""Find loops in the stacks alone, by walking the tree of calls from its roots."""

import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from snapview._index.history import History
from snapview._index.loops.jumps import FEWEST_BARE_REPEATS, find_jumps, find_period, find_repeated_calls
from snapview._index.loops.loop import Loop
from snapview._index.loops.passes import Passes, PassMarker, make_loop
from snapview._index.loops.steps import CallPath, find_steps
from snapview._index.syntax import LineRange
from snapview._model.arrays import Ints, Mask
from snapview._model.stacks import Frame

_WHOLE_SHARE = 0.4  # of the passes, at least, have no short one run into them
_DEEPEST = 200  # frames; deeper than this is recursion


@dataclass(frozen=True, eq=False)
class _Visits:
    """Some of the steps, in order."""

    steps: Ints
    fresh: Mask  # other steps came just before this one

    def split(self, classes: Ints) -> Iterator["_Visits"]:
        """By class, from 0 up."""
        order = np.argsort(classes, kind="stable")
        steps, fresh = self.steps[order], (self.fresh | (np.diff(classes, prepend=-1) != 0))[order]
        for start, stop in pairwise([0, *np.bincount(classes).cumsum().tolist()]):
            yield _Visits(steps[start:stop], fresh[start:stop])


def loops_from_stacks(history: History) -> list[Loop]:
    found = (make_loop(history, place, passes) for place, passes in _Walk(history).search())
    return [loop for loop in found if loop is not None]


class _Walk:
    def __init__(self, history: History) -> None:
        self._history = history
        self._steps = find_steps(history)
        self._function_of = functools.cache(lambda frame: frame._replace(line=0))

    def search(self) -> Iterator[tuple[PassMarker, Passes]]:
        steps = np.arange(len(self._steps.path))
        roots, distinct = self._classify(steps, lambda path: self._function_of(path.frames[0]))
        # Each root is a thread or a notebook cell, which the others' steps don't interrupt.
        for root in range(len(distinct)):
            own = steps[roots == root]
            yield from self._search_function(_Visits(own, own == own[0]), 0)

    def _search_function(self, visits: _Visits, depth: int) -> Iterator[tuple[PassMarker, Passes]]:
        if not self._may_repeat(visits):
            return
        frames = self._frames(visits, depth)
        syntax = self._history.sources.syntax(frames[-1].file)
        start_of = syntax.statement_start if syntax else int
        which, distinct = self._classify(visits.steps, lambda path: start_of(path.frames[depth].line))
        for found in find_jumps(np.array(distinct)[which], visits.fresh, syntax):
            place = PassMarker(frames, found.lines, found.is_statement if syntax else None)
            body = found.member
            yield place, self._passes(visits.steps[body], found.starts_pass[body], found.starts_run[body])
        for on_line in visits.split(which):
            yield from self._search_line(on_line, depth)

    def _search_line(self, visits: _Visits, depth: int) -> Iterator[tuple[PassMarker, Passes]]:
        def deeper(path: CallPath) -> Frame | None:
            return self._function_of(path.frames[depth + 1]) if len(path.frames) > depth + 1 else None

        def callee(path: CallPath) -> Frame | None:
            return deeper(path) or (path.callee and self._function_of(path.callee))

        frames = self._frames(visits, depth)
        calls, callees = self._classify(visits.steps, callee)
        which, functions = self._classify(visits.steps, deeper)
        if len(callees) > 1:
            passes = self._repeated_calls(visits, calls)
        elif callees == [None]:
            passes = self._bare_passes(visits)
        else:
            passes = self._repeated_model(visits) if functions == [None] else None
        if passes:
            yield PassMarker(frames, LineRange(frames[-1].line, frames[-1].line), None), passes
        for function, inside in zip(functions, visits.split(which), strict=True):
            if function is not None and depth < _DEEPEST:
                yield from self._search_function(inside, depth + 1)

    def _may_repeat(self, visits: _Visits) -> bool:
        """Whether one call takes a path twice, or takes one for long. Most of a large tree does neither."""
        steps = self._steps
        if (steps.stop_row[visits.steps] - steps.first_row[visits.steps]).max() >= FEWEST_BARE_REPEATS:
            return True
        taken = np.cumsum(visits.fresh) * len(steps.paths) + steps.path[visits.steps]
        return len(set(taken.tolist())) < len(taken)

    def _repeated_calls(self, visits: _Visits, calls: Ints) -> Passes | None:
        new_call = visits.fresh | (np.diff(calls, prepend=-1) != 0)
        starts = find_repeated_calls(calls[new_call], visits.fresh[new_call])
        if starts is None:
            return None
        new_call[np.flatnonzero(new_call)] = starts
        return self._passes(visits.steps, new_call, visits.fresh)

    def _repeated_model(self, visits: _Visits) -> Passes | None:
        """A line on which only a model allocates is a loop if the model's whole `forward` comes round.

        Layers at the top of a `forward` repeat just so, until the line after them shows the difference.
        """
        lines, _ = self._classify(visits.steps, lambda path: path.callee)
        closing = lines[np.append(visits.fresh[1:], True)]
        dies = self._history.fatal_oom and self._steps.stop_row[visits.steps[-1]] == len(
            self._history.allocations
        )
        if dies or (lines == closing[0]).sum() <= len(closing):
            return None
        return self._repeated_calls(visits, lines)

    def _passes(self, steps: Ints, starts_pass: Mask, starts_run: Mask) -> Passes:
        firsts = np.flatnonzero(starts_pass)
        lasts = np.append(firsts[1:], len(steps)) - 1
        # A trace that stops in the middle of a pass never reaches a step that ended an earlier one.
        closing = self._steps.path[steps[lasts]]
        rows, stops = self._steps.first_row[steps[firsts]], self._steps.stop_row[steps[lasts]]
        as_long = len(firsts) > 1 and lasts[-1] - firsts[-1] >= np.median((lasts - firsts)[:-1])
        passes = Passes(rows, stops, starts_run[firsts], bool(as_long or closing[-1] in closing[:-1]))
        return self._with_short_passes(
            passes, self._steps.stop_row[steps[self._openings(steps, firsts, lasts)]]
        )

    def _openings(self, steps: Ints, firsts: Ints, lasts: Ints) -> Ints:
        """For each pass, the last of the steps that its first line takes, unless it has no other line."""
        lines, _ = self._classify(steps, lambda path: path.frames)
        line_ends = np.append(np.flatnonzero(np.diff(lines)), len(steps) - 1)
        ends = line_ends[np.searchsorted(line_ends, firsts)]
        return np.where(ends < lasts, ends, firsts)

    def _with_short_passes(self, passes: Passes, opening_stops: Ints) -> Passes:
        """Find the passes that ended in their first line, at a `continue` or an exception.

        Such a pass runs into the next, but shows as a repeat of the allocation that opens a pass.
        """
        lineage, rows = self._history.lineage, passes.first_rows
        opening = rows[0] + np.flatnonzero(lineage[rows[0] : passes.stop_rows[-1]] == lineage[rows[-1]])
        opening = opening[~self._is_workspace(opening, rows)]
        within = np.searchsorted(rows, opening, "right") - 1
        early = opening < opening_stops[within]
        opening, within = opening[early], within[early]
        counts = np.bincount(within, minlength=len(rows))
        usual = int(np.quantile(counts, _WHOLE_SHARE, method="lower"))
        if not usual or (counts == usual).mean() < _WHOLE_SHARE or (counts[1:] % usual).any():
            return passes
        place = np.arange(len(opening)) - np.searchsorted(within, within)
        starts = np.union1d(rows, opening[(place > 0) & (place % usual == 0) & (counts[within] % usual == 0)])
        former = np.searchsorted(rows, starts, "right") - 1
        stops = np.minimum(passes.stop_rows[former], np.append(starts[1:], passes.stop_rows[-1]))
        return Passes(
            starts, stops, passes.first_of_run[former] & (starts == rows[former]), passes.ends_as_usual
        )

    def _is_workspace(self, opening: Ints, first_rows: Ints) -> Mask:
        """A library makes one under the stack of the first call that needs it, and keeps it."""
        allocations = self._history.allocations
        sizes, later = allocations.requested[opening], opening >= first_rows[min(1, len(first_rows) - 1)]
        stays = allocations.freed[opening] >= self._history.device.end
        found: Mask = stays & ~np.isin(sizes, sizes[later]) & (opening != first_rows[0])
        return found

    def _bare_passes(self, visits: _Visits) -> Passes | None:
        firsts, stops = self._steps.first_row[visits.steps], self._steps.stop_row[visits.steps]
        longest = (stops - firsts).argmax()
        period = find_period(self._history.allocations.requested[firsts[longest] : stops[longest]])
        if period is None:
            return None
        runs = [np.arange(first, stop, period) for first, stop in zip(firsts, stops, strict=True)]
        rows = np.concatenate(runs)
        limits = np.repeat(stops, [len(run) for run in runs])
        return Passes(rows, np.minimum(rows + period, limits), np.isin(rows, firsts), ends_as_usual=True)

    def _classify(self, steps: Ints, key: Callable[[CallPath], Hashable]) -> tuple[Ints, list[Hashable]]:
        """Number the steps by a key of their paths. Returns those numbers and the keys."""
        paths, which = np.unique(self._steps.path[steps], return_inverse=True)
        numbers: dict[Hashable, int] = {}
        of_path = [numbers.setdefault(key(self._steps.paths[path]), len(numbers)) for path in paths.tolist()]
        return np.array(of_path, np.int64)[which], list(numbers)

    def _frames(self, visits: _Visits, depth: int) -> tuple[Frame, ...]:
        return self._steps.paths[int(self._steps.path[visits.steps[0]])].frames[: depth + 1]
