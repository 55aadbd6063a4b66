"""Starts, pauses and stops tracemalloc, whose hooks stand in front of the interpreter's allocators."""

import contextlib
import ctypes
import tracemalloc
from collections.abc import Iterator

_FRAMES = 20
_RAW, _MEMORY, _OBJECTS = range(3)  # the allocators' domains
_Allocator = ctypes.c_void_p * 5
_get, _set = (
    ctypes.PYFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)((f"PyMem_{verb}Allocator", ctypes.pythonapi))
    for verb in ("Get", "Set")
)

_Allocators = dict[int, "ctypes.Array[ctypes.c_void_p]"]


class Tracer:
    """Traces from its creation, which is safe only while the other threads wait, until `stop()`."""

    def __init__(self) -> None:
        raw, self._plain = _allocators(_RAW), _allocators(_MEMORY, _OBJECTS)
        tracemalloc.start(_FRAMES)
        # Threads call this one without the GIL, as zlib's do. One that is in its hook when tracing
        # stops would crash the job: CPython issue 128679.
        _install(raw)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps the traces, which `tracemalloc.stop()` would clear.

        A hook only passes each call on, so a block may be freed with it or without it.
        """
        hooks = _allocators(*self._plain)
        try:
            _install(self._plain)
            yield
        finally:
            if tracemalloc.is_tracing():  # or the hooks have lost their tables
                _install(hooks)

    def stop(self) -> None:
        tracemalloc.stop()


def _allocators(*domains: int) -> _Allocators:
    allocators = {domain: _Allocator() for domain in domains}
    for domain, allocator in allocators.items():
        _get(domain, allocator)
    return allocators


def _install(allocators: _Allocators) -> None:
    for domain, allocator in allocators.items():
        _set(domain, allocator)
