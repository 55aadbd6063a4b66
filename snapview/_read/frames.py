"""From a snapshot's lists of frames to numbered stacks."""

import re
from collections.abc import Sequence
from contextlib import suppress

from snapview._model.stacks import BACKWARD_FRAME, NO_STACK, Frame, StackInterner
from snapview._read import native
from snapview._read.document import Fields, as_fields, as_list, integer, tame, text
from snapview._read.limits import check_depth

_TRACEBACK_ENTRY = re.compile(r'\s*File "([^\n]*?)", line (\d{1,9}), in ([^\n]*)')
_PROFILER_CALL = re.compile(r"([^\n]+?)\((\d{1,9})\): ([^\n]*)")
_LAST_LINE = 2**31 - 1  # C++ frames with no line have been seen to give 2**64 - 1


def profiler_frame(name: str) -> Frame:
    """The profiler names a call `train.py(12): main`. Anything else, such as an operator, has no file."""
    match = _PROFILER_CALL.match(name)
    return Frame(match[1], int(match[2]), match[3]) if match else Frame("", 0, name)


class StackReader:
    """Writers share their frames, and often their lists, so each object is read only once.

    Objects are known by identity, so the document must outlive this.
    """

    def __init__(self) -> None:
        self.interner = StackInterner()
        self.from_profiler = False  # some frame was written by `profile_plot`
        self._frames: dict[int, int] = {}
        self._stacks: dict[int, int] = {}

    def of(self, owner: Fields) -> int:
        """The stack of an event, block or segment. Backward has none, but may name its forward operation."""
        frames = as_list(owner.get("frames"), "'frames'")
        return self.read(frames or as_list(owner.get("forward_frames"), "'forward_frames'"))

    def read(self, frames: Sequence[object] | None) -> int:
        if not frames:
            return NO_STACK
        stack = self._stacks.get(id(frames))
        if stack is None:
            stack = self._stacks[id(frames)] = self._number(frames)
        return stack

    def _number(self, frames: Sequence[object]) -> int:
        check_depth(len(frames))
        if type(frames[0]) is str:  # a formatted traceback, outermost first
            ids = list(map(self._frame_id, frames))
            return self.interner.stack_id([self.interner.frame_id(BACKWARD_FRAME), *reversed(ids)])
        if native.AVAILABLE and type(frames) is list:
            with suppress(KeyError):  # a frame is new
                return self.interner.packed_stack_id(native.kernels.numbers_by_identity(frames, self._frames))
        return self.interner.stack_id(map(self._frame_id, frames))

    def _frame_id(self, frame: object) -> int:
        if id(frame) not in self._frames:
            self._frames[id(frame)] = self.interner.frame_id(self._read_frame(frame))
        return self._frames[id(frame)]

    def _read_frame(self, frame: object) -> Frame:
        if type(frame) is str:
            entry = tame(frame)
            match = _TRACEBACK_ENTRY.match(entry)
            return Frame(match[1], int(match[2]), match[3]) if match else Frame("", 0, entry.strip())
        fields = as_fields(frame, "a frame")
        file, line, name = text(fields, "filename", ""), integer(fields, "line", 0), text(fields, "name", "")
        if file == "none" and not line:  # `profile_plot` writes the whole location as the name
            self.from_profiler = True
            return profiler_frame(name)
        return Frame(file, line if 0 <= line <= _LAST_LINE else 0, name)
