"""Keeps one process's file whole, within its bound and at its path. It runs on the recorder's own thread."""

import os
import time
from typing import NamedTuple

from snapview_capture.format.wire import Record, decode_chunk, encode_chunk, frame_chunk, pack_records
from snapview_capture.options import Options
from snapview_capture.output import paths
from snapview_capture.output.bound import SizeBound, count_rows, estimate_memory
from snapview_capture.output.crash_dump import crash_dump
from snapview_capture.output.digest import Digest
from snapview_capture.output.stream import Stream, mark_stopped, reserve_chunk, whole_chunks

_SETTLING_SECONDS = 2.0  # a job that is clearing a folder may be about to remove it, or to make it anew
_OVERWRITTEN = "the job destroyed the recording's file, so what came before that is lost"


class PackedBatch(NamedTuple):
    """Packed records. Objects that this thread freed would move the job's next garbage collection."""

    packed: bytes
    rows: int = 0  # in a pickle
    detailed: bool = True  # or else only its totals are kept
    is_table: bool = False  # later records refer to it
    memory: int = 0  # that its reader will need

    @classmethod
    def of(cls, records: list[Record], *, detailed: bool) -> "PackedBatch":
        return cls(pack_records(records), count_rows(records), detailed, memory=estimate_memory(records))


class Archive:
    def __init__(self, options: Options, rank: int | None) -> None:
        self.path: str | None = None
        self._options, self._rank = options, rank
        self._bound = SizeBound(options)
        self._stream: Stream | None = None
        self._tables: list[bytes] = []
        self._digest: Digest | None = None  # of the stretch that is being left out
        self._missing_since: float | None = None

    def add(self, batch: PackedBatch) -> None:
        chunk = frame_chunk(batch.packed)
        self._secure_file(urgently=False)
        if batch.is_table:
            self._insist(chunk)
            self._tables.append(chunk)
            return
        if batch.detailed:
            self._end_digest()
            if self._append(chunk, batch.rows, batch.memory):
                return
        self._digest = self._digest if self._digest is not None else Digest()
        self._digest.add(decode_chunk(chunk))
        if batch.detailed:  # but too large
            self._end_digest()
        else:
            self._add_totals(self._digest.take())

    def finish(self, stopped: str | None) -> None:
        """`stopped` is the reason for which the recording ends before the job."""
        try:
            if self._stream:
                with self._secure_file(urgently=True).open() as file:
                    if stopped:
                        mark_stopped(file, stopped)
        finally:
            self.close()

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            crash_dump().discard()
            stream.close()

    def _secure_file(self, *, urgently: bool) -> Stream:
        """The job may have closed, deleted, replaced or overwritten it since the last write."""
        stream = self._stream
        if stream is None or not stream.regain():
            stream = self._begin_file(None)
        elif stream.is_at_its_path:
            self._missing_since = None
        elif urgently or self._may_come_back(stream):
            stream = self._begin_file(stream)
        crash_dump().send_to(stream.descriptor)
        return stream

    def _may_come_back(self, stream: Stream) -> bool:
        self._missing_since = self._missing_since or time.monotonic()
        settled = time.monotonic() - self._missing_since > _SETTLING_SECONDS
        return settled and os.path.isdir(os.path.dirname(stream.path))

    def _begin_file(self, source: Stream | None) -> Stream:
        old, self.path = self._stream, paths.choose(self._options, self._rank, instead_of=self.path)
        self._stream = stream = Stream(self.path)
        if source:
            with source.open() as file:
                for chunk in whole_chunks(file):
                    stream.append(chunk)
        else:
            self._bound, self._digest = SizeBound(self._options), None
            notices = [encode_chunk([{"record": "notice", "text": _OVERWRITTEN}])] if old else []
            self._insist(b"".join([reserve_chunk(), *self._tables, *notices]))
        if old:
            old.close()
        return stream

    def _end_digest(self) -> None:
        digest, self._digest = self._digest, None
        if digest is not None:
            self._add_totals(digest.end())

    def _add_totals(self, records: list[Record]) -> None:
        if records:
            self._insist(encode_chunk(records), estimate_memory(records))

    def _insist(self, chunk: bytes, memory: int = 0) -> None:
        if not self._append(chunk, 0, memory):
            raise OSError("even the job's totals do not fit the size bound")

    def _append(self, chunk: bytes, rows: int, memory: int) -> bool:
        if not self._bound.admit(chunk, rows, memory):
            self._stream = self._bound.make_room(self._secure_file(urgently=True))
            crash_dump().send_to(self._stream.descriptor)
            if not self._bound.admit(chunk, rows, memory):
                return False
        assert self._stream
        self._stream.append(chunk)
        return True
