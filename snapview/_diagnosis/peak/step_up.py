"""A peak that is higher than it need be, because the previous pass's tensors are still bound."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from snapview._diagnosis.peak.claims import releasing_avoids_oom
from snapview._diagnosis.peak.gradients import accumulates_into_grad, are_spent_gradients
from snapview._diagnosis.peak.projection import project
from snapview._index.categories import MODEL_STATE, Category
from snapview._index.device import DeviceAnalysis
from snapview._index.history import History
from snapview._index.holders import Hold, find_holds, have_lost_their_holder
from snapview._index.letting_go import LettingGo, find_letting_go
from snapview._index.loops.choice import main_at
from snapview._index.loops.loop import Loop
from snapview._index.places import Location, StoringLine
from snapview._index.sources import Sources
from snapview._index.stack_index import Trait
from snapview._index.stores import find_rebinding, find_stores
from snapview._model.arrays import Ints, sum_by
from snapview._model.device import Oom
from snapview._query.capacity import split_at

SMALLEST_SAVING = 0.15  # of the peak
_WEIGHTY = 20  # a holder with this many times less than the heaviest is not worth naming
_USUALLY = 0.6  # a buffer's oldest blocks go too, but most of its blocks stay


class Carried(Enum):
    """Why the previous pass's blocks are still there."""

    BY_VARIABLES = auto()
    UNSEEN = auto()  # a look found that no variable has them any longer
    AS_GRADIENTS = auto()  # zero_grad() comes after the forward pass
    FOR_GOOD = auto()  # the second pass died, and the source only ever adds to their holder


@dataclass(frozen=True, eq=False)
class StepUp:
    loop: Loop
    moment: int
    rows: Ints
    carried: Carried
    saving: int
    avoids_oom: bool  # whether a whole iteration replays once they are released
    holds: dict[str, Hold]  # by the name to release, the heaviest first
    holds_are_likely: bool  # they were seen with other blocks from the same lines, and not with these
    letting_go: LettingGo
    stores: tuple[StoringLine, ...]
    iterator: str | None  # one that likely has them too


def find_step_up(device: DeviceAnalysis, explained: set[int]) -> StepUp | None:
    """Stacks in `explained` have another cause."""
    oom = device.history.fatal_oom
    moment = oom.moment if oom else device.device.peak_moment
    main = main_at(device.loops, moment)
    for loop in sorted(device.loops.all, key=lambda loop: loop is not main):
        # Inside a pass, a loop that feeds each result to its next round needs what it carries.
        inner = loop.comprehension or (main is not None and main.encloses(loop))
        if not inner and (step_up := _step_up_in(device, loop, moment, explained)):
            return step_up
    return None


def _step_up_in(device: DeviceAnalysis, loop: Loop, moment: int, explained: set[int]) -> StepUp | None:
    history, index = device.history, loop.pass_at(moment)
    if not index:
        return None
    oom, previous = history.fatal_oom, _from_pass(history, loop, index - 1, moment)
    if not oom and history.bytes_of(previous) < SMALLEST_SAVING * history.device.allocated[moment]:
        return None
    carried = _carried(device, loop, explained)
    rows = np.intersect1d(carried, previous)
    if not len(rows):
        return None
    saving = _avoids(history, loop, rows, oom) if oom else _saving(history, loop, carried)
    if not saving:
        return None
    weights = sum_by(history.lineage[rows], history.allocations.size[rows], len(history.index.stacks))
    weighty = carried[_WEIGHTY * weights[history.lineage[carried]] >= weights.max()]
    seen = find_holds(history, weighty)
    holds = seen or _far_holds_of_the_like(history, weighty)
    stores = _rebinding_lines(history, rows, holds[0]) if holds else ()
    iterator = _iterator_keeping(history.sources, holds[0], stores) if holds else None
    # No look can see such an iterator, so what it keeps would pass for blocks with no holder.
    how = Carried.BY_VARIABLES if iterator else _how_carried(device, loop, rows, holds, moment)
    if how is Carried.UNSEEN:
        holds, stores = [], ()
    by_name = _by_name(history.sources, holds)
    return StepUp(
        loop=loop,
        moment=moment,
        rows=rows,
        carried=how,
        saving=saving,
        avoids_oom=oom is not None and releasing_avoids_oom(device, loop, carried),
        holds=by_name,
        holds_are_likely=not seen,
        letting_go=find_letting_go(history.sources, by_name.values(), loop.location),
        stores=stores,
        iterator=iterator,
    )


def _far_holds_of_the_like(history: History, carried: Ints) -> list[Hold]:
    """Often only the look at exit goes far, and it sees the last pass's blocks, which no pass follows."""
    if not history.sightings:
        return []
    alike = np.flatnonzero(np.isin(history.lineage, history.lineage[carried]))
    return [hold for hold in find_holds(history, alike) if not hold.is_near]


def _how_carried(device: DeviceAnalysis, loop: Loop, rows: Ints, holds: list[Hold], moment: int) -> Carried:
    history, gradients = device.history, rows[are_spent_gradients(device, rows)]
    are_most = 2 * history.bytes_of(gradients) > history.bytes_of(rows)
    if are_most and accumulates_into_grad(history, gradients[0]):
        return Carried.AS_GRADIENTS
    if (not holds or holds[0].is_near) and have_lost_their_holder(history, rows, moment):
        return Carried.UNSEEN
    # A second pass that dies can't show whether it would have let the blocks go, but the source may.
    died_in_second = history.fatal_oom is not None and loop.pass_at(moment) == 1
    if died_in_second and holds and _only_added_to(history.sources, loop, holds[0]):
        return Carried.FOR_GOOD
    return Carried.BY_VARIABLES


def _only_added_to(sources: Sources, loop: Loop, hold: Hold) -> bool:
    """Whether the source adds to the holder, and no line of the loop binds it anew."""
    name, _, accumulates = find_stores(sources, hold)
    header = loop.location
    syntax = sources.syntax(header.file) if header and loop.located else None
    stores = syntax.stores_in_loop(header.line, name) if header and syntax else []
    is_bounded = any(step.bound is not None for step in hold.holder.steps)
    return accumulates and not is_bounded and all(store.accumulates for store in stores)


def _from_pass(history: History, loop: Loop, index: int, moment: int) -> Ints:
    """The blocks of one pass that are live at a moment."""
    first, stop = (history.first_row_from(int(loop.starts[place])) for place in (index, index + 1))
    return first + np.flatnonzero(history.allocations.freed[first:stop] >= moment)


def _carried(device: DeviceAnalysis, loop: Loop, explained: set[int]) -> Ints:
    """The blocks that last from one pass into the next, go during it, and are not needed by it."""
    history = device.history
    born, freed = history.allocations.born, history.allocations.freed
    following = np.searchsorted(loop.starts, born, "right")
    rows = np.flatnonzero((following > 0) & (following < len(loop.starts)))
    following = following[rows]
    crosses = (born[rows] < loop.ends[following - 1]) & (freed[rows] >= loop.starts[following])
    # What crosses from one run to the next counts only if the like crosses within a run too.
    within = history.lineage[rows[crosses & ~loop.first_of_run[following]]]
    crosses &= np.isin(history.lineage[rows], within)
    rows, following = rows[crosses], following[crosses]
    stacks, last = history.lineage[rows], following == len(loop.starts) - 1
    goes = freed[rows] < loop.ends[following]
    if history.fatal_oom and loop.cut_short:  # what the pass that died would have freed is not known
        goes |= last
    usually = np.bincount(stacks, goes) > _USUALLY * np.bincount(stacks)
    rows = rows[usually[stacks] & (goes | last) & (device.categories[rows] != Category.WORKSPACES)]

    # An outer loop may well build a whole model in each pass, and keep the last one too long.
    rebuilt = history.has(Trait.MODULE_SETUP)[rows].any()
    rows = rows[rebuilt | ~np.isin(device.categories[rows], MODEL_STATE) | are_spent_gradients(device, rows)]
    rows = rows[~np.isin(history.lineage[rows], list(explained))]
    return np.compress(~np.isin(history.lineage[rows], _state_stacks(device, loop, rows)), rows)


def _state_stacks(device: DeviceAnalysis, loop: Loop, rows: Ints) -> list[int]:
    """The stacks of state that each pass reads and replaces, such as a hidden state or a prefetched batch."""
    history, location = device.history, loop.location
    allocations = history.allocations
    syntax = history.sources.syntax(location.file) if location and loop.located else None
    initial = history.live_rows(int(loop.starts[0]))
    replaced = allocations.freed[initial] < loop.ends[0]
    given = ~np.isin(device.categories[initial], (*MODEL_STATE, Category.WORKSPACES))
    state = []
    for stack in np.unique(history.lineage[rows]).tolist():
        own = rows[history.lineage[rows] == stack]
        hold = next(iter(find_holds(history, own)), None)
        if hold and hold.passes_through("graph", "ctx"):
            continue
        if hold and syntax and location and _is_variable(hold):
            is_state = syntax.carries(location.line, hold.holder.name)
        else:
            # State has a first value of the same size, made before the loop. That goes in the first pass,
            # unless the loop's caller keeps it, which can't be ruled out where no holder is known.
            firsts = initial[replaced if hold else replaced | given]
            is_state = bool(np.isin(allocations.requested[own], allocations.requested[firsts]).all())
        if is_state:
            state.append(stack)
    return state


def _is_variable(hold: Hold) -> bool:
    """Whether the root variable itself is what has the blocks."""
    return hold.holder.root in ("local", "global") and hold.names == [hold.holder.name]


def _saving(history: History, loop: Loop, carried: Ints) -> int:
    """How much lower the run's peak would be if each pass released its blocks as it ended."""
    allocations, curve = history.allocations, history.device.allocated
    release = loop.starts[np.searchsorted(loop.starts, allocations.born[carried], "right")]
    sizes, length = allocations.size[carried], len(curve) + 1
    spared = np.cumsum(sum_by(release, sizes, length) - sum_by(allocations.freed[carried] + 1, sizes, length))
    saving = int(curve.max() - (curve - spared[:-1]).max())
    return saving if saving >= SMALLEST_SAVING * curve.max() else 0


def _avoids(history: History, loop: Loop, rows: Ints, oom: Oom) -> int:
    """The rows' bytes, if without them the failed pass would have fitted."""
    split, size = split_at(history, oom.moment), history.bytes_of(rows)
    room = split.cached + (split.free or 0)
    still_needed, scale = project(history, loop, oom)
    # A few carried blocks are not the cause where the cache has the room in pieces, or where passes grow.
    decisive = (oom.requested > room and scale <= 1) or size >= SMALLEST_SAVING * split.allocated
    return size if decisive and still_needed <= room + size else 0


def _by_name(sources: Sources, holds: list[Hold]) -> dict[str, Hold]:
    by_name: dict[str, Hold] = {}
    for hold in holds:
        if _WEIGHTY * hold.bytes >= holds[0].bytes:
            by_name.setdefault(find_rebinding(sources, hold).name, hold)
    return by_name


def _rebinding_lines(history: History, rows: Ints, hold: Hold) -> tuple[StoringLine, ...]:
    ran = [frame for stack in np.unique(history.stack[rows]) for frame in history.index.frames(stack)]
    return find_rebinding(history.sources, hold, ran).lines


def _iterator_keeping(sources: Sources, hold: Hold, stores: Iterable[Location]) -> str | None:
    """From the source, since no look can see what a running `for` statement iterates over."""
    for place in stores:
        syntax = sources.syntax(place.file)
        if syntax and (iterator := syntax.iterator_keeping(place.line, hold.holder.name)):
            return iterator
    return None
