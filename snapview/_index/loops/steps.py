"""Reduce a trace to the steps of the code that drives it.

Loops inside a model, an optimizer or the backward pass run over layers and parameters, not over data. So
each stack is cut where it enters one of those, and equal neighbours are merged. That turns millions of
allocations into a few steps for each pass.
"""

from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from snapview._index.history import History
from snapview._index.stack_index import StackIndex, Trait
from snapview._model.arrays import Ints
from snapview._model.device import BEFORE_TRACE
from snapview._model.stacks import Frame
from snapview_capture.origin import Origin

_OPAQUE_FUNCTIONS = {"forward", "__init__"}


@dataclass(frozen=True)
class CallPath:
    frames: tuple[Frame, ...]  # the driving code, outermost first
    callee: Frame | None  # what its innermost line was running; None if that line itself allocated


@dataclass(frozen=True, eq=False)
class Steps:
    paths: list[CallPath]
    path: Ints  # each step's index into `paths`
    first_row: Ints
    stop_row: Ints  # takes in the allocations with no known caller that follow


class _Cut(NamedTuple):
    """A `CallPath` as numbers of frames, which are cheap to compare."""

    kept: tuple[int, ...]
    callee: int | None
    in_forward: bool = False


def find_steps(history: History) -> Steps:
    born = history.allocations.born
    real = (born != BEFORE_TRACE) & ~history.has(Trait.LINKED)
    for gap in history.device.trace.gaps:
        real[history.first_row_from(gap.start) : history.first_row_from(gap.end)] = False
    used = np.flatnonzero(np.bincount(history.stack[real], minlength=1))
    cutter = _Cutter(history.index, used)
    stacks_of: dict[_Cut, list[int]] = {}
    for stack in used.tolist():
        stacks_of.setdefault(cutter.cut(stack), []).append(stack)
    numbers: dict[CallPath, int] = {}
    path_of_stack = np.full(len(history.index.stacks), -1, np.int32)
    for cut, stacks in stacks_of.items():
        if cut.kept:
            path_of_stack[stacks] = numbers.setdefault(cutter.path(cut), len(numbers))

    paths = np.where(real, path_of_stack[history.stack], -1)
    is_first = paths >= 0
    is_first[is_first] = np.diff(paths[is_first], prepend=np.int32(-1)) != 0
    first_row = np.flatnonzero(is_first)
    return Steps(list(numbers), paths[first_row], first_row, np.append(first_row, len(born))[1:])


class _Cutter:
    def __init__(self, index: StackIndex, used: Ints) -> None:
        stacks = index.stacks
        self._frames = stacks.frames
        self._traits = index.frame_trait.tolist()
        self._own = (index.frame_origin >= Origin.LIBRARY).tolist()
        self._is_not_backward = (index.frame_trait != Trait.BACKWARD).tolist()
        self._opaque = [
            bool(trait) or (own and frame.function in _OPAQUE_FUNCTIONS)
            for frame, trait, own in zip(self._frames, self._traits, self._own, strict=True)
        ]
        self._stacks = stacks.with_only(index.frame_origin > Origin.NATIVE)
        # A module or a step that calls backward() holds a whole pass or more, as with a closure.
        self._transparent: set[tuple[int, ...]] = set()
        for callers in {
            self._before_backward(stack) for stack in used[index.has(Trait.BACKWARD)[used]].tolist()
        }:
            self._transparent.update(callers[:depth] for depth in range(len(callers)))

    def cut(self, stack: int) -> _Cut:
        kept: list[int] = []
        callee = None
        ids = self._outermost_first(stack)
        for place, number in enumerate(ids):
            if (
                self._opaque[number]
                and kept
                and (self._traits[number] == Trait.BACKWARD or tuple(kept) not in self._transparent)
            ):
                return self._entering(kept, ids[place:])
            if self._own[number]:
                kept.append(number)
                callee = None
            elif callee is None:
                callee = number
        return _Cut(tuple(kept), callee)

    def path(self, cut: _Cut) -> CallPath:
        callee = None if cut.callee is None else self._frames[cut.callee]
        callee = callee._replace(line=0) if callee and not cut.in_forward else callee
        return CallPath(tuple(map(self._frames.__getitem__, cut.kept)), callee)

    def _entering(self, kept: list[int], inner: list[int]) -> _Cut:
        """A line of the outermost module's own `forward` is telling: it comes round only with a new call."""
        if self._traits[inner[0]] == Trait.MODULE_CALL:
            forward = next((number for number in inner if self._frames[number].function == "forward"), None)
            if forward is not None and self._own[forward]:
                return _Cut(tuple(kept), forward, in_forward=True)
        return _Cut(tuple(kept), inner[0])

    def _before_backward(self, stack: int) -> tuple[int, ...]:
        outer = takewhile(self._is_not_backward.__getitem__, self._outermost_first(stack))
        return tuple(filter(self._own.__getitem__, outer))

    def _outermost_first(self, stack: int) -> list[int]:
        ids: list[int] = self._stacks.ids(stack)[::-1].tolist()
        return ids
