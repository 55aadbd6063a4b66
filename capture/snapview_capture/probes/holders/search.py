"""One look: the user's roots first, and the rest of the heap only for what they leave unexplained."""

import contextlib
import sys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, filterfalse
from types import FrameType
from typing import Any

from snapview_capture.format.wire import Record
from snapview_capture.isolation.budget import Deadline, OutOfTime
from snapview_capture.probes.holders import roots
from snapview_capture.probes.holders.graphs import Lineages
from snapview_capture.probes.holders.heap import can_traverse_heap
from snapview_capture.probes.holders.orphans import Orphans
from snapview_capture.probes.holders.paths import ReferencePath, Root
from snapview_capture.probes.holders.table import tabulate
from snapview_capture.probes.holders.tensors import SAVED
from snapview_capture.probes.holders.walk import Turn, Walk

_CONTAINERS = (list, dict, deque, set)
_MOST_LIBRARY_ROOTS = 32
_MODULES_AT_ONCE = 50
_HEAVY = 256 * 1024


@dataclass(frozen=True)
class SearchRequest:
    blocks: dict[str, dict[int, int]]
    lineages: Lineages
    deadline: Deadline
    tolerated: float = 0  # unexplained bytes that aren't worth searching the whole heap for
    wide: bool = False  # search the whole heap whatever is left, for host memory
    error: BaseException | None = None
    least: int = 1  # bytes in stray tensors: other threads always have a few in hand


@dataclass(frozen=True)
class Result:
    holders: list[Record]
    blocks: list[Record]
    complete: bool  # the user's own variables were followed to their ends
    unexplained: int
    thorough: bool  # it went beyond the user's roots
    host_tensor_bytes: float


class Searcher:
    """What one look learns for the next is names alone."""

    def __init__(self) -> None:
        self._namespaces = roots.Namespaces()
        self._aliases: set[Root] = set()
        self._library_roots: set[Root] = set()
        self._surveyed: set[int] = set()

    def search(self, request: SearchRequest) -> Result:
        sizes = {address: size for blocks in request.blocks.values() for address, size in blocks.items()}
        devices = {address: device for device, blocks in request.blocks.items() for address in blocks}
        frames = roots.live_frames(request.error)
        walk = Walk(sys.modules["torch"], sizes, request.lineages, request.deadline)
        complete = thorough = False
        with contextlib.closing(walk), walk.tensors.unobserved():
            with contextlib.suppress(OutOfTime):
                self._walk_near(walk, frames)
                complete = True
                strays = _strays(walk) if _unexplained(walk) > request.tolerated else []
                thorough = request.wide or _may_hold(walk, strays, request.least)
                if thorough:
                    self._walk_far(walk, frames, strays, wide=request.wide)
                _share_graphs(walk)
            self._aliases |= walk.aliases
            holders, blocks = tabulate(walk, devices)
            return Result(holders, blocks, complete, _unexplained(walk), thorough, walk.host_tensor_bytes)

    def _walk_near(self, walk: Walk, frames: list[FrameType]) -> None:
        walk.seen.update(zip(map(id, frames), frames, strict=True))
        own = list(filter(roots.is_users, frames))
        namespaces = self._namespaces.users(own)
        walk.seen.update(zip(map(id, namespaces), namespaces, strict=True))
        variables = [each for namespace in namespaces for each in self._namespaces.variables(namespace)]
        variables += roots.local_variables(own)
        for variable in variables:
            walk.variables[id(variable.value)].append(variable.root)
        self._walk_from(walk, variables)
        # A class that is defined inside a function is no module's global.
        self._walk_from(
            walk, [each for cls in list(walk.user_classes.values()) for each in roots.class_variables(cls)]
        )
        self._walk_from(walk, roots.local_variables(frame for frame in frames if not roots.is_users(frame)))
        self._walk_from(walk, roots.find(self._library_roots))

    def _walk_far(self, walk: Walk, frames: list[FrameType], strays: list[Any], *, wide: bool) -> None:
        def blocks_remain() -> bool:
            return any(_may_explain(walk, tensor) for tensor in strays)

        if wide or blocks_remain():
            with contextlib.closing(Orphans(walk)) as young:
                young.find_young(strays)
                young.walk_cycles()
        if blocks_remain():
            walk.run_shelved()
        if not (wide or blocks_remain()):
            return
        namespaces = self._namespaces.libraries()
        walk.seen.update(zip(map(id, namespaces), namespaces, strict=True))
        with contextlib.closing(Orphans(walk)) as orphans:
            if wide and not blocks_remain():  # the device's come first
                self._survey_libraries(walk, filterfalse(roots.is_compilers, namespaces))
            if can_traverse_heap(walk.deadline):
                orphans.find(frames, strays, wide=wide)
                orphans.walk_cycles()
            if blocks_remain():
                self._walk_libraries(walk, filterfalse(roots.is_compilers, namespaces))
            if blocks_remain():
                walk.run_shelved()
            if wide or blocks_remain():
                orphans.walk_the_rest()
        if blocks_remain():
            self._walk_libraries(walk, filter(roots.is_compilers, namespaces))
            walk.run_shelved()

    def _survey_libraries(self, walk: Walk, namespaces: Iterable[dict[str, Any]]) -> None:
        """They take seconds, so a look goes on from where the last one stopped. PyTorch's come last."""
        left = sorted((each for each in namespaces if id(each) not in self._surveyed), key=roots.is_numerics)
        for start in range(0, len(left), _MODULES_AT_ONCE):
            batch = left[start : start + _MODULES_AT_ONCE]
            self._walk_libraries(walk, batch, for_host=True)
            self._surveyed.update(map(id, batch))

    def _walk_libraries(
        self, walk: Walk, namespaces: Iterable[dict[str, Any]], *, for_host: bool = False
    ) -> None:
        """Later looks start from the variables that are found to keep blocks, or a heavy container."""
        start = len(walk.paths.all)
        try:
            self._walk_from(walk, chain.from_iterable(map(roots.library_variables, namespaces)))
        finally:
            found = sorted(walk.paths.all[start:], key=lambda path: (not path.fruitful, -path.host_bytes))
            keepers = (
                path.root for path in found if path.fruitful or (for_host and _is_heavy_collection(path))
            )
            self._library_roots.update(list(dict.fromkeys(keepers))[:_MOST_LIBRARY_ROOTS])

    def _walk_from(self, walk: Walk, variables: Iterable[roots.Variable]) -> None:
        for root, value, line in variables:
            walk.check_time()
            kind = type(value)
            passing = root in self._aliases or issubclass(kind, walk.tensors.base)
            cost = 0 if issubclass(kind, _CONTAINERS) else 1
            path = walk.paths.start(root, line)
            path.calls += root.root == "local"
            walk.add(path, [value], Turn.ALIASES if passing else Turn.NAMED, cost)
        walk.run()


def _is_heavy_collection(path: ReferencePath) -> bool:
    return path.host_bytes > _HEAVY and any(each.length for each in path.lineage())


def _unexplained(walk: Walk) -> int:
    return sum(walk.blocks[address] for address in walk.blocks.keys() - walk.claims.keys())


def _strays(walk: Walk) -> list[Any]:
    """The tensors worth a search of the whole heap. A workspace, or a buffer that C++ owns, has none."""
    strays = [tensor for tensor in walk.tensors.on_heap(walk.deadline) if _may_explain(walk, tensor)]
    if walk.tensors.shows_saved:
        return strays
    # Where nodes don't show what they save, a tensor that is part of a graph is taken to be saved in it.
    for tensor in strays:
        if graph := walk.graphs.path_to(walk.tensors.node_of(tensor)):
            walk.add(walk.paths.extend(graph, SAVED), [tensor])
    walk.run()
    return [tensor for tensor in strays if _may_explain(walk, tensor)]


def _may_hold(walk: Walk, strays: list[Any], least: int) -> bool:
    if any(walk.tensors.node_of(tensor) is not None for tensor in strays):
        return True  # there is no telling what its graph has saved
    addresses = {extent.address for extent in map(walk.tensors.extent, strays) if extent}
    return sum(walk.blocks.get(address, 0) for address in addresses) >= least


def _may_explain(walk: Walk, tensor: Any) -> bool:
    if id(tensor) in walk.seen:
        return False
    extent = walk.tensors.extent(tensor)
    if extent and extent.address in walk.blocks and extent.address not in walk.claims:
        return True
    node = walk.tensors.node_of(tensor) if extent else None
    return node is not None and not walk.graphs.has(node) and len(walk.claims) < len(walk.blocks)


def _share_graphs(walk: Walk) -> None:
    for root, held in walk.graphs.shared():
        extent: Any = walk.tensors.extent(held) if issubclass(type(held), walk.tensors.base) else None
        if extent and extent.address in walk.claims:
            walk.claims[extent.address].others.add(root)
