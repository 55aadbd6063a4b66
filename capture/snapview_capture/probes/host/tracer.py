"""Starts, pauses and stops tracemalloc, whose hooks stand in front of the interpreter's allocators."""

import contextlib
import ctypes
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import compress, starmap
from tracemalloc import is_tracing  # the real one, for which the job gets a stand-in

from snapview_capture.isolation.patches import Patches

_FRAMES = 20
_RAW, _MEMORY, _OBJECTS = range(3)  # the allocators' domains
_get, _set = (
    ctypes.PYFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)((f"PyMem_{verb}Allocator", ctypes.pythonapi))
    for verb in ("Get", "Set")
)


class _Allocator(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Allocator) and bytes(self) == bytes(other)


_Allocators = dict[int, _Allocator]


class HostTracer:
    """Traces from its creation, which is safe only while the other threads wait, until `stop()`."""

    def __init__(self) -> None:
        raw, plain = _allocators(_RAW), _allocators(_MEMORY, _OBJECTS)
        tracemalloc.start(_FRAMES)
        # Threads call this one without the GIL, as zlib's do. One that is in its hook when tracing
        # stops would crash the job: CPython issue 128679.
        _install(raw)
        self._hooks = _allocators(*plain)
        self._quiet = {domain: _for_frees_alone(self._hooks[domain], plain[domain]) for domain in plain}
        self._patches = Patches()
        self._patches.apply(tracemalloc, "start", self._hand_over)
        # A library that starts tracing only if it is off must not come to rely on ours.
        self._patches.apply(tracemalloc, "is_tracing", lambda real: not self._hooks and real())

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps the traces, which `tracemalloc.stop()` would clear."""
        try:
            self._switch_to(self._quiet)
            yield
        finally:
            self._switch_to(self._hooks)

    def stop(self) -> None:
        if self._hooks:
            tracemalloc.stop()
            self._hooks.clear()
            self._quiet.clear()
            self._patches.undo()

    def _switch_to(self, allocators: _Allocators) -> None:
        """Unless a profiler has put in hooks of its own since."""
        now = _allocators(*allocators)
        if all(each in (self._hooks.get(domain), self._quiet.get(domain)) for domain, each in now.items()):
            _install(allocators)

    def _hand_over(self, start: Callable[..., None], *arguments: object) -> None:
        """The job's own start would do nothing, and our stop would then end its tracing."""
        self.stop()
        start(*arguments)


def _for_frees_alone(hook: _Allocator, plain: _Allocator) -> _Allocator:
    """Another thread may free a traced block in a pause, and its trace must go with it."""
    if plain.context:  # then it would take the hook's for its own, as under `python -X dev`
        return hook
    return _Allocator(hook.context, plain.malloc, plain.calloc, hook.realloc, hook.free)


def _allocators(*domains: int) -> _Allocators:
    allocators = {domain: _Allocator() for domain in domains}
    for domain, allocator in allocators.items():
        _get(domain, ctypes.byref(allocator))
    return allocators


def _install(allocators: _Allocators) -> None:
    """Hooks crash once tracing has stopped, and would hide the job's own once `stop()` has emptied these.

    Another thread may do either, so no bytecode may run between those tests and the swap.
    """
    wanted = allocators.copy()
    calls = [(domain, ctypes.byref(allocator)) for domain, allocator in wanted.items()]
    still_wanted = compress(calls, map(allocators.__contains__, wanted))
    list(starmap(_set, compress(still_wanted, iter(is_tracing, None))))
