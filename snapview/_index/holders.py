"""Join capture's looks to blocks: who holds them, and which container grows."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from snapview._index.history import History, Sighting
from snapview._model.arrays import Ints
from snapview._model.facts import HeldBlock, Holder, Look, Step
from snapview._model.stacks import Frame
from snapview_capture.origin import Origin, origin_of

_LONGEST_LINE = 280
_ENOUGH_BLOCKS = 3
_MANY_CALLS = 2


@dataclass(frozen=True)
class Hold:
    """A holder as one look saw it."""

    holder: Holder
    growing: int | None = None  # the index of the step whose container has grown since an earlier look
    blocks: tuple[HeldBlock, ...] = ()
    bytes: int = 0  # of those blocks
    more_calls: bool = False  # what grows is the number of running calls that have the root as a local
    siblings: tuple["Hold", ...] = ()  # growing containers that have other blocks from the same line

    def passes_through(self, *kinds: str) -> bool:
        return any(step.kind in kinds for step in self.holder.steps)

    @property
    def is_garbage(self) -> bool:
        """Python's collector will free it. It can't see a cycle that runs through a saved tensor."""
        cycle = self.holder.steps[: self.holder.cycle]
        return self.holder.root == "cycle" and not any(step.role == "saved" for step in cycle)

    @property
    def container(self) -> Step | None:
        return None if self.growing is None else self.holder.steps[self.growing]

    @property
    def names(self) -> list[str]:
        """The names on the way to the growing container, or else to the tensor, the nearest first."""
        steps = self.holder.steps
        if self.holder.cycle:
            return [
                *(step.name for step in reversed(steps[: self.holder.cycle]) if step.name),
                self.holder.name,
            ]
        graph = next((place for place, step in enumerate(steps) if step.kind == "graph"), len(steps))
        reach = graph if self.growing is None else self.growing
        return [*(step.name for step in reversed(steps[:reach]) if step.name), self.holder.name]

    @property
    def container_path(self) -> str:
        return " → ".join(Hold(replace(self.holder, steps=self.holder.steps[: self.growing])).parts)

    @property
    def is_near(self) -> bool:
        """Whether every complete look searches there. Libraries' globals and C++ get only a rare one."""
        return self.holder.root != "native" and (
            self.holder.root not in ("global", "class attribute")
            or origin_of(self.holder.file) is Origin.USER
        )

    @property
    def parts(self) -> tuple[str, ...]:
        """The path, a step at a time. An attribute stays with its owner."""
        parts = [_root_text(self.holder)]
        for taken, step in enumerate(self.holder.steps, 1):
            if step.text.startswith((".", "[")):
                parts[-1] += step.text
            else:
                parts.append(step.text)
            if taken == self.holder.cycle:
                beyond = self.holder.steps[taken:]
                has_attribute = bool(beyond) and beyond[0].text.startswith(".")
                parts.append(f"the same {self.holder.name}{', which holds ' if has_attribute else ''}")
        return tuple(parts)

    @property
    def line(self) -> str:
        """The path in one line. Where it is too long, the middle goes, or else the end."""
        parts = list(self.parts)
        others = [name for name in self.holder.also if name not in self.names][:3]
        also = f" (also held by {', '.join(others)})" if others else ""
        if self.siblings:
            fed = ", ".join(each.container_path for each in self.siblings[:3])
            also += f" (the same line also feeds {fed})"
        while len(line := " → ".join(parts) + also) > _LONGEST_LINE and len(parts) > 4:
            parts[-4:-2] = ["…"]
        return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…"


def _root_text(holder: Holder) -> str:
    file = Frame(holder.file, 0, "").short_name
    if holder.root == "cycle":
        return f"a reference cycle: {holder.name}"
    if holder.root == "native":
        return f"C++ code: {holder.name}"
    if holder.root == "class attribute":
        return f"{file} class attribute {holder.scope}.{holder.name}".strip()
    if holder.root == "global":
        return f"{file or holder.scope} global {holder.name}".strip()
    return f"{file} {holder.scope}() {holder.root} {holder.name}".strip()


def find_holds(history: History, rows: Ints, per_pass: int = 1, loop_end: float = math.inf) -> list[Hold]:
    """Who held most of these blocks, at the look that tells most; the heaviest holder first.

    A look that saw only the `per_pass` blocks that the running pass was using doesn't tell why others stay.
    """

    def telling(sighting: Sighting) -> tuple[int, bool, bool, int]:
        look = sighting.look
        seen = min(int(np.isin(sighting.blocks.rows, rows).sum()), max(_ENOUGH_BLOCKS, per_pass + 1))
        # Within a pass, and after the loop, a block has aliases that say nothing about why it stays.
        in_loop = look.reason == "oom" or (look.reason != "exit" and sighting.moment < loop_end)
        return (
            seen,
            in_loop,
            look.reason == "oom" or look.tick in history.looks_at_top_of_pass,
            sighting.moment,
        )

    best = max(history.sightings, key=telling, default=None)
    if best is None:
        return []
    blocks: dict[int, list[HeldBlock]] = {}
    weights: Counter[int] = Counter()
    for row, block in best.blocks.among(rows).items():
        blocks.setdefault(block.holder, []).append(block)
        weights[block.holder] += int(history.allocations.size[row])
    looks = history.recording.facts.looks
    return [
        replace(hold_at(looks, best.look, best.look.holders[n]), blocks=tuple(blocks[n]), bytes=size)
        for n, size in weights.most_common()
    ]


def have_lost_their_holder(history: History, rows: Ints, moment: int) -> bool:
    """Whether the last look by then, between passes or at an OOM, found most of these blocks with none.

    What earlier looks saw of them is then out of date.
    """
    last = next((each for each in reversed(history.sightings) if each.moment <= moment + 1), None)
    if last is None or not last.look.complete:
        return False
    if last.look.reason != "oom" and last.look.tick not in history.looks_at_top_of_pass:
        return False
    unseen = np.setdiff1d(history.still_live(rows, last.moment), last.blocks.rows)
    return 2 * history.bytes_of(unseen) > history.bytes_of(rows)


def hold_at(looks: Iterable[Look], look: Look, holder: Holder) -> Hold:
    """One of a look's holders, compared with the same path in the others."""
    growing, calls, is_earlier = None, [holder.calls], True
    for each in looks:
        is_earlier &= each is not look
        for other in each.holders:
            if (other.root, other.scope, other.name) == (holder.root, holder.scope, holder.name):
                grown = _first_grown(other.steps, holder.steps) if is_earlier else None
                growing = grown if growing is None else growing if grown is None else min(growing, grown)
                calls.append(other.calls)
    if max(calls[-1], holder.calls) >= min(calls) + _MANY_CALLS and not _outgrows_calls(holder, growing):
        return Hold(holder, more_calls=True)
    if growing is None:
        growing = _sole_container(holder)
    return Hold(holder, growing)


def _outgrows_calls(holder: Holder, growing: int | None) -> bool:
    """Whether a container is the cause all the same, as when a pool's threads start one by one."""
    return growing is not None and holder.steps[growing].bound is None


def _first_grown(before: tuple[Step, ...], after: tuple[Step, ...]) -> int | None:
    for place, (old, new) in enumerate(zip(before, after, strict=False)):
        if old.text != new.text:
            break
        if (old.length or 0) < (new.length or 0):
            return place
    return None


def _sole_container(holder: Holder) -> int | None:
    """With nothing to compare: the container, if the path has just one and ends soon after it."""
    containers = [place for place, step in enumerate(holder.steps) if (step.length or 0) >= _ENOUGH_BLOCKS]
    if len(containers) == 1 and not any(step.kind == "attribute" for step in holder.steps[containers[0] :]):
        return containers[0]
    return None
