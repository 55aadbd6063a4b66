"""Holds a recording within its size by leaving out the middle of the job."""

import os
from collections.abc import Iterable, Iterator, Sequence

from snapview_capture.format.wire import Record, decode_chunk, encode_chunk
from snapview_capture.options import Options, wants_pickle
from snapview_capture.output.digest import Digest
from snapview_capture.output.stream import Stream, whole_chunks

DEFAULT_PICKLE_SIZE, DEFAULT_STREAM_SIZE = 2**30, 64 * 2**20
LEAST_SIZE = 2**20

# What compresses well, or takes no room in a pickle, still takes memory to read. So a default bound is also
# reached when reading would take this much. benchmarks/long_recordings.py checks the figures.
_READING_MEMORY = 1_200_000_000
_MEMORY_PER_RECORD = 200
_MEMORY_PER_ITEM = {  # by the record's field
    "action": 185,  # an event; at worst each block is a pass of some inner loop
    "entries": 400,  # an annotation's start or end
    "devices": 80,  # a tick's totals
    "blocks": 100,
    "holders": 5000,
    "stretches": 1000,
    "tensors": 1500,
    "drops": 1500,
    "sites": 500,
}

_STREAM_BYTES_PER_EVENT = 8
# A row takes 43 to 64. The rest is for the stacks and the last state, whose size in a pickle isn't known yet.
_PICKLE_BYTES_PER_ROW = 80
_ROWS = {"events": "action", "annotations": "entries"}  # by the kind of record, its field that has them
_HEAD_SHARE, _TOTALS_SHARE, _TAIL_SHARE = 0.2, 0.2, 0.25
_RECORDS_PER_DIGEST_CHUNK = 5_000


def count_rows(records: Iterable[Record]) -> int:
    """What a pickle spells out, uncompressed: each event, and each start and end of an annotation."""
    return sum(len(record[_ROWS[record["record"]]]) for record in records if record["record"] in _ROWS)


def estimate_memory(records: Sequence[Record]) -> int:
    """The bytes that reading and diagnosing these will take."""
    items = (
        _MEMORY_PER_ITEM[field] * len(record[field])
        for record in records
        for field in _MEMORY_PER_ITEM.keys() & record.keys()
    )
    return _MEMORY_PER_RECORD * len(records) + sum(items)


class SizeBound:
    """Weighs chunks by the room that they take in the finished file, which may be a pickle."""

    def __init__(self, options: Options) -> None:
        pickled = wants_pickle(options.output)
        self._limit = options.max_size or (DEFAULT_PICKLE_SIZE if pickled else DEFAULT_STREAM_SIZE)
        self._row_weight = _PICKLE_BYTES_PER_ROW if pickled else 0
        self._byte_weight = 4 / 3 if pickled else 1  # a pickle has snapview's additions in base64
        self._memory_weight = 0 if options.max_size else self._limit / _READING_MEMORY
        self._weight = 0.0
        self._stride = 1
        # Small enough that the head and the tail are several chunks each.
        self.events_per_chunk = self._limit // 20 // (self._row_weight + _STREAM_BYTES_PER_EVENT)

    def admit(self, chunk: bytes, rows: int, memory: int = 0) -> bool:
        """Count the chunk in, if there is room for it."""
        weight = self._weigh(chunk, rows, memory)
        fits = self._weight + weight <= self._limit
        self._weight += weight * fits
        return fits

    def make_room(self, stream: Stream) -> Stream:
        """Replace the file by one that has its start, its end, and a digest of what lay between."""
        temporary = f"{stream.path}.{os.getpid()}.tmp"
        smaller = Stream(temporary)
        try:
            with stream.open() as file:
                for chunk in self._survivors(whole_chunks(file)):
                    smaller.append(chunk)
            os.replace(temporary, stream.path)
        except BaseException:
            smaller.close()
            os.unlink(temporary)
            raise
        stream.close()
        smaller.path = stream.path
        return smaller

    def _survivors(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        total, passed, self._weight = self._weight, 0.0, 0.0
        digest, totals = Digest(self._stride), 0.0
        for chunk in chunks:
            records = decode_chunk(chunk)
            weight = self._weigh(chunk, count_rows(records), estimate_memory(records))
            passed += weight
            if passed <= self._limit * _HEAD_SHARE:
                self._weight += weight
                yield chunk
                continue
            digest.add(records)
            if total - passed <= self._limit * _TAIL_SHARE:
                break
            if len(digest) > _RECORDS_PER_DIGEST_CHUNK:
                yield (chunk := encode_chunk(records := digest.take()))
                totals += self._weigh(chunk, 0, estimate_memory(records))
        yield (chunk := encode_chunk(records := digest.end()))
        totals += self._weigh(chunk, 0, estimate_memory(records))
        yield from chunks
        self._weight += totals + total - passed
        if totals > self._limit * _TOTALS_SHARE:
            self._stride *= 2

    def _weigh(self, chunk: bytes, rows: int, memory: int) -> float:
        return max(len(chunk) * self._byte_weight + rows * self._row_weight, memory * self._memory_weight)
