"""Traces host allocations with tracemalloc, which changes nothing that the job computes.

It sees numpy's buffers, but not a tensor's. It does see the tensor's Python object, and that gives the line.
"""

import contextlib
import ctypes
import functools
import sys
import tracemalloc
from collections import defaultdict
from collections.abc import Iterator
from tracemalloc import is_tracing  # the real one, for which the job may get a stand-in
from typing import Any

from snapview_capture.format.wire import Record
from snapview_capture.isolation.budget import Deadline
from snapview_capture.isolation.threads import others_wait
from snapview_capture.origin import Origin, origin_of
from snapview_capture.probe import Journal
from snapview_capture.probes.holders.shapes import globals_of, origin_of_module
from snapview_capture.probes.holders.tensors import Tensors
from snapview_capture.probes.host.tracer import HostTracer

_NUMPY_DOMAIN = 389047
_LEAST_BYTES = 2048
_MOST_SITES = 64
_MOST_MEMORY = 16 * 2**20  # of tracemalloc's own, which also bounds the time that a census takes
_HEADERS_ON_3_11 = 32  # bytes before an instance

Place = tuple[str, int]  # file and line
Tally = dict[tuple[Place, str], list[int]]  # the sizes of what is alive, by site and kind


def can_trace() -> bool:
    """Starting swaps the interpreter's allocators, which a thread that is at work in C may be calling."""
    return is_tracing() or (others_wait() and not _script_imports(tracemalloc, tracemalloc.start))


class TracingWindow:
    """Open from its creation until `close()`."""

    def __init__(self, journal: Journal, *, counts_tensors: bool) -> None:
        """To count tensors, each census must list the whole heap."""
        self._journal = journal
        self._counts_tensors = counts_tensors and "cpu" not in journal.position()  # or they are the device's
        self._tracer = None if is_tracing() else HostTracer()  # the job's own is left alone

    @property
    def is_full(self) -> bool:
        return tracemalloc.get_tracemalloc_memory() > _MOST_MEMORY

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return self._tracer.paused() if self._tracer else contextlib.nullcontext()

    def close(self) -> None:
        if self._tracer:
            self._tracer.stop()

    def census(self, deadline: Deadline) -> list[Record]:
        """What has been allocated in the window and is still alive, by site, the largest first."""
        tally = _traced()
        if self._counts_tensors:
            tally.update(_tensors(tally, deadline))
        largest = sorted(((sum(sizes), site) for site, sizes in tally.items()), reverse=True)[:_MOST_SITES]
        return [
            {
                "stack": self._journal.stack_id([(*place, "")]),  # tracemalloc keeps no function names
                "kind": kind,
                "bytes": size,
                "count": len(tally[place, kind]),
            }
            for size, (place, kind) in largest
            if size >= _LEAST_BYTES
        ]


def _traced() -> Tally:
    """The public snapshot makes an object of each trace, and there may be millions."""
    traces = tracemalloc._get_traces()  # type: ignore[attr-defined]
    arrays: dict[tuple[Place, ...], list[int]] = defaultdict(list)
    objects: dict[tuple[Place, ...], list[int]] = defaultdict(list)
    for domain, size, traceback, _ in traces:
        (arrays if domain == _NUMPY_DOMAIN else objects)[traceback].append(size)
    tally: Tally = defaultdict(list)
    for kind, table in (("array", arrays), ("object", objects)):
        for traceback, sizes in table.items():
            if place := _site(traceback):
                tally[place, kind] += sizes
    return tally


def _tensors(traced: Tally, deadline: Deadline) -> Tally:
    tally: Tally = defaultdict(list)
    lent: Tally = defaultdict(list)
    for place, storage in _new_storages(deadline):
        (tally if storage.resizable() else lent)[place, "tensor"].append(storage.nbytes())
    # Both `from_numpy()` and `numpy()` fix a storage's size. After the first, an array has the memory.
    arrays = {size for (_, kind), sizes in traced.items() if kind == "array" for size in sizes}
    for site, sizes in lent.items():
        tally[site] += [size for size in sizes if size not in arrays]
    return tally


def _new_storages(deadline: Deadline) -> Iterator[tuple[Place, Any]]:
    tensors = Tensors(sys.modules["torch"])
    origins: dict[int, tuple[Place | None, Any]] = {}
    with tensors.unobserved():
        for tensor in filter(tensors.is_on_host, tensors.on_heap(deadline)):
            if deadline.left < 0:
                break
            extent = tensors.extent(tensor)
            if extent and tensors.get(tensor, "_base") is None:  # a view's base is among them too
                traceback = _traceback_of(tensor)
                if not traceback or extent.address not in origins:  # an older tensor means older memory
                    origins[extent.address] = (
                        traceback and _site(traceback),
                        tensors.base.untyped_storage(tensor),
                    )
    return ((place, storage) for place, storage in origins.values() if place)


def _traceback_of(tensor: Any) -> Any:
    if sys.version_info[:2] != (3, 11):
        return tracemalloc._get_object_traceback(tensor)  # type: ignore[attr-defined]
    # Python 3.11 looks at the wrong address: it forgets the pointers to an instance's attributes.
    return _traceback_at()(0, id(tensor) - _HEADERS_ON_3_11)


@functools.cache
def _traceback_at() -> Any:
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_uint, ctypes.c_size_t)
    return signature(("_PyTraceMalloc_GetTraceback", ctypes.pythonapi))


def _site(traceback: tuple[Place, ...]) -> Place | None:
    """The innermost line of the user's, or else of a library's. Imports and our own work have none."""
    for place in traceback:
        if origin_of(place[0]) is Origin.USER:
            return place
        if _is_overhead(place[0]):
            return None
    return next((place for place in traceback if origin_of(place[0]) > Origin.RUNTIME), None)


@functools.lru_cache(maxsize=4096)
def _is_overhead(file: str) -> bool:
    return "snapview_capture" in file or file.startswith("<frozen importlib")


def _script_imports(*things: object) -> bool:
    own = (each for each in list(sys.modules.values()) if origin_of_module(each) is Origin.USER)
    values = (value for each in own for value in list(globals_of(each).values()))
    return not set(map(id, things)).isdisjoint(map(id, values))
