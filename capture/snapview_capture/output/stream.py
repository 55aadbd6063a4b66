"""The append-only file."""

import contextlib
import errno
import os
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from snapview_capture.format.wire import (
    CHUNK_HEADER,
    FILE_HEADER,
    BrokenChunk,
    Record,
    frame_chunk,
    pack_records,
    read_payloads,
)
from snapview_capture.isolation.descriptors import identity_of
from snapview_capture.output.paths import open_locked

_RESERVED_BYTES, _LONGEST_REASON = 256, 200


class Stream:
    def __init__(self, path: str) -> None:
        self.path = path
        self.descriptor = open_locked(path)
        self._size = 0
        self.append(FILE_HEADER)

    @property
    def is_at_its_path(self) -> bool:
        return identity_of(self.path) == self.descriptor.identity

    def regain(self) -> bool:
        """Open the file again if the job has closed it. False if it is gone or overwritten."""
        try:
            return self._regain()
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
        return self._regain()  # the job closed it just then

    def append(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            written = self._write(rest)
            rest, self._size = rest[written:], self._size + written

    def open(self) -> BinaryIO:
        return open(self.descriptor.number, "r+b", closefd=False)

    def close(self) -> None:
        self.descriptor.close()

    def _regain(self) -> bool:
        if not self.descriptor.is_ours:
            if not self.is_at_its_path:
                return False
            self.descriptor = open_locked(self.path, new=False)
        number = self.descriptor.number
        os.lseek(number, 0, os.SEEK_SET)
        return (
            os.read(number, len(FILE_HEADER)) == FILE_HEADER
            and os.lseek(number, 0, os.SEEK_END) >= self._size
        )

    def _write(self, data: memoryview) -> int:
        """The job runs meanwhile, so the descriptor is checked at the last moment."""
        try:
            if self.descriptor.is_ours:
                # Over the crash dump of a process that lived on after all.
                os.lseek(self.descriptor.number, self._size, os.SEEK_SET)
            if self.descriptor.is_ours:
                return os.write(self.descriptor.number, data)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
        if not self.regain():
            raise OSError("the job has closed and deleted the recording's file")
        return 0


def is_stream(path: str) -> bool:
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(len(FILE_HEADER)) == FILE_HEADER
    return False


def reserve_chunk() -> bytes:
    """A file's first chunk: room in which to say that recording has stopped, even on a full disk."""
    return _of_reserved_size({"record": "reserve"})


def mark_stopped(file: BinaryIO, reason: str) -> None:
    """The first reason stands."""
    file.seek(len(FILE_HEADER))
    if file.read(len(reserve_chunk())) == reserve_chunk():
        text = reason.encode(errors="replace")[:_LONGEST_REASON].decode(errors="ignore")
        file.seek(len(FILE_HEADER))
        file.write(_of_reserved_size({"record": "notice", "text": text, "stopped": True}))


def _of_reserved_size(record: Record) -> bytes:
    padding = _RESERVED_BYTES - len(pack_records([{**record, "padding": b""}]))
    return frame_chunk(pack_records([{**record, "padding": bytes(padding)}]), level=0)


def whole_chunks(file: BinaryIO) -> Iterator[bytes]:
    """Each chunk, with its header. Leaves the file at the end of the last whole one."""
    end = file.seek(len(FILE_HEADER))
    with contextlib.suppress(BrokenChunk):
        for payload in read_payloads(file):
            yield CHUNK_HEADER.pack(len(payload), zlib.crc32(payload)) + payload
            end = file.tell()
    file.seek(end)
