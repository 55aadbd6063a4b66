"""A variable lets go of its blocks at the end of each pass."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from snapview._allocator.changes.change import JobChange, Stage
from snapview._allocator.program import INSTANT, NEVER, Program, Requests, Times, first_from
from snapview._allocator.workload import Unanswerable, Workload
from snapview._errors import SnapviewError
from snapview._index.categories import MODEL_STATE, Category
from snapview._index.device import DeviceAnalysis
from snapview._index.letting_go import LettingGo
from snapview._index.loops.loop import Loop
from snapview._index.phases import Phase
from snapview._model.arrays import Ints, Mask, rank_among_equals
from snapview._model.facts import Holder

_NAMES_LISTED = 8


@dataclass(frozen=True, eq=False)
class Release(JobChange):
    """They go as each pass of `loop` ends, or else as its backward pass begins, or before the first pass."""

    rows: Ints  # some of the blocks, which stand for all from the same lines
    loop: Loop | None
    names: tuple[str, ...] = ()  # of the variables, where they are known
    when: Literal["end", "backward", "start"] = "end"
    spared: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # seen with other holders only
    how: LettingGo | None = None  # where more is known of `names` than that they are variables
    stage, error = Stage.LIFETIMES, 0.005

    @classmethod
    def of(cls, device: DeviceAnalysis, names: Collection[str]) -> "Release":
        """What capture saw these variables or attributes hold, and no others."""
        held = _held_by_name(device)
        if not held:
            raise Unanswerable(
                "the file doesn't tell which variables hold what; record with `snapview capture`"
            )
        for name in names:
            if not any(name in each for holders in held for each in holders):
                largest = sorted(held, key=lambda holders: -device.history.bytes_of(held[holders]))
                known = list(dict.fromkeys(each[0] for holders in largest for each in holders))
                raise SnapviewError(
                    f"{name!r} was not seen to hold a block; there are {', '.join(known[:_NAMES_LISTED])}"
                )
        freed = [rows for holders, rows in held.items() if all(set(names) & set(each) for each in holders)]
        rows = np.unique(np.concatenate([np.empty(0, np.int64), *freed]))
        spared = np.setdiff1d(np.concatenate(list(held.values())), rows)
        return cls(rows, loop_around(device, rows), tuple(names), spared=spared)

    @property
    def arguments(self) -> tuple[str, ...] | None:
        return ("--release", ",".join(self.names)) if self.names and self.when != "backward" else None

    def apply(self, program: Program, workload: Workload) -> Program:
        requests, history = program.requests, workload.history
        edges = self._edges(requests, workload)
        # Looks are few, so what they saw stands for the blocks that the same lines make in other passes.
        began = edges[:1].sum() if self.when == "end" else 0 if self.when == "backward" else NEVER
        examples = self.rows[history.allocations.born[self.rows] >= began]
        lines, categories = history.lineage[examples].astype(np.int64), workload.device.categories[examples]
        alike = np.isin(requests.line.astype(np.int64) << 8 | requests.category, lines << 8 | categories)
        if self.when == "end":  # the last pass's may be of another category, since nothing came after it
            alike |= np.isin(requests.line, lines) & ~requests.are(*MODEL_STATE, Category.WORKSPACES)
        if len(self.spared):
            alike &= ~self._go_to_others(requests, edges, alike)
        due = first_from(edges, requests.born + INSTANT) - INSTANT
        return program.freeing(alike | np.isin(requests.row, self.rows), due)

    def _go_to_others(self, requests: Requests, edges: Times, alike: Mask) -> Mask:
        """One line may feed two holders, as `topk` does. Their blocks take turns in each pass."""
        made = np.flatnonzero(alike)
        line = requests.line[made].astype(np.int64) << 32
        turn = line | rank_among_equals(line | np.searchsorted(edges, requests.born[made], "right"))
        theirs, ours = (turn[np.isin(requests.row[made], rows)] for rows in (self.spared, self.rows))
        others = np.zeros(len(requests), bool)
        others[made] = np.isin(turn, np.setdiff1d(theirs, ours))
        return others

    def _edges(self, requests: Requests, workload: Workload) -> Times:
        if self.when == "backward":
            return workload.rhythm.backward_starts
        if self.loop is None:
            return np.sort(requests.born[requests.made_in(Phase.FORWARD, Phase.EVALUATION)])[:1]
        return np.append(self.loop.starts[:1], self.loop.ends[: self.loop.completed]).astype(float)


def _held_by_name(device: DeviceAnalysis) -> dict[tuple[tuple[str, ...], ...], Ints]:
    """Blocks by who must let go of them: several holders, each with the names on its path."""
    held: dict[tuple[tuple[str, ...], ...], set[int]] = {}
    for sighting in device.history.sightings:
        names = [_names(holder) for holder in sighting.look.holders]
        for row, holder in sighting.blocks.holders.items():
            held.setdefault(names[holder], set()).add(row)
    return {names: np.array(sorted(rows)) for names, rows in held.items()}


def _names(holder: Holder) -> tuple[tuple[str, ...], ...]:
    path = holder.name, *(step.name for step in holder.steps if step.name)
    return path, *((name,) for name in holder.also if name not in path)


def loop_around(device: DeviceAnalysis, rows: Ints) -> Loop | None:
    """The main loop, unless the blocks are made outside it, or by an evaluation within it."""
    main = device.loops.main
    if not len(rows):
        return main
    born = int(device.history.allocations.born[rows[-1]])
    around = [loop for loop in device.loops.all if loop.pass_at(born) is not None and not loop.comprehension]
    if main in around and device.phases[rows[-1]] != Phase.EVALUATION:
        return main
    statements = [loop for loop in around if not _is_in_a_module(device, loop)]
    return max(statements, key=lambda loop: len(loop.starts), default=main)


def _is_in_a_module(device: DeviceAnalysis, loop: Loop) -> bool:
    """Whether the job is in a module's call on both sides of the start of a pass."""
    before = device.history.first_row_from(int(loop.starts[-1])) - 1
    return bool(device.activity.forward[before : before + 2].all())
