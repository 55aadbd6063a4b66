"""What a diagnosis is made of."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

import numpy as np

from snapview._index.loops.units import Unit
from snapview._index.places import Location, Site, StoringLine
from snapview._model.arrays import Ints

Kind = Literal["leak", "host_leak", "step_up", "cyclic_garbage", "peak", "fragmentation", "outside"]
Verdict = Kind | Literal["healthy", "inconclusive"]
Outcome = Kind | Literal["retained"]


class Rule(Enum):
    """What decided a rising series' outcome. The values are public, in the JSON."""

    UNREACHABLE = "unreachable"
    ONE_PASS = "part of one pass"
    UNUSED_GRAPHS = "graphs never freed"
    LEVELS_OFF = "levels off"
    RELEASED = "released each time"
    MADE_ONCE = "made once"
    DISPLACES = "replaces older memory"
    FOLLOWS_WORK = "follows the work"
    BOUNDED = "bounded"
    SET_UP = "set-up"
    SMALL = "too slow"
    FEW_RESULTS = "a few results"
    STREAMS = "one cache a stream"
    NEVER_RELEASED = "never released"


@dataclass(frozen=True, eq=False)
class Evidence:
    """Where to look in the model to see a finding."""

    moment: int = 0
    blocks: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # rows of the device's allocations
    growth: tuple[int, ...] = ()  # the finding's bytes at the end of each pass of its loop
    holder_steps: tuple[str, ...] = ()
    is_unheld: bool = False  # a look found no variable that has the blocks, so none can release them


@dataclass(frozen=True)
class Finding:
    """One cause."""

    kind: Kind
    device: str
    bytes: int
    summary: str
    advice: str
    sites: tuple[Site, ...] = ()
    holder: str | None = None
    stored_at: tuple[StoringLine, ...] = ()
    loop: Location | None = None
    bytes_per_iteration: int | None = None
    since_iteration: int | None = None
    iterations_left: int | None = None
    details: tuple[str, ...] = ()  # further evidence, a sentence each
    explains_oom: bool = False
    rank: int | None = None
    evidence: Evidence = field(default_factory=Evidence, repr=False, compare=False)


@dataclass(frozen=True)
class Growth:
    """Something that rises over a loop's passes, whether or not that is a fault."""

    device: str
    loop: Location | None
    unit: Unit
    bytes: int
    bytes_per_iteration: int
    rises: int
    sites: tuple[Site, ...]
    holder: str | None
    outcome: Outcome
    rule: Rule
    readings: tuple[tuple[int, int], ...]  # passes' numbers, each with the bytes then
    bound: str | None = None  # a sentence on what limits it
    rank: int | None = None


@dataclass(frozen=True)
class LoopLine:
    """A loop, in its place in a listing of the tree."""

    device: str
    location: Location | None
    depth: int
    count: str  # with its unit
    runs: int
    how: str
    cut_short: bool
    is_main: bool


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    summary: str  # the first finding's, or why there is none
    findings: tuple[Finding, ...]
    iterations: int | None
    loop: Location | None
    how_counted: str | None
    ending: str | None  # how the job ended, where the file tells
    died_of_oom: bool
    notes: tuple[str, ...]  # what looks like a fault and is not, and what to record next
    warnings: tuple[str, ...]
    stopped_early: bool = False  # the recorder stopped while the job went on
    count: str | None = (
        None  # the iterations with their unit, such as "21 optimizer steps of 4 micro-batches"
    )
    growth: tuple[Growth, ...] = ()  # the largest first
    loops: tuple[LoopLine, ...] = ()


_GRAVITY: tuple[Kind, ...] = (
    "leak",
    "cyclic_garbage",
    "host_leak",
    "step_up",
    "outside",
    "fragmentation",
    "peak",
)


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings,
        key=lambda found: (not found.explains_oom, _GRAVITY.index(found.kind), -found.bytes),
    )
