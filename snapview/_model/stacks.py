"""Interned frames and stacks."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from snapview._model.arrays import Ints, Mask

NO_STACK = 0

_INSTALLED = re.compile(r"(?:site|dist)-packages[\\/]([^\\/]+)[\\/]([^\\/]+[\\/])?")
_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+[\\/]\d+\.py$|^<ipython-input-")


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def basename(self) -> str:
        return self.file.replace("\\", "/").rpartition("/")[2]

    @property
    def short_name(self) -> str:
        """The file for people: its name, after its package's if it is installed."""
        if _NOTEBOOK_CELL.search(self.file):
            return "notebook cell"
        installed = _INSTALLED.search(self.file)
        return f"{installed[1]}/{'…/' if installed[2] else ''}{self.basename}" if installed else self.basename

    @property
    def location(self) -> str:
        return f"{self.short_name}:{self.line}"

    def __str__(self) -> str:
        return f"{self.location} in {self.function}"


# Stands innermost in the stack of a backward allocation that the file lists under its forward operation.
BACKWARD_FRAME = Frame("", 0, "(backward of)")


@dataclass(frozen=True, eq=False)
class Stacks:
    """Stack `s` is `frame_ids[offsets[s]:offsets[s + 1]]`, innermost first. Stack 0 is empty."""

    frames: list[Frame]
    frame_ids: Ints
    offsets: Ints

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def ids(self, stack: int) -> Ints:
        return self.frame_ids[self.offsets[stack] : self.offsets[stack + 1]]

    def with_only(self, frames: Mask) -> "Stacks":
        """The same stacks, without the other frames."""
        if frames.all():
            return self
        kept = frames[self.frame_ids]
        before = np.zeros(len(kept) + 1, np.int32)
        np.cumsum(kept, out=before[1:])
        return Stacks(self.frames, self.frame_ids[kept], before[self.offsets])

    def __getitem__(self, stack: int) -> list[Frame]:
        return [self.frames[frame] for frame in self.ids(stack).tolist()]


class StackInterner:
    """Gives equal frames, and equal stacks, one number each."""

    def __init__(self) -> None:
        self._frames: dict[Frame, int] = {}
        self._stacks: dict[bytes, int] = {b"": NO_STACK}

    def frame_id(self, frame: Frame) -> int:
        return self._frames.setdefault(frame, len(self._frames))

    def stack_id(self, frame_ids: Iterable[int]) -> int:
        return self.packed_stack_id(array("i", frame_ids).tobytes())

    def packed_stack_id(self, frame_ids: bytes) -> int:
        """From the bytes of 32-bit numbers."""
        return self._stacks.setdefault(frame_ids, len(self._stacks))

    def intern(self, frames: Iterable[Frame]) -> int:
        return self.stack_id(map(self.frame_id, frames))

    def finish(self) -> Stacks:
        frame_ids = np.frombuffer(b"".join(self._stacks), np.int32)
        offsets = np.cumsum([0, *map(len, self._stacks)]) // frame_ids.itemsize
        return Stacks(list(self._frames), frame_ids, offsets)
