"""The objects that no root reaches: cyclic garbage, and what only C++ refers to."""

import gc
import itertools
import operator
import sys
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from types import FrameType, FunctionType, MethodType, WrapperDescriptorType
from typing import Any

from snapview_capture.origin import Origin
from snapview_capture.probes.holders.edges import ATOMS
from snapview_capture.probes.holders.frames import function_name, locals_of
from snapview_capture.probes.holders.graphs import inputs_of
from snapview_capture.probes.holders.heap import all_but_tuples, young_garbage
from snapview_capture.probes.holders.paths import Edge, Hop, Root
from snapview_capture.probes.holders.shapes import DESCRIPTORS, name_of
from snapview_capture.probes.holders.tensors import GRAD_FN, SAVED
from snapview_capture.probes.holders.walk import Walk

_CHUNK = 50_000
# Most of what no root reaches belongs to types written in C, whose tables the collector doesn't list.
_BARREN = ATOMS | frozenset(map(id, (*DESCRIPTORS, WrapperDescriptorType)))
_OWN_DICT = Hop(".__dict__", "attribute", "__dict__")  # `self.__dict__ = self`, which has no other name
_OWN_MRO = Hop(".__mro__", "attribute", "__mro__")


class Orphans:
    """The graph of named references among the unreached objects."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._reached: set[int] = set()
        self._garbage: dict[int, Any] | None = None  # where only that is looked at
        self._objects: dict[int, Any] = {}
        self._links: dict[int, list[tuple[Hop | None, int]]] = {}

    def find(self, frames: list[FrameType], strays: list[Any], *, wide: bool) -> None:
        """`strays` is a list of the search's own, which is no holder of the tensors that it lists."""
        everything = all_but_tuples()  # first, or what other threads make meanwhile would seem unreached
        self._reached = self._flood([sys.modules, self, *(list(locals_of(each).values()) for each in frames)])
        self._reached.add(id(strays))
        if wide or any(map(self._is_orphan, strays)):  # or the libraries have them all, and need the time
            self._explore(list(filter(self._is_orphan, everything)))

    def find_young(self, ours: list[Any]) -> None:
        """Only what has lately become garbage, which takes no traversal of the heap."""
        self._garbage = young_garbage(self._walk.deadline, ours)
        self._explore(list(filter(self._is_orphan, self._garbage.values())))

    def close(self) -> None:
        """Our own running code has objects that no root reaches, and they may refer to us."""
        self._objects.clear()
        self._garbage = None

    def walk_cycles(self) -> None:
        """Start from the member that the user will know best."""
        looped = self._on_or_behind_cycles()
        for key in sorted(looped, key=self._strangeness):
            self._walk.check_time()
            steps = None if key in self._walk.seen else self._way_round(key, looped)
            if steps is not None:
                self._walk.start_at(self._root("cycle", key), [self._objects[key]], steps)

    def walk_the_rest(self) -> None:
        """Start from those that nothing in Python refers to."""
        referred = {target for links in self._links.values() for _, target in links}
        heads = defaultdict(list)
        for key in self._links.keys() - referred:
            heads[self._root("native", key)].append(self._objects[key])
        # A named reference passes over an instance's dict or a closure's cell, which then seem heads too.
        for root in sorted(heads, key=lambda root: (root.name in ("dict", "cell"), root.name)):
            self._walk.start_at(root, heads[root])

    def _flood(self, anchors: list[Any]) -> set[int]:
        """Reachability alone needs no names, so the collector's own edges do, at the speed of C."""
        reached = set(self._walk.seen)
        pending = [anchors, *self._walk.seen.values()]
        while pending:
            self._walk.check_time()
            chunk = pending[-_CHUNK:]
            del pending[-_CHUNK:]
            referents = list(filter(gc.is_tracked, gc.get_referents(*chunk)))
            by_id = dict(zip(map(id, referents), referents, strict=True))
            fresh = set(itertools.filterfalse(reached.__contains__, by_id))
            reached |= fresh
            pending += map(by_id.__getitem__, fresh)
        return reached

    def _explore(self, pending: list[Any]) -> None:
        """Keep only the objects that lead to a tensor or an array."""
        tensors = []
        while pending:
            self._walk.check_time()
            each = pending.pop()
            if id(each) in self._objects:
                continue
            self._objects[id(each)] = each
            links = self._links[id(each)] = []
            if issubclass(type(each), (self._walk.tensors.base, self._walk.edges.array)):
                tensors.append(id(each))
            for edge in self._edges(each):
                targets = list(itertools.chain.from_iterable(edge.containers)) or edge.targets
                for target in filter(self._is_orphan, targets):
                    links.append((edge.step, id(target)))
                    pending.append(target)
        self._keep_ancestors(tensors)

    def _is_orphan(self, each: Any) -> bool:
        if id(each) in self._reached or id(type(each)) in _BARREN:
            return False
        if self._garbage is not None and id(each) not in self._garbage and gc.is_tracked(each):
            return False
        return each.__callback__ is not None if type(each) is weakref.ref else not self._walk.graphs.has(each)

    def _edges(self, each: Any) -> Iterator[Edge]:
        walk = self._walk
        for shape, batch in walk.edges.by_type([each]):
            yield from walk.edges.of(shape, batch)
        if issubclass(type(each), type):
            yield Edge(_OWN_MRO, [each])
        if issubclass(type(each), dict) and any(
            map(operator.is_, gc.get_referents(each), itertools.repeat(each))
        ):
            yield Edge(_OWN_DICT, [each])
        if issubclass(type(each), walk.tensors.base):
            yield from walk.tensors.edges([each])
            yield Edge(GRAD_FN, [walk.tensors.node_of(each)])
        elif walk.tensors.is_node(each):
            yield Edge(None, inputs_of(each))
            yield Edge(SAVED, walk.tensors.saved(each))

    def _keep_ancestors(self, keys: list[int]) -> None:
        referrers = defaultdict(list)
        for source, links in self._links.items():
            for _, target in links:
                referrers[target].append(source)
        kept = set(keys)
        while keys:
            fresh = set(referrers[keys.pop()]) - kept
            kept |= fresh
            keys += fresh
        self._links = {key: [link for link in self._links[key] if link[1] in kept] for key in kept}

    def _on_or_behind_cycles(self) -> set[int]:
        """What would be left once reference counting had freed all that it can."""
        counts = Counter(target for links in self._links.values() for _, target in links)
        free = [key for key in self._links if not counts[key]]
        while free:
            for _, target in self._links[free.pop()]:
                counts[target] -= 1
                if not counts[target]:
                    free.append(target)
        return {key for key, count in counts.items() if count}

    def _way_round(self, start: int, among: set[int]) -> list[Hop] | None:
        pending: deque[tuple[int, list[Hop]]] = deque([(start, [])])
        met = set()
        while pending:
            key, steps = pending.popleft()
            for step, target in self._links[key]:
                longer = [*steps, step] if step and step not in steps else steps
                if target == start:
                    return longer
                if target in among and target not in met:
                    met.add(target)
                    pending.append((target, longer))
        return None

    def _strangeness(self, key: int) -> tuple[int, str]:
        each = self._objects[key]
        shape = self._walk.edges.shape(type(each))
        if shape.origin is Origin.USER or self._walk.tensors.is_custom(each):
            return 0, shape.name
        named = issubclass(shape.cls, (BaseException, FunctionType, type))
        return 1 if named else 3 if shape.native else 2, shape.name

    def _root(self, kind: str, key: int) -> Root:
        each = self._objects[key]
        function = each.__func__ if type(each) is MethodType else each
        if type(function) is FunctionType:
            return Root(kind, f"{function_name(function.__code__)}()", member="function")
        if issubclass(type(each), type):
            return Root(kind, f"class {name_of(each)}", member="class")
        member = "tensor" if issubclass(type(each), self._walk.tensors.base) else "object"
        return Root(kind, self._walk.edges.shape(type(each)).name, member=member)
